//! Finding a patchelf, or fetching one, at the moment when a search list has to grow.

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use super::outcome::Failure;
use super::{install, key};
use crate::progress::Progress;
use crate::recipe::{self, Kind, Stack};
use crate::source::{Fetcher, LockFile, Network};
use crate::store::{self, Store};
use crate::sys::environment;
use crate::sys::process::Invocation;

/// It has corrupted large libraries.
const UNSOUND: &str = "0.18.0";

pub struct Patchelf<'a> {
    store: &'a Store,
    network: Network,
    progress: Progress<'a>,
    found: OnceLock<Result<PathBuf, String>>,
}

impl<'a> Patchelf<'a> {
    pub fn new(store: &'a Store, network: Network, progress: Progress<'a>) -> Self {
        Self { store, network, progress, found: OnceLock::new() }
    }

    pub fn get(&self) -> io::Result<PathBuf> {
        let is_sound = |program: &PathBuf| {
            Invocation::new(program)
                .arg("--version")
                .output(Duration::from_secs(60))
                .is_ok_and(|text| !text.contains(UNSOUND))
        };
        let find = || match environment::find_program("patchelf").filter(is_sound) {
            Some(program) => Ok(program),
            None => self.fetch().map_err(|failure| {
                format!("it needs patchelf, which is not on PATH: {}", failure.error)
            }),
        };
        self.found.get_or_init(find).clone().map_err(io::Error::other)
    }

    fn fetch(&self) -> Result<PathBuf, Failure> {
        let (store, recipe) = (self.store, recipe::patchelf().map_err(io::Error::other)?);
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
                let (origins, _) = install::unpack(&fetcher, &pinned, &scratch, &tree)?;
                store.insert(&recipe.name, key, &tree, store::describe(&tree)?, origins)?
            }
        };
        Ok(installed.tree.join("bin/patchelf"))
    }
}
