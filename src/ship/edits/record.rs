//! The manifest of a tree that has been added to, or has lost files.

use std::path::Path;

use rayon::prelude::*;

use super::piece::Piece;
use crate::format::listing::{self, Content, Entry, Origin, OriginKind};
use crate::model::manifest::{Component, Manifest};
use crate::model::tree::Tree;
use crate::sys::{Result, paths, process};

/// The component of a tree that stage did not build.
const UNKNOWN_TREE: &str = "prefix";

fn describe(tree: &Tree, paths: Vec<&Path>, component: &str) -> Result<Vec<Entry>> {
    let entry = |path: &&Path| {
        process::check_interrupt()?;
        let content = Content::read(&tree.disk(path))?;
        Ok(Entry { component: component.into(), ..Entry::new(path, content) })
    };
    paths.par_iter().with_max_len(1).map(entry).collect()
}

/// For these `paths` of a tree that has no manifest, so that what is added is kept apart from them.
pub fn first_manifest(tree: &Tree, paths: Vec<&Path>) -> Result<Manifest> {
    let files = describe(tree, paths, UNKNOWN_TREE)?;
    let origin = Origin::new(OriginKind::Folder, UNKNOWN_TREE.into(), listing::digest_of(&files));
    let component =
        Component { name: UNKNOWN_TREE.into(), origins: vec![origin], ..Component::default() };
    Ok(Manifest { components: vec![component], files, ..Manifest::default() })
}

/// Makes a piece the last component, and the owner of `paths`. Returns the component's name.
pub fn add(manifest: &mut Manifest, piece: &Piece, paths: Vec<&Path>) -> Result<String> {
    // It goes into a label of the image, and may become the name of a stack's component.
    let words = piece.name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let stem = if words.is_empty() { "added".into() } else { words.join("-") };
    let (mut name, mut count) = (stem.clone(), 1);
    while manifest.components.iter().any(|other| other.name == name) {
        count += 1;
        name = format!("{stem}-{count}");
    }

    let own = describe(&piece.tree, paths, &name)?;
    // The sort is stable, so the new entry for a path comes first and stays.
    manifest.files.splice(..0, own);
    manifest.files.sort_by(|a, b| paths::bytes(&a.path).cmp(paths::bytes(&b.path)));
    manifest.files.dedup_by(|later, first| later.path == first.path);
    manifest.components.push(Component {
        name: name.clone(),
        version: piece.origin.version.clone(),
        license: piece.origin.license.clone(),
        origins: vec![piece.origin.clone()],
        ..Component::default()
    });
    Ok(name)
}
