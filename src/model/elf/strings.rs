//! Searching a file's string constants, and its code.

use goblin::elf::program_header::{PF_X, PT_LOAD};
use goblin::elf::section_header::SHT_PROGBITS;
use memchr::memmem::{self, Finder};

use super::dynamic::DynamicTable;
use super::error::Result;
use super::image::{Image, until_nul};
use super::names::Soname;

const CHUNK: u64 = 128 << 10;
/// The longest string that is returned, and so the overlap between chunks.
const LONGEST: u64 = 256;
const MATCH_LIMIT: usize = 64;
const NAME_LIMIT: usize = 512;
/// `jmp *%r11; nop`, which GCC writes to the stack to call a nested function on x86-64.
const TRAMPOLINE: &[u8] = b"\x49\xff\xe3\x90";

/// A constant that ends in something like `libx.so.1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibraryName {
    pub name: Soname,
    /// Otherwise it ends a path or a message. A linker may still have merged the bare name into that.
    pub is_whole: bool,
}

impl Image {
    /// Each distinct constant that holds `start`, from there to its end.
    ///
    /// Linkers merge a string into the tail of a longer one, so a match may begin anywhere.
    pub fn constants_from(&self, start: &str) -> Result<Vec<Vec<u8>>> {
        let mut found: Vec<Vec<u8>> = Vec::new();
        self.search(self.constant_ranges(), start.as_bytes(), |_, rest, _| {
            let text = until_nul(rest);
            if found.len() < MATCH_LIMIT && !found.iter().any(|known| known == text) {
                found.push(text.to_vec());
            }
        })?;
        Ok(found)
    }

    /// For each line that starts with `start` and that `is_wanted`, its constant up to that line's end.
    pub fn texts_up_to(
        &self,
        start: &str,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<Vec<u8>>> {
        let mut ends = Vec::new();
        self.search(self.constant_ranges(), start.as_bytes(), |_, rest, offset| {
            let line = &rest[..memchr::memchr2(0, b'\n', rest).unwrap_or(rest.len())];
            if ends.len() < NAME_LIMIT && is_wanted(line) {
                ends.push(offset + line.len() as u64);
            }
        })?;
        let text = |end: u64| {
            let bytes = self.read("its constants", end.saturating_sub(CHUNK), end.min(CHUNK))?;
            Ok(bytes.rsplit(|byte| *byte == 0).next().unwrap_or_default().to_vec())
        };
        ends.into_iter().map(text).collect()
    }

    /// How many bytes a search of its constants reads.
    pub fn constants_size(&self) -> u64 {
        self.constant_ranges().iter().fold(0, |sum, (_, size)| size.saturating_add(sum))
    }

    /// Whether one of its constants contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        self.constants_from(text).is_ok_and(|found| !found.is_empty())
    }

    pub fn library_names(&self) -> Result<Vec<LibraryName>> {
        let mut found = Vec::new();
        self.search(self.constant_ranges(), b".so", |before, rest, _| {
            let name = library_name(before, rest);
            found.extend(name.filter(|name| found.len() < NAME_LIMIT && !found.contains(name)));
        })?;
        Ok(found)
    }

    /// Whether its dynamic string table names `dlopen`.
    pub fn may_call_dlopen(&self) -> Result<bool> {
        let Some(table) = DynamicTable::read(self)? else { return Ok(false) };
        self.holds(vec![table.strings()?], b"dlopen\0")
    }

    /// Whether its code builds trampolines, which run on the stack.
    pub fn makes_trampolines(&self) -> Result<bool> {
        let code = self.segments_of(PT_LOAD).filter(|load| load.p_flags & PF_X != 0);
        self.holds(code.map(|load| (load.p_offset, load.p_filesz)).collect(), TRAMPOLINE)
    }

    pub(super) fn holds(&self, ranges: Vec<(u64, u64)>, bytes: &[u8]) -> Result<bool> {
        let mut is_found = false;
        self.search(ranges, bytes, |_, _, _| is_found = true).map(|()| is_found)
    }

    /// Hands `each` the bytes before every match, those from the match on, and its offset.
    pub(super) fn search(
        &self,
        ranges: Vec<(u64, u64)>,
        needle: &[u8],
        mut each: impl FnMut(&[u8], &[u8], u64),
    ) -> Result<()> {
        let (finder, mut unread) = (Finder::new(needle), self.length);
        for (offset, size) in ranges {
            self.check_range("its constants", offset, size)?;
            // Ranges that overlap must not make us read the file many times over.
            let size = size.min(unread);
            unread -= size;
            for at in (0..size).step_by(CHUNK as usize) {
                let lead = at.min(LONGEST);
                let length = lead + (CHUNK + LONGEST).min(size - at);
                let chunk = self.read("its constants", offset + at - lead, length)?;
                let hits = finder.find_iter(&chunk[lead as usize..]);
                for hit in hits.take_while(|hit| *hit < CHUNK as usize) {
                    let (before, rest) = chunk.split_at(lead as usize + hit);
                    let start = before.len().saturating_sub(LONGEST as usize);
                    let rest = &rest[..rest.len().min(LONGEST as usize)];
                    each(&before[start..], rest, offset + at + hit as u64);
                }
            }
        }
        Ok(())
    }

    pub(super) fn constant_ranges(&self) -> Vec<(u64, u64)> {
        if self.sections.is_empty() {
            return self.segments_of(PT_LOAD).map(|load| (load.p_offset, load.p_filesz)).collect();
        }
        let holds_constants = |name: &[u8]| name.starts_with(b".rodata") || name == b".data";
        (self.sections.iter())
            .filter(|section| section.sh_type == SHT_PROGBITS)
            .filter(|section| holds_constants(self.section_name(section)))
            .map(|section| (section.sh_offset, section.sh_size))
            .collect()
    }
}

/// The name around a `.so`, which `rest` starts with.
fn library_name(before: &[u8], rest: &[u8]) -> Option<LibraryName> {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+".contains(byte);
    let word = before.len() - before.iter().rev().take_while(is_in_name).count();
    let start = word + memmem::find(&before[word..], b"lib")?;
    Some(LibraryName {
        name: Soname::from_bytes(&[&before[start..], until_nul(rest)].concat()),
        is_whole: before[..start].last().is_none_or(|byte| *byte == 0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_whole_only_at_the_start_of_its_constant() {
        for (before, expected) in [
            ("x\0libhip", Some(true)),
            ("libhip", Some(true)),
            ("cannot load libhip", Some(false)),
            ("/opt/lib/libhip", Some(false)),
            ("lib/hip", None),
        ] {
            let name = Soname::new("libhip.so.6");
            let expected = expected.map(|is_whole| LibraryName { name, is_whole });
            assert_eq!(library_name(before.as_bytes(), b".so.6\0more"), expected, "{before}");
        }
    }
}
