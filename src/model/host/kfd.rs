//! The GPUs that the amdgpu kernel driver describes in sysfs.

use super::machine::Host;
use crate::sys::paths;

const TOPOLOGIES: [&str; 2] =
    ["/sys/class/kfd/kfd/topology/nodes", "/sys/devices/virtual/kfd/kfd/topology/nodes"];

/// The facts of a node's `properties` file that matter here. Absent keys are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    pub simd_count: u64,
    pub target_version: u64,
    pub render_minor: u64,
    pub unique_id: u64,
    pub domain: u64,
    /// The PCI bus, device and function.
    pub location: u64,
    pub capability: Option<u64>,
    pub has_cwsr_size: bool,
}

impl Properties {
    pub fn parse(text: &[u8]) -> Self {
        let mut properties = Self::default();
        for line in String::from_utf8_lossy(text).lines() {
            let mut words = line.split_whitespace();
            let key = words.next();
            properties.has_cwsr_size |= key == Some("cwsr_size");
            let field = match key {
                Some("capability") => properties.capability.insert(0),
                Some("simd_count") => &mut properties.simd_count,
                Some("gfx_target_version") => &mut properties.target_version,
                Some("drm_render_minor") => &mut properties.render_minor,
                Some("unique_id") => &mut properties.unique_id,
                Some("domain") => &mut properties.domain,
                Some("location_id") => &mut properties.location,
                _ => continue,
            };
            *field = words.next().and_then(|value| value.parse().ok()).unwrap_or(0);
        }
        properties
    }

    /// 2 from gfx900 on.
    pub fn doorbell_type(&self) -> Option<u64> {
        self.capability.map(|bits| bits >> 12 & 3)
    }

    pub fn asic_revision(&self) -> Option<u64> {
        self.capability.map(|bits| bits >> 22 & 15)
    }

    pub fn has_sramecc(&self) -> Option<bool> {
        self.capability.map(|bits| bits >> 26 & 1 == 1)
    }

    /// "0000:c1:00.0".
    pub fn pci_address(&self) -> String {
        let (bus, device) = (self.location >> 8 & 0xff, self.location >> 3 & 0x1f);
        format!("{:04x}:{bus:02x}:{device:02x}.{}", self.domain, self.location & 7)
    }

    /// 90402 is gfx942. Kernels before 5.15 or so do not say.
    pub fn target(&self) -> Option<String> {
        let version = self.target_version;
        (version > 0).then(|| target_name(version / 10_000, version / 100 % 100, version % 100))
    }
}

pub fn target_name(major: u64, minor: u64, stepping: u64) -> String {
    format!("gfx{major}{minor:x}{stepping:x}")
}

#[derive(Clone, Debug)]
pub struct KfdNode {
    pub number: u32,
    /// `None` where the device cgroup hides the node, which is normal in a container.
    pub properties: Option<Properties>,
}

/// The nodes in the driver's order, CPUs included. `None` if there is no topology.
pub fn topology(host: &Host) -> Option<Vec<KfdNode>> {
    let folder = TOPOLOGIES.into_iter().find(|folder| host.real(folder).is_some())?;
    let mut nodes: Vec<KfdNode> = (host.list_if_open(folder).iter())
        .filter_map(|node| {
            let properties =
                host.read(node.join("properties")).ok().map(|text| Properties::parse(&text));
            Some(KfdNode { number: paths::name(node).parse().ok()?, properties })
        })
        .collect();
    nodes.sort_by_key(|node| node.number);
    Some(nodes)
}

/// Whether a GPU's link to the processor carries PCIe atomics. `None` if it lists no such link.
pub fn has_atomics(host: &Host, node: u32) -> Option<bool> {
    const IS_STATED: u64 = 1;
    const NO_32_OR_64_BITS: u64 = 0b1100;
    let folder = TOPOLOGIES.into_iter().find(|folder| host.real(folder).is_some())?;
    let number = |text: &str, key: &str| -> Option<u64> {
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
    };
    host.list_if_open(format!("{folder}/{node}/io_links")).iter().find_map(|link| {
        let link = host.text(link.join("properties"));
        let peer = host.text(format!("{folder}/{}/properties", number(&link, "node_to")?));
        let flags = number(&link, "flags").filter(|_| number(&peer, "simd_count") == Some(0))?;
        Some(flags & IS_STATED == 0 || flags & NO_32_OR_64_BITS == 0)
    })
}
