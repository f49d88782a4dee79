//! Whether a tree's own HIP, ROCr and comgr can load a piece of code.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::code::Entry;
use super::facts::{CodeKind, FACTS, RuntimeNeed, compare_version, processor};
use crate::model::elf::Image;
use crate::model::rocm::{self, GpuTarget};
use crate::model::tree::{Object, Tree};

/// A library that the tree does not have comes from the host, and is taken to load anything.
pub struct Runtime<'a> {
    tree: &'a Tree,
    /// What to call the tree's root.
    root_name: &'a Path,
    /// By need and processor, the library that fails it. Read when some code first has that need.
    failing: RefCell<HashMap<(usize, String), Option<&'a Path>>>,
}

pub struct Refusal<'a> {
    pub library: &'a Path,
    /// Follows the library's path in a sentence.
    pub fault: &'static str,
    pub help: &'static str,
}

impl<'a> Runtime<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        Self::named(tree, Path::new(""))
    }

    /// For the code of another tree, from which this one's files must be told apart.
    pub fn named(tree: &'a Tree, root_name: &'a Path) -> Self {
        Self { tree, root_name, failing: RefCell::default() }
    }

    /// What to call one of its libraries.
    pub fn name(&self, library: &Path) -> PathBuf {
        self.root_name.join(library)
    }

    /// Each reason why `entry` would not load on the GPU of that target. Empty if it would.
    pub fn refusals(&self, entry: &Entry, gpu: &str) -> Vec<Refusal<'a>> {
        let gpu = processor(gpu);
        self.failed(gpu, |kind| match kind {
            // Bitcode is for the linker, which takes any name.
            CodeKind::PlainNamed(_) | CodeKind::CompressedNamed(_) if entry.version.is_none() => {
                false
            }
            _ => entry.is(kind, gpu),
        })
    }

    /// Whether there is a code object version that this runtime refuses.
    pub fn refuses_a_version(&self) -> bool {
        !self.failed("", |kind| matches!(kind, CodeKind::Version(_))).is_empty()
    }

    /// The library whose table of GPUs lacks `gpu`. One with no such table says nothing.
    pub fn not_knowing(&self, gpu: &GpuTarget) -> Option<&'a Path> {
        let name = gpu.stepping().map_or(gpu.processor(), |stepping| &stepping.processor);
        let lacks = |library: Object<'_>| {
            Image::open(&self.tree.disk(library.path)).is_ok_and(|image| {
                !image.contains(name) && FACTS.gpu_tables.always.iter().all(|n| image.contains(n))
            })
        };
        let is_one_gpu = !gpu.is_spirv() && !name.ends_with("-generic");
        FACTS.gpu_tables.libraries.iter().filter(|_| is_one_gpu).find_map(|stem| {
            let mut copies = self.tree.libraries().filter(|own| own.name().stem() == stem);
            self.tree.library(stem).filter(|_| copies.all(lacks)).map(|library| library.path)
        })
    }

    /// Whether kpack tries the next archive when one lacks a bundle. `None` if it is the host's.
    pub fn kpack_looks_on(&self) -> Option<bool> {
        let build = &FACTS.kpack_looking_on;
        self.tree.library(&build.library).map(|_| build.is_in(self.tree))
    }

    fn failed(&self, gpu: &str, applies: impl Fn(&CodeKind) -> bool) -> Vec<Refusal<'a>> {
        let needs = FACTS.runtime.iter().enumerate().filter(|(_, need)| applies(&need.code));
        let refusal = |(index, need): (usize, &'static RuntimeNeed)| {
            let mut failing = self.failing.borrow_mut();
            let known = failing.entry((index, gpu.into()));
            let library = (*known.or_insert_with(|| self.failing_library(need, gpu)))?;
            Some(Refusal { library, fault: &need.fault, help: &need.help })
        };
        needs.filter_map(refusal).collect()
    }

    fn failing_library(&self, need: &RuntimeNeed, gpu: &str) -> Option<&'a Path> {
        let copies: Vec<Object<'a>> =
            self.tree.libraries().filter(|library| library.name().stem() == need.library).collect();
        let fails = |library: &Object<'_>| {
            let disk = self.tree.disk(library.path);
            compare_version(library.path, &need.least_version) == Some(Ordering::Less)
                || need.build.matches(&disk, gpu) == Some(false)
                || need.refusing.as_ref().and_then(|build| build.matches(&disk, gpu)) == Some(true)
                || (matches!(need.code, CodeKind::Spirv) && rocm::comgr_lacks_spirv(&disk))
        };
        copies.first().filter(|_| copies.iter().all(fails)).map(|library| library.path)
    }
}
