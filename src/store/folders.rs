//! The folders of the store: downloads, checkouts, build folders, and installed components.

use std::path::{Path, PathBuf};

use crate::sys::scratch::{Lock, Scratch};
use crate::sys::{Error, Result, environment, files};

pub const LAYOUT: &str = "v1";
/// Backup tools leave a folder with this file alone, and so does the scan of a source.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";

pub fn tag_as_cache(folder: &Path) -> Result<()> {
    let tag = folder.join(CACHE_TAG);
    let text = b"Signature: 8a477f597d28d172789f06886806bc55\n# Made by stage.\n";
    if tag.exists() { Ok(()) } else { files::replace(&tag, text, 0o644) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Installed,
    Builds,
    Ccache,
    Downloads,
    Checkouts,
    Repositories,
    /// What earlier runs learned, to save time or to explain a rebuild.
    Records,
    Locks,
    Scratch,
}

impl Area {
    pub fn name(self) -> &'static str {
        match self {
            Self::Installed => "installed",
            Self::Builds => "builds",
            Self::Ccache => "ccache",
            Self::Downloads => "downloads",
            Self::Checkouts => "checkouts",
            Self::Repositories => "repositories",
            Self::Records => "records",
            Self::Locks => "locks",
            Self::Scratch => "scratch",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Store {
    /// Absolute, with no link in it.
    pub root: PathBuf,
}

impl Store {
    /// Touches nothing. The default is `stage` in the XDG cache folder.
    pub fn locate(folder: Option<&Path>) -> Result<Self> {
        let named = folder
            .map(Path::to_owned)
            .or_else(|| environment::get("STAGE_CACHE_DIR").map(Into::into));
        let folder = named.or_else(|| Some(environment::cache_home()?.join("stage")));
        let folder =
            folder.ok_or_else(|| Error::new("there is no home folder; set STAGE_CACHE_DIR"))?;
        Ok(Self { root: files::real_path(&folder)? })
    }

    /// Builds hold this side by side; `prune` needs it alone.
    pub fn enter(&self, on_wait: impl FnOnce()) -> Result<Lock> {
        if !self.root.join(CACHE_TAG).exists() {
            // Backup tools skip everything beside the tag, so it stays out of a shared folder.
            let is_shared = files::list(&self.root)?.iter().any(|entry| !entry.ends_with(LAYOUT));
            tag_as_cache(&if is_shared { self.root.join(LAYOUT) } else { self.root.clone() })?;
        }
        Lock::shared(&self.area(Area::Locks).join("store"), on_wait)
    }

    /// The layout's version is part of the path, so that releases can share a store.
    pub fn area(&self, area: Area) -> PathBuf {
        self.root.join(LAYOUT).join(area.name())
    }

    /// An exclusive lock on making the thing called `name`.
    pub fn lock(&self, name: &str, on_wait: impl FnOnce()) -> Result<Lock> {
        Lock::exclusive(&self.area(Area::Locks).join(name), on_wait)
    }

    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.area(Area::Scratch))
    }

    /// Removes a file or a folder of the store. A kill leaves all of it or none.
    pub fn discard(&self, path: &Path) -> Result<()> {
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        files::discard(path, &self.scratch()?.join("discarded"))
    }
}

/// Notes that a file or folder of the store is in use, for `prune`.
pub fn touch(path: &Path) {
    _ = std::fs::File::open(path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
}
