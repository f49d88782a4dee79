//! The results in what `ctest -V` prints. Unlike its JUnit report, this says how a test failed, and
//! is there even if CTest was stopped.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;

use crate::report::verdict::{Status, TestResult, Verdict};
use crate::sys::{Result, files, log};

const LINE_LIMIT: u64 = 1 << 20;
/// The last line of what CTest says about a test before it starts it.
const END_OF_HEADER: &str = "Test timeout computed to be: ";
/// In that header, once for each mark that `project.rs` has given the test.
const MARK: &str = "STAGE_TEST_ID=string_append:+";

#[derive(Clone, Debug)]
pub struct Reported {
    pub name: String,
    pub verdict: Verdict,
    pub time: Duration,
    /// It was not started because a fixture had failed.
    pub lacks_fixture: bool,
    /// How many marks its identity has, which tell it from other tests of its name.
    pub(super) marks: usize,
}

impl From<Reported> for TestResult {
    fn from(test: Reported) -> Self {
        Self::new(test.name, test.verdict, test.time)
    }
}

pub struct Transcript;

impl Transcript {
    /// The results in the log of a `ctest` that has ended.
    pub fn read(log: &Path) -> Result<Vec<Reported>> {
        let (mut reader, mut parser) = (BufReader::new(files::open(log)?.0), Parser::default());
        let mut line = Vec::new();
        while reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line)? > 0 {
            if line.pop_if(|last| *last == b'\n').is_none() {
                reader.skip_until(b'\n')?;
            }
            parser.feed(&String::from_utf8_lossy(&line));
            line.clear();
        }
        Ok(parser.finished)
    }
}

#[derive(Default)]
struct Running {
    name: String,
    output: String,
    has_begun: bool,
    marks: usize,
    /// CTest's last line of its own about this test: why it could not be started.
    remark: String,
}

#[derive(Default)]
struct Parser {
    running: HashMap<u32, Running>,
    finished: Vec<Reported>,
    /// Of each number in `finished`.
    places: HashMap<u32, usize>,
    /// The number in the last "test N", which comes before a test's "Start N".
    announced: Option<u32>,
    /// A result that goes on in the next line, as names and regular expressions can.
    unfinished: Option<(u32, String)>,
}

/// Splits "LEAD  #7: rest" and "LEAD 7: rest".
pub(super) fn numbered<'a>(line: &'a str, lead: &str) -> Option<(u32, &'a str)> {
    let (number, rest) =
        line.strip_prefix(lead)?.trim_start_matches([' ', '#']).split_once(": ")?;
    Some((number.parse().ok()?, rest))
}

/// Splits " 3/16 Test  #7: rest". Under `--repeat`, only one attempt of a test has the count.
fn result_line(line: &str) -> Option<(u32, &str)> {
    let is_count = |c: char| c.is_ascii_digit() || c == '/' || c == ' ';
    numbered(line.trim_start_matches(is_count), "Test")
}

impl Parser {
    fn feed(&mut self, line: &str) {
        if let Some((number, start)) = self.unfinished.take() {
            return self.finish(number, format!("{start}\n{line}"));
        }
        // Each line that a test prints comes after its number, so none can pass for CTest's own.
        if let Some((number, text)) = numbered(line, "")
            && let Some(test) = self.running.get_mut(&number)
        {
            test.add_line(text);
        } else if let Some(number) = line.strip_prefix("test ").and_then(|rest| rest.parse().ok()) {
            self.announced = Some(number);
        } else if let Some((number, name)) = numbered(line.trim_start(), "Start")
            && (self.announced == Some(number) || self.places.contains_key(&number))
        {
            let name = match self.places.get(&number) {
                // Later releases of CTest put "(run 2/3)" after the name.
                Some(place) => self.finished[*place].name.clone(),
                None => name.into(),
            };
            self.running.insert(number, Running { name, ..Running::default() });
        } else if let Some((number, rest)) = result_line(line)
            && self.running.contains_key(&number)
        {
            self.finish(number, rest.into());
        } else if let Some(test) = self.announced.and_then(|number| self.running.get_mut(&number))
            && !line.is_empty()
        {
            test.remark = line.into();
        }
    }

