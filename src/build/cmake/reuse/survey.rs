//! Comparing the files that a build has made with what is on disk now.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::history::{self, BUILD, History, Stamp};
use super::job::Change;
use super::mirror;
use super::names::Id;
use crate::format::listing::Content;
use crate::sys::{Result, files, order, parallel, walk};

const BILLION: i64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Usual,
    /// The folder has just been configured afresh, and the old outputs moved into it.
    Reconfigured,
}

fn stamp(found: &Metadata) -> Stamp {
    let time = |seconds: i64, rest: i64| seconds.wrapping_mul(BILLION).wrapping_add(rest);
    let written = time(found.mtime(), found.mtime_nsec());
    ((found.ino(), found.len(), written), time(found.ctime(), found.ctime_nsec()))
}

/// Every path of the build folder, apart from the needs in it.
pub fn list(root: &Path) -> Result<Vec<PathBuf>> {
    let all = files::optional(walk::walk(&root.join(BUILD)))?.unwrap_or_default();
    let all = all.into_iter().map(|(path, _)| Path::new(BUILD).join(path));
    Ok(all.filter(|path| history::is_in_build(path)).collect())
}

/// Ninja runs CMake again unless these are newer than all that CMake read.
fn is_generated_graph(path: &Path) -> bool {
    ["build.ninja", "cmake_install.cmake", "CTestTestfile.cmake"]
        .iter()
        .any(|name| path.ends_with(name))
}

fn examine(
    disk: &Path,
    old: Option<&(Content, Stamp)>,
    moment: Moment,
) -> Option<(Content, Stamp)> {
    let now = stamp(&disk.symlink_metadata().ok()?);
    let is_renewed = moment == Moment::Reconfigured;
    // Moving a file changes its change time, and nothing else.
    if let Some((content, _)) = old.filter(|(_, was)| *was == now || (is_renewed && was.0 == now.0))
    {
        return Some((content.clone(), now));
    }
    let content = Content::read(disk).ok()?;
    match old {
        // A header that configure wrote again must not make Ninja compile its readers again.
        Some((was, ((.., time), _)))
            if is_renewed && *was == content && !is_generated_graph(disk) =>
        {
            let time =
                Timespec { tv_sec: time.div_euclid(BILLION), tv_nsec: time.rem_euclid(BILLION) };
            let times = Timestamps { last_access: time, last_modification: time };
            _ = rustix::fs::utimensat(CWD, disk, &times, AtFlags::SYMLINK_NOFOLLOW);
            Some((content, stamp(&disk.symlink_metadata().ok()?)))
        }
        _ => Some((content, now)),
    }
}

/// Makes `paths` the files of `history.made`, where they exist. Returns how those have changed.
pub fn update(
    history: &mut History,
    root: &Path,
    paths: Vec<Id>,
    moment: Moment,
) -> Vec<(Id, Change)> {
    let one = |id: Id| {
        Some((id, examine(&root.join(history.names.path(id)), history.made.get(&id), moment)?))
    };
    let found = parallel::compute(&Vec::from_iter(paths), |id| one(*id));
    let mut old =
        std::mem::replace(&mut history.made, order::inserted(found.into_iter().flatten()));
    let mut changed = Vec::new();
    for (id, (content, _)) in &history.made {
        let was = old.remove(id).map(|(content, _)| content);
        changed.extend(mirror::compare(was.as_ref(), Some(content)).map(|change| (*id, change)));
    }
    changed.extend(old.into_keys().map(|id| (id, Change::Presence)));
    changed
}
