//! What is known about GPU code, read from `recipes/kernels.toml`, and the names of targets.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::elf::Image;
use crate::model::tree::Tree;
use crate::sys::paths;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub folders: Vec<KnownFolder>,
    pub runtime: Vec<RuntimeNeed>,
    pub index: Index,
    pub kpack_looking_on: LibraryBuild,
    pub gpu_tables: GpuTables,
    pub processors: BTreeMap<String, u8>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownFolder {
    pub library: String,
    pub places: Vec<String>,
    #[serde(default)]
    pub index: Vec<String>,
    /// The CMake option that chooses the library's GPUs.
    pub option: Option<String>,
    /// A build that reads no such folder.
    pub unless: Option<BuildMarks>,
    /// A build that has no kernels for any GPU without the folder.
    pub needed_by: Option<BuildMarks>,
    /// Whether a subfolder that is named after the GPU hides the files above it.
    #[serde(default)]
    pub stays_in_subfolder: bool,
    #[serde(default)]
    pub pieces: Vec<Piece>,
}

/// A file that a library opens beside its index.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Piece {
    pub name: String,
    pub if_contains: String,
    pub role: String,
    #[serde(default)]
    pub vital: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Index {
    pub endings: Vec<String>,
    pub with_parts: String,
    pub part_start: String,
    pub code: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpuTables {
    pub libraries: Vec<String>,
    pub always: Vec<String>,
}

/// What one kind of code asks of one library of the runtime.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RuntimeNeed {
    pub code: CodeKind,
    pub library: String,
    #[serde(default)]
    pub build: BuildMarks,
    #[serde(default)]
    pub least_version: Vec<u32>,
    /// A build that fails, whatever `build` and `least_version` say.
    pub refusing: Option<BuildMarks>,
    /// Follows the library's path in a sentence.
    pub fault: String,
    pub help: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeKind {
    /// This code object version, or a later one.
    Version(u8),
    Generic,
    /// Generic code, on one of these processors.
    GenericOn(Vec<String>),
    Compressed,
    /// A compressed bundle whose header has this version.
    Header(u16),
    /// An entry of a bundle whose name has one of these before the target.
    PlainNamed(Vec<String>),
    CompressedNamed(Vec<String>),
    Spirv,
    CompressedSpirv,
    /// Generic code, compressed together with that of another family.
    SeveralGenerics,
}

impl CodeKind {
    /// Whether a runtime that cannot take such code looks on, as if it were not there.
    pub fn is_overlooked(&self) -> bool {
        matches!(self, Self::GenericOn(_) | Self::PlainNamed(_) | Self::CompressedNamed(_))
    }
}

/// A build of a library, recognised by its string constants and the version in its file's name.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BuildMarks {
    contains: Vec<String>,
    lacks: Vec<String>,
    since: Vec<u32>,
    before: Option<Vec<u32>>,
}

/// One build of one library.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LibraryBuild {
    pub library: String,
    build: BuildMarks,
}

impl LibraryBuild {
    pub fn is_in(&self, tree: &Tree) -> bool {
        let library = tree.library(&self.library);
        library.is_some_and(|own| self.build.matches(&tree.disk(own.path), "") == Some(true))
    }
}

impl BuildMarks {
    /// `None` if the file cannot be read. `gpu` takes the place of `{gpu}` in the constants.
    pub fn matches(&self, library: &Path, gpu: &str) -> Option<bool> {
        let is_before = |end: &Vec<u32>| compare_version(library, end) == Some(Ordering::Less);
        if compare_version(library, &self.since).is_none_or(Ordering::is_lt)
            || !self.before.as_ref().is_none_or(is_before)
        {
            return Some(false);
        }
        let image = Image::open(library).ok()?;
        let has_any = |texts: &[String]| {
            texts.iter().try_fold(false, |found, text| {
                Some(found || !image.constants_from(&text.replace("{gpu}", gpu)).ok()?.is_empty())
            })
        };
        Some((self.contains.is_empty() || has_any(&self.contains)?) && !has_any(&self.lacks)?)
    }
}

/// How the version in a library's file name compares. `None` where it has too few numbers to tell.
pub fn compare_version(library: &Path, other: &[u32]) -> Option<Ordering> {
    let suffix = paths::name(library).split_once(".so.").map_or("", |(_, suffix)| suffix);
    let numbers: Vec<u32> = suffix.split('.').map_while(|part| part.parse().ok()).collect();
    let mut orders = numbers.iter().zip(other).map(|(own, other)| own.cmp(other));
    orders.find(|order| order.is_ne()).or((numbers.len() >= other.len()).then_some(Ordering::Equal))
}

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let text = include_str!("../../../recipes/kernels.toml");
    toml::from_str(text).expect("recipes/kernels.toml is valid")
});

