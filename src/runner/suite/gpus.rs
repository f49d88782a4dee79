//! The GPUs that tests run on, and whether each still answers.
//!
//! Only a change tells a broken runner from broken code: the tree's HIP reached the GPU before the
//! first test, and after a failure the same HIP does not.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::context::Context;
use crate::format::prose::plural;
use crate::model::environment::variables::Changes;
use crate::model::host::Host;
use crate::model::rocm::gpus::{self, Gpus};
use crate::model::rocm::{FACTS, selection};
use crate::runner::probe;
use crate::runner::virtual_gpu::Driver;
use crate::sys::process::Invocation;
use crate::sys::progress::Event;
use crate::sys::{Result, files, parallel, paths};

/// After a test has hung a GPU, the driver needs some seconds to reset it.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));
const PAUSE: Duration = Duration::from_secs(2);

pub struct Gpu {
    /// Its number for ROCr.
    pub number: usize,
    /// What makes it a test's first GPU.
    pub changes: Changes,
    /// What hides the others, so that none answers in its place.
    alone: Changes,
    answer: Option<Answer>,
}

/// What the probe found while the GPU worked.
struct Answer {
    job: &'static str,
    devices: usize,
    limit: Duration,
}

pub struct Machine<'a> {
    context: &'a Context<'a>,
    host: &'a Host,
    /// One for each test that can run at a time. A machine with none has one all the same.
    pub gpus: Vec<Gpu>,
    hip: Option<PathBuf>,
    /// How many the driver offered at the start.
    offered: usize,
}

impl<'a> Machine<'a> {
    pub fn new(context: &'a Context<'a>, host: &'a Host) -> Result<Self> {
        let real = Gpus::of(host, None);
        let (gpus, offered) = (share_out(context, &real), real.usable().len());
        let mut this = Self { context, host, gpus, hip: hip_library(context)?, offered };
        let answers =
            parallel::try_map(&this.gpus, this.gpus.len(), |_, gpu| this.first_answer(gpu))?;
        this.gpus.iter_mut().zip(answers).for_each(|(gpu, answer)| gpu.answer = answer);
        let is_silent = this.gpus.iter().all(|gpu| gpu.answer.is_none());
        if is_silent && offered > 0 && context.driver.is_none() && this.hip.is_some() {
            let text = "the tree's HIP reaches no GPU, so a broken runner cannot be told from \
                        broken code; `stage smoke` says more";
            (context.progress)(Event::Warning(text));
        }
        Ok(this)
    }

    /// What is wrong from the start: one GPU is silent, and the same HIP reaches another.
    pub fn odd_one_out(&self) -> Option<String> {
        let silent = self.gpus.iter().find(|gpu| gpu.answer.is_none())?;
        let working = self.gpus.iter().find(|gpu| gpu.answer.is_some())?;
        Some(format!("GPU {} does not answer, though GPU {} does", silent.number, working.number))
    }

    /// What has happened to a GPU since the start, if it no longer works.
    pub fn breakage(&self, gpu: &Gpu) -> Result<Option<String>> {
        let offered = || Gpus::of(self.host, None).usable().len();
        let look = || -> Result<Option<String>> {
            if self.context.driver.is_none() && self.offered > 0 && offered() < self.offered {
                let before = plural(self.offered, "GPU");
                return Ok(Some(format!("the driver offered {before}, and now {}", offered())));
            }
            let Some(first) = &gpu.answer else { return Ok(None) };
            let cause = match self.ask(gpu, first.job, first.limit)? {
                Ok(devices) if devices >= first.devices => return Ok(None),
                Ok(_) => "is gone: HIP no longer finds it".into(),
                Err(cause) => format!("no longer answers: HIP {cause}"),
            };
            Ok(Some(format!("GPU {} {cause}", gpu.number)))
        };
        if look()?.is_none() {
            return Ok(None);
        }
        std::thread::sleep(PAUSE);
        look()
    }

