//! Fetching a pinned package of any kind, and unpacking it.

use std::cell::Cell;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::conda;
use super::deb;
use super::pinned::{Pinned, Whereabouts};
use super::unpacked::Unpacked;
use crate::build::prefix;
use crate::fetch::resolve::debian;
use crate::fetch::{Fetcher, Index};
use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::listing::{self, Entry, Origin, OriginKind};
use crate::format::pattern::Pattern;
use crate::model::manifest;
use crate::sys::files::{self, Stamp};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

impl Fetcher<'_> {
    /// Fetches a package if need be, and unpacks it into the new folder `folder`.
    pub fn unpack(&self, package: &Pinned<'_>, folder: &Path) -> Result<Unpacked> {
        let Pinned { name, sha256, include, from, keeps_opt, .. } = package;
        let origin = Origin::new(OriginKind::Archive, name.clone(), *sha256);
        let mut unpacked = Unpacked { root: folder.into(), origin, old_roots: Vec::new() };
        let file = match from {
            Whereabouts::Deb(archive) => debian::download(self, archive, name, *sha256)?,
            Whereabouts::Url(url) => self.download(url, *sha256)?,
            Whereabouts::File(path, _) => path.into(),
            Whereabouts::Folder(index) => {
                copy_folder(index, include, &mut unpacked)?;
                return without_stage_files(unpacked);
            }
        };
        let result = unpack_file(&file, include, *keeps_opt, &mut unpacked);
        // The hash finds a write in the same tick of the clock, and `stat` one that was undone.
        if let Whereabouts::File(path, stamp) = from
            && (Stamp::of(&files::open(path)?.1) != *stamp || Digest::of_file(path)? != *sha256)
        {
            return Err(changed_meanwhile(path));
        }
        result.map_err(files::naming(name.as_ref()))?;
        without_stage_files(unpacked)
    }
}

/// The key was made from the earlier bytes, so the later ones must not be stored under it.
fn changed_meanwhile(path: &Path) -> Error {
    Error::new(format!("{} changed during the build", show(path))).help("build again")
}

fn copy_folder(index: &Index, include: &[Pattern], unpacked: &mut Unpacked) -> Result<()> {
    let include = Include::new(include);
    let wanted = index.files.iter().filter(|entry| include.takes(&entry.path));
    let wanted: Vec<(&Path, &Entry)> = wanted.map(|entry| (index.root.as_path(), entry)).collect();
    include.check_used().map_err(files::naming(&index.root))?;
    prefix::write_tree(&unpacked.root, &wanted)?;
    let copies = listing::describe(&unpacked.root)?;
    for (_, Entry { path, content, .. }) in wanted {
        let at = copies.binary_search_by_key(&paths::bytes(path), |copy| paths::bytes(&copy.path));
        if !at.is_ok_and(|at| copies[at].content == *content) {
            return Err(changed_meanwhile(&index.root.join(path)));
        }
    }
    unpacked.origin.kind = OriginKind::Folder;
    unpacked.old_roots.push(index.root.clone());
    Ok(())
}

/// A tree that stage made may be a package, but its manifest describes another prefix.
fn without_stage_files(unpacked: Unpacked) -> Result<Unpacked> {
    let folder = unpacked.root.join(paths::parent(manifest::PATH.as_ref()));
    if !paths::parent(&folder).is_symlink() {
        files::remove(&folder)?;
    }
    Ok(unpacked)
}

pub(super) fn is_licence(path: &Path) -> bool {
    path.starts_with("share/licenses")
        || (path.starts_with("share/doc") && path.ends_with("copyright"))
}

/// A package's `include`, while the package is unpacked.
struct Include<'a> {
    globs: &'a [Pattern],
    has_matched: Cell<bool>,
}

impl<'a> Include<'a> {
    fn new(globs: &'a [Pattern]) -> Self {
        Self { globs, has_matched: false.into() }
    }

    fn takes(&self, path: &Path) -> bool {
        let matches = self.globs.is_empty() || Pattern::any(self.globs, path);
        self.has_matched.update(|before| before || matches);
        matches || is_licence(path)
    }

    fn check_used(&self) -> Result<()> {
        if self.globs.is_empty() || self.has_matched.get() {
            return Ok(());
        }
        let help = "its globs start at the top of the tree, where a .deb's usr and opt/rocm-X go";
        Err(Error::fault("`include` matches none of its files").help(help))
    }
}

/// The first bytes tell the kind: a download has no name in the store.
pub fn unpack_file(
    path: &Path,
    include: &[Pattern],
    keeps_opt: bool,
    unpacked: &mut Unpacked,
) -> Result<()> {
    let (file, _) = files::open(path)?;
    let mut magic = [0; 8];
    file.read_at(&mut magic, 0)?;
    let folder = unpacked.root.clone();
    let include = Include::new(include);
    let place = |path: &Path| include.takes(path).then(|| path.to_owned());
    if magic == *b"!<arch>\n" {
        deb::unpack(file, &place, keeps_opt, unpacked)?;
    } else if magic.starts_with(b"PK") {
        conda::unpack_zip(file, &folder, &|path| match path.starts_with("info") {
            true => conda::is_metadata(path).then(|| path.into()),
            false => place(path),
        })?;
        conda::apply_metadata(&folder, unpacked)?;
    } else {
        // What `include` is relative to is known only once the archive's wrapping folder has been seen.
        archive::unpack(file, &folder, &|path| Some(path.into()))?;
        unpacked.root = archive::single_prefix(&folder)?;
        let root = unpacked.root.clone();
        conda::apply_metadata(&root, unpacked)?;
        prefix::retain(&root, |path| include.takes(path))?;
    }
    include.check_used()
}
