//! What ld.so checks once a process's files are found: symbol versions, then symbols.

use std::collections::BTreeSet;

use super::load::{Mapped, Request};
use super::process::Process;
use crate::model::elf::{Soname, VersionNeed};

impl Process {
    /// Whether every linked library was found.
    pub fn is_complete(&self) -> bool {
        self.loads.iter().all(|load| load.found().is_some() || load.request != Request::Linked)
    }

    /// The library that was asked for a version, if ld.so would stop because it lacks that.
    pub fn lacking(&self, need: &VersionNeed) -> Option<&Mapped> {
        let library = self.named(&need.library)?;
        // A library that defines no versions draws only a warning, unless it has no version table at all.
        let is_excused =
            library.elf().versions.is_empty() && !library.elf().version_needs.is_empty();
        (!library.elf().defines_version(&need.name) && !is_excused).then_some(library)
    }

    /// Every symbol and symbol version that one of its files needs and none provides.
    pub fn unbound(&self) -> BTreeSet<Soname> {
        let mut unbound = BTreeSet::new();
        for object in &self.objects {
            let needs = object.elf().version_needs.iter();
            let lacking = needs.filter(|need| !need.is_weak && self.lacking(need).is_some());
            unbound.extend(lacking.map(|need| Soname::new(&need.name)));
            let imports =
                object.binary.symbols().into_iter().flat_map(|own| own.imports(object.elf()));
            let missing = imports
                .filter(|import| !self.objects.iter().any(|other| other.binary.provides(*import)));
            unbound.extend(missing.map(|import| Soname::from_bytes(import.name)));
        }
        unbound
    }
}
