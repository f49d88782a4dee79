//! What a build would do, found without fetching, unpacking or building anything.

use super::component::{self, Component, Needs};
use super::context::Context;
use super::lookup::Miss;
use super::outcome::{Outcome, Status};
use super::request::Request;
use crate::build::recipe::Recipe;
use crate::fetch::FetchError;
use crate::store::{Facet, Inputs, Installed, Reason};
use crate::sys::Result;
use crate::sys::progress::{Event, Progress};

pub fn plan(request: &Request, progress: Progress<'_>) -> Result<Vec<Outcome>> {
    let context = Context::new(request, progress)?;
    if let Err(missing) = context.check_requirements() {
        progress(Event::Warning(&missing.to_string()));
    }
    let (mut outcomes, mut found) = (Vec::new(), Vec::new());
    for recipe in &context.recipes {
        let mut outcome = Outcome::new(&recipe.name, Status::Pending);
        let installed = look_up(&context, recipe, &found, &mut outcome)?;
        if installed.is_some() {
            outcome.status = Status::Cached;
        }
        if let Some(project) = recipe.project() {
            let commands = component::commands(&context, recipe, project)?;
            let all = commands.all(project, request.jobs);
            outcome.commands = all
                .iter()
                .map(|one| one.words.iter().map(|word| word.to_string_lossy().into()).collect())
                .collect();
            outcome.script = commands.by_hand(&all, !request.is_incremental());
        }
        found.push(installed);
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

fn look_up(
    context: &Context<'_>,
    recipe: &Recipe,
    found: &[Option<Installed>],
    outcome: &mut Outcome,
) -> Result<Option<Installed>> {
    let component = match Component::resolve(context, recipe) {
        Ok(component) => component,
        Err(error) => match error.find() {
            Some(FetchError::Offline(source)) => {
                outcome.reasons.push(Reason::NotFetched { source: source.clone() });
                return Ok(None);
            }
            _ => return Err(error.context(&recipe.name)),
        },
    };
    let (mut needs, mut waits) = (Vec::new(), Vec::new());
    for at in context.needs_of(recipe).into_iter().filter(|_| recipe.project().is_some()) {
        let name = &context.recipes[at].name;
        match &found[at] {
            Some(installed) => needs.push((name, installed)),
            None => waits.push(Reason::Waits { need: name.to_string() }),
        }
    }
    let inputs = component.inputs(&needs);
    if waits.is_empty() {
        outcome.key = Some(inputs.key());
        return Ok(find(&component, &inputs, &needs)
            .map_err(|reasons| outcome.reasons = reasons)
            .ok());
    }
    outcome.reasons = component.reasons(&inputs);
    outcome.reasons.retain(|reason| {
        !matches!(reason, Reason::Evicted | Reason::Changed { facet: Facet::Need, new: None, .. })
    });
    if outcome.reasons.is_empty() {
        outcome.reasons = waits;
    }
    Ok(None)
}

/// The store's entry, or why there is none. A raw entry is repaired, to learn the bytes that others need.
fn find(
    component: &Component<'_>,
    inputs: &Inputs,
    needs: &Needs<'_>,
) -> Result<Installed, Vec<Reason>> {
    // A store that cannot be written leaves the component pending.
    let repair_now = || {
        let store = &component.context.request.store;
        let raw = component.find_raw(inputs, &mut |_| None).ok();
        let raw = raw.or_else(|| component.find_of_format_1(inputs))?;
        let _locks = (store.enter(|| ()).ok()?, store.lock(&raw.key.short(), || ()).ok()?);
        let found = component.find_repaired(inputs, Some(&raw));
        found.or_else(|miss| component.repair(&raw, needs, miss.key)).ok()
    };
    match component.find_in_store(inputs) {
        Ok(entries) => Ok(entries.repaired),
        Err(Miss { reason: None, .. }) => repair_now().ok_or_else(|| component.reasons(inputs)),
        Err(miss) => Err(component.explain(inputs, miss)),
    }
}
