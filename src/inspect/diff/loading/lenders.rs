//! What a tree's programs offer to a plug-in, whose own program no file may name.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;

use crate::inspect::verify::survey::Run;
use crate::model::elf::{Import, Kind, Soname};
use crate::model::loader::Mapped;

pub struct Lenders<'a> {
    /// The programs, and the tree's libraries that they load.
    pub all: BTreeMap<&'a Path, &'a Mapped>,
    by_export: OnceCell<HashMap<Soname, Vec<&'a Mapped>>>,
}

impl<'a> Lenders<'a> {
    pub fn of(runs: &'a [Run]) -> Self {
        let processes = runs.iter().map(|run| &run.process.objects);
        let loaded = processes.filter(|objects| objects[0].elf().kind == Kind::Program).flatten();
        let all = loaded.filter_map(|object| Some((object.inside.as_deref()?, &**object)));
        Self { all: all.collect(), by_export: OnceCell::new() }
    }

    pub fn lend(&self, import: Import<'_>) -> bool {
        self.of_symbol(import).next().is_some()
    }

    pub fn of_symbol(&self, import: Import<'_>) -> impl Iterator<Item = &'a Mapped> {
        let by_export = self.by_export.get_or_init(|| {
            let mut by_export: HashMap<Soname, Vec<&Mapped>> = HashMap::default();
            for lender in self.all.values() {
                let exports = lender.binary.symbols().cloned().map(Vec::from).unwrap_or_default();
                exports
                    .into_iter()
                    .for_each(|(name, _)| by_export.entry(name).or_default().push(lender));
            }
            by_export
        });
        let named = by_export.get(&Soname::from_bytes(import.name)).into_iter().flatten();
        named.copied().filter(move |lender| lender.binary.provides(import))
    }
}
