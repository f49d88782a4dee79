//! Each file of a real tree is deleted in turn, with no manifest to give it away. Whenever that
//! breaks one of the three programs of `programs/`, `verify` or `smoke` must name the file.
//!
//! A few files are sampled. `STAGE_TEST_DELETIONS` is another number of them, or `all`, and
//! `STAGE_TEST_TREE` another tree than `debian-5.2`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The quickest first.
const PROGRAMS: [&str; 3] = ["hiprtc", "hipcc", "cmake"];
const SAMPLE_SIZE: usize = 8;

/// What a program asked the kernel about, by real paths.
#[derive(Default)]
struct Trace {
    /// With each link on the way.
    touched: BTreeSet<PathBuf>,
    listed: BTreeSet<PathBuf>,
}

impl Trace {
    fn touch(&mut self, path: &Path) {
        for step in path.ancestors() {
            let folder = step.parent().and_then(|folder| folder.canonicalize().ok());
            let Some((folder, name)) = folder.zip(step.file_name()) else { continue };
            if self.touched.insert(folder.join(name))
                && let Ok(target) = step.read_link()
            {
                self.touch(&folder.join(target));
            }
        }
    }
}

struct Experiment {
    s: Sandbox,
}

impl Experiment {
    fn new(tree: &Path) -> Self {
        let s = Sandbox::new();
        s.script("cp -a \"$0/.\" t; rm -rf t/share/stage").arg(tree).ok();
        Self { s }
    }

    fn command(&self, wrapper: &str, program: &str) -> Cmd {
        let script =
            format!("rm -rf out; mkdir out; . <(stage env t); cd out; {wrapper} \"$0\" {program}");
        self.s.script(&script).arg(format!("{REPOSITORY}/tests/e2e/inspect/programs/run.sh"))
    }

    fn trace(&self, program: &str) -> Trace {
        self.command("strace -fqqz --seccomp-bpf -e trace=%file -o ../calls", program).ok();
        let (calls, mut trace) = (self.s.read("calls"), Trace::default());
        for call in calls.lines() {
            let path = Path::new(call.split('"').nth(1).unwrap_or(""));
            if path.starts_with(self.s.path("t")) {
                trace.touch(path);
                trace
                    .listed
                    .extend(path.canonicalize().ok().filter(|_| call.contains("O_DIRECTORY")));
            }
        }
        trace
    }

    fn without<T>(&self, files: &[PathBuf], work: impl FnOnce() -> T) -> T {
        let aside = |index: usize| self.s.path(format!("home/{index}"));
        let numbered = || files.iter().enumerate();
        numbered().for_each(|(index, file)| fs_err::rename(file, aside(index)).unwrap());
        let result = work();
        numbered().for_each(|(index, file)| fs_err::rename(aside(index), file).unwrap());
        result
    }

    /// Those of `files` that one of `programs` cannot do without. If all can go at once, each can.
    fn needed(&self, files: &[PathBuf], programs: &[&str]) -> Vec<PathBuf> {
        let fails = |program: &&str| self.command("", program).run().code != Some(0);
        if files.is_empty() || !self.without(files, || programs.iter().any(fails)) {
            return Vec::new();
        }
        if files.len() == 1 {
            return files.into();
        }
        let halves = files.chunks(files.len().div_ceil(2));
        halves.flat_map(|half| self.needed(half, programs)).collect()
    }

    /// The errors and warnings of a command.
    fn complaints(&self, command: &str) -> Vec<String> {
        let report = self.s.stage(command).words("t --format json").run().json();
        let findings = report["findings"].as_array().unwrap().iter();
        let loud = findings.filter(|finding| finding["severity"] != "note");
        loud.map(|finding| finding["message"].as_str().unwrap().into()).collect()
    }

