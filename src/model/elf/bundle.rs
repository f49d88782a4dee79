//! Clang offload bundles, plain and compressed: which GPUs a file has code for.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

use goblin::elf::section_header::SHT_NOBITS;

use super::image::number;
use super::{Error, Image, MAGIC, Result, corrupt};
use crate::sys::{self, files};

pub(super) const SECTION: &str = ".hip_fatbin";
const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ENTRY_LIMIT: u64 = 1024;
const ID_LIMIT: u64 = 1024;
const BUNDLE_LIMIT: usize = 100_000;
/// Version 1 states no size, so its end is found by decompressing: at most this much in a file.
const INFLATE_LIMIT: u64 = 4 << 30;

/// The GPU targets of one translation unit, such as `gfx90a:xnack-`.
pub type Bundle = Vec<String>;

/// The bundles of a host binary, or of a file that is a bundle itself; none for any other file.
pub fn read(path: &Path) -> Result<Vec<Bundle>> {
    Ok(read_placed(path)?.into_iter().map(|(_, bundle)| bundle).collect())
}

/// As [`read`], with each bundle's offset in the file.
pub fn read_placed(path: &Path) -> Result<Vec<(u64, Bundle)>> {
    let (mut file, metadata) = files::open(path)?;
    let mut head = Vec::new();
    (&mut file).take(PLAIN.len() as u64).read_to_end(&mut head)?;
    if head == PLAIN || head.starts_with(COMPRESSED) {
        return read_range(&file, 0, metadata.len());
    }
    if !head.starts_with(MAGIC) {
        return Ok(Vec::new());
    }
    let image = Image::new(file, metadata.len())?;
    match image.section(SECTION).filter(|section| section.sh_type != SHT_NOBITS) {
        Some(section) => {
            image.check_range(SECTION, section.sh_offset, section.sh_size)?;
            read_range(&image.file, section.sh_offset, section.sh_size)
        }
        None => Ok(Vec::new()),
    }
}

/// Steps from bundle to bundle by size: a payload may hold the magic bytes by chance.
fn read_range(mut file: &File, start: u64, size: u64) -> Result<Vec<(u64, Bundle)>> {
    let (mut bundles, mut at, mut inflate_left) = (Vec::new(), 0, INFLATE_LIMIT);
    while at < size {
        file.seek(SeekFrom::Start(start + at))?;
        let mut input = BufReader::new(file).take(size - at);
        let buffered = input.fill_buf()?;
        if buffered.is_empty() {
            return corrupt("the file shrank while it was being read");
        }
        let padding = buffered.iter().take_while(|byte| **byte == 0).count();
        if padding > 0 {
            at += padding as u64;
            continue;
        }
        let is_compressed = buffered.starts_with(COMPRESSED);
        let read = if is_compressed { compressed(input, &mut inflate_left) } else { plain(input) };
        let (bundle, length) = read.map_err(|cause| {
            let cause = match cause.io_kind() {
                Some(io::ErrorKind::UnexpectedEof) => "it is cut short".into(),
                _ => cause.to_string(),
            };
            Error::Corrupt(format!("the offload bundle at byte {at} is corrupt: {cause}"))
        })?;
        if length > size - at {
            let left = size - at;
            return corrupt(format!(
                "the offload bundle at byte {at} claims {length} bytes, but its section has {left} left"
            ));
        }
        if bundles.len() == BUNDLE_LIMIT {
            return corrupt(format!("it exceeds the limit of {BUNDLE_LIMIT} offload bundles"));
        }
        bundles.push((start + at, bundle));
        at += length;
    }
    Ok(bundles)
}

fn take(input: &mut impl Read, count: usize) -> sys::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    Ok(input.read_exact(&mut bytes).map(|()| bytes)?)
}

/// Reads the table of a plain bundle, and returns the size that it implies.
fn plain(mut input: impl Read) -> sys::Result<(Bundle, u64)> {
    let head = take(&mut input, PLAIN.len() + 8)?;
    let count = number(&head, PLAIN.len(), 8);
    if !head.starts_with(PLAIN) {
        return Err(sys::Error::new("it does not start with a bundle's magic bytes"));
    }
    if count > ENTRY_LIMIT {
        return Err(sys::Error::new(format!("{count} entries exceed the limit of {ENTRY_LIMIT}")));
    }
    let (mut targets, mut table_end, mut end) = (Vec::new(), head.len() as u64, 0);
    for _ in 0..count {
        let entry = take(&mut input, 24)?;
        let id_length = number(&entry, 16, 8);
        if id_length > ID_LIMIT {
            return Err(sys::Error::new(format!("an entry's name has {id_length} bytes")));
        }
        targets.extend(target_of(&String::from_utf8_lossy(&take(&mut input, id_length as usize)?)));
        table_end += 24 + id_length;
        end = end.max(number(&entry, 0, 8).saturating_add(number(&entry, 8, 8)));
    }
    Ok((targets, end.max(table_end)))
}

fn compressed(mut input: Take<impl BufRead>, inflate_left: &mut u64) -> sys::Result<(Bundle, u64)> {
    let available = input.limit();
    let head = take(&mut input, 8)?;
    let (total, inflated) = match number(&head, 4, 2) {
        1 => (None, number(&take(&mut input, 12)?, 0, 4)),
        2 => take(&mut input, 16).map(|rest| (Some(number(&rest, 0, 4)), number(&rest, 4, 4)))?,
        3 => take(&mut input, 24).map(|rest| (Some(number(&rest, 0, 8)), number(&rest, 8, 8)))?,
        other => {
            return Err(sys::Error::new(format!("its header has the unknown version {other}")));
        }
    };
    if total.is_some_and(|total| total <= available - input.limit()) {
        return Err(sys::Error::new("its total size is smaller than its header"));
    }
    let mut payload: Box<dyn Read> = match number(&head, 6, 2) {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(&mut input)),
        1 => Box::new(zstd::Decoder::with_buffer(&mut input)?.single_frame()),
        other => return Err(sys::Error::new(format!("it uses the unknown compression {other}"))),
    };
    let (bundle, needed) = plain(&mut payload)?;
    if needed > inflated {
        return Err(sys::Error::new(format!("its entries need {needed} bytes of {inflated}")));
    }
    if total.is_none() {
        *inflate_left -= io::copy(&mut (&mut payload).take(*inflate_left), &mut io::sink())?;
        if *inflate_left == 0 {
            return Err(sys::Error::new("it expands beyond the limit of 4 GiB"));
        }
    }
    drop(payload);
    Ok((bundle, total.unwrap_or(available - input.limit())))
}

/// `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-` gives `gfx90a:xnack-`; the host's entry gives none.
fn target_of(id: &str) -> Option<String> {
    let rest = id.split_once("-amd-amdhsa")?.1;
    let target = rest.strip_prefix("-unknown").unwrap_or(rest).trim_start_matches('-');
    (!target.is_empty()).then(|| crate::sys::paths::show(target))
}
