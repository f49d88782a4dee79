//! How the tree's runtime reads the variables that select GPUs, where it differs from the newest.

use super::facts::RUNNERS;
use crate::model::gpu_code::LibraryBuild;
use crate::model::rocm::selection::{HIP_MASKS, OVERRIDE, Setting};
use crate::model::tree::Tree;
use crate::sys::environment::Variables;

/// A variable that does not mean to the tree's runtime what it means to the newest.
pub struct Misread {
    pub setting: Setting,
    /// Follows the setting in a sentence.
    pub reason: &'static str,
}

/// Changes `variables` so that the newest runtime would do with them what the tree's does.
pub fn translate(tree: &Tree, variables: &mut Variables) -> Vec<Misread> {
    let has = |builds: &[LibraryBuild]| builds.iter().any(|build| build.is_in(tree));
    let names = variables.keys().filter_map(|name| name.to_str());
    let settings: Vec<Setting> = names.filter_map(|name| Setting::read(variables, name)).collect();
    let (older, mut misread) = (&RUNNERS.older_selection, Vec::new());
    for setting in settings {
        let (is_mask, value) = (HIP_MASKS.contains(&&*setting.name), &setting.value);
        let is_for_node = setting.name.strip_prefix(OVERRIDE).is_some_and(|n| n.starts_with('_'));
        let reason = if is_for_node && has(&older.without_node_overrides) {
            variables.remove(std::ffi::OsStr::new(&setting.name));
            "is ignored: the tree's runtime has no override for one GPU"
        } else if is_mask && value.is_empty() && has(&older.ignoring_empty_lists) {
            variables.remove(std::ffi::OsStr::new(&setting.name));
            "hides nothing: the tree's HIP ignores an empty list"
        } else if is_mask && value.contains("GPU-") && has(&older.without_ids) {
            // What is left of an id names no GPU, and so ends the list.
            variables.insert((&setting.name).into(), value.replace("GPU-", "id ").into());
            "ends at its first id: the tree's HIP takes only numbers"
        } else {
            continue;
        };
        misread.push(Misread { setting, reason });
    }
    misread
}
