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
pub trait Step {
    fn folder() -> Self;
    fn is_folder(&self) -> bool;
    fn link_target(&self) -> Option<&Path>;
}

/// Walks `path` from the folder `start`, which has no link in it. `..` leaves the real folder.
pub fn follow<N: Step>(
    start: &Path,
    path: &Path,
    node_at: impl Fn(&Path) -> Option<N>,
) -> Result<(PathBuf, N), Dead> {
    let mut here = PathBuf::with_capacity(start.as_os_str().len() + path.as_os_str().len() + 32);
    here.push(start);
    let node = step(&mut here, path, &node_at, &mut 0)?;
    Ok((here, node))
}

fn step<N: Step>(
    here: &mut PathBuf,
    path: &Path,
    node_at: &impl Fn(&Path) -> Option<N>,
    links: &mut u32,
) -> Result<N, Dead> {
    let mut node = N::folder();
    for component in path.components() {
        if !node.is_folder() {
            return Err(Dead::NotAFolder);
        }
        match component {
            Component::RootDir if here.is_absolute() => *here = "/".into(),
            Component::ParentDir if here.pop() || here.is_absolute() => {}
            Component::CurDir => {}
            Component::Normal(name) => {
                here.push(name);
                node = node_at(here).ok_or_else(|| Dead::Missing(here.clone()))?;
                if let Some(target) = node.link_target() {
                    *links += 1;
                    if *links > LINK_LIMIT {
                        return Err(Dead::Loop);
                    }
                    here.pop();
                    node = step(here, target, node_at, links)?;
                }
            }
            _ => return Err(Dead::Outside),
        }
    }
    Ok(node)
}
