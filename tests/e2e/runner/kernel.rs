//! Sysroots laid out as the kernel lays out `/sys` and `/dev`.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Cmd, Sandbox};

const TOPOLOGY: &str = "root/sys/devices/virtual/kfd/kfd/topology";
pub const RENDER_GROUP: u32 = 109;

/// `./root`: this machine's ld.so and glibc, and nothing else.
pub fn bare() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(r"mkdir -p root/{etc,opt,dev,sys}
        cp -L --parents $(ldd /bin/true | grep -o '/[^ ]*') root
        echo ID=debian > root/etc/os-release");
    sandbox
}

/// Nodes by their `gfx_target_version`; 0 is a CPU. Each GPU gets its device node.
pub fn with_nodes(targets: &[u32]) -> Sandbox {
    let sandbox = bare();
    sandbox.write("root/sys/module/amdgpu/version", "6.12.12\n");
    sandbox.link("root/sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd");
    sandbox.write(format!("{TOPOLOGY}/generation_id"), "3\n");
    device(&sandbox, "root/dev/kfd");
    let mut next_minor = 128;
    for (node, target) in targets.iter().enumerate() {
        let (cores, simds, minor) = if *target == 0 { (96, 0, 0) } else { (0, 416, next_minor) };
        let mut properties = format!(
            "cpu_cores_count {cores}\nsimd_count {simds}\nmem_banks_count 1\ncaches_count 0\n\
             wave_front_size 64\ngfx_target_version {target}\nvendor_id 4098\n\
             drm_render_minor {minor}\nhive_id 16404946649897475633\n"
        );
        if *target != 0 {
            properties += &format!(
                "fw_version 92\nunique_id {}\nnum_xcc 1\n",
                0xe3aa_0000_0000_0000_u64 + minor
            );
            device(&sandbox, &format!("root/dev/dri/renderD{minor}"));
            next_minor += 1;
        }
        let folder = format!("{TOPOLOGY}/nodes/{node}");
        sandbox.write(format!("{folder}/properties"), properties);
        sandbox.write(format!("{folder}/gpu_id"), format!("{}\n", minor * 400));
    }
    sandbox
}

pub fn properties(node: u32) -> String {
    format!("{TOPOLOGY}/nodes/{node}/properties")
}

fn device(sandbox: &Sandbox, path: &str) {
    sandbox.write(path, "");
    std::os::unix::fs::chown(sandbox.path(path), Some(0), Some(RENDER_GROUP))
        .expect("the tests run as root");
    std::fs::set_permissions(sandbox.path(path), PermissionsExt::from_mode(0o660)).unwrap();
}

pub fn doctor(sandbox: &Sandbox) -> Cmd {
    sandbox.stage("doctor --sysroot root --format json")
}
