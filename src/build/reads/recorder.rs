//! Turning the system calls of a build into questions, each answered while its caller waits.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;

use super::answer::ABSENT;
use super::places::{self, Places};
use crate::format::prose::plural;
use crate::store::{Question, Reads, UNSTEADY};
use crate::sys::paths::{self, show};
use crate::sys::trace::{Access, Call, Observer};
use crate::sys::{Error, files};

/// Their caches, settings and keys are no input of a build.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "ssh"];
/// The kernel's limit on a `#!` line.
const FIRST_LINE_LIMIT: u64 = 256;
const LEAKS_SHOWN: usize = 5;

type Ask<'a> = Box<dyn Fn(&Question) -> String + Send + Sync + 'a>;

pub struct Recorder<'a> {
    pub(super) places: Places<'a>,
    ask: Ask<'a>,
    /// `stage` itself, and what it puts between the build and its tools.
    helpers: Vec<PathBuf>,
    /// Each with its answer at the time when it was first asked.
    answers: BTreeMap<Question, String>,
    /// The spellings that have been looked at, and those that have been read.
    seen: [HashSet<OsString>; 2],
    /// What the build has written of the host. That is recorded as the build leaves it.
    written: HashSet<PathBuf>,
    /// Each file of the host's ROCm that was read, and by whom.
    leaks: BTreeMap<PathBuf, String>,
    /// The first path that led to another file in the copy of a source than in its checkout.
    misled: Option<Error>,
    /// While this is set, it gets each path that is read, those in the component's folder too.
    pub opened: Option<BTreeSet<PathBuf>>,
    /// While this is set, it gets each path that is used in the sources' copies, and whether it is written.
    pub in_sources: Option<BTreeMap<PathBuf, bool>>,
    /// Why the record is not the whole story.
    pub gap: Option<String>,
}

impl<'a> Recorder<'a> {
    pub fn new(places: Places<'a>, ask: Ask<'a>, helpers: Vec<PathBuf>) -> Self {
        let (answers, seen, written, leaks, misled, opened, in_sources, gap) = Default::default();
        Self {
            places,
            ask,
            helpers,
            answers,
            seen,
            written,
            leaks,
            misled,
            opened,
            in_sources,
            gap,
        }
    }

    pub fn add(&mut self, question: Question) {
        self.answers.entry(question).or_insert_with_key(&self.ask);
    }

    /// Goes on from the record of earlier builds in the same folder.
    pub fn resume(&mut self, earlier: Reads, gap: Option<String>) {
        earlier.0.into_iter().for_each(|(question, _)| self.add(question));
        self.gap = gap;
    }

    /// If an answer has changed meanwhile, the build may have seen either, so the record fits no host.
    pub fn finish(&self) -> Reads {
        let is_implied = |question: &Question| matches!(question, Question::Look(path) if self.answers.contains_key(&Question::Read(path.clone())));
        let kept: Vec<_> =
            self.answers.iter().filter(|(question, _)| !is_implied(question)).collect();
        let (ask, written) = (&self.ask, &self.written);
        Reads(kept.par_iter().map(|(question, first)| {
            let is_own = matches!(question, Question::Look(path) | Question::Read(path) if written.contains(path));
            let last = ask(question);
            ((*question).clone(), if is_own || last == **first { last } else { UNSTEADY.into() })
        }).collect::<Vec<_>>())
    }

    /// The files of the host that the build has written and left there, sorted.
    pub fn left_on_host(&self) -> BTreeSet<&Path> {
        let written = self.written.iter().map(PathBuf::as_path);
        written.filter(|path| path.is_file() || path.is_symlink()).collect()
    }

    /// What the build looked for in its sources, and neither found nor made. Sorted.
    pub fn sought_in_vain(&self) -> Vec<String> {
        let sources = self.places.workspace.join("source");
        let unmade = self.in_sources.iter().flatten().filter(|(path, is_written)| {
            !**is_written && sources.join(path).symlink_metadata().is_err()
        });
        Vec::from_iter(BTreeSet::from_iter(unmade.map(|(path, _)| show(path))))
    }

    fn note_in_sources(&mut self, path: &Path, access: Access) {
        if let Some(used) = &mut self.in_sources
            && let Ok(inner) = path.strip_prefix(self.places.workspace.join("source"))
            && let Some(inner) = paths::confine(inner)
        {
            *used.entry(inner).or_default() |= access == Access::Write;
        }
    }

    /// What the build has done that no build may.
    pub fn fault(&self) -> Option<Error> {
        self.host_rocm().or_else(|| self.misled.clone())
    }

