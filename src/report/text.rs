//! Findings for a person.

use std::fmt::Write;

use foldhash::HashSet;

use super::{Finding, Severity, summary};

/// Colour only adds emphasis; the words carry all the meaning.
#[derive(Clone, Copy, Debug)]
pub struct Palette {
    pub colour: bool,
}

impl Palette {
    fn paint(self, code: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    pub fn severity(self, severity: Severity, text: &str) -> String {
        let code = match severity {
            Severity::Error => "1;31",
            Severity::Warning => "1;33",
            Severity::Note => "1;36",
        };
        self.paint(code, text)
    }

    pub fn bold(self, text: &str) -> String {
        self.paint("1", text)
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
