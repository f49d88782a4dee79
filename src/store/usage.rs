//! How much the store holds, and pruning it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use serde::Serialize;

use super::folders::LAYOUT;
use super::folders::{Area, Store};
use crate::sys::scratch::Lock;
use crate::sys::{Result, files, mounts, paths, walk};

pub const AREAS: [Area; 7] = [
    Area::Installed,
    Area::Builds,
    Area::Ccache,
    Area::Downloads,
    Area::Checkouts,
    Area::Repositories,
    Area::Records,
];

pub const REMOTE: &str = "remote cache";

#[derive(Debug, Serialize)]
pub struct Item {
    pub area: &'static str,
    pub name: String,
    pub bytes: u64,
    pub idle_seconds: u64,
    #[serde(skip)]
    path: PathBuf,
}

/// A file with several names counts a share under each.
fn size(path: &Path) -> Result<u64> {
    // A running build may remove what was just listed.
    let of = |path: &Path| match path.symlink_metadata() {
        Ok(found) if found.is_file() => found.len() / found.nlink().max(1),
        _ => 0,
    };
    let below = files::optional(walk::walk(path))?.unwrap_or_default();
    Ok(of(path) + below.par_iter().map(|(inner, _)| of(&path.join(inner))).sum::<u64>())
}

/// Each name that stage gives in the store has a hash in it, or marks unfinished work.
fn is_named_by_stage(path: &Path) -> bool {
    let is_hash = |part: &str| {
        matches!(part.len(), 16 | 40 | 64) && part.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let name = paths::name(path);
    name.starts_with(files::UNFINISHED) || name.split(['-', '.']).any(is_hash)
}

/// The entries of an area that stage made.
fn entries(store: &Store, area: Area) -> Result<Vec<PathBuf>> {
    let all = files::list(&store.area(area))?;
    Ok(all.into_iter().filter(|path| is_named_by_stage(path)).collect())
}

/// Everything that can be removed by itself, the most recently used first.
pub fn items(store: &Store) -> Result<Vec<Item>> {
    let mut all = Vec::new();
    for area in AREAS {
        all.extend(entries(store, area)?.into_iter().map(|path| (area.name(), path)));
    }
    newest_first(all)
}

/// What the folder holds as a remote cache. `prune` leaves that alone.
pub fn remote_items(store: &Store) -> Result<Vec<Item>> {
    let all = files::list(&store.root.join(LAYOUT))?.into_iter();
    let archives = all.filter(|path| paths::name(path).ends_with(".tar.zst"));
    newest_first(archives.map(|path| (REMOTE, path)).collect())
}

fn newest_first(all: Vec<(&'static str, PathBuf)>) -> Result<Vec<Item>> {
    let mut dated: Vec<(SystemTime, Item)> = Vec::new();
    for (area, path) in all {
        let Some(found) = files::optional(fs_err::symlink_metadata(&path))? else { continue };
        let used = found.modified()?;
        let idle_seconds = used.elapsed().unwrap_or_default().as_secs();
        let (name, bytes) = (paths::name(&path).into(), size(&path)?);
        dated.push((used, Item { area, name, bytes, idle_seconds, path }));
    }
    dated.sort_by_key(|(used, _)| std::cmp::Reverse(*used));
    Ok(dated.into_iter().map(|(_, item)| item).collect())
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub idle: Duration,
    pub bytes: u64,
}

/// Removes what has been idle too long, then the least recently used until the rest fits.
pub fn prune(
    store: &Store,
    limits: Limits,
    dry_run: bool,
    on_wait: impl FnOnce(),
) -> Result<Vec<Item>> {
    if !fs_err::exists(store.area(Area::Locks))? {
        return Ok(Vec::new());
    }
    let _alone = (!dry_run)
        .then(|| Lock::exclusive(&store.area(Area::Locks).join("store"), on_wait))
        .transpose()?;
    let mut total = 0;
    let mut doomed = items(store)?;
    doomed.retain(|item| {
        total += item.bytes;
        total > limits.bytes || item.idle_seconds >= limits.idle.as_secs()
    });
    doomed.retain(|item| !contains_mount(&item.path));
    if !dry_run {
        for Item { path, .. } in &doomed {
            // Pruning is how a full disk is freed, so it must need no new folder.
            let bin = format!("{}pruned-{}", files::UNFINISHED, paths::name(path));
            files::discard(path, &path.with_file_name(bin))?;
        }
        let leftovers =
            entries(store, Area::Scratch)?.into_iter().chain(entries(store, Area::Locks)?);
        leftovers.filter(|path| !contains_mount(path)).try_for_each(|path| files::remove(&path))?;
    }
    Ok(doomed)
}

fn contains_mount(path: &Path) -> bool {
    let point = path.is_dir().then(|| mounts::first_within(&path.canonicalize().ok()?)).flatten();
    point.inspect(|point| tracing::debug!("keeping the mount {}", paths::show(point))).is_some()
}
