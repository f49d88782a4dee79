//! The files that a library opens for one GPU, looked for where the library would look.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::code::Depth;
use super::facts::{FACTS, Piece, processor, target_in_path};
use super::kernel_folder::{KernelFolder, expand};
use crate::model::elf::Image;
use crate::model::rocm::GpuTarget;
use crate::model::tree::Tree;
use crate::sys::{Error, Result, files, paths};

const INDEX_LIMIT: u64 = 64 * files::MEGABYTE;
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Files of one kind that a library would open, and not find or not be able to use.
#[derive(Debug)]
pub struct Gap {
    pub folder: PathBuf,
    pub names: Vec<String>,
    /// Follows the names in a sentence.
    pub role: &'static str,
    /// Otherwise only a few of the library's functions fail.
    pub is_vital: bool,
}

/// One look into a kernel folder, on a GPU whose features are all stated.
struct Search<'a> {
    tree: &'a Tree,
    kernels: &'a KernelFolder,
    gpu: &'a GpuTarget,
    /// The processor that the files are named after: the GPU's own, or its generic one.
    name: &'a str,
}

impl KernelFolder {
    /// What is missing on `gpu`, for which the folder has files of `target`.
    ///
    /// Where `gpu` leaves a feature open, the setting that lacks least counts.
    pub fn gaps(&self, tree: &Tree, gpu: &GpuTarget, target: &str) -> Result<Vec<Gap>> {
        let usual = [self.usual_place()];
        let ways = if self.ways.is_empty() { &usual[..] } else { &self.ways };
        let mut outcomes = Vec::new();
        for gpu in gpu.variants().iter().rev() {
            for way in ways {
                let gaps =
                    Search { tree, kernels: self, gpu, name: processor(target) }.gaps(way)?;
                if gaps.is_empty() {
                    return Ok(gaps);
                }
                outcomes.push(gaps);
            }
        }
        let count = |gaps: &Vec<Gap>| gaps.iter().map(|gap| gap.names.len()).sum::<usize>();
        Ok(outcomes.into_iter().min_by_key(count).unwrap_or_default())
    }
}

