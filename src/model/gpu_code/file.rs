//! The GPU code of one file, whatever its format. Its first bytes decide, never its name.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use memchr::memmem;

use super::bundle;
use super::code::{Depth, Entry, Error, Form, Result, Unit, corrupt};
use super::code_object::{self, Header};
use super::kpack::{self, Reference};
use super::offloading;
use super::window::Window;
use crate::model::elf::bundle::{KPACK_SECTION, OFFLOADING_SECTION, SECTION};
use crate::model::elf::{self, Image};
use crate::sys::files;
use crate::sys::paths::show;

const ARCHIVE: &[u8] = b"!<arch>\n";
const MEMBER_HEADER: u64 = 60;
const MEMBER_LIMIT: usize = 100_000;
const BITCODE: &[u8] = b"BC\xc0\xde";
/// Bitcode ends with the names of its symbols, in plain text.
const BITCODE_TAIL: u64 = 256 << 10;
/// Host code that has GPU code calls this.
const REGISTERS: &str = "__hipRegisterFatBinary";

#[derive(Clone, Debug, Default)]
pub struct Code {
    /// None is empty.
    pub units: Vec<Unit>,
    /// Where the code has gone, if kpack has moved it.
    pub kpack: Option<Reference>,
    /// The length of the file.
    pub size: u64,
}

impl Code {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.units.iter().flat_map(|unit| &unit.entries)
    }

    pub fn targets(&self) -> BTreeSet<String> {
        self.entries().map(|entry| entry.target.clone()).collect()
    }

    fn add(&mut self, form: Form, entries: Vec<Entry>) {
        if entries.is_empty() {
            return;
        }
        // The code objects of an archive are alternatives to each other, not parts of a whole.
        match self.units.iter_mut().find(|unit| form == Form::CodeObject && unit.form == form) {
            Some(unit) => unit.entries.extend(entries),
            None => self.units.push(Unit { form, entries }),
        }
    }

    fn add_bundles(&mut self, window: Window<'_>, depth: Depth) -> Result<()> {
        let units = bundle::read_all(window, depth)?.into_iter().map(|bundle| bundle.unit());
        self.units.extend(units.filter(|unit| !unit.entries.is_empty()));
        Ok(())
    }

    /// Adds a file, or a member of a static archive, that starts with `head`.
    fn add_object(
        &mut self,
        file: &File,
        own: Window<'_>,
        head: &[u8],
        depth: Depth,
    ) -> Result<()> {
        if bundle::is_bundle(head) {
            self.add_bundles(own, depth)
        } else if head.starts_with(offloading::MAGIC) {
            offloading::read_all(own).map(|entries| self.add(Form::Sections, entries))
        } else if let Some(Header { target, version, least_length }) = Header::parse(head) {
            let size = own.size();
            if least_length > size {
                return corrupt(format!("it has {size} bytes, and its tables need {least_length}"));
            }
            let unknown = || Error::Unsupported("its header names no known processor".into());
            let start = own.range().start;
            let entry = Entry { start, ..Entry::new(target.ok_or_else(unknown)?, size) };
            self.add(Form::CodeObject, vec![Entry { version: Some(version), ..entry }]);
            Ok(())
        } else if head.starts_with(elf::MAGIC) {
            self.add_host_file(file, &Image::within(file.try_clone()?, own.range())?, depth)
        } else {
            Ok(())
        }
    }

    fn add_host_file(&mut self, file: &File, image: &Image, depth: Depth) -> Result<()> {
        if !image.has_sections()
            && depth == Depth::Headers
            && (image.contains(REGISTERS) || image.has_too_many_sections())
        {
            return Err(Error::Unsupported("its section headers cannot be listed".into()));
        }
        let mut relocatable = Vec::new();
        for (name, bytes) in image.gpu_sections()? {
            let window = Window::new(file, bytes);
            match name.as_str() {
                SECTION => self.add_bundles(window, depth)?,
                KPACK_SECTION => self.kpack = Some(Reference::read(window, image)?),
                OFFLOADING_SECTION => self.add(Form::Sections, offloading::read_all(window)?),
                // -fgpu-rdc gives an object file one section for each entry of its bundle.
                id => {
                    let start = window.range().start;
                    let entry = |target| Entry { start, ..Entry::new(target, window.size()) };
                    relocatable.extend(bundle::target_of(id).map(entry))
                }
            }
        }
        self.add(Form::Sections, relocatable);
        Ok(())
    }

    fn add_archive(&mut self, file: &File, whole: Window<'_>, depth: Depth) -> Result<()> {
        let mut rest = whole.after(ARCHIVE.len() as u64);
        for _ in 0..MEMBER_LIMIT {
            if rest.size() == 0 {
                return Ok(());
            }
            let name = format!("the member at byte {}", whole.size() - rest.size());
            let size = self.add_member(file, rest, depth).map_err(|error| error.within(&name))?;
            rest = rest.after(MEMBER_HEADER + size.next_multiple_of(2));
        }
        corrupt(format!("it exceeds the limit of {MEMBER_LIMIT} members"))
    }

    /// Returns the member's size.
    fn add_member(&mut self, file: &File, rest: Window<'_>, depth: Depth) -> Result<u64> {
        let start = rest.head(MEMBER_HEADER + code_object::HEADER_SIZE)?;
        let field = String::from_utf8_lossy(start.get(48..58).unwrap_or_default());
        let Ok(size) = field.trim().parse::<u64>() else {
            return corrupt(format!("its size is `{}`", show(field.as_ref())));
        };
        let member = rest.part(MEMBER_HEADER, size)?;
        let head = &start[MEMBER_HEADER as usize..];
        let head = &head[..head.len().min(size as usize)];
        if head.starts_with(BITCODE) {
            let names = member.after(size.saturating_sub(BITCODE_TAIL)).head(BITCODE_TAIL)?;
            if [REGISTERS, OFFLOADING_SECTION]
                .iter()
                .any(|n| memmem::find(&names, n.as_bytes()).is_some())
            {
                return Err(Error::Unsupported("its GPU code is inside LTO bitcode".into()));
            }
        }
        self.add_object(file, member, head, depth).map(|()| size)
    }
}

