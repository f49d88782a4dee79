//! One request for a library: where ld.so looks, and the file that it maps.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::model::elf::{Elf, Soname};
use crate::model::tree::Binary;
use crate::sys::paths;

/// One file mapped into a process.
#[derive(Debug)]
pub struct Mapped {
    /// The folder it was opened in, resolved, and the name it was opened by. That folder is `$ORIGIN`.
    pub opened: PathBuf,
    /// With every link followed.
    pub real: PathBuf,
    /// Its path within the tree, if it is the tree's.
    pub inside: Option<PathBuf>,
    /// What a person calls it, if it is of the ROCm that the tree is loaded with.
    pub in_rocm: Option<PathBuf>,
    pub binary: Arc<Binary>,
    /// Its own search list, once it has been needed.
    pub(super) folders: OnceCell<Vec<Rc<Folder>>>,
}

impl Mapped {
    pub fn elf(&self) -> &Elf {
        self.binary.elf.as_ref().expect("a corrupt file is never mapped")
    }

    /// Its SONAME, or else the name it was opened by.
    pub fn name(&self) -> Soname {
        self.elf().soname.clone().unwrap_or_else(|| Soname::of_file(&self.opened))
    }

    /// The shortest way to name it to a person.
    pub fn place(&self) -> &Path {
        self.inside.as_ref().or(self.in_rocm.as_ref()).unwrap_or(&self.opened)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Interpreter,
    Preload,
    Linked,
    /// DT_AUXILIARY: a miss is no fault.
    Auxiliary,
    Dlopen,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// An index into [`Process::objects`].
    Found(usize),
    Missing,
    /// The search met a file that makes ld.so give up.
    Refused {
        path: PathBuf,
        inside: Option<PathBuf>,
        reason: String,
    },
}

/// One request for a library, and what came of it.
#[derive(Clone, Debug)]
pub struct Load {
    pub by: usize,
    pub name: Soname,
    pub request: Request,
    pub outcome: Outcome,
    /// The places searched, the successful one last. None if the name was loaded already.
    pub attempts: Vec<Attempt>,
}

impl Load {
    pub fn found(&self) -> Option<usize> {
        match self.outcome {
            Outcome::Found(index) => Some(index),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The name holds a slash.
    Direct,
    /// The DT_RPATH of this object of the process.
    Rpath(usize),
    Environment,
    Runpath,
    Cache,
    Default,
}

/// A search-list entry, worked out once for all the names sought in it.
#[derive(Debug)]
pub(super) struct Folder {
    /// As written, with its tokens.
    pub(super) entry: PathBuf,
    /// How to name it: within the tree if it is there.
    pub(super) place: PathBuf,
    /// Those of its hardware subfolders that exist, then itself.
    pub(super) existing: Vec<PathBuf>,
    /// ld.so does not stat a relative entry, so an error other than ENOENT there ends the list.
    pub(super) ends_list: bool,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub step: Step,
    pub(super) folder: Option<Rc<Folder>>,
}

impl Attempt {
    /// The folder that was searched: within the tree if it is there.
    pub fn place(&self) -> Option<&Path> {
        self.folder.as_ref().map(|folder| &*folder.place)
    }

    pub fn folder_name(&self) -> String {
        self.folder.as_ref().map_or("/etc/ld.so.cache".into(), |folder| paths::show(&folder.place))
    }

    pub(super) fn entry_text(&self) -> String {
        match &self.folder {
            Some(folder) if !folder.entry.as_os_str().is_empty() => paths::show(&folder.entry),
            _ => "\"\"".into(),
        }
    }
}
