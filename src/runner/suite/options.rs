//! The settings of one run of a suite.

use std::path::PathBuf;
use std::time::Duration;

use super::origin::Origin;
use super::shard::Shard;
use crate::fetch::Network;
use crate::model::rocm::GpuTarget;
use crate::report::baseline::Baseline;
use crate::runner::virtual_gpu::VirtualGpu;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Run,
    /// Into a folder that another machine can run.
    Build,
    /// Only as much is built as it takes to name the tests.
    List,
}

/// What the command line adds to a suite, or puts in place of its settings.
pub struct Options {
    pub goal: Goal,
    pub prefix: PathBuf,
    pub output: Option<PathBuf>,
    /// Of the suite, if `output` is left to the default.
    pub origin: Option<Origin>,
    pub store: Option<PathBuf>,
    pub network: Network,
    pub update: bool,
    pub gpus: Vec<GpuTarget>,
    /// With any, the tests are rehearsed on them.
    pub virtual_gpus: Vec<VirtualGpu>,
    pub flags: Vec<String>,
    pub defines: Vec<(String, String)>,
    /// Parts of names. Empty means every test.
    pub only: Vec<String>,
    pub exclude: Vec<String>,
    pub shard: Option<Shard>,
    pub retries: u16,
    /// One test at a time, with all GPUs.
    pub serial: bool,
    pub limit: Option<Duration>,
    pub build_limit: Duration,
    pub jobs: usize,
    pub isolate: bool,
    pub informational: bool,
    pub baseline: Option<Baseline>,
}
