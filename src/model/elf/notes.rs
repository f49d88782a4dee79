//! ELF notes: the build ID, the processor level, and the libraries that a file says it opens (`.note.dlopen`).

use goblin::elf::note::NT_GNU_BUILD_ID;
use goblin::elf::program_header::PT_NOTE;
use goblin::elf::section_header::SHT_NOTE;
use serde::Deserialize;

use super::image::{Image, number, until_nul};
use super::names::Soname;

const NT_FDO_DLOPEN_METADATA: u32 = 0x407c_0c0a;
const NT_GNU_PROPERTY_TYPE_0: u32 = 5;
const GNU_PROPERTY_X86_ISA_1_NEEDED: u64 = 0xc000_8002;
/// The most notes' tables read from one file, and the most bytes read from each.
const TABLE_LIMIT: usize = 32;
const SIZE_LIMIT: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Required,
    #[default]
    Recommended,
    Suggested,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct DlopenNote {
    /// Alternatives, the most wanted first.
    #[serde(rename = "soname")]
    pub names: Vec<Soname>,
    #[serde(default)]
    pub priority: Priority,
}

impl Image {
    pub(super) fn dlopen_notes(&self) -> Vec<DlopenNote> {
        let notes = self.notes(b"FDO", NT_FDO_DLOPEN_METADATA);
        let lists = notes.iter().map(|json| serde_json::from_slice::<Vec<_>>(until_nul(json)));
        // ld.so ignores these notes, so one that is not valid breaks no load.
        lists.flatten().flatten().collect()
    }

    /// The build ID in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        let id = self.notes(b"GNU", NT_GNU_BUILD_ID).into_iter().find(|id| id.len() >= 2)?;
        Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// The N of the highest `x86-64-vN` that a 64-bit file is marked as needing.
    pub fn x86_level(&self) -> Option<u32> {
        let properties = self.notes(b"GNU", NT_GNU_PROPERTY_TYPE_0).into_iter().next()?;
        let mut rest = &properties[..];
        while number(rest, 0, 4) != GNU_PROPERTY_X86_ISA_1_NEEDED {
            rest = rest.get(8 + (number(rest, 4, 4) as usize).next_multiple_of(8)..)?;
        }
        Some(number(rest, 8, 4).checked_ilog2()? + 1)
    }

    fn notes(&self, owner: &[u8], kind: u32) -> Vec<Vec<u8>> {
        let sections = self.sections.iter().filter(|section| section.sh_type == SHT_NOTE);
        let mut tables: Vec<_> =
            sections.map(|s| (s.sh_offset, s.sh_size, s.sh_addralign)).collect();
        if tables.is_empty() {
            tables.extend(self.segments_of(PT_NOTE).map(|s| (s.p_offset, s.p_filesz, s.p_align)));
        }
        let mut found = Vec::new();
        for (offset, size, alignment) in tables.into_iter().take(TABLE_LIMIT) {
            let bytes = self.read("notes", offset, size.min(SIZE_LIMIT)).unwrap_or_default();
            let alignment = if alignment == 8 { 8 } else { 4 };
            let mut rest = bytes.as_slice();
            while rest.len() >= 12 {
                let name_end = 12 + number(rest, 0, 4) as usize;
                let start = name_end.next_multiple_of(alignment);
                let end = start + number(rest, 4, 4) as usize;
                let Some(body) = rest.get(start..end) else { break };
                if until_nul(&rest[12..name_end]) == owner && number(rest, 8, 4) == u64::from(kind)
                {
                    found.push(body.to_vec());
                }
                rest = rest.get(end.next_multiple_of(alignment)..).unwrap_or_default();
            }
        }
        found
    }
}
