//! Units of GPU code, and which entry of one the runtime chooses.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::facts::{CodeKind, FACTS, processor};
use crate::model::elf;
use crate::model::rocm::GpuTarget;
use crate::sys;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Corrupt(String),
    /// The file may be fine, but its format is newer than stage, or hides its targets.
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Io(#[from] sys::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn corrupt<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Corrupt(cause.into()))
}

impl Error {
    /// Says which part of a file is meant.
    pub(super) fn within(self, part: &str) -> Self {
        match self {
            Self::Corrupt(cause) => Self::Corrupt(format!("{part} is corrupt: {cause}")),
            Self::Unsupported(cause) => Self::Unsupported(format!("{part}: {cause}")),
            Self::Io(error) => Self::Io(error),
        }
    }
}

/// An error that does not come from the system comes from a decompressor.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            _ if error.raw_os_error().is_some() => Self::Io(error.into()),
            io::ErrorKind::UnexpectedEof => Self::Corrupt("it is cut short".into()),
            _ => Self::Corrupt(error.to_string()),
        }
    }
}

impl From<elf::Error> for Error {
    fn from(error: elf::Error) -> Self {
        match error {
            elf::Error::Io(error) => Self::Io(error),
            other => Self::Corrupt(other.to_string()),
        }
    }
}

/// How much to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The targets and sizes.
    Tables,
    /// The version of each code object too.
    Headers,
}

/// Code or data for one target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Such as `gfx90a:xnack-`, `gfx11-generic` or `amdgcnspirv`.
    pub target: String,
    /// Its size once unbundled.
    pub size: u64,
    /// Its size on disk. Entries that are compressed together share the bytes by their sizes.
    pub stored: u64,
    /// The version of the header, if its bundle is compressed.
    pub compression: Option<u16>,
    /// In a bundle, what its name has before the target: `hipv4-amdgcn-amd-amdhsa--`.
    pub name_start: Option<String>,
    /// Whether it is generic code, compressed together with that of another family.
    pub is_one_of_generics: bool,
    /// The targets under whose names the runtime finds it, if that is not all.
    pub found_as: Option<Vec<String>>,
    /// The code object version. `None` for bitcode, SPIR-V and data, and where it was not read.
    pub version: Option<u8>,
    /// The file of the tree that contains it, for a unit that spans files.
    pub file: Option<PathBuf>,
    /// Where it starts: in its file, or in what `packed` inflates to.
    pub start: u64,
    /// The compressed bytes of the file that it is inside.
    pub packed: Option<Range<u64>>,
}

impl Entry {
    pub(super) fn new(target: String, size: u64) -> Self {
        Self { target, size, stored: size, ..Self::default() }
    }

    pub fn fit(&self) -> Fit {
        match processor(&self.target) {
            GpuTarget::SPIRV => Fit::Spirv,
            name if name.ends_with("-generic") => Fit::Generic,
            _ => Fit::Native,
        }
    }

    /// Whether the runtime finds it when it looks for the code of `gpu`.
    pub fn is_found_for(&self, gpu: &GpuTarget) -> bool {
        self.found_as.as_ref().is_none_or(|names| names.iter().any(|name| gpu.runs(name)))
    }

    /// Whether it is code of this kind, on that processor.
    pub(super) fn is(&self, kind: &CodeKind, gpu: &str) -> bool {
        let is_named =
            |starts: &[String]| self.name_start.as_ref().is_some_and(|own| starts.contains(own));
        match kind {
            CodeKind::Version(least) => self.version.is_some_and(|own| own >= *least),
            CodeKind::Generic => self.fit() == Fit::Generic,
            CodeKind::GenericOn(gpus) => {
                self.fit() == Fit::Generic && gpus.iter().any(|own| own == gpu)
            }
            CodeKind::Spirv => self.fit() == Fit::Spirv,
            CodeKind::CompressedSpirv => self.fit() == Fit::Spirv && self.compression.is_some(),
            CodeKind::SeveralGenerics => self.is_one_of_generics,
            CodeKind::Compressed => self.compression.is_some(),
            CodeKind::Header(version) => self.compression == Some(*version),
            CodeKind::PlainNamed(starts) => self.compression.is_none() && is_named(starts),
            CodeKind::CompressedNamed(starts) => self.compression.is_some() && is_named(starts),
        }
    }

    /// Whether some runtime overlooks it on `gpu`, and goes on to the next kind of code.
    fn may_be_overlooked(&self, gpu: &GpuTarget) -> bool {
        let mut kinds = FACTS.runtime.iter().map(|need| &need.code);
        kinds.any(|kind| kind.is_overlooked() && self.is(kind, gpu.processor()))
    }
}

/// How code comes to run on a GPU. The runtime prefers the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fit {
    Native,
    Generic,
    Spirv,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// A clang offload bundle, plain or compressed, at these bytes of the file.
    Bundle(Range<u64>),
    /// Bare code objects.
    CodeObject,
    /// The device code of an object file or an OpenMP program, in sections of its own.
    Sections,
    /// The code of one bundle in a kpack archive, by its key there.
    Kpack(String),
    /// Files, each for one GPU.
    Files,
}

/// The same code for several targets: usually one translation unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub form: Form,
    pub entries: Vec<Entry>,
}