impl Search<'_> {
    fn gaps(&self, way: &Path) -> Result<Vec<Gap>> {
        let known = self.kernels.known;
        let xnack = self.gpu.feature("xnack").map(|xnack| format!("{}-{xnack}", self.name));
        let own = xnack.into_iter().chain([self.name.to_owned()]).map(|name| way.join(name));
        let folders: Vec<PathBuf> =
            own.filter(|own| self.tree.has(own)).chain([way.into()]).collect();
        let tried = if known.stays_in_subfolder { &folders[..1] } else { &folders[..] };

        let stems = known.index.iter().map(|stem| stem.replace("{gpu}", self.name));
        let names: Vec<String> = stems.flat_map(|stem| with_endings(&stem)).collect();
        let mut places = tried.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let mut gaps = match (places.find(|index| self.tree.has(index)), names.first()) {
            (Some(index), _) => match self.unusable(&index) {
                Some(gap) => vec![gap],
                None => self.parts(&index)?,
            },
            (None, Some(first)) => {
                return Ok(vec![self.gap(&tried[0], vec![first.clone()], "which lists them")]);
            }
            (None, None) => Vec::new(),
        };
        gaps.extend(known.pieces.iter().filter_map(|piece| self.piece(piece, &folders)));
        Ok(gaps)
    }

    /// What an index names and its folder lacks: lists of kernels, and the code of each list.
    fn parts(&self, index: &Path) -> Result<Vec<Gap>> {
        let folder = paths::parent(index);
        if !paths::name(index).starts_with(&FACTS.index.with_parts) {
            return Ok(Vec::new());
        }
        let ways = expand(self.tree, folder, &format!("{}*", FACTS.index.part_start));
        let names: BTreeSet<&str> = ways.iter().map(|way| paths::name(way)).collect();
        let mut opened = Vec::new();
        let is_there = |part: &String| {
            let list = with_endings(part).into_iter().find(|own| names.contains(&**own));
            list.map(|list| opened.push(folder.join(list))).is_some()
        };
        let (mut bare, absent): (Vec<String>, Vec<String>) =
            part_names(&self.tree.disk(index))?.into_iter().partition(is_there);
        bare.retain(|part| {
            let later = names.range(part.as_str()..);
            let own = later.take_while(|name| name.starts_with(part));
            let code = own.filter(|name| is_code(&name[part.len()..]) && self.fits(name));
            code.map(|name| opened.push(folder.join(name))).count() == 0
        });
        let lists = absent.iter().map(|part| with_endings(part).remove(0)).collect();
        let gaps = [
            self.gap(folder, lists, "which its index names"),
            self.gap(folder, bare, "as code for this GPU"),
        ];
        let mut gaps: Vec<Gap> = gaps.into_iter().filter(|gap| !gap.names.is_empty()).collect();
        for gap in BTreeSet::from_iter(opened).iter().filter_map(|file| self.unusable(file)) {
            match gaps.iter_mut().find(|other| other.role == gap.role) {
                Some(other) => other.names.extend(gap.names),
                None => gaps.push(gap),
            }
        }
        Ok(gaps)
    }

    fn piece(&self, piece: &'static Piece, folders: &[PathBuf]) -> Option<Gap> {
        let spell =
            |text: &str, family: &str| text.replace("{gpu}", self.name).replace("{family}", family);
        let for_others = piece.name.contains("{gpu}*").then(|| piece.name.replace("{gpu}*", "*"));
        let others_have_it = for_others
            .is_some_and(|name| folders.iter().any(|f| !expand(self.tree, f, &name).is_empty()));
        let library = Image::open(&self.tree.disk(&self.kernels.library)).ok()?;
        let is_asked_for = |family: &&String| {
            others_have_it || library.contains(&spell(&piece.if_contains, family))
        };
        let mut families = families(self.name);
        families.truncate(if piece.name.contains("{family}") { usize::MAX } else { 1 });
        let wanted: Vec<String> =
            families.iter().filter(is_asked_for).map(|family| spell(&piece.name, family)).collect();
        let places = wanted.iter().flat_map(|name| folders.iter().map(move |own| (own, name)));
        let mut found = places.map(|(folder, name)| self.matching(folder, name));
        let gap = match found.find(|files| !files.is_empty()) {
            Some(files) => files.iter().find_map(|file| self.unusable(file))?,
            None => self.gap(&folders[0], vec![wanted.first()?.clone()], &piece.role),
        };
        Some(Gap { is_vital: piece.vital, ..gap })
    }

    fn matching(&self, folder: &Path, pattern: &str) -> Vec<PathBuf> {
        let mut found = expand(self.tree, folder, pattern);
        found.retain(|way| self.fits(paths::name(way)));
        found
    }

    /// A file that is there in name only. The survey reports those that cannot be read.
    fn unusable(&self, file: &Path) -> Option<Gap> {
        let (name, disk) = (paths::name(file), self.tree.disk(&self.tree.resolve(file).ok()?.0));
        let mut head = Vec::new();
        files::open(&disk).ok()?.0.take(LFS_POINTER.len() as u64).read_to_end(&mut head).ok()?;
        // The survey judges the code of a file that is named after no GPU.
        let is_for_gpu = is_code(name) && target_in_path(name).is_some();
        let lacks_code = || {
            let code = super::file::read(&disk, Depth::Headers);
            code.is_ok_and(|code| code.units.iter().all(|unit| unit.chosen(self.gpu).is_empty()))
        };
        let role = match &head[..] {
            [] => "but for an empty file of that name",
            LFS_POINTER => "but for a Git LFS pointer of that name",
            _ if is_for_gpu && lacks_code() => {
                "but for a file of that name with no code for this GPU"
            }
            _ => return None,
        };
        Some(self.gap(paths::parent(file), vec![name.into()], role))
    }

    /// Whether a file is not named after another target.
    fn fits(&self, name: &str) -> bool {
        target_in_path(name).is_none_or(|(_, target)| self.gpu.runs(&target))
    }

    fn gap(&self, folder: &Path, names: Vec<String>, role: &'static str) -> Gap {
        let folder = self.tree.resolve(folder).map_or_else(|_| folder.into(), |(real, _)| real);
        Gap { folder, names, role, is_vital: true }
    }
}

fn is_code(name: &str) -> bool {
    FACTS.index.code.iter().any(|ending| name.contains(ending))
}

fn with_endings(stem: &str) -> Vec<String> {
    FACTS.index.endings.iter().map(|ending| format!("{stem}{ending}")).collect()
}

/// gfx1100, gfx110x and gfx11xx.
fn families(processor: &str) -> Vec<String> {
    let masked = |count: usize| {
        Some(processor.get(..processor.len().checked_sub(count)?)?.to_owned() + &"x".repeat(count))
    };
    (0..3).filter_map(masked).collect()
}

/// In MessagePack and in YAML alike, a name is plain text, and no letter follows it.
fn part_names(index: &Path) -> Result<BTreeSet<String>> {
    let (stored, mut inflated) = (files::read(index, INDEX_LIMIT)?, Vec::new());
    let mut decoder = flate2::read::ZlibDecoder::new(&stored[..]).take(INDEX_LIMIT + 1);
    let bytes = match decoder.read_to_end(&mut inflated) {
        Ok(size) if size as u64 > INDEX_LIMIT => {
            return Err(files::naming(index)(Error::new("it expands beyond the limit of 64 MiB")));
        }
        Ok(_) => &inflated,
        Err(error) if !inflated.is_empty() => return Err(files::naming(index)(error)),
        Err(_) => &stored,
    };
    let is_map = matches!(bytes.first(), Some(0x80..=0x8f | 0xde | 0xdf));
    if is_map && rmp_serde::from_slice::<serde::de::IgnoredAny>(bytes).is_err() {
        return Err(files::naming(index)(Error::new("it is cut short or damaged")));
    }
    let name = |at: usize| {
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+".contains(byte);
        bytes[at..].iter().take(255).take_while(is_in_name).map(|byte| char::from(*byte)).collect()
    };
    let names = memmem::find_iter(bytes, &FACTS.index.part_start).map(name);
    Ok(names.filter(|name: &String| !name.starts_with(&FACTS.index.with_parts)).collect())
}
