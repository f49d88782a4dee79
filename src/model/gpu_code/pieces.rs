//! The files that a library opens for one GPU, looked for where the library would look.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::facts::{FACTS, Piece, processor, target_in_path};
use super::kernel_folder::{KernelFolder, expand};
use crate::model::elf::Image;
use crate::model::rocm::GpuTarget;
use crate::model::tree::Tree;
use crate::sys::{Error, Result, files, paths};

const INDEX_LIMIT: u64 = 64 * files::MEGABYTE;

/// Files of one kind that a library would open, and not find.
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
            (Some(index), _) => self.parts(&index)?,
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
        let is_there = |part: &String| with_endings(part).iter().any(|own| names.contains(&**own));
        let (mut bare, absent): (Vec<String>, Vec<String>) =
            part_names(&self.tree.disk(index))?.into_iter().partition(is_there);
        bare.retain(|part| {
            let is_code = |rest: &str| FACTS.index.code.iter().any(|ending| rest.contains(ending));
            let later = names.range(part.as_str()..);
            let mut own = later.take_while(|name| name.starts_with(part));
            !own.any(|name| is_code(&name[part.len()..]) && self.fits(name))
        });
        let lists = absent.iter().map(|part| with_endings(part).remove(0)).collect();
        let gaps = [
            self.gap(folder, lists, "which its index names"),
            self.gap(folder, bare, "as code for this GPU"),
        ];
        Ok(gaps.into_iter().filter(|gap| !gap.names.is_empty()).collect())
    }

    fn piece(&self, piece: &'static Piece, folders: &[PathBuf]) -> Option<Gap> {
        let spell =
            |text: &str, family: &str| text.replace("{gpu}", self.name).replace("{family}", family);
        let anywhere = |name: &String| folders.iter().any(|folder| self.has(folder, name));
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
        let first = wanted.first().filter(|_| !wanted.iter().any(anywhere))?;
        let gap = self.gap(&folders[0], vec![first.clone()], &piece.role);
        Some(Gap { is_vital: piece.vital, ..gap })
    }

    fn has(&self, folder: &Path, pattern: &str) -> bool {
        expand(self.tree, folder, pattern).iter().any(|way| self.fits(paths::name(way)))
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
    let name = |at: usize| {
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+".contains(byte);
        bytes[at..].iter().take(255).take_while(is_in_name).map(|byte| char::from(*byte)).collect()
    };
    let names = memmem::find_iter(bytes, &FACTS.index.part_start).map(name);
    Ok(names.filter(|name: &String| !name.starts_with(&FACTS.index.with_parts)).collect())
}
