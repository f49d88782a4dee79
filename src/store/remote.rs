//! Installed trees shared between machines, each as one archive in a folder or an S3 bucket.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::entry::{Installed, RECORD, TREE};
use super::folders::{self, Store};
use super::s3;
use crate::format::digest::Digest;
use crate::format::setting::Name;
use crate::sys::http::address::local_path;
use crate::sys::{Error, Result, files, paths};

pub struct Remote {
    backend: Backend,
    /// By a flag, or since an upload has failed.
    is_read_only: AtomicBool,
    /// Once it has failed to answer, no other component waits for it.
    is_down: AtomicBool,
}

enum Backend {
    Folder(PathBuf),
    S3(Box<s3::Client>),
}

fn object_name(name: &Name, key: Digest) -> String {
    format!("v1/{name}-{key}.tar.zst")
}

impl Remote {
    pub fn new(address: &Path, is_read_only: bool) -> Result<Self> {
        let text = address.to_str().unwrap_or("").trim();
        let backend = match text.split_once("://") {
            Some(("s3", rest)) => Backend::S3(Box::new(s3::Client::new(rest)?)),
            Some(("file", _)) => Backend::Folder(local_path(text).unwrap_or_default()),
            Some((scheme, _)) => {
                return Err(Error::new(format!(
                    "a remote cache is s3://BUCKET/PATH or a folder, not {scheme}://"
                )));
            }
            None => Backend::Folder(address.into()),
        };
        // Inside a checkout, an empty folder would count as source until the first upload.
        if let Backend::Folder(root) = &backend
            && !is_read_only
            && root.read_dir().is_ok_and(|mut entries| entries.next().is_none())
        {
            _ = folders::tag_as_cache(root);
        }
        Ok(Self { backend, is_read_only: is_read_only.into(), is_down: false.into() })
    }

    /// A folder that is only read must exist: it may be a typo, or a share that is not mounted.
    pub fn check_folder(&self) -> Result<()> {
        let folder = self.folder().filter(|_| !self.is_writable());
        folder.map_or(Ok(()), |root| root.read_dir().map(drop).map_err(files::naming(root)))
    }

    pub fn is_writable(&self) -> bool {
        !self.is_read_only.load(Ordering::Relaxed)
    }

    pub fn needs_network(&self) -> bool {
        matches!(self.backend, Backend::S3(_))
    }

    pub fn folder(&self) -> Option<&Path> {
        if let Backend::Folder(root) = &self.backend { Some(root) } else { None }
    }

    /// Gives `None`, or false, without asking once the cache is down.
    fn ask<T: Default>(&self, request: impl FnOnce(&Backend) -> Result<T>) -> Result<T> {
        if self.is_down.load(Ordering::Relaxed) {
            return Ok(T::default());
        }
        request(&self.backend).inspect_err(|_| self.is_down.store(true, Ordering::Relaxed))
    }

    /// Brings an entry into the store. Every file is hashed before any is used.
    pub fn fetch(&self, store: &Store, name: &Name, key: Digest) -> Result<Option<Installed>> {
        let (scratch, object) = (store.scratch()?, object_name(name, key));
        let archive = self.ask(|backend| match backend {
            Backend::Folder(root) => Ok(Some(root.join(&object)).filter(|path| path.exists())),
            Backend::S3(client) => {
                let copy = scratch.join("archive");
                Ok(client.get(&object, &copy)?.then_some(copy))
            }
        })?;
        let Some(archive) = archive else { return Ok(None) };
        let folder = scratch.join("entry");
        let unpacked = files::open(&archive).and_then(|(file, _)| {
            crate::format::archive::unpack(file, &folder, &|path| Some(path.into()))
        });
        let installed = unpacked.and_then(|()| Installed::read(&folder, key, false));
        let installed = installed.map_err(|error| error.context(format!("{object} is corrupt")))?;
        store.adopt(name, &folder, installed).map(Some)
    }

    /// Uploads an entry, unless the cache has it and `replace` is off.
    pub fn offer(
        &self,
        store: &Store,
        name: &Name,
        installed: &Installed,
        replace: bool,
    ) -> Result<()> {
        let object = object_name(name, installed.key);
        let is_wanted = |backend: &Backend| match backend {
            _ if replace => Ok(true),
            Backend::Folder(root) => Ok(!root.join(&object).exists()),
            Backend::S3(client) => client.has(&object).map(|has| !has),
        };
        if !self.is_writable() || !self.ask(is_wanted)? {
            return Ok(());
        }
        // Credentials that may only read must not cost the other components their hits.
        self.upload(store, &object, installed)
            .inspect_err(|_| self.is_read_only.store(true, Ordering::Relaxed))
    }

    fn upload(&self, store: &Store, object: &str, installed: &Installed) -> Result<()> {
        match &self.backend {
            Backend::Folder(root) => {
                let path = root.join(object);
                let file = files::begin(&path)?;
                pack(installed, file.as_file()).map_err(files::naming(&path))?;
                files::finish(file, &path, 0o644)
            }
            Backend::S3(client) => {
                let scratch = store.scratch()?;
                pack(installed, fs_err::File::create(scratch.join("archive"))?.file())?;
                client.put(object, &scratch.join("archive"))
            }
        }
    }
}

fn pack(installed: &Installed, file: &File) -> Result<()> {
    let mut encoder = zstd::Encoder::new(BufWriter::new(file), 3)?;
    encoder.include_checksum(true)?;
    encoder.multithread(rayon::current_num_threads() as u32)?;
    let mut archive = tar::Builder::new(encoder);
    archive.follow_symlinks(false);
    archive.sparse(false);
    archive.append_path_with_name(paths::parent(&installed.tree).join(RECORD), RECORD)?;
    archive.append_dir_all(TREE, &installed.tree)?;
    Ok(archive.into_inner()?.finish()?.flush()?)
}
