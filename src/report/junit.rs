//! JUnit XML, which every CI system shows.

use std::fmt::Write;

use super::finding::{Finding, Severity};
use super::topic::Topic;
use crate::sys::{Error, Result, files, paths};

pub const SIZE_LIMIT: u64 = 128 * files::MEGABYTE;
const NODE_LIMIT: u32 = 4_000_000;
/// The `type` of a failure that stands for a whole build or target.
const NOT_A_TEST: &str = "not-a-test";

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub suite: String,
    pub class: String,
    pub name: String,
    pub seconds: f64,
    pub mark: Mark,
    pub is_named_test: bool,
    /// Of a failure, if the report tells.
    pub kind: Option<FailureKind>,
    /// How a test that passed had failed at first.
    pub flaky: Option<String>,
    pub output: String,
}

/// A baseline excuses only a failure of the kind that it has. It is the failure's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Failed,
    HostRocm,
    Crashed,
    TimedOut,
    NotBuilt,
}

impl FailureKind {
    const ALL: [Self; 5] =
        [Self::Failed, Self::HostRocm, Self::Crashed, Self::TimedOut, Self::NotBuilt];

    fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::HostRocm => "host-rocm",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::NotBuilt => "not-built",
        }
    }

    /// For a failure with no `type`: what the messages of CTest and of stage 0.2 start with.
    fn of_message(message: &str) -> Option<Self> {
        let text = message.strip_prefix("CTest says: ").unwrap_or(message).to_lowercase();
        let starts = |words: &str| words.split('|').any(|start| text.starts_with(start));
        let unbuilt =
            "clang++ |cmake |not run|unable to find|required files|failed test dep|fixture dep";
        let crashed =
            "crashed with|segfault|aborted|subprocess |illegal|numerical|ended by a signal";
        Some(match () {
            () if starts(unbuilt) => Self::NotBuilt,
            () if text.contains("the host's rocm") => Self::HostRocm,
            () if starts(crashed) => Self::Crashed,
            () if starts("timed out|timeout|it ran past") => Self::TimedOut,
            () if starts("exited with code|failed") => Self::Failed,
            () => return None,
        })
    }
}

/// The element inside a case, with its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Passed,
    Failed(String),
    Skipped(String),
}

/// A test's class and name. With a class of its own, the name's folders are part of that.
pub fn key<'a>(class: Option<&'a str>, name: &'a str) -> (&'a str, &'a str) {
    class.map_or((name, name), |class| (class, name.rsplit('/').next().unwrap_or(name)))
}

/// CTest repeats the name as the class; lit puts the folder there.
pub fn title(class: &str, name: &str) -> String {
    if class.is_empty() || class == name { name.into() } else { format!("{class}/{name}") }
}

impl Case {
    pub fn title(&self) -> String {
        title(&self.class, &self.name)
    }
}

