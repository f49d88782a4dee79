//! Finding a component's entries in the store.
//!
//! A key says what `stage` hands to a build, not what the build found on the host, nor which tools
//! repaired it. So an entry under the right key may still not fit. It then leads on to another key,
//! which includes the difference, until an entry fits or the place is empty. That way machines which
//! differ share a cache without replacing each other's results.

use std::collections::BTreeSet;

use super::component::Component;
use super::{key, repair};
use crate::build::builder::Surroundings;
use crate::format::digest::Digest;
use crate::format::setting::Name;
use crate::store::{Inputs, Installed, Reason};

/// Brings the raw entry of a key from the remote cache.
pub type Download<'a> = &'a mut dyn FnMut(Digest) -> Option<Installed>;

pub struct Entries {
    /// A prebuilt component's is not read unless it is needed.
    pub raw: Option<Installed>,
    pub repaired: Installed,
}

/// No entry fits.
pub struct Miss {
    /// Where a new entry goes.
    pub key: Digest,
    /// What was wrong with the last entry on the way, if there was one.
    pub reason: Option<Box<Reason>>,
}

impl Miss {
    fn at(key: Digest) -> Self {
        Self { key, reason: None }
    }
}

/// The key at which a lookup ended, whether or not an entry is there.
pub fn last_key(found: &Result<Installed, Miss>) -> Digest {
    found.as_ref().map_or_else(|miss| miss.key, |entry| entry.key)
}

impl Component<'_> {
    pub(super) fn raw_name(&self) -> Name {
        let name = &self.recipe.name;
        Name::try_from(format!("raw-{name}")).unwrap_or_else(|_| name.clone())
    }

    pub(super) fn find_in_store(&self, inputs: &Inputs) -> Result<Entries, Miss> {
        let raw =
            self.recipe.project().map(|_| self.find_raw(inputs, &mut |_| None)).transpose()?;
        if raw.is_none() {
            self.context.request.store.keep(&self.raw_name(), key::raw(inputs));
        }
        Ok(Entries { repaired: self.find_repaired(inputs, raw.as_ref())?, raw })
    }

    /// Why the component must be made.
    pub(super) fn explain(&self, inputs: &Inputs, miss: Miss) -> Vec<Reason> {
        miss.reason.map_or_else(|| self.reasons(inputs), |reason| vec![*reason])
    }

    /// A traced build in an empty folder answers every run. Any other answers only its own kind.
    pub(super) fn find_raw(
        &self,
        inputs: &Inputs,
        download: Download<'_>,
    ) -> Result<Installed, Miss> {
        let found = self.find_for_this_host(key::raw(inputs), download);
        match self.private_kind() {
            Some(kind) if found.is_err() || self.context.request.clean => {
                self.find_for_this_host(key::variant(key::raw(inputs), kind), &mut |_| None)
            }
            _ => found,
        }
    }

    /// What sets this run's results apart from those that are shared. The words are part of keys.
    fn private_kind(&self) -> Option<&'static str> {
        self.recipe.project()?;
        match (self.context.request.is_incremental(), self.context.why_untraced().is_some()) {
            (true, true) => Some("incremental and untraced"),
            (true, false) => Some("incremental"),
            (false, true) => Some("untraced"),
            (false, false) => None,
        }
    }

    fn find_for_this_host(&self, key: Digest, download: Download<'_>) -> Result<Installed, Miss> {
        let (name, mut miss) = (self.raw_name(), Miss::at(key));
        loop {
            let Some(raw) = self.read_entry(&name, &mut miss).or_else(|| download(miss.key)) else {
                return Err(miss);
            };
            let reads = &raw.provenance.reads;
            let changed = reads.changed(&|question| self.answer(question));
            if changed.is_empty() {
                return Ok(raw);
            }
            let files: BTreeSet<String> = changed.iter().map(|(one, _)| one.to_string()).collect();
            miss.reason = Some(Reason::HostChanged { files: Vec::from_iter(files) }.into());
            if reads.unsteady().next().is_some() {
                // It fits no host, so the next result takes its place.
                return Err(miss);
            }
            miss.key = key::variant(miss.key, &Digest::of_value(&changed).to_string());
        }
    }

    /// Packages fix their own bytes, so their repaired entry can be found without the raw one.
    pub(super) fn find_repaired(
        &self,
        inputs: &Inputs,
        raw: Option<&Installed>,
    ) -> Result<Installed, Miss> {
        let of_project = raw.filter(|_| self.recipe.project().is_some());
        let mut miss =
            Miss::at(of_project.map_or_else(|| inputs.key(), |raw| key::repaired(inputs, raw)));
        loop {
            match self.read_entry(&self.recipe.name, &mut miss) {
                None => return Err(miss),
                Some(entry) if repair::is_current(&entry, &self.context.tools) => return Ok(entry),
                Some(_) => {
                    miss.key = key::variant(miss.key, &repair::identity(&self.context.tools))
                }
            }
        }
    }

    /// A store of format 1 has one entry of a prebuilt component, which can stand in for the raw one.
    pub(super) fn find_of_format_1(&self, inputs: &Inputs) -> Option<Installed> {
        let found = self.read_entry(&self.recipe.name, &mut Miss::at(inputs.key()))?;
        (self.recipe.project().is_none() && found.provenance.rules.is_none()).then_some(found)
    }

    /// A damaged entry counts as absent, and becomes the reason of the miss.
    fn read_entry(&self, name: &Name, miss: &mut Miss) -> Option<Installed> {
        self.context.request.store.find(name, miss.key).unwrap_or_else(|error| {
            miss.reason = Some(Reason::Damaged { cause: error.to_string() }.into());
            None
        })
    }
}
