//! Whether a tree's own HIP, ROCr and comgr can load a piece of code.

use std::cell::OnceCell;
use std::path::Path;

use super::code::{Entry, Fit};
use super::facts::{CodeKind, FACTS, Need};
use crate::model::rocm;
use crate::model::tree::{Object, Tree};
use crate::sys::paths;

/// A library that the tree does not have comes from the host, and is taken to load anything.
pub struct Runtime<'a> {
    tree: &'a Tree,
    /// For each known need, the library that fails it. Read when some code first has that need.
    failing: Vec<OnceCell<Option<&'a Path>>>,
}

pub struct Refusal<'a> {
    pub library: &'a Path,
    /// Follows the library's path in a sentence.
    pub fault: &'static str,
    pub help: &'static str,
}

impl<'a> Runtime<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        Self { tree, failing: vec![OnceCell::new(); FACTS.runtime.len()] }
    }

    /// Each reason why `entry` would not load. Empty if it would.
    pub fn refusals(&self, entry: &Entry) -> Vec<Refusal<'a>> {
        self.failed(&|kind| match kind {
            CodeKind::Version(least) => entry.version.is_some_and(|own| own >= least),
            CodeKind::Generic => entry.fit() == Fit::Generic,
            CodeKind::Spirv => entry.fit() == Fit::Spirv,
            CodeKind::Compressed => entry.is_compressed,
        })
    }

    /// Whether there is a code object version that this runtime refuses.
    pub fn refuses_a_version(&self) -> bool {
        !self.failed(&|kind| matches!(kind, CodeKind::Version(_))).is_empty()
    }

    fn failed(&self, applies: &dyn Fn(CodeKind) -> bool) -> Vec<Refusal<'a>> {
        let needs = FACTS.runtime.iter().zip(&self.failing).filter(|(need, _)| applies(need.code));
        let refusal = |(need, failing): (&'static Need, &OnceCell<Option<&'a Path>>)| {
            let library = (*failing.get_or_init(|| self.failing_library(need)))?;
            Some(Refusal { library, fault: &need.fault, help: &need.help })
        };
        needs.filter_map(refusal).collect()
    }

    fn failing_library(&self, need: &Need) -> Option<&'a Path> {
        let copies: Vec<Object<'a>> =
            self.tree.libraries().filter(|library| library.name().stem() == need.library).collect();
        let fails = |library: &Object<'_>| {
            let disk = self.tree.disk(library.path);
            is_older(library.path, &need.least_version)
                || need.build.matches(&disk) == Some(false)
                || (matches!(need.code, CodeKind::Spirv) && rocm::comgr_lacks_spirv(&disk))
        };
        copies.first().filter(|_| copies.iter().all(fails)).map(|library| library.path)
    }
}

/// False where the file's name has too few numbers to tell.
fn is_older(library: &Path, least: &[u32]) -> bool {
    let suffix = paths::name(library).split_once(".so.").map_or("", |(_, suffix)| suffix);
    let numbers: Vec<u32> = suffix.split('.').map_while(|part| part.parse().ok()).collect();
    numbers.get(..least.len()).is_some_and(|numbers| numbers < least)
}
