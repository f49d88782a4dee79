//! What CTest and lit call the tests of a part that the suite file has given a name.

use foldhash::{HashMap, HashSet};

use super::lit;
use super::plan::{Kind, Part, Test};
use crate::report::baseline::OwnedKey;
use crate::sys::paths::show;

/// From the key in their report to ours. One that tests of two parts have is left out.
pub fn of(parts: &[Part]) -> HashMap<OwnedKey, OwnedKey> {
    let (mut aliases, mut shared) = (HashMap::default(), HashSet::default());
    for (index, part) in parts.iter().enumerate() {
        for test in &part.tests {
            let own = (test.key().0.to_owned(), test.key().1.to_owned());
            let theirs = their_key(test).unwrap_or_else(|| own.clone());
            if aliases.entry(theirs.clone()).or_insert((index, own)).0 != index {
                shared.insert(theirs);
            }
        }
    }
    let pairs = aliases.into_iter().map(|(theirs, (_, own))| (theirs, own));
    pairs.filter(|(theirs, own)| theirs != own && !shared.contains(theirs)).collect()
}

fn their_key(test: &Test) -> Option<OwnedKey> {
    match &test.kind {
        Kind::Ctest(_) if !test.is_hook => Some((show(&test.links.name), show(&test.links.name))),
        Kind::Lit { full_name } => Some((lit::own_class(full_name)?, test.key().1.into())),
        _ => None,
    }
}