    fn first_answer(&self, gpu: &Gpu) -> Result<Option<Answer>> {
        // A virtual GPU does no work, so it cannot hang.
        let jobs =
            if self.context.driver.is_some() { &["devices"][..] } else { &["ping", "devices"] };
        for &job in jobs {
            let started = Instant::now();
            if let Ok(devices @ 1..) = self.ask(gpu, job, PATIENCE.1)? {
                let limit = self.context.limit.clamp(PATIENCE.0, PATIENCE.1);
                return Ok(Some(Answer { job, devices, limit: limit.max(started.elapsed() * 10) }));
            }
        }
        Ok(None)
    }

    /// How many GPUs HIP finds, or how it failed.
    fn ask(&self, gpu: &Gpu, job: &str, limit: Duration) -> Result<Result<usize, String>> {
        let Some(hip) = &self.hip else { return Ok(Ok(0)) };
        let (harness, mut changes) = (&self.context.harness, gpu.alone.clone());
        let _session = self.context.begin_session(&mut changes)?;
        let command = Invocation::new(harness.home.probe()?).arg(job).arg(hip);
        let (finished, _) = harness.run(&command, &changes, limit)?;
        Ok(probe::outcome(&finished).map(|found| found.len()).map_err(|failure| failure.cause))
    }
}

/// The GPUs of the first one's kind take turns in their places. So each test sees the same kinds in
/// the same order, and a verdict never depends on which GPU was free.
fn share_out(context: &Context<'_>, real: &Gpus) -> Vec<Gpu> {
    let variables = context.harness.variables();
    let virtual_gpus = context.driver.as_ref().map(Driver::listed);
    let usable = virtual_gpus.as_ref().map_or_else(|| real.usable(), Vec::from_iter);
    let number = |node| usable.iter().position(|gpu| gpu.node == node);
    let kind = |gpu| (gpus::Gpu::name(gpu), selection::effective_target(&variables, gpu));
    let visible = selection::visible(&variables, usable.clone()).into_iter();
    let visible: Vec<_> = visible.filter_map(|gpu| Some((number(gpu.node)?, kind(gpu)))).collect();
    let alike: Vec<usize> =
        (0..visible.len()).filter(|at| visible[*at].1 == visible[0].1).collect();
    if alike.len() < 2 || context.suite.file.serial || context.options.serial {
        let (number, (changes, alone)) =
            (visible.first().map_or(0, |gpu| gpu.0), Default::default());
        return vec![Gpu { number, changes, alone, answer: None }];
    }
    let own = |turn: usize| {
        let mut numbers: Vec<usize> = visible.iter().map(|gpu| gpu.0).collect();
        for (place, taken) in alike.iter().zip(alike.iter().cycle().skip(turn)) {
            numbers[*place] = visible[*taken].0;
        }
        Gpu {
            number: numbers[0],
            changes: mask(&numbers),
            alone: mask(&numbers[..1]),
            answer: None,
        }
    };
    (0..alike.len()).map(own).collect()
}

fn mask(numbers: &[usize]) -> Changes {
    let numbers: Vec<String> = numbers.iter().map(ToString::to_string).collect();
    let mut changes = Changes::default();
    changes.set("ROCR_VISIBLE_DEVICES", numbers.join(","));
    selection::HIP_MASKS.iter().for_each(|name| changes.unset(name));
    changes
}

fn hip_library(context: &Context<'_>) -> Result<Option<PathBuf>> {
    let tree = &context.harness.tree;
    for folder in tree.existing(&FACTS.variables.lists["LD_LIBRARY_PATH"]) {
        let mut entries = files::list(&tree.root.join(folder))?.into_iter();
        if let Some(hip) = entries.find(|file| paths::name(file).starts_with("libamdhip64.so")) {
            return Ok(Some(hip));
        }
    }
    Ok(None)
}
