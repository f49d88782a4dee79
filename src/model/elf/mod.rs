//! Reading and editing ELF files, and the GPU code bundled in them.
//!
//! Files are read piece by piece with `pread`. Nothing is mapped, so a file that shrinks
//! meanwhile is an error and not a crash, and a 200 MB library costs no more than a small one.

pub mod bundle;
mod dynamic;
pub mod edit;
mod image;
mod names;
mod notes;
pub mod shrink;
mod strings;
pub mod strip;
mod symbols;

use std::io;

use goblin::elf::header::{EM_386, EM_AARCH64, EM_PPC64, EM_RISCV, EM_X86_64};
use serde::{Deserialize, Serialize};

pub use image::{HEAD_SIZE, Image, MAGIC};
pub use names::{SearchList, Soname, Version};
pub use notes::{DlopenNote, Priority};
pub use symbols::{Import, Symbols};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Corrupt(String),
    #[error(transparent)]
    Io(#[from] crate::sys::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error.into())
    }
}

impl From<goblin::error::Error> for Error {
    fn from(error: goblin::error::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

type Result<T> = std::result::Result<T, Error>;

fn corrupt<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Corrupt(cause.into()))
}

/// The processor that a file was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arch {
    pub is_64: bool,
    pub machine: u16,
}

impl Arch {
    pub const X86_64: Self = Self { is_64: true, machine: EM_X86_64 };
    pub const AARCH64: Self = Self { is_64: true, machine: EM_AARCH64 };
    pub const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::AARCH64 } else { Self::X86_64 };

    /// Reads the start of a file. `None` if that is no ELF header.
    pub fn of(head: &[u8]) -> Option<Self> {
        let machine = [*head.get(18)?, *head.get(19)?];
        let machine = match head[5] {
            1 => u16::from_le_bytes(machine),
            2 => u16::from_be_bytes(machine),
            _ => return None,
        };
        let is_elf = head.starts_with(MAGIC) && matches!(head[4], 1 | 2);
        is_elf.then_some(Self { is_64: head[4] == 2, machine })
    }

    /// The name that Debian's multiarch folders and `$PLATFORM` start with.
    pub fn name(self) -> &'static str {
        match self.machine {
            EM_X86_64 => "x86_64",
            EM_AARCH64 => "aarch64",
            EM_386 => "i386",
            EM_PPC64 => "powerpc64le",
            EM_RISCV => "riscv64",
            _ => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Program,
    Library,
    /// An object file, a core dump or separated debug information: never loaded.
    #[default]
    Inert,
}

/// What a file asks of the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stack {
    #[default]
    NotExecutable,
    Executable,
    /// No PT_GNU_STACK, which on x86 means executable.
    Unstated,
}

/// A DT_NEEDED, DT_FILTER or DT_AUXILIARY entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub name: Soname,
    pub is_optional: bool,
}

/// A symbol version that a file asks of one library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionNeed {
    pub library: Soname,
    pub name: String,
    pub is_weak: bool,
    pub index: u16,
}

/// All that the loader reads from a file before it binds symbols.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Elf {
    pub kind: Kind,
    pub interpreter: Option<Soname>,
    pub soname: Option<Soname>,
    pub needs: Vec<Need>,
    pub rpath: Option<SearchList>,
    pub runpath: Option<SearchList>,
    pub no_default_folders: bool,
    pub version_needs: Vec<VersionNeed>,
    /// The versions it defines, each with its index.
    pub versions: Vec<(u16, String)>,
    #[serde(skip)]
    pub stack: Stack,
    #[serde(skip)]
    pub dlopen_notes: Vec<DlopenNote>,
    #[serde(skip)]
    pub has_gpu_code: bool,
    /// Its OS ABI is neither System V's nor Linux's, so nothing more was read.
    #[serde(skip)]
    pub is_for_other_system: bool,
    /// Harm that ld.so overlooks and other tools do not.
    #[serde(skip)]
    pub damage: Option<String>,
}

impl Elf {
    /// The list that ld.so uses: DT_RUNPATH switches DT_RPATH off.
    pub fn search_list(&self) -> Option<&SearchList> {
        self.runpath.as_ref().or(self.rpath.as_ref())
    }

    pub fn uses_rpath(&self) -> bool {
        self.runpath.is_none() && self.rpath.is_some()
    }

    pub fn search_tag(&self) -> &'static str {
        if self.uses_rpath() { "RPATH" } else { "RUNPATH" }
    }

    pub fn defines_version(&self, name: &str) -> bool {
        self.versions.iter().any(|(_, version)| version == name)
    }

    pub fn asks_for_executable_stack(&self, arch: Arch) -> bool {
        self.stack == Stack::Executable || (self.stack == Stack::Unstated && arch == Arch::X86_64)
    }
}

/// How much of a file to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// What ld.so's search looks at. Symbol versions, which it does not, are most of the reading.
    Search,
    Whole,
}
