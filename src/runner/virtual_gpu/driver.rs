//! A set of virtual GPUs, and the variables that put a process on them.

use std::ffi::OsStr;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use super::facts::FACTS;
use super::gpu::VirtualGpu;
use super::journal::Journal;
use super::topology;
use crate::model::environment::variables::Changes;
use crate::model::rocm;
use crate::runner::run::home::Home;
use crate::sys::environment::{self, Variables};
use crate::sys::scratch::Scratch;
use crate::sys::{Result, paths};

const STAND_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/virtual-gpu.so"));
/// `c/base.c` reads these two.
pub const ROOT_VARIABLE: &str = "STAGE_VIRTUAL_GPU";
const JOURNAL_VARIABLE: &str = "STAGE_VIRTUAL_GPU_JOURNAL";

/// Its files are removed on drop.
pub struct Driver {
    pub(super) gpus: Vec<VirtualGpu>,
    pub(super) home: Home,
    stand_in: PathBuf,
    scratch: Scratch,
}

/// One child's place on the GPUs: the variables that it needs, and the journal that it writes.
pub struct Attachment {
    pub changes: Changes,
    folder: tempfile::TempDir,
}

/// `LD_PRELOAD` has no quoting, and unlike ld.so's other lists it is also split at spaces.
fn can_be_preloaded(path: &Path) -> bool {
    !paths::bytes(path).iter().any(|byte| b" :$".contains(byte))
}

impl Driver {
    pub fn new(gpus: &[VirtualGpu], home: &Home) -> Result<Self> {
        let temporary = Some(environment::temporary()).filter(|folder| can_be_preloaded(folder));
        let scratch = Scratch::new(&temporary.unwrap_or("/tmp".into()))?;
        topology::write(&scratch.join("root"), gpus)?;
        let mut stand_in = home.install("virtual-gpu", STAND_IN)?;
        if !can_be_preloaded(&stand_in) {
            fs_err::os::unix::fs::symlink(&stand_in, scratch.join("stand-in"))?;
            stand_in = scratch.join("stand-in");
        }
        Ok(Self { gpus: gpus.into(), home: home.clone(), stand_in, scratch })
    }

    pub fn listed(&self) -> Vec<rocm::gpus::Gpu> {
        topology::listed(&self.gpus)
    }

    /// Whether a library that a process loaded, by the name that it was opened with, is ours.
    pub fn is_stand_in(&self, library: &Path) -> bool {
        library == self.stand_in
    }

    /// `variables` is the whole environment that the child would otherwise get.
    pub fn attach(&self, variables: &Variables) -> Result<Attachment> {
        let folder = tempfile::tempdir_in(self.scratch.join(""))?;
        let mut attachment = Attachment { changes: Changes::default(), folder };
        let journal = attachment.join("journal");
        fs_err::write(&journal, "")?;
        let (changes, known) = (&mut attachment.changes, &FACTS.variables);
        changes.set(ROOT_VARIABLE, self.scratch.join("root"));
        changes.set(JOURNAL_VARIABLE, journal);

        let old = |name: &str| variables.get(OsStr::new(name)).map(|value| &**value);
        let preloads = rocm::entries("LD_PRELOAD", old("LD_PRELOAD").unwrap_or_default());
        let others = preloads.filter(|other| *other != self.stand_in);
        changes.set("LD_PRELOAD", paths::join_list(others.chain([&*self.stand_in])));
        // AddressSanitizer otherwise refuses to start behind a preloaded library.
        let link_order = OsStr::new("verify_asan_link_order=0");
        changes.set(
            "ASAN_OPTIONS",
            paths::join_list(old("ASAN_OPTIONS").into_iter().chain([link_order])),
        );

        let lacks_images = self.gpus.iter().any(|gpu| gpu.generation.images.is_none());
        for (name, value) in
            known.always.iter().chain(known.without_images.iter().filter(|_| lacks_images))
        {
            changes.set(name, value);
        }
        for stepping in self.gpus.iter().filter_map(|gpu| gpu.target().stepping()) {
            changes.set(&stepping.variable, &stepping.value);
        }
        known.unset.iter().filter(|name| old(name).is_some()).for_each(|name| changes.unset(name));
        Ok(attachment)
    }
}

impl Attachment {
    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What has been recorded so far. A program that removed the journal must not pass.
    pub fn journal(&self) -> Result<Journal> {
        Journal::read(BufReader::new(fs_err::File::open(self.join("journal"))?))
    }
}
