//! The kernel's walk along a path, over any source of entries.

use std::path::{Component, Path, PathBuf};

/// The kernel's MAXSYMLINKS.
const LINK_LIMIT: u32 = 40;

/// Why a path leads nowhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dead {
    /// Holds the first step that does not exist.
    Missing(PathBuf),
    NotAFolder,
    Loop,
    /// The walk started at a relative folder and left the tree that it is relative to.
    Outside,
}

/// What the walk needs to know of an entry.
pub enum Entry<T> {
    Folder,
    Link(PathBuf),
    /// Anything at which a walk ends.
    Leaf(T),
}

impl Entry<()> {
    pub fn on_disk(path: &Path) -> Option<Self> {
        let is_folder = path.symlink_metadata().ok()?.is_dir();
        let other = || path.read_link().map_or(Self::Leaf(()), Self::Link);
        Some(if is_folder { Self::Folder } else { other() })
    }
}

/// Walks `path` from the folder `start`, which has no link in it. `..` leaves the real folder.
/// Returns the real path, and what is there unless that is a folder.
pub fn follow<T>(
    start: &Path,
    path: &Path,
    entry_at: impl Fn(&Path) -> Option<Entry<T>>,
) -> Result<(PathBuf, Option<T>), Dead> {
    let mut here = PathBuf::with_capacity(start.as_os_str().len() + path.as_os_str().len() + 32);
    here.push(start);
    let leaf = step(&mut here, path, &entry_at, &mut 0)?;
    Ok((here, leaf))
}

fn step<T>(
    here: &mut PathBuf,
    path: &Path,
    entry_at: &impl Fn(&Path) -> Option<Entry<T>>,
    links: &mut u32,
) -> Result<Option<T>, Dead> {
    let mut leaf = None;
    for component in path.components() {
        if leaf.is_some() {
            return Err(Dead::NotAFolder);
        }
        match component {
            Component::RootDir if here.is_absolute() => *here = "/".into(),
            Component::ParentDir if here.pop() || here.is_absolute() => {}
            Component::CurDir => {}
            Component::Normal(name) => {
                here.push(name);
                leaf = match entry_at(here).ok_or_else(|| Dead::Missing(here.clone()))? {
                    Entry::Folder => None,
                    Entry::Leaf(leaf) => Some(leaf),
                    Entry::Link(_) if *links == LINK_LIMIT => return Err(Dead::Loop),
                    Entry::Link(target) => {
                        *links += 1;
                        here.pop();
                        step(here, &target, entry_at, links)?
                    }
                };
            }
            _ => return Err(Dead::Outside),
        }
    }
    Ok(leaf)
}
