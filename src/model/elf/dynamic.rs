//! The dynamic section and the version tables that it points at.
//!
//! All is found through the program headers, as ld.so finds it: section headers may be gone.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use goblin::elf::dynamic::*;
use goblin::elf::header::{EI_OSABI, ELFOSABI_GNU, ELFOSABI_NONE, ET_EXEC};
use goblin::elf::program_header::{PF_X, PT_DYNAMIC, PT_GNU_STACK, PT_INTERP, PT_TLS};

use super::error::{Result, corrupt};
use super::image::{Image, number, until_nul};
use super::names::{SearchList, Soname};
use super::summary::{Detail, Elf, Kind, Need, Stack, VersionNeed};
use crate::sys::paths;

pub(super) const DT_AUXILIARY: u64 = 0x7fff_fffd;
pub(super) const DT_FILTER: u64 = 0x7fff_ffff;
const VER_FLG_BASE: u64 = 1;
const VER_FLG_WEAK: u64 = 2;
/// The most entries in one dynamic section or version table.
const ENTRY_LIMIT: usize = 16_384;
/// The most text that those entries may point at, all told.
const TEXT_LIMIT: usize = 1 << 20;
const BLOCK_SIZE: u64 = 1000;
const BLOCKS_KEPT: usize = 4;

pub(super) struct DynamicTable<'a> {
    pub image: &'a Image,
    /// Where the entries start in the file.
    pub offset: u64,
    pub entries: Vec<Dyn>,
    text_left: Cell<usize>,
    /// The last few blocks read, by offset. Names and version records are small, and lie close together.
    blocks: RefCell<Vec<(u64, Vec<u8>)>>,
}

/// A version record's names, as offsets into the string table.
pub(super) struct RawVersion {
    pub library: Option<u64>,
    pub name: u64,
    flags: u64,
    index: u16,
}

impl<'a> DynamicTable<'a> {
    pub fn read(image: &'a Image) -> Result<Option<Self>> {
        let Some(segment) = image.segments_of(PT_DYNAMIC).last() else { return Ok(None) };
        let offset = image.offset_of("PT_DYNAMIC", segment.p_vaddr)?;
        let word = image.context.size();
        let size = segment.p_filesz.min((2 * word * ENTRY_LIMIT) as u64);
        let bytes = image.read("PT_DYNAMIC", offset, size)?;
        let entries: Vec<Dyn> = (bytes.chunks_exact(2 * word))
            .map(|entry| Dyn { d_tag: number(entry, 0, word), d_val: number(entry, word, word) })
            .take_while(|entry| entry.d_tag != DT_NULL)
            .collect();
        if entries.len() == ENTRY_LIMIT {
            return corrupt(format!(
                "the dynamic section exceeds the limit of {ENTRY_LIMIT} entries"
            ));
        }
        Ok(Some(Self {
            image,
            offset,
            entries,
            text_left: Cell::new(TEXT_LIMIT),
            blocks: RefCell::default(),
        }))
    }

    /// Hands `take` the `size` bytes at `offset`.
    fn peek<T>(
        &self,
        what: &str,
        offset: u64,
        size: u64,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.image.check_range(what, offset, size)?;
        let mut blocks = self.blocks.borrow_mut();
        let held = blocks.iter().find_map(|(start, bytes)| {
            bytes.get(offset.checked_sub(*start)? as usize..)?.get(..size as usize)
        });
        if let Some(bytes) = held {
            return Ok(take(bytes));
        }
        let bytes =
            self.image.read(what, offset, size.max(BLOCK_SIZE).min(self.image.length - offset))?;
        let result = take(&bytes[..size as usize]);
        blocks.truncate(BLOCKS_KEPT - 1);
        blocks.insert(0, (offset, bytes));
        Ok(result)
    }

    /// Of a repeated tag, ld.so keeps the last.
    pub fn value(&self, tag: u64) -> Option<u64> {
        self.entries.iter().rev().find(|entry| entry.d_tag == tag).map(|entry| entry.d_val)
    }

    /// The file offset of the table that `tag` points at.
    pub fn table(&self, tag: u64) -> Result<Option<u64>> {
        self.value(tag).map(|address| self.image.offset_of(tag_to_str(tag), address)).transpose()
    }

    /// The string table's file offset and size.
    pub fn strings(&self) -> Result<(u64, u64)> {
        match (self.table(DT_STRTAB)?, self.value(DT_STRSZ)) {
            (Some(offset), Some(size)) => {
                self.image.check_range("the string table", offset, size).map(|()| (offset, size))
            }
            _ => corrupt("the dynamic section has no string table"),
        }
    }

    fn string(&self, (start, size): (u64, u64), at: u64) -> Result<Vec<u8>> {
        let left = size.saturating_sub(at);
        for attempt in [128, 8192, TEXT_LIMIT as u64] {
            let ended = |bytes: &[u8]| memchr::memchr(0, bytes).map(|end| bytes[..end].to_vec());
            if let Some(bytes) =
                self.peek("a name", start + at.min(size), left.min(attempt), ended)?
            {
                let Some(text_left) = self.text_left.get().checked_sub(bytes.len()) else {
                    return corrupt("the dynamic section's names exceed the limit of 1 MiB");
                };
                self.text_left.set(text_left);

                return Ok(bytes);
            }
        }
        corrupt(format!("the name at {at} does not end inside the string table ({size} bytes)"))
    }

