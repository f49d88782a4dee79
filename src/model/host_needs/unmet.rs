//! The rows of the table whose property a tree has, and whose fact a host lacks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use iced_x86::CpuidFeature;
use rayon::prelude::*;

use super::instructions;
use super::reading::read_hardware;
use super::table::{Fact, Need, Property, TABLE};
use crate::format::prose::{plural, some_of};
use crate::model::elf::{self, Arch, Image, Kind};
use crate::model::gpu_code::{Scope, Survey, Unit};
use crate::model::host::{Card, Hardware, HardwareSource, Host};
use crate::model::rocm::GpuTarget;
use crate::model::tree::{Object, Tree};
use crate::sys::environment;
use crate::sys::paths::{self, show};

/// What every processor has that ROCm supports: x86-64-v2.
const BASIC_FLAGS: [&str; 6] = ["pni", "ssse3", "sse4_1", "sse4_2", "popcnt", "cx16"];

pub struct Unmet {
    pub need: &'static Need,
    pub path: PathBuf,
    /// What the host lacks, or why that is not known.
    pub detail: String,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    Sure,
    Likely,
    NotChecked,
}

/// How a host falls short of one fact.
#[derive(Default)]
struct Lack<'a> {
    detail: String,
    /// The host does not say, and the rest describes the poorest that it could be.
    is_assumed: bool,
    features: Vec<CpuidFeature>,
    gpus: BTreeSet<GpuTarget>,
    /// Only a file with one of these characters in its path is affected.
    characters: Option<&'a str>,
}

pub fn unmet(tree: &Tree, host: &Host) -> Vec<Unmet> {
    let silent = "the host does not state that fact";
    // Where the tree will be on a saved host is not known.
    let (hardware, root, why_unknown) = match &host.hardware {
        HardwareSource::Nowhere => return Vec::new(),
        HardwareSource::Files => (read_hardware(host, &environment::all()), &*tree.root, silent),
        HardwareSource::Saved(hardware) => (hardware.clone(), Path::new(""), silent),
        HardwareSource::NotSaved(targets) => {
            let why = "the host was saved without its hardware; save it again";
            (of_targets(targets), Path::new(""), why)
        }
    };
    let mut all = Vec::new();
    for need in &TABLE.needs {
        let Some(lack) = lack(&need.host, &hardware) else { continue };
        let mut found = files_with(need, tree, &lack);
        if let Some(characters) = lack.characters {
            found.retain_mut(|unmet| {
                let path = root.join(&unmet.path);
                let is_odd = |part: &&Path| paths::name(part).contains(|c| characters.contains(c));
                let part = path.ancestors().filter(is_odd).last();
                part.map(|part| unmet.detail = format!("it is at or below {}", show(part)))
                    .is_some()
            });
        }
        for unmet in found.iter_mut().filter(|_| lack.is_assumed) {
            unmet.detail = why_unknown.into();
            unmet.certainty = Certainty::NotChecked;
        }
        let applies = || {
            need.only_with.as_ref().is_none_or(|build| build.is_in(tree))
                && !need.not_with.as_ref().is_some_and(|build| build.is_in(tree))
        };
        if !found.is_empty() && applies() {
            all.extend(found);
        }
    }
    all
}

/// Each target was saved once, however many GPUs had it, so there may be several.
fn of_targets(targets: &[String]) -> Hardware {
    let card = |target: &String| Card { target: target.clone(), ..Card::default() };
    Hardware { gpus: targets.iter().chain(targets).map(card).collect(), ..Hardware::default() }
}

/// The targets of the GPUs that fall short, or else of those that may.
fn short_of(cards: &[Card], is_fine: impl Fn(&Card) -> Option<bool>) -> Option<Lack<'static>> {
    [Some(false), None].into_iter().find_map(|state| {
        let short = cards.iter().filter(|card| is_fine(card) == state);
        let gpus: BTreeSet<_> = short.map(|card| GpuTarget::of_code(&card.target)).collect();
        (!gpus.is_empty()).then(|| Lack { gpus, is_assumed: state.is_none(), ..Lack::default() })
    })
}

