//! The ELF header of an AMDGPU code object.

use goblin::elf::header::EM_AMDGPU;

use super::facts::FACTS;
use crate::model::elf::MAGIC;
use crate::model::elf::bundle::number;

pub const HEADER_SIZE: u64 = 64;
const OS_ABI_HSA: u8 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// From `e_flags`. `None` for a processor that stage does not know, and for version 2.
    pub target: Option<String>,
    pub version: u8,
    /// The least length of a file that has the tables which the header names.
    pub least_length: u64,
}

impl Header {
    /// Reads the start of a file. `None` if it is no code object for ROCm's runtime.
    pub fn parse(head: &[u8]) -> Option<Self> {
        let is_ours = head.len() as u64 >= HEADER_SIZE
            && head.starts_with(MAGIC)
            && number(head, 18, 2) == u64::from(EM_AMDGPU)
            && head[7] == OS_ABI_HSA;
        is_ours.then(|| {
            let version = head[8].saturating_add(2);
            let end = |offset, entry_size, count| {
                let size = number(head, entry_size, 2) * number(head, count, 2);
                number(head, offset, 8).saturating_add(size)
            };
            let least_length = end(32, 54, 56).max(end(40, 58, 60));
            Self { target: target(number(head, 48, 4), version), version, least_length }
        })
    }
}

fn target(flags: u64, version: u8) -> Option<String> {
    let (name, _) = FACTS.processors.iter().find(|(_, number)| **number == flags as u8)?;
    // From version 4 on, a feature has two bits: unsupported, any, off, on.
    let feature = |name: &str, shift: u32| match flags >> shift & 3 {
        2 if version >= 4 => format!(":{name}-"),
        3 if version >= 4 => format!(":{name}+"),
        _ => String::new(),
    };
    Some(format!("{name}{}{}", feature("sramecc", 10), feature("xnack", 8)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::code_object;

    #[test]
    fn the_flags_give_the_processor_and_its_features() {
        for (flags, target) in [
            (0x53f, Some("gfx90a")),
            (0x73f, Some("gfx90a:xnack+")),
            (0xe4c, Some("gfx942:sramecc+:xnack-")),
            (0x0100_0054, Some("gfx11-generic")),
            (0xfe, None),
        ] {
            let header = Header::parse(&code_object(flags, 6, 64)).unwrap();
            assert_eq!((header.target.as_deref(), header.version), (target, 6));
        }
        assert_eq!(Header::parse(&code_object(0x53f, 5, 64)[..63]), None);
    }
}
