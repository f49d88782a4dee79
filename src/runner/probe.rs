//! What `c/probe.c` printed, and how a child that did not do its job is told.

use crate::sys::process::{self, Ending, Finished};

/// How the probe's own lines start: the place that it has reached, and a fact.
const AT: &str = "@at ";
const FOUND: &str = "@found ";

/// Where the probe was when it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Loading,
    Unloading,
    LoadingAgain,
    Exiting,
    Function(String),
}

impl Place {
    fn parse(word: &str) -> Self {
        match word {
            "load" => Self::Loading,
            "unload" => Self::Unloading,
            "reload" => Self::LoadingAgain,
            "exit" => Self::Exiting,
            function => Self::Function(function.into()),
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Loading => f.write_str("while loading"),
            Self::Unloading => f.write_str("while unloading"),
            Self::LoadingAgain => f.write_str("while loading again"),
            Self::Exiting => f.write_str("while exiting"),
            Self::Function(name) => write!(f, "in {name}"),
        }
    }
}

/// Why a job failed, with the end of what its child printed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: String,
    pub output: String,
    pub place: Option<Place>,
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), output: String::new(), place: None }
    }

    /// Of any program that did not succeed.
    pub fn of(finished: &Finished) -> Self {
        let cause = match finished.ending {
            Ending::TimedOut(_) => format!("hung, and {}", finished.ending),
            other => other.to_string(),
        };
        Self { cause, output: last_words(&finished.output), place: None }
    }
}

fn last_words(output: &str) -> String {
    let lines = output
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with(AT) && !line.starts_with(FOUND));
    process::last_lines(&lines.collect::<Vec<_>>().join("\n"), 10)
}

/// The end of what was printed from each call of `function` until the next, the last call first.
pub fn said_in(finished: &Finished, function: &str) -> Vec<String> {
    let mut each: Vec<String> =
        finished.output.rsplit(&format!("{AT}{function}\n")).map(last_words).collect();
    each.pop();
    each
}

/// The facts that the probe found, if it did its job to the end.
pub fn outcome(finished: &Finished) -> Result<Vec<String>, Failure> {
    let after = |mark| finished.output.lines().filter_map(move |line| line.strip_prefix(mark));
    let place = after(AT).next_back().map(Place::parse);
    // A library that calls exit(0) must not pass for one that did the job.
    if finished.ending.is_success() && place == Some(Place::Exiting) {
        return Ok(after(FOUND).map(Into::into).collect());
    }
    let mut failure = Failure::of(finished);
    if finished.ending == Ending::Exited(1) {
        failure.cause = "failed".into();
    }
    if let Some(place) = &place {
        failure.cause = format!("{} {place}", failure.cause);
    }
    Err(Failure { place, ..failure })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(ending: Ending, output: &str) -> Result<Vec<String>, Failure> {
        outcome(&Finished::new(ending, output, Default::default()))
    }

    #[test]
    fn only_a_probe_that_reached_its_end_has_done_its_job() {
        let whole = "@at load\nnoise\n@found gfx90a\n@at exit\n";
        assert_eq!(ended(Ending::Exited(0), whole).unwrap(), ["gfx90a"]);
        let crash = ended(Ending::Signalled(11), whole).unwrap_err();
        assert_eq!(
            (&*crash.cause, &*crash.output),
            ("crashed with SIGSEGV while exiting", "noise")
        );
        let early = ended(Ending::Exited(0), "@at hipInit\n").unwrap_err();
        assert_eq!(early.cause, "exited with code 0 in hipInit");
        assert_eq!(
            ended(Ending::Exited(1), "@at reload\n").unwrap_err().place,
            Some(Place::LoadingAgain)
        );
    }
}
