//! Finding a component in the store or the remote cache, and making it only if neither has it.

use std::time::Instant;

use super::component::{Component, Finished};
use super::outcome::{Outcome, Status};
use super::settle::{self, Needs, Vacancy};
use super::{install, key};
use crate::build::store::{Inputs, Installed, Reason, Remote, host_files};
use crate::format::digest::Digest;
use crate::format::fetch::Network;
use crate::format::report::plural;
use crate::format::setting::Name;
use crate::sys::paths::show;
use crate::sys::progress::{Event, Phase};
use crate::sys::{Error, Result};

/// How many of a component's repairs are printed. `-v` and the JSON have all.
const REPAIRS_SHOWN: usize = 3;

/// What the remote cache is offered, once those that need the component have gone ahead.
#[derive(Default)]
pub struct Upload {
    raw: Option<Installed>,
    /// The remote cache's entry is corrupt, or `--clean` has made a new one.
    replace: bool,
}

impl Component<'_> {
    fn raw_name(&self) -> Name {
        let name = &self.recipe.name;
        Name::try_from(format!("raw-{name}")).unwrap_or_else(|_| name.clone())
    }

    /// The raw entry that fits this host. One that was built against other files of a host leads on
    /// to a key that includes this host's, so that machines which differ can share a cache.
    fn find_raw(
        &self,
        inputs: &Inputs,
        fetch: &mut dyn FnMut(Digest) -> Option<Installed>,
    ) -> Result<Installed, Vacancy> {
        let (store, name) = (&self.context.request.store, self.raw_name());
        let mut vacancy = Vacancy { key: key::raw(inputs), reason: None };
        loop {
            let local = store.find(&name, vacancy.key).unwrap_or_else(|error| {
                vacancy.reason = Some(Reason::Damaged { cause: error.to_string() }.into());
                None
            });
            let Some(raw) = local.or_else(|| fetch(vacancy.key)) else { return Err(vacancy) };
            let changed = host_files::changed(store, &raw.provenance.host);
            if changed.is_empty() {
                return Ok(raw);
            }
            let files = changed.iter().map(|(path, _)| show(path)).collect();
            vacancy = Vacancy {
                key: key::on_host(vacancy.key, &changed),
                reason: Some(Reason::HostChanged { files }.into()),
            };
        }
    }

    /// Packages fix their own bytes, so their settled entry can be found without the raw one.
    fn find_packages(&self, inputs: &Inputs) -> Option<Result<Installed, Vacancy>> {
        let is_prebuilt = self.recipe.project().is_none();
        is_prebuilt.then(|| settle::find(self.context, &self.recipe.name, inputs.key()))
    }

    fn find_settled(&self, inputs: &Inputs, raw: &Installed) -> Result<Installed, Vacancy> {
        let of_project =
            || settle::find(self.context, &self.recipe.name, key::settled(inputs, raw));
        self.find_packages(inputs).unwrap_or_else(of_project)
    }

    /// The settled entry, and the raw one if it was looked at; or what stands in the way.
    fn find_whole(
        &self,
        inputs: &Inputs,
    ) -> Result<(Installed, Option<Installed>), Option<Reason>> {
        if let Some(found) = self.find_packages(inputs) {
            self.context.request.store.keep(&self.raw_name(), key::raw(inputs));
            return found
                .map(|installed| (installed, None))
                .map_err(|vacancy| vacancy.reason.map(|reason| *reason));
        }
        let raw = self
            .find_raw(inputs, &mut |_| None)
            .map_err(|vacancy| vacancy.reason.map(|reason| *reason))?;
        let installed = self
            .find_settled(inputs, &raw)
            .map_err(|vacancy| vacancy.reason.map(|reason| *reason))?;
        Ok((installed, Some(raw)))
    }

    fn explain(&self, inputs: &Inputs, obstacle: Option<Reason>) -> Vec<Reason> {
        obstacle.map_or_else(|| self.reasons(inputs), |reason| vec![reason])
    }

    /// For `plan`: the store's entry, or why there is none. A raw entry is settled, to learn its bytes.
    pub fn find(&self, inputs: &Inputs, needs: &Needs<'_>) -> Result<Installed, Vec<Reason>> {
        let settle_now = || {
            let (store, raw) =
                (&self.context.request.store, self.find_raw(inputs, &mut |_| None).ok()?);
            let _locks = (store.enter(|| ()).ok()?, store.lock(&raw.key.short(), || ()).ok()?);
            let make = |vacancy: Vacancy| {
                settle::settle(self.context, self.recipe, &raw, needs, vacancy.key)
            };
            self.find_settled(inputs, &raw).or_else(make).ok()
        };
        match self.find_whole(inputs) {
            Ok((installed, _)) => Ok(installed),
            Err(None) => settle_now().ok_or_else(|| self.reasons(inputs)),
            Err(obstacle) => Err(self.explain(inputs, obstacle)),
        }
    }

    pub fn obtain(&self, needs: &Needs<'_>, outcome: &mut Outcome) -> Result<(Finished, Upload)> {
        let (inputs, started, subject) =
            (self.inputs(needs), Instant::now(), self.recipe.name.as_str());
        outcome.key = Some(inputs.key());
        outcome.status = Status::Cached;
        let found = if self.context.request.clean {
            Err(Some(Reason::Clean))
        } else {
            self.find_whole(&inputs)
        };
        let (installed, upload, how) = match found {
            Ok((installed, raw)) => (installed, Upload { raw, replace: false }, None),
            Err(obstacle) => {
                outcome.reasons = self.explain(&inputs, obstacle);
                outcome.reasons.iter().for_each(|reason| tracing::debug!("{subject}: {reason}"));
                self.supply(&inputs, needs, outcome)?
            }
        };
        for warning in upload.raw.iter().flat_map(|raw| &raw.provenance.warnings) {
            self.warn(warning);
        }
        outcome.repairs = installed.provenance.repairs.clone();
        install::check_provides(self.recipe, &installed)?;
        key::remember(&self.context.request.store, &self.workspace, &inputs);
        let how = how.map(|how| format!("{how} in {:.1} s", started.elapsed().as_secs_f64()));
        (self.context.progress)(Event::Done {
            subject,
            result: Some(how.as_deref().unwrap_or("cached")),
        });
        Ok((Finished { origins: self.origins(&installed), installed }, upload))
    }

    fn supply(
        &self,
        inputs: &Inputs,
        needs: &Needs<'_>,
        outcome: &mut Outcome,
    ) -> Result<(Installed, Upload, Option<&'static str>)> {
        const FETCHED: Option<&str> = Some("fetched from the remote cache");
        let (request, name) = (self.context.request, &self.recipe.name);
        let _lock = request
            .store
            .lock(&key::raw(inputs).short(), || self.announce(Phase::WaitingForBuild))?;
        if !request.clean
            && let Ok((installed, raw)) = self.find_whole(inputs)
        {
            return Ok((installed, Upload { raw, replace: false }, Some("made by another build")));
        }
        let is_damaged = matches!(outcome.reasons[..], [Reason::Damaged { .. }]);
        if is_damaged {
            self.warn(&outcome.reasons[0].to_string());
        }
        let (mut how, mut replace) = (None, request.clean);
        let mut fetch = |name: &Name, key: Digest| {
            let fetched = (!replace)
                .then(|| self.ask_remote(|remote| remote.fetch(&request.store, name, key)))?;
            replace = fetched.is_none();
            fetched.flatten()
        };
        let raw = match self
            .find_raw(inputs, &mut |key| fetch(&self.raw_name(), key).inspect(|_| how = FETCHED))
        {
            Ok(raw) if !request.clean => raw,
            found => {
                // Earlier releases shared packages settled.
                if self.recipe.project().is_none()
                    && let Some(installed) = fetch(name, inputs.key())
                {
                    return Ok((installed, Upload::default(), FETCHED));
                }
                outcome.status = Status::Built;
                outcome.logs =
                    self.recipe.project().map(|_| self.workspace.logs().to_string_lossy().into());
                how = Some(if self.recipe.project().is_some() { "built" } else { "unpacked" });
                if let Err(Vacancy { reason: Some(reason), .. }) = &found
                    && let Reason::HostChanged { .. } = **reason
                {
                    (self.context.progress)(Event::Note(&format!("{name}: {reason}")));
                    outcome.reasons = vec![Reason::clone(reason)];
                }
                let key = found.map_or_else(|vacancy| vacancy.key, |raw| raw.key);
                self.make(&self.raw_name(), key, needs)?
            }
        };
        match how {
            None if is_damaged => (outcome.status, how) = (Status::Built, Some("restored")),
            None => outcome.reasons.clear(),
            _ => {}
        }
        let installed = match self.find_settled(inputs, &raw) {
            Ok(installed) if !request.clean => installed,
            found => {
                let key = found.map_or_else(|vacancy| vacancy.key, |installed| installed.key);
                settle::settle(self.context, self.recipe, &raw, needs, key)
                    .inspect(|installed| self.tell_repairs(installed))?
            }
        };
        Ok((installed, Upload { raw: Some(raw), replace }, how))
    }

    fn tell_repairs(&self, installed: &Installed) {
        let (name, repairs) = (&self.recipe.name, &installed.provenance.repairs);
        let note = |text: String| (self.context.progress)(Event::Note(&format!("{name}: {text}")));
        let shown =
            if tracing::enabled!(tracing::Level::DEBUG) { usize::MAX } else { REPAIRS_SHOWN };
        for repair in repairs.iter().take(shown) {
            note(format!("repaired {}: {}", repair.path, repair.change));
        }
        if repairs.len() > shown {
            note(format!(
                "{}; --format json lists all",
                plural(repairs.len() - shown, "more repair")
            ));
        }
    }

    /// Gives the remote cache this component, if it lacks it.
    pub fn offer(&self, settled: &Installed, Upload { raw, replace }: Upload) {
        let request = self.context.request;
        if request.remote.is_none() {
            return;
        }
        let (name, raw) =
            (self.raw_name(), raw.or_else(|| self.find_raw(&self.inputs(&[]), &mut |_| None).ok()));
        let (name, entry) = raw.as_ref().map_or((&self.recipe.name, settled), |raw| (&name, raw));
        if entry.provenance.is_private {
            return tracing::debug!(
                "{}: not shared, since only a watched build in an empty folder is",
                self.recipe.name
            );
        }
        self.ask_remote(|remote| remote.offer(&request.store, name, entry, replace));
    }

    /// `None` if there is no remote cache, or it failed: that costs only a warning.
    fn ask_remote<T>(&self, question: impl FnOnce(&Remote) -> Result<T>) -> Option<T> {
        let request = self.context.request;
        let is_usable =
            |remote: &&Remote| request.network == Network::Online || !remote.needs_network();
        let warn = |error: &Error| self.warn(&format!("remote cache: {error}"));
        question(request.remote.as_ref().filter(is_usable)?).inspect_err(warn).ok()
    }

    fn warn(&self, text: &str) {
        (self.context.progress)(Event::Warning(&format!("{}: {text}", self.recipe.name)));
    }
}
