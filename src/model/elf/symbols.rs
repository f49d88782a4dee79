//! Dynamic symbols: what a file imports, and whether it satisfies another's import.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::HashSet;
use goblin::elf::dynamic::*;
use goblin::elf::header::EM_AARCH64;
use goblin::elf::reloc::{R_AARCH64_COPY, R_X86_64_COPY};
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::sym::{STB_LOCAL, STB_WEAK};
use serde::{Deserialize, Serialize};

use super::dynamic::DynamicTable;
use super::error::{Result, corrupt};
use super::image::{Image, number, until_nul};
use super::names::Soname;
use super::summary::{Elf, VersionNeed};

const SYMBOL_SIZE: u64 = 24;
const RELOCATION_SIZE: usize = 24;
/// The bit of a symbol's version index that marks a version other than the default.
pub const HIDDEN: u16 = 0x8000;
/// Names are compared up to this length, so that a table of huge names cannot stall us.
const NAME_LIMIT: usize = 2048;

/// A symbol that must be found in another file.
#[derive(Clone, Copy, Debug)]
pub struct Import<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a VersionNeed>,
}

impl fmt::Display for Import<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Soname::from_bytes(self.name))?;
        self.version.map_or(Ok(()), |need| write!(f, "@{}", need.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SymbolEntry {
    name: u32,
    version: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Soname, u16)>", into = "Vec<(Soname, u16)>")]
pub struct Symbols {
    strings: Vec<u8>,
    imports: Vec<SymbolEntry>,
    /// Sorted by the hash of the name.
    exports: Vec<(u32, SymbolEntry)>,
}

impl Symbols {
    fn name(&self, entry: SymbolEntry) -> &[u8] {
        let rest = self.strings.get(entry.name as usize..).unwrap_or_default();
        until_nul(&rest[..rest.len().min(NAME_LIMIT)])
    }

    fn export(&mut self, entry: SymbolEntry) {
        self.exports.push((hash(self.name(entry)), entry));
    }

    /// The imports that are not weak.
    pub fn imports<'a>(&'a self, elf: &'a Elf) -> impl Iterator<Item = Import<'a>> {
        self.imports.iter().map(|entry| Import {
            name: self.name(*entry),
            version: elf.version_needs.iter().find(|need| need.index == entry.version & !HIDDEN),
        })
    }

    /// Whether ld.so would bind `import` to this file, which `elf` describes.
    pub fn provides(&self, elf: &Elf, import: Import<'_>) -> bool {
        let wanted = hash(import.name);
        let first = self.exports.partition_point(|(hash, _)| *hash < wanted);
        let rivals = self.exports[first..].iter().take_while(|(hash, _)| *hash == wanted);
        rivals.filter(|(_, entry)| self.name(*entry) == import.name).any(|(_, entry)| {
            let (index, is_hidden) = (entry.version & !HIDDEN, entry.version & HIDDEN != 0);
            match import.version {
                // An unversioned reference takes the oldest version or the default one.
                None => index <= 2 || !is_hidden,
                Some(_) if index <= 1 => !is_hidden,
                Some(need) => {
                    let is_it = |at: u16, name: &str| at == index && name == need.name;
                    elf.versions.iter().any(|(at, name)| is_it(*at, name))
                        || elf.version_needs.iter().any(|own| is_it(own.index, &own.name))
                }
            }
        })
    }
}

fn hash(name: &[u8]) -> u32 {
    foldhash::fast::FixedState::default().hash_one(name) as u32
}

impl From<Vec<(Soname, u16)>> for Symbols {
    fn from(saved: Vec<(Soname, u16)>) -> Self {
        let mut symbols = Self::default();
        for (name, version) in saved {
            let entry = SymbolEntry { name: symbols.strings.len() as u32, version };
            symbols.strings.extend(name.as_bytes().iter().chain(&[0]));
            symbols.export(entry);
        }
        symbols.exports.sort_unstable_by_key(|(hash, _)| *hash);
        symbols
    }
}

impl From<Symbols> for Vec<(Soname, u16)> {
    fn from(symbols: Symbols) -> Self {
        let named = |(_, entry): &(u32, SymbolEntry)| {
            (Soname::from_bytes(symbols.name(*entry)), entry.version)
        };
        let mut saved: Self = symbols.exports.iter().map(named).collect();
        saved.sort();
        saved
    }
}

impl Image {
    pub fn symbols(&self) -> Result<Symbols> {
        let Some(table) = DynamicTable::read(self)? else { return Ok(Symbols::default()) };
        let raw = table.raw_symbols()?;
        let count = raw.len() as u64 / SYMBOL_SIZE;
        let versions = match table.table(DT_VERSYM)? {
            Some(offset) => self.read("the symbol versions", offset, count * 2)?,
            None => Vec::new(),
        };
        let (offset, size) = table.strings()?;
        let strings = self.read("the string table", offset, size)?;
        let mut symbols = Symbols { strings, ..Symbols::default() };
        let copied = table.copied_symbols()?;
        for (index, symbol) in raw.chunks_exact(SYMBOL_SIZE as usize).enumerate().skip(1) {
            let version = number(&versions, index * 2, 2) as u16;
            let entry = SymbolEntry { name: number(symbol, 0, 4) as u32, version };
            let (binding, is_defined) = (symbol[4] >> 4, number(symbol, 6, 2) != 0);
            if binding == STB_LOCAL {
                continue;
            }
            if is_defined {
                symbols.export(entry);
            }
            if binding != STB_WEAK && (!is_defined || copied.contains(&(index as u64))) {
                symbols.imports.push(entry);
            }
        }
        symbols.exports.sort_unstable_by_key(|(hash, _)| *hash);
        Ok(symbols)
    }
}

impl DynamicTable<'_> {
    pub fn raw_symbols(&self) -> Result<Vec<u8>> {
        if !self.image.context.is_big() {
            return corrupt("the symbols of 32-bit files are not read");
        }
        let Some(offset) = self.table(DT_SYMTAB)? else { return Ok(Vec::new()) };
        let size = self.symbol_count()?.saturating_mul(SYMBOL_SIZE);
        self.image.read("the symbol table", offset, size)
    }

    /// No tag gives the count. The GNU hash table covers only the exports.
    fn symbol_count(&self) -> Result<u64> {
        if let Some(section) = self.image.sections.iter().find(|s| s.sh_type == SHT_DYNSYM) {
            return Ok(section.sh_size / SYMBOL_SIZE);
        }
        if let Some(offset) = self.table(DT_HASH)? {
            return Ok(number(&self.image.read("DT_HASH", offset, 8)?, 4, 4));
        }
        let mut relocations = self.relocations(DT_RELA, DT_RELASZ, 0)?;
        relocations.extend(self.relocations(DT_JMPREL, DT_PLTRELSZ, 0)?);
        let last_used = relocations.iter().map(|(symbol, _)| *symbol).max().unwrap_or(0);
        Ok(last_used.max(self.last_hashed_symbol()?) + 1)
    }

    fn last_hashed_symbol(&self) -> Result<u64> {
        let Some(offset) = self.table(DT_GNU_HASH)? else { return Ok(0) };
        let read = |at, size| self.image.read("DT_GNU_HASH", at, size);
        let head = read(offset, 16)?;
        let (bucket_bytes, first) = (4 * number(&head, 0, 4), number(&head, 4, 4));
        let buckets = offset + 16 + 8 * number(&head, 8, 4);
        let last = read(buckets, bucket_bytes)?.chunks(4).map(|word| number(word, 0, 4)).max();
        let Some(last) = last.filter(|last| *last >= first.max(1)) else { return Ok(0) };
        let chain = buckets + bucket_bytes + 4 * (last - first);
        let chain = read(chain, self.image.length.saturating_sub(chain).min(1 << 16))?;
        Ok(last + chain.chunks(4).position(|word| word[0] & 1 == 1).unwrap_or(0) as u64)
    }

    /// Symbol index and type of each relocation, after the first `skip`.
    fn relocations(&self, table: u64, size: u64, skip: u64) -> Result<Vec<(u64, u32)>> {
        let size = self.value(size).unwrap_or(0);
        let skip = skip.saturating_mul(RELOCATION_SIZE as u64).min(size);
        if skip == size {
            return Ok(Vec::new());
        }
        let Some(offset) = self.table(table)? else { return Ok(Vec::new()) };
        let bytes = self.image.read("the relocations", offset.saturating_add(skip), size - skip)?;
        let entries = bytes.chunks_exact(RELOCATION_SIZE);
        Ok(entries.map(|entry| (number(entry, 12, 4), number(entry, 8, 4) as u32)).collect())
    }

    /// A program defines the variables that it copies from libraries, yet still needs them.
    fn copied_symbols(&self) -> Result<HashSet<u64>> {
        if self.value(DT_DEBUG).is_none() {
            return Ok(HashSet::default());
        }
        let is_arm = self.image.header.e_machine == EM_AARCH64;
        let copy = if is_arm { R_AARCH64_COPY } else { R_X86_64_COPY };
        let all = self.relocations(DT_RELA, DT_RELASZ, self.value(DT_RELACOUNT).unwrap_or(0))?;
        Ok(all.into_iter().filter(|(_, kind)| *kind == copy).map(|(symbol, _)| symbol).collect())
    }
}
