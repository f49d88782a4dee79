//! Unpacking tar streams. No entry can land outside the folder that it is unpacked into.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use tar::EntryType;

use crate::sys::files::{self, MEGABYTE};
use crate::sys::follow::{self, Dead, follow};
use crate::sys::paths::{self, show};
use crate::sys::walk::{DEPTH_LIMIT, ENTRY_LIMIT};
use crate::sys::{Error, Result, process};

pub const FILE_LIMIT: u64 = 16 << 30;
const TOTAL_LIMIT: u64 = 128 << 30;
/// The most bytes of headers, long names and padding that may stand between two files.
const HEADER_LIMIT: u64 = 4 * MEGABYTE;
const BUFFER: usize = 256 << 10;
/// The folders that a prefix usually has at its top.
pub const OF_A_PREFIX: [&str; 9] =
    ["bin", "lib", "lib64", "libexec", "include", "share", "etc", "usr", "amdgcn"];

/// Says where an entry goes, relative to the folder; `None` leaves it out.
pub type Placement<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

/// Undoes gzip, zstd, xz or bzip2, going by the first bytes and not by a name.
pub fn decompress<'a>(input: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut input = BufReader::with_capacity(BUFFER, input);
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(input)?)
        }
        // `BZh` alone could be the start of a file name in a plain tar.
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(input))
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            use liblzma::stream::{CONCATENATED, Stream};
            let stream =
                Stream::new_stream_decoder(256 * MEGABYTE, CONCATENATED).map_err(Error::of)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
        }
        _ => Box::new(input),
    })
}

/// Unpacks a whole tar file, compressed or not.
pub fn unpack_file(archive: &Path, folder: &Path) -> Result<()> {
    let (file, _) = files::open(archive)?;
    let visited = unpack_entries(file, folder, &|path| Some(path.into()));
    visited
        .and_then(Visited::require_entries)
        .and_then(Visited::require_end)
        .map_err(files::naming(archive))
}

/// `tar -c staging` wraps a prefix in one folder; this looks inside it.
pub fn single_prefix(unpacked: &Path) -> Result<PathBuf> {
    match &files::list(unpacked)?[..] {
        [only]
            if !only.is_symlink() && only.is_dir() && !OF_A_PREFIX.contains(&paths::name(only)) =>
        {
            Ok(only.clone())
        }
        _ => Ok(unpacked.into()),
    }
}

/// Unpacks a tar stream, compressed or not, on top of what `folder` holds.
pub fn unpack(input: impl Read, folder: &Path, place: Placement<'_>) -> Result<()> {
    unpack_entries(input, folder, place)?.require_entries().map(drop)
}

/// As [`unpack`], for a stream that may be empty.
pub fn unpack_entries(input: impl Read, folder: &Path, place: Placement<'_>) -> Result<Visited> {
    fs_err::create_dir_all(folder)?;
    let mut target = Target { root: folder, real_folders: HashMap::default() };
    visit(input, |name, entry| {
        let path = place(&confined(name)?).filter(|path| !path.as_os_str().is_empty());
        path.map_or(Ok(()), |path| target.write(entry, &path, place))
    })
}

pub type Entry<'a, 'm, 'r> = tar::Entry<'a, Metered<'m, Box<dyn Read + 'r>>>;

pub struct Visited {
    count: usize,
    has_end_marker: bool,
}

impl Visited {
    fn require_entries(self) -> Result<Self> {
        if self.count == 0 { Err(Error::new("the archive is empty")) } else { Ok(self) }
    }

    /// For an archive that no digest vouches for. Some tools write layers without the marker.
    pub fn require_end(self) -> Result<()> {
        let cause = format!("the archive is cut short: no end marker follows entry {}", self.count);
        if self.has_end_marker { Ok(()) } else { Err(Error::new(cause)) }
    }
}

/// Hands each entry of a tar stream to `each`, with its name as written.
pub fn visit<'b>(
    input: impl Read + 'b,
    mut each: impl FnMut(&Path, &mut Entry<'_, '_, 'b>) -> Result<()>,
) -> Result<Visited> {
    let allowance = Cell::new(HEADER_LIMIT);
    let mut archive =
        tar::Archive::new(Metered { input: decompress(input)?, allowance: &allowance });
    let (mut total, mut count) = (0, 0);
    for entry in archive.entries()? {
        let mut entry = entry.map_err(damaged)?;
        process::check_interrupt()?;
        let name = paths::from_bytes(&entry.path_bytes()).to_owned();
        (total, count) = (total + entry.size().min(TOTAL_LIMIT), count + 1);
        if entry.size() > FILE_LIMIT || total > TOTAL_LIMIT || count > ENTRY_LIMIT {
            return Err(refuse(
                &name,
                "exceeds a limit: 16 GiB a file, 128 GiB or 2,000,000 entries",
            ));
        }
        allowance.set(entry.size() + HEADER_LIMIT);
        each(&name, &mut entry)?;
        if !entry.header().entry_type().is_gnu_sparse() {
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
            allowance.set(HEADER_LIMIT);
        }
    }
    // A compressor's checksum comes after the last entry. So does the second block of the marker.
    let rest = io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(Visited { count, has_end_marker: rest > 0 })
}

