//! How many waves of a kernel one SIMD can hold, as LLVM counts since release 20.

use super::facts::Family;
use super::metadata::Metadata;

/// In COMPUTE_PGM_RSRC1.
const WGP_MODE: u32 = 1 << 29;
const SGPR_BLOCK: u32 = 8;
const LARGEST_WORKGROUP: u32 = 1024;

/// `resources` is the descriptor's COMPUTE_PGM_RSRC1. Its register counts are what the GPU
/// allocates, which is more than the metadata's where `amdgpu_waves_per_eu` sets a maximum.
pub fn occupancy(target: &str, kernel: &Metadata, resources: u32) -> Option<u32> {
    let family = Family::of(target)?;
    let widening = match kernel.wave_size {
        32 => 2,
        64 => 1,
        _ => return None,
    };
    let vgprs = ((resources & 0x3f) + 1) * family.descriptor_block * widening;
    let by_vgprs = family.vgprs * widening / vgprs.next_multiple_of(family.vgpr_block * widening);
    let sgprs = kernel.sgprs.max((resources >> 6 & 0xf) * SGPR_BLOCK + 1);
    let by_sgprs = family.sgpr_steps.iter().filter(|(from, _)| sgprs >= *from).map(|step| step.1);
    let units = if family.has_wgp && resources & WGP_MODE != 0 { 2 } else { 1 };
    let least = by_sgprs.fold(by_vgprs.min(by_workgroups(family, units, kernel)), u32::min);
    Some(least.clamp(1, family.waves))
}

/// The limit that LDS and barriers set, on the `units` compute units that a workgroup shares.
fn by_workgroups(family: &Family, units: u32, kernel: &Metadata) -> u32 {
    let (simds, barriers) = (family.simds * units, family.barriers * units);
    let slots = family.waves * simds;
    let fit_in_lds = family.lds_bytes * units / kernel.lds_bytes.max(1);
    // A workgroup of one wave needs no barrier.
    let groups =
        |waves: u32| (slots / waves).min(fit_in_lds).min(if waves == 1 { slots } else { barriers });
    let largest = kernel.max_workgroup_size.clamp(1, LARGEST_WORKGROUP).div_ceil(kernel.wave_size);
    let is_fixed = kernel.required_workgroup_size.is_some_and(|sizes| !sizes.contains(&0));
    let smallest = if is_fixed { largest } else { 1 };
    let mut waves = largest * groups(largest);
    // Where small workgroups fill more slots, they are made as large as leaves room for as many.
    if waves < smallest * groups(smallest) {
        waves = groups(smallest) * largest.min(slots / groups(smallest));
    }
    waves.div_ceil(simds)
}
