//! Hands each bundle of some files to the runtime, on each kind of device.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use super::facts::FACTS;
use super::hip::{Answer, Hip, LoadAttempt, Offer};
use super::refusal::Refusal;
use crate::model::gpu_code::{self, Depth, Fit, Form, Unit};
use crate::model::rocm::GpuTarget;
use crate::sys::{Error, Result};

/// Only generic code has a version in the top byte of `e_flags`.
const GENERIC_VERSION_SHIFT: u32 = 24;

/// The kinds of code that the runtime took from a file's bundles.
#[derive(Debug, Default)]
pub struct Chosen(BTreeSet<Fit>);

impl fmt::Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |fit: &Fit| match fit {
            Fit::Native => "native code",
            Fit::Generic => "generic code",
            Fit::Spirv => "SPIR-V",
        };
        match &self.0.iter().map(name).collect::<Vec<_>>()[..] {
            // It reaches ROCr in a way that the stand-in does not see.
            [] => f.write_str("the runtime took its code"),
            names => write!(f, "the runtime chose {}", names.join(" and ")),
        }
    }
}

/// For one file on one kind of device. The first refusal stands for the file.
pub struct FileResult {
    pub file: PathBuf,
    pub device: GpuTarget,
    pub outcome: Result<Chosen, Refusal>,
}

/// A file without GPU code is in neither list.
#[derive(Default)]
pub struct Tried {
    pub verdicts: Vec<FileResult>,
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
            match loadable_units(file) {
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
                        units.iter().map(|unit| Offer { file, offset: offset(unit) })
                    })
                    .collect();
                let mut attempts = match self.load(index, &offers)? {
                    Answer::Given(attempts) => attempts.into_iter(),
                    Answer::Failed(failure) => return Ok(Answer::Failed(failure)),
                    Answer::Unknown(request) => return Ok(Answer::Unknown(request)),
                };
                while let ([(file, units), rest @ ..], 1..) = (left, attempts.len()) {
                    let own: Vec<LoadAttempt> = attempts.by_ref().take(units.len()).collect();
                    let outcome = outcome(&self.library, units, &own, device, is_forced);
                    tracing::debug!("{} on {device}: {outcome:?}", file.display());
                    tried.verdicts.push(FileResult {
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

/// The bundles of a file, or the file as a bare code object. Other forms are not HIP's to load.
pub fn loadable_units(file: &Path) -> Result<Vec<Unit>> {
    let mut units = gpu_code::read(file, Depth::Headers).map_err(Error::of)?.units;
    units.retain(|unit| matches!(unit.form, Form::Bundle(_) | Form::CodeObject));
    Ok(units)
}

fn offset(unit: &Unit) -> u64 {
    if let Form::Bundle(bytes) = &unit.form { bytes.start } else { 0 }
}

/// `is_forced` says whether HIP was told to prefer SPIR-V. Either way ROCr gets native code.
fn outcome(
    hip: &Path,
    units: &[Unit],
    attempts: &[LoadAttempt],
    device: &GpuTarget,
    is_forced: bool,
) -> Result<Chosen, Refusal> {
    let mut chosen = Chosen::default();
    for (unit, attempt) in units.iter().zip(attempts) {
        let LoadAttempt { call, crash, .. } = attempt;
        if call.has_failed() || crash.is_some() {
            return Err(Refusal::new(hip, &unit.entries, device, attempt));
        }
        let has_spirv = unit.entries.iter().any(|entry| entry.fit() == Fit::Spirv);
        let has_native = unit.chosen(device).iter().any(|entry| entry.fit() == Fit::Native);
        chosen.0.extend(call.object_flags.map(|flags| match flags >> GENERIC_VERSION_SHIFT {
            1.. => Fit::Generic,
            0 if has_spirv && (is_forced || !has_native) => Fit::Spirv,
            0 => Fit::Native,
        }));
    }
    Ok(chosen)
}
