//! Where the commits of a user's checkout are, also those of a submodule that it no longer has.

use std::path::{Path, PathBuf};

use super::command::ask;
use super::submodules::{self, Submodule, is_remote};
use crate::fetch::fetcher::Network;
use crate::sys::paths;

pub struct Original {
    checkout: Option<PathBuf>,
    /// git keeps the repository of a submodule that was removed, moved or replaced by files.
    git_folders: Vec<PathBuf>,
    address: Option<String>,
    pub network: Network,
}

impl Original {
    pub fn new(checkout: &Path, network: Network) -> Self {
        let origin = ask(checkout, &["config", "remote.origin.url"]);
        let address = origin.map_or(checkout.to_string_lossy().into(), |url| url.trim_end().into());
        Self {
            checkout: Some(checkout.into()),
            git_folders: git_folders(checkout),
            address: Some(address),
            network,
        }
    }

    /// `None` if the checkout has it as a submodule, and the user has never fetched it.
    pub fn of_submodule(&self, submodule: &Submodule) -> Option<Self> {
        let folder = self.checkout.as_ref().map(|own| own.join(&submodule.path));
        let checkout = folder.filter(|own| own.join(".git").exists());
        let name = paths::confine(submodule.name.as_ref());
        let kept = |own: &PathBuf| Some(own.join("modules").join(name.as_ref()?));
        let kept = self.git_folders.iter().filter_map(kept).filter(|own| own.is_dir());
        let own = checkout.iter().flat_map(|own| git_folders(own));
        let git_folders = Vec::from_iter(own.chain(kept));
        let is_left_out = git_folders.is_empty() && self.lists(&submodule.path);
        // Git's own rule: a repository from elsewhere must not copy one of this machine.
        let address = self.address.as_ref().and_then(|parent| {
            Some(submodule.address(parent)).filter(|own| is_remote(own) || !is_remote(parent))
        });
        let network = self.network;
        (!is_left_out).then_some(Self { checkout, git_folders, address, network })
    }

    fn lists(&self, submodule: &Path) -> bool {
        let words = ["ls-files", "-z", "--stage", "--", &submodule.to_string_lossy()];
        let listed = self.checkout.as_ref().and_then(|own| ask(own, &words).ok());
        submodules::gitlinks(&listed.unwrap_or_default()).contains_key(submodule)
    }

    /// What git can clone it from, the nearest first.
    pub fn repositories(&self) -> impl Iterator<Item = PathBuf> {
        let is_allowed = |own: &&String| self.network == Network::Online || !is_remote(own);
        let local = self.checkout.iter().chain(&self.git_folders).cloned();
        local.chain(self.address.as_ref().filter(is_allowed).map(PathBuf::from))
    }
}

/// A worktree has one of its own, and shares another.
fn git_folders(checkout: &Path) -> Vec<PathBuf> {
    let listed = ask(checkout, &["rev-parse", "--git-dir", "--git-common-dir"]).unwrap_or_default();
    let mut folders = Vec::from_iter(listed.lines().map(|line| checkout.join(line)));
    folders.dedup();
    folders
}
