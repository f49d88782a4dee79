//! Whether a tree's own HIP, ROCr and comgr can load a piece of code.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::path::Path;

use foldhash::HashMap;

use super::code::Entry;
use super::facts::{CodeKind, FACTS, RuntimeNeed, compare_version, processor};
use crate::model::rocm;
use crate::model::tree::{Object, Tree};

/// A library that the tree does not have comes from the host, and is taken to load anything.
pub struct Runtime<'a> {
    tree: &'a Tree,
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
        Self { tree, failing: RefCell::default() }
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
