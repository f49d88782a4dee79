//! What the failures of one run share, and the parts that every bundle of a test has.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::blame::{self, OUT_OF_TIME};
use super::comgr::{Comgr, Repeated};
use super::commands;
use super::compiles::{self, Kept};
use super::description::{self, Description, Release};
use super::recording::Action;
use super::repro::SYSTEM;
use crate::format::json::{self, Format};
use crate::format::listing::Content;
use crate::model::compile::{self, Compile, Failure, HEADERS, HEADERS_FOLDER, STEPS_FOLDER};
use crate::model::environment::variables::{Changes, DUMP_LOG};
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::rocm::gpus::Gpus;
use crate::model::rocm::selection;
use crate::report::bundle::{Bundle, TreeFiles};
use crate::report::cause;
use crate::report::verdict::Verdict;
use crate::runner::run::home::Home;
use crate::runner::virtual_gpu::VirtualGpu;
use crate::sys::environment::{self, Variables};
use crate::sys::process::{Ending, Invocation};
use crate::sys::scratch::Scratch;
use crate::sys::{Result, files, paths};

const STEP_LIMIT: Duration = Duration::from_secs(60);

pub struct Scene {
    pub components: Vec<Release>,
    tree: PathBuf,
    tree_files: Arc<TreeFiles>,
    gpus: Vec<String>,
    home: Home,
    /// The whole environment of what failed, but for the watch's variables.
    variables: Variables,
}

/// A time by the clock that dates files, which is coarser than the system's.
#[derive(Clone, Copy)]
pub struct Moment(i64, i64);

impl Moment {
    pub fn now() -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Self(now.tv_sec, now.tv_nsec)
    }

    /// Whether a file was made or changed from this moment on.
    pub fn precedes(self, file: &Path) -> bool {
        file.symlink_metadata().is_ok_and(|own| (own.ctime(), own.ctime_nsec()) >= (self.0, self.1))
    }
}

/// Adds what has been left in a temporary folder since `began`.
pub fn add_temporary(bundle: &mut Bundle, folder: &Path, began: Moment) -> Result<()> {
    // A comgr that ends its process leaves its own device libraries.
    let is_comgrs = |path: &Path| {
        let mut parts = path.iter().map(|part| part.as_encoded_bytes());
        parts.next().is_some_and(|top| top.starts_with(b"comgr-")) && parts.next() == Some(b"rocm")
    };
    bundle.add_files(STEPS_FOLDER, folder, |path| {
        !is_comgrs(path) && began.precedes(&folder.join(path))
    })
}

/// The virtual GPUs, or else the machine's.
pub fn gpus(host: &Host, virtual_gpus: &[VirtualGpu]) -> Vec<String> {
    match virtual_gpus {
        [] => selection::targets(&environment::all(), Gpus::of(host, None).present()),
        all => all.iter().map(|gpu| format!("{gpu} (virtual)")).collect(),
    }
}

impl Scene {
    pub fn new(tree: &Path, gpus: Vec<String>, home: &Home, variables: Variables) -> Self {
        // A tree with a damaged manifest still has failures to report.
        let manifest = Manifest::read(tree).ok().flatten().unwrap_or_default();
        let components = manifest.components.iter().map(Release::from).collect();
        let files = manifest.files.into_iter().filter_map(|entry| match entry.content {
            Content::File { sha256, .. } => Some((sha256, entry.path)),
            _ => None,
        });
        let (tree_files, home) = (Arc::new(files.collect()), home.clone());
        Self { components, tree: tree.into(), tree_files, gpus, home, variables }
    }

