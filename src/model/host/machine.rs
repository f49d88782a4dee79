//! A host's files, wherever they are kept.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use super::glibc::{self, Glibc};
use super::hardware::HardwareSource;
use crate::model::elf::{Arch, Detail, Soname, Version};
use crate::model::tree::Node;
use crate::sys::{Result, environment, files, paths};

const CACHE_FILE: &str = "/etc/ld.so.cache";
const PRELOAD_FILE: &str = "/etc/ld.so.preload";
const FILE_LIMIT: u64 = 64 * files::MEGABYTE;

pub struct Host {
    pub glibc: Glibc,
    /// The bytes of `ld.so.cache`.
    pub cache: Vec<u8>,
    /// What `ld.so.preload` puts into every program.
    pub preloads: Vec<Soname>,
    pub library_path: OsString,
    /// How much of its libraries is read.
    pub detail: Detail,
    pub hardware: HardwareSource,
    pub(super) files: Files,
    pub(super) closed: OnceLock<PathBuf>,
}

pub(super) enum Files {
    Live,
    Sysroot(PathBuf),
    Container(PathBuf),
    Saved(BTreeMap<Soname, Node>),
}

impl Host {
    /// This machine, or the one whose system folders are under `sysroot`.
    pub fn new(sysroot: Option<&Path>) -> Result<Self> {
        let files = match sysroot {
            Some(root) => {
                std::fs::read_dir(root).map_err(files::naming(root))?;
                Files::Sysroot(fs_err::canonicalize(root)?)
            }
            None => Files::Live,
        };
        let library_path = environment::get("LD_LIBRARY_PATH").unwrap_or_default();
        Ok(Self { library_path, hardware: HardwareSource::Files, ..Self::with_files(files) })
    }

    /// A container's root file system: unlike a sysroot, it sees no folder of this machine.
    pub fn container(root: &Path) -> Result<Self> {
        Ok(Self::with_files(Files::Container(fs_err::canonicalize(root)?)))
    }

    fn with_files(files: Files) -> Self {
        let mut host = Self { files, ..Self::empty(Arch::NATIVE) };
        host.glibc = host.read_glibc();
        // ld.so goes on without these files if it cannot read them.
        host.cache = host.read(CACHE_FILE).unwrap_or_default();
        host.preloads = (host.read(PRELOAD_FILE).unwrap_or_default())
            .split(|byte| *byte == b'\n')
            .flat_map(|line| line.split(|byte| *byte == b'#').next())
            .flat_map(|line| line.split(|byte| b" \t:".contains(byte)))
            .filter(|name| !name.is_empty())
            .map(Soname::from_bytes)
            .collect();
        host
    }

    fn read_glibc(&self) -> Glibc {
        let mut known = glibc::INTERPRETERS;
        known.sort_by_key(|(arch, _)| *arch != Arch::NATIVE);
        let found = known.iter().find_map(|(arch, path)| Some((*arch, self.read(path).ok()?)));
        let (arch, loader) = found.unwrap_or((Arch::NATIVE, Vec::new()));
        Glibc::of(arch, &loader, |folders| self.version_of_libc(folders))
    }

    /// Before 2.33 only libc states the release. Its newest symbol version can be older than that.
    fn version_of_libc(&self, folders: &[PathBuf]) -> Option<Version> {
        let libc = folders.iter().find_map(|folder| self.real(folder.join("libc.so.6")))?;
        glibc::stated_version(&self.read(&libc).ok()?).or_else(|| {
            let node = self.node(&libc)?;
            node.elf()?.versions.iter().filter_map(|(_, name)| glibc::release_of(name)).max()
        })
    }

    /// A machine with no files at all, to learn what a tree can do on its own.
    pub fn empty(arch: Arch) -> Self {
        Self {
            glibc: Glibc::absent(arch),
            cache: Vec::new(),
            preloads: Vec::new(),
            library_path: OsString::new(),
            detail: Detail::Whole,
            hardware: HardwareSource::Nowhere,
            files: Files::Saved(BTreeMap::new()),
            closed: OnceLock::new(),
        }
    }

