//! A program's run on the virtual GPUs, and what it showed.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use foldhash::HashSet;

use super::driver::{Attachment, Driver};
use super::fat_binaries::FileResult;
use super::hip::{Answer, Hip};
use super::journal::{Call, Journal, Purpose, RecordedProcess, UnknownRequest};
use super::topics::{COMPILE, DEVICES, GPU_CODE};
use super::{modules, real_gpus};
use crate::format::prose::{plural, some_of};
use crate::model::elf::Image;
use crate::model::environment::variables::Changes;
use crate::report::{self, Finding, Severity};
use crate::runner::probe::Failure;
use crate::sys::environment::Variables;
use crate::sys::paths::show;
use crate::sys::{Result, files, grouped, process};

/// Every report of a run on a virtual GPU says this.
pub const NOT_EXECUTED: &str = "kernels were not executed";
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// One child and its descendants on the virtual GPUs.
pub struct Session<'a> {
    driver: &'a Driver,
    attachment: Attachment,
    variables: Variables,
}

#[derive(Debug, Default)]
pub struct Rehearsal {
    /// The program's own kernels that reached a queue, sorted and each once.
    pub kernels: Vec<String>,
    /// Whether any process opened the driver.
    pub has_started: bool,
    /// The stand-in ended a process at this request, so what that would have done is not known.
    pub unknown_request: Option<UnknownRequest>,
    pub findings: Vec<Finding>,
}

impl Rehearsal {
    pub fn summary(&self) -> String {
        let what = match (&self.unknown_request, &self.kernels[..]) {
            (Some(request), _) => format!("skipped: {request}"),
            (None, []) if !self.has_started => "no process started the runtime".into(),
            (None, []) => "no kernel reached the queue".into(),
            (None, kernels) => format!(
                "{} reached the queue: {}",
                plural(kernels.len(), "kernel"),
                some_of(kernels.iter().map(show), 8)
            ),
        };
        format!("{what}; {NOT_EXECUTED}")
    }
}

impl Driver {
    /// `variables` is the whole environment that the child would otherwise get.
    pub fn session(&self, variables: &Variables) -> Result<Session<'_>> {
        real_gpus::put_out_of_reach()?;
        let attachment = self.attach(variables)?;
        Ok(Session { driver: self, attachment, variables: variables.clone() })
    }
}

impl Session<'_> {
    /// To be put on top of the child's variables.
    pub fn changes(&self) -> &Changes {
        &self.attachment.changes
    }

    /// Call it once the child has ended. Refused code that is in no file is copied to `evidence`.
    pub fn finish(self, evidence: Option<&Path>) -> Result<Rehearsal> {
        let journal = self.attachment.journal()?;
        // The processes that had one HIP library and the same settings for it.
        let groups =
            grouped(journal.processes.iter().filter_map(|(id, process)| {
                Some(((process.hip.as_ref()?, &process.variables), *id))
            }));
        let mut rehearsal = Rehearsal {
            kernels: journal.kernels.iter().cloned().collect(),
            has_started: journal.has_started,
            unknown_request: journal.unknown_request.clone(),
            findings: Vec::new(),
        };
        let mut explained = BTreeSet::new();
        for ((library, settings), processes) in groups {
            let hip = self.hip(library, settings);
            explained.extend(self.review(&hip, &processes, &journal, &mut rehearsal)?);
        }
        rehearsal.findings.extend(failed_compiles(&journal, &explained));
        let mut seen = HashSet::default();
        (rehearsal.findings).retain(|finding| {
            seen.insert((finding.headline().to_owned(), finding.evidence.clone()))
        });
        rehearsal.findings.sort_by_key(|finding| finding.severity);
        if let Some(folder) = evidence {
            let failed = journal.calls.iter().filter(|call| call.has_failed());
            let failed =
                failed.filter(|call| !call.file.as_ref().is_some_and(|file| file.exists()));
            for (number, image) in (1..).zip(failed.flat_map(|call| &call.saved_image)) {
                fs_err::create_dir_all(folder)?;
                files::copy(image, &folder.join(format!("refused-{number}.co")), 0o644)?;
            }
        }
        Ok(rehearsal)
    }

    /// The runtime as a process had it, whatever a script had changed before starting that.
    fn hip(&self, library: &Path, settings: &Variables) -> Hip<'_> {
        let mut variables = self.variables.clone();
        variables.retain(|name, _| !RecordedProcess::records(name));
        variables.extend(settings.clone());
        Hip { driver: self.driver, library: library.into(), variables, limit: TIME_LIMIT }
    }

    /// Returns the processes whose trouble a finding explains.
    fn review(
        &self,
        hip: &Hip<'_>,
        processes: &[u64],
        journal: &Journal,
        rehearsal: &mut Rehearsal,
    ) -> Result<Vec<u64>> {
        let earlier = rehearsal.findings.len();
        let mut devices = Vec::new();
        if let Some(listed) = rehearsal.take(hip.list_all_devices()?, hip) {
            rehearsal.findings.extend(listed.findings(&hip.library));
            devices = match hip.hides_gpus() {
                true => rehearsal.take(hip.devices()?, hip).unwrap_or_default(),
                false => listed.devices,
            };
        }
        let each = || processes.iter().map(|id| &journal.processes[id]);
        let holders = each().flat_map(|process| &process.holders);
        let (kept, changed): (BTreeSet<_>, _) = holders.partition(|file| file.is_unchanged());
        let files = Vec::from_iter(kept.iter().map(|file| file.path.clone()));
        let answer = hip.try_files(&files, &devices, |_| true)?;
        let tried = rehearsal.take(answer, hip).unwrap_or_default();
        let has_runtime_failed = report::fails(&rehearsal.findings[earlier..], false);

        let mut refused = BTreeSet::new();
        for FileResult { file, outcome, .. } in &tried.verdicts {
            if let Err(refusal) = outcome {
                rehearsal.findings.push(refusal.finding(file, &show(file)));
                refused.insert(file.clone());
            }
        }
        let unreadable = tried.unreadable.iter().map(|(file, error)| (file, error.message()));
        let split = each().flat_map(|process| &process.split_holders);
        let split = split.map(|file| (file, "its code is in a kpack archive".to_owned()));
        let gone = "the file has changed or gone since it was loaded";
        let changed = changed.iter().map(|file| (&file.path, gone.to_owned()));
        for (file, why) in unreadable.chain(split).chain(changed) {
            let headline = format!("only the launched GPU code of {} was checked", show(file));
            let note = Finding::new(GPU_CODE.id, Severity::Note, file, headline).detail(why);
            rehearsal.findings.push(note);
        }

        let unobserved = each().flat_map(|process| &process.unobserved);
        rehearsal.findings.extend(unobserved.filter_map(|file| unseen_calls(file)));

        let mut explained = Vec::new();
        for (id, process) in processes.iter().zip(each()) {
            let is_its_load = |call: &&Call| call.process == *id && call.purpose == Purpose::Load;
            let loads: Vec<&Call> = journal.calls.iter().filter(is_its_load).collect();
            let mut own = modules::findings(&hip.library, &process.program, &loads, &devices);
            // One refused fat binary can make the launches of every other one in its process fail.
            let holds_refused = (process.holders.iter())
                .any(|file| kept.contains(file) && refused.contains(&file.path));
            if !holds_refused && !devices.is_empty() {
                own.extend(failed_launches(process));
            }
            // The note on a refused module also tells of comgr's failure.
            if has_runtime_failed || holds_refused || !own.is_empty() {
                explained.push(*id);
            }
            rehearsal.findings.extend(own);
        }
        Ok(explained)
    }
}

