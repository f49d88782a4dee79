//! A number for each path, since thousands of jobs name the same files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::sys::paths;

pub type Id = u32;

#[derive(Default)]
pub struct Names {
    paths: Vec<Name>,
    ids: HashMap<OsString, Id>,
}

#[derive(Serialize, Deserialize)]
struct Name(#[serde(with = "paths::as_text")] PathBuf);

impl Names {
    pub fn id(&mut self, path: &Path) -> Id {
        self.find(path).unwrap_or_else(|| {
            let id = self.paths.len() as Id;
            self.paths.push(Name(path.into()));
            self.ids.insert(path.into(), id);
            id
        })
    }

    pub fn find(&self, path: &Path) -> Option<Id> {
        self.ids.get(path.as_os_str()).copied()
    }

    pub fn path(&self, id: Id) -> &Path {
        self.paths.get(id as usize).map_or(Path::new(""), |name| &name.0)
    }

    pub fn all(&self) -> impl Iterator<Item = (Id, &Path)> {
        (0..).zip(self.paths.iter().map(|name| name.0.as_path()))
    }
}

impl Serialize for Names {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.paths.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let paths = Vec::<Name>::deserialize(from)?;
        Ok(Self { ids: paths.iter().map(|name| name.0.clone().into()).zip(0..).collect(), paths })
    }
}

/// A sorted list, which is the most compact set to store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ids(Vec<Id>);

impl Ids {
    pub fn has(&self, id: Id) -> bool {
        self.0.binary_search(&id).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = Id> {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn retain(&mut self, keep: impl Fn(Id) -> bool) {
        self.0.retain(|id| keep(*id));
    }

    pub fn add(&mut self, other: &Self) {
        *self = self.iter().chain(other.iter()).collect();
    }
}

impl FromIterator<Id> for Ids {
    fn from_iter<T: IntoIterator<Item = Id>>(ids: T) -> Self {
        let mut ids: Vec<Id> = ids.into_iter().collect();
        ids.sort_unstable();
        ids.dedup();
        Self(ids)
    }
}
