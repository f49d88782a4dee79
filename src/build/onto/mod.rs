//! `build --onto`: an existing ROCm stands in for the components that are not built.

mod import;
mod listing;

use std::path::{Path, PathBuf};

use crate::build::prefix::Part;
use crate::build::recipe::{Recipe, Stack};
use crate::format::digest::Digest;
use crate::format::listing::Entry;
use crate::format::pattern::Pattern;
use crate::format::prose::some_of;
use crate::format::setting::Name;
use crate::inspect::fix::Patchelf;
use crate::model::input::{Form, Input};
use crate::model::manifest::{self, Component, Manifest, Policy};
use crate::model::rocm::{FACTS, RELEASE_FILE};
use crate::report::{Finding, RuleId, Severity};
use crate::store::{Installed, Store};
use crate::sys::paths::{self, show};
use crate::sys::progress::{self, Event, Phase, Progress};
use crate::sys::scratch::Lock;
use crate::sys::{Error, Result, files, grouped};
use import::Piece;
use listing::Listing;

/// The component that holds a tree with no manifest.
pub const FOREIGN: &str = "base-tree";

/// The tree that is built onto.
pub struct Base {
    /// As the user named it.
    label: String,
    stored: Installed,
    /// Each entry with its component, without stage's own files.
    listing: Listing,
    components: Vec<Component>,
    policy: Policy,
    _in_use: Lock,
}

impl Base {
    pub fn open(
        store: &Store,
        named: &[PathBuf],
        patchelf: Patchelf<'_>,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let label = some_of(named.iter().map(show), 1);
        let in_use = store.enter(|| ())?;
        // Other archives are unpacked as packages are, and only if the store lacks them.
        let is_opened = |path: &&PathBuf| matches!(Form::of(path), Form::Image | Form::Wheel);
        let inputs = named.iter().filter(is_opened).map(|path| Input::open(path));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let root = |path: &PathBuf| {
            inputs.iter().find(|one| one.given == *path).map_or(path, |one| &one.root).clone()
        };
        let pieces = Piece::find_all(store, &Vec::from_iter(named.iter().map(root)))?;
        let (name, key) =
            (Name::try_from(FOREIGN.to_owned()).map_err(Error::new)?, import::key(&pieces));
        let _lock = store.lock(&key.short(), || ())?;
        let stored = match store.find(&name, key) {
            Ok(Some(stored)) => stored,
            _ => progress::during(progress, &label, Phase::Importing, || {
                import::import(store, &name, &pieces, patchelf)
            })?,
        };
        let manifest = Manifest::read(&stored.tree)?.unwrap_or_else(|| Manifest {
            components: vec![Component {
                name: FOREIGN.into(),
                version: release(&stored.tree),
                origins: stored.origins.clone(),
                ..Component::default()
            }],
            ..Manifest::default()
        });
        let is_edited = |entry: &Entry| {
            manifest.entry(&entry.path).is_some_and(|listed| listed.content != entry.content)
        };
        let edited = some_of(
            stored.files.iter().filter(|entry| is_edited(entry)).map(|entry| show(&entry.path)),
            3,
        );
        if !edited.is_empty() {
            progress(Event::Warning(&format!(
                "{label} was edited after it was built, so no component is credited with {edited}"
            )));
        }
        let owned = |entry: &Entry| {
            let listed = manifest.entry(&entry.path).filter(|_| !is_edited(entry));
            let unlisted = if manifest.files.is_empty() { FOREIGN } else { "" };
            listed.cloned().unwrap_or_else(|| Entry { component: unlisted.into(), ..entry.clone() })
        };
        let mut listing = Listing::new(stored.files.iter().map(owned));
        listing.remove(|entry| entry.path.starts_with(paths::parent(manifest::PATH.as_ref())));
        let Manifest { components, policy, .. } = manifest;
        Ok(Self { label, stored, listing, components, policy, _in_use: in_use })
    }

