use std::io::ErrorKind::PermissionDenied;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::prelude::*;
use super::soname_link;
use crate::format::listing::{Content, Entry, Mode};
use crate::model::manifest;
use crate::model::tree::{Node, Tree};
use crate::sys::files;

const ID: RuleId = RuleId::Manifest;
/// More files than this with one fault are taken to have one cause.
const TOLD_APART: usize = 3;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a file missing, added or changed since `stage build`, or a lost execute bit",
        why: "The tree that reaches the runner is then not the tree that was checked. Artifact \
              uploads drop execute bits and hidden files, and jobs on a persistent runner write \
              into what earlier jobs left. A tree that stage did not build has no manifest and \
              is not checked by this rule.",
        fix: "build or unpack the tree again. `stage fix` restores execute bits.",
    },
    check,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Drift {
    Missing,
    Added,
    Changed,
    LostExecuteBit,
    Closed,
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let manifest = match &model.manifest {
        Ok(Some(manifest)) => manifest,
        Ok(None) => return Vec::new(),
        Err(error) => {
            let finding = Finding::new(ID, Error, manifest::PATH, "the manifest cannot be read");
            let finding = finding.detail(error.to_string()).help("build or unpack the tree again");
            return vec![Draft::from(finding).latent()];
        }
    };
    let drifted = |entry| Some((entry, compare(tree, entry)?));
    let recorded = manifest.files.par_iter().with_max_len(1).filter_map(drifted);
    let mut changes: Vec<_> =
        recorded.map(|(entry, drift)| (entry.path.as_path(), drift)).collect();
    let is_added = |(path, node): &(&Path, &Node)| {
        !matches!(node, Node::Folder | Node::Unreadable(_))
            && *path != Path::new(manifest::PATH)
            && manifest.entry(path).is_none()
            && module_of(path).is_none_or(|module| manifest.entry(&module).is_none())
    };
    changes.extend(tree.entries().filter(is_added).map(|(path, _)| (path, Drift::Added)));

    let mut drafts = Vec::new();
    for (change, what, help) in [
        (Drift::Missing, "has gone missing", "build or unpack the tree again"),
        (Drift::Changed, "has changed", "build or unpack the tree again"),
        (Drift::Closed, "has become unreadable", "make it readable, so that it can be compared"),
        (Drift::Added, "has been added", "remove it, or add it to the stack"),
        (
            Drift::LostExecuteBit,
            "has lost its execute bit",
            "run `stage fix`, or chmod +x it; ship trees with `stage pack`, which keeps modes",
        ),
    ] {
        let paths: Vec<&Path> =
            changes.iter().filter(|(_, own)| *own == change).map(|(path, _)| *path).collect();
        drafts.extend(paths.iter().map(|path| {
            let finding =
                Finding::of_file(ID, Error, path, format!("{what} since `stage build`")).help(help);
            let draft = match paths.len() > TOLD_APART {
                true => finding.caused_by(Cause::Own(what.into())),
                false => finding.into(),
            };
            draft.latent().symptom_of(soname_link::lost(model, path))
        }));
    }
    drafts
}

/// Python writes `__pycache__/NAME.TAG.pyc` whenever it imports `NAME.py`.
fn module_of(byte_code: &Path) -> Option<PathBuf> {
    let folder = Some(paths::parent(byte_code)).filter(|own| own.ends_with("__pycache__"))?;
    let (name, _) = paths::name(byte_code).strip_suffix(".pyc")?.split_once('.')?;
    Some(folder.with_file_name(format!("{name}.py")))
}

fn compare(tree: &Tree, entry: &Entry) -> Option<Drift> {
    // What the scan could not read has a finding of its own.
    if entry.path.ancestors().any(|path| matches!(tree.node(path), Some(Node::Unreadable(_)))) {
        return None;
    }
    if tree.node(&entry.path).is_none() {
        // Archives and uploads drop empty folders; a folder that had files is reported through them.
        return (entry.content != Content::Folder).then_some(Drift::Missing);
    }
    match (&entry.content, Content::read(&tree.disk(&entry.path))) {
        (
            Content::File { sha256, mode, .. },
            Ok(Content::File { sha256: now, mode: mode_now, .. }),
        ) if *sha256 == now => {
            (*mode == Mode::Executable && mode_now == Mode::Plain).then_some(Drift::LostExecuteBit)
        }
        (was, Ok(now)) if *was == now => None,
        (_, Err(error)) if error.io_kind() == Some(PermissionDenied) => Some(Drift::Closed),
        _ => Some(Drift::Changed),
    }
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::Safe, plan: restore };

/// Removes the files that a killed `fix` had begun to write, and restores execute bits.
fn restore(plan: &mut Plan<'_>) {
    let all = plan.tree.entries().map(|(path, _)| path);
    let leftovers: Vec<PathBuf> = all
        .filter(|path| paths::name(path).starts_with(files::UNFINISHED))
        .map(Into::into)
        .collect();
    leftovers.iter().for_each(|path| plan.push(path, Action::Remove));

    for entry in plan.manifest.into_iter().flat_map(|manifest| &manifest.files) {
        if matches!(entry.content, Content::File { mode: Mode::Executable, .. })
            && plan.tree.node(&entry.path).is_some_and(Node::is_file)
            && !files::is_executable(&plan.tree.disk(&entry.path))
            && plan.may_change(&entry.path)
        {
            plan.push(&entry.path, Action::MakeExecutable);
        }
    }
}
