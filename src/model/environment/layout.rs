//! Where things are in a tree, found by a few look-ups: a scan would delay each program's start.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::model::rocm::{FACTS, Redirect};
use crate::sys::{Result, files};

#[derive(Clone, Debug)]
pub struct Layout {
    /// Absolute, with no link in it.
    pub root: PathBuf,
    /// Folders whose contents will be laid over the root.
    pub overlays: Vec<PathBuf>,
}

impl Layout {
    pub fn open(prefix: &Path) -> Result<Self> {
        std::fs::read_dir(prefix).map_err(files::naming(prefix))?;
        Ok(Self { root: fs_err::canonicalize(prefix)?, overlays: Vec::new() })
    }

    fn look_up(&self, path: &Path) -> Option<std::fs::Metadata> {
        let mut tops = [&self.root].into_iter().chain(&self.overlays);
        tops.find_map(|top| top.join(path).metadata().ok())
    }

    /// Those of `folders` that the tree has, each once however many names it goes by.
    pub fn existing<'a>(&self, folders: &'a [PathBuf]) -> Vec<&'a Path> {
        let mut seen = Vec::new();
        let is_new = |folder: &&Path| {
            let Some(real) = self.look_up(folder) else { return false };
            let real = (real.dev(), real.ino());
            let is_new = !seen.contains(&real);
            seen.push(real);
            is_new
        };
        folders.iter().map(PathBuf::as_path).filter(is_new).collect()
    }

    /// The folder that a variable should name, relative to the root.
    pub fn place(&self, wanted: Redirect) -> Option<&'static Path> {
        let holding = |folders: &'static [PathBuf], file: &str| {
            let mut folders = folders.iter().map(PathBuf::as_path);
            folders.find(|folder| self.look_up(&folder.join(file)).is_some())
        };
        match wanted {
            Redirect::Root => Some(Path::new(".")),
            Redirect::Bitcode => holding(&FACTS.places.bitcode, ""),
            Redirect::Clang => holding(&FACTS.places.clang, "clang++"),
            Redirect::Opencl => holding(&FACTS.places.opencl, ""),
            Redirect::None => None,
        }
    }

    /// A program beside the tree's `clang++`.
    pub fn clang(&self, name: &str) -> Option<PathBuf> {
        Some(self.root.join(self.place(Redirect::Clang)?).join(name)).filter(|path| path.exists())
    }
}