    /// It stands for the whole tree in the key of each component that is built onto it.
    pub fn digest(&self) -> Digest {
        let kept = self.listing.entries().map(|entry| paths::bytes(&entry.path));
        Digest::of(kept.chain([self.stored.content.as_ref()]).collect::<Vec<_>>().join(&0))
    }

    /// Without a manifest, only a recipe can tell which files belong to the version that it replaces.
    pub fn give_up(&mut self, owned: &[Pattern]) {
        self.listing.remove(|entry| entry.component == FOREIGN && Pattern::any(owned, &entry.path));
    }

    /// The store's copy.
    pub fn root(&self) -> &Path {
        &self.stored.tree
    }

    /// The prebuilt needs of `chosen` that this tree cannot stand in for. They serve the build
    /// alone, and stay out of the result.
    pub fn tools<'s>(
        &self,
        stack: &'s Stack,
        chosen: &[Name],
        progress: Progress<'_>,
    ) -> Vec<&'s Name> {
        let (view, mut tools) = (self.as_one_prefix(), Vec::new());
        let built = || stack.components.iter().filter(|recipe| chosen.contains(&recipe.name));
        let roots: Vec<Name> = built()
            .filter(|recipe| recipe.project().is_some())
            .flat_map(|recipe| recipe.needs.clone())
            .collect();
        let named: Vec<&Path> = built().flat_map(paths_in_needs).collect();
        for need in stack.with_needs(&roots).filter(|need| !chosen.contains(&need.name)) {
            let Some(absent) = self.lacks(&view, need, &named) else { continue };
            let lack = format!("{} lacks {absent} of {}", self.label, need.name);
            if need.project().is_none() {
                progress(Event::Note(&format!(
                    "{lack}, so the build uses the stack's packages for that"
                )));
                tools.push(&need.name);
            } else {
                progress(Event::Warning(&format!(
                    "{lack}\n  help: if the build fails for want of it, add {} to --only",
                    need.name
                )));
            }
        }
        tools
    }

    /// Something of `need` that a build may want and this tree does not have.
    fn lacks(&self, view: &Listing, need: &Recipe, named: &[&Path]) -> Option<String> {
        // A glob does not follow the links by which LLVM's own folder appears at the top.
        let tops = || llvm_folders().chain([Path::new("")]);
        let matches = |wanted: &Pattern, path: &Path| {
            tops().any(|top| path.strip_prefix(top).is_ok_and(|rest| wanted.matches(rest)))
        };
        let is_there = |wanted: &Pattern| {
            view.has(wanted.to_string().as_ref())
                || view.entries().any(|entry| matches(wanted, &entry.path))
        };
        let is_build_only = |path: &&&Path| Pattern::any(&need.build_only, path) && !view.has(path);
        let was_staged = self.components.iter().any(|own| own.name == need.name.as_str());
        (need.provides.iter().find(|wanted| !is_there(wanted)).map(Pattern::to_string))
            .or_else(|| named.iter().find(is_build_only).map(show))
            .or_else(|| {
                (was_staged && !need.build_only.is_empty()).then(|| "the build-only files".into())
            })
    }

    /// Recipes expect LLVM at the top of their needs, and AMD keeps it in a folder of its own.
    fn as_one_prefix(&self) -> Listing {
        let mut view = self.listing.clone();
        llvm_folders().for_each(|folder| view.link_missing(folder, Path::new("")));
        view
    }

    /// What `recipe` sees of this tree while it builds beside `needs`: none of its own old version.
    pub fn stand_in(&self, recipe: &Recipe, needs: &[Part<'_, '_>]) -> Vec<Entry> {
        let mut view = self.as_one_prefix();
        view.remove(|entry| entry.component == recipe.name.as_str());
        let provided: Vec<PathBuf> =
            recipe.provides.iter().map(|one| one.to_string().into()).collect();
        view.remove_versions_of(provided.iter().map(PathBuf::as_path));
        replace(view, needs)
    }

    /// What is left of this tree beside the components that were built.
    pub fn remainder(&self, built: &[Part<'_, '_>]) -> Vec<Entry> {
        replace(self.listing.clone(), built)
    }

    /// `entries` by component.
    pub fn parts<'list>(&self, entries: &'list [Entry]) -> Vec<Part<'_, 'list>> {
        let owned = grouped(entries.iter().map(|entry| (entry.component.as_str(), entry)));
        owned.into_iter().map(|(name, files)| Part { name, root: self.root(), files }).collect()
    }

    /// Puts this tree's other components, and what it is allowed, into the manifest of the built ones.
    pub fn complete(&self, manifest: &mut Manifest) {
        let mut added = std::mem::replace(&mut manifest.components, self.components.clone());
        for own in &mut manifest.components {
            if let Some(at) = added.iter().position(|new| new.name == own.name) {
                *own = added.remove(at);
            }
        }
        manifest.components.extend(added);

        let stated = std::mem::replace(&mut manifest.policy, self.policy.clone());
        let allowed = self.policy.allow_host.iter().chain(&stated.allow_host).flatten().cloned();
        let allowed = without_repeats(allowed.collect(), Pattern::to_string);
        manifest.policy.overlay(stated);
        manifest.policy.allow_host.iter_mut().for_each(|list| list.clone_from(&allowed));
        manifest.policy.exceptions =
            without_repeats(std::mem::take(&mut manifest.policy.exceptions), |one| {
                format!("{} {}", one.rule, one.path)
            });
    }

    /// An error that this tree has by itself is not the build's fault, and becomes a warning.
    /// One that decides which copy of a library is loaded stays: that is what the build must prove.
    pub fn excuse(&self, findings: &mut [Finding], own_findings: &[Finding]) {
        const LOADING: [RuleId; 2] = [RuleId::HostRocm, RuleId::Dlopen];
        for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Error) {
            let is_same = |own: &Finding| {
                (own.rule, &own.path, own.headline())
                    == (finding.rule, &finding.path, finding.headline())
            };
            if !LOADING.iter().any(|rule| finding.rule == (*rule).into())
                && own_findings.iter().any(is_same)
            {
                finding.severity = Severity::Warning;
                *finding =
                    finding.clone().detail(format!("{} has this fault by itself", self.label));
            }
        }
        findings.sort_by_key(|finding| finding.severity);
    }
}

