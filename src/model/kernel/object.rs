//! A code object's sections and symbols. Each is read when it is asked for.

use std::ops::Range;

use goblin::elf::header::ET_REL;
use goblin::elf::section_header::{
    SHF_ALLOC, SHF_EXECINSTR, SHT_FINI_ARRAY, SHT_INIT_ARRAY, SHT_NOBITS, SHT_PROGBITS,
};
use goblin::elf::sym::STB_LOCAL;

use crate::model::elf::bundle::number;
use crate::model::gpu_code::{Error, Result, Window, corrupt};

const SECTION_HEADER_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;
pub const SECTION_LIMIT: u64 = 1 << 30;
/// The room that is left before each section of an object that is not linked yet.
const UNLINKED_GAP: u64 = 64 << 10;

pub struct Object<'a> {
    bytes: Window<'a>,
    pub is_linked: bool,
    pub sections: Vec<Section>,
    section_names: Vec<u8>,
}

pub struct Section {
    name_at: usize,
    pub kind: u32,
    pub flags: u32,
    pub addresses: Range<u64>,
    offset: u64,
    pub link: usize,
    pub info: usize,
}

pub struct Symbols {
    entries: Vec<u8>,
    names: Vec<u8>,
}

pub struct Symbol {
    name_at: usize,
    pub is_exported: bool,
    pub section: usize,
    pub address: u64,
    pub size: u64,
}

impl Section {
    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    pub fn is_code(&self) -> bool {
        self.flags & SHF_EXECINSTR != 0
    }
}

impl<'a> Object<'a> {
    pub fn open(bytes: Window<'a>) -> Result<Self> {
        let head = bytes.head(64)?;
        let (is_linked, count) = (number(&head, 16, 2) != u64::from(ET_REL), number(&head, 60, 2));
        if count == 0 {
            return Err(Error::Unsupported("its section headers cannot be listed".into()));
        }
        let table = bytes.part(number(&head, 40, 8), count * SECTION_HEADER_SIZE as u64)?;
        let (mut sections, mut stored, mut next_free) = (Vec::new(), 0, 0_u64);
        for header in table.head(u64::MAX)?.chunks_exact(SECTION_HEADER_SIZE) {
            let [name_at, kind, flags, link, info] =
                [0, 4, 8, 40, 44].map(|at| number(header, at, 4) as u32);
            let [address, offset, size] = [16, 24, 32].map(|at| number(header, at, 8));
            let start = if is_linked { address } else { (next_free & !0xfff) + UNLINKED_GAP };
            next_free = start.saturating_add(size);
            stored += if kind == SHT_NOBITS { 0 } else { bytes.part(offset, size)?.size() };
            // Sections that overlap must not make us read the object many times over.
            if next_free > 1 << 62 || stored > bytes.size() {
                return corrupt("its sections are larger than it is");
            }
            let [name_at, link, info] = [name_at, link, info].map(|index| index as usize);
            let addresses = start..next_free;
            sections.push(Section { name_at, kind, flags, addresses, offset, link, info });
        }
        let mut this = Self { bytes, is_linked, sections, section_names: Vec::new() };
        this.section_names = this.contents(this.section(number(&head, 62, 2) as usize)?)?;
        Ok(this)
    }

    pub fn section(&self, index: usize) -> Result<&Section> {
        self.sections.get(index).ok_or_else(|| Error::Corrupt(format!("it has no section {index}")))
    }

    pub fn name(&self, section: &Section) -> &[u8] {
        text_at(&self.section_names, section.name_at)
    }

    /// Whether it holds functions or variables, and not the loader's or a debugger's tables.
    pub fn is_program(&self, section: &Section) -> bool {
        section.flags & SHF_ALLOC != 0
            && [SHT_PROGBITS, SHT_NOBITS, SHT_INIT_ARRAY, SHT_FINI_ARRAY].contains(&section.kind)
            && !self.name(section).starts_with(b".eh_frame")
            && self.name(section) != b".llvmcmd"
    }

    /// Empty for a section that takes no room in the file.
    pub fn contents(&self, section: &Section) -> Result<Vec<u8>> {
        self.read(section, section.addresses.clone())
    }

    /// What `section` has of these addresses.
    pub fn read(&self, section: &Section, addresses: Range<u64>) -> Result<Vec<u8>> {
        let size = addresses.end.saturating_sub(addresses.start);
        if section.kind == SHT_NOBITS {
            return Ok(Vec::new());
        }
        if size > SECTION_LIMIT {
            return Err(Error::Unsupported("a section exceeds the limit of 1 GiB".into()));
        }
        let whole = self.bytes.part(section.offset, section.size())?;
        whole.after(addresses.start.wrapping_sub(section.addresses.start)).head(size)
    }

    /// The first table of this kind.
    pub fn symbols(&self, kind: u32) -> Result<Option<Symbols>> {
        let read = |table: &Section| {
            let names = self.contents(self.section(table.link)?)?;
            Ok(Symbols { entries: self.contents(table)?, names })
        };
        self.sections.iter().find(|section| section.kind == kind).map(read).transpose()
    }
}

impl Symbols {
    pub fn get(&self, object: &Object<'_>, index: usize) -> Option<Symbol> {
        let entry = self.entries.get(index * SYMBOL_SIZE..(index + 1) * SYMBOL_SIZE)?;
        let section = number(entry, 6, 2) as usize;
        let base = object.sections.get(section).filter(|_| !object.is_linked && section != 0);
        Some(Symbol {
            name_at: number(entry, 0, 4) as usize,
            is_exported: entry[4] >> 4 != STB_LOCAL,
            section,
            address: number(entry, 8, 8).wrapping_add(base.map_or(0, |own| own.addresses.start)),
            size: number(entry, 16, 8),
        })
    }

    /// Those with one of these types. An assembler leaves a hundred labels for each function.
    pub fn of_kinds(&self, object: &Object<'_>, kinds: &[u8]) -> Vec<Symbol> {
        let all = self.entries.chunks_exact(SYMBOL_SIZE).enumerate();
        let wanted = all.filter(|(_, entry)| kinds.contains(&(entry[4] & 0xf)));
        wanted.filter_map(|(index, _)| self.get(object, index)).collect()
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        text_at(&self.names, symbol.name_at)
    }
}

fn text_at(table: &[u8], at: usize) -> &[u8] {
    let rest = table.get(at..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
