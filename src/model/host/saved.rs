//! `runner.json`: enough of a machine to judge a tree for it somewhere else.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::glibc::Glibc;
use super::hardware::{Hardware, HardwareSource};
use super::machine::{Files, Host};
use super::view::View;
use crate::format::json::Format;
use crate::model::elf::Soname;
use crate::model::tree::Node;
use crate::sys::paths::{as_text, show};
use crate::sys::{Error, Result};

#[derive(Serialize, Deserialize)]
pub struct Saved {
    version: Format<1>,
    /// The targets of the GPUs that a program there would see.
    pub gpus: Vec<String>,
    #[serde(default)]
    hardware: Option<Hardware>,
    glibc: Glibc,
    #[serde(with = "as_text")]
    library_path: OsString,
    preloads: Vec<Soname>,
    /// `ld.so.cache` in base64.
    cache: String,
    files: BTreeMap<Soname, Node>,
    /// The first of its files or folders that could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    closed: Option<String>,
}

impl Saved {
    /// Keeps each entry that has been looked at through `view`.
    pub fn new(view: View<'_>, gpus: Vec<String>, hardware: Hardware) -> Self {
        let host = view.host;
        Self {
            version: Format,
            gpus,
            hardware: Some(hardware),
            glibc: host.glibc.clone(),
            library_path: host.library_path.clone(),
            preloads: host.preloads.clone(),
            cache: BASE64_STANDARD.encode(&host.cache),
            closed: host.first_closed().map(show),
            files: view.into_seen().map(|(path, node)| (Soname::new(path), node)).collect(),
        }
    }

    /// The GPUs with their features, as targets or as virtual GPUs. One that is neither is an error.
    pub fn parse_gpus<T: FromStr<Err = String>>(&self) -> Result<Vec<T>> {
        let with_features = |gpu: &String| {
            let cards = self.hardware.iter().flat_map(|hardware| &hardware.gpus);
            let targets = cards.map(|card| card.target.clone());
            let own: BTreeSet<_> =
                targets.filter(|own| own.split(':').next() == Some(gpu)).collect();
            if own.is_empty() { [gpu.clone()].into() } else { own }
        };
        self.gpus
            .iter()
            .flat_map(with_features)
            .map(|gpu| gpu.parse().map_err(Error::new))
            .collect()
    }

    pub fn into_host(self) -> Result<Host> {
        Ok(Host {
            cache: BASE64_STANDARD.decode(self.cache).map_err(Error::new)?,
            glibc: self.glibc,
            preloads: self.preloads,
            library_path: self.library_path,
            detail: crate::model::elf::Detail::Whole,
            hardware: self
                .hardware
                .map_or(HardwareSource::NotSaved(self.gpus), HardwareSource::Saved),
            files: Files::Saved(self.files),
            closed: self.closed.map(|path| OnceLock::from(PathBuf::from(path))).unwrap_or_default(),
        })
    }
}
