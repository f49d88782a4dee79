//! JUnit XML, which every CI system shows.

use std::fmt::Write;

use super::{Finding, Severity, Topic};
use crate::sys::paths;

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub class: String,
    pub name: String,
    pub seconds: f64,
    pub verdict: Verdict,
    pub output: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    Passed,
    Failed(String),
    Skipped(String),
}

pub fn write(suite: &str, cases: &[Case]) -> String {
    let failures = cases.iter().filter(|case| matches!(case.verdict, Verdict::Failed(_))).count();
    let skipped = cases.iter().filter(|case| matches!(case.verdict, Verdict::Skipped(_))).count();
    let counts =
        format!(r#"tests="{}" failures="{failures}" errors="0" skipped="{skipped}""#, cases.len());
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n");
    _ = writeln!(xml, r#"  <testsuite name="{}" {counts}>"#, escape(suite));
    for Case { class, name, seconds, verdict, output } in cases {
        let (class, name, output) = (escape(class), escape(name), escape(output));
        let body = match verdict {
            Verdict::Failed(why) => {
                format!(r#"<failure message="{}">{output}</failure>"#, escape(why))
            }
            Verdict::Skipped(why) => format!(r#"<skipped message="{}"/>"#, escape(why)),
            Verdict::Passed if output.is_empty() => String::new(),
            Verdict::Passed => format!("<system-out>{output}</system-out>"),
        };
        _ = writeln!(
            xml,
            r#"    <testcase classname="{class}" name="{name}" time="{seconds:.3}">{body}</testcase>"#
        );
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

/// One case for each finding, and a passing one for each rule that found nothing.
pub fn of_findings(
    suite: &str,
    findings: &[Finding],
    ran: &[Topic],
    deny_warnings: bool,
) -> String {
    let worst_passing = if deny_warnings { Severity::Note } else { Severity::Warning };
    let found = findings.iter().map(|finding| Case {
        class: finding.rule.into(),
        name: paths::show(&finding.path),
        verdict: match finding.severity < worst_passing {
            true => Verdict::Failed(finding.headline().into()),
            false => Verdict::Passed,
        },
        output: finding.full_text(),
        ..Case::default()
    });
    let quiet =
        ran.iter().filter(|topic| findings.iter().all(|finding| finding.rule != topic.name));
    let quiet = quiet.map(|topic| Case {
        class: topic.name.into(),
        name: topic.name.into(),
        ..Case::default()
    });
    write(suite, &found.chain(quiet).collect::<Vec<_>>())
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '"' => escaped.push_str("&quot;"),
            '\n' | '\r' | '\t' => _ = write!(escaped, "&#{};", u32::from(character)),
            // XML has no way at all to hold these.
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
