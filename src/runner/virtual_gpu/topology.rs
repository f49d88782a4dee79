//! The driver's files under `/sys` and `/dev`, written into a folder for `c/files.c` to serve.
//!
//! The folder is laid out as a root file system, so `stage doctor --sysroot` reads it too.

use std::path::Path;

use super::gpu::VirtualGpu;
use crate::model::host::device::Access;
use crate::model::host::kfd::Properties;
use crate::model::rocm::gpus::{Gpu, Support};
use crate::sys::{Error, Result, parallel, paths};

const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";
/// `GPU_LIMIT` in `c/stand_in.h`.
const GPU_LIMIT: usize = 64;
const GPU_MEMORY: u64 = 64 << 30;
const COMPUTE_UNITS: u64 = 16;
/// Newer than any firmware for which the runtime has a workaround.
const FIRMWARE: u64 = 1023;
const CPU_CACHE: [(&str, &str); 5] = [
    ("level", "1"),
    ("type", "Data"),
    ("size", "32K"),
    ("shared_cpu_list", "0"),
    ("shared_cpu_map", "1"),
];

/// What the driver answers when asked about xnack, which is one setting for all GPUs of a process.
fn xnack(gpus: &[VirtualGpu]) -> Result<u8> {
    const OFF: u8 = 0;
    const ON: u8 = 1;
    const EITHER: u8 = 2;
    let stated = |is_on| gpus.iter().find(|gpu| gpu.xnack == Some(is_on));
    match (stated(true), stated(false)) {
        (Some(on), Some(off)) => Err(Error::new(format!(
            "{on} and {off} cannot be in one machine: xnack is on for all GPUs or for none"
        ))),
        (Some(_), None) => Ok(ON),
        (None, Some(_)) => Ok(OFF),
        (None, None) => Ok(EITHER),
    }
}

/// Each file's path below the root, and its text.
#[derive(Default)]
struct Files(Vec<(String, String)>);

impl Files {
    fn add(&mut self, path: impl Into<String>, text: impl ToString) {
        self.0.push((path.into(), text.to_string() + "\n"));
    }

    fn properties(&mut self, folder: &str, pairs: &[(&str, u64)]) {
        let lines: Vec<String> =
            pairs.iter().map(|(key, value)| format!("{key} {value}")).collect();
        self.add(format!("{TOPOLOGY}/nodes/{folder}/properties"), lines.join("\n"));
    }

    fn node(&mut self, node: u64, gpu_id: u64, memory: u64, pairs: &[(&str, u64)]) {
        const SYSTEM_MEMORY: u64 = 0;
        const VISIBLE_GPU_MEMORY: u64 = 1;
        self.add(format!("{TOPOLOGY}/nodes/{node}/gpu_id"), gpu_id);
        self.properties(&node.to_string(), &[pairs, &[("mem_banks_count", 1)]].concat());
        let heap = if gpu_id == 0 { SYSTEM_MEMORY } else { VISIBLE_GPU_MEMORY };
        let bank =
            [("heap_type", heap), ("size_in_bytes", memory), ("width", 256), ("mem_clk_max", 1600)];
        self.properties(&format!("{node}/mem_banks/0"), &bank);
    }

    fn pci_link(&mut self, from: u64, index: u64, to: u64) {
        self.properties(
            &format!("{from}/io_links/{index}"),
            &[("type", 2), ("node_from", from), ("node_to", to), ("weight", 20), ("flags", 1)],
        );
    }

    /// Returns the GPU's line of the file that stands for `/dev/kfd`.
    fn gpu(&mut self, node: u64, gpu: &VirtualGpu) -> String {
        const AMD: u64 = 0x1002;
        // In none of the runtime's tables of old cards, so that `gfx_target_version` decides.
        const DEVICE_ID: u64 = 0xffff;
        const DOORBELL_TYPE_2: u64 = 2 << 12;
        const SRAM_ECC: u64 = 1 << 26;
        let capability =
            DOORBELL_TYPE_2 | gpu.asic_revision << 22 | if gpu.sramecc { SRAM_ECC } else { 0 };
        let (generation, gpu_id, render_minor) = (gpu.generation, 1000 + node, 127 + node);
        let first_simd = 0x8000_0000 + (node << 12);
        let pairs = [
            ("cpu_cores_count", 0),
            ("simd_count", COMPUTE_UNITS * generation.simds_per_cu),
            ("caches_count", 1),
            ("io_links_count", 1),
            ("simd_id_base", first_simd),
            ("max_waves_per_simd", generation.waves_per_simd),
            ("lds_size_in_kb", 64),
            ("num_gws", 64),
            ("wave_front_size", generation.wavefront),
            ("array_count", 2),
            ("simd_arrays_per_engine", 1),
            ("cu_per_simd_array", COMPUTE_UNITS / 2),
            ("simd_per_cu", generation.simds_per_cu),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", gpu.version),
            ("vendor_id", AMD),
            ("device_id", DEVICE_ID),
            ("location_id", node << 8),
            ("drm_render_minor", render_minor),
            ("num_sdma_engines", 2),
            ("num_sdma_queues_per_engine", 2),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", 1700),
            ("fw_version", FIRMWARE),
            ("capability", capability),
            ("sdma_fw_version", FIRMWARE),
            ("unique_id", unique_id(node)),
            ("num_xcc", 1),
        ];
        self.node(node, gpu_id, GPU_MEMORY, &pairs);
        // Some builds of the runtime assert that a GPU has a cache.
        self.properties(
            &format!("{node}/caches/0"),
            &[("processor_id_low", first_simd), ("level", 2), ("size", 4096), ("type", 9)],
        );
        self.pci_link(node, 0, 0);
        self.pci_link(0, node - 1, node);
        self.add(format!("dev/dri/renderD{render_minor}"), "");
        let images = generation.images.unwrap_or_default();
        format!("{gpu_id} {render_minor} {} {} {GPU_MEMORY}", images.family, images.address_config)
    }
}

