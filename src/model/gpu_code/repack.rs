//! Writing an offload bundle again with fewer entries, one buffer at a time.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use md5::{Digest, Md5};

use super::bundle::{Bundle, COMPRESSED, Compression, Member, Method, PLAIN};
use super::code::{Result, corrupt};
use super::window::Window;
use crate::sys::process;

const BUFFER: usize = 256 << 10;
const PAGE: u64 = 4096;
/// clang's own default.
const ZSTD_LEVEL: i32 = 3;
/// A bundle that claims more than this once decompressed is left alone.
const SIZE_LIMIT: u64 = 16 << 30;

/// Reads the members of a bundle, in the order of their offsets.
struct Members<'a> {
    plain: Window<'a>,
    /// For a compressed bundle: its contents, and how much of them has been read.
    decoder: Option<(Box<dyn Read + 'a>, u64)>,
}

impl<'a> Members<'a> {
    fn of(file: &'a File, bundle: &Bundle) -> Result<Self> {
        let plain = Window::new(file, bundle.bytes.clone());
        let decoder = bundle.compression.map(|compression| {
            compression
                .method
                .decoder(BufReader::with_capacity(BUFFER, plain.after(compression.header_size())))
        });
        Ok(Self { plain, decoder: decoder.transpose()?.map(|decoder| (decoder, 0)) })
    }

    fn open(&mut self, member: &Member) -> Result<Box<dyn Read + '_>> {
        match &mut self.decoder {
            _ if member.size == 0 => Ok(Box::new(io::empty())),
            None => Ok(Box::new(self.plain.part(member.offset, member.size)?)),
            Some((decoder, position)) => {
                let end = member.offset.saturating_add(member.size);
                if member.offset < *position || end > SIZE_LIMIT {
                    return corrupt(
                        "a compressed bundle has entries out of order, or above 16 GiB",
                    );
                }
                copy(decoder, member.offset - *position, &mut io::sink())?;
                *position = end;
                Ok(Box::new(decoder.take(member.size)))
            }
        }
    }
}

/// Copies exactly `size` bytes.
fn copy(input: &mut dyn Read, size: u64, output: &mut dyn Write) -> Result<()> {
    let mut buffer = vec![0; size.min(BUFFER as u64) as usize];
    for done in (0..size).step_by(BUFFER) {
        process::check_interrupt()?;
        let part = &mut buffer[..(size - done).min(BUFFER as u64) as usize];
        input.read_exact(part)?;
        output.write_all(part)?;
    }
    Ok(())
}

/// Copies a range of `file` to the offset `at` of `output`. Returns where it ends there.
pub fn copy_range(file: &File, bytes: Range<u64>, mut output: &File, at: u64) -> Result<u64> {
    let size = bytes.end - bytes.start;
    output.seek(SeekFrom::Start(at))?;
    copy(&mut Window::new(file, bytes), size, &mut output).map(|()| at + size)
}

struct PlainLayout {
    table: Vec<u8>,
    /// Of each member.
    offsets: Vec<u64>,
    size: u64,
}

fn layout(bundle: &Bundle, kept: &[&Member]) -> PlainLayout {
    // The runtime uses code objects where they lie, so they stay as aligned as they were.
    let offsets = bundle.members.iter().filter(|own| own.size > 0).map(|own| own.offset);
    let alignment = 1 << offsets.fold(PAGE, |bits, offset| bits | offset).trailing_zeros();
    let mut table = [PLAIN, &(kept.len() as u64).to_le_bytes()].concat();
    let mut end = (table.len() + kept.iter().map(|own| 24 + own.id.len()).sum::<usize>()) as u64;
    let mut offsets = Vec::new();
    for member in kept {
        let offset = end.next_multiple_of(alignment);
        table.extend([offset, member.size, member.id.len() as u64].map(u64::to_le_bytes).concat());
        table.extend(&member.id);
        offsets.push(offset);
        end = offset + member.size;
    }
    PlainLayout { table, offsets, size: end }
}