    /// Whether a complaint that was not there `before` names the file, once that is gone.
    fn names(&self, command: &str, before: &[String], file: &PathBuf) -> bool {
        let name = file.file_name().unwrap().to_str().unwrap();
        // Of an export's file for one configuration, the tree holds only a glob.
        // A linker names an archive by its flag.
        let glob = name.rsplit_once('-').map(|(export, _)| format!("{export}-*.cmake"));
        let linked = name.strip_prefix("lib").and_then(|own| own.strip_suffix(".a"));
        let others = [glob, linked.map(|stem| format!("-l{stem}"))];
        let is_name = |word: &str| word == name || others.iter().flatten().any(|own| own == word);
        let after = self.without(std::slice::from_ref(file), || self.complaints(command));
        let new = after.iter().filter(|text| !before.contains(text));
        // A program that signs its message does not name itself as missing.
        let new: Vec<String> =
            new.map(|text| text.replace(&format!("{name}: error"), "")).collect();
        let mut words = new.iter().flat_map(|text| text.split(|c| " \n/,:'\"()<>".contains(c)));
        words.any(is_name)
    }
}

#[test]
fn a_deleted_file_that_breaks_a_program_is_named() {
    let tree = std::env::var_os("STAGE_TEST_TREE").map_or_else(|| built("debian-5.2"), Into::into);
    let sample_size = match std::env::var("STAGE_TEST_DELETIONS").as_deref() {
        Ok("all") => None,
        Ok(number) => Some(number.parse().expect("STAGE_TEST_DELETIONS is a number, or `all`")),
        Err(_) => Some(SAMPLE_SIZE),
    };
    let experiment = Experiment::new(&tree);
    let traces = PROGRAMS.map(|program| (program, experiment.trace(program)));
    let users = |file: &PathBuf| -> Vec<&str> {
        let own = traces.iter().filter(|(_, trace)| trace.touched.contains(file));
        own.map(|(program, _)| *program).collect()
    };
    let is_listed =
        |file: &Path| traces.iter().any(|(_, own)| own.listed.contains(file.parent().unwrap()));

    let listing = experiment.s.sh("find \"$PWD/t\" ! -type d | sort").stdout;
    let (mut seen, mut unseen): (Vec<_>, Vec<_>) = (listing.lines().map(PathBuf::from))
        .partition(|file| !users(file).is_empty() || is_listed(file));
    println!("{} files, of which the programs see {}", seen.len() + unseen.len(), seen.len());
    if let Some(size) = sample_size {
        seen.retain(|file| !users(file).is_empty());
        fastrand::Rng::with_seed(1).shuffle(&mut seen);
        seen.truncate(size);
        unseen.clear();
    }

    // `verify` is far quicker than a build, and what it names needs no further trial.
    let before = experiment.complaints("verify");
    let (by_verify, unnamed): (Vec<_>, Vec<_>) =
        seen.into_iter().partition(|file| experiment.names("verify", &before, file));
    println!("verify names {}", by_verify.len());
    let mut needed = Vec::new();
    for file in unnamed {
        match &users(&file)[..] {
            [] => unseen.push(file),
            programs => needed.extend(experiment.needed(std::slice::from_ref(&file), programs)),
        }
    }
    needed.extend(experiment.needed(&unseen, &PROGRAMS));
    println!("{} others break a program: {needed:#?}", needed.len());

    let before = experiment.complaints("smoke");
    let (by_smoke, missed): (Vec<_>, Vec<_>) =
        needed.into_iter().partition(|file| experiment.names("smoke", &before, file));
    println!("smoke names {}", by_smoke.len());
    assert!(missed.is_empty(), "neither names {missed:#?}");
    assert!(by_verify.len() + by_smoke.len() > 0, "no deletion was noticed");
}

#[test]
fn a_header_that_only_cmakes_define_reaches_is_named() {
    let s = Sandbox::new();
    s.script("cp -a \"$0\" t").arg(built("debian-5.2")).ok();
    s.sh("echo 'set(defines USE_PROF_API=1)' >> t/lib/cmake/hip/hip-targets.cmake
          rm t/include/hip/amd_detail/hip_prof_str.h");
    s.stage("smoke t").exits(1).stdout_has("the tree lacks hip/amd_detail/hip_prof_str.h");
}
