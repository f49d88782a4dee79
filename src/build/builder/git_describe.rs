//! `git describe` in a copy that has no `.git`.
//!
//! A stand-in for git leaves the question in a file, and `stage` answers it from the checkout. So the
//! build reads nothing of the repository, and its record holds only the answer.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::build::Build;
use crate::store::Describe;
use crate::sys::{Result, files, paths};

/// In a recipe's `env`: the answer, whatever the source.
const STATED: &str = "STAGE_GIT_DESCRIBE";
const PAUSE: Duration = Duration::from_millis(25);

impl Build<'_> {
    fn questions(&self) -> PathBuf {
        self.commands.workspace.state("describe")
    }

    pub(super) fn write_git_stand_in(&self) -> Result<()> {
        files::remove(&self.questions())?;
        fs_err::create_dir_all(self.questions())?;
        let git = match self.toolchain.search_path.find("git") {
            Some(git) => paths::quote(git),
            None if self.project.cmake.env.keys().any(|name| name.0 == STATED) => "false".into(),
            None => return Ok(()),
        };
        let (folder, stage) = (paths::quote(self.questions()), std::process::id());
        let script = format!(
            r#"#!/bin/sh
for word; do [ "$word" = describe ] && break; done
[ "$word" = describe ] || exec {git} "$@"
[ -z "${{{STATED}+set}}" ] || {{ printf '%s\n' "${STATED}"; exit; }}
{git} "$@" 2>/dev/null && exit
ask() {{ printf '%s\0' "$(pwd -P)" "$@"; }}
file={folder}/$(ask "$@" | command -p cksum)
[ -e "$file.answer" ] || {{ ask "$@" >"$file.$$" && command -p mv "$file.$$" "$file.question"; }}
until [ -e "$file.answer" ] || ! kill -0 {stage} 2>/dev/null; do command -p sleep 0.01; done
[ -s "$file.answer" ] || exec {git} "$@"
command -p cat "$file.answer"
"#
        );
        files::write(&self.commands.workspace.first_on_path().join("git"), script.as_bytes(), 0o755)
    }

    /// Answers the stand-in for as long as `work` takes, and returns what it asked.
    pub(super) fn answering_git<T>(
        &self,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Vec<Describe>)> {
        let (end, ending) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let server = scope.spawn(move || {
                let mut asked = Vec::new();
                while ending.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                    let mut waiting = files::list(&self.questions())?;
                    waiting.retain(|file| file.extension().is_some_and(|end| end == "question"));
                    asked.extend(waiting.iter().filter_map(|file| self.answer(file).transpose()));
                }
                asked.into_iter().collect::<Result<Vec<_>>>()
            });
            let result = work();
            drop(end);
            let asked = server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((result?, asked?))
        })
    }

    /// An empty answer has the stand-in fail as git does.
    fn answer(&self, file: &Path) -> Result<Option<Describe>> {
        let question = self.parse(&files::read(file, files::MEGABYTE).unwrap_or_default());
        let text = question.as_ref().map_or(Ok(None), |one| self.surroundings.describe(one));
        let told = text.clone().ok().flatten().unwrap_or_default();
        files::remove(file)?;
        files::replace(&file.with_extension("answer"), told.as_bytes(), 0o644)?;
        text.map(|_| question)
    }

    fn parse(&self, asked: &[u8]) -> Option<Describe> {
        let (place, words) = parse_call(asked)?;
        let place = files::real_path(&place).ok()?;
        let place = if place.ends_with(".git") { paths::parent(&place) } else { &place };
        let workspace = &self.commands.workspace;
        let mut copies = self.sources.iter().map(|(name, _)| (*name, workspace.source(name)));
        let in_copy = copies.find_map(|(name, copy)| Some((name, place.strip_prefix(copy).ok()?)));
        // By hand, the build folder is usually inside the checkout.
        let own = (&self.project.source, self.project.subdir.as_path());
        let (source, folder) = in_copy.or(place.starts_with(workspace.build()).then_some(own))?;
        Some(Describe { source: source.clone(), folder: folder.into(), words })
    }
}

/// `asked` has the caller's folder and git's words, each ended by a zero. Returns the folder that
/// git would look in, and the words for `describe`.
pub fn parse_call(asked: &[u8]) -> Option<(PathBuf, Vec<String>)> {
    let mut words = asked.strip_suffix(b"\0")?.split(|byte| *byte == 0);
    let mut place = paths::from_bytes(words.next()?).to_owned();
    let mut abbreviation = None;
    loop {
        match words.next()? {
            b"describe" => break,
            // No other setting changes what it prints.
            word if word.starts_with(b"core.abbrev=") => {
                abbreviation = Some([b"--", &word[5..]].concat())
            }
            b"-C" | b"--git-dir" => place.push(paths::from_bytes(words.next()?)),
            word => place.extend(word.strip_prefix(b"--git-dir=").map(paths::from_bytes)),
        }
    }
    let words = abbreviation.as_deref().into_iter().chain(words);
    Some((place, words.map(|word| String::from_utf8_lossy(word).into()).collect()))
}