/// A file with no GPU code gives an empty [`Code`].
pub fn read(path: &Path, depth: Depth) -> Result<Code> {
    let (file, metadata) = files::open(path)?;
    let whole = Window::new(&file, 0..metadata.len());
    let head = whole.head(code_object::HEADER_SIZE)?;
    let mut code = Code { size: metadata.len(), ..Code::default() };
    if head.starts_with(ARCHIVE) {
        code.add_archive(&file, whole, depth)?;
    } else if head.starts_with(kpack::MAGIC) && head.get(7) == Some(&0) {
        code.units = kpack::read_archive(whole)?;
        code.units.retain(|unit| !unit.entries.is_empty());
    } else {
        code.add_object(&file, whole, &head, depth)?;
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::{archive, bundle, code_object, read_bytes};

    #[test]
    fn text_that_starts_like_a_format_has_no_code() {
        for text in ["CCOB is the magic", "KPAK archives", "", "!<arch>\n"] {
            assert!(read_bytes(text.as_bytes()).unwrap().units.is_empty(), "{text}");
        }
    }

    #[test]
    fn each_member_of_an_archive_is_read() {
        let (old, new) = (code_object(0x53f, 5, 65), code_object(0x41, 5, 64));
        let members = [&old[..], b"odd", &bundle(&[("gfx942", b"code")], 1), &new];
        let code = read_bytes(&archive(&members)).unwrap();
        let units: Vec<_> = code.units.iter().map(Unit::targets).collect();
        assert_eq!(units, [vec!["gfx90a", "gfx1100"], vec!["gfx942"]]);
        let hidden = archive(&[b"BC\xc0\xde...__hipRegisterFatBinary"]);
        assert!(matches!(read_bytes(&hidden), Err(Error::Unsupported(_))));
    }
}
