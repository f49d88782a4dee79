//! What `recipes/doctor.toml` says.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::gpu_code::LibraryBuild;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub needs_cwsr_size: Vec<String>,
    pub doorbell_refusal: String,
    pub doorbell_type: u64,
    pub wsl_marks: Vec<String>,
    pub least_shm_mib: u64,
    pub older_selection: OlderSelection,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OlderSelection {
    pub without_node_overrides: Vec<LibraryBuild>,
    pub ignoring_empty_lists: Vec<LibraryBuild>,
    pub without_ids: Vec<LibraryBuild>,
}

pub static RUNNERS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../recipes/doctor.toml"))
        .expect("recipes/doctor.toml is valid")
});
