//! A component's commands as a shell script that a person can read.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::Commands;
use crate::sys::paths;
use crate::sys::process::Invocation;

impl Commands {
    /// `commands` are ours, and so share a folder and most of their environment.
    pub fn script(&self, commands: &[Invocation]) -> String {
        let setting =
            |(name, value): (&OsString, &OsString)| self.word(&paths::assignment(name, value));
        let shared: String =
            self.variables.iter().map(|one| format!("    {} \\\n", setting(one))).collect();
        let mut script = format!("work={}\n", paths::quote(&self.workspace.root));
        script += &format!(
            "cd {}\nclean() {{\n  env -i \\\n{shared}    \"$@\"\n}}\n",
            self.word(self.workspace.build().as_ref())
        );
        for command in commands {
            let own = command
                .variables
                .iter()
                .flatten()
                .filter(|(name, _)| !self.variables.contains_key(*name));
            script += "clean";
            for word in own.map(setting).chain(command.words.iter().map(|word| self.word(word))) {
                script +=
                    if word.trim_start_matches('\'').starts_with("-D") { " \\\n  " } else { " " };
                script += &word;
            }
            script += "\n";
        }
        script
    }

    /// Quoted, with `$work` for the component's folder in the store.
    fn word(&self, word: &OsStr) -> String {
        let (root, mut rest, mut text) =
            (paths::bytes(&self.workspace.root), word.as_bytes(), String::new());
        let quote = |bytes: &[u8]| {
            if bytes.is_empty() { String::new() } else { paths::quote(OsStr::from_bytes(bytes)) }
        };
        while let Some(at) = memchr::memmem::find(rest, root) {
            text += &(quote(&rest[..at]) + "\"$work\"");
            rest = &rest[at + root.len()..];
        }
        text + &quote(rest)
    }
}
