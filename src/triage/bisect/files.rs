//! A tree, or a mix of two, as a list of files that stay where they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::fetch::{Index, Purpose};
use crate::format::digest::Digest;
use crate::format::listing::{self, Content, Entry, MANIFEST, SBOM};
use crate::model::input::Input;
use crate::model::manifest::Manifest;
use crate::store::Store;
use crate::sys::{Result, files, paths};

/// A tree on disk. An unpacked archive lasts as long as any list has a file of it.
pub struct Root {
    pub path: PathBuf,
    pub subject: Input,
}

#[derive(Clone)]
pub struct Item {
    pub root: Rc<Root>,
    /// As it is on disk, whatever the manifest says.
    pub entry: Entry,
    pub in_manifest: Option<Entry>,
}

pub struct Files {
    /// Without the manifest and the SBOM, which differ between any two trees, or their folders.
    pub items: BTreeMap<PathBuf, Item>,
    pub manifest: Option<Manifest>,
}

impl Files {
    /// `given` is a folder or an archive.
    pub fn open(store: &Store, given: &Path) -> Result<Self> {
        let subject = Input::open(given)?;
        let path = subject.root.canonicalize().map_err(files::naming(given))?;
        let root = Rc::new(Root { path, subject });
        let manifest = Manifest::read(&root.path)?;
        let mut items = BTreeMap::new();
        for mut entry in Index::scan(store, &root.path, &[], Purpose::Package)?.files {
            if let Content::Link { target } = &mut entry.content {
                *target = target_in_copy(&root.path, &entry.path, target)?;
            }
            let in_manifest = manifest.as_ref().and_then(|all| all.entry(&entry.path)).cloned();
            items.insert(entry.path.clone(), Item { root: root.clone(), entry, in_manifest });
        }
        items.retain(|path, _| path != Path::new(MANIFEST) && path != Path::new(SBOM));
        for folder in Path::new(MANIFEST).ancestors().skip(1).filter(|_| manifest.is_some()) {
            let is_folder =
                items.get(folder).is_some_and(|own| own.entry.content == Content::Folder);
            if is_folder && !items.keys().any(|path| path.parent() == Some(folder)) {
                items.remove(folder);
            }
        }
        Ok(Self { items, manifest })
    }

    pub fn content(&self, path: &Path) -> Option<&Content> {
        self.items.get(path).map(|item| &item.entry.content)
    }

    pub fn digest(&self) -> Digest {
        listing::digest_of(self.items.values().map(|item| &item.entry))
    }
}

/// A link into the tree must lead into the copy, and one out of it to where it led before.
fn target_in_copy(root: &Path, link: &Path, target: &Path) -> Result<PathBuf> {
    let folder = paths::parent(link);
    if paths::confine(&folder.join(target)).is_some() {
        return Ok(target.into());
    }
    let spelled = root.join(folder).join(target);
    let real = files::real_path(&spelled)?;
    // A link to a link stays one.
    let named = match spelled.file_name() {
        Some(name) => files::real_path(paths::parent(&spelled))?.join(name),
        None => real.clone(),
    };
    let inside = named.strip_prefix(root).or(real.strip_prefix(root));
    Ok(inside.map_or_else(|_| named.clone(), |inside| paths::relative(folder, inside)))
}
