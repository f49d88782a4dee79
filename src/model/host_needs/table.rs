//! What `recipes/host-needs.toml` says.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::gpu_code::LibraryBuild;
use crate::report::Severity;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub needs: Vec<Need>,
    pub cpu: Cpu,
    pub gpu: GpuFeatures,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Need {
    pub(super) tree: Property,
    pub(super) host: Fact,
    pub(super) only_with: Option<LibraryBuild>,
    pub(super) not_with: Option<LibraryBuild>,
    #[serde(with = "SeverityName")]
    pub severity: Severity,
    /// Follows the file's path in a sentence.
    pub fault: String,
    pub effect: String,
    pub help: String,
}

#[derive(Deserialize)]
#[serde(remote = "Severity", rename_all = "lowercase")]
enum SeverityName {
    Error,
    Warning,
    Note,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Property {
    Instructions,
    FatBinary,
    CodeForOneSetting,
    Library(String),
    KernelDeclares(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    CpuFeatures,
    GpuFeatures,
    PcieAtomics,
    IommuPassthrough,
    PathWithout(String),
    Setting { file: String, value: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cpu {
    pub asking_symbols: Vec<String>,
    pub variant_words: Vec<String>,
    pub levels: Vec<Vec<String>>,
    /// The decoder's name for each flag of `/proc/cpuinfo`.
    pub features: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct GpuFeatures {
    pub sramecc: Vec<String>,
    pub xnack: Vec<String>,
    pub xnack_on_request: Vec<String>,
}

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../recipes/host-needs.toml"))
        .expect("recipes/host-needs.toml is valid")
});