impl Unit {
    /// What the runtime may choose for `gpu`: native code, else generic, else SPIR-V.
    ///
    /// Where `gpu` leaves a feature open, the choices for both of its settings are included. So is
    /// the next choice after code that only some runtimes see.
    pub fn chosen(&self, gpu: &GpuTarget) -> Vec<&Entry> {
        let suits =
            |gpu: &GpuTarget, entry: &Entry| gpu.runs(&entry.target) && entry.is_found_for(gpu);
        let runnable: Vec<&Entry> = self.entries.iter().filter(|entry| suits(gpu, entry)).collect();
        let best_fits: Vec<(GpuTarget, Option<Fit>)> = (gpu.variants().into_iter())
            .map(|variant| {
                let fitting = runnable.iter().filter(|entry| suits(&variant, entry));
                let sure = fitting.filter(|entry| !entry.may_be_overlooked(gpu));
                let best = sure.map(|entry| entry.fit()).min();
                (variant, best)
            })
            .collect();
        let is_best = |entry: &&Entry| {
            let mut all = best_fits.iter();
            all.any(|(variant, best)| {
                best.is_none_or(|best| entry.fit() <= best) && suits(variant, entry)
            })
        };
        runnable.into_iter().filter(is_best).collect()
    }

    /// What to keep for all of `gpus`. If one of them finds nothing, that is everything.
    pub fn needed(&self, gpus: &[GpuTarget]) -> Vec<&Entry> {
        let choices: Vec<Vec<&Entry>> = gpus.iter().map(|gpu| self.chosen(gpu)).collect();
        let targets: foldhash::HashSet<&str> =
            choices.iter().flatten().map(|entry| entry.target.as_str()).collect();
        let keeps_all = choices.iter().any(Vec::is_empty);
        self.entries.iter().filter(|entry| keeps_all || targets.contains(&*entry.target)).collect()
    }

    /// Each target once, in the order of the entries.
    pub fn targets(&self) -> Vec<&str> {
        let mut seen = foldhash::HashSet::default();
        let all = self.entries.iter().map(|entry| entry.target.as_str());
        all.filter(|target| seen.insert(*target)).collect()
    }
}

/// Divides `stored` bytes among entries that were compressed together.
pub(super) fn share_stored<'a>(entries: impl IntoIterator<Item = &'a mut Entry>, stored: u64) {
    let entries: Vec<&mut Entry> = entries.into_iter().collect();
    let total = entries.iter().map(|entry| u128::from(entry.size)).sum::<u128>().max(1);
    for entry in entries {
        entry.stored = (u128::from(entry.size) * u128::from(stored) / total) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(targets: &[&str]) -> Unit {
        let entries = targets.iter().map(|target| Entry::new(target.to_string(), 1)).collect();
        Unit { form: Form::Files, entries }
    }

    fn chosen(unit: &Unit, gpu: &str) -> String {
        let chosen = unit.chosen(&gpu.parse().unwrap());
        chosen.iter().map(|entry| entry.target.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn native_code_comes_before_generic_and_generic_before_spirv() {
        let all = unit(&["amdgcnspirv", "gfx11-generic", "gfx1100"]);
        assert_eq!(chosen(&all, "gfx1100"), "gfx1100");
        assert_eq!(chosen(&all, "gfx1101"), "gfx11-generic");
        assert_eq!(chosen(&all, "gfx942"), "amdgcnspirv");
        assert_eq!(chosen(&unit(&["gfx1100"]), "gfx942"), "");
    }

    #[test]
    fn code_that_a_runtime_may_overlook_does_not_hide_the_next_choice() {
        let mut both = unit(&["gfx11-generic", "amdgcnspirv"]);
        assert_eq!(chosen(&both, "gfx1154"), "gfx11-generic amdgcnspirv");
        assert_eq!(chosen(&both, "gfx1100"), "gfx11-generic");
        both.entries[0].name_start = Some("hip-amdgcn-amd-amdhsa-".into());
        assert_eq!(chosen(&both, "gfx1100"), "gfx11-generic amdgcnspirv");
    }

    #[test]
    fn an_open_feature_keeps_what_each_of_its_settings_needs() {
        let both = unit(&["gfx90a:xnack+", "gfx90a:xnack-", "amdgcnspirv"]);
        assert_eq!(chosen(&both, "gfx90a"), "gfx90a:xnack+ gfx90a:xnack-");
        assert_eq!(chosen(&both, "gfx90a:xnack-"), "gfx90a:xnack-");
        let one = unit(&["gfx90a:xnack+", "amdgcnspirv"]);
        assert_eq!(chosen(&one, "gfx90a"), "gfx90a:xnack+ amdgcnspirv");
    }

    #[test]
    fn dropping_what_is_not_chosen_changes_no_choice() {
        let codes = [
            "gfx942",
            "gfx942:xnack+",
            "gfx942:sramecc-:xnack-",
            "gfx950",
            "gfx9-4-generic",
            "gfx9-4-generic:xnack-",
            "amdgcnspirv",
        ];
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..200 {
            let whole = unit(&codes.into_iter().filter(|_| random.bool()).collect::<Vec<_>>());
            let gpu: GpuTarget = codes[random.usize(..4)].parse().unwrap();
            let entries = whole.chosen(&gpu).into_iter().cloned().collect();
            let slim = Unit { form: Form::Files, entries };
            for variant in gpu.variants() {
                assert_eq!(slim.chosen(&variant), whole.chosen(&variant), "{variant} in {whole:?}");
            }
        }
    }
}
