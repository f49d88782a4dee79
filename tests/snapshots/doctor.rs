//! `doctor`, on the sysroot `host`, whose `/sys` and `/dev` are laid out as the kernel's are.

use crate::case::Case;
use crate::inspect::{fat_library, library_from_a_newer_system};
use crate::support::*;

const TOPOLOGY: &str = "host/sys/devices/virtual/kfd/kfd/topology";
const GFX90A: u32 = 90010;
const GFX942: u32 = 90402;

/// A machine with glibc, ROCm's system libraries and no GPU.
fn machine(name: &'static str) -> Case {
    let c = Case::new(name).masking(&["\"free: [SPACE]\"", " free: [SPACE]"]);
    c.write("host/etc/os-release", "ID=debian\nPRETTY_NAME=\"Debian 12\"\n").make_host();
    c.sh("mkdir -p host/{opt,dev,sys,usr/lib}; cc -shared -xc /dev/null -o empty.so
        for name in numa.so.1 drm.so.2 drm_amdgpu.so.1 elf.so.1 z.so.1 zstd.so.1; do
            cp empty.so host/usr/lib/lib$name
        done");
    c
}

/// Adds a CPU and these GPUs, whose device nodes anyone may open.
fn add_gpus(c: &Case, targets: &[u32]) {
    c.write("host/sys/module/amdgpu/version", "6.12.12\n").write("host/dev/kfd", "");
    c.link("host/sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd");
    c.write(format!("{TOPOLOGY}/generation_id"), "3\n");
    c.write(format!("{TOPOLOGY}/nodes/0/properties"), "cpu_cores_count 96\nsimd_count 0\n");
    c.write(format!("{TOPOLOGY}/nodes/0/gpu_id"), "0\n");
    for (index, target) in targets.iter().enumerate() {
        let (node, minor) = (format!("{TOPOLOGY}/nodes/{}", index + 1), 128 + index);
        let properties = format!(
            "cpu_cores_count 0\nsimd_count 416\nwave_front_size 64\ngfx_target_version {target}\n\
             vendor_id 4098\ndrm_render_minor {minor}\nunique_id {minor}\n"
        );
        c.write(format!("{node}/properties"), properties);
        c.write(format!("{node}/gpu_id"), format!("{}\n", minor * 400));
        c.write(format!("host/dev/dri/renderD{minor}"), "");
    }
    c.sh("chmod 666 host/dev/kfd host/dev/dri/*");
}

#[test]
fn healthy() {
    let c = machine("doctor/healthy");
    add_gpus(&c, &[GFX90A]);
    fat_library(&c);
    c.text_and_json("doctor t --sysroot host --require-gpu");
}

#[test]
fn check_gpu_driver() {
    let c = machine("doctor/check-gpu-driver");
    c.record("doctor --sysroot host --require-gpu");
    let card = "host/sys/bus/pci/devices/0000:c1:00.0";
    c.write(format!("{card}/vendor"), "0x1002\n").write(format!("{card}/class"), "0x120000\n");
    c.text_and_json("doctor --sysroot host");
    c.record("doctor --sysroot host --format markdown");
}

#[test]
fn check_gpu_access() {
    let c = machine("doctor/check-gpu-access");
    add_gpus(&c, &[GFX942, GFX942]);
    c.sh("rm -r host/dev/dri; touch host/.dockerenv");
    c.text_and_json("doctor --sysroot host");
}

#[test]
fn check_gpu_target() {
    let c = machine("doctor/check-gpu-target");
    add_gpus(&c, &[GFX90A, GFX942]);
    fat_library(&c);
    c.text_and_json("doctor t --sysroot host");
}

/// A runner with no AVX, and a library that was built with it.
fn old_processor(name: &'static str) -> Case {
    let c = machine(name);
    c.write("host/proc/cpuinfo", "flags\t: sse sse2 pni ssse3 sse4_1 sse4_2 popcnt cx16\n");
    c.library("t/lib/libnative.so", "float twice(float x) { return x + x; }", "-mavx");
    c
}

#[test]
fn check_host_needs() {
    old_processor("doctor/check-host-needs").text_and_json("doctor t --sysroot host");
    old_processor("inspect/rule-host-needs").text_and_json("verify t --sysroot host");
}

#[test]
fn check_host_rocm() {
    let c = machine("doctor/check-host-rocm");
    c.library("host/opt/rocm-6.4.1/lib/libamd_comgr.so.3", "", "");
    c.write("host/opt/rocm-6.4.1/.info/version", "6.4.1-83\n").make_host();
    c.text_and_json("doctor --sysroot host");
    c.library("t/lib/libhiprtc.so.6", &opens("libamd_comgr.so.3"), BESIDE);
    c.record("doctor t --sysroot host");
}

#[test]
fn check_environment() {
    let c = machine("doctor/check-environment");
    add_gpus(&c, &[GFX90A, GFX942]);
    c.text_and_json("ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=1 doctor --sysroot host");
    c.record("HSA_OVERRIDE_GFX_VERSION=10.3.0 HIP_DEVICE_LIB_PATH=/opt/gone doctor --sysroot host");
}

#[test]
fn check_comgr_cache() {
    let c = machine("doctor/check-comgr-cache");
    c.write("home/.cache/comgr/llvmcache-1", "");
    c.text_and_json("doctor --sysroot host");
}

#[test]
fn check_glibc() {
    let c = machine("doctor/check-glibc");
    library_from_a_newer_system(&c);
    c.text_and_json("doctor t --sysroot host");
}

#[test]
fn check_system_libs() {
    let c = machine("doctor/check-system-libs");
    c.library("build/libnuma.so.1", "", "").sh("rm host/usr/lib/libnuma.so.1");
    c.library("t/lib/libhsa-runtime64.so.1", "", "build/libnuma.so.1");
    c.text_and_json("doctor t --sysroot host");
    c.write("host/etc/os-release", "ID=almalinux\nID_LIKE=\"rhel fedora\"\n");
    c.record("doctor --sysroot host");
}

/// Tools are run only on the live machine, whose other checks vary, so only this one is recorded.
#[test]
fn check_build_tools() {
    let c = Case::new("doctor/check-build-tools");
    let doctor = || c.stage("doctor").env("PATH", "/nowhere").env("CC", "/no/such/cc");
    let text = doctor().run().stdout;
    let line = text.lines().filter(|line| line.contains(" build-tools "));
    let findings = text.split("\n\n").filter(|finding| finding.contains("[build-tools]: "));
    let text = line.chain(findings).collect::<Vec<_>>().join("\n\n");
    c.record_part("PATH=/nowhere CC=/no/such/cc stage doctor", &text);

    let mut findings = doctor().words("--format json").run().json()["findings"].take();
    findings.as_array_mut().unwrap().retain(|finding| finding["rule"] == "build-tools");
    c.record_part("the same, with --format json", &format!("{findings:#}"));
}

#[test]
fn check_disk() {
    machine("doctor/check-disk").text_and_json("TMPDIR=/no/such doctor --sysroot host");
}

#[test]
fn check_kernel() {
    let c = machine("doctor/check-kernel");
    c.write("host/proc/sys/kernel/osrelease", "4.18.0-553.el8_10.x86_64\n");
    c.program("t/bin/app", "int main() {}", "").patch("t/bin/app", |elf| {
        // The second byte of p_vaddr: one page further.
        let at = program_header(elf, goblin::elf::program_header::PT_PHDR) + 17;
        elf[at] += 0x10;
    });
    c.text_and_json("doctor t --sysroot host");
}

#[test]
fn saved_host() {
    let c = machine("doctor/saved-host");
    add_gpus(&c, &[GFX942]);
    fat_library(&c);
    c.record("doctor --sysroot host --save runner.json");
    c.record("verify t --host runner.json");
}

#[test]
fn errors() {
    let c = Case::new("doctor/errors");
    c.write("file", "");
    for words in ["doctor absent", "doctor file", "doctor --sysroot absent", "doctor --user me"] {
        c.record(words);
    }
}
