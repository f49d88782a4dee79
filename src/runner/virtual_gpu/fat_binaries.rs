//! Hands each bundle of some files to the runtime, on each kind of device.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use super::code::{self, Unit};
use super::facts::FACTS;
use super::hip::{Answer, Attempt, Hip, Offer};
use super::refusal::{Entry, Refusal};
use crate::model::rocm::GpuTarget;
use crate::sys::{Error, Result};

/// Only generic code has a version in the top byte of `e_flags`.
const GENERIC_VERSION_SHIFT: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Choice {
    Native,
    Generic,
    Spirv,
    /// A runtime that reaches ROCr in a way that the stand-in does not see.
    Unseen,
}

/// The kinds of code that the runtime took from a file's bundles.
#[derive(Debug, Default)]
pub struct Chosen(BTreeSet<Choice>);

impl fmt::Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |choice: &Choice| match choice {
            Choice::Native => "native code",
            Choice::Generic => "generic code",
            Choice::Spirv => "SPIR-V",
            Choice::Unseen => "code of a kind that was not seen",
        };
        write!(f, "the runtime chose {}", self.0.iter().map(name).collect::<Vec<_>>().join(" and "))
    }
}

/// For one file on one kind of device. The first refusal stands for the file.
pub struct Verdict {
    pub file: PathBuf,
    pub device: GpuTarget,
    pub outcome: Result<Chosen, Refusal>,
}

/// A file without GPU code is in neither list.
#[derive(Default)]
pub struct Tried {
    pub verdicts: Vec<Verdict>,
    pub unreadable: Vec<(PathBuf, Error)>,
}

impl Hip<'_> {
    /// `devices` are all that HIP finds, in its order; those that are `wanted` are tried.
    pub fn try_files(
        &self,
        files: &[PathBuf],
        devices: &[GpuTarget],
        wanted: impl Fn(&GpuTarget) -> bool,
    ) -> Result<Answer<Tried>> {
        let (mut tried, mut holders) = (Tried::default(), Vec::new());
        for file in files {
            match code::units(file) {
                Ok(units) if units.is_empty() => {}
                Ok(units) => holders.push((file, units)),
                Err(error) => tried.unreadable.push((file.clone(), error)),
            }
        }
        let forcing = self.variables.get(OsStr::new(&FACTS.variables.prefer_spirv));
        let is_forced = forcing.is_some_and(|value| !value.is_empty() && value != "0");
        for (index, device) in devices.iter().enumerate() {
            if !wanted(device) || devices[..index].contains(device) {
                continue;
            }
            // After a crash, a new process goes on with the next file.
            let mut left = &holders[..];
            while !left.is_empty() {
                let offers: Vec<Offer> = (left.iter())
                    .flat_map(|(file, units)| {
                        units.iter().map(|unit| Offer { file, offset: unit.offset })
                    })
                    .collect();
                let mut attempts = match self.load(index, &offers)? {
                    Answer::Given(attempts) => attempts.into_iter(),
                    Answer::Failed(failure) => return Ok(Answer::Failed(failure)),
                    Answer::Unknown(request) => return Ok(Answer::Unknown(request)),
                };
                while let ([(file, units), rest @ ..], 1..) = (left, attempts.len()) {
                    let own: Vec<Attempt> = attempts.by_ref().take(units.len()).collect();
                    let outcome = outcome(units, &own, device, is_forced);
                    tracing::debug!("{} on {device}: {outcome:?}", file.display());
                    tried.verdicts.push(Verdict {
                        file: file.into(),
                        device: device.clone(),
                        outcome,
                    });
                    left = rest;
                }
            }
        }
        Ok(Answer::Given(tried))
    }
}

/// `is_forced` says whether HIP was told to prefer SPIR-V. Either way ROCr gets native code.
fn outcome(
    units: &[Unit],
    attempts: &[Attempt],
    device: &GpuTarget,
    is_forced: bool,
) -> Result<Chosen, Refusal> {
    let mut chosen = Chosen::default();
    for (unit, Attempt { call, crash }) in units.iter().zip(attempts) {
        if call.has_failed() || crash.is_some() {
            return Err(Refusal::new(&unit.entries, device, call, crash.as_ref()));
        }
        let is_spirv = |entry: &Entry| entry.target == GpuTarget::SPIRV;
        let is_native =
            |entry: &Entry| entry.processor() == device.processor() && device.runs(&entry.target);
        chosen.0.insert(match call.object_flags {
            None => Choice::Unseen,
            Some(flags) if flags >> GENERIC_VERSION_SHIFT != 0 => Choice::Generic,
            Some(_)
                if unit.entries.iter().any(is_spirv)
                    && (is_forced || !unit.entries.iter().any(is_native)) =>
            {
                Choice::Spirv
            }
            Some(_) => Choice::Native,
        });
    }
    Ok(chosen)
}
