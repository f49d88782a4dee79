//! What a kernel needs of a GPU.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Figures {
    /// As in the metadata, which counts AGPRs in where both share one register file.
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    pub vgpr_spills: u32,
    pub sgpr_spills: u32,
    /// For each lane.
    pub scratch_bytes: u32,
    /// Whether it needs more scratch than that, for recursion or a call through a pointer.
    pub dynamic_stack: bool,
    /// For each workgroup, without what a launch adds.
    pub lds_bytes: u32,
    /// Without the functions that it calls.
    pub code_bytes: u64,
    /// Waves on each SIMD, at best. `None` for a GPU that stage does not know.
    pub occupancy: Option<u32>,
    pub wave_size: u32,
    pub max_workgroup_size: u32,
    pub line_tables: bool,
}

impl Figures {
    pub fn spills(&self) -> u64 {
        u64::from(self.vgpr_spills) + u64::from(self.sgpr_spills)
    }
}
