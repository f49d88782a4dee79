//! Findings for a person.

use std::fmt::Write;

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
    for finding in findings {
        let label = format!("{}[{}]", finding.severity.name(), finding.rule);
        let label = palette.severity(finding.severity, &label);
        _ = writeln!(text, "{label}: {}", palette.bold(finding.headline()));
        for line in finding.full_text().lines().skip(1) {
            _ = writeln!(text, "  {line}");
        }
        text.push('\n');
    }
    text + &format!("{subject}: {}\n", summary(findings))
}
