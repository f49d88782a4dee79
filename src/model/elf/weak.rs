//! The symbols that a file exports only because its compiler happened to emit them.

use foldhash::HashSet;
use goblin::elf::sym::{STB_GNU_UNIQUE, STB_WEAK};

use super::dynamic::DynamicTable;
use super::error::Result;
use super::image::{Image, number, until_nul};
use super::names::Soname;

const SYMBOL_SIZE: usize = 24;
/// As for the names of all symbols.
const NAME_LIMIT: usize = 2048;

impl Image {
    /// Its weak C++ symbols: copies of inline functions and templates, which come and go with `-O`.
    pub fn inline_copies(&self) -> Result<HashSet<Soname>> {
        let Some(table) = DynamicTable::read(self)? else { return Ok(HashSet::default()) };
        let (symbols, (offset, size)) = (table.raw_symbols()?, table.strings()?);
        let strings = self.read("the string table", offset, size)?;
        let is_weak = |symbol: &&[u8]| matches!(symbol[4] >> 4, STB_WEAK | STB_GNU_UNIQUE);
        let names = symbols.chunks_exact(SYMBOL_SIZE).filter(is_weak).map(|symbol| {
            let rest = strings.get(number(symbol, 0, 4) as usize..).unwrap_or_default();
            until_nul(&rest[..rest.len().min(NAME_LIMIT)])
        });
        Ok(names.filter(|name| name.starts_with(b"_Z")).map(Soname::from_bytes).collect())
    }
}
