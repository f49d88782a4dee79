//! One component of a run: what it is made from, and making it.

use super::context::Context;
use super::outcome::Checked;
use super::packages_of_files::PackagesOfFiles;
use super::{key, unpack};
use crate::build::builder::{self, Build, Commands, Isolation, Launcher, Surroundings, Workspace};
use crate::build::patch::Patch;
use crate::build::prefix::{self, Part};
use crate::build::reads;
use crate::build::recipe::{Kind, Project, Recipe};
use crate::build::source::{self, Pinned, SourceFiles};
use crate::format::digest::Digest;
use crate::format::listing::{self, Origin};
use crate::format::prose::some_of;
use crate::format::setting::Name;
use crate::model::manifest::{AppliedPatch, INSTALL_PREFIX};
use crate::store::{Describe, Facet, Folder, Inputs, Installed, Provenance, Question, Reason};
use crate::sys::progress::{Event, Phase};
use crate::sys::{Result, paths, process};

/// A component whose sources or packages are known by their hashes.
pub struct Component<'a> {
    pub context: &'a Context<'a>,
    pub recipe: &'a Recipe,
    pub workspace: Workspace,
    pub(super) sources: Vec<(&'a Name, SourceFiles)>,
    packages: Vec<Pinned<'a>>,
}

/// The repaired entries of what a component needs, directly or not.
pub type Needs<'a> = [(&'a Name, &'a Installed)];

/// A component that can go into the tree, with what the manifest says of it.
pub struct Ready {
    pub installed: Installed,
    pub origins: Vec<Origin>,
    pub patches: Vec<AppliedPatch>,
    pub is_incremental: bool,
}

impl<'a> Component<'a> {
    pub fn resolve(context: &'a Context<'a>, recipe: &'a Recipe) -> Result<Self> {
        let workspace = Workspace::of(&context.request.store, &context.request.stack, &recipe.name);
        let (sources, packages) = match &recipe.kind {
            Kind::Project(_) => (context.sources(recipe)?, Vec::new()),
            Kind::Prebuilt(_) => {
                (Vec::new(), source::pin_all(&context.fetcher(), &context.request.stack, recipe)?)
            }
        };
        Ok(Self { context, recipe, workspace, sources, packages })
    }

    pub fn inputs(&self, needs: &Needs<'_>) -> Inputs {
        let request = self.context.request;
        let Some(project) = self.recipe.project() else {
            return key::of_packages(&request.stack, self.recipe, &self.packages);
        };
        let toolchain = self.context.toolchain_identity();
        let mut inputs =
            key::of_project(&request.stack, toolchain, self.recipe, project, &self.sources, needs);
        if let Some(base) = &self.context.base {
            inputs.add(Facet::Need, "--onto", base.digest());
        }
        if request.isolate {
            // Another result may hold something that its build downloaded.
            inputs.add(Facet::Recipe, "--isolate", true);
        }
        inputs
    }

    pub fn reasons(&self, inputs: &Inputs) -> Vec<Reason> {
        key::reasons(&self.context.request.store, &self.workspace, inputs, &self.sources)
    }

