//! Where a path that a build uses really is, and which question that asks of the host.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::answer::PYTHON_CACHE;
use crate::model::rocm;
use crate::model::toolchain::search_path::SearchPath;
use crate::store::Question;
use crate::sys::trace::Access;
use crate::sys::{Error, Result, files, paths};

/// What differs between two machines of one image. docs/reference/keys.md has the same list.
const IGNORED: [&str; 15] = [
    "/proc",
    "/dev",
    "/run",
    "/var/run",
    "/sys/devices/system",
    "/sys/fs",
    "/sys/kernel",
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/localtime",
    "/etc/machine-id",
    "/etc/mtab",
    "/etc/passwd",
    "/etc/resolv.conf",
];
const NOT_IGNORED: [&str; 5] = ["/dev/dri", "/dev/dxg", "/dev/kfd", "/dev/shm/", "/run/media/"];
/// The kernel's MAXSYMLINKS.
const LINK_LIMIT: usize = 40;

pub struct Places<'a> {
    /// The component's folder. All that is in it follows from the key.
    pub(super) workspace: &'a Path,
    handle: OwnedFd,
    /// The copy of each source, with its checkout.
    copies: Vec<(PathBuf, &'a Path)>,
    /// The folder of the store that holds all its areas.
    pub(super) store: PathBuf,
    stand_ins: PathBuf,
    pub(super) search_path: &'a SearchPath,
    /// Whether the host's ROCm is hidden from the build.
    is_isolated: bool,
}

pub(super) fn is_ignored(path: &Path) -> bool {
    let is_among = |list: &[&str]| list.iter().any(|start| path.starts_with(start));
    is_among(&IGNORED) && !is_among(&NOT_IGNORED)
}

fn is_direct(path: &Path) -> bool {
    !path.components().any(|part| part == Component::ParentDir)
}

/// Python reads a module's compiled form in place of its source.
fn python_source(path: &Path) -> Option<PathBuf> {
    let cache = path.ancestors().take(2).find(|folder| folder.ends_with(PYTHON_CACHE))?;
    Some(cache.with_file_name(format!("{}.py", paths::name(path).split('.').next()?)))
}

impl<'a> Places<'a> {
    pub fn new(
        workspace: &'a Path,
        copies: Vec<(PathBuf, &'a Path)>,
        store: PathBuf,
        stand_ins: PathBuf,
        search_path: &'a SearchPath,
        is_isolated: bool,
    ) -> Result<Self> {
        let handle = std::fs::File::open(workspace).map_err(files::naming(workspace))?.into();
        Ok(Self { workspace, handle, copies, store, stand_ins, search_path, is_isolated })
    }

    /// The path of the host that `path` stands for. `None` if it stays in the component's folder.
    pub(super) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let mut path = self.past_stand_ins(path)?;
        for _ in 0..LINK_LIMIT {
            let Ok(inner) = path.strip_prefix(self.workspace) else {
                // With `..`, it may only pass through a place that is not recorded.
                let passes =
                    (path.starts_with(&self.store) || is_ignored(&path)) && !is_direct(&path);
                return if passes { files::real_path(&path).ok() } else { Some(path) };
            };
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            match rustix::fs::openat2(
                &self.handle,
                inner,
                flags,
                Mode::empty(),
                ResolveFlags::BENEATH,
            ) {
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => return None,
                Err(_) => path = self.past_first_turn(inner)?,
            }
        }
        None
    }

    /// A folder that is linked into a checkout is a plain one in the copy, so its `..` is another.
    pub(super) fn check_copy(&self, path: &Path) -> Result<()> {
        for (copy, checkout) in self.copies.iter().filter(|_| !is_direct(path)) {
            let Ok(spelled) = path.strip_prefix(copy) else { continue };
            let reached = files::real_path(path)?;
            let Ok(reached) = reached.strip_prefix(copy) else { continue };
            let meant = files::real_path(&checkout.join(spelled))?;
            if meant != files::real_path(&checkout.join(reached))?
                && (meant.exists() || path.exists())
            {
                let [spelled, meant, reached] = [spelled, &meant, reached].map(paths::show);
                let cause = format!(
                    "it uses {spelled}, which is {meant} in the checkout, but {reached} in the build's copy"
                );
                return Err(Error::fault(cause).help("a link that leaves a source is copied; make the folder that holds both the source, with `subdir`"));
            }
        }
        Ok(())
    }

    /// A stand-in for a folder of `PATH` has all that the folder has, but for ROCm's programs.
    fn past_stand_ins(&self, path: &Path) -> Option<PathBuf> {
        let Ok(inner) = path.strip_prefix(&self.stand_ins) else { return Some(path.into()) };
        let mut parts = inner.iter();
        let index: usize = parts.next()?.to_str()?.parse().ok()?;
        let real = self.search_path.mixed.get(index)?.join(parts.as_path());
        (!rocm::is_program(&real)).then_some(real)
    }

    /// The same place, spelled without the first link or `..` of `inner`.
    fn past_first_turn(&self, inner: &Path) -> Option<PathBuf> {
        let (mut here, mut parts) = (self.workspace.to_owned(), inner.components());
        while let Some(part) = parts.next() {
            let turn = match part {
                Component::ParentDir => Some(paths::parent(&here).into()),
                _ => here.join(part).read_link().ok().map(|target| here.join(target)),
            };
            match turn {
                Some(turn) => return Some(turn.components().chain(parts).collect()),
                None => here.push(part),
            }
        }
        None
    }

    /// Every search of `PATH` tries an empty folder of ours first, and so shows what it seeks.
    pub(super) fn sought_on_path(&self, path: &Path, access: Access) -> Option<Question> {
        let sought = path.strip_prefix(&self.stand_ins).ok()?.strip_prefix("first").ok()?;
        let is_folder = sought == Path::new("") || sought == Path::new("bin");
        (!is_folder || access == Access::Read).then(|| Question::OnPath(sought.into()))
    }

    /// `path` is of the host.
    pub(super) fn question(&self, path: &Path, access: Access) -> Option<Question> {
        match python_source(path) {
            _ if path == Path::new("/proc/cpuinfo") => Some(Question::Processor),
            _ if is_ignored(path) || path.starts_with(&self.store) => None,
            _ if self.is_isolated && self.search_path.is_rocm(path) => None,
            Some(source) => Some(Question::Read(source)),
            None if access == Access::Read => Some(Question::Read(path.into())),
            // The way to the store says only where the store is.
            None if self.workspace.starts_with(path) => None,
            None => Some(Question::Look(path.into())),
        }
    }

    /// The real path, if reading `path` reads a file of the host's ROCm.
    pub(super) fn rocm_file(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|real| real.is_file())?;
        let is_rocm = self.search_path.is_rocm_file(&real)
            || (is_direct(path) && self.search_path.is_rocm_file(path));
        (is_rocm && !real.starts_with(self.workspace)).then_some(real)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_each_path_that_is_ignored() {
        let page = include_str!("../../../docs/reference/keys.md");
        for path in super::IGNORED.iter().chain(&super::NOT_IGNORED) {
            assert!(page.contains(&format!("`{}`", path.trim_end_matches('/'))), "{path}");
        }
    }
}
