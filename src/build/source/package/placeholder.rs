//! Replacing the prefix that a conda package was built in, in text that has a way to find itself.
//!
//! conda writes the install prefix there, which would tie the tree to one folder.

use std::path::{Path, PathBuf};

use memchr::memmem;
use rayon::prelude::*;

use crate::inspect::verify::package_files::{is_placeholder, kind_by_name};
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, files, paths};

const SHELLS: [&str; 4] = ["sh", "bash", "dash", "ksh"];
const ROOT_VARIABLE: &str = "stage_tree_root";

/// The text of the file at `path` in the package, with `placeholder` made relative where it can be.
pub fn make_relative(path: &Path, text: &str, placeholder: &str, is_executable: bool) -> String {
    let to_root = paths::relative(paths::parent(path), Path::new(""));
    let to_root = to_root.to_string_lossy();
    if path.extension().is_some_and(|end| end == "cfg") && paths::parent(path).ends_with("bin") {
        return text.replace(placeholder, &format!("<CFGDIR>/{to_root}"));
    }
    let name = paths::name(path);
    if name.starts_with("Makefile") || name == "GNUmakefile" || name.ends_with(".mk") {
        // Each Makefile has a variable of its own, since one may include another.
        let variable = format!("{ROOT_VARIABLE}_{}", path.iter().count());
        let root = format!(
            "{variable} := $(realpath $(dir $(realpath $(lastword $(MAKEFILE_LIST))))/{to_root})"
        );
        return format!("{root}\n{}", text.replace(placeholder, &format!("$({variable})")));
    }
    let in_script = |body: &str| {
        // A here-document has its own quoting.
        if !body.contains(placeholder) || body.contains("<<") {
            return body.to_owned();
        }
        // A sourced script has no `$0` of its own, and dash has no other way to find it.
        let find = match is_executable {
            true => format!(
                r#"$(readlink -f "$(dirname "$(readlink -f "${{BASH_SOURCE:-$0}}")")/{to_root}")"#
            ),
            false => format!(
                r#"$(own=${{BASH_SOURCE:-${{ZSH_VERSION:+$0}}}}; [ -n "$own" ] && readlink -f "$(dirname "$(readlink -f "$own")")/{to_root}" || echo "${{ROCM_PATH:?}}")"#
            ),
        };
        format!("{ROOT_VARIABLE}={find}\n{}", in_shell(body, placeholder))
    };
    let Some((first, body)) = text.strip_prefix("#!").and_then(|rest| rest.split_once('\n')) else {
        return if name.ends_with(".sh") || name.ends_with(".bash") {
            in_script(text)
        } else {
            text.into()
        };
    };
    let mut words: Vec<&str> = first.split_whitespace().collect();
    let is_shell = words.iter().take(2).any(|word| SHELLS.contains(&paths::name(word.as_ref())));
    // As conda does for a prefix that is too long for this line. `stage env` puts the tree on PATH.
    let first = match words.first().copied() {
        Some(program) if program.starts_with(placeholder) => {
            words[0] = paths::name(program.as_ref());
            format!("/usr/bin/env {}{}", if words.len() > 1 { "-S " } else { "" }, words.join(" "))
        }
        _ => first.into(),
    };
    format!("#!{first}\n{}", if is_shell { in_script(body) } else { body.into() })
}

