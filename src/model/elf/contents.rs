//! The bytes of a file's code and of its named sections.

use std::ops::Range;

use goblin::elf::program_header::{PF_X, PT_LOAD};
use goblin::elf::reloc::{R_AARCH64_TLS_TPREL, R_X86_64_IRELATIVE, R_X86_64_TPOFF64};
use goblin::elf::section_header::{SHF_EXECINSTR, SHT_NOBITS, SHT_PROGBITS};
use goblin::elf::sym::{STT_GNU_IFUNC, st_type};

use super::error::Result;
use super::image::{Image, number};

/// Of a symbol, and of a relocation.
const ENTRY_SIZE: usize = 24;

impl Image {
    /// Where its instructions are in the file. Without section headers, that may include data.
    pub fn code_ranges(&self) -> Result<Vec<Range<u64>>> {
        let is_code = |flags: u64| flags & u64::from(SHF_EXECINSTR) != 0;
        let sections = self.sections.iter().filter(|own| own.sh_type == SHT_PROGBITS);
        let mut places: Vec<(u64, u64)> = sections
            .filter(|own| is_code(own.sh_flags))
            .map(|s| (s.sh_offset, s.sh_size))
            .collect();
        if self.sections.is_empty() {
            let loads = self.segments_of(PT_LOAD).filter(|load| load.p_flags & PF_X != 0);
            places.extend(loads.map(|load| (load.p_offset, load.p_filesz)));
        }
        let mut total = 0;
        let range = |(offset, size): (u64, u64)| {
            self.check_range("its code", offset, size)?;
            // Ranges that overlap must not make us read the file many times over.
            total += size;
            self.check_range("its code", 0, total).map(|()| offset..offset + size)
        };
        places.into_iter().map(range).collect()
    }

    pub fn code_bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.read("its code", range.start, range.end - range.start)
    }

    /// Where the last of what is loaded ends in the file.
    pub fn loaded_length(&self) -> Option<u64> {
        self.segments_of(PT_LOAD).map(|load| load.p_offset.saturating_add(load.p_filesz)).max()
    }

    pub fn entry(&self) -> u64 {
        self.header.e_entry
    }

    pub fn bytes_at(&self, address: u64, size: u64) -> Result<Vec<u8>> {
        self.read("its code", self.offset_of("its code", address)?, size)
    }

    /// Whether it reaches one of its own thread-local variables at a fixed distance from the thread.
    pub fn has_static_tls(&self) -> Result<bool> {
        let symbols = self.section_bytes(".dynsym")?;
        let is_own = |index: usize| index == 0 || number(&symbols, index * ENTRY_SIZE + 6, 2) != 0;
        Ok(self.section_bytes(".rela.dyn")?.chunks(ENTRY_SIZE).any(|entry| {
            matches!(number(entry, 8, 4) as u32, R_X86_64_TPOFF64 | R_AARCH64_TLS_TPREL)
                && is_own(number(entry, 12, 4) as usize)
        }))
    }

    /// Whether a file for x86-64 has ld.so choose among several versions of a function.
    pub fn has_ifunc(&self) -> Result<bool> {
        let is_ifunc = |symbol: &[u8]| {
            st_type(number(symbol, 4, 1) as u8) == STT_GNU_IFUNC && number(symbol, 6, 2) != 0
        };
        let is_indirect = |entry: &[u8]| number(entry, 8, 4) == u64::from(R_X86_64_IRELATIVE);
        let has = |section: &str, is_one: &dyn Fn(&[u8]) -> bool| {
            self.section_bytes(section).map(|table| table.chunks(ENTRY_SIZE).any(is_one))
        };
        Ok(has(".dynsym", &is_ifunc)?
            || has(".rela.plt", &is_indirect)?
            || has(".rela.dyn", &is_indirect)?)
    }

    /// Empty if the file has no such section.
    pub fn section_bytes(&self, name: &str) -> Result<Vec<u8>> {
        match self.section(name).filter(|section| section.sh_type != SHT_NOBITS) {
            Some(section) => self.read(name, section.sh_offset, section.sh_size),
            None => Ok(Vec::new()),
        }
    }
}
