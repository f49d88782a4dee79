//! Prebuilt packages of any kind: pinned, then unpacked.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{conda, deb};
use crate::build::recipe::{Package, PackageFile};
use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::fetch::resolve::debian::{self, Archive};
use crate::format::fetch::{FetchError, Fetcher, Index, Purpose, public_name};
use crate::format::listing::{Origin, OriginKind};
use crate::format::pattern::Pattern;
use crate::model::manifest;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// A package whose hash is known. Nothing has been downloaded yet.
pub struct Pinned<'a> {
    pub name: String,
    pub sha256: Digest,
    pub include: &'a [Pattern],
    /// Whether only the files that the other packages need are taken from it.
    pub is_dependency: bool,
    pub(super) from: From<'a>,
}

pub(super) enum From<'a> {
    Conda,
    Deb(Archive),
    Url(&'a str),
    File(&'a Path),
    Folder(Index),
}

pub struct Unpacked {
    pub root: PathBuf,
    pub origin: Origin,
    /// Absolute folders that stand for the package's root in its text files.
    pub old_roots: Vec<PathBuf>,
}

impl Fetcher<'_> {
    /// A package that is given by its file. [`super::pin_all`] takes names too.
    pub fn pin<'a>(&self, package: &'a Package) -> Result<Pinned<'a>> {
        let (name, sha256, from) = match &package.file {
            PackageFile::Conda { name, sha256 } => (public_name(name), *sha256, From::Conda),
            PackageFile::Deb { name, sha256 } => {
                (name.clone(), *sha256, From::Deb(Archive::Mirror(None)))
            }
            PackageFile::Url { url, sha256 } => (public_name(url), *sha256, From::Url(url)),
            PackageFile::Apt(wanted) | PackageFile::CondaSpec(wanted) => {
                return Err(Error::new(format!("{} must be given by its file here", wanted.spec)));
            }
            PackageFile::Local { path, sha256: expected } => {
                let (found, from) = match path.is_dir() {
                    true => {
                        let index = Index::scan(
                            self.store,
                            &fs_err::canonicalize(path)?,
                            &[],
                            Purpose::Package,
                        )?;
                        (index.digest, From::Folder(index))
                    }
                    false => (Digest::of_file(path)?, From::File(path)),
                };
                if let Some(expected) = expected.filter(|expected| *expected != found) {
                    return Err(Error::of(FetchError::Checksum {
                        name: show(path),
                        expected,
                        found,
                    }));
                }
                (paths::name(path).into(), found, from)
            }
        };
        Ok(Pinned { name, sha256, include: &package.include, is_dependency: false, from })
    }

    /// Fetches a package if need be, and unpacks it into the new folder `folder`.
    pub fn unpack(&self, package: &Pinned<'_>, folder: &Path) -> Result<Unpacked> {
        let Pinned { name, sha256, include, from, .. } = package;
        let origin = Origin {
            kind: OriginKind::Archive,
            name: name.clone(),
            sha256: *sha256,
            commit: None,
            version: None,
            license: None,
            depends: Vec::new(),
        };
        let mut unpacked = Unpacked { root: folder.into(), origin, old_roots: Vec::new() };
        let file = match from {
            From::Conda => self.download(&conda::address(name)?, *sha256)?,
            From::Deb(archive) => debian::download(self, archive, name, *sha256)?,
            From::Url(url) => self.download(url, *sha256)?,
            From::File(path) => path.into(),
            From::Folder(index) => {
                let wanted = index.files.iter().filter(|entry| is_included(include, &entry.path));
                crate::build::prefix::write_tree(
                    folder,
                    &wanted.map(|entry| (index.root.as_path(), entry)).collect::<Vec<_>>(),
                )?;
                unpacked.origin.kind = OriginKind::Folder;
                unpacked.old_roots.push(index.root.clone());
                return without_stage_files(unpacked);
            }
        };
        unpack_file(&file, include, &mut unpacked).map_err(files::naming(name.as_ref()))?;
        without_stage_files(unpacked)
    }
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

fn is_included(include: &[Pattern], path: &Path) -> bool {
    include.is_empty() || is_licence(path) || Pattern::any(include, path)
}

/// The first bytes tell the kind: a download has no name in the store.
pub fn unpack_file(path: &Path, include: &[Pattern], unpacked: &mut Unpacked) -> Result<()> {
    let (file, _) = files::open(path)?;
    let mut magic = [0; 8];
    file.read_at(&mut magic, 0)?;
    let folder = unpacked.root.clone();
    let place = |path: &Path| is_included(include, path).then(|| path.to_owned());
    if magic == *b"!<arch>\n" {
        return deb::unpack(file, &folder, &place, unpacked);
    }
    if magic.starts_with(b"PK") {
        conda::unpack_zip(file, &folder, &|path| match path.starts_with("info") {
            true => conda::is_metadata(path).then(|| path.into()),
            false => place(path),
        })?;
        return conda::settle(&folder, unpacked);
    }
    // What `include` is relative to is known only once the archive's wrapping folder has been seen.
    archive::unpack(file, &folder, &|path| Some(path.into()))?;
    unpacked.root = archive::single_prefix(&folder);
    let root = unpacked.root.clone();
    conda::settle(&root, unpacked)?;
    crate::build::prefix::retain(&root, |path| is_included(include, path))
}
