//! Versioned JSON files: manifests, store records and saved hosts.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys::{Error, Result, files};

pub const SIZE_LIMIT: u64 = 256 * files::MEGABYTE;

/// The `version` field of a stored format. Any other than `N` is refused by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Format<const N: u32>;

impl<const N: u32> TryFrom<u32> for Format<N> {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        match found {
            _ if found == N => Ok(Self),
            0 => Err("there is no format 0; formats start at 1".into()),
            _ => Err(format!("format {found} needs a newer stage; this one reads format {N}")),
        }
    }
}

impl<const N: u32> From<Format<N>> for u32 {
    fn from(_: Format<N>) -> Self {
        N
    }
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = files::read_edited_text(path, SIZE_LIMIT)?;
    serde_json::from_str(&text).map_err(|error| files::naming(path)(Error::of(error)))
}

/// Reads one of the store's own records. The limit on a tree's entries is what bounds its size.
pub fn load_record<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = files::read_text(path, u64::from(u32::MAX))?;
    serde_json::from_str(&text).map_err(|error| files::naming(path)(Error::of(error)))
}

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    files::replace(path, compact(value).as_bytes(), 0o644)
}

const ALWAYS_SERIALISES: &str = "our types have string keys and no fallible fields";

pub fn compact(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(ALWAYS_SERIALISES)
}

pub fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect(ALWAYS_SERIALISES) + "\n"
}
