//! JUnit XML, which every CI system shows.

use std::fmt::Write;
use std::path::Path;

use super::{Finding, Severity, Topic};
use crate::sys::{Error, Result, files, paths};

const SIZE_LIMIT: u64 = 128 * files::MEGABYTE;
const NODE_LIMIT: u32 = 4_000_000;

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

impl Case {
    pub fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }

    /// CTest repeats the name as the class; lit puts the folder there.
    pub fn title(&self) -> String {
        match self.class.is_empty() || self.class == self.name {
            true => self.name.clone(),
            false => format!("{}/{}", self.class, self.name),
        }
    }
}

/// The cases of a report by stage, lit, CTest or any other runner.
pub fn read(path: &Path) -> Result<Vec<Case>> {
    let refuse =
        |cause: String| files::naming(path)(Error::new(format!("not a JUnit report: {cause}")));
    let text = files::read_edited_text(path, SIZE_LIMIT)?;
    let options = roxmltree::ParsingOptions { nodes_limit: NODE_LIMIT, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(text.trim_start(), options)
        .map_err(|error| refuse(error.to_string()))?;
    let root = document.root_element().tag_name().name();
    if !matches!(root, "testsuites" | "testsuite") {
        return Err(refuse(format!("it starts with <{root}>")));
    }
    Ok(document.descendants().filter(|node| node.has_tag_name("testcase")).map(case).collect())
}

fn case(node: roxmltree::Node<'_, '_>) -> Case {
    let child = |tag: &str| node.children().find(|child| child.has_tag_name(tag));
    let text =
        |node: roxmltree::Node<'_, '_>, key: &str| node.attribute(key).unwrap_or("").to_owned();
    let failure = child("failure").or_else(|| child("error"));
    let verdict = match (failure, child("skipped").map(|skipped| text(skipped, "message"))) {
        (Some(failure), _) => Verdict::Failed(text(failure, "message")),
        // CTest files a test whose program is missing under the skipped ones.
        (None, Some(why)) if why.starts_with("Unable to find") => Verdict::Failed(why),
        (None, Some(why)) => Verdict::Skipped(why),
        (None, None) if node.attribute("status") == Some("disabled") => {
            Verdict::Skipped("disabled".into())
        }
        (None, None) => Verdict::Passed,
    };
    let output = [failure, child("system-out")]
        .into_iter()
        .flatten()
        .filter_map(|node| node.text())
        .collect();
    let seconds = text(node, "time").parse().unwrap_or(0.0);
    Case { class: text(node, "classname"), name: text(node, "name"), seconds, verdict, output }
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
