//! Finding a component in the store or the remote cache, and making it only if neither has it.
//!
//! Each component has two entries: the raw one, as it was installed or unpacked, and the settled one,
//! which `settle.rs` makes from that. Only raw entries are shared.

use std::collections::BTreeSet;
use std::time::Instant;

use super::component::{Component, Finished};
use super::outcome::{Outcome, Status};
use super::settle::{self, Miss, Needs};
use super::{install, key};
use crate::build::builder::Surroundings;
use crate::fetch::Network;
use crate::format::digest::Digest;
use crate::format::prose::{plural, some_of};
use crate::format::setting::Name;
use crate::store::{Inputs, Installed, Reason, Remote};
use crate::sys::progress::{Event, Phase};
use crate::sys::{Error, Result};

/// How many of a component's repairs are printed. `-v` and the JSON have all.
const REPAIRS_SHOWN: usize = 3;

/// Brings the raw entry of a key from the remote cache.
type Download<'a> = &'a mut dyn FnMut(Digest) -> Option<Installed>;

struct Entries {
    settled: Installed,
    /// A prebuilt component's is not read unless it is needed.
    raw: Option<Installed>,
    /// How it came to be in the store just now.
    action: Option<&'static str>,
    replaces_remote: bool,
}

/// What the remote cache is offered, once those that need the component have gone ahead.
pub struct Upload {
    raw: Option<Installed>,
    /// The remote cache's entry is corrupt, or `--clean` has made a new one.
    replaces_remote: bool,
}

