//! Test results set beside an earlier run's: which failures are new.

use std::path::Path;

use foldhash::HashSet;
use serde::Serialize;

use crate::format::report::junit::{self, Case};
use crate::sys::Result;

/// The tests that failed in an earlier run, by class and name.
pub struct Baseline(HashSet<(String, String)>);

#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    pub new: Vec<String>,
    pub fixed: Vec<String>,
    pub pre_existing: Vec<String>,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let failed = junit::read(path)?.into_iter().filter(Case::has_failed);
        Ok(Self(failed.map(|case| (case.class, case.name)).collect()))
    }

    /// With no baseline, every failure is new.
    pub fn none() -> Self {
        Self(HashSet::default())
    }

    pub fn had_failed(&self, case: &Case) -> bool {
        self.0.contains(&(case.class.clone(), case.name.clone()))
    }

    pub fn compare(&self, cases: &[Case]) -> Comparison {
        let mut comparison = Comparison::default();
        for case in cases {
            match (case.has_failed(), self.had_failed(case)) {
                (true, false) => comparison.new.push(case.title()),
                (true, true) => comparison.pre_existing.push(case.title()),
                (false, true) if case.verdict == junit::Verdict::Passed => {
                    comparison.fixed.push(case.title())
                }
                _ => {}
            }
        }
        comparison
    }
}