    fn host_rocm(&self) -> Option<Error> {
        let told =
            self.leaks.iter().map(|(file, reader)| format!("{}, read by {reader}", show(file)));
        let mut lines: Vec<String> = told.take(LEAKS_SHOWN).collect();
        let more = self.leaks.len() - lines.len();
        lines.extend((more > 0).then(|| format!("and {}", plural(more, "more file"))));
        (!lines.is_empty()).then(|| {
            Error::fault(format!("it read the host's ROCm\n{}", lines.join("\n")))
                .help("add the component that has it to `needs`, and point the project there; @NEEDS@ is their prefix")
        })
    }

    /// `path` is of the host. `reader` says who used it.
    pub(super) fn note(&mut self, path: &Path, access: Access, reader: impl FnOnce() -> String) {
        let Some(question) = self.places.question(path, access) else { return };
        if let Question::Read(path) = &question
            && let Some(file) = self.places.rocm_file(path)
        {
            self.leaks.entry(file).or_insert_with(reader);
        }
        self.add(question);
    }

    fn is_helper(&self, program: &Path) -> bool {
        self.helpers.iter().any(|helper| helper == program)
            || LAUNCHERS.contains(&paths::name(program))
    }

    /// The calling program, and the file of the project that it works on.
    fn describe(&self, call: &Call) -> String {
        let words = call.command_line();
        let sources = self.places.workspace.join("source");
        let mut own = words.iter().map(Path::new).filter(|word| word.is_file());
        let subject = own.find_map(|word| word.strip_prefix(&sources).ok());
        let subject = subject.map(|path| format!(" for {}", show(path)));
        show(paths::name(&call.program())) + &subject.unwrap_or_default()
    }

    /// `is_helper` takes a system call, so it is asked last.
    fn use_path(
        &mut self,
        call: &Call,
        path: &Path,
        access: Access,
        is_helper: impl Fn(&Self) -> bool,
    ) {
        if access == Access::Read
            && self.opened.is_some()
            && !places::is_ignored(path)
            && !is_helper(self)
        {
            self.opened.get_or_insert_default().insert(path.into());
        }
        let kind = usize::from(access == Access::Read);
        if self.seen[kind].contains(path.as_os_str()) {
            return;
        }
        if let Some(question) = self.places.sought_on_path(path, access) {
            return self.add(question);
        }
        let Some(path) = self.places.on_host(path) else {
            self.misled = self.misled.take().or_else(|| self.places.check_copy(path).err());
            return;
        };
        if !self.seen[kind].contains(path.as_os_str()) && !is_helper(self) {
            let reader = if access == Access::Read { self.describe(call) } else { String::new() };
            self.note(&path, access, || reader);
            self.seen[kind].insert(path.into());
        }
    }

    /// Returns whether the build may write there.
    fn write(&mut self, call: &Call, path: &Path) -> bool {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return true };
        // Making or removing a link does nothing to what it leads to.
        let Some(path) = self.places.on_host(folder).map(|folder| folder.join(name)) else {
            return true;
        };
        if places::is_ignored(&path) || path.is_dir() || self.is_helper(&call.program()) {
            return true;
        }
        let real = files::real_path(&path).unwrap_or_else(|_| path.clone());
        // What it had read there before is an input like any other.
        if self.answers.get(&Question::Read(path.clone())).is_none_or(|answer| answer == ABSENT) {
            self.written.insert(path);
        }
        !real.starts_with(&self.places.store) || real.starts_with(self.places.workspace)
    }
}

/// The program of a script's `#!` line, which the kernel opens with no call of the build's.
pub fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    files::open(script).ok()?.0.take(FIRST_LINE_LIMIT).read_to_end(&mut start).ok()?;
    let name =
        start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(paths::from_bytes(name).to_owned()).filter(|path| path.is_absolute())
}

impl Observer for Recorder<'_> {
    fn access(&mut self, call: &Call, path: &Path, access: Access) -> bool {
        self.note_in_sources(path, access);
        if access == Access::Write {
            return self.write(call, path);
        }
        self.use_path(call, path, access, |this| this.is_helper(&call.program()));
        true
    }

    fn exec(&mut self, call: &Call, program: &Path, words: &[OsString]) {
        // As with `-march=native`: the compiler asks the processor itself.
        if words.iter().any(|word| word.as_encoded_bytes().ends_with(b"=native")) {
            self.add(Question::Processor);
        }
        let chain = std::iter::successors(Some(program.to_owned()), |script| interpreter(script));
        for program in chain.take(5) {
            let real = program.canonicalize().unwrap_or_else(|_| program.clone());
            self.use_path(call, &program, Access::Read, |this| this.is_helper(&real));
        }
    }

    fn miss(&mut self, call: &Call, cause: &str) {
        let program = call.program();
        if self.gap.is_none() && !self.is_helper(&program) {
            self.gap = Some(format!("{} {cause}", show(program)));
        }
    }
}
