//! What changed in programs and libraries: names, symbols and needed libraries.

use std::path::Path;

use foldhash::HashMap;
use goblin::elf::header::EM_AMDGPU;
use rayon::prelude::*;

use super::change::{Change, Differences, Impact, Kind, clauses, difference};
use super::pairs::Pair;
use super::side::Objects;
use super::users::{Export, Users};
use crate::format::prose::{plural, some_of};
use crate::model::elf::{self, Soname};
use crate::model::host::glibc;
use crate::model::manifest::Policy;
use crate::model::tree::{Node, Object, Tree};
use crate::sys::paths::{self, show};

struct Comparer<'a> {
    old: &'a Objects<'a>,
    new: &'a Objects<'a>,
    users: Users<'a>,
    /// The new tree's.
    policy: &'a Policy,
}

pub fn compare<'a>(
    old: &'a Objects<'a>,
    new: &'a Objects<'a>,
    pairs: &[Pair<'a>],
    policy: &'a Policy,
) -> Differences {
    let context = Comparer { old, new, users: Users::among(new), policy };
    let mut all = Differences { changes: context.removed(pairs), ..Differences::default() };
    let of_pairs: Vec<_> =
        pairs.par_iter().with_max_len(1).map(|pair| context.of_pair(*pair)).collect();
    for one in of_pairs {
        all.changes.extend(one.changes);
        all.not_checked.extend(one.not_checked);
    }
    all
}

/// Only programs and libraries for this machine's processor are read. Names the others.
pub fn for_other_processors(tree: &Tree, changed: &[&Path]) -> Option<String> {
    let machine = |path: &Path| tree.arch_of(path).map(|arch| arch.machine);
    let is_for_another = |path: &&&Path| {
        matches!(tree.node(path), Some(Node::Foreign)) && machine(path) != Some(EM_AMDGPU)
    };
    let names = some_of(changed.iter().filter(is_for_another).map(show), 3);
    (!names.is_empty())
        .then(|| format!("the symbols and needs of {names}, built for another processor"))
}

