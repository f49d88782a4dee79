//! What is known about the GPUs, read from `recipes/occupancy.toml`.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Facts {
    closed_extensions: Vec<String>,
    families: Vec<Family>,
}

/// The file explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Family {
    processors: Vec<String>,
    pub waves: u32,
    pub vgprs: u32,
    pub vgpr_block: u32,
    pub descriptor_block: u32,
    #[serde(default)]
    pub sgpr_steps: Vec<(u32, u32)>,
    pub simds: u32,
    pub lds_bytes: u32,
    pub barriers: u32,
    #[serde(default)]
    pub has_wgp: bool,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let text = include_str!("../../../recipes/occupancy.toml");
    toml::from_str(text).expect("recipes/occupancy.toml is valid")
});

impl Family {
    pub fn of(target: &str) -> Option<&'static Self> {
        let processor = target.split(':').next()?;
        FACTS.families.iter().find(|family| family.processors.iter().any(|own| own == processor))
    }
}

/// Whether a file's name says that it holds kernels in a library's own format.
pub fn is_in_closed_format(path: &Path) -> bool {
    path.extension().is_some_and(|own| FACTS.closed_extensions.iter().any(|known| own == &**known))
}
