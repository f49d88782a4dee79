//! One component's installed tree.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::folders::{Area, Store};
use super::provenance::Provenance;
use crate::format::digest::Digest;
use crate::format::json::{self, Format};
use crate::format::listing::{Content, Entry, Mode, Origin};
use crate::format::setting::Name;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

pub(super) const RECORD: &str = "record.json";
pub(super) const TREE: &str = "tree";

#[derive(Debug, Serialize, Deserialize)]
pub struct Installed {
    version: Format<1>,
    pub key: Digest,
    /// Of `files`. It stands for the tree in the keys of those that need it.
    pub content: Digest,
    /// The packages that it was unpacked from.
    pub origins: Vec<Origin>,
    pub files: Vec<Entry>,
    #[serde(default)]
    pub provenance: Provenance,
    #[serde(skip)]
    pub tree: PathBuf,
}

/// Every stored file bears one time. Any write changes it, so `stat` can vouch for a hash.
fn seal(disk: &Path, content: &Content) -> Result<()> {
    let Content::File { mode, .. } = content else { return Ok(()) };
    files::set_mode(disk, mode.bits())?;
    files::set_fixed_time(disk)
}

impl Installed {
    /// Reads the entry in `folder`. Files that are not sealed are hashed, as are all unless `trust_seal`.
    pub(super) fn read(folder: &Path, key: Digest, trust_seal: bool) -> Result<Self> {
        let mut this: Self = json::load_record(&folder.join(RECORD))?;
        this.tree = folder.join(TREE);
        let is_confined = |entry: &Entry| paths::confine(&entry.path).as_ref() == Some(&entry.path);
        if this.key != key
            || this.content != crate::format::listing::digest_of(&this.files)
            || !this.files.iter().all(is_confined)
        {
            return Err(Error::new("its record does not match its key"));
        }
        let intact: Vec<_> =
            this.files.par_iter().map(|entry| this.is_intact(entry, trust_seal)).collect();
        match this.files.iter().zip(intact).find(|(_, is_intact)| !is_intact) {
            Some((entry, _)) => {
                Err(Error::new(format!("{} is missing or has changed", show(&entry.path))))
            }
            None => Ok(this),
        }
    }

    fn is_intact(&self, Entry { path, content, .. }: &Entry, trust_seal: bool) -> bool {
        let disk = self.tree.join(path);
        if let Content::File { size, mode, .. } = content
            && let Ok(found) = disk.symlink_metadata()
            && found.is_file()
            && (found.len(), Mode::of(found.mode())) == (*size, *mode)
            && (found.mtime(), found.mtime_nsec()) == (files::FIXED_TIME.as_secs() as i64, 0)
            && trust_seal
        {
            return true;
        }
        let is_intact = Content::read(&disk).is_ok_and(|found| found == *content);
        if is_intact {
            _ = seal(&disk, content);
        }
        is_intact
    }
}

impl Store {
    fn entry_folder(&self, name: &Name, key: Digest) -> PathBuf {
        self.area(Area::Installed).join(format!("{name}-{}", key.short()))
    }

    /// Notes that an entry is still of use, without reading it.
    pub fn keep(&self, name: &Name, key: Digest) {
        super::folders::touch(&self.entry_folder(name, key));
    }

    /// `None` if there is no such entry, and an error if it is damaged.
    pub fn find(&self, name: &Name, key: Digest) -> Result<Option<Installed>> {
        let folder = self.entry_folder(name, key);
        if !folder.exists() {
            return Ok(None);
        }
        super::folders::touch(&folder);
        Installed::read(&folder, key, true).map(Some)
    }

    /// Takes over the folder `tree`, which `files` describes. The caller holds the key's lock.
    pub fn insert(
        &self,
        name: &Name,
        key: Digest,
        tree: &Path,
        files: Vec<Entry>,
        origins: Vec<Origin>,
        provenance: Provenance,
    ) -> Result<Installed> {
        let scratch = self.scratch()?;
        let folder = scratch.join("entry");
        files::make_folder(&folder)?;
        files.par_iter().try_for_each(|entry| seal(&tree.join(&entry.path), &entry.content))?;
        fs_err::rename(tree, folder.join(TREE))?;
        let content = crate::format::listing::digest_of(&files);
        let installed = Installed {
            version: Format,
            key,
            content,
            origins,
            files,
            provenance,
            tree: PathBuf::new(),
        };
        json::save(&folder.join(RECORD), &installed)?;
        self.adopt(name, &folder, installed)
    }

    /// Moves a whole entry into place, over a damaged one.
    pub(super) fn adopt(
        &self,
        name: &Name,
        folder: &Path,
        installed: Installed,
    ) -> Result<Installed> {
        let place = self.entry_folder(name, installed.key);
        fs_err::create_dir_all(paths::parent(&place))?;
        files::sync_tree(folder)?;
        self.discard(&place)?;
        fs_err::rename(folder, &place)?;
        Ok(Installed { tree: place.join(TREE), ..installed })
    }
}