fn unique_id(node: u64) -> u64 {
    node << 56 | node
}

/// As much of each as decides whether a variable hides it.
pub fn listed(gpus: &[VirtualGpu]) -> Vec<Gpu> {
    let listed = |(node, gpu): (u32, &VirtualGpu)| Gpu {
        node,
        runtime_node: node as usize,
        target: Some(gpu.to_string()),
        properties: Properties { unique_id: unique_id(node.into()), ..Properties::default() },
        support: Support::Known,
        render: Default::default(),
        access: Access::Open,
    };
    (1..).zip(gpus).map(listed).collect()
}

/// Node 0 is the CPU, and the GPUs follow in their order.
pub fn write(root: &Path, gpus: &[VirtualGpu]) -> Result<()> {
    if !(1..=GPU_LIMIT).contains(&gpus.len()) {
        let count = gpus.len();
        return Err(Error::new(format!("there can be 1 to {GPU_LIMIT} virtual GPUs, not {count}")));
    }
    let mut files = Files::default();
    files.add("sys/module/amdgpu/initstate", "live");
    files.add(format!("{TOPOLOGY}/generation_id"), 1);
    files.add(format!("{TOPOLOGY}/system_properties"), "platform_oem 0\nplatform_id 0");
    let system = rustix::system::sysinfo();
    let cpu = [
        ("cpu_cores_count", parallel::processors() as u64),
        ("simd_count", 0),
        ("io_links_count", gpus.len() as u64),
        ("max_engine_clk_ccompute", 3000),
    ];
    files.node(0, 0, system.totalram * u64::from(system.mem_unit), &cpu);
    // For a machine with no /sys: the runtime does not start unless a processor has a cache.
    for (name, text) in CPU_CACHE {
        files.add(format!("sys/devices/system/cpu/cpu0/cache/index0/{name}"), text);
    }
    let mut device = vec![xnack(gpus)?.to_string()];
    device.extend((1..).zip(gpus).map(|(node, gpu)| files.gpu(node, gpu)));
    files.add("dev/kfd", device.join("\n"));

    for (path, text) in files.0 {
        let path = root.join(path);
        fs_err::create_dir_all(paths::parent(&path))?;
        fs_err::write(path, text)?;
    }
    fs_err::create_dir_all(root.join("sys/class/kfd"))?;
    fs_err::os::unix::fs::symlink("../../devices/virtual/kfd/kfd", root.join("sys/class/kfd/kfd"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::Host;
    use crate::model::rocm::gpus::Gpus;
    use crate::model::rocm::selection;

    fn written(list: &str) -> Result<tempfile::TempDir> {
        let gpus: Vec<VirtualGpu> =
            list.split_whitespace().map(|gpu| gpu.parse().unwrap()).collect();
        let root = tempfile::tempdir()?;
        write(root.path(), &gpus).map(|()| root)
    }

    #[test]
    fn doctor_reads_back_the_gpus_in_their_order() {
        let root = written("gfx1100 gfx90a:xnack+ gfx1100").unwrap();
        let gpus = Gpus::of(&Host::new(Some(root.path())).unwrap(), None);
        let names: Vec<&str> = gpus.usable().iter().map(|gpu| gpu.name()).collect();
        assert_eq!(names, ["gfx1100", "gfx90a", "gfx1100"]);
    }

    #[test]
    fn only_the_first_stepping_is_strict_and_only_while_the_variable_says_so() {
        let root = written("gfx1250-strict:xnack- gfx1250 gfx942").unwrap();
        let gpus = Gpus::of(&Host::new(Some(root.path())).unwrap(), None);
        let targets = |value: &str| {
            let variables = [("HSA_DISABLE_GFX12_STRICT".into(), value.into())].into();
            let target = |gpu| selection::effective_target(&variables, gpu).unwrap();
            gpus.usable().into_iter().map(target).collect::<Vec<_>>()
        };
        assert_eq!(targets("0"), ["gfx1250-strict", "gfx1250", "gfx942"]);
        assert_eq!(targets("1"), ["gfx1250", "gfx1250", "gfx942"]);
    }

    #[test]
    fn a_machine_that_cannot_exist_is_refused() {
        let refusal = |list: &str| written(list).unwrap_err().message();
        assert!(refusal("gfx90a:xnack+ gfx942:xnack-").contains("cannot be in one machine"));
        assert!(refusal("").ends_with("not 0"));
        assert!(refusal(&"gfx942 ".repeat(65)).ends_with("not 65"));
    }
}
