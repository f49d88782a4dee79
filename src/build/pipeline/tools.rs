//! patchelf and ccache: the machine's own if it will do, or else a pinned one, fetched when first needed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::{key, unpack};
use crate::build::recipe::{self, Stack};
use crate::fetch::{Fetcher, LockFile, Network};
use crate::format::listing;
use crate::store::Store;
use crate::sys::process::Invocation;
use crate::sys::progress::Progress;
use crate::sys::{Result, environment};

/// This version of patchelf has corrupted large libraries.
const UNSOUND_PATCHELF: &str = "0.18.0";
/// The oldest that the tests have run.
const OLDEST_CCACHE: [u32; 2] = [4, 7];

pub struct Tools<'a> {
    store: &'a Store,
    network: Network,
    progress: Progress<'a>,
    patchelf_on_path: OnceLock<Option<(PathBuf, String)>>,
    patchelf: OnceLock<Result<PathBuf>>,
}

fn version_of(program: &Path) -> Result<String> {
    Ok(Invocation::new(program).arg("--version").output(Duration::from_secs(60))?.trim().into())
}

fn on_path(name: &str, will_do: impl Fn(&str) -> bool) -> Option<(PathBuf, String)> {
    let program = environment::find_program(name)?;
    let version = version_of(&program).ok().filter(|version| will_do(version))?;
    Some((program, version))
}

fn is_new_enough(ccache: &str) -> bool {
    let version = ccache.strip_prefix("ccache version ").unwrap_or_default();
    version.split(['.', '\n']).map_while(|number| number.parse::<u32>().ok()).ge(OLDEST_CCACHE)
}

impl<'a> Tools<'a> {
    pub fn new(store: &'a Store, network: Network, progress: Progress<'a>) -> Self {
        let (patchelf_on_path, patchelf) = Default::default();
        Self { store, network, progress, patchelf_on_path, patchelf }
    }

    fn patchelf_on_path(&self) -> Option<&(PathBuf, String)> {
        let find = || on_path("patchelf", |version| !version.contains(UNSOUND_PATCHELF));
        self.patchelf_on_path.get_or_init(find).as_ref()
    }

    /// Which one [`Self::patchelf`] gives. Versions lay a file out differently.
    pub fn patchelf_identity(&self) -> &str {
        self.patchelf_on_path().map_or("pinned", |(_, version)| version)
    }

    pub fn patchelf(&self) -> Result<PathBuf> {
        let find = || match self.patchelf_on_path() {
            Some((program, _)) => Ok(program.clone()),
            None => (self.fetch("patchelf"))
                .map_err(|error| error.context("it needs patchelf, which is not on PATH")),
        };
        self.patchelf.get_or_init(find).clone()
    }

    pub fn ccache(&self) -> Result<PathBuf> {
        match on_path("ccache", is_new_enough) {
            Some((program, _)) => Ok(program),
            // The pinned one does not start on every machine.
            None => self.fetch("ccache").and_then(|pinned| version_of(&pinned).map(|_| pinned)),
        }
    }

    fn fetch(&self, name: &str) -> Result<PathBuf> {
        let (store, recipe) = (self.store, recipe::pinned_tool(name)?);
        let lock = LockFile::new(PathBuf::new(), false);
        let fetcher =
            Fetcher { store, lock: &lock, network: self.network, progress: self.progress };
        let pinned = recipe.packages().iter().map(|package| fetcher.pin(package));
        let pinned = pinned.collect::<Result<Vec<_>, _>>()?;
        let key = key::of_packages(&Stack::default(), &recipe, &pinned).key();
        let _locks = (store.enter(|| ())?, store.lock(name, || ())?);
        let installed = match store.find(&recipe.name, key) {
            Ok(Some(installed)) => installed,
            _ => {
                let scratch = store.scratch()?;
                let (tree, policy) = (scratch.join("tree"), Default::default());
                let unpack::Merged { origins, .. } =
                    unpack::unpack(&fetcher, &pinned, &recipe, &policy, &scratch, &tree)?;
                let files = listing::describe(&tree)?;
                store.insert(&recipe.name, key, &tree, files, origins, Default::default())?
            }
        };
        Ok(installed.tree.join("bin").join(name))
    }
}
