//! pkg-config and CMake files: paths relative to the file, and `lib` where files have moved there.

use std::path::{Path, PathBuf};

use memchr::memmem;

use super::{Action, Plan};
use crate::inspect::verify::package_files::{self, Kind, Mention, PackageFile, is_system_path};
use crate::sys::paths;

pub fn make_relative(plan: &mut Plan<'_>) {
    for file in package_files::read_all(&plan.tree) {
        // A file that has moved must still find its prefix, whatever else is excepted in it.
        let has_moved = plan.before_moves(&file.path) != file.path;
        if file.kind == Kind::Script || !(has_moved || plan.may_change("path-leak", &file.path)) {
            continue;
        }
        let mut text = replace_roots(plan, &file);
        let rule = if text == file.bytes { "lib64" } else { "path-leak" };
        for (from, to) in &plan.moved {
            text = follow_move(&text, from, to);
        }
        if text != file.bytes {
            plan.push(rule, &file.path, Action::Rewrite(text));
        }
    }
}

/// The prefix that a package file belongs to: the folder above its `lib` or `share`.
fn own_prefix(file: &Path) -> &Path {
    let is_marker = |folder: &&Path| matches!(paths::name(folder), "lib" | "lib64" | "share");
    file.ancestors().find(is_marker).map_or(Path::new(""), paths::parent)
}

fn replace_roots(plan: &Plan<'_>, file: &PackageFile) -> Vec<u8> {
    let (folder, prefix) = (paths::parent(&file.path), own_prefix(&file.path));
    let old_path = plan.before_moves(&file.path);
    let mut text = file.bytes.clone();
    if old_path.iter().count() > file.path.iter().count() {
        let old_depth = paths::parent(&old_path).iter().count() - prefix.iter().count();
        text = climb_one_less(&text, old_depth);
    }
    let may_call_system = plan.settings.others.is_some() || old_path != file.path;

    let here =
        if file.kind == Kind::PkgConfig { "${pcfiledir}" } else { "${CMAKE_CURRENT_LIST_DIR}" };
    let way_to = |target: &Path| {
        [here.as_bytes(), b"/", paths::bytes(&paths::relative(folder, target))].concat()
    };
    // A known root is replaced as plain text, which needs no guess at where a path ends.
    let roots = plan
        .settings
        .old_roots
        .iter()
        .chain([&plan.tree.root])
        .map(|root| (root, way_to(Path::new(""))));
    let renamed = plan.settings.renamed.iter().map(|(from, to)| (from, paths::bytes(to).to_vec()));
    for (root, with) in roots.chain(renamed) {
        text = replace_folder(&text, paths::bytes(root), &with, |lead, _| {
            package_files::may_precede_path(lead)
        });
    }
    let file = PackageFile::new(file.path.clone(), file.kind, text);

    let mentions = file.mentions();
    let is_prefix = |mention: &&Mention<'_>| {
        let lead: Vec<u8> =
            mention.lead.iter().copied().filter(|byte| !b" \t\"".contains(byte)).collect();
        let is_stated = lead == b"prefix="
            || (lead == b"set(_IMPORT_PREFIX" && mention.lead.starts_with(b"set"));
        is_stated && (may_call_system || !is_system_path(mention.path))
    };
    let stated = mentions.iter().find(is_prefix).map(|mention| mention.path);
    let mut text = file.bytes.clone();
    for mention in mentions.iter().rev().filter(|mention| mention.is_binding) {
        let in_stated =
            stated.and_then(|root| paths::confine(mention.path.strip_prefix(root).ok()?));
        let in_stated = in_stated
            .map(|rest| plan.after_moves(&prefix.iter().chain(&rest).collect::<PathBuf>()));
        let target = match is_system_path(mention.path) {
            true => in_stated.filter(|path| plan.tree.has(path)),
            false => in_stated.or_else(|| plan.find_in_tree(mention.path)),
        };
        if let Some(target) = target {
            let (base, rest) = target
                .strip_prefix(prefix)
                .map_or((target.as_path(), Path::new("")), |rest| (prefix, rest));
            let mut with = way_to(base);
            with.extend(rest.iter().flat_map(|part| [b"/", part.as_encoded_bytes()].concat()));
            text.splice(mention.range.clone(), with);
        }
    }
    text
}

/// Replaces a folder's name where it is whole and `fits` accepts what comes before and after it.
fn replace_folder(
    text: &[u8],
    folder: &[u8],
    with: &[u8],
    fits: impl Fn(&[u8], &[u8]) -> bool,
) -> Vec<u8> {
    let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let (mut result, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, folder) {
        let rest = &text[at + folder.len()..];
        if fits(&text[..at], rest) && !rest.first().is_some_and(goes_on) {
            result.extend_from_slice(&text[done..at]);
            result.extend_from_slice(with);
            done = at + folder.len();
        }
    }
    [&result, &text[done..]].concat()
}

/// `${prefix}/lib64` becomes `${prefix}/lib`. An absolute `/usr/lib64` is the host's, and stays.
fn follow_move(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    let below = from.strip_prefix(paths::parent(to)).unwrap_or(from);
    let is_relative = |lead: &[u8], _: &[u8]| lead.ends_with(b"}") || lead.ends_with(b"..");
    replace_folder(text, &[b"/", paths::bytes(below)].concat(), b"/lib", is_relative)
}

/// A file that moves out of a multiarch folder is one step nearer to its prefix.
///
/// Packages climb with a chain of `..`, or with one `get_filename_component` line for each step.
fn climb_one_less(text: &[u8], depth: usize) -> Vec<u8> {
    let chain = "/..".repeat(depth.max(1));
    let is_whole_climb =
        |lead: &[u8], rest: &[u8]| lead.ends_with(b"}") && !rest.starts_with(b"/..");
    let shortened = replace_folder(text, chain.as_bytes(), &chain.as_bytes()[3..], is_whole_climb);

    let is_step = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        let words: Vec<&str> = line
            .trim()
            .trim_end_matches(')')
            .split(['(', ' '])
            .filter(|word| !word.is_empty())
            .collect();
        matches!(words[..], ["get_filename_component", name, value, "PATH" | "DIRECTORY"] if value.trim_matches('"') == format!("${{{name}}}"))
    };
    let lines: Vec<&[u8]> = shortened.split_inclusive(|byte| *byte == b'\n').collect();
    let runs = lines.chunk_by(|a, b| a == b);
    runs.flat_map(|run| &run[usize::from(run.len() == depth && is_step(run[0]))..])
        .copied()
        .flatten()
        .copied()
        .collect()
}