fn llvm_folders() -> impl Iterator<Item = &'static Path> {
    FACTS.places.clang.iter().map(|bin| paths::parent(bin))
}

fn replace(mut listing: Listing, new: &[Part<'_, '_>]) -> Vec<Entry> {
    for part in new {
        listing.remove(|entry| entry.component == part.name);
        listing.make_room_for(&part.files);
    }
    listing.entries().cloned().collect()
}

fn release(tree: &Path) -> Option<String> {
    Some(files::read_text(&tree.join(RELEASE_FILE), 100).ok()?.trim().into())
}

/// The paths below `@NEEDS@` that a recipe names.
fn paths_in_needs(recipe: &Recipe) -> impl Iterator<Item = &Path> {
    let cmake = recipe.project().map(|project| &project.cmake);
    let values =
        cmake.into_iter().flat_map(|cmake| cmake.defines.values().chain(cmake.env.values()));
    let script = recipe.project().and_then(|project| project.script.as_ref());
    let texts = values.map(|value| &value.0).chain(script);
    let rests = texts.flat_map(|text| text.split("@NEEDS@/").skip(1));
    rests.filter_map(|rest| rest.split([' ', '\n', ';', ':', '"', '\'']).next()).map(Path::new)
}

fn without_repeats<T>(mut items: Vec<T>, identity: impl Fn(&T) -> String) -> Vec<T> {
    let mut seen = foldhash::HashSet::default();
    items.retain(|item| seen.insert(identity(item)));
    items
}
