//! A code object's functions and variables, with each address in them found and blanked out.

use std::ops::Range;

use foldhash::HashMap;
use goblin::elf::section_header::{SHT_DYNSYM, SHT_RELA, SHT_SYMTAB};
use goblin::elf::sym::STT_OBJECT;

use super::isa;
use super::name::stable;
use super::object::{Object, Symbols};
use crate::format::digest::Digest;
use crate::model::elf::bundle::number;
use crate::model::gpu_code::Result;

const RELOCATION_SIZE: usize = 24;
/// Not zero, so that a pointer differs from a null pointer and from padding.
const BLANK: u64 = 0xa5a5_a5a5_a5a5_a5a5;

const R_AMDGPU_NONE: u64 = 0;
const R_AMDGPU_ABS64: u64 = 3;
const R_AMDGPU_REL32: u64 = 4;
const R_AMDGPU_REL64: u64 = 5;
const R_AMDGPU_GOTPCREL32_LO: u64 = 8;
const R_AMDGPU_GOTPCREL32_HI: u64 = 9;
const R_AMDGPU_REL32_LO: u64 = 10;
const R_AMDGPU_REL32_HI: u64 = 11;
const R_AMDGPU_RELATIVE64: u64 = 13;
const R_AMDGPU_REL16: u64 = 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub from: u64,
    pub to: u64,
}

pub struct Image<'a> {
    pub object: &'a Object<'a>,
    /// By section. Empty for those that have no functions or variables, or only zeros.
    contents: Vec<Vec<u8>>,
    /// In order.
    pub references: Vec<Reference>,
}

impl<'a> Image<'a> {
    pub fn load(object: &'a Object<'a>) -> Result<Self> {
        let read = |own| if object.is_program(own) { object.contents(own) } else { Ok(Vec::new()) };
        let contents = object.sections.iter().map(read).collect::<Result<_>>()?;
        let mut this = Self { object, contents, references: Vec::new() };
        this.relocate()?;
        for (section, code) in object.sections.iter().zip(&mut this.contents) {
            let start = section.addresses.start;
            for found in if section.is_code() { isa::relative_addresses(code) } else { Vec::new() }
            {
                found.halves.iter().for_each(|at| code[*at..at + 4].fill(BLANK as u8));
                let from = start + found.halves[0] as u64;
                this.references
                    .push(Reference { from, to: start.wrapping_add_signed(found.target) });
            }
        }
        this.references.sort();
        Ok(this)
    }

    /// Empty in a section of zeros.
    pub fn bytes(&self, section: usize, addresses: &Range<u64>) -> &[u8] {
        let start = self.object.sections[section].addresses.start;
        let within = (addresses.start - start) as usize..(addresses.end - start) as usize;
        self.contents[section].get(within).unwrap_or_default()
    }

    pub fn references_from(&self, addresses: &Range<u64>) -> &[Reference] {
        let index = |address| self.references.partition_point(|own| own.from < address);
        &self.references[index(addresses.start)..index(addresses.end)]
    }

    fn relocate(&mut self) -> Result<()> {
        let object = self.object;
        let kind = if object.is_linked { SHT_DYNSYM } else { SHT_SYMTAB };
        let Some(symbols) = object.symbols(kind)? else { return Ok(()) };
        self.link_managed(&symbols);
        for table in object.sections.iter().filter(|own| own.kind == SHT_RELA) {
            // `--emit-relocs` leaves tables that have been applied.
            if object.section(table.link)?.kind != kind {
                continue;
            }
            let base =
                if object.is_linked { 0 } else { object.section(table.info)?.addresses.start };
            for entry in object.contents(table)?.chunks_exact(RELOCATION_SIZE) {
                let at = base.wrapping_add(number(entry, 0, 8));
                let holds = |index: &usize| {
                    !self.contents[*index].is_empty()
                        && object.sections[*index].addresses.contains(&at)
                };
                let places = if object.is_linked {
                    0..self.contents.len()
                } else {
                    table.info..table.info + 1
                };
                if let Some(section) = places.into_iter().find(holds) {
                    self.apply(section, at, entry, &symbols);
                }
            }
        }
        Ok(())
    }

    /// `__managed__ int x` is a pointer `x`, which the runtime sets to a copy of `x.managed`.
    fn link_managed(&mut self, symbols: &Symbols) {
        let variables = symbols.of_kinds(self.object, &[STT_OBJECT]);
        let by_name: HashMap<&[u8], u64> =
            variables.iter().map(|own| (symbols.name(own), own.address)).collect();
        self.references.extend(by_name.iter().filter_map(|(name, to)| {
            Some(Reference { from: *by_name.get(name.strip_suffix(b".managed")?)?, to: *to })
        }));
    }

    /// Links what is relative to the program counter, so that it is found as in a linked object.
    fn apply(&mut self, section: usize, at: u64, relocation: &[u8], symbols: &Symbols) {
        let (kind, addend) = (number(relocation, 8, 4), number(relocation, 16, 8));
        let Some(symbol) = symbols.get(self.object, number(relocation, 12, 4) as usize) else {
            return;
        };
        let to = symbol.address.wrapping_add(addend);
        let value = match kind {
            _ if symbol.section == 0 && kind != R_AMDGPU_RELATIVE64 => {
                let name = String::from_utf8_lossy(symbols.name(&symbol));
                number(Digest::of(format!("{} {addend}", stable(&name))).as_ref(), 0, 8)
            }
            R_AMDGPU_REL32 | R_AMDGPU_REL32_LO | R_AMDGPU_REL64 => to.wrapping_sub(at),
            R_AMDGPU_REL32_HI => to.wrapping_sub(at) >> 32,
            _ => {
                // This addend leads to the symbol's slot in a table, not into the symbol.
                let is_slot = matches!(kind, R_AMDGPU_GOTPCREL32_LO | R_AMDGPU_GOTPCREL32_HI);
                let to = if is_slot { symbol.address } else { to };
                self.references.push(Reference { from: at, to });
                BLANK
            }
        };
        let width = match kind {
            R_AMDGPU_NONE => 0,
            R_AMDGPU_REL16 => 2,
            R_AMDGPU_ABS64 | R_AMDGPU_REL64 | R_AMDGPU_RELATIVE64 => 8,
            _ => 4,
        };
        let offset = (at - self.object.sections[section].addresses.start) as usize;
        let place = self.contents[section][offset..].iter_mut().take(width);
        place.zip(value.to_le_bytes()).for_each(|(old, new)| *old = new);
    }
}
