//! One component: from the store, from the remote cache, or made.

use std::path::{Path, PathBuf};
use std::time::Instant;

use foldhash::HashMap;

use super::outcome::{Checked, Outcome, Status};
use super::{Context, install, key};
use crate::build::cmake::{self, Build, Commands, INSTALL_PREFIX, Workspace};
use crate::build::prefix::{self, Part};
use crate::build::recipe::{Kind, Project, Recipe};
use crate::build::source::{self, Pinned, SourceFiles};
use crate::build::store::{Inputs, Installed, Reason, Remote};
use crate::format::digest::Digest;
use crate::format::fetch::Network;
use crate::format::listing::{self, Origin};
use crate::format::setting::Name;
use crate::inspect::fix::Settings;
use crate::model::elf::Soname;
use crate::model::tree::is_named_like_a_library;
use crate::sys::progress::{Event, Phase};
use crate::sys::{Error, Result, paths};

pub type Needs<'a> = [(&'a Name, &'a Installed)];

/// A component whose sources or packages are known by their hashes.
pub struct Component<'a> {
    context: &'a Context<'a>,
    recipe: &'a Recipe,
    pub workspace: Workspace,
    sources: Vec<(&'a Name, SourceFiles)>,
    packages: Vec<Pinned<'a>>,
}

pub struct Finished {
    pub installed: Installed,
    pub origins: Vec<Origin>,
}

impl<'a> Component<'a> {
    pub fn resolve(context: &'a Context<'a>, recipe: &'a Recipe) -> Result<Self> {
        let workspace = Workspace::of(&context.request.store, &context.request.stack, &recipe.name);
        let (sources, packages) = match &recipe.kind {
            Kind::Cmake(_) => (context.sources(recipe)?, Vec::new()),
            Kind::Prebuilt(_) => {
                (Vec::new(), source::pin_all(&context.fetcher(), &context.request.stack, recipe)?)
            }
        };
        Ok(Self { context, recipe, workspace, sources, packages })
    }

    pub fn inputs(&self, needs: &Needs<'_>) -> Inputs {
        match self.recipe.project() {
            Some(project) => {
                key::of_project(self.context, self.recipe, project, &self.sources, needs)
            }
            None => key::of_packages(&self.context.request.stack, self.recipe, &self.packages),
        }
    }

    /// The store's entry, or why there is none.
    pub fn find(&self, inputs: &Inputs) -> Result<Installed, Vec<Reason>> {
        match self.context.request.store.find(&self.recipe.name, inputs.key()) {
            Ok(Some(installed)) => Ok(installed),
            Ok(None) => Err(self.reasons(inputs)),
            Err(error) => Err(vec![Reason::Damaged { cause: error.to_string() }]),
        }
    }

    pub fn reasons(&self, inputs: &Inputs) -> Vec<Reason> {
        key::reasons(self.context, &self.workspace, inputs, &self.sources)
    }

    pub fn obtain(&self, needs: &Needs<'_>, outcome: &mut Outcome) -> Result<Finished> {
        let (inputs, started, subject) =
            (self.inputs(needs), Instant::now(), self.recipe.name.as_str());
        outcome.key = Some(inputs.key());
        outcome.status = Status::Cached;
        let (installed, how) = match self.find(&inputs) {
            Ok(installed) => (installed, "cached".to_owned()),
            Err(reasons) => {
                reasons.iter().for_each(|reason| tracing::debug!("{subject}: {reason}"));
                outcome.reasons = reasons;
                let (installed, how) = self.supply(inputs.key(), needs, outcome)?;
                (installed, format!("{how} in {:.1} s", started.elapsed().as_secs_f64()))
            }
        };
        install::check_provides(self.recipe, &installed)?;
        key::remember(self.context, &self.workspace, &inputs);
        (self.context.progress)(Event::Done { subject, result: Some(&how) });
        Ok(Finished { origins: self.origins(&installed), installed })
    }

    fn supply(
        &self,
        key: Digest,
        needs: &Needs<'_>,
        outcome: &mut Outcome,
    ) -> Result<(Installed, &'static str)> {
        let (store, name) = (&self.context.request.store, &self.recipe.name);
        let _lock = store.lock(&key.short(), || self.announce(Phase::WaitingForBuild))?;
        if let Ok(Some(installed)) = store.find(name, key) {
            return Ok((installed, "made by another build"));
        }
        if let [damage @ Reason::Damaged { .. }] = &outcome.reasons[..] {
            (self.context.progress)(Event::Warning(&format!("{name}: {damage}")));
        }
        let fetched = self.ask_remote(|remote| remote.fetch(store, name, key));
        if let Some(Some(installed)) = fetched {
            return Ok((installed, "fetched from the remote cache"));
        }
        outcome.status = Status::Built;
        outcome.logs =
            self.recipe.project().map(|_| self.workspace.logs().to_string_lossy().into());
        let installed = self.make(key, needs)?;
        if fetched.is_none() {
            self.offer(&installed, true);
        }
        Ok((installed, if self.recipe.project().is_some() { "built" } else { "unpacked" }))
    }

    /// Gives the remote cache this entry, if it lacks it or `replace` is on.
    pub fn offer(&self, installed: &Installed, replace: bool) {
        self.ask_remote(|remote| {
            remote.offer(&self.context.request.store, &self.recipe.name, installed, replace)
        });
    }

