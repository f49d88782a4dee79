//! Python wheels: their files as pip would lay them out.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use crate::format::archive::{self, FILE_LIMIT};
use crate::sys::walk::ENTRY_LIMIT;
use crate::sys::{Error, Result, files, parallel, paths, process};

const TOTAL_LIMIT: u128 = 128 << 30;
const BUFFER: usize = 256 << 10;

pub fn is_named_like_one(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("whl"))
}

/// As with pip, no entry becomes a link.
pub fn unpack(wheel: &Path, folder: &Path) -> Result<()> {
    let open = || {
        let input = BufReader::new(files::open(wheel)?.0);
        ZipArchive::new(input)
            .map_err(|error| Error::of(error).context("not a wheel, or a damaged one"))
    };
    let unpack_all = || {
        let zip = open()?;
        if zip.len() > ENTRY_LIMIT || zip.decompressed_size().is_some_and(|size| size > TOTAL_LIMIT)
        {
            return Err(Error::new("exceeds a limit: 128 GiB or 2,000,000 entries"));
        }
        fs_err::create_dir_all(folder)?;
        // Each worker has its own reader, and takes the next entry that nobody has.
        let (next, workers) = (std::sync::atomic::AtomicUsize::new(0), parallel::processors());
        parallel::try_map(&vec![(); workers], workers, |_, ()| {
            let mut zip = open()?;
            loop {
                let index = next.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                if index >= zip.len() {
                    return Ok(());
                }
                unpack_entry(&mut zip, index, folder)?;
            }
        })
    };
    unpack_all().map(drop).map_err(files::naming(wheel))
}

fn unpack_entry(zip: &mut ZipArchive<BufReader<File>>, index: usize, folder: &Path) -> Result<()> {
    process::check_interrupt()?;
    let entry = zip.by_index(index).map_err(Error::of)?;
    let name = archive::confined(paths::from_bytes(entry.name_raw()))?;
    let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
    if entry.is_dir() {
        // The folders of `NAME.data` say where files go, and are not installed.
        let is_installed = !name.iter().next().is_some_and(is_data_folder);
        return if is_installed { Ok(fs_err::create_dir_all(folder.join(name))?) } else { Ok(()) };
    }
    let (size, disk) = (entry.size(), folder.join(installed_path(&name)));
    let write = || {
        if size > FILE_LIMIT {
            return Err(Error::new("exceeds the limit of 16 GiB"));
        }
        std::fs::create_dir_all(paths::parent(&disk))?;
        let mode = if is_executable { 0o755 } else { 0o644 };
        let file =
            File::options().write(true).create(true).truncate(true).mode(mode).open(&disk)?;
        let mut output = BufWriter::with_capacity(BUFFER.min(size as usize + 1), file);
        // One byte more, so that the end is reached and the checksum compared.
        let copied = io::copy(&mut entry.take(size + 1), &mut output)?;
        output.flush()?;
        if copied == size { Ok(()) } else { Err(Error::new("its size is not the stated one")) }
    };
    write().map_err(files::naming(&name))
}

fn is_data_folder(name: &OsStr) -> bool {
    Path::new(name).extension().is_some_and(|end| end == "data")
}

/// `NAME.data/platlib` and `NAME.data/purelib` are installed beside the wheel's other files.
fn installed_path(name: &Path) -> PathBuf {
    let parts: Vec<_> = name.iter().collect();
    match &parts[..] {
        [top, place, rest @ ..]
            if is_data_folder(top)
                && (*place == "platlib" || *place == "purelib")
                && !rest.is_empty() =>
        {
            rest.iter().collect()
        }
        _ => name.into(),
    }
}

/// Whether pip installs two files under different roots, as it does those of `NAME.data/scripts`
/// and of a package, so that no relative path of the wheel holds between them.
pub fn are_parted(one: &Path, other: &Path) -> bool {
    let root = |path: &Path| {
        let path = installed_path(path);
        path.iter()
            .next()
            .is_some_and(is_data_folder)
            .then(|| PathBuf::from_iter(path.iter().take(2)))
    };
    root(one) != root(other)
}

/// The folders of an unpacked wheel that may be installed at the end of `way` from its folder
/// `start`, if that leads under another root. `data` is its folder `NAME.data`.
pub fn across_roots(data: &Path, start: &Path, way: &Path) -> Vec<PathBuf> {
    // Any Python's modules are this deep in its prefix.
    const MODULES: &str = "lib/python3/site-packages";
    let roots = [(data.join("scripts"), "bin"), (data.join("data"), ""), ("".into(), MODULES)];
    let installed = roots
        .iter()
        .find_map(|(root, place)| Some(Path::new(place).join(start.strip_prefix(root).ok()?)));
    let Some(end) = installed.and_then(|own| paths::confine(&own.join(way))) else {
        return Vec::new();
    };
    let in_modules = (end.iter().nth(2).is_some_and(|part| part == "site-packages"))
        .then(|| PathBuf::from_iter(end.iter().skip(3)))
        .filter(|own| !own.starts_with(data));
    let in_data = roots[..2].iter().filter_map(|(root, place)| {
        Some(root.iter().chain(end.strip_prefix(place).ok()?).collect())
    });
    in_modules.into_iter().chain(in_data).filter(|own: &PathBuf| are_parted(start, own)).collect()
}
