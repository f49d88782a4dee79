//! What `recipes/virtual-gpu.toml` says.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::elf::Soname;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub xnack: Vec<String>,
    pub sramecc: Vec<String>,
    pub known_to_all: String,
    pub runtime_kernels: String,
    pub refusals: Vec<String>,
    pub compiler_drivers: Vec<String>,
    sure_versions: BTreeMap<String, u8>,
    generations: BTreeMap<String, Generation>,
    pub variables: Variables,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Generation {
    pub wavefront: u64,
    pub simds_per_cu: u64,
    pub waves_per_simd: u64,
    pub images: Option<Images>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Images {
    pub family: u32,
    pub address_config: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Variables {
    pub always: BTreeMap<String, String>,
    pub without_images: BTreeMap<String, String>,
    pub unset: Vec<String>,
    pub prefer_spirv: String,
}

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../recipes/virtual-gpu.toml"))
        .expect("recipes/virtual-gpu.toml is valid")
});

impl Facts {
    /// The code object version that every HIP of this library's major version loads.
    pub fn sure_version(&self, hip: &Path) -> u8 {
        let name = Soname::of_file(hip);
        let known = name.major().and_then(|major| self.sure_versions.get(major));
        known.or(self.sure_versions.values().max()).copied().unwrap_or(0)
    }

    pub fn generation(&self, processor: &str) -> Option<&Generation> {
        // In sorted order, the longest prefix is the last.
        let mut generations = self.generations.iter();
        generations.rfind(|(prefix, _)| processor.starts_with(*prefix)).map(|(_, facts)| facts)
    }
}
