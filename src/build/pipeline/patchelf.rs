//! Finding a patchelf, or fetching one, at the moment when a search list has to grow.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use super::{install, key};
use crate::build::recipe::{self, Kind, Stack};
use crate::format::fetch::{Fetcher, LockFile, Network};
use crate::format::listing;
use crate::sys::process::Invocation;
use crate::sys::progress::Progress;
use crate::sys::store::Store;
use crate::sys::{Result, environment};

/// This version of patchelf has corrupted large libraries.
const UNSOUND: &str = "0.18.0";

pub struct Patchelf<'a> {
    store: &'a Store,
    network: Network,
    progress: Progress<'a>,
    on_path: OnceLock<Option<(PathBuf, String)>>,
    found: OnceLock<Result<PathBuf>>,
}

impl<'a> Patchelf<'a> {
    pub fn new(store: &'a Store, network: Network, progress: Progress<'a>) -> Self {
        Self { store, network, progress, on_path: OnceLock::new(), found: OnceLock::new() }
    }

    /// The host's own, with its version, unless that is unsound.
    fn on_path(&self) -> Option<&(PathBuf, String)> {
        let find = || {
            let program = environment::find_program("patchelf")?;
            let version =
                Invocation::new(&program).arg("--version").output(Duration::from_secs(60)).ok()?;
            (!version.contains(UNSOUND)).then(|| (program, version.trim().into()))
        };
        self.on_path.get_or_init(find).as_ref()
    }

    /// Which one [`Self::get`] gives. Versions lay a file out differently.
    pub fn identity(&self) -> &str {
        self.on_path().map_or("pinned", |(_, version)| version)
    }

    pub fn get(&self) -> Result<PathBuf> {
        let find = || match self.on_path() {
            Some((program, _)) => Ok(program.clone()),
            None => self
                .fetch()
                .map_err(|error| error.context("it needs patchelf, which is not on PATH")),
        };
        self.found.get_or_init(find).clone()
    }

    fn fetch(&self) -> Result<PathBuf> {
        let (store, recipe) = (self.store, recipe::patchelf()?);
        let packages =
            if let Kind::Prebuilt(packages) = &recipe.kind { &packages[..] } else { &[] };
        let lock = LockFile::new(PathBuf::new(), false);
        let fetcher =
            Fetcher { store, lock: &lock, network: self.network, progress: self.progress };
        let pinned =
            packages.iter().map(|package| fetcher.pin(package)).collect::<Result<Vec<_>, _>>()?;
        let key = key::of_packages(&Stack::default(), &recipe, &pinned).key();
        let _locks = (store.enter(|| ())?, store.lock("patchelf", || ())?);
        let installed = match store.find(&recipe.name, key) {
            Ok(Some(installed)) => installed,
            _ => {
                let scratch = store.scratch()?;
                let tree = scratch.join("tree");
                let (origins, _) = install::unpack(
                    &fetcher,
                    &pinned,
                    &recipe,
                    &Default::default(),
                    &scratch,
                    &tree,
                )?;
                let files = listing::describe(&tree)?;
                store.insert(&recipe.name, key, &tree, files, origins, Default::default())?
            }
        };
        Ok(installed.tree.join("bin/patchelf"))
    }
}
