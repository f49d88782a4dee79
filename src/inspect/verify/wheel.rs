//! Python wheels: their files as pip would lay them out, and their tag.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::manylinux::Manylinux;
use crate::format::archive::{self, FILE_LIMIT};
use crate::sys::paths::{self, show};
use crate::sys::walk::ENTRY_LIMIT;
use crate::sys::{Error, Result, files, parallel, process};

const TOTAL_LIMIT: u128 = 128 << 30;
const BUFFER: usize = 256 << 10;

pub fn is_named_like_one(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("whl"))
}

/// As with pip, no entry becomes a link. Python's own source is left out: no rule reads it.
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
    let is_source = name.extension().is_some_and(|end| end == "py" || end == "pyi");
    if entry.is_dir() || (is_source && !is_executable) {
        return Ok(());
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

/// `NAME.data/platlib` and `NAME.data/purelib` are installed beside the wheel's other files.
fn installed_path(name: &Path) -> PathBuf {
    let parts: Vec<_> = name.iter().collect();
    match &parts[..] {
        [top, place, rest @ ..]
            if Path::new(top).extension().is_some_and(|end| end == "data")
                && (*place == "platlib" || *place == "purelib")
                && !rest.is_empty() =>
        {
            rest.iter().collect()
        }
        _ => name.into(),
    }
}

/// The oldest manylinux tag that the wheel's file name or its `WHEEL` file claims.
pub fn tag(given: &Path, root: &Path) -> Result<Option<Manylinux>> {
    let mut tags: Vec<String> = Vec::new();
    if is_named_like_one(given) {
        tags.push(show(given.file_stem().unwrap_or_default()));
    }
    let is_metadata = |path: &PathBuf| path.extension().is_some_and(|end| end == "dist-info");
    for folder in files::list(root)?.into_iter().filter(is_metadata) {
        let text = files::optional(files::read_text(&folder.join("WHEEL"), files::MEGABYTE))?;
        let lines = text.iter().flat_map(|text| text.lines());
        tags.extend(lines.filter_map(|line| Some(line.strip_prefix("Tag:")?.trim().into())));
    }
    let platforms = || tags.iter().flat_map(|tag| tag.rsplit('-').next().unwrap_or("").split('.'));
    let oldest = platforms().filter_map(Manylinux::parse).min();
    if oldest.is_none() && platforms().any(|platform| platform.starts_with("musllinux")) {
        return Err(Error::new("it is a wheel for musl, and stage knows only glibc's loader")
            .context(show(given)));
    }
    tracing::debug!("the wheel's tags are {tags:?}");
    Ok(oldest)
}