    /// Adds the compiles, the stacks and the report. Call it first, so that they have room.
    pub fn add(
        &self,
        bundle: &mut Bundle,
        title: &str,
        verdict: &Verdict,
        actions: &[Action],
    ) -> Result<Description> {
        let verdict = &mut verdict.clone();
        blame::name_cause(verdict, actions)?;
        bundle.keep_out(&self.variables, self.tree_files.clone());
        compiles::keep_out(bundle, actions);
        bundle.learn_from(verdict.output.as_bytes())?;
        let mut kept = compiles::add(bundle, &self.tree, actions)?;
        let mut scripts = Vec::new();
        for (number, one) in kept.iter_mut().enumerate() {
            compiles::add_search_options(one, &self.tree, &self.variables);
            match self.complete(bundle, number, one, verdict) {
                Ok(script) => scripts.extend(script),
                Err(error) => {
                    bundle.leave_out(format!("a compile's commands ({})", error.message()))
                }
            }
            if let Some(failure) = one.compile.failure.as_mut().filter(|own| own.cause.is_none()) {
                failure.cause = blame::ending_in(one.last, verdict);
            }
        }
        let stacks = bundle.masked(&verdict.stacks_text());
        if !stacks.is_empty() {
            bundle.add_text("stacks.txt", &stacks)?;
        }

        let compiles: Vec<Compile> = kept.into_iter().map(|one| one.compile).collect();
        let linux = rustix::system::uname();
        let (stage, linux) = (env!("CARGO_PKG_VERSION"), linux.release().to_string_lossy());
        let description = Description {
            version: Format,
            title: title.into(),
            detail: verdict.detail.clone(),
            cause: verdict.cause.clone(),
            gpus: self.gpus.clone(),
            system: format!("stage {stage}, Linux {linux}"),
            components: self.components.clone(),
            compiles,
        };
        // Markup and cuts would hide a secret from the bundle's own search for it.
        let description = bundle.masked_value(&description)?;
        let (output, commands) = (bundle.masked(&verdict.output), scripts.first());
        bundle.add_text(description::FILE, json::pretty(&description))?;
        let commands = bundle.masked(commands.map_or("", |script| script));
        bundle.add_text(description::REPORT, description.markdown(&output, &stacks, &commands))?;
        Ok(description)
    }

    /// Adds the headers that a compile read. One that failed is then repeated from the bundle's files,
    /// which shows whether those are enough, and comgr's flags. Returns its script.
    fn complete(
        &self,
        bundle: &mut Bundle,
        number: usize,
        kept: &mut Kept<'_>,
        verdict: &Verdict,
    ) -> Result<Option<String>> {
        // Its repeat may never end.
        if blame::was_cut_off(kept.last, verdict) {
            if let Some(failure) = &mut kept.compile.failure {
                failure.cause = blame::is_hanging(kept.last, verdict).then(|| OUT_OF_TIME.into());
            }
            bundle.leave_out(format!(
                "the headers and commands of compile {} (it was cut off)",
                number + 1
            ));
            return Ok(None);
        }
        let (scratch, folder) = (Scratch::temporary()?, std::path::absolute(bundle.folder())?);
        // By this name the machine's own headers can be told from all others in the log.
        let headers = scratch.join("root");
        files::replace_link(&headers, "/".as_ref())?;
        let run = |command: &Invocation, changes: &Changes| {
            command.clone().variables(changes.applied_to(self.variables.clone())).run(STEP_LIMIT)
        };
        let comgr = Comgr {
            library: &kept.last.comgr,
            probe: &self.home.probe()?,
            tree: &self.tree,
            headers: &headers,
            bundle: &folder,
            number,
            work: &scratch.join("listing"),
            run: &run,
        };
        add_headers(bundle, &comgr, &mut kept.compile)?;
        let compile = bundle.masked_value(&kept.compile)?;
        let Some(own) = compile.failure.clone() else { return Ok(None) };
        let (headers, work) = (folder.join(HEADERS_FOLDER), scratch.join("work"));
        let comgr = Comgr { headers: &headers, work: &work, ..comgr };
        let repeated = comgr.repeat(&compile)?;
        if repeated.logs.len() == compile.steps.len() {
            confirm(kept, own, &repeated, verdict);
        }
        let log = repeated.logs.concat();
        bundle.append(DUMP_LOG, &format!("Failed compile {}, done again:\n{log}\n", number + 1))?;

        let bitcode = add_bitcode(bundle, &comgr, &compile)?;
        let script = commands::script(&comgr, &compile, &repeated.logs, bitcode.as_deref());
        let name =
            if number == 0 { "commands.sh".into() } else { format!("commands-{}.sh", number + 1) };
        bundle.add_script_as(&name, &script)?;
        Ok(Some(script.text().into()))
    }
}

