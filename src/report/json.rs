//! The frame of every JSON result.

use std::path::Path;

use serde::{Serialize, Serializer};

/// A command's JSON result: `{"version":1, ...}` with the fields of `body`.
pub fn json(body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u32,
        #[serde(flatten)]
        body: &'a T,
    }
    crate::format::json::pretty(&Versioned { version: 1, body })
}

/// Writes a path that need not be UTF-8.
pub fn lossy<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&path.to_string_lossy())
}
