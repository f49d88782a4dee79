//! One entry of an archive or a layer.

use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::format::digest::{Digest, Hashing};
use crate::model::elf::strip::Piece;
use crate::sys::attributes::Extended;
use crate::sys::files::{self, Stamp};
use crate::sys::{Error, Result, process};

const BUFFER: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Item {
    pub path: PathBuf,
    pub mode: u32,
    /// The user and the group.
    pub owner: (u64, u64),
    pub attributes: Extended,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Folder,
    Link(PathBuf),
    File(Data),
}

impl Item {
    pub fn new(path: impl Into<PathBuf>, mode: u32, kind: Kind) -> Self {
        Self { path: path.into(), mode, owner: (0, 0), attributes: Extended::new(), kind }
    }

    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::new(path, 0o755, Kind::Folder)
    }

    pub fn file(path: impl Into<PathBuf>, data: Data) -> Self {
        Self::new(path, 0o644, Kind::File(data))
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder)
    }
}

/// The bytes of a file, which are read only when they are written out.
#[derive(Clone, Debug)]
pub struct Data {
    original: Option<(PathBuf, Stamp)>,
    pieces: Vec<Piece>,
    /// Device and inode, for a file that has several names.
    pub shared: Option<(u64, u64)>,
}

impl Data {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { original: None, pieces: vec![Piece::New(bytes.into())], shared: None }
    }

    pub fn on_disk(path: &Path, metadata: &std::fs::Metadata) -> Self {
        Self {
            original: Some((path.into(), Stamp::of(metadata))),
            pieces: vec![Piece::Original(0..metadata.len())],
            shared: (metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino())),
        }
    }

    /// Another file that is made from the same original.
    pub fn with(&self, pieces: Vec<Piece>) -> Self {
        Self { pieces, ..self.clone() }
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum()
    }

    pub fn digest(&self) -> Result<Digest> {
        let mut hashing = Hashing::new(io::sink());
        self.write_to(&mut hashing)?;
        Ok(hashing.finish().digest)
    }

    pub fn write_to(&self, output: &mut dyn Write) -> Result<()> {
        let original = match &self.original {
            Some((path, stamp)) => Some((path, stamp, files::open(path)?.0)),
            None => None,
        };
        let mut buffer = vec![0; self.size().min(BUFFER) as usize];
        for piece in &self.pieces {
            if let Piece::New(bytes) = piece {
                output.write_all(bytes)?;
                continue;
            }
            for done in (0..piece.size()).step_by(BUFFER as usize) {
                process::check_interrupt()?;
                let part = &mut buffer[..(piece.size() - done).min(BUFFER) as usize];
                match (piece, &original) {
                    (Piece::Original(range), Some((path, _, file))) => {
                        let read = file.read_exact_at(part, range.start + done);
                        read.map_err(|error| match error.kind() {
                            io::ErrorKind::UnexpectedEof => changed(path),
                            _ => files::naming(path)(error),
                        })?;
                    }
                    _ => part.fill(0),
                }
                output.write_all(part)?;
            }
        }
        // What was verified must be what is shipped.
        match original {
            Some((path, stamp, file)) if Stamp::of(&file.metadata()?) != *stamp => {
                Err(changed(path))
            }
            _ => Ok(()),
        }
    }
}

pub fn changed(path: &Path) -> Error {
    files::naming(path)(Error::new("it changed while it was being shipped"))
}
