//! A component and the remote cache. Only raw entries are shared, and a failure costs only a warning.

use super::component::Component;
use crate::fetch::Network;
use crate::format::digest::Digest;
use crate::store::{Installed, Remote};
use crate::sys::{Error, Result};

/// What the remote cache gets, once those that need the component have gone ahead.
pub struct Offer {
    pub raw: Option<Installed>,
    /// Whether it is uploaded even if the remote cache has that key.
    pub replaces_remote: bool,
}

impl Component<'_> {
    /// `None` if the remote cache could not answer, and `Some(None)` if it lacks the entry.
    pub(super) fn download(&self, key: Digest) -> Option<Option<Installed>> {
        self.ask_remote(|remote| remote.fetch(&self.context.request.store, &self.raw_name(), key))
    }

    pub fn upload(&self, Offer { raw, replaces_remote }: Offer) {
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

    fn ask_remote<T>(&self, question: impl FnOnce(&Remote) -> Result<T>) -> Option<T> {
        let request = self.context.request;
        let is_usable =
            |remote: &&Remote| request.network == Network::Online || !remote.needs_network();
        let warn = |error: &Error| self.warn(&format!("remote cache: {error}"));
        question(request.remote.as_ref().filter(is_usable)?).inspect_err(warn).ok()
    }
}
