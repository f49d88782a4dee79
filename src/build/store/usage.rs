//! How much the store holds, and making it hold less.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use serde::Serialize;

use crate::sys::scratch::Lock;
use crate::sys::store::{Area, Store};
use crate::sys::{Result, files, paths, walk};

pub const AREAS: [Area; 6] = [
    Area::Installed,
    Area::Builds,
    Area::Downloads,
    Area::Checkouts,
    Area::Repositories,
    Area::Records,
];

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
fn size(path: &Path) -> u64 {
    let of = |path: &Path| match path.symlink_metadata() {
        Ok(found) if found.is_file() => found.len() / found.nlink().max(1),
        _ => 0,
    };
    let below = walk::walk(path).unwrap_or_default();
    of(path) + below.par_iter().map(|(inner, _)| of(&path.join(inner))).sum::<u64>()
}

/// Everything that can be removed by itself, the most recently used first.
pub fn items(store: &Store) -> Vec<Item> {
    let all = AREAS.iter().flat_map(|area| {
        files::list(&store.area(*area)).into_iter().map(|path| (area.name(), path))
    });
    let mut dated: Vec<(SystemTime, Item)> = all
        .filter_map(|(area, path)| {
            let used = path.symlink_metadata().ok()?.modified().ok()?;
            let idle_seconds = used.elapsed().unwrap_or_default().as_secs();
            Some((
                used,
                Item {
                    area,
                    name: paths::name(&path).into(),
                    bytes: size(&path),
                    idle_seconds,
                    path,
                },
            ))
        })
        .collect();
    dated.sort_by_key(|(used, _)| std::cmp::Reverse(*used));
    dated.into_iter().map(|(_, item)| item).collect()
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
    if !store.area(Area::Locks).exists() {
        return Ok(Vec::new());
    }
    let _alone = (!dry_run)
        .then(|| Lock::exclusive(&store.area(Area::Locks).join("store"), on_wait))
        .transpose()?;
    let mut total = 0;
    let mut doomed = items(store);
    doomed.retain(|item| {
        total += item.bytes;
        total > limits.bytes || item.idle_seconds >= limits.idle.as_secs()
    });
    if !dry_run {
        // Pruning is how a full disk is freed, so it must need no new folder.
        let bin = store.area(Area::Scratch);
        for item in &doomed {
            files::remove(&bin)?;
            fs_err::rename(&item.path, &bin)?;
        }
        files::remove(&bin)?;
        let locks = files::list(&store.area(Area::Locks));
        locks
            .iter()
            .filter(|lock| !lock.ends_with("store"))
            .try_for_each(|lock| files::remove(lock))?;
    }
    Ok(doomed)
}
