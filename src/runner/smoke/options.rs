//! What to test.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::rocm::GpuTarget;
use crate::runner::virtual_gpu::VirtualGpu;

pub struct Options {
    pub store: Option<PathBuf>,
    /// The targets to compile for. Empty means the virtual GPUs, the tree's own list, or else the
    /// default target.
    pub gpus: Vec<GpuTarget>,
    /// Empty means this machine's real GPUs.
    pub virtual_gpus: Vec<VirtualGpu>,
    pub require_gpu: bool,
    /// For each child.
    pub limit: Duration,
}