impl Rehearsal {
    fn take<T>(&mut self, answer: Answer<T>, hip: &Hip<'_>) -> Option<T> {
        match answer {
            Answer::Given(value) => return Some(value),
            Answer::Unknown(request) => self.unknown_request = Some(request),
            Answer::Failed(Failure { cause, output, .. }) => {
                let headline = format!("{}: {cause}", show(&hip.library));
                let finding = Finding::new(DEVICES.id, Severity::Error, &hip.library, headline);
                let finding = output.lines().map(show).fold(finding, Finding::detail);
                self.findings
                    .push(finding.help("run `stage verify`; AMD_LOG_LEVEL=3 makes HIP say more"));
            }
        }
        None
    }
}

fn unseen_calls(library: &Path) -> Option<Finding> {
    let elf = Image::open(library).and_then(|image| image.describe()).ok()?;
    elf.needs.iter().find(|need| ["libamdhip64", "libhiprtc"].contains(&need.name.stem()))?;
    let headline =
        format!("the launches, modules and compiles of {} were not checked", show(library));
    let note = Finding::new(GPU_CODE.id, Severity::Note, library, headline);
    Some(note.detail("it was opened with RTLD_DEEPBIND, so its calls are not seen"))
}

fn failed_launches(process: &RecordedProcess) -> impl Iterator<Item = Finding> {
    let refused = (process.refused_launches.iter())
        .map(|(file, error)| (file, format!("HIP returned {error}")));
    let ended = "the process ended in the launch, as it does if the loaded code lacks the kernel";
    let unfinished = process.unfinished_launches.values().map(|file| (file, ended.to_owned()));
    refused.chain(unfinished).map(|(file, how)| {
        let headline = format!("the runtime refused to launch a kernel of {}", show(file));
        Finding::new(GPU_CODE.id, Severity::Error, file, headline)
            .detail(how)
            .help("AMD_LOG_LEVEL=3 makes HIP say why")
    })
}

/// A failure of comgr alone is left out once its process has a finding: it is how SPIR-V is refused.
fn failed_compiles(journal: &Journal, explained: &BTreeSet<u64>) -> Vec<Finding> {
    let failed =
        journal.calls.iter().filter(|call| call.purpose == Purpose::Compile && call.has_failed());
    let finding = |call: &Call| {
        let (program, function) = (&journal.processes[&call.process].program, &call.function);
        let how = match call.status {
            Some(status) => format!("{function} failed with status {status}"),
            None => format!("the process ended in {function}"),
        };
        let headline = format!("a compile at run time failed: {how}");
        let finding = Finding::new(COMPILE.id, Severity::Error, program, headline);
        let log = process::last_lines(&call.text, 10);
        let finding = log.lines().map(show).fold(finding, Finding::detail);
        finding.help("`stage run --dump DIR` keeps comgr's log and files")
    };
    failed
        .filter(|call| {
            !(explained.contains(&call.process) && call.function.starts_with("amd_comgr"))
        })
        .map(finding)
        .collect()
}