    pub fn with_library_path(self, library_path: impl Into<OsString>) -> Self {
        Self { library_path: library_path.into(), ..self }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.files, Files::Live)
    }

    /// Where a path of the host, with no link in it, is on this machine.
    pub fn disk(&self, path: &Path) -> Option<PathBuf> {
        match &self.files {
            Files::Live => Some(path.into()),
            Files::Sysroot(root) => {
                let below = root.join(path.strip_prefix("/").unwrap_or(path));
                let is_hosted = match path.components().nth(1) {
                    Some(Component::Normal(top)) => {
                        is_system_folder(top) || !Path::new("/").join(top).exists()
                    }
                    _ => true,
                };
                Some(if is_hosted { below } else { path.into() })
            }
            Files::Container(root) => Some(root.join(path.strip_prefix("/").unwrap_or(path))),
            Files::Saved(_) => None,
        }
    }

    fn type_at(&self, disk: &Path) -> Option<std::fs::FileType> {
        let found = disk.symlink_metadata().inspect_err(|error| {
            self.note_if_denied(Some(error.kind()), paths::parent(disk));
        });
        Some(found.ok()?.file_type())
    }

    fn note_if_denied(&self, cause: Option<io::ErrorKind>, disk: &Path) {
        if cause == Some(io::ErrorKind::PermissionDenied) {
            self.note_closed(disk);
        }
    }

    /// What we cannot read, this machine's ld.so cannot either. Another machine's may.
    fn note_closed(&self, disk: &Path) {
        if !self.is_live() {
            self.closed.get_or_init(|| disk.into());
        }
    }

    /// The first file or folder of another machine that was asked for, and could not be read.
    pub fn first_closed(&self) -> Option<&Path> {
        self.closed.get().map(PathBuf::as_path)
    }

    /// The entry at exactly this path; no link is followed.
    pub fn node(&self, path: &Path) -> Option<Node> {
        match &self.files {
            Files::Saved(nodes) => nodes.get(&Soname::new(path)).cloned(),
            _ => node_on_disk(&self.disk(path)?, self),
        }
    }

    /// Follows links as the host would: an absolute one stays inside the sysroot.
    pub fn real(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let shallow = |path: &Path| {
            let Some(disk) = self.disk(path) else { return self.node(path) };
            let kind = self.type_at(&disk)?;
            if kind.is_symlink() {
                return disk.read_link().ok().map(Node::Link);
            }
            Some(if kind.is_dir() { Node::Folder } else { Node::Special })
        };
        Node::follow(Path::new("/"), path.as_ref(), shallow).ok().map(|(real, _)| real)
    }

    /// Where to open a path of the host, if it exists.
    pub fn locate(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        self.disk(&self.real(path)?)
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let disk = self.locate(path).ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        files::read(&disk, FILE_LIMIT)
            .inspect_err(|error| self.note_if_denied(error.io_kind(), &disk))
    }

    /// The entries of a folder, as the host names them. One that does not exist has none.
    pub fn list(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let entries = match (&self.files, self.real(&folder)) {
            (Files::Saved(nodes), Some(real)) => {
                let all = nodes.keys().map(Soname::as_path);
                all.filter(|path| path.parent() == Some(&real)).map(Path::to_owned).collect()
            }
            (_, real) => match real.and_then(|real| self.disk(&real)) {
                Some(disk) => files::list(&disk).inspect_err(|_| self.note_closed(&disk))?,
                None => Vec::new(),
            },
        };
        let named = entries.iter().filter_map(|entry| entry.file_name());
        Ok(named.map(|name| folder.as_ref().join(name)).collect())
    }

    /// For a search through the host's folders, which one closed folder must not end. `-v` names it.
    pub fn list_if_open(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        self.list(folder).unwrap_or_else(|error| {
            tracing::debug!("not searched: {}", error.message());
            Vec::new()
        })
    }
}

fn is_system_folder(top: &OsStr) -> bool {
    let top = top.to_str().unwrap_or("");
    top.starts_with("lib") || matches!(top, "etc" | "opt" | "usr" | "sys" | "dev" | "bin" | "sbin")
}

pub(super) fn node_on_disk(disk: &Path, host: &Host) -> Option<Node> {
    let node =
        Node::read(Path::new("/"), disk, host.type_at(disk)?.into(), host.glibc.arch, host.detail);
    if matches!(node, Node::Unreadable(_)) {
        host.note_closed(disk);
    }
    Some(node)
}
