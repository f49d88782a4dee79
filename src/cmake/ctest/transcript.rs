//! What `ctest -V` prints, read while it is being written.
//!
//! CTest's JUnit report will not do: it tells no crash or timeout from a plain failure, and it is
//! missing if CTest is stopped.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;

use crate::report::verdict::{Status, TestResult, Verdict};
use crate::sys::{Result, files};

const LINE_LIMIT: usize = 1 << 20;
/// How much of the end of a failed test's output is kept for its bundle.
const OUTPUT_LIMIT: usize = 1 << 20;
/// The last line of what CTest says about a test before it starts it.
const END_OF_HEADER: &str = "Test timeout computed to be: ";

#[derive(Clone, Debug)]
pub struct Reported {
    pub number: u32,
    pub name: String,
    pub verdict: Verdict,
    pub time: Duration,
    /// It was not started because a fixture had failed.
    pub lacks_fixture: bool,
}

impl From<Reported> for TestResult {
    fn from(test: Reported) -> Self {
        Self::new(test.name, test.verdict, test.time)
    }
}

#[derive(Debug)]
pub enum Event {
    /// The name of a test.
    Started(String),
    Finished(Reported),
}

pub struct Transcript {
    reader: BufReader<File>,
    line: Vec<u8>,
    parser: Parser,
}

impl Transcript {
    pub fn open(log: &Path) -> Result<Self> {
        let reader = BufReader::new(files::open(log)?.0);
        Ok(Self { reader, line: Vec::new(), parser: Parser::default() })
    }

    /// The results in the log of a `ctest` that has ended.
    pub fn read(log: &Path) -> Result<Vec<Reported>> {
        let finished = |event| match event {
            Event::Finished(test) => Some(test),
            Event::Started(_) => None,
        };
        Ok(Self::open(log)?.filter_map(finished).collect())
    }
}

/// Ends where the log ends for now. It can be asked again when the log has grown.
impl Iterator for Transcript {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            let mut piece = self.reader.by_ref().take(LINE_LIMIT as u64);
            piece.read_until(b'\n', &mut self.line).ok().filter(|length| *length > 0)?;
            let is_whole = self.line.pop_if(|last| *last == b'\n').is_some();
            self.line.truncate(LINE_LIMIT);
            if is_whole {
                let line = std::mem::take(&mut self.line);
                if let Some(event) = self.parser.feed(&String::from_utf8_lossy(&line)) {
                    return Some(event);
                }
            }
        }
    }
}

#[derive(Default)]
struct Running {
    name: String,
    output: String,
    has_begun: bool,
    /// CTest's last line of its own about this test: why it could not be started.
    remark: String,
}

#[derive(Default)]
struct Parser {
    running: HashMap<u32, Running>,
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

/// Splits " 3/16 Test  #7: rest".
fn result_line(line: &str) -> Option<(u32, &str)> {
    let (count, rest) = line.trim_start().split_once(' ')?;
    let (done, total) = count.split_once('/')?;
    numbered(rest, "Test").filter(|_| done.parse::<u32>().is_ok() && total.parse::<u32>().is_ok())
}

impl Parser {
    fn feed(&mut self, line: &str) -> Option<Event> {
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
            && self.announced == Some(number)
        {
            self.running.insert(number, Running { name: name.into(), ..Running::default() });
            return Some(Event::Started(name.into()));
        } else if let Some((number, rest)) = result_line(line)
            && self.running.contains_key(&number)
        {
            return self.finish(number, rest.into());
        } else if let Some(test) = self.running.get_mut(&self.announced?)
            && !line.is_empty()
        {
            test.remark = line.into();
        }
        None
    }

    fn finish(&mut self, number: u32, text: String) -> Option<Event> {
        let name = &self.running.get(&number)?.name;
        let Some((words, time)) = split_time(text.strip_prefix(name).unwrap_or(&text)) else {
            self.unfinished = Some((number, text));
            return None;
        };
        let Running { name, output, remark, .. } = self.running.remove(&number)?;
        let lacks_fixture = remark.starts_with("Failed test dependencies");
        let mut verdict = judge(words, &remark).with_output(output);
        if !verdict.status.is_failure() {
            verdict.shorten();
        }
        Some(Event::Finished(Reported { number, name, verdict, time, lacks_fixture }))
    }
}

impl Running {
    fn add_line(&mut self, text: &str) {
        // Of the header only the command is kept.
        if self.has_begun || (self.output.is_empty() && !text.trim_end().ends_with(':')) {
            self.output.extend([text, "\n"]);
        }
        self.has_begun |= text.starts_with(END_OF_HEADER);
        if self.output.len() > 2 * OUTPUT_LIMIT {
            self.output.drain(..self.output.ceil_char_boundary(self.output.len() - OUTPUT_LIMIT));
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
    fn a_log_gives_the_same_results_however_it_arrives() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..50 {
            let mut log = tempfile::NamedTempFile::new().unwrap();
            let (mut transcript, mut results) = (Transcript::open(log.path()).unwrap(), vec![]);
            for piece in PARALLEL.as_bytes().chunks(random.usize(1..80)) {
                log.write_all(piece).unwrap();
                for event in transcript.by_ref() {
                    let Event::Finished(test) = event else { continue };
                    results.push((test.name, test.verdict, test.time.as_millis()));
                }
            }
            let [b, a, c] = &results[..] else { panic!("{results:?}") };
            assert_eq!((&*a.0, a.1.status, a.2), ("a ***Failed", Status::Passed, 12250));
            assert_eq!(a.1.output, "Test command: /bin/a\nfrom a\n");
            assert!(b.1.status == Status::Failed && b.1.detail.ends_with("Regex=[ok]"), "{b:?}");
            assert_eq!(c.1.detail, "CTest says: Failed test dependencies: b");
        }
    }
}