    fn finish(&mut self, number: u32, text: String) {
        let Some(running) = self.running.remove(&number) else { return };
        let Some((words, time)) = split_time(text.strip_prefix(&running.name).unwrap_or(&text))
        else {
            self.running.insert(number, running);
            self.unfinished = Some((number, text));
            return;
        };
        let Running { name, output, remark, marks, .. } = running;
        let lacks_fixture = remark.starts_with("Failed test dependencies");
        let mut verdict = judge(words, &remark).with_output(log::end_of_text(&output, log::LIMIT));
        if !verdict.status.is_failure() {
            verdict.shorten();
        }
        let mut test = Reported { name, verdict, time, lacks_fixture, marks };
        let place = *self.places.entry(number).or_insert(self.finished.len());
        let Some(earlier) = self.finished.get_mut(place) else { return self.finished.push(test) };
        // CTest's verdict is that of the last attempt.
        if earlier.verdict.status.is_failure() && test.verdict.status == Status::Passed {
            test.verdict = earlier.verdict.clone().flaky();
        }
        *earlier = test;
    }
}

impl Running {
    fn add_line(&mut self, text: &str) {
        // Of the header only the command is kept.
        if self.has_begun || (self.output.is_empty() && !text.trim_end().ends_with(':')) {
            self.output.extend([text, "\n"]);
        }
        self.marks += usize::from(!self.has_begun && text.trim() == MARK);
        self.has_begun |= text.starts_with(END_OF_HEADER);
        if self.output.len() > 2 * log::LIMIT {
            self.output = log::end_of_text(&self.output, log::LIMIT);
        }
    }
}

/// Splits "words  0.01 sec".
fn split_time(result: &str) -> Option<(&str, Duration)> {
    let start = result.trim_end().strip_suffix(" sec")?;
    let words = start.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let time = Duration::try_from_secs_f64(start[words.len()..].parse().ok()?).ok()?;
    Some((words.trim_end(), time))
}

/// `words` stand between a test's name and its time.
fn judge(words: &str, remark: &str) -> Verdict {
    let says = |status, why: &str| Verdict::new(status, format!("CTest says: {}", one_line(why)));
    let Some((signal, why)) = words.split_once("***") else {
        return match words.ends_with("   Passed") {
            true => Verdict::new(Status::Passed, ""),
            false => says(Status::Failed, words),
        };
    };
    match (why, why.strip_prefix("Exception:").map(str::trim)) {
        ("Skipped", _) => Verdict::new(Status::Skipped, "it asked to be skipped"),
        ("Not Run (Disabled)", _) => Verdict::new(Status::Skipped, "it is disabled"),
        ("Not Run", _) => says(Status::NotBuilt, if remark.is_empty() { why } else { remark }),
        ("Timeout", _) => Verdict::new(Status::TimedOut, "it ran past its own TIMEOUT"),
        (_, Some(_)) if signal.ends_with("aborted") => says(Status::Crashed, "aborted"),
        (_, Some("")) => says(Status::Crashed, "ended by a signal"),
        (_, Some(signal)) => says(Status::Crashed, signal),
        (_, None) if why.starts_with("Timeout") => says(Status::TimedOut, why),
        (_, None) => says(Status::Failed, why),
    }
}

/// CTest puts a line end after each regular expression that it quotes.
fn one_line(text: &str) -> String {
    crate::sys::paths::show(text.replace("\n]", "]"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const PARALLEL: &str = "\
test 1
    Start 1: a ***Failed

1: Test command: /bin/a
1: Working Directory: /b
1: Test timeout computed to be: 9
test 2
    Start 2: b
2: Test command: /bin/b
2: Test timeout computed to be: 9
2: 1/2 Test #1: a ***Failed ...***Failed    0.01 sec
1: from a
1/3 Test #2: b ..........***Failed  Required regular expression not found. Regex=[ok
]  0.50 sec
2/3 Test #1: a ***Failed ...   Passed   12.25 sec
test 3
    Start 3: c
Failed test dependencies: b
3/3 Test #3: c ..........***Not Run   0.00 sec
";

    #[test]
    fn tests_that_run_side_by_side_keep_their_own_results() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        log.write_all(PARALLEL.as_bytes()).unwrap();
        let results = Transcript::read(log.path()).unwrap();
        let [b, a, c] = &results[..] else { panic!("{results:?}") };
        assert_eq!((&*a.name, a.time.as_millis()), ("a ***Failed", 12250));
        assert_eq!(a.verdict.status, Status::Passed);
        assert_eq!(a.verdict.output, "Test command: /bin/a\nfrom a\n");
        assert!(b.verdict.status == Status::Failed && b.verdict.detail.ends_with("Regex=[ok]"));
        assert_eq!(c.verdict.detail, "CTest says: Failed test dependencies: b");
    }
}
