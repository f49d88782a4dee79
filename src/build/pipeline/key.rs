//! What goes into a component's key, and why it differs from the last one.

use std::path::PathBuf;

use crate::build::builder::{self, Workspace};
use crate::build::recipe::{Compiler, DebugInfo, Project, Recipe, Stack};
use crate::build::source::{Pinned, SourceFiles};
use crate::format::digest::Digest;
use crate::format::json;
use crate::format::setting::Name;
use crate::store::{Area, Facet, Inputs, Installed, Reason, Store};

/// Raised when a release installs other bytes from the same inputs.
const METHOD: u32 = 1;
/// Before 3, a project's result could come from a used build folder.
const PROJECT_METHOD: u32 = 3;
/// The settings that are applied after the build, and so are no part of a raw entry's key.
const OF_REPAIRS: [&str; 4] = ["rpath", "exclude", "links", "exceptions"];

// Keys in users' stores hold these words, so they never change.
fn debug_info_spelling(level: DebugInfo) -> &'static str {
    match level {
        DebugInfo::None => "None",
        DebugInfo::LineTables => "LineTables",
        DebugInfo::Full => "Full",
    }
}

fn compiler_spelling(compiler: Compiler) -> &'static str {
    match compiler {
        Compiler::Host => "Host",
        Compiler::Staged => "Staged",
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    json::compact(&items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>())
}

/// `provides` and `build-only` are left out: they are applied to the stored tree on every run.
fn of_recipe(stack: &Stack, recipe: &Recipe) -> Inputs {
    let mut inputs = Inputs::default();
    let exceptions = stack.policy.exceptions.iter().chain(&recipe.exceptions);
    inputs.add(Facet::Recipe, "method", METHOD);
    inputs.add(Facet::Recipe, "rpath", stack.rpath);
    inputs.add(Facet::Recipe, "exclude", list(&recipe.exclude));
    inputs.add(
        Facet::Recipe,
        "links",
        list(
            recipe.links.iter().map(|(link, to)| format!("{} -> {}", link.display(), to.display())),
        ),
    );
    inputs.add(
        Facet::Recipe,
        "exceptions",
        list(exceptions.map(|one| format!("{} {}", one.rule, one.path))),
    );
    inputs
}

pub fn of_packages(stack: &Stack, recipe: &Recipe, packages: &[Pinned<'_>]) -> Inputs {
    let mut inputs = of_recipe(stack, recipe);
    for (index, package) in packages.iter().enumerate() {
        // Two folders may have one name.
        let twins = packages[..index].iter().filter(|earlier| earlier.name == package.name).count();
        let name = if twins == 0 {
            package.name.clone()
        } else {
            format!("{} ({})", package.name, twins + 1)
        };
        inputs.add(Facet::Recipe, format!("include of {name}"), list(package.include));
        inputs.add(Facet::Package, name, package.sha256);
    }
    if packages.iter().any(|package| package.is_dependency) {
        // These decide which files of the dependencies are kept.
        let named = packages.iter().filter(|package| !package.is_dependency);
        inputs.add(Facet::Recipe, "named packages", list(named.map(|package| &package.name)));
        inputs.add(Facet::Recipe, "exclude, for dependencies", list(&recipe.exclude));
        inputs.add(Facet::Recipe, "allow-host", json::compact(&stack.policy.allow_host));
    }
    if let Some(method) = Pinned::unpacking_method(packages) {
        inputs.add(Facet::Recipe, "unpacking", method);
    }
    if !recipe.patches.is_empty() {
        inputs.add(Facet::Recipe, "patches", list(recipe.patches.iter().map(|patch| patch.digest)));
    }
    inputs
}

pub fn of_project(
    stack: &Stack,
    toolchain: &[(&str, String)],
    recipe: &Recipe,
    project: &Project,
    sources: &[(&Name, SourceFiles)],
    needs: &[(&Name, &Installed)],
) -> Inputs {
    let (cmake, mut inputs) = (&project.cmake, of_recipe(stack, recipe));
    inputs.add(Facet::Recipe, "method", PROJECT_METHOD);
    inputs.add(Facet::Recipe, "debug-info", debug_info_spelling(stack.debug_info));
    inputs.add(Facet::Recipe, "compiler", compiler_spelling(cmake.compiler));
    inputs.add(
        Facet::Recipe,
        "subdir",
        PathBuf::from(project.source.as_str()).join(&project.subdir).display(),
    );
    inputs.add(Facet::Recipe, "targets", list(cmake.targets.iter().map(|target| &target.0)));
    inputs.add(Facet::Recipe, "expect", list(&cmake.expect));
    inputs.add(Facet::Recipe, "reject", list(&cmake.reject));
    if let Some(script) = &project.script {
        inputs.add(Facet::Recipe, "script", Digest::of(script));
        let orders = sources.iter().filter_map(|(_, source)| Some(source.ages.as_ref()?.digest()));
        inputs.add(Facet::Recipe, "order of file times", Digest::of(list(orders)));
    }
    for (name, value) in stack.shared_defines(project) {
        inputs.add(Facet::Define, format!("{} of the stack", name.0), &value.0);
    }
    cmake.defines.iter().for_each(|(name, value)| inputs.add(Facet::Define, &name.0, &value.0));
    cmake.env.iter().for_each(|(name, value)| inputs.add(Facet::Variable, &name.0, &value.0));
    sources.iter().for_each(|(name, index)| inputs.add(Facet::Source, name, index.digest));
    toolchain.iter().for_each(|(name, value)| inputs.add(Facet::Toolchain, name, value));
    needs.iter().for_each(|(name, installed)| inputs.add(Facet::Need, name, installed.content));
    inputs
}

pub fn raw(inputs: &Inputs) -> Digest {
    variant(inputs.without(Facet::Recipe, &OF_REPAIRS).key(), "raw")
}

/// The key of a project's repaired entry. The same inputs give other raw bytes on another host.
pub fn repaired(inputs: &Inputs, raw: &Installed) -> Digest {
    variant(inputs.key(), &raw.content.to_string())
}

pub fn variant(key: Digest, difference: &str) -> Digest {
    Digest::of([key.as_ref(), difference.as_bytes()].concat())
}

fn record(store: &Store, workspace: &Workspace) -> PathBuf {
    store.area(Area::Records).join(format!("inputs-{}", workspace.name()))
}

pub fn is_remembered(store: &Store, workspace: &Workspace) -> bool {
    record(store, workspace).exists()
}

/// Only an explanation is lost if the store cannot be written.
pub fn remember(store: &Store, workspace: &Workspace, inputs: &Inputs) {
    let path = record(store, workspace);
    match json::load::<Inputs>(&path) {
        Ok(last) if last.key() == inputs.key() => crate::store::touch(&path),
        _ => _ = json::save(&path, inputs),
    }
}

/// Why the store has no entry for `inputs`.
pub fn reasons(
    store: &Store,
    workspace: &Workspace,
    inputs: &Inputs,
    sources: &[(&Name, SourceFiles)],
) -> Vec<Reason> {
    let Ok(last) = json::load::<Inputs>(&record(store, workspace)) else {
        return vec![Reason::NeverBuilt];
    };
    let mut reasons = inputs.changes_since(&last);
    for reason in &mut reasons {
        if let Reason::Changed { facet: Facet::Source, name, files, .. } = reason
            && let Some((name, index)) = sources.iter().find(|(own, _)| own.as_str() == name)
        {
            *files = builder::differences(&workspace.source_record(name), &index.files);
        }
    }
    if reasons.is_empty() { vec![Reason::Evicted] } else { reasons }
}