/// `gfx90a` for `gfx90a:xnack-`.
pub fn processor(target: &str) -> &str {
    target.split(':').next().unwrap_or("")
}

/// Orders targets by generation: gfx906, gfx90a, gfx1030, then the generic ones and SPIR-V.
pub fn sort_key(target: &str) -> (bool, bool, usize, &str) {
    let name = processor(target);
    let number = name.split('-').next().unwrap_or("");
    (!name.starts_with("gfx"), name.ends_with("-generic"), number.len(), target)
}

/// The target that a file's path names, and where in the path that name starts.
///
/// Libraries add to the name: `gfx90a-xnack+.hsaco`, or MIOpen's `gfx90a68` for 104 compute units.
pub fn target_in_path(path: &str) -> Option<(usize, String)> {
    path.match_indices("gfx").find_map(|(at, _)| {
        let rest = &path[at..];
        let known = FACTS.processors.keys().filter(|name| rest.starts_with(*name));
        let word = rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let is_newer = matches!(word.len(), 6 | 7)
            && word[3..].starts_with(|c: char| c.is_ascii_digit())
            && word[3..].bytes().all(|byte| byte.is_ascii_hexdigit());
        let name = known.map(String::as_str).max_by_key(|name| name.len());
        let mut target = name.or(is_newer.then_some(word))?.to_owned();
        let mut rest = &rest[target.len()..];
        for feature in ["sramecc+", "sramecc-", "xnack+", "xnack-"] {
            let after = rest.strip_prefix(['-', ':', '_']).and_then(|r| r.strip_prefix(feature));
            if let Some(after) = after {
                (target, rest) = (format!("{target}:{feature}"), after);
            }
        }
        Some((at, target))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_the_gpu_that_its_library_means() {
        for (path, target) in [
            ("TensileLibrary_lazy_gfx1100.dat", Some("gfx1100")),
            ("Kernels.so-000-gfx90a-xnack+.hsaco", Some("gfx90a:xnack+")),
            ("k_gfx942:sramecc+:xnack-.co", Some("gfx942:sramecc+:xnack-")),
            ("gfx1151/TensileLibrary.dat.zlib", Some("gfx1151")),
            ("TensileLibrary_gfx10-3-generic.co", Some("gfx10-3-generic")),
            ("gfx1250-strict/TensileLibrary_lazy_gfx1250-strict.dat", Some("gfx1250-strict")),
            // What hipBLASLt loads on the first stepping, while ROCr calls that gfx1250.
            ("gfx1250v0/TensileLibrary_lazy_gfx1250.dat", Some("gfx1250")),
            ("gfx90a68.HIP.fdb.txt", Some("gfx90a")),
            ("gfx103036.kdb", Some("gfx1030")),
            ("extop_gfx1400.co", Some("gfx1400")),
            ("amd-gfx120x/flash/a.aks2", None),
            ("gfx11xx/gfx1101.co", Some("gfx1101")),
            ("gfxface.co", None),
            ("TensileLibrary_Type_SS_fallback.dat", None),
        ] {
            assert_eq!(target_in_path(path).map(|found| found.1).as_deref(), target, "{path}");
        }
    }

    #[test]
    fn a_file_name_tells_a_version_as_far_as_its_numbers_go() {
        let compare = |name: &str| compare_version(name.as_ref(), &[6, 2]);
        assert_eq!(compare("libx.so.5"), Some(Ordering::Less));
        assert_eq!(compare("libx.so.6.1.40091-7115f2e"), Some(Ordering::Less));
        assert_eq!(compare("libx.so.6.2.1"), Some(Ordering::Equal));
        assert_eq!(compare("libx.so.7"), Some(Ordering::Greater));
        assert_eq!([compare("libx.so.6"), compare("libx.so")], [None, None]);
    }

    #[test]
    fn no_two_processors_share_a_number() {
        let numbers: std::collections::BTreeSet<_> = FACTS.processors.values().collect();
        assert_eq!(numbers.len(), FACTS.processors.len());
    }

    #[test]
    fn targets_sort_by_generation() {
        let sorted = [
            "gfx90a",
            "gfx1030",
            "gfx1250-strict",
            "gfx1251",
            "gfx9-generic",
            "gfx11-generic",
            "amdgcnspirv",
        ];
        assert!(sorted.is_sorted_by_key(|target| sort_key(target)));
    }
}
