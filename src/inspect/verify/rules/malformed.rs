use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::format::listing::Content;
use crate::format::static_archive;
use crate::model::gpu_code;
use crate::model::tree::{Node, Text, flattened_links, is_named_like_a_library, is_public_folder};
use crate::sys::files;

const ID: RuleId = RuleId::Malformed;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a truncated or corrupt ELF file or static archive, an empty program, a Git LFS \
                pointer, or a link flattened into a text file",
        why: "ld.so does not skip such a file: it gives up, or crashes. Downloads that were cut \
              off, zip archives that lost their links and ELF editors that misplaced a header are \
              the usual causes. An offload bundle that claims more bytes than its section has counts too. \
              A file that cannot be read is reported, since it could not be checked.",
        fix: "`stage fix` restores flattened links. Install other files again.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    const AGAIN: &str =
        "install it again; ship trees as tar archives, which keep links and are checked";
    let corrupt = |path, cause: &str| {
        Finding::of_file(ID, Error, path, "is corrupt").detail(cause).help(AGAIN)
    };
    let flattened = |path, target: &Path| {
        let words = paths::quote_all([target, path]);
        Finding::of_file(ID, Error, path, "is a link flattened into a text file")
            .detail(format!("it holds only the name {}", show(target)))
            .help(Help::fix_or(format!("in the prefix: ln -sf {words}")))
    };
    let targets = BTreeMap::from_iter(flattened_links(model.tree));
    let mut drafts = Vec::new();
    for (path, node) in model.tree.entries() {
        let finding = match node {
            // Elsewhere, a file for another operating system is data.
            Node::Binary(binary)
                if binary.elf.as_ref().is_ok_and(|elf| elf.is_for_other_system) =>
            {
                if !is_named_like_a_library(path) || !is_public_folder(paths::parent(path)) {
                    continue;
                }
                Finding::of_file(ID, Error, path, "is built for another operating system")
                    .detail("ld.so gives up when it meets its OS ABI")
                    .help("install the build for Linux")
            }
            Node::Binary(binary) => match binary.elf.as_ref().map(|elf| &elf.damage) {
                Ok(None) => continue,
                Err(cause) | Ok(Some(cause)) => corrupt(path, cause),
            },
            Node::Plain(Text::Empty) if is_named_like_a_library(path) => {
                corrupt(path, "it is empty")
            }
            // Not `.keep` or `__init__.py`, which some file systems show as executable.
            Node::Plain(Text::Empty)
                if paths::parent(path).ends_with("bin")
                    && !paths::name(path).starts_with(['.', '_'])
                    && files::is_executable(&model.tree.disk(path)) =>
            {
                let severity = if model.is(Profile::System) { Warning } else { Error };
                Finding::of_file(ID, severity, path, "is an empty program")
                    .detail("a shell runs it, and it succeeds without doing anything")
                    .help(AGAIN)
            }
            Node::Plain(Text::LfsPointer) => {
                Finding::of_file(ID, Error, path, "is a Git LFS pointer, not the file")
                    .help("run `git lfs pull` before it is copied or packed")
            }
            // A linker script may start with any number of comments, so only numbered names count.
            Node::Plain(Text::Other)
                if is_named_like_a_library(path)
                    && paths::name(path).starts_with("lib")
                    && !paths::name(path).ends_with(".so")
                    && is_public_folder(paths::parent(path)) =>
            {
                corrupt(path, "it is not an ELF file")
            }
            Node::Plain(Text::LinkTarget(target)) => flattened(path, target),
            Node::Plain(Text::Other) if targets.contains_key(path) => {
                flattened(path, &targets[path])
            }
            Node::Plain(Text::Other)
                if paths::bytes(path).ends_with(b".a")
                    && static_archive::is_cut_short(&model.tree.disk(path)) =>
            {
                corrupt(path, "the archive is cut short")
            }
            Node::Unreadable(cause) => {
                Finding::of_file(ID, Error, path, format!("cannot be read: {cause}"))
                    .help(format!("chmod a+rX {}", paths::quote(path)))
            }
            _ => continue,
        };
        drafts.push(finding.caused_by(Cause::Malformed(path.into())));
    }
    for (path, error) in &model.gpu_code().unread {
        if let gpu_code::Error::Corrupt(cause) = error {
            drafts.push(corrupt(path, cause).caused_by(Cause::Malformed(path.into())));
        }
    }
    drafts
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: restore_links };

/// Links that an archive turned into text files, or into copies of their targets.
fn restore_links(plan: &mut Plan<'_>) {
    let tree = &plan.tree;
    let targets = BTreeMap::from_iter(flattened_links(tree));
    let mut links: Vec<(PathBuf, PathBuf)> = Vec::new();
    for (path, node) in tree.entries().filter(|(_, node)| node.is_file()) {
        let sibling = |target: &Path| paths::parent(path).join(target);
        let recorded =
            plan.manifest.and_then(|manifest| manifest.entry(path)).map(|entry| &entry.content);
        match (node, recorded) {
            (_, Some(Content::Link { target })) => {
                let is_copy = || {
                    tree.resolve(&sibling(target))
                        .is_ok_and(|(real, _)| tree.same_bytes(path, &real))
                };
                let is_name = || {
                    files::read(&tree.disk(path), 4096)
                        .is_ok_and(|text| text.trim_ascii_end() == paths::bytes(target))
                };
                if is_name() || is_copy() {
                    links.push((path.into(), target.clone()));
                }
            }
            (Node::Plain(Text::LinkTarget(target)), _)
                if sibling(target) != path && tree.has(sibling(target)) =>
            {
                links.push((path.into(), target.clone()));
            }
            _ => links.extend(targets.get(path).map(|target| (path.into(), target.clone()))),
        }
    }
    for (path, target) in links {
        if plan.may_change(&path) {
            plan.push(&path, Action::Link(target));
        }
    }
}
