//! Locks, and scratch folders that the next run clears away if this one is killed.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Result, files, paths, process};

/// A lock that the kernel releases when its last holder ends, however it ends.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Waits for sole use. `on_wait` is called once if someone else has it.
    pub fn exclusive(path: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        Self::wait(path, File::try_lock, Box::new(on_wait))
    }

    pub fn shared(path: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        Self::wait(path, File::try_lock_shared, Box::new(on_wait))
    }

    fn wait(
        path: &Path,
        attempt: fn(&File) -> Result<(), TryLockError>,
        on_wait: Box<dyn FnOnce() + '_>,
    ) -> Result<Self> {
        let mut on_wait = Some(on_wait);
        loop {
            let file = match files::optional(File::open(path).map_err(files::naming(path)))? {
                Some(folder) if path.is_dir() => folder,
                existing => Self::create(path).or_else(|error| existing.ok_or(error))?,
            };
            match attempt(&file) {
                // The holder before us may have removed or replaced what we opened.
                Ok(()) if is_at(&file, path) => return Ok(Self(file)),
                Ok(()) => continue,
                Err(TryLockError::Error(error)) => return Err(files::naming(path)(error)),
                Err(TryLockError::WouldBlock) => {}
            }
            if let Some(notify) = on_wait.take() {
                notify();
            }
            process::check_interrupt()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// NFS grants an exclusive lock only on a file that is open for writing.
    fn create(path: &Path) -> Result<File> {
        fs_err::create_dir_all(paths::parent(path))?;
        let mut options = File::options();
        options.read(true).append(true).create(true).open(path).map_err(files::naming(path))
    }

    /// A handle for a child, so that the lock lasts until the child has ended too.
    pub fn handle(&self) -> Result<File> {
        Ok(self.0.try_clone()?)
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), path.metadata()), (Ok(a), Ok(b)) if a.ino() == b.ino())
}

/// A private folder, removed on drop.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: Lock,
}

impl Scratch {
    const OWNER: &str = ".owner";

    /// Makes a folder in `parent`, and removes those there whose owner has died.
    pub fn new(parent: &Path) -> Result<Self> {
        fs_err::create_dir_all(parent)?;
        // A shared temporary folder may let us write but not list.
        for old in files::list(parent).unwrap_or_default() {
            if paths::name(&old).starts_with(files::UNFINISHED) && Self::is_abandoned(&old) {
                _ = files::remove(&old);
            }
        }
        let folder = tempfile::Builder::new().prefix(files::UNFINISHED).tempdir_in(parent);
        let path = std::path::absolute(folder.map_err(files::naming(parent))?.keep())?;
        // The lock is taken before it gets its name, so that no other run takes the folder for
        // abandoned.
        let lock = Lock::exclusive(&path.join(".new"), || ())?;
        fs_err::rename(path.join(".new"), path.join(Self::OWNER))?;
        Ok(Self { path, _lock: lock })
    }

    fn is_abandoned(path: &Path) -> bool {
        match File::open(path.join(Self::OWNER)) {
            Ok(owner) => owner.try_lock_shared().is_ok(),
            Err(_) => (path.symlink_metadata().and_then(|metadata| metadata.modified()))
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() > 3600)),
        }
    }

    /// A folder among the system's temporary files.
    pub fn temporary() -> Result<Self> {
        Self::new(&super::environment::temporary())
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The owner file goes last: a removal that is cut short is then finished by the next run.
        for entry in
            files::list(&self.path).iter().flatten().filter(|entry| !entry.ends_with(Self::OWNER))
        {
            _ = files::remove(entry);
        }
        _ = files::remove(&self.path);
    }
}