/// Notes whether a repeat failed as the run did. The cause is always a line of the run's.
fn confirm(kept: &mut Kept<'_>, own: Failure, repeated: &Repeated, verdict: &Verdict) {
    let compile = &mut kept.compile;
    if own.cause.is_some() {
        compile.unconfirmed = !repeated.shows(&own);
        return;
    }
    // comgr prints some errors itself, and a process that ends in it gets no log.
    let mut printed = cause::all(&verdict.output)
        .map(|line| Failure { action: own.action.clone(), cause: Some(line) });
    let has_ended_alike = match (repeated.ending, blame::crash_in(kept.last, verdict)) {
        (Ending::Signalled(again), Some(signal)) => again == signal,
        (Ending::Exited(_), None) => repeated.failure.is_some(),
        _ => false,
    };
    if let Some(failure) = printed.find(|failure| repeated.shows(failure)) {
        (compile.failure, compile.unconfirmed) = (Some(failure), false);
    } else if has_ended_alike {
        (compile.when_repeated, compile.unconfirmed) = (repeated.failure.clone(), false);
    }
}

/// Adds what a compile read on this machine, but for the headers of the tree and of the system.
fn add_headers(bundle: &mut Bundle, comgr: &Comgr<'_>, compile: &mut Compile) -> Result<()> {
    let mut named = Vec::new();
    for step in &compile.steps {
        compile::map_paths(&[&step.options[..], &step.appended].concat(), |path| {
            named.extend(path.strip_prefix(HEADERS).map(PathBuf::from));
            path.into()
        });
    }
    if named.is_empty() && compile.failure.is_none() {
        return Ok(());
    }
    let is_anywhere = |real: PathBuf| {
        real.starts_with(comgr.tree) || SYSTEM.iter().any(|folder| real.starts_with(folder))
    };
    for (index, step) in compile.steps.iter_mut().enumerate() {
        for file in BTreeSet::from_iter(comgr.files_read(index, step)?) {
            if let Ok(inner) = file.strip_prefix(comgr.headers) {
                named.push(Path::new("/").join(inner));
            } else if file.is_absolute()
                && !file.starts_with(comgr.work)
                && !file.canonicalize().map_or(true, is_anywhere)
            {
                step.absolute_headers.push(file.to_string_lossy().into());
                named.push(file);
            }
        }
    }
    for file in BTreeSet::from_iter(named) {
        let Some(inner) = file.strip_prefix("/").ok().and_then(paths::confine) else { continue };
        bundle.add_file(&Path::new(HEADERS_FOLDER).join(&inner), &file)?;
        compile.headers.extend(file.is_file().then(|| inner.to_string_lossy().into()));
        // The way to `a/../b.h` leads through `a`, which an archive keeps only with a file in it.
        for way in file.ancestors().filter(|way| way.ends_with("..")).filter_map(Path::parent) {
            let inner = way.strip_prefix("/").ok().and_then(paths::confine).unwrap_or_default();
            let mark = Path::new(HEADERS_FOLDER).join(inner).join("stage-keeps-this-folder");
            if !bundle.folder().join(&mark).exists() {
                bundle.add_text(mark, "")?;
            }
        }
    }
    Ok(())
}

/// The place in the bundle of what the last step gave the backend, if it came that far.
fn add_bitcode(
    bundle: &mut Bundle,
    comgr: &Comgr<'_>,
    compile: &Compile,
) -> Result<Option<PathBuf>> {
    let Some((index, step)) = compile.steps.iter().enumerate().next_back() else { return Ok(None) };
    let folder = compile::step_folder(comgr.number, index);
    if let Some(input) = step.bitcode() {
        return Ok(input.place().map(|place| folder.join(place)));
    }
    let (Some(made), place) = (comgr.bitcode(index, step)?, folder.join("output/module.bc")) else {
        return Ok(None);
    };
    bundle.add_file(&place, &made)?;
    Ok(Some(place))
}
