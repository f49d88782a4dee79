//! What the tree's programs will meet in a container: its variables, and the base as their host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::model::elf::Soname;
use crate::model::environment::Layout;
use crate::model::environment::variables::hermetic;
use crate::model::host::Host;
use crate::model::rocm::{HostRocm, entries};
use crate::model::tree::Tree;
use crate::sys::environment::Variables;
use crate::sys::{Result, paths};

/// What a runtime assumes of an image that sets no `PATH`.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Container<'a> {
    /// Where the tree is on this machine.
    pub tree: &'a Path,
    /// The folders that are laid over it.
    pub overlays: &'a [PathBuf],
    /// Where it will be in the image.
    pub at: &'a Path,
}

impl Container<'_> {
    /// What `stage env` would make of the base's `NAME=VALUE` list.
    pub fn variables(&self, of_base: &[String], base: &Host) -> Result<BTreeMap<String, String>> {
        let pairs = of_base.iter().filter_map(|setting| setting.split_once('='));
        let mut before: Variables =
            pairs.map(|(name, value)| (name.into(), value.into())).collect();
        before.entry("PATH".into()).or_insert(USUAL_PATH.into());
        let others = HostRocm::new(base, &before, Vec::new());
        let layout = Layout { overlays: self.overlays.into(), ..Layout::open(self.tree)? };
        let changes = hermetic(&layout, self.at, &others, &before);
        let after = changes.applied_to(before).into_iter();
        Ok(after
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
            .collect())
    }

    /// Removes each path that leads to a part of the tree which is not shipped.
    pub fn forget_unshipped(&self, variables: &mut BTreeMap<String, String>, shipped: &Tree) {
        let exists = |entry: &&str| {
            Path::new(entry).strip_prefix(self.at).map_or(true, |own| shipped.has(own))
        };
        variables.retain(|_, value| {
            let kept: Vec<&str> = value.split(':').filter(exists).collect();
            let is_left = !kept.is_empty();
            *value = kept.join(":");
            is_left
        });
    }

    /// Gives the base the variables that its loader reads. The tree keeps its path on this machine.
    pub fn host(&self, base: Host, variables: &BTreeMap<String, String>) -> Host {
        let list = |name: &'static str| {
            let value = variables.get(name).map_or("", String::as_str);
            entries(name, value.as_ref()).map(|entry| match entry.strip_prefix(self.at) {
                Ok(inside) => self.tree.join(inside),
                Err(_) => entry.into(),
            })
        };
        let mut host = base.with_library_path(paths::join_list(list("LD_LIBRARY_PATH")));
        host.preloads.extend(list("LD_PRELOAD").map(Soname::new));
        host
    }
}
