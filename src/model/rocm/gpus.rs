//! A host's GPUs, as ROCr would find them.

use std::path::{Path, PathBuf};

use crate::model::host::device::{self, Access, User};
use crate::model::host::{Host, kfd};

pub const KFD: &str = "/dev/kfd";

/// What a tree's runtime makes of a GPU's target. Until one is asked, every target is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Known,
    /// HIP does not list it, but `HIP_VISIBLE_DEVICES` counts it.
    RocrOnly,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Gpu {
    /// Its number in the kernel's topology.
    pub node: u32,
    /// Its number in the runtime, which counts CPUs but not the GPUs that it skips.
    pub runtime_node: usize,
    /// Old kernels do not say.
    pub target: Option<String>,
    pub properties: kfd::Properties,
    pub support: Support,
    pub render: PathBuf,
    pub access: Access,
}

impl Gpu {
    pub fn name(&self) -> &str {
        self.target.as_deref().unwrap_or("a GPU of unknown target")
    }

    pub fn is_known(&self) -> bool {
        self.support == Support::Known
    }

    /// ROCr skips these. Any other failure ends its whole scan.
    pub fn is_skipped(&self) -> bool {
        matches!(self.access, Access::Absent | Access::Withheld)
    }
}

#[derive(Debug)]
pub struct Gpus {
    pub has_topology: bool,
    pub kfd: Access,
    pub listed: Vec<Gpu>,
    /// Nodes whose description the device cgroup withholds.
    pub unreadable: usize,
}

impl Gpus {
    pub fn of(host: &Host, user: Option<&User>) -> Self {
        let topology = kfd::topology(host);
        let mut gpus = Self {
            has_topology: topology.is_some(),
            kfd: device::access(host, Path::new(KFD), user),
            listed: Vec::new(),
            unreadable: 0,
        };
        let mut runtime_node = 0;
        for node in topology.unwrap_or_default() {
            match node.properties {
                None => gpus.unreadable += 1,
                Some(properties) if properties.simd_count == 0 => runtime_node += 1,
                Some(properties) => {
                    let render =
                        PathBuf::from(format!("/dev/dri/renderD{}", properties.render_minor));
                    let gpu = Gpu {
                        node: node.number,
                        runtime_node,
                        target: properties.target(),
                        properties,
                        support: Support::Known,
                        access: device::access(host, &render, user),
                        render,
                    };
                    runtime_node += usize::from(!gpu.is_skipped());
                    gpus.listed.push(gpu);
                }
            }
        }
        gpus
    }

    pub fn count(&self) -> usize {
        self.listed.len() + self.unreadable
    }

    /// The GPUs that ROCr would number if their permissions were right.
    pub fn present(&self) -> Vec<&Gpu> {
        self.listed.iter().filter(|gpu| !gpu.is_skipped()).collect()
    }

    /// Those that a program can use now, before any variable hides them.
    pub fn usable(&self) -> Vec<&Gpu> {
        let present = self.present();
        let all_open = present.iter().all(|gpu| gpu.access == Access::Open);
        if self.kfd == Access::Open && all_open { present } else { Vec::new() }
    }
}