/// The tar crate quotes the bytes that it could not read, which may be anything.
#[derive(Debug, thiserror::Error)]
#[error("not a tar archive, or a damaged one ({:.120})", show(.0.to_string()))]
struct Damaged(#[source] io::Error);

fn damaged(error: io::Error) -> Error {
    Error::of(Damaged(error))
}

fn refuse(name: &Path, cause: &str) -> Error {
    Error::new(format!("the entry `{}` {cause}", show(name).chars().take(200).collect::<String>()))
}

pub fn confined(name: &Path) -> Result<PathBuf> {
    if name.iter().count() > DEPTH_LIMIT {
        return Err(refuse(name, "exceeds the limit of 256 nested folders"));
    }
    paths::confine(name).ok_or_else(|| refuse(name, "would land outside its folder"))
}

/// The tar crate reads a long name into memory whatever its size; this stops it.
pub struct Metered<'a, R> {
    input: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| Error::new("a header exceeds the limit of 4 MiB"))?);
        Ok(count)
    }
}

struct Target<'a> {
    root: &'a Path,
    /// Folders already made, by the name that the archive uses.
    real_folders: HashMap<PathBuf, PathBuf>,
}

impl Target<'_> {
    /// Makes a folder, following only those links that stay inside the root.
    fn folder(&mut self, folder: &Path, entry: &Path) -> Result<PathBuf> {
        if let Some(real) = self.real_folders.get(folder) {
            return Ok(real.clone());
        }
        let node_at = |path: &Path| follow::Entry::on_disk(&self.root.join(path));
        let real = loop {
            match follow(Path::new(""), folder, node_at) {
                Ok((real, None)) => break self.root.join(real),
                Err(Dead::Missing(next)) => files::make_folder(&self.root.join(next))?,
                Err(Dead::Outside) => {
                    return Err(refuse(entry, "would land outside its folder, through a link"));
                }
                _ => return Err(refuse(entry, "is below something that is not a folder")),
            }
        };
        self.real_folders.insert(folder.into(), real.clone());
        Ok(real)
    }

    fn disk(&mut self, path: &Path) -> Result<PathBuf> {
        Ok(self.folder(paths::parent(path), path)?.join(path.file_name().unwrap_or_default()))
    }

    fn write(
        &mut self,
        entry: &mut tar::Entry<'_, impl Read>,
        path: &Path,
        place: Placement<'_>,
    ) -> Result<()> {
        let kind = entry.header().entry_type();
        let link = entry
            .link_name_bytes()
            .map(|name| paths::from_bytes(&name).to_owned())
            .unwrap_or_default();
        if kind.is_dir() {
            return self.folder(path, path).map(drop);
        }
        let disk = self.disk(path)?;
        if let Ok(old) = disk.symlink_metadata() {
            files::remove(&disk)?;
            if !old.is_file() {
                self.real_folders.clear();
            }
        }
        match kind {
            EntryType::Symlink => Ok(fs_err::os::unix::fs::symlink(link, disk)?),
            EntryType::Link => {
                let original = place(&confined(&link)?).filter(|path| path.file_name().is_some());
                let original =
                    original.ok_or_else(|| refuse(path, "is a hard link to a file left out"))?;
                Ok(fs_err::hard_link(self.disk(&original)?, disk)?)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let file = File::create_new(&disk).map_err(files::naming(&disk))?;
                let mut output =
                    BufWriter::with_capacity(BUFFER.min(entry.size() as usize + 1), file);
                let copied =
                    io::copy(entry, &mut output).and_then(|size| output.flush().map(|()| size));
                if copied.map_err(files::naming(path))? != entry.size() {
                    return Err(refuse(path, "is cut short"));
                }
                files::set_mode(&disk, entry.header().mode().map_err(damaged)? & 0o755 | 0o600)
            }
            // Devices, FIFOs and global headers have no place in a prefix.
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files, folders and links whose names and targets collide and climb.
    fn random_tar(random: &mut fastrand::Rng, outside: &Path) -> Vec<u8> {
        let name = |random: &mut fastrand::Rng| {
            let parts =
                (0..random.usize(1..4)).map(|_| ["a", "a", "b", "b", ".", ".."][random.usize(..6)]);
            parts.collect::<Vec<_>>().join("/")
        };
        let mut archive = tar::Builder::new(Vec::new());
        for _ in 0..random.usize(1..7) {
            let kinds =
                [EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Link];
            let (mut header, own) = (tar::Header::new_gnu(), name(random));
            header.as_old_mut().name[..own.len()].copy_from_slice(own.as_bytes());
            header.set_entry_type(kinds[random.usize(..4)]);
            let target =
                if random.u8(..5) == 0 { outside.into() } else { PathBuf::from(name(random)) };
            header.set_link_name_literal(paths::bytes(&target)).unwrap();
            header.set_mode(0o644);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn no_archive_touches_anything_outside_its_folder() {
        let (mut random, top) = (fastrand::Rng::with_seed(4), tempfile::tempdir().unwrap());
        let (outside, mut accepted) = (top.path(), 0);
        std::fs::write(outside.join("b"), "precious").unwrap();
        for _ in 0..1000 {
            let (archive, folder) = (random_tar(&mut random, outside), outside.join("tree"));
            accepted +=
                usize::from(unpack(&archive[..], &folder, &|path| Some(path.into())).is_ok());
            files::remove(&folder).unwrap();
            assert_eq!(files::list(outside).unwrap(), [outside.join("b")]);
            assert_eq!(files::read(&outside.join("b"), 100).unwrap(), b"precious");
        }
        assert!((50..950).contains(&accepted), "{accepted} were accepted");
    }
}
