//! A sandbox that keeps a transcript of the commands run in it.

use std::cell::RefCell;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::support::{REPOSITORY, Ran, Sandbox};

/// When it is dropped, its transcript is compared with `tests/snapshots/NAME.txt`.
pub struct Case {
    sandbox: Sandbox,
    name: &'static str,
    transcript: RefCell<String>,
    masks: Vec<Mask>,
}

/// Text that varies: whatever stands between `before` and the next `after` on one line. With no
/// `after`, a `[HASH]` ends with its hex digits, and any other label with the line.
struct Mask {
    before: &'static str,
    label: &'static str,
    after: &'static str,
}

pub fn expected_file(name: &str) -> PathBuf {
    Path::new(REPOSITORY).join(format!("tests/snapshots/{name}.txt"))
}

impl Case {
    pub fn new(name: &'static str) -> Self {
        Self::of(name, Sandbox::new())
    }

    pub fn of(name: &'static str, sandbox: Sandbox) -> Self {
        Self { sandbox, name, transcript: RefCell::default(), masks: Vec::new() }
    }

    /// Redacts by a pattern such as `"seconds": [TIME],`, whose label stands for what varies.
    pub fn masking(mut self, patterns: &[&'static str]) -> Self {
        self.masks.extend(patterns.iter().map(|pattern| {
            let start = pattern.rfind('[').expect("a pattern holds a [LABEL]");
            let end = start + pattern[start..].find(']').expect("a label ends with ]") + 1;
            Mask { before: &pattern[..start], label: &pattern[start..end], after: &pattern[end..] }
        }));
        self
    }

    /// Records `stage WORDS`. As in a shell, leading `NAME=VALUE` words set variables, in whose
    /// values `$PWD` is the sandbox.
    pub fn record(&self, words: &str) -> Ran {
        let all: Vec<&str> = words.split_whitespace().collect();
        let (settings, arguments) =
            all.split_at(all.iter().take_while(|w| w.contains('=')).count());
        let mut command = self.stage(&arguments.join(" "));
        for (name, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
            command = command.env(name, value.replace("$PWD", self.root.to_str().unwrap()));
        }
        let mut ran = command.run();
        if arguments[0] == "build" {
            ran.stderr = grouped_by_component(&ran.stderr);
        }
        let line = [settings, &["stage"], arguments].concat().join(" ");
        let code = ran.code.unwrap_or_else(|| panic!("a signal ended it\n{ran}"));
        let mut transcript = self.transcript.borrow_mut();
        writeln!(transcript, "$ {line}\nexit code: {code}").unwrap();
        for (stream, text) in [("stdout", &ran.stdout), ("stderr", &ran.stderr)] {
            if !text.is_empty() {
                let end = if text.ends_with('\n') { "" } else { "\n--- no newline\n" };
                write!(transcript, "--- {stream}\n{}{end}", self.redact(text)).unwrap();
            }
        }
        transcript.push('\n');
        ran
    }

    /// Records a command as text, and again as JSON.
    pub fn text_and_json(&self, words: &str) {
        self.record(words);
        self.record(&format!("{words} --format json"));
    }

    /// Records a file that a command wrote.
    pub fn record_file(&self, path: &str) {
        self.record_part(&format!("cat {path}"), &self.read(path));
    }

    /// Records text that the test has picked out of what `command` printed.
    pub fn record_part(&self, command: &str, text: &str) {
        let text = self.redact(text.trim_end());
        writeln!(self.transcript.borrow_mut(), "$ {command}\n{text}\n").unwrap();
    }

    fn redact(&self, text: &str) -> String {
        let text = text.replace(self.root.to_str().unwrap(), "[ROOT]");
        let line = |line: &str| self.masks.iter().fold(line.into(), |line, mask| mask.apply(line));
        text.split('\n').map(line).collect::<Vec<String>>().join("\n")
    }
}

/// Components are built side by side, so their lines of progress come in any order.
/// A count such as `[3/7]` is printed only when a step is slow.
fn grouped_by_component(stderr: &str) -> String {
    let mut lines: Vec<&str> = stderr.split_inclusive('\n').collect();
    lines.retain(|line| !(line.ends_with("]\n") && line.contains(": building [")));
    let progress = lines.iter().take_while(|line| !line.starts_with("error")).count();
    lines[..progress].sort_by_key(|line| line.split(':').next());
    lines.concat()
}

impl Mask {
    fn apply(&self, line: String) -> String {
        let (mut done, mut rest) = (String::new(), line.as_str());
        while let Some((head, tail)) = rest.split_once(self.before) {
            let end = match (self.label, self.after) {
                ("[HASH]", "") => tail.find(|c: char| !c.is_ascii_hexdigit()).or(Some(tail.len())),
                (_, "") => Some(tail.len()),
                (_, after) => tail.find(after),
            };
            let Some(end) = end else { break };
            done.extend([head, self.before, self.label]);
            rest = &tail[end..];
        }
        done + rest
    }
}

impl std::ops::Deref for Case {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let transcript = self.transcript.take();
        assert!(!transcript.is_empty(), "{} recorded nothing", self.name);
        let expected = snapbox::Data::read_from(&expected_file(self.name), None).raw();
        let assert = snapbox::Assert::new().action_env(snapbox::assert::DEFAULT_ACTION_ENV);
        assert.eq(transcript.trim_end().to_owned() + "\n", expected);
    }
}
