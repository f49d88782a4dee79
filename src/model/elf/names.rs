//! The strings of a dynamic section, which are bytes and need not be UTF-8.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sys::paths::{self, as_text};

/// The name by which a library is asked for, or calls itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Soname(#[serde(with = "as_text")] OsString);

impl Soname {
    pub fn new(name: impl Into<OsString>) -> Self {
        Self(name.into())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(OsStr::from_bytes(bytes))
    }

    /// The last component of a path, as a name that could be asked for.
    pub fn of_file(path: &Path) -> Self {
        Self::new(path.file_name().unwrap_or_default())
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn has_slash(&self) -> bool {
        self.as_bytes().contains(&b'/')
    }

    /// `libx` of `libx.so.1.2`.
    pub fn stem(&self) -> &str {
        self.split().0
    }

    /// `1` of `libx.so.1.2`.
    pub fn major(&self) -> Option<&str> {
        self.split().1.split('.').nth(1)
    }

    fn split(&self) -> (&str, &str) {
        let name = paths::name(self.as_path());
        name.split_once(".so").unwrap_or((name, ""))
    }
}

impl fmt::Display for Soname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&paths::show(&self.0))
    }
}

/// auditwheel adds a dash and eight digits of a hash to the name of each library that it copies.
pub fn is_wheel_hash(part: &str) -> bool {
    part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The value of DT_RPATH or DT_RUNPATH.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchList(#[serde(with = "as_text")] pub OsString);

impl SearchList {
    /// A wholly empty list has no entries; an empty entry among others is the working folder.
    pub fn entries(&self) -> impl Iterator<Item = &Path> {
        let bytes = self.0.as_bytes();
        bytes.split(|byte| *byte == b':').filter(|_| !bytes.is_empty()).map(paths::from_bytes)
    }
}

impl fmt::Display for SearchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.0.is_empty() { "(empty)".into() } else { paths::show(&self.0) })
    }
}
