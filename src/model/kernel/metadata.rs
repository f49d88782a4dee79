//! The MessagePack notes in which a code object describes its kernels.

use goblin::elf::section_header::SHT_NOTE;
use serde::Deserialize;

use super::object::Object;
use crate::model::elf::bundle::number;
use crate::model::gpu_code::{Error, Result, corrupt, decode};

const NT_AMDGPU_METADATA: u64 = 32;
const NOTE_HEADER_SIZE: usize = 12;

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Metadata>,
}

#[derive(Deserialize)]
pub struct Metadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// That of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u32,
    #[serde(rename = ".agpr_count", default)]
    pub agprs: u32,
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    pub vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    pub sgpr_spills: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch_bytes: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    pub dynamic_stack: bool,
    #[serde(rename = ".group_segment_fixed_size")]
    pub lds_bytes: u32,
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_workgroup_size: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_workgroup_size: Option<[u32; 3]>,
}

/// Each object that was linked in has left a note of its own. `None` if there is no note.
pub fn read(object: &Object<'_>) -> Result<Option<Vec<Metadata>>> {
    let mut kernels: Option<Vec<Metadata>> = None;
    for section in object.sections.iter().filter(|section| section.kind == SHT_NOTE) {
        let bytes = object.contents(section)?;
        let mut rest = &bytes[..];
        while rest.len() >= NOTE_HEADER_SIZE {
            let [owner_size, size] = [0, 4].map(|at| number(rest, at, 4) as usize);
            let start = NOTE_HEADER_SIZE + owner_size.next_multiple_of(4);
            let Some(body) = rest.get(start..start + size) else {
                return corrupt("a note is cut short");
            };
            let is_ours = rest[NOTE_HEADER_SIZE..start].starts_with(b"AMDGPU\0");
            if is_ours && number(rest, 8, 4) == NT_AMDGPU_METADATA {
                let note: Note = decode(body)
                    .map_err(|error| Error::Corrupt(format!("its metadata: {error}")))?;
                kernels.get_or_insert_default().extend(note.kernels);
            }
            rest = rest.get(start + size.next_multiple_of(4)..).unwrap_or_default();
        }
    }
    Ok(kernels)
}
