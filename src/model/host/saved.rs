//! `runner.json`: enough of a machine to judge a tree for it somewhere else.

use std::collections::BTreeMap;
use std::ffi::OsString;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{Files, Glibc, Host, View};
use crate::format::json::Format;
use crate::model::elf::Soname;
use crate::model::tree::Node;
use crate::sys::paths::as_text;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    version: Format<1>,
    /// The targets of the GPUs that a program there would see.
    pub gpus: Vec<String>,
    glibc: Glibc,
    #[serde(with = "as_text")]
    library_path: OsString,
    preloads: Vec<Soname>,
    /// `ld.so.cache` in base64.
    cache: String,
    files: BTreeMap<Soname, Node>,
}

impl Saved {
    /// Keeps each entry that has been looked at through `view`.
    pub fn new(view: View<'_>, gpus: Vec<String>) -> Self {
        let host = view.host;
        Self {
            version: Format,
            gpus,
            glibc: host.glibc.clone(),
            library_path: host.library_path.clone(),
            preloads: host.preloads.clone(),
            cache: BASE64_STANDARD.encode(&host.cache),
            files: view.into_seen().map(|(path, node)| (Soname::new(path), node)).collect(),
        }
    }

    pub fn into_host(self) -> Result<Host, base64::DecodeError> {
        Ok(Host {
            cache: BASE64_STANDARD.decode(self.cache)?,
            glibc: self.glibc,
            preloads: self.preloads,
            library_path: self.library_path,
            detail: crate::model::elf::Detail::Whole,
            files: Files::Saved(self.files),
        })
    }
}
