//! What is kept of a file once it has been read.

use serde::{Deserialize, Serialize};

use super::arch::Arch;
use super::names::{SearchList, Soname};
use super::notes::DlopenNote;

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
    /// The size of its thread-local variables.
    #[serde(skip)]
    pub tls_size: u64,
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

    pub fn links(&self, name: &Soname) -> bool {
        self.needs.iter().any(|need| need.name == *name)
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
