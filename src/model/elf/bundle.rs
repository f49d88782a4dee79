//! The sections in which a host file keeps GPU code.

use std::ops::Range;

use goblin::elf::section_header::SHT_NOBITS;

use super::error::Result;
use super::image::Image;
pub use super::image::number;

/// Offload bundles, which HIP registers when the file is loaded.
pub const SECTION: &str = ".hip_fatbin";
pub const OFFLOADING_SECTION: &str = ".llvm.offloading";
pub const KPACK_SECTION: &str = ".rocm_kpack_ref";
/// Starts the name of a section that is one entry of a bundle.
const ENTRY_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__";

impl Image {
    /// The name of each section with GPU code or a reference to it, and where it is in the file.
    pub fn gpu_sections(&self) -> Result<Vec<(String, Range<u64>)>> {
        let mut found: Vec<(String, Range<u64>)> = Vec::new();
        let mut total = 0;
        for section in self.sections.iter().filter(|section| section.sh_type != SHT_NOBITS) {
            let name = String::from_utf8_lossy(self.section_name(section));
            if [SECTION, OFFLOADING_SECTION, KPACK_SECTION].contains(&&*name)
                || name.starts_with(ENTRY_SECTION)
            {
                self.check_range(&name, section.sh_offset, section.sh_size)?;
                // Sections that overlap must not make us read the file many times over.
                total += section.sh_size;
                self.check_range("its GPU code", 0, total)?;
                let start = self.start + section.sh_offset;
                found.push((name.into(), start..start + section.sh_size));
            }
        }
        Ok(found)
    }

    pub(super) fn has_gpu_section(&self) -> bool {
        [SECTION, OFFLOADING_SECTION, KPACK_SECTION].iter().any(|name| self.section(name).is_some())
    }

    pub fn has_sections(&self) -> bool {
        !self.sections.is_empty()
    }

    /// Past 65,279 sections, the ELF header no longer has their number.
    pub fn has_too_many_sections(&self) -> bool {
        self.header.e_shnum == 0 && self.header.e_shoff != 0
    }
}
