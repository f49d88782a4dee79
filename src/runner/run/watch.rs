//! The watch: ld.so's audit interface records what a command loads, and that becomes findings.

use std::path::{Path, PathBuf};

use super::home::Home;
use super::load_log::LoadLog;
use crate::model::environment::Layout;
use crate::model::host::Host;
use crate::model::rocm::{FACTS, HostRocm};
use crate::sys::Result;
use crate::sys::environment::Variables;

pub struct Watch<'a> {
    pub tree: Layout,
    /// Real folders whose ROCm libraries are not the host's.
    pub own: Vec<PathBuf>,
    pub others: HostRocm<'a>,
    pub home: Home,
    /// Libraries of the host through which this machine reaches its GPU.
    pub(super) drivers: Vec<&'static str>,
}

impl<'a> Watch<'a> {
    /// `variables` are the caller's, which may name a ROCm of the host.
    pub fn new(
        tree: Layout,
        own: Vec<PathBuf>,
        host: &'a Host,
        variables: &Variables,
        store: Option<&Path>,
    ) -> Result<Self> {
        let in_use = FACTS.watch.drivers.iter().filter(|driver| driver.device.exists());
        let drivers: Vec<&str> = in_use.map(|driver| driver.library.as_str()).collect();
        drivers.iter().for_each(|name| tracing::debug!("{name} may come from the host"));
        let others = HostRocm::new(host, variables, own.clone());
        Ok(Self { tree, own, others, home: Home::find(store)?, drivers })
    }

    /// A log for one command and all its children.
    pub fn begin(&self) -> Result<LoadLog> {
        LoadLog::new(&self.own, &self.drivers, &self.home.join("journals"), self.home.auditor()?)
    }
}
