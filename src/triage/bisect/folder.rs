//! The one folder in which every tree and mix is tried. It shares no file with them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;

use super::files::Files;
use crate::build::prefix;
use crate::format::listing::{Content, MANIFEST};
use crate::sys::Result;
use crate::sys::files::{self, Stamp};
use crate::sys::walk::{self, FileType};

pub struct Folder {
    pub root: PathBuf,
    /// Each file and link as it was put there.
    placed: HashMap<PathBuf, (Content, Seal)>,
}

/// No write leaves it the same.
#[derive(PartialEq)]
struct Seal(Stamp, SystemTime);

impl Seal {
    fn of(path: &Path) -> Result<Self> {
        let found = fs_err::symlink_metadata(path)?;
        Ok(Self(Stamp::of(&found), found.modified()?))
    }
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, placed: HashMap::default() }
    }

    /// Makes it hold `wanted` and nothing else. Only what differs, or what a command has touched, is copied.
    pub fn hold(&mut self, wanted: &Files) -> Result<()> {
        if self.root.is_symlink() || !self.root.is_dir() {
            files::remove(&self.root)?;
        }
        files::make_folder(&self.root)?;
        let earlier = std::mem::take(&mut self.placed);
        for (path, kind) in walk::walk(&self.root)? {
            let disk = self.root.join(&path);
            match (wanted.content(&path), earlier.get(&path)) {
                (Some(Content::Folder), _) if matches!(kind, Ok(FileType::Folder)) => {
                    files::make_folder(&disk)?
                }
                (Some(content), Some((was, seal)))
                    if content == was && Seal::of(&disk).is_ok_and(|now| now == *seal) =>
                {
                    self.placed.insert(path, (was.clone(), Seal::of(&disk)?));
                }
                _ => files::remove(&disk)?,
            }
        }
        let missing =
            wanted.items.values().filter(|one| !self.placed.contains_key(&one.entry.path));
        let missing = Vec::from_iter(missing.map(|item| (item.root.path.as_path(), &item.entry)));
        prefix::write_tree(&self.root, &missing)?;
        for (_, entry) in missing.into_iter().filter(|(_, one)| one.content != Content::Folder) {
            let disk = self.root.join(&entry.path);
            if matches!(entry.content, Content::File { .. }) {
                // Finer than the kernel's clock, so that a write within its tick shows too.
                let dated = File::open(&disk).and_then(|file| file.set_modified(SystemTime::now()));
                dated.map_err(files::naming(&disk))?;
            }
            self.placed.insert(entry.path.clone(), (entry.content.clone(), Seal::of(&disk)?));
        }
        let manifest = self.root.join(MANIFEST);
        let is_reached_by_link = self.placed.keys().any(|own| Path::new(MANIFEST).starts_with(own));
        match &wanted.manifest {
            Some(own) if !is_reached_by_link => {
                files::write(&manifest, own.text().as_bytes(), 0o644)
            }
            _ => Ok(()),
        }
    }
}
