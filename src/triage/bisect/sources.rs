//! The sources of some components: their commits in the two trees, and moving them to another.

use std::path::Path;

use crate::build::pipeline::Request;
use crate::build::recipe::{Project, Stack};
use crate::fetch::git::folder::commit_of;
use crate::fetch::git::history::{History, Workplace};
use crate::fetch::lock::Commit;
use crate::fetch::{Fetcher, Location, LockFile, public_name};
use crate::format::listing::Origin;
use crate::format::setting::Name;
use crate::model::manifest::Manifest;
use crate::sys::progress::{self, Phase, Progress};
use crate::sys::{Error, Result};

/// What the manifests say of one source.
pub struct Recorded {
    pub name: Name,
    /// The component that reads it.
    pub reader: Name,
    /// `None` unless the good tree was built from another commit, with other files.
    pub good: Option<String>,
    pub bad: String,
    pub is_dirty: bool,
    /// For the good tree and the bad one: it has uncommitted edits, and the other has other files.
    pub has_own_edits: [bool; 2],
}

pub struct Source {
    pub recorded: Recorded,
    repository: Repository,
}

enum Repository {
    /// The build fetches each commit as it would any. Only a range needs a history.
    Remote(Option<History>),
    Checkout(Workplace),
}

/// The sources with a commit that `components` are built from, and then those of what they need.
pub fn recorded(stack: &Stack, components: &[Name], manifests: [&Manifest; 2]) -> Vec<Recorded> {
    let mut readers = Vec::from_iter(stack.with_needs(components));
    readers.reverse();
    let position = |name: &Name| components.iter().position(|own| own == name);
    readers.sort_by_key(|recipe| position(&recipe.name).unwrap_or(usize::MAX));
    let mut all: Vec<Recorded> = Vec::new();
    for (recipe, project) in readers.into_iter().filter_map(|own| Some((own, own.project()?))) {
        for name in project.reads.keys() {
            let [good, bad] = manifests.map(|own| origin(own, stack, &recipe.name, project, name));
            let Some((bad, commit)) = bad.and_then(|bad| Some((bad, commit(bad)?))) else {
                continue;
            };
            let earlier = good.filter(|good| good.sha256 != bad.sha256).and_then(self::commit);
            let differs = good.is_none_or(|good| good.sha256 != bad.sha256);
            let dirty = [good.is_some_and(|good| good.dirty), bad.dirty];
            let new = Recorded {
                name: name.clone(),
                reader: recipe.name.clone(),
                good: earlier.filter(|earlier| *earlier != commit),
                bad: commit,
                is_dirty: dirty.contains(&true),
                has_own_edits: dirty.map(|is_dirty| is_dirty && differs),
            };
            match all.iter_mut().find(|known| known.name == *name) {
                Some(known) => {
                    let edits =
                        [0, 1].map(|end| known.has_own_edits[end] || new.has_own_edits[end]);
                    if known.good.is_none() && new.good.is_some() {
                        *known = new;
                    }
                    known.has_own_edits = edits;
                }
                None => all.push(new),
            }
        }
    }
    all
}

/// A manifest is the user's input, and this goes to git.
fn commit(origin: &Origin) -> Option<String> {
    Some(Commit::try_from(origin.commit.clone()?).ok()?.0)
}

/// A manifest names a source by its address, or a checkout by the name that it had in the stack.
fn origin<'a>(
    manifest: &'a Manifest,
    stack: &Stack,
    component: &Name,
    project: &Project,
    source: &Name,
) -> Option<&'a Origin> {
    let is_of = |origin: &Origin, source: &Name| match &stack.sources[source] {
        Location::Git { url, .. } if origin.name == public_name(url) => true,
        _ => origin.name == source.as_str(),
    };
    let built = manifest.components.iter().find(|own| own.name == component.as_str())?;
    let is_unclaimed = |origin: &&Origin| {
        *source == project.source && !project.reads.keys().any(|other| is_of(origin, other))
    };
    let origins = || built.origins.iter();
    origins().find(|origin| is_of(origin, source)).or_else(|| origins().find(is_unclaimed))
}

impl Source {
    /// `None` if it has no range and can stay as the stack has it. `folder` is for its repository.
    pub fn open(
        request: &Request,
        recorded: Recorded,
        folder: &Path,
        progress: Progress<'_>,
    ) -> Result<Option<Self>> {
        let (name, root) = (&recorded.name, folder.join(recorded.name.as_str()));
        let commits = Vec::from_iter(recorded.good.iter().chain([&recorded.bad]).map(|own| &**own));
        let has_range = recorded.good.is_some();
        let repository = match &request.stack.sources[name] {
            Location::Git { url, .. } => {
                let lock = &LockFile::new(Default::default(), false);
                let fetcher =
                    Fetcher { store: &request.store, lock, network: request.network, progress };
                let copy = || History::of_remote(&fetcher, url, &commits, root);
                let fetch = || progress::during(progress, name.as_str(), Phase::Fetching, copy);
                Repository::Remote(has_range.then(fetch).transpose()?)
            }
            Location::Folder(folder)
                if has_range
                    || !(recorded.is_dirty
                        || commit_of(folder)?.as_ref() == Some(&recorded.bad)) =>
            {
                Repository::Checkout(Workplace::new(folder, &commits, root, request.network)?)
            }
            _ if has_range => {
                let error = Error::new(format!("in this stack, {name} is not a git repository"));
                return Err(error.help(format!("name its checkout with --source {name}=PATH")));
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { recorded, repository }))
    }

    /// Its history, with the good and the bad commit, if the trees differ in it.
    pub fn range(&self) -> Option<(&History, [&str; 2])> {
        let history = match &self.repository {
            Repository::Remote(history) => history.as_ref()?,
            Repository::Checkout(workplace) => &workplace.history,
        };
        Some((history, [self.recorded.good.as_ref()?, &self.recorded.bad]))
    }

    /// Has `stack` build it at `commit`. Returns whether that commit has the source's folder.
    pub fn move_to(&self, commit: &str, stack: &mut Stack) -> Result<bool> {
        let name = &self.recorded.name;
        match &self.repository {
            Repository::Remote(_) => stack.use_revision(name.as_str(), commit).map(|()| true),
            Repository::Checkout(workplace) => {
                let folder = workplace.check_out(commit)?;
                let is_there = folder.is_dir();
                stack.sources.insert(name.clone(), Location::Folder(folder));
                Ok(is_there)
            }
        }
    }
}