/// `None` if the host has the fact.
fn lack<'a>(fact: &'a Fact, hardware: &Hardware) -> Option<Lack<'a>> {
    let (cards, lack) = (&hardware.gpus, Lack::default());
    match fact {
        Fact::CpuFeatures => {
            let (flags, basic) =
                (hardware.cpu_flags.as_ref(), BASIC_FLAGS.map(String::from).into());
            let features = instructions::lacking(flags.unwrap_or(&basic));
            (!features.is_empty()).then_some(Lack { features, is_assumed: flags.is_none(), ..lack })
        }
        Fact::GpuFeatures => short_of(cards, |card| {
            let gpu = GpuTarget::of_code(&card.target);
            let is_open = |(name, owners): &(&str, &Vec<String>)| {
                owners.iter().any(|own| own == gpu.processor()) && gpu.feature(name).is_none()
            };
            let features = [("sramecc", &TABLE.gpu.sramecc), ("xnack", &TABLE.gpu.xnack)];
            (!features.iter().any(is_open)).then_some(true)
        }),
        Fact::PcieAtomics => {
            let lack = short_of(cards, |card| card.has_atomics)?;
            let names = some_of(lack.gpus.iter().map(|gpu| show(gpu.processor())), 3);
            Some(Lack { detail: format!("the link to the host's {names} carries none"), ..lack })
        }
        Fact::IommuPassthrough if cards.len() < 2 => None,
        Fact::IommuPassthrough => {
            let lack = short_of(cards, |card| card.is_translated.map(|is| !is))?;
            let count = cards.iter().filter(|card| card.is_translated == Some(true)).count();
            let all = plural(cards.len(), "GPU");
            let detail = format!("the IOMMU translates addresses for {count} of the host's {all}");
            Some(Lack { detail, ..lack })
        }
        Fact::PathWithout(characters) => Some(Lack { characters: Some(characters), ..lack }),
        Fact::Setting { file, value } => {
            let own = hardware.settings.get(file).filter(|own| *own != value)?;
            Some(Lack { detail: format!("{file} is {}", show(own)), ..lack })
        }
    }
}

/// The files that have the need's property, as far as `lack` concerns them.
fn files_with(need: &'static Need, tree: &Tree, lack: &Lack<'_>) -> Vec<Unmet> {
    let unmet = |path: &Path, detail: String, certainty| Unmet {
        need,
        path: path.into(),
        detail,
        certainty,
    };
    let sure = |path: &Path| unmet(path, lack.detail.clone(), Certainty::Sure);
    let unread = |path: &Path, cause: String| unmet(path, cause, Certainty::NotChecked);
    match &need.tree {
        Property::Library(stem) => tree.library(stem).iter().map(|own| sure(own.path)).collect(),
        Property::FatBinary => {
            tree.objects().filter(|own| own.elf.has_gpu_code).map(|own| sure(own.path)).collect()
        }
        Property::CodeForOneSetting => {
            let depends = |unit: &Unit| {
                let mut served = lack.gpus.iter().filter(|gpu| !unit.chosen(gpu).is_empty());
                served.any(|gpu| gpu.variants().iter().any(|one| unit.chosen(one).is_empty()))
            };
            let holders = Survey::of(tree, Scope::FatBinaries).holders.into_iter();
            holders.filter(|own| own.units.iter().any(depends)).map(|own| sure(&own.path)).collect()
        }
        Property::KernelDeclares(text) => {
            let survey = Survey::of(tree, Scope::Everything);
            let found = survey.holders.par_iter().filter_map(|holder| {
                lack.gpus.iter().find_map(|gpu| match holder.declares(tree, gpu, text) {
                    Ok(is_declared) => is_declared.then(|| sure(&holder.path)),
                    Err(error) => Some(unread(&holder.path, error.to_string())),
                })
            });
            found.collect()
        }
        Property::Instructions if tree.arch != Arch::X86_64 => Vec::new(),
        Property::Instructions => {
            let objects: Vec<Object<'_>> = tree.objects().filter(|own| !is_variant(*own)).collect();
            let judge = |object: Object<'_>| {
                let found = beyond_processor(tree, object, &lack.features);
                let found = found.unwrap_or_else(|e| Some((e.to_string(), Certainty::NotChecked)));
                found.map(|(detail, certainty)| unmet(object.path, detail, certainty))
            };
            objects.into_par_iter().with_max_len(1).filter_map(judge).collect()
        }
    }
}

fn beyond_processor(
    tree: &Tree,
    object: Object<'_>,
    lacking: &[CpuidFeature],
) -> Result<Option<(String, Certainty)>, elf::Error> {
    let image = Image::open(&tree.disk(object.path))?;
    let meets_loader = object.elf.kind == Kind::Library || object.elf.interpreter.is_some();
    if let Some(level) = instructions::lacking_level(&image, lacking).filter(|_| meets_loader) {
        let detail = format!(
            "it is marked as needing x86-64-v{level}, so from glibc 2.33 on the host's ld.so refuses it"
        );
        return Ok(Some((detail, Certainty::Sure)));
    }
    Ok(instructions::unguarded(tree, object, &image, lacking)?.map(|used| {
        let detail =
            format!("it uses {}, which the host's processor lacks", some_of(used.features, 6));
        match used.is_sure {
            true => (detail, Certainty::Sure),
            false => {
                (format!("{detail}; whether it avoids that code is not known"), Certainty::Likely)
            }
        }
    }))
}

/// Whether it is one of several builds of a library, each for another processor.
fn is_variant(object: Object<'_>) -> bool {
    let path = object.path.to_string_lossy().to_lowercase();
    object.elf.kind == Kind::Library
        && TABLE.cpu.variant_words.iter().any(|word| path.contains(word))
}
