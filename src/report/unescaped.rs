//! A text with one kind of escape undone. Each program has its own idea of which letters need one.

use std::ops::Range;

pub struct Unescaped {
    pub bytes: Vec<u8>,
    /// Where each escape ends: in `bytes`, and in the text.
    ends: Vec<(usize, usize)>,
}

/// What an escape stands for, and its own length.
type Escape = Option<(Vec<u8>, usize)>;

impl Unescaped {
    /// Without those of an address, and without those of JSON and Python, if it has any.
    pub fn all(text: &[u8]) -> impl Iterator<Item = Self> {
        let both = [Self::new(text, b'%', percent), Self::new(text, b'\\', backslash)];
        both.into_iter().flatten()
    }

    fn new(text: &[u8], sign: u8, read: fn(&[u8]) -> Escape) -> Option<Self> {
        let (mut bytes, mut ends, mut done) = (Vec::new(), Vec::new(), 0);
        for at in memchr::memchr_iter(sign, text) {
            let Some((meant, length)) = read(&text[at..]).filter(|_| at >= done) else { continue };
            bytes.extend_from_slice(&text[done..at]);
            bytes.extend(meant);
            done = at + length;
            ends.push((bytes.len(), done));
        }
        (done > 0).then(|| {
            bytes.extend_from_slice(&text[done..]);
            Self { bytes, ends }
        })
    }

    /// Where these of `bytes` are in the text.
    pub fn in_text(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= at)];
            before.last().map_or(at, |(end, in_text)| in_text + at - end)
        };
        place(range.start)..place(range.end)
    }
}

fn hexadecimal(text: &[u8], digits: Range<usize>) -> Option<u16> {
    let add = |sum: u16, digit: &u8| Some(sum << 4 | char::from(*digit).to_digit(16)? as u16);
    text.get(digits)?.iter().try_fold(0, add)
}

fn percent(text: &[u8]) -> Escape {
    Some((vec![hexadecimal(text, 1..3)? as u8], 3))
}

fn backslash(text: &[u8]) -> Escape {
    match *text.get(1)? {
        b'u' => {
            let units = [hexadecimal(text, 2..6)?, hexadecimal(text, 8..12).unwrap_or_default()];
            let letter = char::decode_utf16(units).next()?.ok()?;
            Some((letter.to_string().into(), 6 * letter.len_utf16()))
        }
        b'x' => Some((vec![hexadecimal(text, 2..4)? as u8], 4)),
        b't' => Some((vec![b'\t'], 2)),
        sign => sign.is_ascii_punctuation().then(|| (vec![sign], 2)),
    }
}
