//! Findings for a job summary or a bug report.

use super::finding::{Finding, summary};

pub fn markdown(findings: &[Finding], subject: &str) -> String {
    let mut text = format!("### {}: {}\n", markdown_text(subject), summary(findings));
    if !findings.is_empty() {
        text += "\n| Severity | Rule | Finding | Fix |\n|---|---|---|---|\n";
    }
    for finding in findings {
        let owner = finding.component_line().map(|line| format!("\n{line}")).unwrap_or_default();
        let message = markdown_text(&(finding.message() + &owner));
        let help = markdown_text(&finding.help);
        text +=
            &format!("| {} | `{}` | {message} | {help} |\n", finding.severity.name(), finding.rule);
    }
    text
}

/// Any text as one table cell, with nothing in it taken for markup.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("<br>"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '$' | '~' | '#' => {
                escaped.extend(['\\', character])
            }
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}