impl Component<'_> {
    fn raw_name(&self) -> Name {
        let name = &self.recipe.name;
        Name::try_from(format!("raw-{name}")).unwrap_or_else(|_| name.clone())
    }

    /// The raw entry that fits this host. One that got other answers from its host leads on to a key
    /// that includes this host's, so that machines which differ can share a cache.
    fn find_fitting(&self, key: Digest, download: Download<'_>) -> Result<Installed, Miss> {
        let (store, name) = (&self.context.request.store, self.raw_name());
        let mut miss = Miss { key, reason: None };
        loop {
            let local = store.find(&name, miss.key).unwrap_or_else(|error| {
                miss.reason = Some(Reason::Damaged { cause: error.to_string() }.into());
                None
            });
            let Some(raw) = local.or_else(|| download(miss.key)) else { return Err(miss) };
            let reads = &raw.provenance.reads;
            let changed = reads.changed(&|question| self.answer(question));
            if changed.is_empty() {
                return Ok(raw);
            }
            let files = changed.iter().map(|(question, _)| question.to_string());
            let files = Vec::from_iter(BTreeSet::from_iter(files));
            miss.reason = Some(Reason::HostChanged { files }.into());
            if reads.unsteady().next().is_some() {
                // It fits no host, so the next result takes its place.
                return Err(miss);
            }
            miss.key = key::variant(miss.key, &Digest::of_value(&changed).to_string());
        }
    }

    /// A watched build in an empty folder answers every run. Any other answers only its own kind.
    fn find_raw(&self, inputs: &Inputs, download: Download<'_>) -> Result<Installed, Miss> {
        let found = self.find_fitting(key::raw(inputs), download);
        match self.lesser_kind() {
            Some(kind) if found.is_err() || self.context.request.clean => {
                self.find_fitting(key::variant(key::raw(inputs), kind), &mut |_| None)
            }
            _ => found,
        }
    }

    fn lesser_kind(&self) -> Option<&'static str> {
        self.recipe.project()?;
        match (self.context.request.is_incremental(), self.context.unwatched().is_some()) {
            (true, true) => Some("incremental and unwatched"),
            (true, false) => Some("incremental"),
            (false, true) => Some("unwatched"),
            (false, false) => None,
        }
    }

    /// Packages fix their own bytes, so their settled entry can be found without the raw one.
    fn find_settled(&self, inputs: &Inputs, raw: Option<&Installed>) -> Result<Installed, Miss> {
        let of_project = raw.filter(|_| self.recipe.project().is_some());
        let key = of_project.map_or_else(|| inputs.key(), |raw| key::settled(inputs, raw));
        settle::find(self.context, &self.recipe.name, key)
    }

    fn find_in_store(&self, inputs: &Inputs) -> Result<Entries, Miss> {
        let raw =
            self.recipe.project().map(|_| self.find_raw(inputs, &mut |_| None)).transpose()?;
        if raw.is_none() {
            self.context.request.store.keep(&self.raw_name(), key::raw(inputs));
        }
        let settled = self.find_settled(inputs, raw.as_ref())?;
        Ok(Entries { settled, raw, action: None, replaces_remote: false })
    }

    fn explain(&self, inputs: &Inputs, miss: Miss) -> Vec<Reason> {
        miss.reason.map_or_else(|| self.reasons(inputs), |reason| vec![*reason])
    }

    /// For `plan`: the store's entry, or why there is none. A raw entry is settled, to learn its bytes.
    pub fn find(&self, inputs: &Inputs, needs: &Needs<'_>) -> Result<Installed, Vec<Reason>> {
        let settle_now = || {
            let store = &self.context.request.store;
            let raw =
                self.find_raw(inputs, &mut |_| None).ok().or_else(|| self.unrepeatable(inputs))?;
            let _locks = (store.enter(|| ()).ok()?, store.lock(&raw.key.short(), || ()).ok()?);
            let make =
                |miss: Miss| settle::settle(self.context, self.recipe, &raw, needs, miss.key);
            self.find_settled(inputs, Some(&raw)).or_else(make).ok()
        };
        match self.find_in_store(inputs) {
            Ok(entries) => Ok(entries.settled),
            Err(Miss { reason: None, .. }) => settle_now().ok_or_else(|| self.reasons(inputs)),
            Err(miss) => Err(self.explain(inputs, miss)),
        }
    }

    /// A store of format 1 has only the settled entry of a prebuilt component.
    fn unrepeatable(&self, inputs: &Inputs) -> Option<Installed> {
        let found = self.context.request.store.find(&self.recipe.name, inputs.key()).ok()??;
        (self.recipe.project().is_none() && found.provenance.rules.is_none()).then_some(found)
    }

    pub fn obtain(&self, needs: &Needs<'_>, outcome: &mut Outcome) -> Result<(Finished, Upload)> {
        let (inputs, started, subject) =
            (self.inputs(needs), Instant::now(), self.recipe.name.as_str());
        outcome.key = Some(inputs.key());
        outcome.status = Status::Cached;
        let found = match self.context.request.clean {
            true => Err(vec![Reason::Clean]),
            false => self.find_in_store(&inputs).map_err(|miss| self.explain(&inputs, miss)),
        };
        let Entries { settled, raw, action, replaces_remote } = found.or_else(|reasons| {
            reasons.iter().for_each(|reason| tracing::debug!("{subject}: {reason}"));
            outcome.reasons = reasons;
            self.fill_store(&inputs, needs, outcome)
        })?;
        outcome.warnings = raw.as_ref().map(|raw| self.warnings(raw)).unwrap_or_default();
        outcome.warnings.iter().for_each(|warning| self.warn(warning));
        outcome.repairs = settled.provenance.repairs.clone();
        install::check_provides(self.recipe, &settled)?;
        key::remember(&self.context.request.store, &self.workspace, &inputs);
        let took = |action| format!("{action} in {:.1} s", started.elapsed().as_secs_f64());
        let result = action.map_or_else(|| "cached".into(), took);
        (self.context.progress)(Event::Done { subject, result: Some(&result) });
        let is_incremental = raw.as_ref().is_some_and(|raw| raw.provenance.is_incremental);
        let (origins, patches) = (self.origins(&settled), self.applied_patches());
        Ok((
            Finished { installed: settled, origins, patches, is_incremental },
            Upload { raw, replaces_remote },
        ))
    }

    /// Told on each run that uses the entry.
    fn warnings(&self, raw: &Installed) -> Vec<String> {
        let (provenance, mut all) = (&raw.provenance, Vec::new());
        if let Some(gap) = &provenance.gap {
            all.push(format!(
                "what the build reads was not checked: {gap}\n  so its result is not shared, and only what its tools declare can outdate it"
            ));
        }
        let typed = self
            .recipe
            .project()
            .iter()
            .flat_map(|project| &project.cmake.from_flags)
            .collect::<Vec<_>>();
        let unread: Vec<_> =
            provenance.unread_defines.iter().filter(|one| typed.contains(one)).collect();
        if !unread.is_empty() {
            all.push(format!(
                "CMake never read -D {}, so the build is as it would be without\n  help: check the spelling",
                some_of(unread, 8)
            ));
        }
        all
    }

    /// Fetches or makes the raw entry, and settles it.
    fn fill_store(
        &self,
        inputs: &Inputs,
        needs: &Needs<'_>,
        outcome: &mut Outcome,
    ) -> Result<Entries> {
        let (request, raw_name) = (self.context.request, self.raw_name());
        let waiting = || self.announce(Phase::WaitingForBuild);
        let _lock = request.store.lock(&key::raw(inputs).short(), waiting)?;
        if !request.clean
            && let Ok(entries) = self.find_in_store(inputs)
        {
            return Ok(Entries { action: Some("made by another build"), ..entries });
        }
        let is_damaged = matches!(outcome.reasons[..], [Reason::Damaged { .. }]);
        if is_damaged {
            self.warn(&outcome.reasons[0].to_string());
        }
        let (mut action, mut replaces_remote) = (None, request.clean);
        let found = self.find_raw(inputs, &mut |key| {
            let fetch = |remote: &Remote| remote.fetch(&request.store, &raw_name, key);
            let fetched = (!replaces_remote).then(|| self.ask_remote(fetch))?;
            replaces_remote = fetched.is_none();
            fetched.flatten().inspect(|_| action = Some("fetched from the remote cache"))
        });
        let raw = match (found, self.unrepeatable(inputs).filter(|_| !request.clean)) {
            (Ok(raw), _) if !request.clean => raw,
            // Its packages may be out of reach by now.
            (Err(miss), Some(old)) => self.make(&raw_name, miss.key, needs).unwrap_or(old),
            (found, _) => {
                outcome.status = Status::Built;
                outcome.logs =
                    self.recipe.project().map(|_| self.workspace.logs().to_string_lossy().into());
                action = Some(if self.recipe.project().is_some() { "built" } else { "unpacked" });
                if let Err(Miss { reason: Some(reason), .. }) = &found
                    && let Reason::HostChanged { .. } = **reason
                {
                    self.note(&reason.to_string());
                    outcome.reasons = vec![Reason::clone(reason)];
                }
                self.make(&raw_name, found.map_or_else(|miss| miss.key, |raw| raw.key), needs)?
            }
        };
        match action {
            None if is_damaged => (outcome.status, action) = (Status::Built, Some("restored")),
            None => outcome.reasons.clear(),
            _ => {}
        }
        let settled = match self.find_settled(inputs, Some(&raw)) {
            Ok(settled) if !request.clean => settled,
            found => {
                let key = found.map_or_else(|miss| miss.key, |settled| settled.key);
                settle::settle(self.context, self.recipe, &raw, needs, key)
                    .inspect(|settled| self.tell_repairs(settled))?
            }
        };
        let raw = Some(raw).filter(|raw| raw.key != inputs.key());
        Ok(Entries { settled, raw, action, replaces_remote })
    }

    fn tell_repairs(&self, installed: &Installed) {
        let repairs = &installed.provenance.repairs;
        let shown =
            if tracing::enabled!(tracing::Level::DEBUG) { usize::MAX } else { REPAIRS_SHOWN };
        for repair in repairs.iter().take(shown) {
            self.note(&format!("repaired {}: {}", repair.path, repair.change));
        }
        if repairs.len() > shown {
            let more = plural(repairs.len() - shown, "more repair");
            self.note(&format!("{more}; --format json lists all"));
        }
    }

    /// Gives the remote cache this component, if it lacks it.
    pub fn offer(&self, Upload { raw, replaces_remote }: Upload) {
        let request = self.context.request;
        if !request.remote.as_ref().is_some_and(Remote::is_writable) {
            return;
        }
        let of_packages = || self.find_raw(&self.inputs(&[]), &mut |_| None).ok();
        let Some(raw) = raw.or_else(of_packages) else { return };
        if let Some(why) = raw.provenance.why_private() {
            return self.note(&format!("not uploaded to the remote cache, since {why}"));
        }
        self.ask_remote(|remote| {
            remote.offer(&request.store, &self.raw_name(), &raw, replaces_remote)
        });
    }

    /// `None` if there is no remote cache, or it failed: that costs only a warning.
    fn ask_remote<T>(&self, question: impl FnOnce(&Remote) -> Result<T>) -> Option<T> {
        let request = self.context.request;
        let is_usable =
            |remote: &&Remote| request.network == Network::Online || !remote.needs_network();
        let warn = |error: &Error| self.warn(&format!("remote cache: {error}"));
        question(request.remote.as_ref().filter(is_usable)?).inspect_err(warn).ok()
    }
}
