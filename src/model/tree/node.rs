//! What one entry of a folder is. Content decides, not the name.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::model::elf::{self, Arch, Detail, Elf, Image, Import, Kind, Symbols};
use crate::sys::walk::FileType;
use crate::sys::{Error, Result, files, follow, paths};

/// A linker script, or a link that was saved as text, shows in this many bytes.
const TEXT_HEAD_SIZE: usize = 512;

/// Most of a prefix is headers and manuals; not opening them is most of the scan's speed.
const NEVER_CODE: &[&str] = &[
    "h", "hpp", "hh", "inc", "def", "td", "c", "cpp", "txt", "md", "rst", "html", "json", "pyc",
    "pyi", "mo", "gz", "png", "a", "bc", "pem", "info",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    Folder,
    Link(#[serde(with = "paths::as_text")] PathBuf),
    /// An ELF file for the processor in question, or one too broken to tell.
    Binary(Arc<Binary>),
    /// An ELF file for another processor or a GPU.
    Foreign,
    Plain(Text),
    /// A FIFO, socket or device.
    Special,
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Text {
    Script,
    LinkerScript,
    /// Named like a library and holding only a path: a link that an archive flattened.
    LinkTarget(#[serde(with = "paths::as_text")] PathBuf),
    Empty,
    /// What Git LFS leaves in place of a file that it has not fetched.
    LfsPointer,
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Binary {
    /// Device and inode: ld.so loads a file once, whatever its names.
    pub identity: (u64, u64),
    pub elf: Result<Elf, String>,
    /// `None` for a library of a saved host.
    #[serde(skip)]
    pub disk: Option<PathBuf>,
    #[serde(default, with = "saved_symbols")]
    symbols: OnceLock<Result<Symbols, String>>,
}

impl Binary {
    /// Read on first use. An error if the table is corrupt, or a saved host lacks it.
    pub fn symbols(&self) -> Result<&Symbols, &str> {
        let read = || {
            let disk = self.disk.as_ref().ok_or("its symbols were not saved")?;
            Image::open(disk).and_then(|image| image.symbols()).map_err(|error| error.to_string())
        };
        self.symbols.get_or_init(read).as_ref().map_err(String::as_str)
    }

    /// A symbol table that cannot be read is assumed to define everything.
    pub fn provides(&self, import: Import<'_>) -> bool {
        match (self.symbols(), &self.elf) {
            (Ok(symbols), Ok(elf)) => symbols.provides(elf, import),
            _ => true,
        }
    }

    /// The same file, as it will be once edited.
    pub fn with(&self, elf: Elf) -> Self {
        let (identity, disk) = (self.identity, self.disk.clone());
        Self { identity, disk, elf: Ok(elf), symbols: OnceLock::new() }
    }
}

/// A saved host holds the symbols that had been read when it was saved.
mod saved_symbols {
    use std::sync::OnceLock;

    use serde::{Deserialize, Serialize};

    use crate::model::elf::Symbols;

    type Slot = OnceLock<Result<Symbols, String>>;

    pub fn serialize<S: serde::Serializer>(slot: &Slot, to: S) -> Result<S::Ok, S::Error> {
        slot.get().and_then(|read| read.as_ref().ok()).serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Slot, D::Error> {
        Ok(Option::deserialize(from)?.map(|symbols| Ok(symbols).into()).unwrap_or_default())
    }
}

impl Node {
    /// Reads the entry `path` of the folder `root`.
    pub fn read(root: &Path, path: &Path, kind: FileType, arch: Arch, detail: Detail) -> Self {
        let read: Result<Self> = match kind {
            FileType::Folder => Ok(Self::Folder),
            FileType::Link => {
                fs_err::read_link(root.join(path)).map(Self::Link).map_err(Into::into)
            }
            FileType::Special => Ok(Self::Special),
            FileType::File if is_never_code(path) => Ok(Self::Plain(Text::Other)),
            FileType::File => {
                let disk = root.join(path);
                files::open(&disk)
                    .and_then(|(file, metadata)| Self::file(disk, file, &metadata, arch, detail))
            }
        };
        read.unwrap_or_else(Self::unreadable)
    }

    pub(super) fn unreadable(error: Error) -> Self {
        Self::Unreadable(std::io::Error::from(error).kind().to_string())
    }

    fn file(
        disk: PathBuf,
        file: File,
        metadata: &Metadata,
        arch: Arch,
        detail: Detail,
    ) -> Result<Self> {
        let mut head = [0; elf::HEAD_SIZE];
        let count = file.read_at(&mut head, 0)?;
        let head = &head[..count];
        if !head.starts_with(elf::MAGIC) {
            return Ok(Self::Plain(classify(&disk, &head[..count.min(TEXT_HEAD_SIZE)])));
        }
        // ld.so reads e_machine in its own byte order, whatever the file claims.
        let claims_ours = head.get(18..20) == Some(&arch.machine.to_le_bytes()) && head[4] == 2;
        if !claims_ours && Arch::of(head).is_some_and(|own| own != arch) {
            return Ok(Self::Foreign);
        }
        let image = Image::with_head(file, 0..metadata.len(), head.into());
        let elf = image.and_then(|image| image.describe_in(detail));
        Ok(Self::Binary(Arc::new(Binary {
            identity: (metadata.dev(), metadata.ino()),
            elf: elf.map_err(|error| error.to_string()),
            disk: Some(disk),
            symbols: OnceLock::new(),
        })))
    }

    pub fn elf(&self) -> Option<&Elf> {
        match self {
            Self::Binary(binary) => binary.elf.as_ref().ok(),
            _ => None,
        }
    }

    pub fn is_library(&self) -> bool {
        self.elf().is_some_and(|elf| elf.kind == Kind::Library)
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::Foreign | Self::Plain(_))
    }
}

fn is_never_code(path: &Path) -> bool {
    let bytes = paths::bytes(path);
    let extension = memchr::memrchr(b'.', bytes).map_or(&[][..], |dot| &bytes[dot + 1..]);
    NEVER_CODE.iter().any(|known| known.as_bytes() == extension)
        || bytes.starts_with(b"share/man/")
        || bytes.starts_with(b"share/terminfo/")
}

/// `libx.so` or `libx.so.1.2`, but not `libx.so.conf` or `libx.so.1-gdb.py`.
pub fn is_named_like_a_library(path: &Path) -> bool {
    let is_number = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_digit())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    (paths::name(path).rsplit_once(".so")).is_some_and(|(_, rest)| {
        rest.is_empty() || rest.strip_prefix('.').is_some_and(|rest| rest.split('.').all(is_number))
    })
}

fn classify(path: &Path, head: &[u8]) -> Text {
    let holds = |word: &str| memchr::memmem::find(head, word.as_bytes()).is_some();
    let line = head.trim_ascii_end();
    if head.starts_with(b"#!") {
        Text::Script
    } else if head.is_empty() {
        Text::Empty
    } else if head.starts_with(b"version https://git-lfs.github.com/spec/") {
        Text::LfsPointer
    } else if !is_named_like_a_library(path) {
        Text::Other
    } else if head.starts_with(b"/*") || ["INPUT", "GROUP", "OUTPUT_FORMAT"].into_iter().any(holds)
    {
        Text::LinkerScript
    } else if holds(".so") && !line.iter().any(|byte| byte.is_ascii_control() || *byte == b' ') {
        Text::LinkTarget(paths::from_bytes(line).into())
    } else {
        Text::Other
    }
}

impl Node {
    /// Walks `path` from the folder `start` as the kernel would, over the nodes that `at` gives.
    pub fn follow(
        start: &Path,
        path: &Path,
        at: impl Fn(&Path) -> Option<Self>,
    ) -> Result<(PathBuf, Self), follow::Dead> {
        let entry = |node| match node {
            Self::Folder => follow::Entry::Folder,
            Self::Link(target) => follow::Entry::Link(target),
            leaf => follow::Entry::Leaf(leaf),
        };
        let (real, leaf) = follow::follow(start, path, |path| at(path).map(entry))?;
        Ok((real, leaf.unwrap_or(Self::Folder)))
    }
}
