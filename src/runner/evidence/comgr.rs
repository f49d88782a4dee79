//! A bundle's compile, done again by a comgr in the probe. It needs no GPU.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::blame::OUT_OF_TIME;
use crate::model::compile::{self, Compile, FACTS, Failure, Input, Produced, Step};
use crate::model::environment::variables::{CACHE_SWITCH, Changes, LOG_FILE};
use crate::report::cause;
use crate::runner::probe::{self, Place};
use crate::sys::paths::{self, show};
use crate::sys::process::{Ending, Finished, Invocation};
use crate::sys::{Error, Result, files};

const APPENDED: &str = "AMD_COMGR_DRIVER_OPTIONS_APPEND";
/// Makes clang list the headers that it reads.
pub const LIST_HEADERS: &str = "-H";
/// The rule for make also has what `__has_include` found. `-H` tells even if the compiler crashes.
const LIST_FILES: &str = "-H -disable-llvm-passes -MG -sys-header-deps -MT all -dependency-file";
const SAVE_TEMPS: &str = "AMD_COMGR_SAVE_TEMPS";
const VERBOSE: &str = "AMD_COMGR_EMIT_VERBOSE_LOGS";

/// clang's variables that name folders of headers. A bundle has them as options.
pub const SEARCH_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

/// The files in what clang printed for [`LIST_HEADERS`].
pub fn listed_headers(output: &str) -> impl Iterator<Item = &Path> {
    let listed = output.lines().filter(|line| line.starts_with('.'));
    listed.filter_map(|line| line.trim_start_matches('.').strip_prefix(' ')).map(Path::new)
}

pub struct Comgr<'a> {
    pub library: &'a Path,
    pub probe: &'a Path,
    /// What [`compile::PREFIX`] and [`compile::HEADERS`] stand for.
    pub tree: &'a Path,
    pub headers: &'a Path,
    pub bundle: &'a Path,
    /// The compile's place among those of the bundle.
    pub number: usize,
    /// All is written below this.
    pub work: &'a Path,
    pub run: &'a dyn Fn(&Invocation, &Changes) -> Result<Finished>,
}

pub struct Repeated {
    /// comgr's verbose log of each step that was started.
    pub logs: Vec<String>,
    pub failure: Option<Failure>,
    /// Of the last step's process.
    pub ending: Ending,
}

impl Repeated {
    /// Whether it failed as `earlier` did. Its log has both what comgr printed and what comgr gave
    /// the program, so the earlier cause need not be its first error.
    pub fn shows(&self, earlier: &Failure) -> bool {
        let Some(now) = self.failure.as_ref().filter(|now| now.action == earlier.action) else {
            return false;
        };
        let Some(earlier) = &earlier.cause else { return now.cause.is_none() };
        let errors = self.logs.last().into_iter().flat_map(|log| cause::all(log));
        errors.chain(now.cause.clone()).any(|error| cause::is_same(&error, earlier))
    }
}

