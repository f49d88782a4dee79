//! Questions to a real HIP runtime on the virtual GPUs: which it finds, and which code it takes.
//!
//! Each is asked by the probe in a process of its own, since HIP often aborts instead of answering.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::driver::{Attachment, Driver};
use super::facts::FACTS;
use super::gpu::VirtualGpu;
use super::journal::{Call, Purpose, UnknownRequest};
use super::topics::DEVICES;
use crate::format::prose::some_of;
use crate::model::environment::variables::LOG_FILE;
use crate::model::rocm::{GpuTarget, selection};
use crate::report::{Finding, Severity};
use crate::runner::probe::{self, Failure, Place};
use crate::sys::Result;
use crate::sys::environment::Variables;
use crate::sys::paths::{self, show};
use crate::sys::process::{Finished, Invocation};

#[derive(Clone)]
pub struct Hip<'a> {
    pub driver: &'a Driver,
    /// The file of libamdhip64.
    pub library: PathBuf,
    pub variables: Variables,
    /// For each process, and again for each hundred bundles that it loads.
    pub limit: Duration,
}

pub enum Answer<T> {
    Given(T),
    Failed(Failure),
    /// The gap is the stand-in's, and says nothing of the runtime.
    Unknown(UnknownRequest),
}

/// What the runtime makes of all the driver's GPUs, with none hidden.
pub struct DeviceList {
    /// HIP's name for each device, with its features.
    pub devices: Vec<GpuTarget>,
    /// Those that it passes over, each processor once.
    pub unknown: Vec<VirtualGpu>,
}

/// One bundle, or one bare code object.
pub struct Offer<'a> {
    pub file: &'a Path,
    pub offset: u64,
}

/// The call that was to load an offer, and if the process ended before the next, how.
pub struct LoadAttempt {
    pub call: Call,
    pub crash: Option<Failure>,
    /// The end of what the runtime and comgr printed meanwhile.
    pub output: String,
}

