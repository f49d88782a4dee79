//! The one line that names why something failed, by the words of `recipes/causes.toml`.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::stacks::{Frame, ProcessStacks};
use crate::sys::paths::{self, show};

const WIDTH: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Facts {
    certain: Vec<String>,
    likely: Vec<String>,
    echoes: Vec<String>,
    harmless: Vec<String>,
    leads: Vec<String>,
    system_libraries: Vec<String>,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../recipes/causes.toml")).expect("recipes/causes.toml is valid")
});

/// A line that is printed only as something ends for that reason.
pub fn certain(output: &str) -> Option<String> {
    lines_with(&FACTS.certain, output).next()
}

/// A certain line, or else the first error.
pub fn likely(output: &str) -> Option<String> {
    all(output).next()
}

/// Every line that may be the cause, the likeliest first.
pub fn all(output: &str) -> impl Iterator<Item = String> {
    lines_with(&FACTS.certain, output).chain(lines_with(&FACTS.likely, output))
}

fn lines_with(marks: &[String], output: &str) -> impl Iterator<Item = String> {
    let marks: Vec<_> = marks.iter().filter(|mark| output.contains(*mark)).collect();
    let names_it = move |(line, next): &(&str, &str)| {
        let Some(at) = marks.iter().filter_map(|mark| line.find(*mark)).min() else { return false };
        // A compiler shows the source above a caret.
        let is_source = next.contains('^') && next.chars().all(|own| "^~|# \t".contains(own));
        !is_source
            && !FACTS.harmless.iter().any(|word| line[..at].contains(word))
            && !FACTS.echoes.iter().any(|start| line.starts_with(start))
    };
    let pairs = output.lines().map(str::trim).zip(output.lines().skip(1).chain([""]));
    pairs.filter(names_it).map(|(line, _)| {
        // lit puts this before each line that a command printed.
        let words = line.trim_start_matches("# | ").split_whitespace().map(without_comgr_folder);
        let line = Vec::from_iter(words).join(" ");
        let Some((end, _)) = line.char_indices().nth(WIDTH) else { return show(line) };
        // Half of a secret would not be masked.
        show(line[..end].rsplit_once(' ').map_or("", |(whole_words, _)| whole_words))
    })
}

/// Each of comgr's actions has a temporary folder with a random name.
fn without_comgr_folder(word: &str) -> &str {
    let name = || word.rsplit_once("/comgr-")?.1.splitn(3, '/').nth(2);
    name().unwrap_or(word)
}

/// The innermost frame of the last crash that is not the system's.
pub fn of_crash(stacks: &[ProcessStacks]) -> Option<String> {
    let crashed = stacks.iter().rfind(|process| process.signal.is_some())?;
    let place = |frame: &Frame| {
        let file = paths::name(Path::new(frame.file.as_ref()?));
        let is_system = FACTS.system_libraries.iter().any(|name| file.starts_with(name));
        (!is_system)
            .then(|| Some(format!("in {} of {}", show(frame.function.as_ref()?), show(file))))
    };
    crashed.threads.first()?.frames.iter().find_map(place)?
}

/// Whether two lines tell of one failure. A release may add to the end of a message.
pub fn is_same(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|line| stable_pieces(line).join(" "));
    let starts = |whole: &str, start: &str| {
        let goes_on = |letter: char| letter.is_alphanumeric() || letter == '_';
        !start.is_empty()
            && whole.strip_prefix(start).is_some_and(|rest| !rest.starts_with(goes_on))
    };
    one == other || starts(&one, &other) || starts(&other, &one)
}

/// Without a start such as `<unknown>:0:0: `.
fn without_location(message: &str) -> &str {
    let is_location = |start: &str| {
        start.rsplit_once(':').is_some_and(|(_, number)| number.parse::<u32>().is_ok())
    };
    let split = message.split_once(": ").filter(|(start, _)| is_location(start));
    split.map_or(message, |(_, rest)| rest)
}

/// A cause without what differs from run to run and from tool to tool: its lead, location,
/// addresses and the numbers of LLVM's nodes. These are the pieces between them.
pub fn stable_pieces(cause: &str) -> Vec<String> {
    let message = FACTS.leads.iter().find_map(|lead| Some(cause.split_once(lead)?.1));
    let is_unstable = |word: &&str| {
        let word = word.trim_end_matches([':', ',']);
        let node = word.strip_prefix('t').is_some_and(|number| number.parse::<u32>().is_ok());
        node || word.starts_with("0x") || word.starts_with('/')
    };
    let words = Vec::from_iter(without_location(message.unwrap_or(cause)).split(' '));
    words
        .split(is_unstable)
        .map(|piece| piece.join(" "))
        .filter(|piece| !piece.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fatal_line_beats_an_earlier_error_and_an_echoed_command_is_none() {
        let output = "Test command: echo LLVM ERROR: x\n/t/comgr-1a/input/k.hip:1:2: error: no\n";
        assert_eq!(likely(output).unwrap(), "k.hip:1:2: error: no");
        assert_eq!(likely(&format!("{output}LLVM ERROR: y\n")).unwrap(), "LLVM ERROR: y");
        assert_eq!(likely("0 errors\n"), None);
    }

    #[test]
    fn a_long_line_is_cut_between_words() {
        assert_eq!(likely(&format!("error: a {}", "b".repeat(WIDTH))).unwrap(), "error: a");
    }

    #[test]
    fn a_location_or_an_addition_makes_no_other_failure() {
        let old = "error: local memory (9) exceeds limit (8) in function 'k'";
        let new =
            "error: <unknown>:0:0: local memory (9) exceeds limit (8) in function 'k' () in ''";
        assert!(is_same(old, new) && is_same(new, old));
        assert!(!is_same(old, &new.replace("'k'", "'k2'")));
        assert!(!is_same("error: undefined symbol: a", "error: undefined symbol: ab"));
    }

    #[test]
    fn one_failure_is_the_same_from_each_tool() {
        let comgr = stable_pieces("LLVM ERROR: Cannot select: 0x55aa: i32 = fsin t4");
        let clang = "fatal error: error in backend: Cannot select: t9: i32 = fsin t12";
        assert_eq!(comgr, stable_pieces(clang));
        assert_ne!(comgr, stable_pieces("LLVM ERROR: Cannot select: t9: i32 = fcos t12"));
    }
}
