use std::ffi::OsStr;
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Cmd(pub Command);

impl Cmd {
    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.0.arg(word);
        self
    }

    /// Words separated by spaces.
    pub fn words(mut self, words: &str) -> Self {
        self.0.args(words.split_whitespace());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    #[track_caller]
    pub fn run(mut self) -> Ran {
        let program = self.0.get_program().to_owned();
        let line = format!("{program:?} {:?}", self.0.get_args().collect::<Vec<_>>());
        let output = match self.0.stdin(Stdio::null()).output() {
            Ok(output) => output,
            Err(error) => panic!("cannot start {program:?} ({error}); scripts/test installs it"),
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            line,
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        let ran = self.run();
        assert!(ran.code == Some(code), "expected exit code {code}\n{ran}");
        ran
    }
}

pub struct Ran {
    line: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected `{text}` on stdout\n{self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` on stderr\n{self}");
        self
    }

    /// Asserts that neither stream holds `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let is_said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(!is_said, "did not expect `{text}`\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Asserts the exact findings of a JSON report, each as "severity rule path".
    #[track_caller]
    pub fn finds(self, expected: &[&str]) -> Self {
        let json = self.json();
        let brief = |finding: &Value| {
            ["severity", "rule", "path"].map(|key| finding[key].as_str().unwrap()).join(" ")
        };
        let found: Vec<String> = json["findings"].as_array().unwrap().iter().map(brief).collect();
        assert!(found == expected, "expected {expected:?}\nfound    {found:?}\n{self}");
        self
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(f, "{line} ended with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
