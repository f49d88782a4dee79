//! One cause of trouble, kept in its parts until an output format writes it.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::rule::RuleId;
use super::topic::TopicId;
use crate::format::prose::{plural, some_of};
use crate::sys::paths::show;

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
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

/// One line below a finding's headline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Evidence {
    /// It is read as true of every file of the finding.
    General(String),
    /// It names its subject, so it stays true when other files join the finding.
    About { file: PathBuf, predicate: String },
    /// General evidence that only one file of a merged finding has.
    OnlyFor { file: PathBuf, evidence: Box<Evidence> },
    /// The other files of a merged finding.
    SameFor(Vec<PathBuf>),
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General(line) => f.write_str(line),
            Self::About { file, predicate } => write!(f, "{} {predicate}", show(file)),
            Self::OnlyFor { file, evidence } => write!(f, "for {}, {evidence}", show(file)),
            Self::SameFor(files) => {
                write!(f, "the same goes for {}", some_of(files.iter().map(show), 5))
            }
        }
    }
}

/// Where a help line names `stage fix`, once it is known that this would repair the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixOffer {
    First,
    Last,
}

/// What to do by hand, and whether `stage fix` may do it instead.
#[derive(Clone, Debug)]
pub struct Help {
    pub by_hand: String,
    offer: Option<FixOffer>,
}

impl Help {
    pub fn fix_or(by_hand: impl Into<String>) -> Self {
        Self { by_hand: by_hand.into(), offer: Some(FixOffer::First) }
    }

    pub fn or_fix(by_hand: impl Into<String>) -> Self {
        Self { by_hand: by_hand.into(), offer: Some(FixOffer::Last) }
    }
}

impl<T: Into<String>> From<T> for Help {
    fn from(by_hand: T) -> Self {
        Self { by_hand: by_hand.into(), offer: None }
    }
}

/// What is wrong, how it comes about, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: TopicId,
    pub severity: Severity,
    /// The file at fault, relative to the prefix.
    pub path: PathBuf,
    /// The line, where the file is text.
    pub line: Option<usize>,
    headline: String,
    pub evidence: Vec<Evidence>,
    pub help: String,
    /// An offer that is not yet part of `help`.
    pub fix_offer: Option<FixOffer>,
    /// Other files that the same cause affects.
    pub also: Vec<PathBuf>,
    /// The component that installed all of these files, in a tree that `stage build` made.
    pub component: Option<String>,
}

impl Finding {
    /// Further lines of `headline`, as an error may have them, become evidence.
    pub fn new(
        rule: impl Into<TopicId>,
        severity: Severity,
        path: impl Into<PathBuf>,
        headline: impl AsRef<str>,
    ) -> Self {
        let mut lines = headline.as_ref().lines().map(String::from);
        Self {
            rule: rule.into(),
            severity,
            path: path.into(),
            line: None,
            headline: lines.next().unwrap_or_default(),
            evidence: lines.map(Evidence::General).collect(),
            help: String::new(),
            fix_offer: None,
            also: Vec::new(),
            component: None,
        }
    }

    /// One whose headline is a sentence with the file at fault as its subject.
    pub fn of_file(
        rule: RuleId,
        severity: Severity,
        path: &Path,
        predicate: impl fmt::Display,
    ) -> Self {
        Self::new(rule, severity, path, format!("{} {predicate}", show(path)))
    }

    /// Adds each line of `text` as general evidence.
    pub fn detail(mut self, text: impl AsRef<str>) -> Self {
        let lines = text.as_ref().split('\n');
        self.evidence.extend(lines.map(|line| Evidence::General(line.into())));
        self
    }

    /// Adds a sentence whose subject is `file`.
    pub fn about(mut self, file: &Path, predicate: impl Into<String>) -> Self {
        self.evidence.push(Evidence::About { file: file.into(), predicate: predicate.into() });
        self
    }

    pub fn at_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn help(self, help: impl Into<Help>) -> Self {
        let Help { by_hand, offer } = help.into();
        Self { help: by_hand, fix_offer: offer, ..self }
    }

    pub fn headline(&self) -> &str {
        &self.headline
    }

    /// The headline and the evidence, one line each.
    pub(super) fn message(&self) -> String {
        let evidence = self.evidence.iter().map(|line| format!("\n{line}"));
        self.headline.clone() + &evidence.collect::<String>()
    }

    /// The line that names the component, if one is known.
    pub(super) fn component_line(&self) -> Option<String> {
        self.component.as_ref().map(|name| format!("component: {name}"))
    }

    /// The message with its component and help, for formats that have one text field.
    pub(super) fn full_text(&self) -> String {
        let help = (!self.help.is_empty()).then(|| format!("help: {}", self.help));
        let lines = [Some(self.message()), self.component_line(), help];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            rule: TopicId,
            severity: Severity,
            path: Cow<'a, str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            line: Option<usize>,
            message: String,
            help: &'a str,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            also: Vec<Cow<'a, str>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            component: Option<&'a str>,
        }
        let json = Json {
            rule: self.rule,
            severity: self.severity,
            path: self.path.to_string_lossy(),
            line: self.line,
            message: self.message(),
            help: &self.help,
            also: self.also.iter().map(|path| path.to_string_lossy()).collect(),
            component: self.component.as_deref(),
        };
        json.serialize(to)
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
