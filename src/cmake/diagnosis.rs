//! The first real error in a log. The last lines are mostly other jobs finishing.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::ninja;
use crate::sys::{files, process};

const LINES_SHOWN: usize = 20;
const LINE_WIDTH: usize = 400;

pub fn lines(log: &Path) -> impl Iterator<Item = String> + use<> {
    let file = files::open(log).into_iter();
    let raw = file.flat_map(|(file, _)| BufReader::new(file).split(b'\n').map_while(Result::ok));
    raw.map(|line| String::from_utf8_lossy(&line).into_owned())
}

pub fn first_error(log: &Path) -> String {
    let starts_error = |line: &String| {
        ["CMake Error", "FAILED: ", "ninja: error"].iter().any(|start| line.starts_with(start))
    };
    let mut rest = lines(log).skip_while(|line| !starts_error(line));
    let block: Vec<String> = match rest.next() {
        Some(first) if first.starts_with("FAILED: ") => {
            // The command comes first, and is in the log for whoever wants it.
            let output: Vec<String> =
                rest.skip(1).take_while(|line| !is_ninja(line)).take(5000).collect();
            let error = output.iter().position(|line| is_error(line)).unwrap_or(0);
            let context = output[..error]
                .iter()
                .rev()
                .take(2)
                .take_while(|line| line.ends_with([':', ',']))
                .count();
            [first].into_iter().chain(output.into_iter().skip(error - context)).collect()
        }
        Some(first) => {
            let body = rest.take_while(|line| {
                line.is_empty() || line.starts_with([' ']) || line.starts_with("Call Stack")
            });
            [first]
                .into_iter()
                .chain(body.filter(|line| !line.is_empty()).take(LINES_SHOWN))
                .collect()
        }
        None => {
            let tail = files::tail(log, 1 << 16).unwrap_or_default();
            process::last_lines(&String::from_utf8_lossy(&tail), LINES_SHOWN)
                .lines()
                .map(Into::into)
                .collect()
        }
    };
    let printable = |line: &String| {
        line.chars().filter(|c| *c == '\t' || !c.is_control()).take(LINE_WIDTH).collect::<String>()
    };
    block.iter().take(LINES_SHOWN).map(printable).collect::<Vec<_>>().join("\n")
}

fn is_ninja(line: &str) -> bool {
    ninja::count(line).is_some() || line.starts_with("ninja: ") || line.starts_with("FAILED: ")
}

fn is_error(line: &str) -> bool {
    ["error:", "Error", "ERROR", "undefined reference", "multiple definition", "cannot find"]
        .iter()
        .any(|word| line.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_error_of(log: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, log).unwrap();
        first_error(file.path())
    }

    #[test]
    fn a_compilers_error_is_found_among_other_jobs() {
        let log = "[1/3] a.o\nFAILED: a.o\ncc -c a.c\na.c:1: warning: old\nIn function f:\n\
                   a.c:2: error: no\n[2/3] b.o\nb.c:1: error: later\nninja: build stopped\n";
        assert_eq!(first_error_of(log), "FAILED: a.o\nIn function f:\na.c:2: error: no");
    }

    #[test]
    fn cmakes_error_ends_with_its_indented_lines_and_any_other_log_gives_its_end() {
        let log = "-- found\nCMake Error at x:1:\n  it is \x1bbad\n\n-- Configuring incomplete\n";
        assert_eq!(first_error_of(log), "CMake Error at x:1:\n  it is bad");
        assert_eq!(first_error_of("one\ntwo\n"), "one\ntwo");
    }
}
