//! What a tree is allowed to do. It comes from a stack or a settings file, and rides in the manifest.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::format::pattern::Pattern;
use crate::format::report::RuleId;
use crate::format::toml_file::TomlFile;
use crate::model::elf::{Soname, Version};
use crate::model::host::glibc;
use crate::model::rocm::GpuTarget;
use crate::sys::Result;

const ALLOWED_BY_DEFAULT: [&str; 2] = ["libstdc++", "libgcc_s"];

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
    pub rule: String,
    pub path: Pattern,
    pub reason: String,
}

impl Exception {
    pub fn covers(&self, rule: &str, path: &Path) -> bool {
        self.rule.trim() == rule && self.path.matches(path)
    }
}

impl Policy {
    pub fn allows_from_host(&self, name: &Soname) -> bool {
        glibc::includes(name)
            || match &self.allow_host {
                Some(list) => {
                    Pattern::any(list, name.as_path()) || Pattern::any(list, name.stem().as_ref())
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

    pub fn excepts(&self, rule: &str, path: &Path) -> bool {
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
    for Exception { rule, path, reason } in exceptions {
        rule.parse::<RuleId>().map_err(|message| file.error(rule, message))?;
        if reason.trim().is_empty() {
            return Err(file.error(&path.to_string(), "an exception needs a `reason`"));
        }
    }
    Ok(())
}
