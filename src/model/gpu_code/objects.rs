//! The bytes of each entry of a file, whatever its container.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;

use super::bundle::Method;
use super::code::{Error, Form, Result, corrupt};
use super::file::Code;
use super::kpack::decode;
use super::offloading::ZSTD_MAGIC;
use super::window::Window;
use crate::model::elf::bundle::number;
use crate::sys::paths::show;
use crate::sys::{files, grouped};

const INFLATE_LIMIT: u64 = 4 << 30;

struct Place {
    target: String,
    /// The compressed bytes of the file that it is inside.
    packed: Option<Range<u64>>,
    /// Its start and size, in the file or in what was inflated. `None` is all of that.
    part: Option<(u64, u64)>,
}

/// Calls `work`, in parallel, with the target and the bytes of each entry whose target is wanted.
///
/// `code` is what was read of `path`. What is compressed is inflated once, into a nameless file.
pub fn map<T: Send>(
    path: &Path,
    code: &Code,
    is_wanted: impl Fn(&str) -> bool,
    work: impl Fn(&str, Window<'_>) -> T + Sync,
) -> Result<Vec<T>> {
    let (file, _) = files::open(path)?;
    let whole = Window::new(&file, 0..code.size);
    let places = match code.units.first().map(|unit| &unit.form) {
        Some(Form::Kpack(_)) => places_in_kpack(whole)?,
        _ => Vec::from_iter(code.entries().map(|entry| Place {
            target: entry.target.clone(),
            packed: entry.packed.clone(),
            part: Some((entry.start, entry.size)),
        })),
    };
    let wanted = places.iter().filter(|place| is_wanted(&place.target));
    let stream_of = |place: &Place| place.packed.as_ref().map(|bytes| (bytes.start, bytes.end));
    let streams = Vec::from_iter(grouped(wanted.map(|place| (stream_of(place), place))));
    let results = streams.into_par_iter().map(|(stream, places)| {
        let inflated = stream.map(|(start, end)| inflate(Window::new(&file, start..end)));
        let inflated = inflated.transpose()?;
        let plain = inflated.as_ref().map_or(whole, |(file, size)| Window::new(file, 0..*size));
        let each = places.into_par_iter().with_max_len(1).map(|place| {
            let (start, size) = place.part.unwrap_or((0, plain.size()));
            Ok(work(&place.target, plain.part(start, size)?))
        });
        each.collect::<Result<Vec<T>>>()
    });
    Ok(results.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Returns the file and its size.
fn inflate(packed: Window<'_>) -> Result<(File, u64)> {
    let method = if packed.head(4)? == ZSTD_MAGIC { Method::Zstd } else { Method::Zlib };
    let mut input =
        method.decoder(BufReader::with_capacity(128 << 10, packed))?.take(INFLATE_LIMIT);
    let mut output = BufWriter::with_capacity(256 << 10, tempfile::tempfile()?);
    match io::copy(&mut input, &mut output)? {
        INFLATE_LIMIT => Err(Error::Unsupported("it expands beyond the limit of 4 GiB".into())),
        size => Ok((output.into_inner().map_err(io::IntoInnerError::into_error)?, size)),
    }
}

#[derive(Deserialize)]
struct KpackContents {
    toc: BTreeMap<String, BTreeMap<String, KpackEntry>>,
    #[serde(default)]
    compression_scheme: String,
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: u64,
}

#[derive(Deserialize)]
struct KpackEntry {
    ordinal: usize,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

/// `kpack.rs` has checked the header, and the size of the table of contents.
fn places_in_kpack(archive: Window<'_>) -> Result<Vec<Place>> {
    let table = archive.after(number(&archive.head(16)?, 8, 8));
    let contents: KpackContents = decode(&table.head(u64::MAX)?)?;
    let (blobs, is_packed) = match contents.compression_scheme.as_str() {
        "none" => (contents.blobs, false),
        "zstd-per-kernel" => (frames(archive.after(contents.zstd_offset))?, true),
        other => {
            let cause = format!("its kpack compression {other:?} is unknown");
            return Err(Error::Unsupported(cause));
        }
    };
    let place = |(target, KpackEntry { ordinal }): (String, _)| {
        let Some(&Blob { offset, size }) = blobs.get(ordinal) else {
            return corrupt(format!("it names entry {ordinal} of {}", blobs.len()));
        };
        let bytes = archive.part(offset, size)?.range();
        let part = (!is_packed).then_some((offset, size));
        Ok(Place { target: show(target), packed: is_packed.then_some(bytes), part })
    };
    contents.toc.into_values().flatten().map(place).collect()
}

/// A count, and then each frame after its size.
fn frames(mut rest: Window<'_>) -> Result<Vec<Blob>> {
    let next_number = |rest: &mut Window<'_>| -> Result<u64> {
        let bytes = rest.part(0, 4)?.head(4)?;
        *rest = rest.after(4);
        Ok(number(&bytes, 0, 4))
    };
    let mut frames = Vec::new();
    for _ in 0..next_number(&mut rest)? {
        let size = next_number(&mut rest)?;
        frames.push(Blob { offset: rest.range().start, size });
        rest = rest.after(size);
    }
    Ok(frames)
}
