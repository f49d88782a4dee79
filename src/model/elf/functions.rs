//! What a stack trace needs of a file: the names of its functions, and how to unwind them.

use std::ops::Range;

use goblin::elf::ProgramHeader;
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};
use goblin::elf::sym::{STT_FUNC, STT_GNU_IFUNC};

use super::error::Result;
use super::image::{Image, number, until_nul};

const SYMBOL_SIZE: usize = 24;
/// Where a distribution installs the symbols that it has stripped.
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

pub struct Functions {
    loads: Vec<ProgramHeader>,
    /// The addresses of each function, and where its name is among `names`.
    symbols: Vec<(Range<u64>, usize)>,
    names: Vec<u8>,
    pub eh_frame: LoadedSection,
    pub eh_frame_hdr: LoadedSection,
}

/// Empty if the file lacks it.
#[derive(Default)]
pub struct LoadedSection {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Image {
    pub fn loaded_section(&self, name: &str) -> Result<LoadedSection> {
        let Some(section) = self.section(name) else { return Ok(LoadedSection::default()) };
        let bytes = self.read(name, section.sh_offset, section.sh_size)?;
        Ok(LoadedSection { address: section.sh_addr, bytes })
    }

    /// Of a 64-bit file.
    pub fn functions(&self) -> Result<Functions> {
        let debug_file = self.build_id().and_then(|id| {
            let (folder, name) = id.split_at_checked(2)?;
            Self::open(format!("{DEBUG_FILES}/{folder}/{name}.debug").as_ref()).ok()
        });
        let image = debug_file.as_ref().unwrap_or(self);
        let of_kind = |kind| image.sections.iter().find(|section| section.sh_type == kind);
        let (mut symbols, mut names) = (Vec::new(), Vec::new());
        if let Some(table) = of_kind(SHT_SYMTAB).or_else(|| of_kind(SHT_DYNSYM))
            && let Some(strings) = image.sections.get(table.sh_link as usize)
        {
            names = image.read("the symbols' names", strings.sh_offset, strings.sh_size)?;
            let table = image.read("the symbols", table.sh_offset, table.sh_size)?;
            for symbol in table.as_chunks::<SYMBOL_SIZE>().0 {
                if matches!(symbol[4] & 0xf, STT_FUNC | STT_GNU_IFUNC) {
                    let (start, size) = (number(symbol, 8, 8), number(symbol, 16, 8));
                    symbols
                        .push((start..start.saturating_add(size), number(symbol, 0, 4) as usize));
                }
            }
        }
        Ok(Functions {
            loads: self.segments_of(PT_LOAD).cloned().collect(),
            symbols,
            names,
            eh_frame: self.loaded_section(".eh_frame")?,
            eh_frame_hdr: self.loaded_section(".eh_frame_hdr")?,
        })
    }
}

impl Functions {
    /// The address of the byte at an offset of the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.loads.iter().find_map(|load| {
            let distance = offset.checked_sub(load.p_offset)?;
            (distance < load.p_filesz).then(|| load.p_vaddr.wrapping_add(distance))
        })
    }

    /// Of several names for one function, the one that a program would call: `read`, not `__read`.
    pub fn name_at(&self, address: u64) -> Option<&[u8]> {
        let holders = self.symbols.iter().filter(|(addresses, _)| addresses.contains(&address));
        let names = holders.filter_map(|(_, name)| {
            until_nul(self.names.get(*name..)?).split(|byte| *byte == b'@').next()
        });
        names.min_by_key(|name| (name.starts_with(b"_"), name.len()))
    }
}
