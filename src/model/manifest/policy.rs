//! What a tree is allowed to do. It comes from a stack or a settings file, and rides in the manifest.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::format::pattern::Pattern;
use crate::format::toml_file::TomlFile;
use crate::model::elf::{Soname, Version};
use crate::model::host::glibc;
use crate::model::rocm::{self, GpuTarget};
use crate::report::{Finding, RuleId};
use crate::sys::Result;

const ALLOWED_BY_DEFAULT: [&str; 2] = ["libstdc++", "libgcc_s"];
/// In `allow-host`, this word stands for all of ROCm's libraries.
const ALL_OF_ROCM: &str = "rocm";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Policy {
    /// The libraries that may come from the host, beside glibc. `None` is the default list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_host: Option<Vec<Pattern>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glibc: Option<Version>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpu: Vec<GpuTarget>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    pub rule: RuleId,
    pub path: Pattern,
    pub reason: String,
}

/// Two exceptions are the same if they excuse the same findings.
impl PartialEq for Exception {
    fn eq(&self, other: &Self) -> bool {
        self.rule == other.rule && self.path.to_string() == other.path.to_string()
    }
}

impl Exception {
    fn covers(&self, rule: RuleId, path: &Path) -> bool {
        self.rule == rule && self.path.matches(path)
    }

    pub fn excuses(&self, finding: &Finding) -> bool {
        finding.rule.rule().is_some_and(|rule| self.covers(rule, &finding.path))
    }
}

impl Policy {
    pub fn allows_from_host(&self, name: &Soname) -> bool {
        glibc::includes(name)
            || match &self.allow_host {
                Some(list) => {
                    Pattern::any(list, name.as_path())
                        || Pattern::any(list, name.stem().as_ref())
                        || (rocm::is_library(name) && Pattern::any(list, ALL_OF_ROCM.as_ref()))
                }
                None => ALLOWED_BY_DEFAULT.contains(&name.stem()),
            }
    }

    /// Adds to the list in force, which may be the default one.
    pub fn allow(&mut self, more: impl IntoIterator<Item = Pattern>) {
        let default =
            ALLOWED_BY_DEFAULT.iter().flat_map(|stem| Pattern::try_from(stem.to_string()));
        self.allow_host.get_or_insert_with(|| default.collect()).extend(more);
    }

    pub fn has_exception(&self, rule: RuleId, path: &Path) -> bool {
        self.exceptions.iter().any(|exception| exception.covers(rule, path))
    }

    /// Settings that `other` states replace ours; its exceptions are added.
    pub fn overlay(&mut self, other: Self) {
        self.allow_host = other.allow_host.or(self.allow_host.take());
        self.glibc = other.glibc.or(self.glibc.take());
        if !other.gpu.is_empty() {
            self.gpu = other.gpu;
        }
        self.exceptions.extend(other.exceptions);
    }
}

pub fn check_exceptions(file: &TomlFile, exceptions: &[Exception]) -> Result<()> {
    match exceptions.iter().position(|exception| exception.reason.trim().is_empty()) {
        Some(index) => Err(file.error_at(
            &["exceptions", &index.to_string(), "path"],
            "an exception needs a `reason`",
        )),
        None => Ok(()),
    }
}