/// The cases of a report by stage, lit, CTest or any other runner.
pub fn parse(text: &str) -> Result<Vec<Case>> {
    let refuse = |cause: Error| cause.context("not a JUnit report");
    let options = roxmltree::ParsingOptions { nodes_limit: NODE_LIMIT, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(text.trim_start(), options)
        .map_err(|error| refuse(Error::of(error)))?;
    let root = document.root_element().tag_name().name();
    if !matches!(root, "testsuites" | "testsuite") {
        return Err(refuse(Error::new(format!("it starts with <{root}>"))));
    }
    Ok(document.descendants().filter(|node| node.has_tag_name("testcase")).map(case).collect())
}

fn case(node: roxmltree::Node<'_, '_>) -> Case {
    let child = |tag: &str| node.children().find(|child| child.has_tag_name(tag));
    let text =
        |node: roxmltree::Node<'_, '_>, key: &str| node.attribute(key).unwrap_or("").to_owned();
    let failure = child("failure").or_else(|| child("error"));
    let skipped = child("skipped").map(|skipped| text(skipped, "message"));
    let mark = match (failure, skipped, node.attribute("status")) {
        (Some(failure), ..) => Mark::Failed(text(failure, "message")),
        // CTest fails a test that it could not start, and yet files it under the skipped ones.
        (None, Some(why), Some("notrun")) if !why.starts_with("SKIP_") => Mark::Failed(why),
        (None, Some(why), _) => Mark::Skipped(why),
        (None, None, Some("disabled")) => Mark::Skipped("disabled".into()),
        (None, None, _) => Mark::Passed,
    };
    let stated = failure.and_then(|failure| failure.attribute("type"));
    let stated = FailureKind::ALL.into_iter().find(|kind| Some(kind.name()) == stated);
    let kind = match &mark {
        Mark::Failed(why) => stated.or_else(|| FailureKind::of_message(why)),
        _ => None,
    };
    let flaky = child("flakyFailure");
    let texts =
        [failure, flaky, child("system-out")].into_iter().flatten().filter_map(|node| node.text());
    Case {
        suite: node.parent().map(|suite| text(suite, "name")).unwrap_or_default(),
        class: text(node, "classname"),
        name: text(node, "name"),
        seconds: text(node, "time").parse().unwrap_or(0.0),
        is_named_test: failure.is_none_or(|failure| failure.attribute("type") != Some(NOT_A_TEST)),
        output: texts.collect(),
        flaky: flaky.map(|flaky| text(flaky, "message")),
        kind,
        mark,
    }
}

fn counts(cases: &[Case]) -> String {
    let failures = cases.iter().filter(|case| matches!(case.mark, Mark::Failed(_))).count();
    let skipped = cases.iter().filter(|case| matches!(case.mark, Mark::Skipped(_))).count();
    format!(r#"tests="{}" failures="{failures}" errors="0" skipped="{skipped}""#, cases.len())
}

fn head(cases: &[Case]) -> String {
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", counts(cases))
}

/// Whether stage wrote the report that has these cases.
pub fn is_ours(text: &str, cases: &[Case]) -> bool {
    text.starts_with(&head(cases))
}

/// The cases of one suite must stand together.
pub fn write(cases: &[Case]) -> String {
    let mut xml = head(cases);
    for suite in cases.chunk_by(|a, b| a.suite == b.suite) {
        _ = writeln!(xml, r#"  <testsuite name="{}" {}>"#, escape(&suite[0].suite), counts(suite));
        suite.iter().for_each(|case| write_case(&mut xml, case));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn write_case(xml: &mut String, case: &Case) {
    let (class, name, output) = (escape(&case.class), escape(&case.name), escape(&case.output));
    let kind = if case.is_named_test { case.kind.map(FailureKind::name) } else { Some(NOT_A_TEST) };
    let kind = kind.map(|kind| format!(r#" type="{kind}""#)).unwrap_or_default();
    let body = match (&case.mark, &case.flaky) {
        (Mark::Failed(why), _) => {
            format!(r#"<failure message="{}"{kind}>{output}</failure>"#, escape(why))
        }
        (Mark::Skipped(why), _) => format!(r#"<skipped message="{}"/>"#, escape(why)),
        // Maven's Surefire began this element, and CI systems have learnt it.
        (Mark::Passed, Some(why)) => {
            format!(r#"<flakyFailure message="{}">{output}</flakyFailure>"#, escape(why))
        }
        (Mark::Passed, None) if output.is_empty() => String::new(),
        (Mark::Passed, None) => format!("<system-out>{output}</system-out>"),
    };
    let time = case.seconds;
    _ = writeln!(
        xml,
        r#"    <testcase classname="{class}" name="{name}" time="{time:.3}">{body}</testcase>"#
    );
}

/// One case for each finding, and a passing one for each rule that found nothing.
pub fn of_findings(
    suite: &str,
    findings: &[Finding],
    ran: &[Topic],
    deny_warnings: bool,
) -> String {
    let worst_passing = if deny_warnings { Severity::Note } else { Severity::Warning };
    let passing = |class: &str, name: String| Case {
        suite: suite.into(),
        class: class.into(),
        name,
        seconds: 0.0,
        mark: Mark::Passed,
        is_named_test: true,
        kind: None,
        flaky: None,
        output: String::new(),
    };
    let found = findings.iter().map(|finding| Case {
        mark: match finding.severity < worst_passing {
            true => Mark::Failed(finding.headline().into()),
            false => Mark::Passed,
        },
        output: finding.full_text(),
        ..passing(finding.rule.name(), paths::show(&finding.path))
    });
    let quiet = ran.iter().filter(|topic| findings.iter().all(|finding| finding.rule != topic.id));
    let quiet = quiet.map(|topic| passing(topic.id.name(), topic.id.to_string()));
    write(&found.chain(quiet).collect::<Vec<_>>())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_cases_come_back_as_they_were_written() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut case = |index: usize| {
            let [class, name, why, output] = [(); 4].map(|()| {
                let pieces = ["a", " ", "<", "]]>", "&amp;", "\"", "'", "\n", "\r", "\t", "é"];
                (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect::<String>()
            });
            let (mark, output, is_named_test) = match random.u8(..3) {
                0 => (Mark::Passed, output, true),
                1 => (Mark::Skipped(why), String::new(), true),
                _ => (Mark::Failed(why), output, random.bool()),
            };
            let suite = format!("<{}>", index / 7);
            let has_kind = is_named_test && matches!(mark, Mark::Failed(_));
            let kind = random.choice(FailureKind::ALL).filter(|_| has_kind);
            let flaky = (mark == Mark::Passed && random.bool()).then(|| name.clone());
            Case { suite, class, name, seconds: 0.25, mark, is_named_test, kind, flaky, output }
        };
        let cases: Vec<Case> = (0..300).map(&mut case).collect();
        assert_eq!(parse(&write(&cases)).unwrap(), cases);
    }

    #[test]
    fn a_test_that_ctest_could_not_start_has_failed() {
        let mark = |why: &str| {
            let case =
                format!(r#"<testcase status="notrun"><skipped message="{why}"/></testcase>"#);
            parse(&format!("<testsuite>{case}</testsuite>")).unwrap().remove(0).mark
        };
        assert!(matches!(mark("Fixture dependency failed"), Mark::Failed(_)));
        assert!(matches!(mark("SKIP_RETURN_CODE=77"), Mark::Skipped(_)));
    }
}
