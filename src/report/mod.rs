//! Findings, and the forms in which people and machines read them.

pub mod baseline;
pub mod bundle;
pub mod checks;
mod github;
pub mod junit;
mod markdown;
mod rule;
mod sarif;
mod text;
pub mod verdict;

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::format::prose::plural;

pub use github::github;
pub use markdown::{markdown, markdown_text};
pub use rule::RuleId;
pub use sarif::sarif;
pub use text::{Palette, brief, text};

/// How much a finding matters. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The tree or the machine is at fault.
    Error,
    /// Likely to cause trouble; fails only with `--deny-warnings`.
    Warning,
    /// Worth knowing; never fails.
    Note,
}

impl Severity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

/// One cause of trouble: what is wrong, how it comes about, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the rule or check, as `stage explain` knows it.
    pub rule: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// The file at fault, relative to the prefix.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The line, where the file is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// A headline, then lines of evidence.
    pub message: String,
    /// What to do.
    pub help: String,
    /// Other files that the same cause affects.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "all_lossy")]
    pub also: Vec<PathBuf>,
    /// The component that installed all of these files, in a tree that `stage build` made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
}

pub(crate) fn lossy<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&path.to_string_lossy())
}

fn all_lossy<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

impl Finding {
    pub(crate) fn new(
        rule: &'static str,
        severity: Severity,
        path: impl Into<PathBuf>,
        headline: impl Into<String>,
    ) -> Self {
        let (path, message) = (path.into(), headline.into());
        let (help, also) = (String::new(), Vec::new());
        Self { rule, severity, path, line: None, message, help, also, component: None }
    }

    /// Adds a line of evidence.
    pub(crate) fn detail(mut self, line: impl AsRef<str>) -> Self {
        self.message.push('\n');
        self.message.push_str(line.as_ref());
        self
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: help.into(), ..self }
    }

    pub(crate) fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or("")
    }

    /// The line that names the component, if one is known.
    fn owner(&self) -> Option<String> {
        self.component.as_ref().map(|name| format!("component: {name}"))
    }

    /// The message with its component and help, for formats that have one text field.
    fn full_text(&self) -> String {
        let help = (!self.help.is_empty()).then(|| format!("help: {}", self.help));
        let lines = [Some(self.message.clone()), self.owner(), help];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

/// What a rule or check is called and why it exists. `stage explain` and the manual both print it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Topic {
    pub name: &'static str,
    /// One line.
    pub finds: &'static str,
    /// Paragraphs of Markdown.
    pub why: &'static str,
    pub fix: &'static str,
}

impl Topic {
    pub fn explain(&self) -> String {
        let Self { name, finds, why, fix } = self;
        format!("## {name}\n\nFinds {finds}.\n\n{why}\n\n**Fix:** {fix}\n")
    }
}

pub fn count(findings: &[Finding], severity: Severity) -> usize {
    findings.iter().filter(|finding| finding.severity == severity).count()
}

pub fn fails(findings: &[Finding], deny_warnings: bool) -> bool {
    count(findings, Severity::Error) > 0
        || (deny_warnings && count(findings, Severity::Warning) > 0)
}

/// "2 errors, 1 warning", or "no errors, no warnings".
pub fn summary(findings: &[Finding]) -> String {
    let of = |severity: Severity| plural(count(findings, severity), severity.name());
    let mut parts = vec![of(Severity::Error), of(Severity::Warning)];
    parts.extend((count(findings, Severity::Note) > 0).then(|| of(Severity::Note)));
    parts.join(", ")
}

/// A command's JSON result: `{"version":1, ...}` with the fields of `body`.
pub fn json(body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u32,
        #[serde(flatten)]
        body: &'a T,
    }
    crate::format::json::pretty(&Versioned { version: 1, body })
}
