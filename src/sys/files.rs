//! Reading that cannot hang, and writing that is whole or absent. Errors name the file.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;

use super::paths::{self, show};
use super::{Error, Result};

/// Starts the name of every file that is still being written.
pub const UNFINISHED: &str = ".stage-tmp-";
/// The first second of 2000, for files and builds whose real time must not matter.
pub const FIXED_TIME: Duration = Duration::from_secs(946_684_800);
pub const MEGABYTE: u64 = 1 << 20;

/// Puts a file's name in front of an error that lacks it.
pub fn naming<E: Into<Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| error.into().context(show(path))
}

/// Opens a regular file. A FIFO or a device is refused instead of waited for.
pub fn open(path: &Path) -> Result<(File, Metadata)> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(naming(path))?);
    let metadata = file.metadata().map_err(naming(path))?;
    if !metadata.is_file() {
        return Err(naming(path)(Error::new("not a regular file")));
    }
    Ok((file, metadata))
}

/// Reads a whole file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, metadata) = open(path)?;
    let mut bytes = Vec::new();
    if metadata.len() <= limit {
        bytes.reserve(metadata.len() as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes).map_err(naming(path))?;
    }
    if metadata.len().max(bytes.len() as u64) > limit {
        let cause = format!("larger than the limit of {} MiB", limit.div_ceil(MEGABYTE));
        return Err(naming(path)(Error::new(cause)));
    }
    Ok(bytes)
}

/// The last `limit` bytes of a file.
pub fn tail(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (mut file, metadata) = open(path)?;
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(limit)))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map_err(naming(path))?;
    Ok(bytes)
}

/// Whether a file of any size has these bytes in it.
pub fn contains(path: &Path, wanted: &[u8]) -> Result<bool> {
    holds(open(path)?.0, wanted).map_err(naming(path))
}

/// As [`contains`], for all that is left of `input`.
pub fn holds(mut input: impl Read, wanted: &[u8]) -> io::Result<bool> {
    let finder = memchr::memmem::Finder::new(wanted);
    let mut window = Vec::new();
    while (&mut input).take(MEGABYTE).read_to_end(&mut window)? > 0 {
        if finder.find(&window).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(wanted.len()));
    }
    Ok(false)
}

/// Reads a text file that a program wrote.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    Ok(String::from_utf8_lossy(&read(path, limit)?).into_owned())
}

/// Reads text as editors and shells save it: UTF-8 or UTF-16, with a BOM, with any line ending.
pub fn read_edited_text(path: &Path, limit: u64) -> Result<String> {
    let bytes = read(path, limit)?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or("").split('\n').count();
        let cause = format!("line {line} is not {}; save the file as UTF-8", encoding.name());
        return Err(Error::new(cause).context(show(path)));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result.map_err(Into::into) {
        Err(error) if matches!(error.io_kind(), Some(NotFound | NotADirectory)) => Ok(None),
        other => other.map(Some),
    }
}

/// An empty file beside `path`, to fill and hand to [`finish`].
pub fn begin(path: &Path) -> Result<NamedTempFile> {
    let folder = paths::parent(path);
    fs_err::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder).map_err(naming(path))
}

/// Moves a finished file into place. Other hard links to the old file keep the old bytes.
pub fn finish(file: NamedTempFile, path: &Path, mode: u32) -> Result<()> {
    set_mode(file.path(), mode)?;
    // Otherwise a power failure can leave the new name on an empty file.
    sync(file.path())?;
    file.persist(path).map(drop).map_err(naming(path))
}

pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let mut file = begin(path)?;
    file.as_file_mut().write_all(bytes).map_err(naming(path))?;
    if mode & 0o111 != 0 {
        file = without_writers(file).map_err(naming(path))?;
    }
    finish(file, path, mode)
}

/// Linux will not run a file that is open for writing, and a child that another thread is starting
/// holds a copy of each descriptor. A lock lasts until the last copy is closed.
fn without_writers(file: NamedTempFile) -> io::Result<NamedTempFile> {
    _ = file.as_file().lock();
    let written = file.into_temp_path();
    let reader = File::open(&written)?;
    _ = reader.lock_shared();
    Ok(NamedTempFile::from_parts(reader, written))
}

/// For a file that no later run trusts. It is not made to survive a power failure.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    fs_err::create_dir_all(paths::parent(path))?;
    remove(path)?;
    fs_err::write(path, bytes)?;
    set_mode(path, mode)
}

