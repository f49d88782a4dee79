//! The processes that a CTest test has left, such as a fixture's server.

use super::context::Context;
use crate::cmake::ctest::TEST_ID;
use crate::report::Finding;
use crate::runner::run::load_log::LoadLog;
use crate::sys::Result;
use crate::sys::foreground::processes;

/// They are watched until the run ends, and killed on drop.
pub struct Background {
    log: LoadLog,
    id: String,
    /// The headlines that the test's own result has been given.
    told: Vec<String>,
}

impl Background {
    pub fn new(log: LoadLog, id: &str, told: &[Finding]) -> Self {
        let told = told.iter().map(|finding| finding.headline().into()).collect();
        Self { log, id: id.into(), told }
    }

    /// What was found after the test had ended.
    pub fn finish(self, context: &Context<'_>) -> Result<Vec<Finding>> {
        let mut findings = context.harness.watch.findings(&self.log.read(|_| true)?);
        findings.retain(|finding| !self.told.iter().any(|told| told == finding.headline()));
        Ok(findings)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        processes::kill_marked(TEST_ID, &self.id);
    }
}
