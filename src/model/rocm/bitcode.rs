//! LLVM bitcode files: which LLVM wrote one, and whether it is whole.

use std::fs::File;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
/// How much of a file to hand to the functions here.
pub const HEAD_SIZE: u64 = 128;
const IDENTIFICATION_BLOCK: u32 = 13;
/// The last block of a file.
const STRING_TABLE_BLOCK: u32 = 23;
/// A module has four outer blocks.
const BLOCK_LIMIT: usize = 64;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

pub fn is_bitcode(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(WRAPPER_MAGIC)
}

/// Whether its outer blocks, each of which states its length, lead to the end of the last one.
pub fn is_whole(file: &File) -> bool {
    let word = |at: u64| {
        let mut bytes = [0; 4];
        file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
    };
    let number = |at: u64| word(at).map(|bytes| u64::from(u32::from_le_bytes(bytes)));
    let last_word = || {
        let start = if word(0)? == WRAPPER_MAGIC { number(8)? } else { 0 };
        let mut at = (word(start)? == MAGIC).then_some(start + 4)?;
        for _ in 0..BLOCK_LIMIT {
            let mut bits = Bits { bytes: &word(at)?, at: 0 };
            let block = (bits.fixed(2)? == 1).then(|| bits.variable(8))??;
            at += 8 + 4 * number(at + 4)?;
            if block == STRING_TABLE_BLOCK {
                return word(at - 4);
            }
        }
        None
    };
    last_word().is_some()
}

/// 19 for a file whose first record says "LLVM19.1.7".
pub fn producer_major(head: &[u8]) -> Option<u32> {
    let mut bits = Bits { bytes: head.strip_prefix(MAGIC)?, at: 0 };
    (bits.fixed(2)? == 1 && bits.variable(8)? == IDENTIFICATION_BLOCK).then_some(())?;
    let width = bits.variable(4)?;
    bits.at = 64;
    // LLVM defines one abbreviation here: the literal 1, then an array of six-bit characters.
    (bits.fixed(width)? == 2 && bits.variable(5)? == 3).then_some(())?;
    bits.at += 9 + 4 + 4;
    let is_abbreviated = bits.fixed(width)? != 3;
    if !is_abbreviated {
        bits.variable(6)?;
    }
    let length = bits.variable(6)?.min(12);
    let mut character = || match is_abbreviated {
        true => Some(char::from(CHAR6[bits.fixed(6)? as usize])),
        false => char::from_u32(bits.variable(6)?),
    };
    let text: String = (0..length).map(|_| character()).collect::<Option<_>>()?;
    text.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: u32) -> Option<u32> {
        (0..width).try_fold(0, |value, place| {
            let bit = self.bytes.get(self.at / 8)? >> (self.at % 8) & 1;
            self.at += 1;
            Some(value | u32::from(bit).checked_shl(place)?)
        })
    }

    /// In pieces whose top bit says that another follows.
    fn variable(&mut self, width: u32) -> Option<u32> {
        let (mut value, more) = (0, 1 << (width - 1));
        for shift in (0..32).step_by(width as usize - 1) {
            let piece = self.fixed(width)?;
            value |= (piece & !more) << shift;
            if piece & more == 0 {
                return Some(value);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &[u8] = b"BC\xc0\xde\x35\x14\0\0\x05\0\0\0\x62\x0c\x30\x24\x4a\x59\xbe\x66";

    #[test]
    fn the_producer_is_read_and_damage_is_survived() {
        let mut random = fastrand::Rng::with_seed(1);
        for (rest, major) in [(b"\x9d\xfb\xb4\x9f\x0b", 15), (b"\xdd\xfb\xb5\xbf\x0b", 19)] {
            let head = [START, rest].concat();
            assert_eq!(producer_major(&head), Some(major));
            assert!((0..START.len()).all(|length| producer_major(&head[..length]).is_none()));
            for _ in 0..2000 {
                let mut damaged = head.clone();
                damaged[random.usize(4..head.len())] = random.u8(..);
                producer_major(&damaged);
            }
        }
    }
}
