//! The bundles of a file, as far as they explain the runtime's answers.

use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;

use super::refusal::Entry;
use crate::model::elf::{self, bundle};
use crate::sys::{Error, Result, files};

/// What one call hands to HIP.
pub struct Unit {
    pub offset: u64,
    pub entries: Vec<Entry>,
}

pub fn units(path: &Path) -> Result<Vec<Unit>> {
    let (file, _) = files::open(path)?;
    let unit = |(offset, targets): (u64, Vec<String>)| {
        // One compiler made all the code objects of a bundle, so the first states their version.
        let mut head = vec![0; 8192];
        _ = file.read_at(&mut head, offset);
        let abi = memmem::find(&head, elf::MAGIC).and_then(|at| head.get(at + 8));
        let version = abi.map(|abi| abi.saturating_add(2));
        Unit {
            offset,
            entries: targets.into_iter().map(|target| Entry { target, version }).collect(),
        }
    };
    Ok(bundle::read_placed(path).map_err(Error::of)?.into_iter().map(unit).collect())
}
