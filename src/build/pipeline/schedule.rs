//! All components side by side. Each fetches at once, then waits for what it needs.

use std::sync::OnceLock;

use super::component::{Component, Ready};
use super::context::Context;
use super::outcome::{Outcome, Status};
use crate::build::builder::cancelled;
use crate::report::bundle;
use crate::sys::progress::Event;
use crate::sys::{Blame, Error, parallel, process};

/// For each component, once it has ended: its files, or `None`.
type Slots = [OnceLock<Option<Ready>>];

/// Every component's outcome, and their files if all succeeded.
pub fn run(context: &Context<'_>) -> (Vec<Outcome>, Option<Vec<Ready>>) {
    let slots: Vec<OnceLock<Option<Ready>>> =
        context.recipes.iter().map(|_| OnceLock::new()).collect();
    let bundles = &context.request.bundles;
    for recipe in &context.recipes {
        if let Err(error) = bundle::remove(&bundles.join(recipe.name.as_str())) {
            (context.progress)(Event::Warning(&format!(
                "an earlier failure's bundle stays: {error}"
            )));
        }
    }
    _ = std::fs::remove_dir(bundles);
    // Components start in build order, so one that waits never takes the thread of one it needs.
    let outcomes = parallel::map(&context.recipes, context.request.jobs.max(32), |index, _| {
        let _never_left_waiting = Release(&slots[index]);
        one(context, index, &slots)
    });

    (outcomes, slots.into_iter().map(|slot| slot.into_inner().flatten()).collect())
}

struct Release<'a>(&'a OnceLock<Option<Ready>>);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        _ = self.0.set(None);
    }
}

fn one(context: &Context<'_>, index: usize, slots: &Slots) -> Outcome {
    let (recipe, request) = (context.recipes[index], context.request);
    let mut outcome = Outcome::new(&recipe.name, Status::Skipped);

    let mut attempt = || {
        let component = Component::resolve(context, recipe)?;
        let need =
            |at: usize| Some((&context.recipes[at].name, &slots[at].wait().as_ref()?.installed));
        // Packages are unpacked as they are, whatever they need.
        let awaited =
            if recipe.project().is_some() { context.needs_of(recipe) } else { Vec::new() };
        let needs =
            awaited.into_iter().map(need).collect::<Option<Vec<_>>>().ok_or_else(cancelled)?;
        let (ready, offer) = component.obtain(&needs, &mut outcome)?;
        // Those that need it go ahead while it is uploaded.
        _ = slots[index].set(Some(ready));
        component.upload(offer);
        Ok::<_, Error>(())
    };
    if let Err(failure) = attempt() {
        let has_failed = failure.blame() != Blame::Nobody && process::interrupt().is_none();
        if has_failed && !request.keep_going {
            context.budget.cancel();
        }
        outcome.status = if has_failed { Status::Failed } else { Status::Skipped };
        outcome.failure = has_failed.then_some(failure);
        let result = if has_failed { "failed" } else { "skipped" };
        (context.progress)(Event::Done { subject: recipe.name.as_str(), result: Some(result) });
        if let Some(error) = &outcome.failure {
            (context.progress)(Event::Failure { subject: recipe.name.as_str(), error });
        }
    }
    outcome
}
