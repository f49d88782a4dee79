//! POSIX shell scripts: `repro.sh`, what `plan` shows, and what `env` prints.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fmt::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::environment::Variables;
use super::paths::{self, quote};
use super::process::Invocation;

/// Every path, word and value that goes in is quoted, and so stays text.
#[derive(Default)]
pub struct Script {
    text: String,
    /// Folders, each with the shell text that later words have in its place.
    names: Vec<(PathBuf, String)>,
}

/// Whether a shell can export a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn names(variables: &Variables) -> impl Iterator<Item = &str> {
    variables.keys().filter_map(|name| name.to_str()).filter(|name| is_variable_name(name))
}

impl Script {
    /// A script to be run, where the default one is to be read or sourced.
    pub fn new(purpose: &str) -> Self {
        Self { text: format!("#!/bin/sh\n# {purpose}\n"), names: Vec::new() }
    }

    /// Keeps later lines short by naming a long folder once.
    pub fn name_work_folder(&mut self, folder: &Path) {
        _ = writeln!(self.text, "work={}", quote(folder));
        self.name_folder(folder, "\"$work\"");
    }

    /// From now on, words have the shell text `spelling` in place of `folder`.
    pub fn name_folder(&mut self, folder: &Path, spelling: &str) {
        self.names.extend(folder.parent().map(|_| (folder.into(), spelling.into())));
    }

    /// Adds lines of shell text as they are.
    pub fn add_text(&mut self, text: &str) {
        _ = writeln!(self.text, "{text}");
    }

    pub fn add_words(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        let words: Vec<String> = words.into_iter().map(|word| self.word(word)).collect();
        self.add_text(&words.join(" "));
    }

    /// The first of the named folders in `text`, and of those the innermost.
    fn first_name(&self, text: &[u8]) -> Option<(Range<usize>, &str)> {
        let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-+".contains(byte);
        let found = self.names.iter().filter_map(|(folder, spelling)| {
            let folder = paths::bytes(folder);
            let mut all = memchr::memmem::find_iter(text, folder).map(|at| at..at + folder.len());
            Some((all.find(|range| !text.get(range.end).is_some_and(goes_on))?, &**spelling))
        });
        found.min_by_key(|(range, _)| (range.start, Reverse(range.end)))
    }

    pub fn word(&self, word: impl AsRef<OsStr>) -> String {
        let piece = |bytes: &[u8]| match bytes {
            [] => String::new(),
            _ => quote(OsStr::from_bytes(bytes)),
        };
        let (mut rest, mut text) = (word.as_ref().as_bytes(), String::new());
        while let Some((range, spelling)) = self.first_name(rest) {
            text += &(piece(&rest[..range.start]) + spelling);
            rest = &rest[range.end..];
        }
        if text.is_empty() { quote(word) } else { text + &piece(rest) }
    }

    /// Exports a variable, or with no value unsets it.
    pub fn set(&mut self, name: &str, value: Option<&OsStr>) {
        self.text += &match value {
            Some(value) => format!("export {name}={}\n", self.word(value)),
            None => format!("unset {name}\n"),
        };
    }

    pub fn export(&mut self, variables: &Variables) {
        for name in names(variables) {
            self.set(name, Some(&variables[OsStr::new(name)]));
        }
    }

    pub fn make_folder(&mut self, folder: &Path) {
        self.text += &format!("mkdir -p {}\n", self.word(folder));
    }

    /// Removes all that is in `folder`, if it exists, but `kept`.
    pub fn empty_folder(&mut self, folder: &Path, kept: Option<&str>) {
        let folder = self.word(folder);
        let kept = kept.map(|name| format!(" ! -name {}", quote(name))).unwrap_or_default();
        let remove = format!("find {folder} -mindepth 1 -maxdepth 1{kept} -exec rm -rf {{}} +");
        _ = writeln!(self.text, "[ ! -d {folder} ] || {remove}");
    }

    /// Adds commands that share a folder and the variables `shared`, which are then written once.
    pub fn add_group(&mut self, folder: &Path, shared: &Variables, commands: &[Invocation]) {
        let mut text = format!("cd {} || exit\nclean() {{\n  env -i \\\n", self.word(folder));
        for (name, value) in shared {
            _ = writeln!(text, "    {} \\", self.word(paths::assignment(name, value)));
        }
        text += "    \"$@\"\n}\n";
        for command in commands {
            let own =
                command.variables.iter().flatten().filter(|one| shared.get(one.0) != Some(one.1));
            let own = own.map(|(name, value)| paths::assignment(name, value));
            text += "clean";
            for word in own.chain(command.words.iter().cloned()) {
                text += if word.as_bytes().starts_with(b"-D") { " \\\n  " } else { " " };
                text += &self.word(word);
            }
            text += "\n";
        }
        self.text += &text;
    }

    /// Adds a command, in its folder and, if it has its own, in its environment.
    ///
    /// `launcher` is shell text that goes in front of it. The variables `forwarded` may be secrets,
    /// so the script takes their values from whoever runs it.
    pub fn add(&mut self, launcher: &str, command: &Invocation, forwarded: &Variables) {
        let folder = command.folder.as_ref().map(|folder| self.word(folder));
        let text = &mut self.text;
        text.push('\n');
        if let Some(folder) = folder {
            _ = writeln!(text, "mkdir -p {folder} && cd {folder} || exit");
        }
        if let Some(variables) = &command.variables {
            text.push_str("env -i \\\n  ");
            for name in names(forwarded) {
                _ = write!(text, "${{{name}+\"{name}=${name}\"}} \\\n  ");
            }
            for (name, value) in variables {
                _ = write!(text, "{} \\\n  ", quote(paths::assignment(name, value)));
            }
        }
        if !launcher.is_empty() {
            _ = write!(text, "{launcher} \\\n  ");
        }
        self.add_words(&command.words);
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn a_real_shell_gets_back_any_word_and_value_and_a_secret_is_not_written() {
        let mut random = fastrand::Rng::with_seed(2);
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..20 {
            let [word, value] = [(); 2].map(|()| {
                let byte = |_| *random.choice(b"a '\"\\$`;&*\n#~=\xff").unwrap();
                (0..12).map(byte).collect::<Vec<u8>>()
            });
            let command = Invocation::new("/bin/sh")
                .args(["-c", r#"printf %s "$0$VALUE$TOKEN""#])
                .arg(OsString::from_vec(word.clone()))
                .variables([("VALUE".into(), OsString::from_vec(value.clone()))].into())
                .folder(folder.path().join("a 'folder'"));
            let mut script = Script::new("Prints.");
            script.add("", &command, &[("TOKEN".into(), "hunter2".into())].into());
            assert!(!script.text().contains("hunter2"));
            let mut shell = std::process::Command::new("sh");
            let printed = shell.args(["-c", script.text()]).env("TOKEN", "t").output().unwrap();
            assert_eq!(printed.stdout, [word, value, b"t".into()].concat());
        }
    }
}
