//! A range of a file that is read with `pread`, so that readers of one file share no position.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::code::{Result, corrupt};

#[derive(Clone, Copy)]
pub struct Window<'a> {
    file: &'a File,
    start: u64,
    size: u64,
}

impl<'a> Window<'a> {
    pub fn new(file: &'a File, bytes: Range<u64>) -> Self {
        Self { file, start: bytes.start, size: bytes.end - bytes.start }
    }

    pub fn size(self) -> u64 {
        self.size
    }

    /// Where it lies in the file.
    pub fn range(self) -> Range<u64> {
        self.start..self.start + self.size
    }

    pub fn part(self, at: u64, size: u64) -> Result<Self> {
        match at.checked_add(size) {
            Some(end) if end <= self.size => Ok(Self { start: self.start + at, size, ..self }),
            _ => corrupt(format!("{size} bytes at offset {at} lie beyond its {} bytes", self.size)),
        }
    }

    /// All from `at` on; empty if that is past the end.
    pub fn after(self, at: u64) -> Self {
        let at = at.min(self.size);
        Self { start: self.start + at, size: self.size - at, ..self }
    }

    /// The first `most` bytes, or all if there are fewer.
    pub fn head(self, most: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.size) as usize];
        self.file.read_exact_at(&mut bytes, self.start)?;
        Ok(bytes)
    }

    /// Moves past the zeros that pad one record from the next. Returns what follows them.
    pub fn skip_zeros(&mut self) -> Result<Vec<u8>> {
        loop {
            let mut bytes = self.head(8 << 10)?;
            let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
            *self = self.after(zeros as u64);
            if zeros < bytes.len() || bytes.is_empty() {
                bytes.drain(..zeros);
                return Ok(bytes);
            }
        }
    }
}

impl Read for Window<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.size.min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..most], self.start)?;
        *self = self.after(count as u64);
        Ok(count)
    }
}
