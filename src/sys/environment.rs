//! The one place that reads this process's environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

/// A set of environment variables, for a child or from a saved host.
pub type Variables = BTreeMap<OsString, OsString>;

pub fn all() -> Variables {
    std::env::vars_os().collect()
}

/// A variable's value. An empty one counts as unset, as CI systems leave them.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// A setting that a person typed, without stray spaces around it.
pub fn setting(name: &str) -> Option<String> {
    let value = get(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// The XDG cache folder.
pub fn cache_home() -> Option<PathBuf> {
    let named = get("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    named.or_else(|| Some(home()?.join(".cache")))
}

pub fn temporary() -> PathBuf {
    get("TMPDIR").map_or("/tmp".into(), PathBuf::from)
}

/// The folders of a `PATH`-like variable.
pub fn folders(name: &str) -> Vec<PathBuf> {
    get(name).map(|list| std::env::split_paths(&list).collect()).unwrap_or_default()
}

/// Finds a program on the caller's `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    which::which(name).ok()
}