/// Writes `bundle` with only the members `kept` at the offset `at` of `output`, in its own format.
/// Returns where it ends, or `None` if it would be longer than before.
pub fn write(
    file: &File,
    bundle: &Bundle,
    kept: &[&Member],
    mut output: &File,
    at: u64,
) -> Result<Option<u64>> {
    let old_size = bundle.bytes.end - bundle.bytes.start;
    if kept.iter().any(|member| member.size > SIZE_LIMIT) {
        return corrupt("a bundle has an entry above 16 GiB");
    }
    let PlainLayout { table, offsets, size } = layout(bundle, kept);
    let fill = |output: &mut dyn Write| -> Result<()> {
        let (mut members, mut written) = (Members::of(file, bundle)?, table.len() as u64);
        output.write_all(&table)?;
        for (member, offset) in kept.iter().zip(&offsets) {
            copy(&mut io::repeat(0), offset - written, output)?;
            copy(&mut members.open(member)?, member.size, output)?;
            written = offset + member.size;
        }
        Ok(())
    };
    let Some(compression) = bundle.compression else {
        if size > old_size {
            return Ok(None);
        }
        output.seek(SeekFrom::Start(at))?;
        return fill(&mut output).map(|()| Some(at + size));
    };

    output.seek(SeekFrom::Start(at + compression.header_size()))?;
    let (mut buffered, mut hash) = (BufWriter::with_capacity(BUFFER, output), Md5::new());
    match compression.method {
        Method::Zlib => {
            let mut encoder = flate2::write::ZlibEncoder::new(&mut buffered, Default::default());
            fill(&mut Hashed(&mut encoder, &mut hash))?;
            encoder.finish()?;
        }
        Method::Zstd => {
            let mut encoder = zstd::Encoder::new(&mut buffered, ZSTD_LEVEL)?;
            encoder.set_pledged_src_size(Some(size))?;
            // The code for one GPU repeats most of that for the next, megabytes later.
            encoder.long_distance_matching(true)?;
            fill(&mut Hashed(&mut encoder, &mut hash))?;
            encoder.finish()?;
        }
    }
    let end = buffered.stream_position()?;
    let header = header(compression, end - at, size, &hash.finalize());
    match header.filter(|_| end - at <= old_size) {
        Some(header) => output.write_all_at(&header, at)?,
        None => return Ok(output.set_len(at).map(|()| None)?),
    }
    Ok(Some(end))
}

/// comgr caches what it unbundles under the hash, so that must be the new contents'.
fn header(compression: Compression, total: u64, size: u64, md5: &[u8]) -> Option<Vec<u8>> {
    let short = |size: u64| u32::try_from(size).ok().map(u32::to_le_bytes);
    let sizes = match compression.version {
        1 => short(size)?.to_vec(),
        2 => [short(total)?, short(size)?].concat(),
        _ => [total, size].map(u64::to_le_bytes).concat(),
    };
    let kind = [compression.version, compression.method as u16].map(u16::to_le_bytes).concat();
    Some([COMPRESSED, &kind, &sizes, &md5[..8]].concat())
}

struct Hashed<'a>(&'a mut dyn Write, &'a mut Md5);

impl Write for Hashed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fails unless the bundle `new` of `copy` has exactly the members `kept` of `old`.
pub fn compare(
    file: &File,
    old: &Bundle,
    kept: &[&Member],
    copy: &File,
    new: &Bundle,
) -> Result<()> {
    let differs =
        || corrupt(format!("the copy of the bundle at offset {} differs", old.bytes.start));
    let names = |member: &Member| (member.id.clone(), member.size);
    if !kept.iter().copied().map(names).eq(new.members.iter().map(names)) {
        return differs();
    }
    let (mut originals, mut copies) = (Members::of(file, old)?, Members::of(copy, new)?);
    for (original, copied) in kept.iter().zip(&new.members) {
        let mut readers = [originals.open(original)?, copies.open(copied)?];
        let mut buffers = [Vec::new(), Vec::new()];
        for done in (0..original.size).step_by(BUFFER) {
            process::check_interrupt()?;
            for (reader, buffer) in readers.iter_mut().zip(&mut buffers) {
                buffer.resize((original.size - done).min(BUFFER as u64) as usize, 0);
                reader.read_exact(buffer)?;
            }
            if buffers[0] != buffers[1] {
                return differs();
            }
        }
    }
    Ok(())
}
