//! Room for a longer table of program headers, right after the ELF header.
//!
//! Linkers put the interpreter's name, notes and the loader's tables there. Only program headers
//! and the dynamic section point at those, so they can move.

use std::ops::Range;

use goblin::elf::dynamic::*;
use goblin::elf::program_header::{PT_GNU_PROPERTY, PT_INTERP, PT_LOAD, PT_NOTE, PT_PHDR};
use goblin::elf::{ProgramHeader, SectionHeader};

use crate::model::elf::dynamic::DynamicTable;
use crate::model::elf::error::Result;
use crate::model::elf::image::{HEADER_SIZE, Image, PAGE, SEGMENT_SIZE};
use crate::model::elf::strip::extent;

/// How the names of the sections that can move start. Other notes may hold distances to code.
const MOVABLE: [&str; 11] = [
    ".interp",
    ".note.gnu.",
    ".note.ABI-tag",
    ".note.package",
    ".note.dlopen",
    ".note.go.",
    ".hash",
    ".gnu.hash",
    ".dynsym",
    ".dynstr",
    ".gnu.version",
];
const TABLE_TAGS: [u64; 7] =
    [DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB, DT_VERSYM, DT_VERNEED, DT_VERDEF];
/// What moves keeps its offset within this many bytes.
const ALIGNMENT: u64 = 64;

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub fn file_bytes(segment: &ProgramHeader) -> Range<u64> {
    segment.p_offset..segment.p_offset.saturating_add(segment.p_filesz)
}

pub struct Headroom<'a> {
    image: &'a Image,
    /// The address of the file's first byte.
    base: u64,
    table_size: u64,
    /// The bytes that move. Empty if nothing is in the way.
    block: Range<u64>,
    new_offset: u64,
    new_address: u64,
}

impl<'a> Headroom<'a> {
    /// For `count` headers. What is in their way goes to `load`, whose bytes are free from `free` on.
    pub fn find(image: &'a Image, count: usize, load: &ProgramHeader, free: u64) -> Option<Self> {
        let table_size = count as u64 * SEGMENT_SIZE;
        let others =
            || image.segments.iter().filter(|own| !matches!(own.p_type, PT_LOAD | PT_PHDR));
        let mut parts: Vec<_> =
            image.sections.iter().map(extent).chain(others().map(file_bytes)).collect();
        parts.sort_by_key(|part| part.start);
        let (mut cleared, mut block) = (HEADER_SIZE..HEADER_SIZE + table_size, None::<Range<u64>>);
        for part in parts {
            if overlap(&part, &cleared) {
                cleared.end = cleared.end.max(part.end);
                let start = block.map_or(part.start, |block| block.start);
                block = Some(start..cleared.end);
            }
        }
        let block = block.unwrap_or_default();

        let first = image.segments_of(PT_LOAD).next()?;
        let mut sections = image.sections.iter().filter(|own| overlap(&extent(own), &block));
        let is_movable = |section: &SectionHeader| {
            section.sh_addralign <= ALIGNMENT
                && MOVABLE.iter().any(|own| image.section_name(section).starts_with(own.as_bytes()))
        };
        let mut segments = others().filter(|own| overlap(&file_bytes(own), &block));
        let fits = first.p_offset == 0
            && cleared.end <= first.p_filesz
            && table_size <= PAGE
            && sections.all(is_movable)
            && segments.all(|own| matches!(own.p_type, PT_INTERP | PT_NOTE | PT_GNU_PROPERTY));
        let new_offset = match block.is_empty() {
            true => free,
            false => free.next_multiple_of(ALIGNMENT) + block.start % ALIGNMENT,
        };
        let new_address = load.p_vaddr.checked_add(new_offset - load.p_offset)?;
        fits.then_some(Self {
            image,
            base: first.p_vaddr,
            table_size,
            block,
            new_offset,
            new_address,
        })
    }

    pub fn table(&self) -> Range<u64> {
        HEADER_SIZE..HEADER_SIZE + self.table_size
    }

    /// The offset up to which the free bytes are used.
    pub fn end(&self) -> u64 {
        self.new_offset + (self.block.end - self.block.start)
    }

    /// The new offset and address of bytes that move.
    fn place(&self, bytes: Range<u64>) -> Option<(u64, u64)> {
        let distance = overlap(&bytes, &self.block).then(|| bytes.start - self.block.start)?;
        Some((self.new_offset + distance, self.new_address.wrapping_add(distance)))
    }

    pub fn moved_section(&self, own: &SectionHeader) -> Option<SectionHeader> {
        let (sh_offset, sh_addr) = self.place(extent(own))?;
        Some(SectionHeader { sh_offset, sh_addr, ..own.clone() })
    }

    pub fn moved_segment(&self, own: &ProgramHeader) -> Option<ProgramHeader> {
        let ((p_offset, p_vaddr), p_filesz) = match own.p_type {
            PT_LOAD => return None,
            PT_PHDR => ((HEADER_SIZE, self.base.wrapping_add(HEADER_SIZE)), self.table_size),
            _ => (self.place(file_bytes(own))?, own.p_filesz),
        };
        let (p_paddr, p_memsz) = (p_vaddr, p_filesz);
        Some(ProgramHeader { p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, ..own.clone() })
    }

    /// The block at its new place, zeros at its old one, and the dynamic entries that point into it.
    /// The offsets are those of the original.
    pub fn patches(&self) -> Result<Vec<(u64, Vec<u8>)>> {
        let Range { start, end } = self.block;
        let bytes = self.image.read("its first sections", start, end - start)?;
        let mut patches = vec![(start, vec![0; bytes.len()]), (self.new_offset, bytes)];
        let Some(table) = DynamicTable::read(self.image)? else { return Ok(patches) };
        for (entry, at) in table.entries.iter().zip((table.offset + 8..).step_by(16)) {
            let offset = entry.d_val.wrapping_sub(self.base);
            if TABLE_TAGS.contains(&entry.d_tag)
                && let Some((_, address)) = self.place(offset..offset.saturating_add(1))
            {
                patches.push((at, address.to_le_bytes().to_vec()));
            }
        }
        Ok(patches)
    }
}
