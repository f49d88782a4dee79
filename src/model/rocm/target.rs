//! GPU targets, and which code runs on which.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::facts::{FACTS, Stepping};

/// A processor with optional features, such as `gfx90a:sramecc+:xnack-`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct GpuTarget(String);

impl GpuTarget {
    /// Code that the runtime compiles for whichever GPU it meets.
    pub const SPIRV: &str = "amdgcnspirv";

    /// The target that some code names. It may be newer than those that a user can name.
    pub fn of_code(name: &str) -> Self {
        Self(name.into())
    }

    /// What is compiled for when nothing names a GPU.
    pub fn fallback() -> Self {
        Self::of_code(&FACTS.smoke.default_gpu)
    }

    pub fn stepping(&self) -> Option<&'static Stepping> {
        FACTS.steppings.get(self.processor())
    }

    pub fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or("")
    }

    /// `xnack-` for `xnack`, if it states that feature.
    pub fn feature(&self, name: &str) -> Option<&str> {
        self.0.split(':').skip(1).find(|own| own.starts_with(name))
    }

    pub fn is_spirv(&self) -> bool {
        self.processor() == Self::SPIRV
    }

    /// Whether this GPU runs code that a bundle lists as `code`. An unstated feature fits both ways.
    pub fn runs(&self, code: &str) -> bool {
        let mut parts = code.split(':');
        let processor = parts.next().unwrap_or("");
        let family = FACTS.generic_targets.get(processor);
        let is_member = family.is_some_and(|members| members.iter().any(|m| m == self.processor()));
        let clashes = |wanted: &str| {
            let name = |feature| str::trim_end_matches(feature, ['+', '-']);
            self.0.split(':').skip(1).any(|own| name(own) == name(wanted) && own != wanted)
        };
        processor == Self::SPIRV
            || ((processor == self.processor() || is_member) && !parts.any(clashes))
    }

    /// This GPU with each setting of the features that it leaves open.
    pub fn variants(&self) -> Vec<Self> {
        let open = ["sramecc", "xnack"].into_iter().filter(|feature| !self.0.contains(feature));
        open.fold(vec![self.clone()], |variants, feature| {
            let both = |own: &Self| ['+', '-'].map(|sign| Self(format!("{own}:{feature}{sign}")));
            variants.iter().flat_map(both).collect()
        })
    }

    /// The GPUs that a generic target stands for. Any other stands for itself.
    pub fn members(&self) -> Vec<Self> {
        let Some(family) = FACTS.generic_targets.get(self.processor()) else {
            return vec![self.clone()];
        };
        family.iter().map(|name| Self(self.0.replacen(self.processor(), name, 1))).collect()
    }

    /// Whether two processors are of one generic family, so that one can often run the other's code.
    pub fn are_kin(one: &str, other: &str) -> bool {
        let mut families = FACTS.generic_targets.values();
        families.any(|members| [one, other].iter().all(|name| members.iter().any(|m| m == name)))
    }

    /// The device library for this processor. SPIR-V needs none until it meets a GPU.
    pub fn bitcode_file(&self) -> Option<String> {
        Some(format!("oclc_isa_version_{}.bc", self.processor().strip_prefix("gfx")?))
    }
}

impl FromStr for GpuTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let target = text.trim().to_ascii_lowercase();
        let mut parts = target.split(':');
        let is_number =
            |digits: &str| digits.len() >= 3 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_processor = |name: &str| {
            name == Self::SPIRV
                || name.strip_prefix("gfx").is_some_and(is_number)
                || FACTS.generic_targets.contains_key(name)
                || FACTS.steppings.contains_key(name)
        };
        let is_feature = |name| matches!(name, "xnack+" | "xnack-" | "sramecc+" | "sramecc-");
        if parts.next().is_some_and(is_processor) && parts.all(is_feature) {
            return Ok(Self(target));
        }
        Err(format!("`{text}` is not a GPU target such as gfx942, gfx90a:xnack- or amdgcnspirv"))
    }
}

impl TryFrom<String> for GpuTarget {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for GpuTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
