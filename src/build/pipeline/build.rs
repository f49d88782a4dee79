//! `stage build`, from the request to the published tree.

use std::path::Path;

use super::context::Context;
use super::outcome::Built;
use super::request::Request;
use super::{component, key, publish, schedule};
use crate::build::builder::Workspace;
use crate::build::recipe::Recipe;
use crate::format::prose::some_of;
use crate::model::manifest::Manifest;
use crate::sys::Result;
use crate::sys::paths::show;
use crate::sys::progress::{Event, Progress};

/// `prefix` is absolute, with no link in it.
pub fn build(request: &Request, prefix: &Path, progress: Progress<'_>) -> Result<Built> {
    publish::check_prefix(request, prefix)?;
    let context = Context::new(request, progress)?;
    // The check starts many programs. A stack that was built here before may have nothing to do,
    // so then it waits until a component must be made.
    let is_new = |recipe: &&Recipe| {
        !key::is_remembered(
            &request.store,
            &Workspace::of(&request.store, &request.stack, &recipe.name),
        )
    };
    if context.recipes.iter().any(is_new) {
        context.require()?;
    }
    let _in_use = request.enter(progress)?;
    let dropped = left_out(&context, prefix);

    let (components, ready) = schedule::run(&context);
    let mut built = Built { components, publication: None, checks: Vec::new() };
    if let Some(ready) = ready {
        built.publication = Some(publish::publish(&context, &ready, prefix)?);
        built.checks =
            request.check.iter().map(|name| component::check(&context, name, &ready)).collect();
    }
    if built.is_published() && !dropped.is_empty() {
        let (prefix, dropped) = (show(prefix), some_of(dropped, 8));
        progress(Event::Warning(&format!(
            "--only: {prefix} no longer has {dropped}\n  help: build without --only to get them back"
        )));
    }
    Ok(built)
}

/// The components of the tree at `prefix` that `--only` leaves out of the new one.
fn left_out(context: &Context<'_>, prefix: &Path) -> Vec<String> {
    let request = context.request;
    let manifest = (!request.only.is_empty() && context.base.is_none())
        .then(|| Manifest::read(prefix).ok()?)
        .flatten();
    let names = manifest.into_iter().flat_map(|manifest| manifest.components).map(|one| one.name);
    let is_chosen = |name: &str| context.recipes.iter().any(|recipe| recipe.name.as_str() == name);
    names.filter(|name| request.stack.component(name).is_ok() && !is_chosen(name)).collect()
}
