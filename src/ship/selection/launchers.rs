//! The programs and libraries of a tree that a script may start or load.

use std::path::Path;

use foldhash::HashSet;

use crate::model::elf::Kind;
use crate::model::tree::{Node, Text, Tree};
use crate::sys::{Result, files, paths};

/// Those whose name is a word of one of `scripts`, or of a script so found. In doubt, a name counts.
pub fn named_by(
    tree: &Tree,
    scripts: impl Iterator<Item = impl AsRef<Path>>,
) -> Result<Vec<&Path>> {
    let is_script = |path: &Path| matches!(tree.resolve(path), Ok((real, Node::Plain(Text::Script))) if files::is_executable(&tree.disk(&real)));
    let is_binary = |path: &Path| {
        tree.resolve(path)
            .is_ok_and(|(_, node)| node.elf().is_some_and(|elf| elf.kind != Kind::Inert))
    };
    let mut pending = Vec::from_iter(scripts.map(|path| path.as_ref().to_owned()));
    let mut found: Vec<&Path> = Vec::new();
    while let Some(script) = pending.pop() {
        let Some((real, _)) = tree.resolve(&script).ok().filter(|_| is_script(&script)) else {
            continue;
        };
        let text = files::read_text(&tree.disk(&real), u32::MAX.into())?;
        let code = text
            .lines()
            .filter(|line| line.starts_with("#!") || !line.trim_start().starts_with('#'));
        let parts_words = |letter: char| !letter.is_alphanumeric() && !"_-+.".contains(letter);
        let mut words: HashSet<String> =
            code.flat_map(|line| line.split(parts_words)).map(Into::into).collect();
        // As in `exec "$0.real"`.
        let endings =
            words.iter().filter_map(|word| word.strip_prefix('0').filter(|end| end.len() > 1));
        words.extend(Vec::from_iter(endings.map(|end| format!("{}{end}", paths::name(&real)))));
        for (path, _) in tree.entries().filter(|(path, _)| words.contains(paths::name(path))) {
            if !found.contains(&path) && (is_binary(path) || is_script(path)) {
                found.push(path);
                pending.push(path.into());
            }
        }
    }
    Ok(found)
}