impl Comgr<'_> {
    pub fn repeat(&self, compile: &Compile) -> Result<Repeated> {
        let mut logs = Vec::new();
        for (index, step) in compile.steps.iter().enumerate() {
            let (Finished { output, ending, .. }, failure) =
                self.act(index, step, &self.folder(index))?;
            logs.push(output);
            if failure.is_some() {
                return Ok(Repeated { logs, failure, ending });
            }
        }
        Ok(Repeated { logs, failure: None, ending: Ending::Exited(0) })
    }

    /// The files that a step's source reads or asks for. The step stops before the backend, which
    /// may end the process. Call it for each step in turn.
    pub fn files_read(&self, index: usize, step: &Step) -> Result<Vec<PathBuf>> {
        let (mut step, folder) = (step.clone(), self.folder(index));
        let rule = folder.join("read.d");
        if step.reads_source() {
            step.action = FACTS.to_bitcode.get(&step.action).unwrap_or(&step.action).clone();
            for word in LIST_FILES.split(' ').chain([&*rule.to_string_lossy()]) {
                step.options.extend(["-Xclang".into(), word.into()]);
            }
        } else if step.action != "add-precompiled-headers" {
            return Ok(Vec::new());
        }
        let (Finished { output: log, ending, .. }, _) = self.act(index, &step, &folder)?;
        if let Ending::TimedOut(_) = ending {
            return Err(Error::new(format!("the search for its headers {ending}")));
        }
        let rule = files::optional(files::read_text(&rule, 8 * files::MEGABYTE))?;
        let rule = rule.unwrap_or_default().replace("\\ ", "\0").replace("\\#", "#");
        let asked = rule.split_whitespace().map(|word| word.replace('\0', " ").replace("$$", "$"));
        let listed = listed_headers(&log).map(PathBuf::from);
        Ok(listed.chain(asked.map(PathBuf::from)).collect())
    }

    /// After [`Self::repeat`]: the bitcode that a step gave the backend, if it came that far.
    pub fn bitcode(&self, index: usize, step: &Step) -> Result<Option<PathBuf>> {
        if let Some(input) = step.bitcode() {
            return self.file(index, input).map(Some);
        }
        let Some(action) = FACTS.to_bitcode.get(&step.action) else { return Ok(None) };
        let folder = self.work.join("bitcode");
        self.act(index, &Step { action: action.clone(), ..step.clone() }, &folder)?;
        Ok(Some(self.result(&folder, "bc", 0)?).filter(|file| file.exists()))
    }

    /// Where comgr makes a folder for each action.
    pub fn temporary(&self) -> PathBuf {
        self.work.join("tmp")
    }

    fn folder(&self, step: usize) -> PathBuf {
        self.work.join(format!("step-{step}"))
    }

    fn act(&self, index: usize, step: &Step, folder: &Path) -> Result<(Finished, Option<Failure>)> {
        fs_err::create_dir_all(folder)?;
        fs_err::create_dir_all(self.temporary())?;
        let mut changes = Changes::default();
        changes.set("TMPDIR", self.temporary());
        changes.set(CACHE_SWITCH, "0");
        changes.set(LOG_FILE, "stderr");
        changes.set(VERBOSE, "1");
        changes.unset(SAVE_TEMPS);
        for name in SEARCH_VARIABLES {
            changes.unset(name);
        }
        let appended = (!step.appended.is_empty()).then(|| self.expand(&step.appended));
        changes.0.insert(APPENDED.into(), appended.map(|words| words.join(" ".as_ref())));

        let finished = (self.run)(&self.command(index, step)?.folder(folder), &changes)?;
        let has_failed = match probe::outcome(&finished) {
            Ok(_) | Err(probe::Failure { place: Some(Place::Exiting), .. }) => false,
            Err(failure)
                if failure.place == Some(Place::Function("amd_comgr_do_action".into())) =>
            {
                true
            }
            Err(probe::Failure { cause, output, .. }) => {
                return Err(Error::new(format!("{}: {cause}\n{output}", show(self.library))));
            }
        };
        // A header goes by the name that it had where the compile failed.
        let said = finished.output.replace(&*self.headers.to_string_lossy(), "");
        let cause = || match finished.ending {
            Ending::TimedOut(_) => Some(OUT_OF_TIME.into()),
            Ending::Exited(1) => cause::likely(&said),
            other => cause::likely(&said).or_else(|| Some(format!("comgr {other}"))),
        };
        let failure = has_failed.then(|| Failure { action: step.action.clone(), cause: cause() });
        Ok((finished, failure))
    }

    fn command(&self, index: usize, step: &Step) -> Result<Invocation> {
        let numbers = compile::numbers(self.library);
        let action = numbers.actions.number(&step.action);
        let action = action.filter(|_| !FACTS.unrepeatable.contains(&step.action));
        let action = action.ok_or_else(|| self.unknown("action", &step.action))?;
        let language = numbers.languages.number(&step.language);
        let language = language.ok_or_else(|| self.unknown("language", &step.language))?;
        let mut options = self.expand(&step.options);
        for header in &step.absolute_headers {
            let copy = header.strip_prefix('/').filter(|_| !header.contains(';'));
            let copy = copy.and_then(|inner| paths::confine(inner.as_ref()));
            let copy = self.headers.join(copy.ok_or_else(|| self.unknown("header", header))?);
            let pair = format!("{header};{}", copy.display());
            options.extend(["-Xclang", "-remap-file", "-Xclang", &pair].map(OsString::from));
        }
        let mut command = (Invocation::new(self.probe).arg("action").arg(self.library))
            .args([action.to_string(), language.to_string(), step.isa.clone()])
            .args([usize::from(step.device_libraries), options.len()].map(|n| n.to_string()))
            .args(options);
        for input in &step.inputs {
            let kind = self.kind(&input.kind)?.to_string();
            command = command.arg(kind).arg(&input.name).arg(self.file(index, input)?);
        }
        Ok(command)
    }

    fn expand(&self, options: &[String]) -> Vec<OsString> {
        let places = [(compile::PREFIX, self.tree.into()), (compile::HEADERS, self.headers.into())];
        options.iter().map(|option| paths::fill(option, &places)).collect()
    }

    fn file(&self, step: usize, input: &Input) -> Result<PathBuf> {
        let file = match (input.from, &input.in_tree, input.place()) {
            (Some(Produced { step, index }), ..) => {
                self.result(&self.folder(step), &input.kind, index)?
            }
            (None, Some(path), _) => self.tree.join(path),
            (None, None, Some(place)) => {
                self.bundle.join(compile::step_folder(self.number, step)).join(place)
            }
            (None, None, None) => return Err(self.unknown("input", &input.name)),
        };
        files::open(&file)
            .map_err(|error| error.context(format!("the input {}", show(&input.name))))?;
        Ok(file)
    }

    /// As `probe_action.h` names it.
    fn result(&self, folder: &Path, kind: &str, index: usize) -> Result<PathBuf> {
        Ok(folder.join(format!("result-{:02}-{index:03}", self.kind(kind)?)))
    }

    fn kind(&self, name: &str) -> Result<u64> {
        FACTS.kinds.number(name).ok_or_else(|| self.unknown("kind of data", name))
    }

    fn unknown(&self, what: &str, name: &str) -> Error {
        let (library, name) = (show(self.library), show(name));
        Error::new(format!("{library} cannot repeat the compile, for its {what} `{name}`"))
    }
}
