//! What ld.so checks once a process's files are found: symbol versions, then symbols.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::load::{Mapped, Request};
use super::process::Process;
use crate::model::elf::{Soname, VersionNeed};

/// For a file, some files that together provide all its imports. Each is given by its identity.
///
/// The processes of a tree share most libraries, which are then bound only once.
#[derive(Default)]
pub struct Providers(HashMap<(u64, u64), BTreeSet<(u64, u64)>>);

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
    pub fn unbound(&self, known: &mut Providers) -> BTreeSet<Soname> {
        let present = BTreeSet::from_iter(self.objects.iter().map(|own| own.binary.identity));
        let mut unbound = BTreeSet::new();
        for object in &self.objects {
            let needs = object.elf().version_needs.iter();
            let lacking = needs.filter(|need| !need.is_weak && self.lacking(need).is_some());
            unbound.extend(lacking.map(|need| Soname::new(&need.name)));
            let identity = object.binary.identity;
            if known.0.get(&identity).is_some_and(|providers| providers.is_subset(&present)) {
                continue;
            }
            let (mut providers, mut is_bound) = (BTreeSet::new(), true);
            for import in
                object.binary.symbols().into_iter().flat_map(|own| own.imports(object.elf()))
            {
                match self.objects.iter().find(|other| other.binary.provides(import)) {
                    Some(provider) => _ = providers.insert(provider.binary.identity),
                    None => {
                        is_bound = false;
                        unbound.insert(Soname::from_bytes(import.name));
                    }
                }
            }
            if is_bound {
                known.0.insert(identity, providers);
            }
        }
        unbound
    }
}
