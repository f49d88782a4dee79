//! Installed trees shared between machines, each as one archive in a folder or an S3 bucket.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::entry::{RECORD, TREE};
use super::{Installed, s3};
use crate::format::digest::Digest;
use crate::format::setting::Name;
use crate::sys::store::Store;
use crate::sys::{Error, Result, files, paths};

pub struct Remote {
    backend: Backend,
    is_read_only: bool,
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
        let backend = match address.to_str().and_then(|text| text.trim().split_once("://")) {
            Some(("s3", rest)) => Backend::S3(Box::new(s3::Client::new(rest)?)),
            Some(("file", folder)) => Backend::Folder(folder.into()),
            Some((scheme, _)) => {
                return Err(Error::new(format!(
                    "a remote cache is s3://BUCKET/PATH or a folder, not {scheme}://"
                )));
            }
            None => Backend::Folder(address.into()),
        };
        Ok(Self { backend, is_read_only, is_down: AtomicBool::new(false) })
    }

    pub fn needs_network(&self) -> bool {
        matches!(self.backend, Backend::S3(_))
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
        let installed =
            installed.map_err(|error| Error::new(format!("{object} is corrupt: {error}")))?;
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
        if self.is_read_only || !self.ask(is_wanted)? {
            return Ok(());
        }
        self.ask(|backend| match backend {
            Backend::Folder(root) => {
                let path = root.join(&object);
                let file = files::begin(&path)?;
                pack(installed, file.as_file()).map_err(files::naming(&path))?;
                files::finish(file, &path, 0o644)
            }
            Backend::S3(client) => {
                let scratch = store.scratch()?;
                pack(installed, &File::create(scratch.join("archive"))?)?;
                client.put(&object, &scratch.join("archive"))
            }
        })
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

/// Fails a transfer that crawls: building is then the quicker way.
pub(super) struct Paced<R> {
    input: R,
    deadline: std::time::Instant,
}

impl<R> Paced<R> {
    const SLOWEST_BYTES_A_SECOND: f64 = 100_000.0;

    pub fn new(input: R, patience: std::time::Duration) -> Self {
        Self { input, deadline: std::time::Instant::now() + patience }
    }
}

impl<R: Read> Read for Paced<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        crate::sys::process::check_interrupt()?;
        let count = self.input.read(buffer)?;
        self.deadline +=
            std::time::Duration::from_secs_f64(count as f64 / Self::SLOWEST_BYTES_A_SECOND);
        if std::time::Instant::now() > self.deadline {
            return Err(Error::new("it is slower than 100 kB/s").into());
        }
        Ok(count)
    }
}
