//! Compression on every core, with the same bytes for any number of cores.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::mpsc;

use flate2::{Compress, Crc, FlushCompress};
use zstd::zstd_safe::CParameter;

use crate::sys::{Error, Result, files, paths};

const DEFLATE_CHUNK: usize = 1 << 20;
const DEFLATE_WINDOW: usize = 32 << 10;
/// No name, no time, and "unknown" for the system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Codec {
    Gzip,
    Zstd,
    None,
}

impl Codec {
    /// The codec that an archive's name asks for.
    pub fn of_archive(path: &Path) -> Result<Self> {
        let ends = |suffix: &str| paths::bytes(path).ends_with(suffix.as_bytes());
        match () {
            () if ends(".tar.zst") || ends(".tzst") => Ok(Self::Zstd),
            () if ends(".tar.gz") || ends(".tgz") => Ok(Self::Gzip),
            () if ends(".tar") => Ok(Self::None),
            () => Err(files::naming(path)(Error::new(
                "an archive's name must end in .tar.zst, .tar.gz or .tar",
            ))),
        }
    }

    /// For zstd, its own. gzip's usual 6 takes far longer to save a few percent.
    fn default_level(self) -> u32 {
        if self == Self::Gzip { 2 } else { 3 }
    }

    fn levels(self) -> RangeInclusive<u32> {
        if self == Self::Gzip { 1..=9 } else { 1..=19 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Compression {
    pub codec: Codec,
    level: u32,
}

impl Compression {
    pub fn new(codec: Codec, level: Option<u32>) -> Result<Self> {
        let (level, levels) = (level.unwrap_or(codec.default_level()), codec.levels());
        if !levels.contains(&level) {
            let (lowest, highest) = levels.into_inner();
            return Err(Error::new(format!(
                "there is no level {level}; this compression has levels {lowest} to {highest}"
            )));
        }
        Ok(Self { codec, level })
    }

    /// Compresses into `output` what `fill` writes.
    pub fn write<T>(
        self,
        output: &mut dyn Write,
        fill: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<T> {
        match self.codec {
            Codec::None => {
                let mut buffered = BufWriter::with_capacity(DEFLATE_WINDOW, output);
                fill(&mut buffered).and_then(|made| Ok(buffered.flush().map(|()| made)?))
            }
            Codec::Gzip => {
                output.write_all(&GZIP_HEADER)?;
                let mut gzip = Gzip::new(output, self.level);
                fill(&mut gzip).and_then(|made| gzip.finish().map(|()| made))
            }
            Codec::Zstd => {
                let mut zstd = zstd::Encoder::new(output, self.level as i32)?;
                zstd.include_checksum(true)?;
                // Never zero workers: that mode gives other bytes.
                zstd.multithread(workers() as u32)?;
                if self.level == self.codec.default_level() {
                    // A table that stays in the processor's cache, and jobs that share no history:
                    // on ROCm's libraries, a fifth less time for under 1% more bytes.
                    zstd.set_parameter(CParameter::ChainLog(15))?;
                    zstd.set_parameter(CParameter::OverlapSizeLog(1))?;
                }
                fill(&mut zstd).and_then(|made| Ok(zstd.finish().map(|_| made)?))
            }
        }
    }
}

fn workers() -> usize {
    rayon::current_num_threads().max(1)
}

/// One gzip member whose chunks are deflated side by side, each primed with the end of the last.
///
/// It waits for rayon's threads, so it must not be used from one of them.
struct Gzip<'a> {
    output: &'a mut dyn Write,
    level: u32,
    checksum: Crc,
    window: Vec<u8>,
    chunk: Vec<u8>,
    under_way: VecDeque<mpsc::Receiver<Result<Vec<u8>>>>,
}

impl<'a> Gzip<'a> {
    fn new(output: &'a mut dyn Write, level: u32) -> Self {
        let (window, chunk, under_way) = Default::default();
        Self { output, level, checksum: Crc::new(), window, chunk, under_way }
    }

    fn submit(&mut self, flush: FlushCompress) {
        let chunk = std::mem::replace(&mut self.chunk, Vec::with_capacity(DEFLATE_CHUNK));
        let end = chunk[chunk.len().saturating_sub(DEFLATE_WINDOW)..].to_vec();
        let (window, level) = (std::mem::replace(&mut self.window, end), self.level);
        let (sender, receiver) = mpsc::channel();
        rayon::spawn_fifo(move || _ = sender.send(deflate(&window, &chunk, level, flush)));
        self.under_way.push_back(receiver);
    }

    fn drain_to(&mut self, count: usize) -> Result<()> {
        for oldest in self.under_way.drain(..self.under_way.len().saturating_sub(count)) {
            self.output.write_all(&oldest.recv().map_err(Error::new)??)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.submit(FlushCompress::Finish);
        self.drain_to(0)?;
        let trailer = [self.checksum.sum(), self.checksum.amount()].map(u32::to_le_bytes);
        Ok(self.output.write_all(&trailer.concat())?)
    }
}

impl Write for Gzip<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(DEFLATE_CHUNK - self.chunk.len())];
        self.checksum.update(taken);
        self.chunk.extend_from_slice(taken);
        if self.chunk.len() == DEFLATE_CHUNK {
            self.submit(FlushCompress::Sync);
            self.drain_to(3 * workers())?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn deflate(window: &[u8], chunk: &[u8], level: u32, flush: FlushCompress) -> Result<Vec<u8>> {
    let mut state = Compress::new(flate2::Compression::new(level), false);
    state.set_dictionary(window).map_err(Error::of)?;
    // Fixed codes spend at most nine bits on a byte, so one call always finishes.
    let mut deflated = Vec::with_capacity(chunk.len() + chunk.len() / 4 + 1024);
    state.compress_vec(chunk, &mut deflated, flush).map_err(Error::of)?;
    if state.total_in() != chunk.len() as u64 || deflated.len() == deflated.capacity() {
        return Err(Error::new("deflate stopped before the end of its input"));
    }
    Ok(deflated)
}
