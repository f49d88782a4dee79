//! `repro.sh`: the commands of a failure, as a POSIX shell script.

use std::fmt::Write;
use std::path::Path;

use crate::sys::environment::Variables;
use crate::sys::paths::{self, quote};
use crate::sys::process::Invocation;

pub struct Script(String);

/// Whether a shell can export a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn names(variables: &Variables) -> impl Iterator<Item = &str> {
    variables.keys().filter_map(|name| name.to_str()).filter(|name| is_variable_name(name))
}

impl Script {
    pub fn new(purpose: &str) -> Self {
        Self(format!("#!/bin/sh\n# {purpose}\n"))
    }

    pub fn export(&mut self, variables: &Variables) {
        for name in names(variables) {
            let value = &variables[std::ffi::OsStr::new(name)];
            _ = writeln!(self.0, "export {name}={}", quote(value));
        }
    }

    pub fn make_folder(&mut self, folder: &Path) {
        _ = writeln!(self.0, "mkdir -p {}", quote(folder));
    }

    /// Adds a command, in its folder and, if it has its own, in its environment.
    ///
    /// `launcher` is shell text that goes in front of it. The variables `forwarded` may be secrets,
    /// so the script takes their values from whoever runs it.
    pub fn add(&mut self, launcher: &str, command: &Invocation, forwarded: &Variables) {
        let text = &mut self.0;
        text.push('\n');
        if let Some(folder) = command.folder.as_ref().map(quote) {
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
        _ = writeln!(text, "{}", command.line());
    }

    pub fn text(&self) -> &str {
        &self.0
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