/// The text files that still have a placeholder, and that `verify` does not read.
pub fn files_with_placeholder(tree: &Path, old_roots: &[PathBuf]) -> Result<Vec<String>> {
    let placeholders: Vec<&PathBuf> =
        old_roots.iter().filter(|root| is_placeholder(root)).collect();
    let all = if placeholders.is_empty() { Vec::new() } else { walk::walk_all(tree)? };
    let has_placeholder = |disk: &Path| -> Result<bool> {
        if fs_err::metadata(disk)?.len() > files::MEGABYTE {
            return Ok(false);
        }
        let bytes = files::read(disk, files::MEGABYTE)?;
        let has = |old: &&PathBuf| memmem::find(&bytes, paths::bytes(old)).is_some();
        Ok(placeholders.iter().any(has) && !bytes.starts_with(b"#!") && !bytes.contains(&0))
    };
    all.par_iter()
        .filter(|(path, kind)| *kind == FileType::File && kind_by_name(path).is_none())
        .map(|(path, _)| Ok(has_placeholder(&tree.join(path))?.then(|| paths::show(path))))
        .filter_map(Result::transpose)
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Context {
    /// Also inside `$(...)`, where quoting starts afresh.
    Bare,
    Single,
    Double,
    Comment,
}

/// Puts the variable in place of each placeholder, quoted as its surroundings need.
fn in_shell(script: &str, placeholder: &str) -> String {
    let (mut result, mut rest, mut open) = (String::new(), script, vec![Context::Bare]);
    while let Some(next) = rest.chars().next() {
        let context = open[open.len() - 1];
        if let Some(after) = rest.strip_prefix(placeholder) {
            result += &match context {
                Context::Bare => format!(r#""${{{ROOT_VARIABLE}}}""#),
                Context::Single => format!(r#"'"${{{ROOT_VARIABLE}}}"'"#),
                Context::Double | Context::Comment => format!("${{{ROOT_VARIABLE}}}"),
            };
            rest = after;
            continue;
        }
        let mut length = next.len_utf8();
        let starts_word = result.chars().next_back().is_none_or(char::is_whitespace);
        match (context, next) {
            (Context::Single, '\'') | (Context::Double, '"') | (Context::Comment, '\n') => {
                _ = open.pop()
            }
            (Context::Bare, ')') if open.len() > 1 => _ = open.pop(),
            (Context::Single | Context::Comment, _) => {}
            (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Context::Bare, '(') => open.push(Context::Bare),
            (Context::Double, '(') if result.ends_with('$') => open.push(Context::Bare),
            (Context::Bare, '\'') => open.push(Context::Single),
            (Context::Bare, '"') => open.push(Context::Double),
            (Context::Bare, '#') if starts_word => open.push(Context::Comment),
            _ => {}
        }
        result += &rest[..length];
        rest = &rest[length..];
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "/build/_h_env_placehold_placehold";

    #[test]
    fn an_interpreter_comes_from_path_and_clang_finds_its_own_folder() {
        for (path, text, relative) in [
            ("bin/a", "#!OLD/bin/perl\n1;", "#!/usr/bin/env perl\n1;"),
            ("bin/a", "#! OLD/bin/perl -w\n1;", "#!/usr/bin/env -S perl -w\n1;"),
            ("bin/clang.cfg", "-isystem OLD/include", "-isystem <CFGDIR>/../include"),
            ("share/a.cfg", "OLD/x", "OLD/x"),
        ] {
            let made = make_relative(path.as_ref(), &text.replace("OLD", OLD), OLD, true);
            assert_eq!(made.replace(OLD, "OLD"), relative);
        }
    }

    #[test]
    fn a_wrapper_prints_what_it_would_with_the_real_prefix_written_in() {
        let words = [
            "OLD/a",
            "'OLD/$b'",
            r#""it's OLD""#,
            r"\'",
            r#""\"OLD""#,
            r#""$(echo 'OLD')""#,
            "x#OLD",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        let mut script = String::from("#!/bin/sh\n");
        for _ in 0..100 {
            let line: Vec<&str> = (0..3).map(|_| words[random.usize(..words.len())]).collect();
            script += &format!("echo {}{}\n", line.join(" "), ["", " # don't"][random.usize(..2)]);
        }
        let folder = tempfile::Builder::new().prefix("a tree's ").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let output = |text: String| {
            crate::sys::files::replace(&root.join("bin/a"), text.as_bytes(), 0o644).unwrap();
            let ran = std::process::Command::new("sh").arg(root.join("bin/a")).output().unwrap();
            String::from_utf8(ran.stdout).unwrap()
        };
        let expected = output(script.clone()).replace("OLD", root.to_str().unwrap());
        assert_eq!(expected.lines().count(), 100);
        assert_eq!(output(make_relative("bin/a".as_ref(), &script, "OLD", true)), expected);
    }
}
