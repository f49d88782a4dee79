//! The first real error in a log. The last lines are mostly other jobs finishing.

use std::io::{BufRead, BufReader};
use std::path::Path;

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
    let is_count = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once('/'))
        .is_some_and(|(done, _)| done.parse::<u64>().is_ok());
    is_count || line.starts_with("ninja: ") || line.starts_with("FAILED: ")
}

fn is_error(line: &str) -> bool {
    ["error:", "Error", "ERROR", "undefined reference", "multiple definition", "cannot find"]
        .iter()
        .any(|word| line.contains(word))
}