    /// `None` if there is no remote cache, or it failed: that costs only a warning.
    fn ask_remote<T>(&self, request: impl FnOnce(&Remote) -> Result<T>) -> Option<T> {
        let is_online = self.context.request.network == Network::Online;
        let remote = self
            .context
            .request
            .remote
            .as_ref()
            .filter(|remote| is_online || !remote.needs_network())?;
        let warn = |error: &Error| {
            (self.context.progress)(Event::Warning(&format!(
                "{}: remote cache: {error}",
                self.recipe.name
            )))
        };
        request(remote).inspect_err(warn).ok()
    }

    fn make(&self, key: Digest, needs: &Needs<'_>) -> Result<Installed> {
        let (store, stack) = (&self.context.request.store, &self.context.request.stack);
        let scratch = store.scratch()?;
        let tree = scratch.join("tree");
        let mut settings = Settings {
            rpath: stack.rpath,
            policy: stack.policy.clone(),
            others: Some(library_folders(needs)),
            ..Settings::default()
        };
        settings.policy.exceptions.extend(self.recipe.exceptions.iter().cloned());
        let mut origins = Vec::new();
        if let Some(project) = self.recipe.project() {
            self.build(project, needs)?.install(&tree)?;
            settings.old_roots = vec![
                self.workspace.destination().join(&INSTALL_PREFIX[1..]),
                INSTALL_PREFIX.into(),
                self.workspace.needs(),
            ];
            settings.renamed = vec![(
                self.workspace.root.clone(),
                Path::new("/stage").join(self.recipe.name.as_str()),
            )];
        } else {
            (origins, settings.old_roots) = install::unpack(
                &self.context.fetcher(),
                &self.packages,
                self.recipe,
                &stack.policy,
                &scratch,
                &tree,
            )?;
            source::patch_tree(&tree, &self.recipe.patches)?;
        }
        install::settle(self.recipe, &tree, &settings, &|| self.context.patchelf.get())?;
        store.insert(&self.recipe.name, key, &tree, listing::describe(&tree)?, origins)
    }

    fn build<'b>(&'b self, project: &'b Project, needs: &'b Needs<'b>) -> Result<Build<'b>> {
        let (context, request) = (self.context, self.context.request);
        let part = |(name, installed): &(&'b Name, &'b Installed)| Part {
            name: name.as_str(),
            root: &installed.tree,
            files: installed.files.iter().collect(),
        };
        Ok(Build {
            recipe: self.recipe,
            project,
            commands: commands(context, self.recipe, project)?,
            toolchain: context.toolchain(),
            toolchain_digest: Digest::of_value(&context.toolchain_identity()),
            sources: &self.sources,
            needs: prefix::merge(&needs.iter().map(part).collect::<Vec<_>>())?,
            store: &request.store,
            budget: &context.budget,
            bundle: request.bundles.join(self.recipe.name.as_str()),
            progress: context.progress,
        })
    }

    /// Sources are described afresh on each run: two commits may hold the same files.
    fn origins(&self, installed: &Installed) -> Vec<Origin> {
        let of_source = |(name, index): &(&Name, SourceFiles)| {
            let checkout = self.context.checkout(name).ok()?;
            let name = checkout.address.clone().unwrap_or_else(|| name.to_string());
            let origin = Origin::new(checkout.kind, name, index.digest);
            Some(Origin { commit: checkout.commit.clone(), ..origin })
        };
        installed.origins.iter().cloned().chain(self.sources.iter().filter_map(of_source)).collect()
    }

    fn announce(&self, doing: Phase<'_>) {
        (self.context.progress)(Event::Phase { subject: self.recipe.name.as_str(), doing });
    }
}

pub fn commands(context: &Context<'_>, recipe: &Recipe, project: &Project) -> Result<Commands> {
    let request = context.request;
    let workspace = Workspace::of(&request.store, &request.stack, &recipe.name);
    Commands::new(
        &request.stack,
        recipe,
        project,
        context.toolchain(),
        &workspace,
        request.launcher.as_ref(),
    )
}

/// The folder of each library of `needs`; `lib` wins.
fn library_folders(needs: &Needs<'_>) -> HashMap<Soname, PathBuf> {
    let all = needs.iter().flat_map(|(_, installed)| &installed.files).map(|entry| &entry.path);
    let mut libraries: Vec<&PathBuf> = all.filter(|path| is_named_like_a_library(path)).collect();
    libraries.sort_by_key(|path| paths::parent(path) == Path::new("lib"));
    libraries.into_iter().map(|path| (Soname::of_file(path), paths::parent(path).into())).collect()
}

/// Runs the tests of the component `name`. `finished` is in the order of the context's recipes.
pub fn check(context: &Context<'_>, name: &Name, finished: &[Finished]) -> Checked {
    let run = |recipe: &Recipe, project: &Project| {
        let needs: Vec<_> = context
            .needs_of(recipe)
            .into_iter()
            .map(|at| (&context.recipes[at].name, &finished[at].installed))
            .collect();
        Component::resolve(context, recipe)?.build(project, &needs)?.check()
    };
    let found = context
        .recipes
        .iter()
        .find(|recipe| recipe.name == *name)
        .and_then(|recipe| Some((recipe, recipe.project()?)));
    let result = found.map_or(Err(cmake::cancelled()), |(recipe, project)| run(recipe, project));
    (context.progress)(Event::Done { subject: name.as_str(), result: None });
    Checked { name: name.clone(), result }
}
