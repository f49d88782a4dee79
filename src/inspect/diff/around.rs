//! What the inputs hold beside their trees: the rest of an image, and parts that were not read.

use std::path::Path;

use rayon::prelude::*;

use super::change::{Change, Differences, Impact, Kind};
use super::files;
use super::side::Side;
use crate::format::prose::{plural, some_of};
use crate::model::elf::Arch;
use crate::model::input::System;
use crate::model::tree::Tree;
use crate::sys::Result;
use crate::sys::paths::show;

pub fn compare(sides: [&Side; 2]) -> Result<Differences> {
    let mut found = Differences::default();
    let systems = sides.map(|side| side.input.system.as_ref());
    for ((side, which), other) in sides.iter().zip(["old", "new"]).zip(systems.iter().rev()) {
        let input = &side.input;
        let packed = input.unopened.iter().map(|path| format!("what is packed in {}", show(path)));
        let system =
            input.system.iter().filter(|own| other.is_none() && own.prefix.parent().is_some());
        let around = system.map(|own| format!("the image around {}", show(&own.prefix)));
        let unread = input.unread.iter().cloned().chain(packed).chain(around);
        found.not_checked.extend(unread.map(|what| format!("of the {which} input, {what}")));
    }
    if let [Some(old), Some(new)] = systems {
        found.changes.extend(of_files([old, new])?.into_iter().chain(of_settings([old, new])));
    }
    Ok(found)
}

fn of_files(systems: [&System; 2]) -> Result<Option<Change>> {
    let [old, new] = systems.map(|system| Tree::scan(&system.root, Arch::NATIVE));
    let trees = [&old?, &new?];
    let mut paths = files::paths(trees);
    paths.retain(|path| {
        systems.iter().all(|own| !Path::new("/").join(path).starts_with(&own.prefix))
    });
    let name_if_changed =
        |path: &&Path| Ok(files::status(trees, path)?.1.map(|_| format!("/{}", show(path))));
    let names: Vec<String> = paths
        .par_iter()
        .map(name_if_changed)
        .filter_map(Result::transpose)
        .collect::<Result<_>>()?;
    let message = format!(
        "{} of the image changed outside the tree: {}",
        plural(names.len(), "file"),
        some_of(&names, 3)
    );
    Ok((!names.is_empty())
        .then(|| Change::new(Impact::Note, Kind::Image, "", message).between([], names)))
}

/// Labels are left out, since they repeat the manifest.
fn of_settings([old, new]: [&System; 2]) -> Option<Change> {
    let names =
        std::collections::BTreeSet::from_iter(old.settings.keys().chain(new.settings.keys()));
    let differs =
        |name: &&String| *name != "Labels" && old.settings.get(*name) != new.settings.get(*name);
    let names: Vec<String> = names.into_iter().filter(differs).map(show).collect();
    let message = format!("the image's settings changed: {}", names.join(", "));
    (!names.is_empty())
        .then(|| Change::new(Impact::Note, Kind::Image, "", message).between([], names))
}
