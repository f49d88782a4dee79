//! `stage shell`: a command in a component's build folder and environment.

use std::ffi::OsString;

use super::component::Component;
use super::context::Context;
use super::request::Request;
use super::schedule;
use crate::format::setting::Name;
use crate::sys::process::Ending;
use crate::sys::progress::{Event, Progress};
use crate::sys::{Blame, Error, Result, paths};

/// Builds what `name` needs, configures `name`, and runs `words` there.
pub fn shell(
    mut request: Request,
    name: &Name,
    words: &[OsString],
    progress: Progress<'_>,
) -> Result<Ending> {
    request.only.push(name.clone());
    let mut context = Context::new(&request, progress)?;
    let recipe = request.stack.component(name.as_str())?;
    let prebuilt = || Error::new(format!("{name} is prebuilt, and has no build folder"));
    let project = recipe.project().ok_or_else(prebuilt)?;
    context.require()?;
    let _in_use = request.enter(progress)?;

    let needed: Vec<&Name> =
        request.stack.with_needs(&recipe.needs).map(|need| &need.name).collect();
    context.recipes.retain(|other| needed.contains(&&other.name));
    let (outcomes, ready) = schedule::run(&context);
    let Some(ready) = ready else {
        let failure = outcomes.into_iter().find_map(|outcome| outcome.failure);
        let blame = failure.map_or(Blame::Circumstances, |failure| failure.blame());
        return Err(Error::new(format!("what {name} needs could not be built")).blaming(blame));
    };
    let component = Component::resolve(&context, recipe)?;
    let needs = component.needs_among(&ready);
    progress(Event::Note(&format!(
        "{name}: entering {}; builds discard what is changed there, so edit the checkout",
        paths::show(component.workspace.build())
    )));
    component.build(project, &needs)?.enter(words)
}
