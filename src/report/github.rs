//! GitHub Actions annotations.

use std::path::Path;

use super::finding::{Finding, Severity};

/// `base` leads from the working folder to the prefix.
pub fn github(findings: &[Finding], base: &Path) -> String {
    let annotation = |finding: &Finding| {
        let level =
            if finding.severity == Severity::Note { "notice" } else { finding.severity.name() };
        let file = property(&base.join(&finding.path).to_string_lossy());
        let line = finding.line.map(|line| format!(",line={line}")).unwrap_or_default();
        let (title, text) = (property(finding.rule.name()), data(&finding.full_text()));
        format!("::{level} file={file}{line},title={title}::{text}\n")
    };
    findings.iter().map(annotation).collect()
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
