//! The folder for what `stage` itself needs at run time: the embedded programs, links and caches.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, StatVfsMountFlags};

use crate::format::digest::Digest;
use crate::store::{self, Store};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, environment, files};

const AUDITOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/audit.so"));
const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// ld.so's lists and CMake's have no quoting.
fn fits_in_lists(folder: &Path) -> bool {
    !paths::bytes(folder).iter().any(|byte| b":;$".contains(byte))
}

impl Home {
    /// In the store if that will do, or else among the temporary files.
    pub fn find(store: Option<&Path>) -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        // With an empty environment, stay out of the home folder that the password file names.
        let is_placed = ["STAGE_CACHE_DIR", "XDG_CACHE_HOME", "HOME"]
            .iter()
            .any(|name| environment::get(name).is_some());
        // A store that cannot be found or written is passed over for the temporary folder.
        let located = Store::locate(store).ok().filter(|_| store.is_some() || is_placed);
        if let Some(new) = located.as_ref().filter(|store| !store.root.exists()) {
            _ = store::tag_as_cache(&new.root);
        }
        let own = located.map(|store| store.root.join("runtime"));
        let shared =
            [environment::temporary(), "/tmp".into()].map(|top| top.join(format!("stage-{user}")));

        let mut tried = Vec::new();
        for folder in own.iter().chain(&shared) {
            let folder = std::path::absolute(folder)?;
            match Self::claim(&folder, user) {
                Ok(()) => return Ok(Self(folder)),
                Err(cause) => tried.push(format!("{}: {cause}", show(&folder))),
            }
        }
        let tried = tried.join("\n  ");
        Err(Error::new(format!(
            "there is no folder for stage's helper programs; set STAGE_CACHE_DIR\n  {tried}"
        )))
    }

    fn claim(folder: &Path, user: u32) -> Result<()> {
        if !fits_in_lists(folder) {
            return Err(Error::new("its path holds `:`, `;` or `$`"));
        }
        if !folder.exists() {
            std::fs::create_dir_all(paths::parent(folder))?;
            DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        }
        // Code is loaded from here, so nobody else may have made it or be able to change it.
        let metadata = folder.symlink_metadata()?;
        if metadata.uid() != user || metadata.mode() & 0o022 != 0 {
            return Err(Error::new("other users can change it"));
        }
        rustix::fs::access(folder, Access::WRITE_OK)?;
        if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            return Err(Error::new("it is mounted noexec"));
        }
        Ok(())
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn has(&self, file: &Path) -> bool {
        file.starts_with(&self.0)
    }

    pub fn auditor(&self) -> Result<PathBuf> {
        self.install("audit", AUDITOR)
    }

    pub fn probe(&self) -> Result<PathBuf> {
        self.install("probe", PROBE)
    }

    pub fn install(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.join(&format!("{name}-{}", Digest::of(bytes).short()));
        let is_whole = files::read(&path, files::MEGABYTE).is_ok_and(|found| found == bytes);
        if !is_whole || !files::is_executable(&path) {
            files::replace(&path, bytes, 0o755)?;
        }
        Ok(path)
    }

    /// A name for `folder` that can stand in a search list: its own, or else a link.
    pub fn listable(&self, folder: &Path) -> Result<PathBuf> {
        if fits_in_lists(folder) { Ok(folder.into()) } else { self.link_to(folder) }
    }

    pub fn link_to(&self, folder: &Path) -> Result<PathBuf> {
        let link = self.join("links").join(Digest::of(paths::bytes(folder)).short());
        if link.read_link().ok().as_deref() != Some(folder) {
            files::replace_link(&link, folder)?;
        }
        Ok(link)
    }
}
