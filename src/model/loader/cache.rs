//! `/etc/ld.so.cache`. Like ld.so, we take a file that makes no sense as an empty one.

use std::cmp::Ordering;
use std::path::Path;

use crate::model::elf::Arch;
use crate::model::host::Glibc;
use crate::sys::paths;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
/// Before 2.32 this older table came first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
const EXTENSION_MAGIC: usize = 0xeaa4_2174;
const LEVEL_NAMES_TAG: usize = 1;
/// The high word of a hwcap field whose low word names a `glibc-hwcaps` level.
const HAS_LEVEL: usize = 1 << 30;
const PATH_LIMIT: usize = 4096;

pub struct Cache<'a> {
    /// From the header on; string offsets count from there.
    bytes: &'a [u8],
    entries: &'a [[u8; ENTRY_SIZE]],
    level_names: &'a [u8],
    glibc: &'a Glibc,
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

impl<'a> Cache<'a> {
    pub fn parse(file: &'a [u8], glibc: &'a Glibc) -> Self {
        let old_entries = word(file, 12).filter(|_| file.starts_with(OLD_MAGIC));
        let start = old_entries.map_or(0, |count| (16 + 12 * count).next_multiple_of(8));
        let bytes = file.get(start..).filter(|bytes| bytes.starts_with(MAGIC)).unwrap_or_default();
        let table = word(bytes, 20)
            .and_then(|count| bytes.get(HEADER_SIZE..HEADER_SIZE + count * ENTRY_SIZE));
        Self {
            bytes,
            entries: table.unwrap_or_default().as_chunks().0,
            level_names: level_names(file, word(bytes, 32).unwrap_or(0)).unwrap_or_default(),
            glibc,
        }
    }

    fn string(&self, at: Option<usize>) -> &'a [u8] {
        let rest = at.and_then(|at| self.bytes.get(at..)).unwrap_or_default();
        &rest[..memchr::memchr(0, &rest[..rest.len().min(PATH_LIMIT)]).unwrap_or(0)]
    }

    fn is_ours(&self, entry: &[u8]) -> bool {
        word(entry, 0) == Some(if self.glibc.arch == Arch::AARCH64 { 0xa03 } else { 0x303 })
    }

    /// The path of each library listed for this processor.
    pub fn paths(&self) -> impl Iterator<Item = &'a Path> {
        let ours = self.entries.iter().filter(|entry| self.is_ours(*entry));
        ours.map(|entry| paths::from_bytes(self.string(word(entry, 8))))
    }

    /// The one path that ld.so would try: the best supported level, or else the first plain entry.
    pub fn find(&self, name: &[u8]) -> Option<&'a Path> {
        let order = |entry: &[u8; ENTRY_SIZE]| compare(self.string(word(entry, 4)), name);
        let first = self.entries.partition_point(|entry| order(entry).is_gt());
        let rivals = self.entries[first..].iter().take_while(|entry| order(entry).is_eq());
        let ranked = rivals.filter(|entry| self.is_ours(*entry)).filter_map(|entry| {
            let hwcap = (word(entry, 16)?, word(entry, 20)?);
            Some((self.rank(hwcap)?, paths::from_bytes(self.string(word(entry, 8)))))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, path)| path)
    }

    /// Lower is better; `None` for an entry that this processor cannot use.
    fn rank(&self, (low, high): (usize, usize)) -> Option<usize> {
        if high & !0x3ff == HAS_LEVEL {
            let level = self.string(word(self.level_names, 4 * low));
            return self.glibc.levels.iter().position(|own| own.as_bytes() == level);
        }
        let bit_of = |name: &String| match name.as_str() {
            "x86_64" => 1 << 1,
            "avx512_1" => 1 << 2,
            "haswell" => 1 << 50,
            "tls" => 1 << 63,
            _ => 0,
        };
        let supported: u64 =
            self.glibc.legacy_names.iter().map(bit_of).fold(0, |all, bit| all | bit);
        (((high as u64) << 32 | low as u64) & !supported == 0).then_some(usize::MAX)
    }
}

/// The extension's offsets count from the start of the file.
fn level_names(file: &[u8], extension: usize) -> Option<&[u8]> {
    word(file, extension).filter(|magic| *magic == EXTENSION_MAGIC)?;
    let sections = file.get(extension + 8..)?.chunks_exact(16).take(word(file, extension + 4)?);
    let section = sections.into_iter().find(|section| word(section, 0) == Some(LEVEL_NAMES_TAG))?;
    file.get(word(section, 8)?..)?.get(..word(section, 12)?)
}

/// The cache's order: runs of digits compare as numbers, and a digit beats any other byte.
fn compare(mut a: &[u8], mut b: &[u8]) -> Ordering {
    fn take_number<'a>(text: &mut &'a [u8]) -> (usize, &'a [u8]) {
        let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = text.split_at(length);
        *text = rest;
        let digits = &digits[digits.iter().take_while(|digit| **digit == b'0').count()..];
        (digits.len(), digits)
    }
    while let (Some(&x), Some(&y)) = (a.first(), b.first()) {
        let order = if x.is_ascii_digit() && y.is_ascii_digit() {
            take_number(&mut a).cmp(&take_number(&mut b))
        } else {
            (a, b) = (&a[1..], &b[1..]);
            (x.is_ascii_digit(), x as i8).cmp(&(y.is_ascii_digit(), y as i8))
        };
        if order.is_ne() {
            return order;
        }
    }
    a.len().cmp(&b.len())
}
