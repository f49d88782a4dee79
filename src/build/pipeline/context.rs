//! What the components of one run share.

use std::sync::OnceLock;

use super::request::Request;
use super::tools::Tools;
use crate::build::builder::{Budget, Launcher, cancelled};
use crate::build::onto::Base;
use crate::build::recipe::Recipe;
use crate::build::source::{Checkouts, SourceFiles};
use crate::fetch::{Checkout, Fetcher, Location, LockFile};
use crate::format::setting::Name;
use crate::model::toolchain::Toolchain;
use crate::model::toolchain::requirements::{self, Requirement};
use crate::store::{Describe, Hashes};
use crate::sys::progress::{Event, Progress};
use crate::sys::{Error, Result, trace};

pub struct Context<'a> {
    pub request: &'a Request,
    pub progress: Progress<'a>,
    /// The components asked for, in build order.
    pub recipes: Vec<&'a Recipe>,
    /// The tree of `--onto`, and those of `recipes` that only serve the build onto it.
    pub base: Option<Base>,
    pub build_only: Vec<&'a Name>,
    pub budget: Budget,
    pub tools: Tools<'a>,
    pub hashes: Hashes,
    ccache: OnceLock<Option<Launcher>>,
    why_untraced: OnceLock<Option<String>>,
    meets_requirements: OnceLock<bool>,
    toolchain: Option<Toolchain>,
    identity: OnceLock<Vec<(&'static str, String)>>,
    lock: LockFile,
    checkouts: Checkouts<'a>,
}

impl<'a> Context<'a> {
    pub fn new(request: &'a Request, progress: Progress<'a>) -> Result<Self> {
        let stack = &request.stack;
        let tools = Tools::new(&request.store, request.network, progress);
        let open = || Base::open(&request.store, &request.onto, &|| tools.patchelf(), progress);
        let mut base = (!request.onto.is_empty()).then(open).transpose()?;
        let chosen = [&request.only[..], &request.check].concat();
        let mut build_only = Vec::new();
        let recipes: Vec<&Recipe> = match &base {
            _ if request.only.is_empty() => stack.components.iter().collect(),
            None => stack.with_needs(&chosen).collect(),
            Some(base) => {
                build_only = base.tools(stack, &chosen, progress);
                let is_made = |recipe: &&Recipe| {
                    chosen.contains(&recipe.name) || build_only.contains(&&recipe.name)
                };
                stack.components.iter().filter(is_made).collect()
            }
        };
        if let Some(base) = &mut base {
            let shipped = recipes.iter().filter(|recipe| !build_only.contains(&&recipe.name));
            base.give_up(&shipped.flat_map(|recipe| recipe.owns.clone()).collect::<Vec<_>>());
        }
        for recipe in recipes.iter().filter(|recipe| request.check.contains(&recipe.name)) {
            let kind = match recipe.project() {
                None => "prebuilt",
                Some(project) if project.script.is_some() => "built by a script",
                Some(_) => continue,
            };
            let name = &recipe.name;
            return Err(Error::new(format!("--check: {name} is {kind}, and has no tests to run")));
        }
        for one in &stack.overrides {
            if recipes.iter().any(|recipe| recipe.name == one.component) {
                progress(Event::Note(&one.to_string()));
            }
        }
        let needs_tools = !stack.requires.is_empty()
            || recipes
                .iter()
                .any(|recipe| recipe.project().is_some() || !recipe.requires.is_empty());
        Ok(Self {
            request,
            progress,
            recipes,
            budget: Budget::new(request.jobs),
            base,
            build_only,
            tools,
            hashes: Hashes::new(&request.store, "the host"),
            ccache: OnceLock::new(),
            why_untraced: OnceLock::new(),
            meets_requirements: OnceLock::new(),
            toolchain: needs_tools.then(Toolchain::find).transpose()?,
            identity: OnceLock::new(),
            lock: LockFile::new(stack.lock_file(), request.update)
                .inheriting(stack.parent_locks.clone()),
            checkouts: Checkouts::new(stack),
        })
    }

    pub fn toolchain(&self) -> &Toolchain {
        self.toolchain.as_ref().expect("a stack with a project has a toolchain")
    }

    pub fn toolchain_identity(&self) -> &[(&'static str, String)] {
        self.identity.get_or_init(|| self.toolchain().identity())
    }

    /// Why builds cannot be traced here.
    pub fn why_untraced(&self) -> Option<&str> {
        self.why_untraced
            .get_or_init(|| trace::check().err().map(|error| error.message()))
            .as_deref()
    }

    /// Only the trace can tell which files make up a compiler, so the default ccache needs it.
    pub fn launcher(&self) -> Option<&Launcher> {
        let Request { launcher, store, ccache_size, .. } = self.request;
        let note = |error: &Error| {
            let text = format!("compiling without ccache, which is slower: {}", error.message());
            (self.progress)(Event::Note(&text));
        };
        let find = || {
            let is_wanted = *ccache_size > 0 && self.why_untraced().is_none();
            let program = is_wanted.then(|| self.tools.ccache())?.inspect_err(note).ok()?;
            Some(Launcher::ccache_in(store, program, *ccache_size))
        };
        launcher.as_ref().or_else(|| self.ccache.get_or_init(find).as_ref())
    }

    /// Checks the requirements once. Only the first caller gets the error, and the others are cancelled.
    pub fn require(&self) -> Result<()> {
        let mut first_error = None;
        let is_met = self.meets_requirements.get_or_init(|| {
            first_error = self.check_requirements().err();
            first_error.is_none()
        });
        if *is_met { Ok(()) } else { Err(first_error.map_or_else(cancelled, Error::of)) }
    }

    pub fn check_requirements(&self) -> Result<(), requirements::Missing> {
        let Some(toolchain) = &self.toolchain else { return Ok(()) };
        let stack = &self.request.stack;
        let projects = || self.recipes.iter().filter_map(|recipe| recipe.project());
        let mut sources = projects().flat_map(|project| project.reads.keys());
        let git = sources
            .any(|name| matches!(stack.sources[name], Location::Git { .. }))
            .then(|| Requirement::tool("git", "git", "git"));
        let of_recipes = self.recipes.iter().flat_map(|recipe| &recipe.requires);
        let stated: Vec<&Requirement> =
            git.iter().chain(&stack.requires).chain(of_recipes).collect();
        requirements::check(toolchain, projects().any(|project| project.script.is_none()), &stated)
    }

    pub fn fetcher(&self) -> Fetcher<'_> {
        Fetcher {
            store: &self.request.store,
            lock: &self.lock,
            network: self.request.network,
            progress: self.progress,
        }
    }

    pub fn checkout(&self, name: &Name) -> Result<&Checkout, &Error> {
        self.checkouts.get(&self.fetcher(), name)
    }

    /// What `git describe` prints in the checkout. `None` if it fails there.
    pub fn describe(&self, question: &Describe) -> Result<Option<String>> {
        self.checkouts.describe(
            &self.fetcher(),
            question,
            self.request.update || self.request.clean,
        )
    }

    /// The files that a component's project reads, from each of its sources.
    pub fn sources(&self, recipe: &'a Recipe) -> Result<Vec<(&'a Name, SourceFiles)>> {
        self.checkouts.read_by(&self.fetcher(), recipe)
    }

    /// The positions in `recipes` of all that a component needs, directly or not.
    pub fn needs_of(&self, recipe: &Recipe) -> Vec<usize> {
        let position = |need: &Recipe| self.recipes.iter().position(|own| own.name == need.name);
        self.request.stack.with_needs(&recipe.needs).filter_map(position).collect()
    }
}
