//! One virtual GPU, as `--virtual-gpu` names it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::facts::{FACTS, Generation};
use crate::format::json;
use crate::model::host::Saved;
use crate::model::rocm::{GpuTarget, Stepping};
use crate::sys::{Error, Result, files};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VirtualGpu {
    target: GpuTarget,
    /// As the driver's `gfx_target_version`: 90402 is gfx942.
    pub(super) version: u64,
    pub(super) asic_revision: u64,
    pub(super) generation: &'static Generation,
    /// `None` leaves it to `HSA_XNACK`, as a real driver does.
    pub(super) xnack: Option<bool>,
    pub(super) sramecc: bool,
}

impl VirtualGpu {
    pub fn target(&self) -> &GpuTarget {
        &self.target
    }

    /// One for each target of the runner that `stage doctor --save` recorded.
    pub fn of_saved_host(file: &Path) -> Result<Vec<Self>> {
        let saved: Saved = json::load(file)?;
        if saved.gpus.is_empty() {
            let error = Error::new("that runner had no visible GPU when it was saved");
            return Err(files::naming(file)(error.help("name the GPUs with --virtual-gpu")));
        }
        saved.parse_gpus().map_err(files::naming(file))
    }
}

impl FromStr for VirtualGpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let not_a_gpu =
            || format!("`{text}` is not one GPU's target, such as gfx942 or gfx90a:xnack+");
        let target: GpuTarget = text.parse().map_err(|_| not_a_gpu())?;
        let (name, stepping) = (target.to_string(), target.stepping());
        let processor = stepping.map_or(target.processor(), |stepping| &stepping.processor);
        // A processor's plain name means the part that came after its early steppings.
        let later = || Stepping::all_of(processor).map(|(_, early)| early.revision + 1).max();
        let asic_revision = stepping.map(|own| own.revision).or_else(later).unwrap_or(0);
        let version = version_of(processor).ok_or_else(not_a_gpu)?;
        let generation = FACTS.generation(processor).ok_or_else(not_a_gpu)?;
        let feature = |feature: &str, owners: &[String]| {
            let states =
                |sign| name.split(':').any(|part| part.strip_prefix(feature) == Some(sign));
            let is_owner = owners.iter().any(|owner| owner == processor);
            match (states("+"), states("-")) {
                (false, false) => Ok((is_owner, None)),
                (true, true) => Err(format!("`{text}` has {feature} both on and off")),
                _ if !is_owner => Err(format!("{processor} has no {feature}")),
                (is_on, _) => Ok((true, Some(is_on))),
            }
        };
        let (_, xnack) = feature("xnack", &FACTS.xnack)?;
        let (has_sramecc, sramecc) = feature("sramecc", &FACTS.sramecc)?;
        let sramecc = sramecc.unwrap_or(has_sramecc);
        Ok(Self { version, asic_revision, generation, xnack, sramecc, target })
    }
}

impl fmt::Display for VirtualGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

/// A name is the major version in decimal, then the minor and the stepping as one hex digit each.
fn version_of(processor: &str) -> Option<u64> {
    let digits = processor.strip_prefix("gfx")?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    // The runtime keeps the major version in six bits, and takes 0 for none.
    let major =
        major.parse::<u64>().ok().filter(|n| (1..64).contains(n) && !major.starts_with('0'))?;
    let rest = u64::from_str_radix(rest, 16).ok()?;
    Some(major * 10_000 + rest / 16 * 100 + rest % 16)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::kfd::Properties;

    fn gpu(text: &str) -> VirtualGpu {
        text.parse().unwrap_or_else(|error| panic!("{error}"))
    }

    #[test]
    fn every_processor_that_rocm_toml_names_can_be_a_virtual_gpu() {
        let words = include_str!("../../../recipes/rocm.toml")
            .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
        let is_processor = |word: &&str| {
            let digits = word.strip_prefix("gfx").unwrap_or_default();
            digits.len() >= 3 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let processors: Vec<&str> = words.filter(is_processor).collect();
        assert!(processors.len() > 25, "{processors:?}");
        for processor in processors {
            let target_version = gpu(processor).version;
            let seen = Properties { target_version, ..Properties::default() }.target();
            assert_eq!(seen.as_deref(), Some(processor));
        }
    }

    #[test]
    fn features_default_as_on_real_cards_and_can_be_stated() {
        let features = |text| (gpu(text).xnack, gpu(text).sramecc);
        assert_eq!(features("gfx90a"), (None, true));
        assert_eq!(features(" GFX90A:xnack+:sramecc-"), (Some(true), false));
        assert_eq!(features("gfx1010:xnack-"), (Some(false), false));
        assert_eq!(gpu("gfx1201").generation.images.map(|images| images.family), Some(152));
        assert_eq!(gpu("gfx1250").generation.images, None);
    }

    #[test]
    fn what_is_not_one_gpu_is_refused() {
        let refusal = |text: &str| text.parse::<VirtualGpu>().unwrap_err();
        for text in ["", "mi300", "amdgcnspirv", "gfx11-generic", "gfx0900", "gfxa00", "gfx9999"] {
            assert!(refusal(text).contains("is not one GPU's target"), "{text}");
        }
        assert_eq!(refusal("gfx1100:xnack+"), "gfx1100 has no xnack");
        assert!(refusal("gfx90a:xnack+:xnack-").ends_with("xnack both on and off"));
    }
}
