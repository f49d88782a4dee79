//! What changed in programs and libraries: their names, places, needs and search lists.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use goblin::elf::header::EM_AMDGPU;

use super::change::{Change, Impact, Kind, clauses, difference};
use super::loading::{Lack, Loading};
use super::matched::Matched;
use super::pairs::Pair;
use crate::format::prose::some_of;
use crate::inspect::verify::survey::needed_names;
use crate::model::elf::{self, Image, Soname};
use crate::model::host::glibc;
use crate::model::tree::{Node, Object, Text, Tree};
use crate::sys::files;
use crate::sys::follow::Dead;
use crate::sys::paths::{self, show};

pub fn compare(matched: &Matched<'_>, loading: &Loading) -> Vec<Change> {
    let [old, new] = &matched.objects;
    let needed_before = needed_names(old.tree);
    let is_new_to_host = |name: &Soname| {
        let came_from_host = needed_before.contains(name) && !old.providers.contains_key(name);
        !new.providers.contains_key(name) && !glibc::includes(name) && !came_from_host
    };
    let mut changes = removed(matched, loading);
    for &pair in &matched.pairs {
        changes.extend(
            [needs(pair, is_new_to_host), moved(pair), runpath(pair), no_dlopen(pair, loading)]
                .into_iter()
                .flatten(),
        );
    }
    let is_dead = |link: &&Path| {
        matches!(new.tree.resolve(link), Err(Dead::Missing(_) | Dead::Loop | Dead::NotAFolder))
    };
    for link in new.tree.links().map(|(link, _)| link).filter(is_dead) {
        // Where the program itself has become a dead link, it is among the removed.
        if old.at(link).is_some_and(|was| was.elf.kind == elf::Kind::Program && was.path != link) {
            let message = format!("{} no longer leads to a program", show(link));
            changes.push(Change::new(Impact::Breaking, Kind::Removed, link, message));
        }
    }
    changes
}

/// Names the ELF files that are not read: those for other processors, and damaged ones.
pub fn unread(tree: &Tree, changed: &[&Path]) -> Vec<String> {
    let machine = |path: &Path| tree.arch_of(path).map(|arch| arch.machine);
    let is_for_another = |path: &&&Path| {
        matches!(tree.node(path), Some(Node::Foreign)) && machine(path) != Some(EM_AMDGPU)
    };
    let names = some_of(changed.iter().filter(is_for_another).map(show), 3);
    let foreign = (!names.is_empty()).then(|| format!("{names}, built for another processor"));
    let damaged = changed.iter().filter_map(|path| match tree.node(path)? {
        Node::Binary(binary) => Some(format!("{}: {}", show(path), binary.elf.as_ref().err()?)),
        _ => None,
    });
    foreign
        .into_iter()
        .chain(damaged)
        .map(|what| format!("the symbols and needs of {what}"))
        .collect()
}

/// Programs and libraries with no successor, and names that no longer lead to a library.
fn removed(matched: &Matched<'_>, loading: &Loading) -> Vec<Change> {
    let [before, now] = &matched.objects;
    let mut lost_names: HashMap<&Path, Vec<&Soname>> = HashMap::default();
    for name in before.providers.keys().filter(|name| !now.providers.contains_key(name)) {
        if let Some(library) = before.named(name) {
            lost_names.entry(library.path).or_default().push(name);
        }
    }
    let libraries = loading.breaks.keys().filter(|one| one.lack == Lack::Library);
    let asked_for: HashSet<&String> = libraries.map(|one| &one.name).collect();
    let of_object = |old: Object<'_>| {
        let Some(new) = matched.successor(old.path) else { return Some(gone(old, now.tree)) };
        if new.elf.soname != old.elf.soname {
            let [from, to] = [old, new].map(|one| one.elf.soname.as_ref().map(Soname::to_string));
            let [was, is] = [&from, &to].map(|name| name.as_deref().unwrap_or("none"));
            let message = format!("the SONAME of {} changed from {was} to {is}", show(new.path));
            return Some(
                Change::new(Impact::Risky, Kind::Soname, new.path, message).between(from, to),
            );
        }
        let is_linker_script = |name: &String| {
            before.providers.get(&Soname::new(name)).into_iter().flatten().all(|path| {
                matches!(now.tree.resolve(path), Ok((real, Node::Plain(Text::LinkerScript)))
                    if files::contains(&now.tree.disk(&real), new.name().as_bytes()).unwrap_or(false))
            })
        };
        // A new version in the file's own name matters only if something asks for it.
        let matters = |lost: &String| {
            old.elf.soname.as_ref().is_some_and(|own| own.to_string() == *lost)
                || (lost.ends_with(".so") && !is_linker_script(lost))
                || asked_for.contains(lost)
        };
        let mut lost: Vec<String> =
            lost_names.get(old.path)?.iter().map(ToString::to_string).filter(matters).collect();
        lost.sort();
        let message =
            format!("{} can no longer be reached as {}", show(new.path), lost.join(" or "));
        (!lost.is_empty())
            .then(|| Change::new(Impact::Risky, Kind::Removed, new.path, message).between(lost, []))
    };
    before.tree.objects().filter_map(of_object).collect()
}

fn gone(old: Object<'_>, new: &Tree) -> Change {
    let (path, is_program) = (show(old.path), old.elf.kind == elf::Kind::Program);
    let what = if is_program { "program" } else { "library" };
    let (message, is_dead) = match (new.node(old.path), new.resolve(old.path)) {
        (None, _) => (format!("the {what} {path} is gone"), false),
        // A wrapper script may run as well, and so may what lies outside the tree.
        (_, now) => (
            format!("{path} is no longer a {what} that can be loaded"),
            !matches!(now, Ok((_, Node::Plain(Text::Script))) | Err(Dead::Outside)),
        ),
    };
    let impact = if is_program && is_dead { Impact::Breaking } else { Impact::Risky };
    Change::new(impact, Kind::Removed, old.path, message).between([old.name().to_string()], [])
}

fn needs([old, new]: Pair<'_>, is_new_to_host: impl Fn(&Soname) -> bool) -> Option<Change> {
    let names = |object: Object<'_>| -> Vec<String> {
        object.elf.needs.iter().map(|need| need.name.to_string()).collect()
    };
    let (dropped, added) = difference(&names(old), &names(new));
    let clauses = clauses([("now needs", &added), ("no longer needs", &dropped)], 6)?;
    let is_outside = |name: &&Soname| added.contains(&name.to_string()) && is_new_to_host(name);
    let outside: Vec<&Soname> =
        new.elf.needs.iter().map(|need| &need.name).filter(is_outside).collect();
    let mut message = format!("{} {clauses}", show(new.path));
    if !outside.is_empty() {
        message += &format!("; the host must supply {}", some_of(&outside, 6));
    }
    let impact = if outside.is_empty() { Impact::Note } else { Impact::Risky };
    Some(Change::new(impact, Kind::Needs, new.path, message).between(dropped, added))
}

fn no_dlopen(pair @ [_, new]: Pair<'_>, loading: &Loading) -> Option<Change> {
    let refuses =
        |one: Object<'_>| Image::open(one.binary.disk.as_ref()?).ok()?.refuses_dlopen().ok();
    (new.elf.kind == elf::Kind::Library && pair.map(refuses) == [Some(false), Some(true)]).then(
        || {
            let is_opened = loading.openers.contains_key(new.path);
            let impact = if is_opened { Impact::Breaking } else { Impact::Risky };
            let message = format!("{} now refuses dlopen (-z nodlopen)", show(new.path));
            Change::new(impact, Kind::Dlopen, new.path, message)
        },
    )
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