    /// Follows a chain of records of `size` bytes, whose last field is the way to the next.
    fn chain(&self, mut offset: u64, size: usize, left: &mut usize) -> Result<Vec<(u64, Vec<u8>)>> {
        let mut records = Vec::new();
        while *left > 0 {
            *left -= 1;
            let record = self.peek("a version record", offset, size as u64, <[u8]>::to_vec)?;
            let next = number(&record, size - 4, 4);
            records.push((offset, record));
            if next == 0 {
                return Ok(records);
            }
            offset += next;
        }
        corrupt(format!("the version tables exceed the limit of {ENTRY_LIMIT} entries"))
    }

    /// Needed versions, which have a library, then defined ones.
    pub fn raw_versions(&self) -> Result<Vec<RawVersion>> {
        let (mut versions, mut left) = (Vec::new(), ENTRY_LIMIT);
        if let Some(start) = self.table(DT_VERNEED)? {
            for (offset, need) in self.chain(start, 16, &mut left)? {
                for (_, entry) in self.chain(offset + number(&need, 8, 4), 16, &mut left)? {
                    versions.push(RawVersion {
                        library: Some(number(&need, 4, 4)),
                        name: number(&entry, 8, 4),
                        flags: number(&entry, 4, 2),
                        index: number(&entry, 6, 2) as u16 & 0x7fff,
                    });
                }
            }
        }
        if let Some(start) = self.table(DT_VERDEF)? {
            for (offset, definition) in self.chain(start, 20, &mut left)? {
                let entry = offset + number(&definition, 12, 4);
                versions.push(RawVersion {
                    library: None,
                    name: self.peek("a version", entry, 4, |bytes| number(bytes, 0, 4))?,
                    flags: number(&definition, 2, 2),
                    index: number(&definition, 4, 2) as u16 & 0x7fff,
                });
            }
        }
        Ok(versions)
    }

    fn describe(&self, elf: &mut Elf, detail: Detail) -> Result<()> {
        let strings = self.strings()?;
        let name =
            |at| self.string(strings, at).map(|bytes| Soname::new(OsString::from_vec(bytes)));
        let list = |at| name(at).map(|text| SearchList(text.as_path().into()));
        for &Dyn { d_tag, d_val } in &self.entries {
            match d_tag {
                DT_NEEDED | DT_FILTER | DT_AUXILIARY => {
                    elf.needs.push(Need { name: name(d_val)?, is_optional: d_tag == DT_AUXILIARY });
                }
                DT_SONAME => elf.soname = Some(name(d_val)?),
                DT_RPATH => elf.rpath = Some(list(d_val)?),
                DT_RUNPATH => elf.runpath = Some(list(d_val)?),
                _ => {}
            }
        }
        if detail == Detail::Search {
            return Ok(());
        }
        for RawVersion { library, name: at, flags, index } in self.raw_versions()? {
            let version = paths::show(name(at)?.as_path());
            match library {
                Some(library) => elf.version_needs.push(VersionNeed {
                    library: name(library)?,
                    name: version,
                    is_weak: flags & VER_FLG_WEAK != 0,
                    index,
                }),
                None if flags & VER_FLG_BASE == 0 => elf.versions.push((index, version)),
                None => {}
            }
        }
        Ok(())
    }
}

impl Image {
    /// Reads what the loader would, and fails where it would refuse the file or crash on it.
    pub fn describe(&self) -> Result<Elf> {
        self.describe_in(Detail::Whole)
    }

    pub fn describe_in(&self, detail: Detail) -> Result<Elf> {
        let mut elf = Elf { damage: self.damage.clone(), ..Elf::default() };
        elf.is_for_other_system =
            !matches!(self.header.e_ident[EI_OSABI], ELFOSABI_NONE | ELFOSABI_GNU);
        if !self.is_loadable() || elf.is_for_other_system {
            return Ok(elf);
        }
        self.check_loadable()?;
        let mut flags = 0;
        match DynamicTable::read(self)? {
            Some(table) => {
                table.describe(&mut elf, detail)?;
                flags = table.value(DT_FLAGS_1).unwrap_or(0);
            }
            None if self.header.e_type == ET_EXEC => {}
            None => return corrupt("it is a shared object with no PT_DYNAMIC"),
        }
        if let Some(segment) = self.segments_of(PT_INTERP).next() {
            let path = self.read("PT_INTERP", segment.p_offset, segment.p_filesz.min(4096))?;
            elf.interpreter = Some(Soname::from_bytes(until_nul(&path)));
        }
        // libc and libcap have an interpreter too, and PIEs from old linkers lack the flag.
        let is_program = self.header.e_type == ET_EXEC
            || flags & DF_1_PIE != 0
            || (elf.interpreter.is_some() && elf.soname.is_none());
        elf.kind = if is_program { Kind::Program } else { Kind::Library };
        elf.no_default_folders = flags & DF_1_NODEFLIB != 0;
        elf.stack = match self.segments_of(PT_GNU_STACK).last() {
            Some(stack) if stack.p_flags & PF_X == 0 => Stack::NotExecutable,
            Some(_) => Stack::Executable,
            None => Stack::Unstated,
        };
        if detail == Detail::Whole {
            elf.dlopen_notes = self.dlopen_notes();
        }
        elf.tls_size = self.segments_of(PT_TLS).next().map_or(0, |segment| segment.p_memsz);
        elf.has_gpu_code = self.has_gpu_section();
        elf.damage = elf.damage.or_else(|| self.stray_program_headers());
        Ok(elf)
    }
}