    /// `ready` is in the order of the context's recipes.
    pub fn needs_among<'f>(&self, ready: &'f [Ready]) -> Vec<(&'a Name, &'f Installed)> {
        let need = |at: usize| (&self.context.recipes[at].name, &ready[at].installed);
        self.context.needs_of(self.recipe).into_iter().map(need).collect()
    }

    /// Builds or unpacks the raw entry, and stores it as `name`.
    pub fn make(&self, name: &Name, key: Digest, needs: &Needs<'_>) -> Result<Installed> {
        let (request, workspace) = (self.context.request, &self.workspace);
        let scratch = request.store.scratch()?;
        let tree = scratch.join("tree");
        let (origins, old_roots, mut provenance);
        let mut packages = PackagesOfFiles::default();
        if let Some(project) = self.recipe.project() {
            provenance = self.build(project, needs)?.install(&tree)?;
            provenance.workspace = Some(Folder(workspace.root.clone()));
            (origins, old_roots) =
                (Vec::new(), vec![workspace.installed(), INSTALL_PREFIX.into(), workspace.needs()]);
        } else {
            self.context.require()?;
            provenance = Provenance::default();
            let (fetcher, policy) = (self.context.fetcher(), &request.stack.policy);
            unpack::Merged { origins, old_roots, packages } =
                unpack::unpack(&fetcher, &self.packages, self.recipe, policy, &scratch, &tree)?;
            source::patch_tree(&tree, &self.recipe.patches)?;
            let stale = source::files_with_placeholder(&tree, &old_roots)?;
            if !stale.is_empty() {
                let stale = some_of(stale, 3);
                self.warn(&format!("conda's placeholder for the prefix stays in {stale}"));
            }
        }
        provenance.old_roots = old_roots.into_iter().map(Folder).collect();
        let files = packages.label(listing::describe(&tree)?);
        request.store.insert(name, key, &tree, files, origins, provenance)
    }

    pub fn build<'b>(&'b self, project: &'b Project, needs: &'b Needs<'b>) -> Result<Build<'b>> {
        let (context, request) = (self.context, self.context.request);
        context.require()?;
        let part = |(name, installed): &(&'b Name, &'b Installed)| Part {
            name: name.as_str(),
            root: &installed.tree,
            files: installed.files.iter().collect(),
        };
        let mut parts: Vec<Part<'_, '_>> = needs.iter().map(part).collect();
        let stand_in = context.base.as_ref().map(|base| (base, base.stand_in(self.recipe, &parts)));
        parts.extend(stand_in.iter().flat_map(|(base, entries)| base.parts(entries)));
        let isolate = || {
            Isolation::new(
                &context.toolchain().search_path,
                &request.store.root,
                request.launcher.as_ref(),
            )
        };
        Ok(Build {
            recipe: self.recipe,
            project,
            key: key::raw(&self.inputs(needs)),
            commands: commands(context, self.recipe, project)?,
            toolchain: context.toolchain(),
            toolchain_digest: Digest::of_value(&context.toolchain_identity()),
            sources: &self.sources,
            needs: prefix::merge(&parts)?,
            surroundings: self,
            why_untraced: context.why_untraced(),
            is_incremental: request.is_incremental(),
            is_clean: request.clean,
            isolation: request.isolate.then(isolate).transpose()?,
            store: &request.store,
            budget: &context.budget,
            bundle: request.bundles.join(self.recipe.name.as_str()),
            progress: context.progress,
        })
    }

    /// Found again on each run, since two commits can have the same files and so the same key.
    pub fn origins(&self, installed: &Installed) -> Vec<Origin> {
        let of_source = |(name, index): &(&Name, SourceFiles)| {
            let checkout = self.context.checkout(name).ok()?;
            let name = checkout.address.clone().unwrap_or_else(|| name.to_string());
            let origin = Origin::new(checkout.kind, name, checkout.archive.unwrap_or(index.digest));
            Some(Origin { commit: checkout.commit.clone(), dirty: index.is_dirty, ..origin })
        };
        installed.origins.iter().cloned().chain(self.sources.iter().filter_map(of_source)).collect()
    }

    pub fn applied_patches(&self) -> Vec<AppliedPatch> {
        let of_sources = self.sources.iter().flat_map(|(name, source)| {
            let all =
                self.recipe.project().into_iter().flat_map(|project| &project.edits[*name].patches);
            all.filter(|patch| !source.skipped.contains(&patch.digest))
        });
        let named = |patch: &Patch| AppliedPatch {
            name: paths::name(patch.name.as_ref()).into(),
            sha256: patch.digest,
        };
        of_sources.chain(&self.recipe.patches).map(named).collect()
    }

    pub fn announce(&self, doing: Phase<'_>) {
        (self.context.progress)(Event::Phase { subject: self.recipe.name.as_str(), doing });
    }

    pub fn note(&self, text: &str) {
        (self.context.progress)(Event::Note(&format!("{}: {text}", self.recipe.name)));
    }

    pub fn warn(&self, text: &str) {
        (self.context.progress)(Event::Warning(&format!("{}: {text}", self.recipe.name)));
    }
}

impl Surroundings for Component<'_> {
    fn answer(&self, question: &Question) -> String {
        let context = self.context;
        reads::answer(question, &context.hashes, context.toolchain(), |question| {
            let is_read = self.sources.iter().any(|(name, _)| **name == question.source);
            is_read.then(|| context.describe(question).ok()?).flatten().unwrap_or_default()
        })
    }

    fn describe(&self, question: &Describe) -> Result<Option<String>> {
        self.context.describe(question)
    }

    fn launcher(&self) -> Option<&Launcher> {
        self.context.launcher()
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

/// Runs the tests of the component `name`. `ready` is in the order of the context's recipes.
pub fn check(context: &Context<'_>, name: &Name, ready: &[Ready]) -> Checked {
    let run = |recipe: &Recipe, project: &Project| {
        let component = Component::resolve(context, recipe)?;
        component
            .build(project, &component.needs_among(ready))?
            .check(&context.request.virtual_gpus)
    };
    let found = context
        .recipes
        .iter()
        .find(|recipe| recipe.name == *name)
        .and_then(|recipe| Some((recipe, recipe.project()?)));
    let result = found.map_or(Err(builder::cancelled()), |(recipe, project)| run(recipe, project));
    (context.progress)(Event::Done { subject: name.as_str(), result: None });
    if let Err(error) = &result
        && process::interrupt().is_none()
    {
        (context.progress)(Event::Failure { subject: name.as_str(), error });
    }
    Checked { name: name.clone(), result }
}
