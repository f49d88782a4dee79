//! Processors.

use goblin::elf::header::{
    EM_386, EM_AARCH64, EM_AMDGPU, EM_BPF, EM_CUDA, EM_PPC64, EM_RISCV, EM_X86_64,
};
use serde::{Deserialize, Serialize};

use super::image::MAGIC;

/// The processor that a file was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arch {
    pub is_64: bool,
    pub machine: u16,
}

impl Arch {
    pub const X86_64: Self = Self { is_64: true, machine: EM_X86_64 };
    pub const AARCH64: Self = Self { is_64: true, machine: EM_AARCH64 };
    pub const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::AARCH64 } else { Self::X86_64 };

    /// Reads the start of a file. `None` if that is no ELF header.
    pub fn of(head: &[u8]) -> Option<Self> {
        let machine = [*head.get(18)?, *head.get(19)?];
        let machine = match head[5] {
            1 => u16::from_le_bytes(machine),
            2 => u16::from_be_bytes(machine),
            _ => return None,
        };
        let is_elf = head.starts_with(MAGIC) && matches!(head[4], 1 | 2);
        is_elf.then_some(Self { is_64: head[4] == 2, machine })
    }

    /// The code of AMD's and NVIDIA's GPUs, and that of BPF, is data to the host.
    pub fn is_cpu(self) -> bool {
        ![EM_AMDGPU, EM_CUDA, EM_BPF].contains(&self.machine)
    }

    /// The name that Debian's multiarch folders and `$PLATFORM` start with.
    pub fn name(self) -> &'static str {
        match self.machine {
            EM_X86_64 => "x86_64",
            EM_AARCH64 => "aarch64",
            EM_386 => "i386",
            EM_PPC64 => "powerpc64le",
            EM_RISCV => "riscv64",
            _ => "unknown",
        }
    }
}
