//! Findings for a person.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use foldhash::HashSet;

use super::{Finding, Severity, summary};

/// Colour only adds emphasis; the words carry all the meaning.
#[derive(Clone, Copy, Debug)]
pub struct Palette {
    pub colour: bool,
}

impl Palette {
    fn paint(self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.into() }
    }

    pub fn severity(self, severity: Severity, text: &str) -> String {
        let colour = match severity {
            Severity::Error => AnsiColor::Red,
            Severity::Warning => AnsiColor::Yellow,
            Severity::Note => AnsiColor::Cyan,
        };
        self.paint(colour.on_default().bold(), text)
    }

    pub fn bold(self, text: &str) -> String {
        self.paint(Style::new().bold(), text)
    }
}

/// Each finding, then one line: "SUBJECT: 1 error, no warnings".
pub fn text(findings: &[Finding], subject: &str, palette: Palette) -> String {
    let mut text = String::new();
    // Findings about one file that one fix mends are told together, each line once.
    let is_one_cause = |a: &Finding, b: &Finding| {
        (&a.path, &a.help) == (&b.path, &b.help) && a.path.file_name().is_some()
    };
    for group in findings.chunk_by(is_one_cause) {
        let mut told: HashSet<&str> = HashSet::default();
        for finding in group {
            let label = format!("{}[{}]", finding.severity.name(), finding.rule);
            let label = palette.severity(finding.severity, &label);
            _ = writeln!(text, "{label}: {}", palette.bold(finding.headline()));
            let evidence = || finding.message.lines().skip(1);
            evidence()
                .filter(|line| !told.contains(line))
                .for_each(|line| _ = writeln!(text, "  {line}"));
            told.extend(evidence());
        }
        if !group[0].help.is_empty() {
            _ = writeln!(text, "  help: {}", group[0].help.replace('\n', "\n  "));
        }
        text.push('\n');
    }
    text + &format!("{subject}: {}\n", summary(findings))
}
