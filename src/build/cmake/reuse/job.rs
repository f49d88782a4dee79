//! One command that Ninja runs, with the files that it and its children used.

use std::ffi::OsString;
use std::path::Path;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::names::{Id, Ids, Names};
use crate::format::digest::Digest;
use crate::sys::paths;

/// Stands for a job from one build to the next.
pub fn key(folder: &Path, command: &[u8]) -> Digest {
    Digest::of([paths::bytes(folder), command].join(&0))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    /// Where its Ninja runs.
    pub folder: Id,
    /// For a job of a sub-build, the job that started its Ninja.
    pub parent: Option<Digest>,
    /// Files that it read, folders that it listed, and links that it followed.
    pub reads: Ids,
    /// Paths of which it learned only whether they exist.
    pub looks: Ids,
    pub outputs: Ids,
    /// It went through a compiler launcher, so `reads` has only what the compiler declared.
    pub is_partial: bool,
    pub state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Current,
    /// Its outputs may not be those of a clean build, because of this path.
    Stale(Id),
    /// Its outputs were removed because of this path, and it has not run since.
    Reset(Id),
    Failed,
}

/// A job as one round of Ninja ran it.
#[derive(Debug)]
pub struct Run {
    pub key: Digest,
    pub job: Job,
    /// The outputs that it wrote into without emptying them.
    pub updated: Ids,
    /// The numbers of its first and last system calls in the round.
    pub began: u64,
    pub ended: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Bytes,
    /// It came or went, or has another type or mode.
    Presence,
    /// It is a link now, so paths below it may exist.
    NewLink,
}

/// Paths that have changed, in the form in which jobs are compared with them.
#[derive(Default)]
pub struct Changes {
    /// Each path, with the changed path that is the reason.
    for_readers: HashMap<Id, Id>,
    for_lookers: HashMap<Id, Id>,
    /// A new file may hide a header of the same name from a job whose searches were not seen.
    new_names: HashMap<OsString, Id>,
    /// A part of a compiler, which no dependency file names.
    tool: Option<Id>,
}

impl Changes {
    pub fn new(
        names: &mut Names,
        changed: &[(Id, Change)],
        is_tool: impl Fn(Id, &Path) -> bool,
    ) -> Self {
        let mut this = Self::default();
        let mut links = HashMap::default();
        for &(id, change) in changed {
            let path = names.path(id).to_owned();
            this.for_readers.insert(id, id);
            this.tool = this.tool.or(is_tool(id, &path).then_some(id));
            if change != Change::Bytes {
                this.for_lookers.insert(id, id);
                this.for_readers.entry(names.id(paths::parent(&path))).or_insert(id);
                this.new_names.insert(path.file_name().unwrap_or_default().into(), id);
            }
            if change == Change::NewLink {
                links.insert(path.into_os_string(), id);
            }
        }
        for (id, path) in names.all().take_while(|_| !links.is_empty()) {
            let link = path.ancestors().find_map(|above| links.get(above.as_os_str()));
            this.for_lookers.extend(link.map(|link| (id, *link)));
        }
        this
    }

    pub fn has(&self, id: Id) -> bool {
        self.for_readers.get(&id) == Some(&id)
    }

    /// A changed path that `job` depends on.
    pub fn reaching(&self, job: &Job, names: &Names) -> Option<Id> {
        if self.for_readers.is_empty() {
            return None;
        }
        let reads = job.reads.iter().filter_map(|id| self.for_readers.get(&id));
        let looks = job.looks.iter().filter_map(|id| self.for_lookers.get(&id));
        let hidden =
            job.reads.iter().filter_map(|id| self.new_names.get(names.path(id).file_name()?));
        let unseen =
            self.tool.iter().chain(hidden).take(if job.is_partial { usize::MAX } else { 0 });
        reads.chain(looks).chain(unseen).copied().find(|cause| !job.outputs.has(*cause))
    }
}
