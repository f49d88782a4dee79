//! Getting one component ready: from the store, else from the remote cache, else by making it.

use std::time::Instant;

use super::component::{Component, Needs, Ready};
use super::lookup::{self, Entries, Miss};
use super::outcome::{Outcome, Status};
use super::share::Offer;
use super::{key, unpack};
use crate::build::source;
use crate::fetch::FetchError;
use crate::format::prose::{plural, some_of};
use crate::store::{Inputs, Installed, Reason};
use crate::sys::progress::{Event, Phase};
use crate::sys::{Error, Result};

/// How many of a component's repairs are printed. `-v` and the JSON have all.
const REPAIRS_SHOWN: usize = 3;

/// Where this run got a raw entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Store,
    RemoteCache,
    Made,
}

struct Raw {
    entry: Installed,
    source: Source,
    /// The remote cache's entry is corrupt, or `--clean` has made a new one.
    replaces_remote: bool,
}

struct Obtained {
    entries: Entries,
    /// What this run did for it, as in "built in 2.0 s".
    action: Option<&'static str>,
    replaces_remote: bool,
}

impl Component<'_> {
    pub fn obtain(&self, needs: &Needs<'_>, outcome: &mut Outcome) -> Result<(Ready, Offer)> {
        let (inputs, started) = (self.inputs(needs), Instant::now());
        let subject = self.recipe.name.as_str();
        (outcome.key, outcome.status) = (Some(inputs.key()), Status::Cached);
        let found = match self.context.request.clean {
            true => Err(vec![Reason::Clean]),
            false => self.find_in_store(&inputs).map_err(|miss| self.explain(&inputs, miss)),
        };
        let Obtained { entries, action, replaces_remote } = match found {
            Ok(entries) => Obtained { entries, action: None, replaces_remote: false },
            Err(reasons) => {
                reasons.iter().for_each(|reason| tracing::debug!("{subject}: {reason}"));
                outcome.reasons = reasons;
                self.fill_store(&inputs, needs, outcome)?
            }
        };
        outcome.warnings = self.warnings(&entries);
        outcome.warnings.iter().for_each(|warning| self.warn(warning));
        let Entries { raw, repaired } = entries;
        outcome.repairs = repaired.provenance.repairs.clone();
        unpack::check_provides(self.recipe, &repaired)?;
        // The key does not cover what is left out, so a cached build is asked too.
        let sought = raw.as_ref().map_or(&[][..], |raw| &raw.provenance.sought);
        if let Some(missed) = source::missed(&self.sources, sought) {
            return Err(Error::fault(missed).help(source::ABOUT_LEFT_OUT));
        }
        key::remember(&self.context.request.store, &self.workspace, &inputs);
        let took = |action| format!("{action} in {:.1} s", started.elapsed().as_secs_f64());
        let result = action.map_or_else(|| "cached".into(), took);
        (self.context.progress)(Event::Done { subject, result: Some(&result) });
        let ready = Ready {
            origins: self.origins(&repaired),
            patches: self.applied_patches(),
            is_incremental: raw.as_ref().is_some_and(|raw| raw.provenance.is_incremental),
            installed: repaired,
        };
        Ok((ready, Offer { raw, replaces_remote }))
    }

    /// Gets the raw entry and repairs it, while other runs that want the same wait.
    fn fill_store(
        &self,
        inputs: &Inputs,
        needs: &Needs<'_>,
        outcome: &mut Outcome,
    ) -> Result<Obtained> {
        let request = self.context.request;
        let waiting = || self.announce(Phase::WaitingForBuild);
        let _lock = request.store.lock(&key::raw(inputs).short(), waiting)?;
        let was_damaged = matches!(outcome.reasons[..], [Reason::Damaged { .. }]);
        if was_damaged {
            self.warn(&outcome.reasons[0].to_string());
        }
        let Raw { entry: raw, source, replaces_remote } =
            self.obtain_raw(inputs, needs, outcome)?;
        let found = self.find_repaired(inputs, Some(&raw));
        let action = match source {
            Source::Made if self.recipe.project().is_some() => Some("built"),
            Source::Made => Some("unpacked"),
            Source::RemoteCache => Some("fetched from the remote cache"),
            Source::Store if found.is_ok() => Some("made by another build"),
            Source::Store if was_damaged => {
                outcome.status = Status::Built;
                Some("restored")
            }
            // Only the repairs are repeated, and that counts as cached.
            Source::Store => {
                outcome.reasons.clear();
                None
            }
        };
        let repaired = match found {
            Ok(repaired) if !request.clean => repaired,
            found => (self.repair(&raw, needs, lookup::last_key(&found)))
                .inspect(|repaired| self.tell_repairs(repaired))?,
        };
        // An entry of format 1 is not what the packages hold, so it is not offered to others.
        let raw = Some(raw).filter(|raw| raw.key != inputs.key());
        Ok(Obtained { entries: Entries { raw, repaired }, action, replaces_remote })
    }

    fn obtain_raw(&self, inputs: &Inputs, needs: &Needs<'_>, outcome: &mut Outcome) -> Result<Raw> {
        let is_clean = self.context.request.clean;
        let (mut source, mut replaces_remote) = (Source::Store, is_clean);
        let found = self.find_raw(inputs, &mut |key| {
            let answer = (!replaces_remote).then(|| self.download(key))?;
            replaces_remote = answer.is_none();
            answer.flatten().inspect(|_| source = Source::RemoteCache)
        });
        let key = lookup::last_key(&found);
        match found {
            Ok(entry) if !is_clean => return Ok(Raw { entry, source, replaces_remote }),
            Err(Miss { reason: Some(reason), .. })
                if matches!(*reason, Reason::HostChanged { .. }) =>
            {
                self.note(&reason.to_string());
                outcome.reasons = vec![*reason];
            }
            _ => {}
        }
        let of_format_1 = self.find_of_format_1(inputs).filter(|_| !is_clean);
        if of_format_1.is_none() {
            outcome.status = Status::Built;
        }
        outcome.logs =
            self.recipe.project().map(|_| self.workspace.logs().to_string_lossy().into());
        let (entry, source) = match (self.make(&self.raw_name(), key, needs), of_format_1) {
            // Its packages are out of reach by now.
            (Err(error), Some(old)) if error.find::<FetchError>().is_some() => (old, Source::Store),
            (made, Some(_)) => (made?, Source::Store),
            (made, None) => (made?, Source::Made),
        };
        Ok(Raw { entry, source, replaces_remote })
    }

    /// Told on each run that uses the entries.
    fn warnings(&self, Entries { raw, repaired }: &Entries) -> Vec<String> {
        let (Some(raw), Some(project)) = (raw, self.recipe.project()) else { return Vec::new() };
        let mut all = Vec::new();
        if let Some(gap) = &raw.provenance.gap {
            all.push(format!(
                "what the build reads was not checked: {gap}\n  so its result is not shared, and only what its tools declare can outdate it"
            ));
        }
        let was_typed = |name: &&String| project.cmake.from_flags.contains(name);
        let unread = some_of(raw.provenance.unread_defines.iter().filter(was_typed), 8);
        if !unread.is_empty() {
            all.push(format!(
                "CMake never read -D {unread}, so the build is as it would be without\n  help: check the spelling"
            ));
        }
        let holders = some_of(&repaired.provenance.naming_the_prefix, 5);
        if !holders.is_empty() {
            all.push(format!(
                "$PREFIX is compiled into {holders}\n  that folder exists nowhere, so the path cannot be opened\n  help: have the program work it out from /proc/self/exe or dladdr"
            ));
        }
        let holders = some_of(&repaired.provenance.naming_the_store, 5);
        if !holders.is_empty() {
            all.push(format!(
                "the path of its folder in the store is in {holders}\n  so the tree may depend on this machine, and another store gives other bytes\n  help: patch the project, or `exclude` those files"
            ));
        }
        all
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
}
