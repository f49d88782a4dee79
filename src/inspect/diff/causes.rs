//! Giving each break to the change that causes it, so that one cause is one line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::change::{Change, Impact, Kind, Use};
use super::loading::{Break, Lack, Loading};
use super::matched::Matched;
use crate::format::prose::plural;
use crate::sys::grouped;
use crate::sys::paths::show;

/// A break that none of `changes` explains becomes a change of its own.
pub fn attach(matched: &Matched<'_>, loading: &Loading, changes: &mut Vec<Change>) {
    let by_place: HashMap<(Kind, &Path), usize> =
        changes.iter().enumerate().map(|(index, one)| ((one.kind, &*one.path), index)).collect();
    let mut listed: HashSet<(usize, &str)> = HashSet::default();
    for (index, change) in changes.iter().enumerate() {
        let names = if change.kind == Kind::Needs { &change.new } else { &change.old };
        listed.extend(names.iter().filter_map(|name| Some((index, name.split('@').next()?))));
    }
    let cause = |one: &Break| {
        let supplier = one.supplier.as_deref();
        let supplier = supplier.map(|old| matched.successor(old).map_or(old, |new| new.path));
        let of_supplier = |kind| by_place.get(&(kind, supplier?)).copied();
        let of_user = |kind| by_place.get(&(kind, &*one.user)).copied();
        let lists_it = |index: &usize| listed.contains(&(*index, one.without_version()));
        let candidates = match one.lack {
            Lack::Library => vec![
                of_user(Kind::Needs).filter(lists_it),
                of_supplier(Kind::Removed),
                of_supplier(Kind::Soname),
                of_supplier(Kind::Moved),
                of_user(Kind::Runpath),
                of_user(Kind::Moved),
            ],
            Lack::Symbol => vec![
                of_supplier(Kind::Symbols).filter(lists_it),
                of_supplier(Kind::Removed),
                of_user(Kind::Needs)
                    .filter(|index| supplier.is_some() && !changes[*index].old.is_empty()),
            ],
        };
        candidates.into_iter().flatten().next()
    };
    let mut by_cause = grouped(loading.breaks.iter().map(|found| (cause(found.0), found)));

    let unexplained = by_cause.remove(&None).unwrap_or_default();
    let subject = |one: &Break| match one.lack {
        Lack::Library => (one.lack, one.name.clone()),
        Lack::Symbol => (one.lack, show(&one.user)),
    };
    for ((lack, subject), breaks) in
        grouped(unexplained.into_iter().map(|found| (subject(found.0), found)))
    {
        let first = breaks[0].0;
        let message = match lack {
            Lack::Library if first.supplier.is_some() => {
                format!("ld.so no longer finds the tree's {subject}")
            }
            Lack::Library => format!("ld.so does not find {subject}"),
            Lack::Symbol => format!(
                "{subject} imports {} that nothing loaded with it provides",
                plural(breaks.len(), "symbol")
            ),
        };
        by_cause.insert(Some(changes.len()), breaks);
        changes.push(Change::new(Impact::Note, Kind::Unresolved, &first.user, message));
    }
    for (index, breaks) in by_cause {
        if let Some(change) = index.map(|index| &mut changes[index]) {
            add_uses(change, &breaks);
        }
    }
}

fn add_uses(change: &mut Change, breaks: &[(&Break, &Impact)]) {
    let mut users: BTreeMap<&String, BTreeSet<&Path>> = BTreeMap::new();
    for (one, impact) in breaks {
        change.impact = change.impact.min(**impact);
        users.entry(&one.name).or_default().insert(&one.user);
    }
    let library = breaks.iter().find(|(one, _)| one.lack == Lack::Library);
    if let Some((library, _)) = library.filter(|_| change.impact != Impact::Breaking) {
        change.message += &format!("; the host must now supply {}", library.name);
    }
    change.uses.extend(users.into_iter().map(|(name, by)| Use {
        name: name.clone(),
        by: by.iter().map(|path| path.to_string_lossy().into()).collect(),
    }));
}
