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

/// It has corrupted large libraries.
const UNSOUND: &str = "0.18.0";

pub struct Patchelf<'a> {
    store: &'a Store,
    network: Network,
    progress: Progress<'a>,
    found: OnceLock<Result<PathBuf>>,
}

impl<'a> Patchelf<'a> {
    pub fn new(store: &'a Store, network: Network, progress: Progress<'a>) -> Self {
        Self { store, network, progress, found: OnceLock::new() }
    }

    pub fn get(&self) -> Result<PathBuf> {
        let is_sound = |program: &PathBuf| {
            Invocation::new(program)
                .arg("--version")
                .output(Duration::from_secs(60))
                .is_ok_and(|text| !text.contains(UNSOUND))
        };
        let find = || match environment::find_program("patchelf").filter(is_sound) {
            Some(program) => Ok(program),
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
                store.insert(&recipe.name, key, &tree, listing::describe(&tree)?, origins)?
            }
        };
        Ok(installed.tree.join("bin/patchelf"))
    }
}
