//! One process of the new tree beside the same one of the old.

use std::cell::RefCell;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::breaks::{Break, Lack, Loading};
use super::lenders::Lenders;
use crate::inspect::diff::change::Impact;
use crate::inspect::diff::matched::Matched;
use crate::inspect::verify::survey::Run;
use crate::model::elf::{Import, Kind, Soname};
use crate::model::loader::{Load, Loader, Mapped, Process, Request};
use crate::model::rocm::Necessity;
use crate::sys::paths::show;

pub struct Comparer<'a> {
    matched: &'a Matched<'a>,
    /// Whether the new tree is a whole system. If not, this machine's libraries prove nothing.
    has_own_host: bool,
    may_hosts_differ: bool,
    /// Whoever opens a library has libc loaded.
    libc: Option<std::rc::Rc<Mapped>>,
    lenders: [Lenders<'a>; 2],
    have_lenders_changed: bool,
    /// The answers of [`Self::withdrawer`], since plug-ins share their imports.
    withdrawers: RefCell<HashMap<String, Option<&'a Mapped>>>,
}

impl<'a> Comparer<'a> {
    pub fn new(
        matched: &'a Matched<'a>,
        loaders: &[Loader<'_>; 2],
        runs: &'a [Vec<Run>; 2],
    ) -> Self {
        let lenders = runs.each_ref().map(|runs| Lenders::of(runs));
        let is_lost =
            |path: &&Path| matched.changed.contains(path) || !lenders[1].all.contains_key(path);
        Self {
            matched,
            has_own_host: !loaders[1].view.host.is_live(),
            may_hosts_differ: matched.sides.iter().any(|side| side.input.system.is_some()),
            libc: loaders[1].system_library(&Soname::new("libc.so.6")),
            have_lenders_changed: lenders[0].all.keys().any(is_lost),
            lenders,
            withdrawers: RefCell::default(),
        }
    }

    pub fn compare(&self, old: &Run, new: &Run, loading: &mut Loading) {
        let process = &new.process;
        let has_changed = self.may_hosts_differ || !self.is_same(&old.process, process);
        let has_lost_library = has_changed && self.libraries(&old.process, new, loading);
        // The first object may be a plug-in, and so rely on what is not loaded with it.
        let may_borrow = self.have_lenders_changed && is_opened(process);
        let count = if has_changed { usize::MAX } else { usize::from(may_borrow) };
        for user in process.objects.iter().take(count).filter(|user| self.is_judged(user)) {
            if let Err(cause) = user.binary.symbols() {
                loading
                    .not_checked
                    .insert(format!("the symbols of {}: {cause}", show(user.place())));
            }
            self.symbols([&old.process, process], user, has_lost_library, loading);
        }
    }

    fn is_judged(&self, object: &Mapped) -> bool {
        object.inside.is_some() || self.has_own_host
    }

    /// Whether each request ends in the same file, and none of those has changed.
    fn is_same(&self, old: &Process, new: &Process) -> bool {
        let [before, now] = [old, new].map(|process| {
            let places = process.objects.iter().map(|object| object.place());
            (places, process.loads.iter().map(Load::found))
        });
        !now.0.clone().any(|path| self.matched.changed.contains(path))
            && before.0.eq(now.0)
            && before.1.eq(now.1)
    }

    /// Returns whether any is lost.
    fn libraries(&self, old: &Process, new: &Run, loading: &mut Loading) -> bool {
        // The first request for a name counts: after a miss ld.so goes no further.
        let before: HashMap<_, _> =
            old.loads.iter().rev().map(|load| (asked_for(load), found(old, load))).collect();
        let mut is_any_lost = false;
        for (index, load) in new.process.loads.iter().enumerate() {
            let (user, now) = (&new.process.objects[load.by], found(&new.process, load));
            if matches!(load.request, Request::Auxiliary | Request::Preload)
                || !self.is_judged(user)
                || now.is_some_and(|library| self.is_of_new_tree(library))
            {
                continue;
            }
            let may_be_the_hosts = match self.has_own_host {
                true => now.is_some(),
                false => {
                    load.request != Request::Interpreter
                        && self.matched.policy.allows_from_host(&load.name)
                }
            };
            let was = before.get(&asked_for(load));
            let supplier = was.and_then(|was| (*was)?.inside.clone());
            let is_lost = match was {
                _ if supplier.is_some() => true,
                _ if now.is_some() => false,
                // An unchanged file may have had it from a folder beside the old tree.
                Some(Some(_)) => self.has_own_host || self.matched.changed.contains(user.place()),
                Some(None) => false,
                None => {
                    let open = new.opened.get(&index);
                    let is_required = open.is_none_or(|open| open.necessity == Necessity::Required);
                    is_required && old.is_complete() && !may_be_the_hosts
                }
            };
            if is_lost {
                let (name, user) = (load.name.to_string(), user.place().into());
                let impact = if may_be_the_hosts && supplier.is_some() {
                    Impact::Risky
                } else {
                    Impact::Breaking
                };
                loading.add(Break { lack: Lack::Library, name, user, supplier }, impact);
                is_any_lost = true;
            }
        }
        is_any_lost
    }

    /// A copy of an installed tree finds the original's files, which stand for its own.
    fn is_of_new_tree(&self, library: &Mapped) -> bool {
        let [old, new] = self.matched.sides.map(|side| &side.tree);
        library.inside.is_some()
            || library
                .real
                .strip_prefix(&old.root)
                .is_ok_and(|path| self.matched.successor(path).is_some() || new.has(path))
    }

    fn symbols(
        &self,
        [old, new]: [&Process; 2],
        user: &Mapped,
        has_lost_library: bool,
        loading: &mut Loading,
    ) {
        let mut missing = unbound(new, user);
        missing.retain(|import| {
            let library = import.version.map(|need| new.named(&need.library));
            let is_libcs = || self.libc.iter().any(|libc| libc.binary.provides(*import));
            library.is_none_or(|library| library.is_some_and(|library| self.is_judged(library)))
                && !(is_opened(new) && import.version.is_none() && is_libcs())
        });
        if missing.is_empty() {
            return;
        }
        let place = self.matched.predecessor(user.place()).map_or(user.place(), |one| one.path);
        let was = old.objects.iter().find(|object| object.place() == place);
        let missing_before = was.map(|was| unbound(old, was)).unwrap_or_default();
        let names_before: HashSet<String> = missing_before.iter().map(Import::to_string).collect();
        let is_lent =
            |side: usize, import: Import<'_>| is_opened(new) && self.lenders[side].lend(import);
        let is_loaded = |supplier: &Mapped| {
            let place = self.matched.successor(supplier.place()).map(|one| one.path);
            new.objects.iter().any(|object| Some(object.place()) == place)
        };
        let worked = old.is_complete()
            && new.is_complete()
            && missing_before.iter().all(|import| is_lent(0, *import));

        for import in missing {
            let name = import.to_string();
            let supplier = match names_before.contains(&name) {
                true if !is_opened(new) => continue,
                true => match self.withdrawer(import) {
                    None => continue,
                    lender => lender,
                },
                false => supplier(old, was.map(|was| &**was), import),
            };
            let is_lost = match supplier {
                // A library that is lost takes its symbols along, and is one cause.
                Some(supplier) => !has_lost_library || is_loaded(supplier),
                None => worked && !has_lost_library && !is_lent(1, import),
            };
            if is_lost {
                let impact = if is_lent(1, import) { Impact::Risky } else { Impact::Breaking };
                let (user, supplier) =
                    (user.place().into(), supplier.and_then(|one| one.inside.clone()));
                loading.add(Break { lack: Lack::Symbol, name, user, supplier }, impact);
            }
        }
    }

    /// A file that lent a plug-in this symbol and no longer does. Any program may be the plug-in's.
    fn withdrawer(&self, import: Import<'_>) -> Option<&'a Mapped> {
        let find = || {
            let is_still_lent = self.lenders[1].lend(import);
            self.lenders[0].of_symbol(import).find(|lender| {
                let successor = self.matched.successor(lender.place());
                !is_still_lent
                    || (lender.elf().kind == Kind::Program
                        && successor.is_some_and(|own| !own.binary.provides(import)))
            })
        };
        *self.withdrawers.borrow_mut().entry(import.to_string()).or_insert_with(find)
    }
}

fn is_opened(process: &Process) -> bool {
    process.objects[0].elf().kind == Kind::Library
}

fn found<'p>(process: &'p Process, load: &Load) -> Option<&'p Mapped> {
    load.found().map(|index| &*process.objects[index])
}