impl<'a> Comparer<'a> {
    /// Programs and libraries with no successor, and names that no longer lead to a library.
    fn removed(&self, pairs: &[Pair<'a>]) -> Vec<Change> {
        let successors: HashMap<&Path, Object<'a>> =
            pairs.iter().map(|[a, b]| (a.path, *b)).collect();
        let mut lost_names: HashMap<&Path, Vec<&Soname>> = HashMap::default();
        for name in self.old.providers.keys().filter(|name| !self.new.providers.contains_key(name))
        {
            if let Some(library) = self.old.named(name) {
                lost_names.entry(library.path).or_default().push(name);
            }
        }
        let mut changes = Vec::new();
        for old in self.old.tree.objects() {
            let mut names = lost_names.remove(old.path).unwrap_or_default();
            names.sort();
            let uses: Vec<_> = names.iter().filter_map(|name| self.users.of_name(name)).collect();
            let (path, name) = (show(old.path), old.name());
            let change = match successors.get(old.path).copied().or_else(|| self.new.at(old.path)) {
                None => {
                    let what =
                        if old.elf.kind == elf::Kind::Library { "library" } else { "program" };
                    let message = match self.new.tree.node(old.path) {
                        Some(_) => format!("{path} is no longer a {what} that can be loaded"),
                        None => format!("the {what} {path} is gone"),
                    };
                    Change::new(Impact::Risky, Kind::Removed, old.path, message)
                        .between([name.to_string()], [])
                }
                Some(new) if new.elf.soname != old.elf.soname => {
                    let [from, to] =
                        [old, new].map(|one| one.elf.soname.as_ref().map(Soname::to_string));
                    let [was, is] = [&from, &to].map(|name| name.as_deref().unwrap_or("none"));
                    let message =
                        format!("the SONAME of {} changed from {was} to {is}", show(new.path));
                    Change::new(Impact::Risky, Kind::Soname, new.path, message).between(from, to)
                }
                Some(new) => {
                    // A new version in the file's own name matters only if something asks for it.
                    let is_asked_for = |lost: &String| {
                        old.elf.soname.as_ref().is_some_and(|own| own.to_string() == *lost)
                            || lost.ends_with(".so")
                            || uses.iter().any(|one| one.name == *lost)
                    };
                    let lost: Vec<String> =
                        names.iter().map(ToString::to_string).filter(is_asked_for).collect();
                    if lost.is_empty() {
                        continue;
                    }
                    let message = format!(
                        "{} can no longer be reached as {}",
                        show(new.path),
                        lost.join(" or ")
                    );
                    Change::new(Impact::Risky, Kind::Removed, new.path, message).between(lost, [])
                }
            };
            let mut change = change.used(uses);
            if !change.uses.is_empty() && self.policy.allows_from_host(&name) {
                change.impact = Impact::Risky;
                change.message += &format!("; the host must now supply {name}");
            }
            changes.push(change);
        }
        changes
    }

    fn of_pair(&self, pair: Pair<'a>) -> Differences {
        let mut outcome = Differences::default();
        self.symbols(pair, &mut outcome);
        outcome
            .changes
            .extend([self.needs(pair), moved(pair), runpath(pair)].into_iter().flatten());
        outcome
    }

    fn symbols(&self, pair @ [old, new]: Pair<'a>, outcome: &mut Differences) {
        if old.elf.kind != elf::Kind::Library {
            return;
        }
        let path = show(new.path);
        let lost = match self.users.lost_symbols(pair) {
            Ok(lost) if lost.is_empty() => return,
            Ok(lost) => lost,
            Err(cause) => {
                return outcome.not_checked.push(format!("the symbols of {path}: {cause}"));
            }
        };
        let uses = self.users.of_symbols(pair, &lost, &mut outcome.not_checked);
        let message = format!("{path} lost {}", plural(lost.len(), "exported symbol"));
        let change = Change::new(Impact::Risky, Kind::Symbols, new.path, message);
        outcome.changes.push(change.between(lost.iter().map(Export::label), []).used(uses));
    }

    fn came_from_host(&self, name: &Soname) -> bool {
        !self.old.providers.contains_key(name)
            && self.old.tree.objects().any(|object| object.elf.links(name))
    }

    fn needs(&self, [old, new]: Pair<'a>) -> Option<Change> {
        let names = |object: Object<'_>| -> Vec<String> {
            object.elf.needs.iter().map(|need| need.name.to_string()).collect()
        };
        let (dropped, added) = difference(&names(old), &names(new));
        let is_outside = |name: &&Soname| {
            added.contains(&name.to_string())
                && !self.new.providers.contains_key(name)
                && !glibc::includes(name)
                && !self.came_from_host(name)
        };
        let outside: Vec<&Soname> =
            new.elf.needs.iter().map(|need| &need.name).filter(is_outside).collect();
        let clauses = clauses([("now needs", &added), ("no longer needs", &dropped)], 6)?;
        let mut message = format!("{} {clauses}", show(new.path));
        if !outside.is_empty() {
            message += &format!("; the host must supply {}", some_of(&outside, 6));
        }
        let impact = if outside.is_empty() { Impact::Note } else { Impact::Risky };
        Some(Change::new(impact, Kind::Needs, new.path, message).between(dropped, added))
    }
}

fn moved([old, new]: Pair<'_>) -> Option<Change> {
    let [from, to] = [old, new].map(|object| show(object.path));
    (paths::parent(old.path) != paths::parent(new.path)).then(|| {
        Change::new(Impact::Risky, Kind::Moved, new.path, format!("{from} moved to {to}"))
            .between([from], [to])
    })
}

fn runpath([old, new]: Pair<'_>) -> Option<Change> {
    let [from, to] = [old.elf, new.elf]
        .map(|elf| elf.search_list().map(|list| format!("{} {list}", elf.search_tag())));
    (from != to).then(|| {
        let [was, is] = [&from, &to].map(|list| list.as_deref().unwrap_or("no RUNPATH"));
        let message = format!("{} has {is}, and had {was}", show(new.path));
        Change::new(Impact::Note, Kind::Runpath, new.path, message).between(from, to)
    })
}