impl Hip<'_> {
    fn probe(&self, attachment: &Attachment, job: &str, rest: &[PathBuf]) -> Result<Finished> {
        let command =
            Invocation::new(self.driver.home.probe()?).arg(job).arg(&self.library).args(rest);
        command.variables(attachment.changes.applied_to(self.variables.clone())).run(self.limit)
    }

    /// HIP's name for each device that it finds, in its order.
    pub fn devices(&self) -> Result<Answer<Vec<GpuTarget>>> {
        let attachment = self.driver.attach(&self.variables)?;
        let found = probe::outcome(&self.probe(&attachment, "devices", &[])?);
        let parse = |name: &String| name.parse().map_err(Failure::new);
        let found = found.and_then(|names| names.iter().map(parse).collect());
        Ok(match (attachment.journal()?.unknown_request, found) {
            (Some(request), _) => Answer::Unknown(request),
            (None, Ok(devices)) => Answer::Given(devices),
            (None, Err(failure)) => Answer::Failed(failure),
        })
    }

    /// Whether a variable hides GPUs or changes their targets.
    pub(super) fn hides_gpus(&self) -> bool {
        self.variables.keys().any(|name| selection::is_selecting(name))
    }

    pub fn list_all_devices(&self) -> Result<Answer<DeviceList>> {
        let mut all = self.clone();
        all.variables.retain(|name, _| !selection::is_selecting(name));
        let devices = match all.devices()? {
            Answer::Given(devices) => devices,
            Answer::Failed(failure) => return Ok(Answer::Failed(failure)),
            Answer::Unknown(request) => return Ok(Answer::Unknown(request)),
        };
        if devices.is_empty() && !all.finds_usual_gpu_after(&[])? {
            let cause = format!("HIP finds no GPU, not even a {}", FACTS.known_to_all);
            return Ok(Answer::Failed(Failure::new(cause)));
        }
        let mut unknown: Vec<VirtualGpu> = Vec::new();
        for gpu in &self.driver.gpus {
            let mut met = devices.iter().chain(unknown.iter().map(VirtualGpu::target));
            if !met.any(|other| other.processor() == gpu.target().processor()) {
                unknown.push(gpu.clone());
            }
        }
        Ok(Answer::Given(DeviceList { devices, unknown }))
    }

    /// Whether a GPU that HIP does not list still has an index in `HIP_VISIBLE_DEVICES`.
    pub fn counts(&self, unlisted: &VirtualGpu) -> Result<bool> {
        let mut second = self.clone();
        second.variables.insert("HIP_VISIBLE_DEVICES".into(), "1".into());
        second.finds_usual_gpu_after(std::slice::from_ref(unlisted))
    }

    /// Tries a machine with these GPUs, and then one that every release knows.
    fn finds_usual_gpu_after(&self, first: &[VirtualGpu]) -> Result<bool> {
        let usual = FACTS.known_to_all.parse().expect("virtual-gpu.toml names a GPU");
        let driver = Driver::new(&[first, &[usual]].concat(), &self.driver.home)?;
        let found = Hip { driver: &driver, ..self.clone() }.devices()?;
        Ok(matches!(found, Answer::Given(devices) if !devices.is_empty()))
    }

    /// Has one device load each offer in turn. The attempts end with the first that crashes.
    pub(super) fn load(
        &self,
        device: usize,
        offers: &[Offer<'_>],
    ) -> Result<Answer<Vec<LoadAttempt>>> {
        let mut attachment = self.driver.attach(&self.variables)?;
        attachment.changes.set("STAGE_VIRTUAL_GPU_NO_COPIES", "1");
        // comgr gives its reasons only to its log.
        attachment.changes.set(LOG_FILE, "stderr");
        let entry = |offer: &Offer<'_>| {
            [paths::bytes(offer.file), b"\0", offer.offset.to_string().as_bytes(), b"\0"].concat()
        };
        let limit = self.limit.saturating_mul(1 + offers.len() as u32 / 100);
        let patient = Self { limit, ..self.clone() };
        let list = attachment.join("offers");
        fs_err::write(&list, offers.iter().flat_map(entry).collect::<Vec<u8>>())?;
        let finished = patient.probe(&attachment, "modules", &[device.to_string().into(), list])?;
        let journal = attachment.journal()?;
        if let Some(request) = journal.unknown_request {
            return Ok(Answer::Unknown(request));
        }
        let loads = journal.calls.into_iter().filter(|call| call.purpose == Purpose::Load);
        let mut attempts: Vec<LoadAttempt> =
            loads.map(|call| LoadAttempt { call, crash: None, output: String::new() }).collect();
        // From the end, since the start of a long output is dropped.
        let said = probe::said_in(&finished, "hipModuleLoadData");
        attempts.iter_mut().rev().zip(said).for_each(|(attempt, output)| attempt.output = output);
        match (attempts.last_mut(), probe::outcome(&finished).err()) {
            (None, ending) => {
                let silent = || Failure::new("the virtual GPU saw no call to load a module");
                return Ok(Answer::Failed(ending.unwrap_or_else(silent)));
            }
            // A crash at exit is not the fault of the last offer.
            (Some(last), ending) => {
                last.crash = ending.filter(|end| end.place != Some(Place::Exiting))
            }
        }
        Ok(Answer::Given(attempts))
    }
}

impl DeviceList {
    /// `library` is the runtime, by the name that the report gives it.
    pub fn findings(&self, library: &Path) -> Vec<Finding> {
        let finding = |gpu: &VirtualGpu| {
            let processor = gpu.target().processor();
            let headline = format!("the runtime does not know {processor}");
            let found = match &self.devices[..] {
                [] => "no device".into(),
                devices => format!("only {}", some_of(devices, 4)),
            };
            Finding::new(DEVICES.id, Severity::Error, library, headline)
                .detail(format!("{} starts, and finds {found}", show(library)))
                .help(format!("stage a ROCm release that supports {processor}"))
        };
        self.unknown.iter().map(finding).collect()
    }
}