/// A caller of `dlopen` may try several versions of a name.
fn asked_for(load: &Load) -> &[u8] {
    if load.request == Request::Dlopen { load.name.stem().as_bytes() } else { load.name.as_bytes() }
}

/// The file that ld.so binds an import of `user` to. A program's copy of a variable is no source.
fn supplier<'p>(
    process: &'p Process,
    user: Option<&Mapped>,
    import: Import<'_>,
) -> Option<&'p Mapped> {
    let is_other =
        |object: &&Mapped| user.is_none_or(|user| user.binary.identity != object.binary.identity);
    let mut others = process.objects.iter().map(|object| &**object).filter(is_other);
    others.find(|object| object.binary.provides(import))
}

/// The imports of `user` at which ld.so stops. A version that no import has stands for itself.
fn unbound<'p>(process: &'p Process, user: &'p Mapped) -> Vec<Import<'p>> {
    let needs = user.elf().version_needs.iter();
    let lacking: Vec<_> =
        needs.filter(|need| !need.is_weak && process.lacking(need).is_some()).collect();
    let imports = user.binary.symbols().into_iter().flat_map(|symbols| symbols.imports(user.elf()));
    let is_unbound = |import: &Import<'_>| {
        import.version.is_some_and(|need| lacking.contains(&need))
            || supplier(process, Some(user), *import).is_none()
    };
    let mut unbound: Vec<_> = imports.filter(is_unbound).collect();
    for need in lacking {
        if unbound.iter().all(|import| import.version != Some(need)) {
            unbound.push(Import { name: need.name.as_bytes(), version: Some(need) });
        }
    }
    unbound
}
