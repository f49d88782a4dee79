//! The environment in which the tree comes first and the host's ROCm is gone.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Layout;
use crate::model::rocm::{FACTS, HostRocm, entries};
use crate::sys::environment::Variables;
use crate::sys::paths;

pub const CACHE_FOLDER: &str = "AMD_COMGR_CACHE_DIR";
pub const CACHE_SWITCH: &str = "AMD_COMGR_CACHE";
pub const LOG_FILE: &str = "AMD_COMGR_REDIRECT_LOGS";
/// Names the folder in which the audit library records comgr's actions.
pub const COMPILES: &str = "STAGE_COMPILES";
pub const DUMP_LOG: &str = "comgr.log";
/// What a shell searches when it is given no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Variables to set, and those to unset.
#[derive(Clone, Debug, Default)]
pub struct Changes(pub BTreeMap<String, Option<OsString>>);

impl Changes {
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), Some(value.into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.0.insert(name.into(), None);
    }

    pub fn applied_to(&self, mut variables: Variables) -> Variables {
        for (name, value) in &self.0 {
            match value {
                Some(value) => variables.insert(name.into(), value.clone()),
                None => variables.remove(OsStr::new(name)),
            };
        }
        variables
    }
}

/// `listed` is the tree's root by a name that can stand in a list.
pub fn hermetic(
    tree: &Layout,
    listed: &Path,
    others: &HostRocm<'_>,
    before: &Variables,
) -> Changes {
    let within = |folder: &Path| listed.join(folder).components().collect::<PathBuf>();
    let mut changes = Changes::default();
    for (name, folders) in &FACTS.variables.lists {
        let old = before.get(OsStr::new(name)).map(OsString::as_os_str);
        let old = old.or((name == "PATH").then_some(OsStr::new(DEFAULT_PATH))).unwrap_or_default();
        let mut list: Vec<PathBuf> = tree.existing(folders).into_iter().map(within).collect();
        if list.is_empty() && !entries(name, old).any(|entry| others.holds(entry)) {
            continue;
        }
        for entry in entries(name, old) {
            if !others.holds(entry) && !list.iter().any(|earlier| earlier == entry) {
                list.push(entry.into());
            }
        }
        changes.0.insert(name.clone(), (!list.is_empty()).then(|| paths::join_list(list)));
    }
    for (name, place) in &FACTS.variables.redirects {
        let leads_away = |old: &OsString| entries(name, old).any(|entry| others.holds(entry));
        match tree.place(*place) {
            Some(folder) => changes.set(name, within(folder)),
            None if before.get(OsStr::new(name)).is_some_and(leads_away) => changes.unset(name),
            None => {}
        }
    }
    changes
}

/// Puts the tree's library folders last on `LD_LIBRARY_PATH`.
pub fn add_libraries(variables: &mut Variables, tree: &Layout) {
    const NAME: &str = "LD_LIBRARY_PATH";
    let folders = tree.existing(&FACTS.variables.lists[NAME]);
    if !folders.is_empty() {
        let folders = folders.iter().map(|folder| tree.root.join(folder).into());
        let list = paths::join_list(variables.remove(OsStr::new(NAME)).into_iter().chain(folders));
        variables.insert(NAME.into(), list);
    }
}

/// Makes comgr do each compile anew, and sends temporary files to `folder`.
pub fn dump(changes: &mut Changes, folder: &Path) {
    FACTS.variables.dump.iter().for_each(|(name, value)| changes.set(name, value));
    changes.set("TMPDIR", folder);
}