/// Waits until a file, or the names in a folder, are on the disk.
pub fn sync(path: &Path) -> Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems cannot, and a mode may forbid opening.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        result => result.map_err(naming(path)),
    }
}

/// As [`sync`], for a folder and all in it. Many waits at once share the journal's commits.
pub fn sync_tree(root: &Path) -> Result<()> {
    const AT_ONCE: usize = 32;
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry.map_err(|error| naming(root)(Error::of(error)))?;
        let is_plain = entry.file_type().is_dir() || entry.file_type().is_file();
        all.extend(is_plain.then(|| entry.into_path()));
    }
    super::parallel::try_map(&all, AT_ONCE, |_, path| sync(path)).map(drop)
}

pub fn replace_link(path: &Path, target: &Path) -> Result<()> {
    let folder = paths::parent(path);
    fs_err::create_dir_all(folder)?;
    let link = tempfile::Builder::new()
        .prefix(UNFINISHED)
        .make_in(folder, |name| std::os::unix::fs::symlink(target, name));
    link.map_err(naming(path))?.persist(path).map_err(naming(path))
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs_err::set_permissions(path, Permissions::from_mode(mode))?)
}

pub fn set_fixed_time(path: &Path) -> Result<()> {
    let dated =
        File::open(path).and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH + FIXED_TIME));
    dated.map_err(naming(path))
}

/// Makes a folder that everyone can read, whatever the umask.
pub fn make_folder(path: &Path) -> Result<()> {
    fs_err::create_dir_all(path)?;
    set_mode(path, 0o755)
}

/// Copies a regular file; the kernel shares the blocks where the file system can.
pub fn copy(from: &Path, to: &Path, mode: u32) -> Result<()> {
    let (mut source, _) = open(from)?;
    let mut target = File::create(to).map_err(naming(to))?;
    io::copy(&mut source, &mut target).map_err(naming(to))?;
    target.set_permissions(Permissions::from_mode(mode)).map_err(naming(to))
}

/// Removes a file, a link or a folder with all in it, read-only folders included.
pub fn remove(path: &Path) -> Result<()> {
    let Some(metadata) = optional(fs_err::symlink_metadata(path))? else { return Ok(()) };
    if !metadata.is_dir() {
        return optional(fs_err::remove_file(path)).map(drop);
    }
    if fs_err::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(path).into_iter().flatten() {
        if entry.file_type().is_dir() {
            _ = set_mode(entry.path(), 0o700);
        }
    }
    optional(fs_err::remove_dir_all(path)).map(drop)
}

/// As [`remove`], but moves it to `bin` first, so that a kill leaves no part of it in its place.
///
/// overlayfs cannot rename a folder of an image's layer, so that is removed where it is.
pub fn discard(path: &Path, bin: &Path) -> Result<()> {
    remove(bin)?;
    match optional(fs_err::rename(path, bin)) {
        Err(error) if error.io_kind() == Some(io::ErrorKind::CrossesDevices) => remove(path),
        moved => moved.and_then(|_| remove(bin)),
    }
}

/// The entries of a folder in name order. Where there is no folder, there are none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = optional(fs_err::read_dir(folder))?.into_iter().flatten();
    let mut found = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    found.sort();
    Ok(found)
}

/// An absolute path with no link in it, for something that need not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).map_err(naming(path))?.components() {
        match part {
            std::path::Component::ParentDir => _ = real.pop(),
            _ => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    Ok(real)
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}

/// What `stat` says of a file. No write, chmod or replacement leaves it the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64, u64, i64);

impl Stamp {
    pub const SIZE: usize = 24;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let words = [self.0, self.1, self.2 as u64].map(u64::to_le_bytes);
        std::array::from_fn(|index| words[index / 8][index % 8])
    }

    pub fn of(metadata: &Metadata) -> Self {
        let changed = metadata.ctime().wrapping_mul(1_000_000_000);
        Self(metadata.ino(), metadata.len(), changed.wrapping_add(metadata.ctime_nsec()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_can_be_run_once_it_is_in_place_while_other_threads_start_theirs() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("program");
        let install_and_run = |_, _: &()| {
            replace(&program, b"#!/bin/true\n", 0o755)?;
            Ok(std::process::Command::new(&program).status()?.success())
        };
        let ran: Result<_> = crate::sys::parallel::try_map(&[(); 400], 8, install_and_run);
        assert_eq!(ran.unwrap(), [true; 400]);
    }
}
