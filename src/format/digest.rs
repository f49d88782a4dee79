//! SHA-256, the one hash of the project. ring's is assembly, so its speed rests on no compiler flag.

use std::fmt;
use std::io::{self, BufReader, Write};
use std::path::Path;
use std::str::FromStr;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::sys::{Result, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from_ring(ring::digest::digest(&SHA256, bytes.as_ref()))
    }

    fn from_ring(hash: ring::digest::Digest) -> Self {
        Self::from_bytes(hash.as_ref()).expect("a SHA-256 has 32 bytes")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// The hash of a value's JSON form.
    pub fn of_value(value: &impl Serialize) -> Self {
        Self::of(crate::format::json::compact(value))
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let (file, metadata) = files::open(path)?;
        let mut input =
            BufReader::with_capacity(metadata.len().clamp(512, 256 << 10) as usize, file);
        let mut hashing = Hashing::new(io::sink());
        io::copy(&mut input, &mut hashing).map_err(files::naming(path))?;
        Ok(hashing.finish().digest)
    }

    /// Enough digits for a folder name or a message.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let hex = text.strip_prefix("sha256:").unwrap_or(text).as_bytes();
        let refusal = || format!("`{text}` is not a SHA-256, which is 64 hexadecimal digits");
        if hex.len() != 64 {
            return Err(refusal());
        }
        let mut bytes = [0; 32];
        for (index, digit) in hex.iter().enumerate() {
            let value = char::from(*digit).to_digit(16).ok_or_else(refusal)?;
            bytes[index / 2] = bytes[index / 2] << 4 | value as u8;
        }
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

/// A writer that hashes and counts what passes through it.
pub struct Hashing<W> {
    inner: W,
    hasher: Context,
    size: u64,
}

pub struct Hashed {
    pub digest: Digest,
    pub size: u64,
}

impl<W: Write> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Context::new(&SHA256), size: 0 }
    }

    pub fn finish(self) -> Hashed {
        Hashed { digest: Digest::from_ring(self.hasher.finish()), size: self.size }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_read_as_tools_print_it_and_nothing_else_is() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let digest = Digest::of(random.u64(..).to_le_bytes());
            let mut text = digest.to_string();
            for written in [format!(" sha256:{text}\n"), text.to_uppercase()] {
                assert_eq!(written.parse(), Ok(digest));
            }
            let at = random.usize(..63);
            text.replace_range(at..at + 2, ["g0", "+1", "é", "0", "000"][random.usize(..5)]);
            assert!(text.parse::<Digest>().is_err(), "{text}");
        }
    }
}
