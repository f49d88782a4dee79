//! Dynamic symbols: what a file imports, and whether it satisfies another's import.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::HashSet;
use goblin::elf::dynamic::*;
use goblin::elf::header::EM_AARCH64;
use goblin::elf::reloc::{R_AARCH64_COPY, R_X86_64_COPY};
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::sym::{STB_GLOBAL, STB_LOCAL, STB_WEAK, STT_FUNC, STV_DEFAULT};
use serde::{Deserialize, Serialize};

use super::dynamic::DynamicTable;
use super::error::{Result, corrupt};
use super::image::{Image, number, until_nul};
use super::names::Soname;
use super::summary::{Elf, VersionNeed};

const SYMBOL_SIZE: u64 = 24;
const GLOBAL_FUNCTION: u8 = STB_GLOBAL << 4 | STT_FUNC;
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
    /// A function that is not weak. A saved host does not say, and all of its symbols count.
    is_function: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Soname, u16)>", into = "Vec<(Soname, u16)>")]
pub struct Symbols {
    strings: Vec<u8>,
    imports: Vec<SymbolEntry>,
    weak_imports: Vec<SymbolEntry>,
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

    pub fn weak_imports(&self) -> impl Iterator<Item = &[u8]> {
        self.weak_imports.iter().map(|entry| self.name(*entry))
    }

    /// Whether a linker would find `name`, which it does not in a version other than the default.
    pub fn can_link(&self, name: &[u8]) -> bool {
        self.named(name).any(|entry| entry.version & HIDDEN == 0)
    }

    pub fn exported(&self) -> impl Iterator<Item = &[u8]> {
        self.exports.iter().map(|(_, entry)| self.name(*entry))
    }

    /// The exported functions that are not weak, in an order that has nothing to do with their names.
    pub fn functions(&self) -> impl Iterator<Item = &[u8]> {
        let functions = self.exports.iter().filter(|(_, entry)| entry.is_function);
        functions.map(|(_, entry)| self.name(*entry))
    }

    /// In any version.
    pub fn defines(&self, name: &[u8]) -> bool {
        self.named(name).next().is_some()
    }

    fn named(&self, name: &[u8]) -> impl Iterator<Item = SymbolEntry> {
        let wanted = hash(name);
        let first = self.exports.partition_point(|(hash, _)| *hash < wanted);
        let rivals = self.exports[first..].iter().take_while(move |(hash, _)| *hash == wanted);
        rivals.map(|(_, entry)| *entry).filter(move |entry| self.name(*entry) == name)
    }

    /// Whether ld.so would bind `import` to this file, which `elf` describes.
    pub fn provides(&self, elf: &Elf, import: Import<'_>) -> bool {
        self.named(import.name).any(|entry| {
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
            let entry =
                SymbolEntry { name: symbols.strings.len() as u32, version, is_function: true };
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
        let versions = table.symbol_versions(&raw)?;
        let (offset, size) = table.strings()?;
        let strings = self.read("the string table", offset, size)?;
        let mut symbols = Symbols { strings, ..Symbols::default() };
        let copied = table.copied_symbols()?;
        for (index, symbol) in raw.chunks_exact(SYMBOL_SIZE as usize).enumerate().skip(1) {
            let version = number(&versions, index * 2, 2) as u16;
            let is_function = symbol[4] == GLOBAL_FUNCTION;
            let entry = SymbolEntry { name: number(symbol, 0, 4) as u32, version, is_function };
            let (binding, is_defined) = (symbol[4] >> 4, number(symbol, 6, 2) != 0);
            if binding == STB_LOCAL {
                continue;
            }
            if is_defined {
                symbols.export(entry);
            } else if binding == STB_WEAK {
                symbols.weak_imports.push(entry);
            }
            if binding != STB_WEAK && (!is_defined || copied.contains(&(index as u64))) {
                symbols.imports.push(entry);
            }
        }
        symbols.exports.sort_unstable_by_key(|(hash, _)| *hash);
        Ok(symbols)
    }

    /// Its own functions that it leaves to ld.so to find, each with the index of its version.
    pub fn own_calls(&self) -> Result<Vec<(Soname, u16)>> {
        let Some(table) = DynamicTable::read(self)? else { return Ok(Vec::new()) };
        let flags = table.value(DT_FLAGS).unwrap_or(0);
        if table.value(DT_SYMBOLIC).is_some() || flags & DF_SYMBOLIC != 0 {
            return Ok(Vec::new());
        }
        let raw = table.raw_symbols()?;
        let versions = table.symbol_versions(&raw)?;
        let (offset, size) = table.strings()?;
        let strings = self.read("the string table", offset, size)?;
        let mut relocations = table.relocations(DT_JMPREL, DT_PLTRELSZ, 0)?;
        let relative = table.value(DT_RELACOUNT).unwrap_or(0);
        relocations.extend(table.relocations(DT_RELA, DT_RELASZ, relative)?);
        let used: HashSet<u64> = relocations.into_iter().map(|(symbol, _)| symbol).collect();
        let is_own_call = |(index, symbol): &(usize, &[u8])| {
            let is_open = symbol[4] == GLOBAL_FUNCTION && symbol[5] & 3 == STV_DEFAULT;
            is_open && number(symbol, 6, 2) != 0 && used.contains(&(*index as u64))
        };
        let call = |(index, symbol): (usize, &[u8])| {
            let rest = strings.get(number(symbol, 0, 4) as usize..).unwrap_or_default();
            let name = Soname::from_bytes(until_nul(&rest[..rest.len().min(NAME_LIMIT)]));
            (name, number(&versions, index * 2, 2) as u16 & !HIDDEN)
        };
        Ok(raw
            .chunks_exact(SYMBOL_SIZE as usize)
            .enumerate()
            .filter(is_own_call)
            .map(call)
            .collect())
    }
}

impl DynamicTable<'_> {
    /// Two bytes for each of these symbols, or none at all.
    fn symbol_versions(&self, raw_symbols: &[u8]) -> Result<Vec<u8>> {
        let size = raw_symbols.len() as u64 / SYMBOL_SIZE * 2;
        let read = |offset| self.image.read("the symbol versions", offset, size);
        self.table(DT_VERSYM)?.map_or(Ok(Vec::new()), read)
    }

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
