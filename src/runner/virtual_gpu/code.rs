//! The bundles of a file, as far as they explain the runtime's answers.

use std::path::Path;

use super::refusal::Entry;
use crate::model::gpu_code::{self, Form};
use crate::sys::{Error, Result};

/// What one call hands to HIP.
pub struct Unit {
    pub offset: u64,
    pub entries: Vec<Entry>,
}

pub fn units(path: &Path) -> Result<Vec<Unit>> {
    let code = gpu_code::read(path, gpu_code::Depth::Headers).map_err(Error::of)?;
    let unit = |unit: gpu_code::Unit| Unit {
        offset: if let Form::Bundle(bytes) = &unit.form { bytes.start } else { 0 },
        entries: unit
            .entries
            .into_iter()
            .map(|e| Entry { target: e.target, version: e.version })
            .collect(),
    };
    Ok(code.units.into_iter().map(unit).collect())
}
