use super::kernel::{bare, doctor, properties, with_nodes};
use crate::support::{Ran, Sandbox};

const CPU: u32 = 0;
const GFX90A: u32 = 90010;
const GFX942: u32 = 90402;
const GFX1036: u32 = 100306;
const GFX1101: u32 = 110001;

/// The status and the summary of the first three checks, which are about GPUs.
fn gpu_lines(ran: &Ran) -> Vec<String> {
    ran.listed("checks", &["status", "summary"])[..3].into()
}

/// A library with device code for these targets, made by the real clang.
fn fat_library(sandbox: &Sandbox, target: &str) {
    sandbox.write("kernel.hip", "__attribute__((device)) int counter = 1;");
    sandbox.sh(&format!(
        "mkdir -p tree/lib; clang-15 -x hip --offload-arch={target} -nogpuinc -nogpulib -fPIC -c kernel.hip
         cc -shared kernel.o -o tree/lib/libkernels.so"
    ));
}

#[test]
fn a_machine_with_no_gpu_is_fine_unless_one_is_required() {
    let sandbox = bare();
    let ran = doctor(&sandbox).ok();
    let names = "gpu-driver gpu-access gpu-target host-rocm environment comgr-cache glibc \
                 system-libs build-tools disk";
    assert_eq!(ran.listed("checks", &["name"]).join(" "), names);
    ran.reports("gpu-driver", &[], &[]);
    doctor(&sandbox).arg("--require-gpu").exits(1).reports(
        "gpu-driver",
        &["error"],
        &["no AMD GPU"],
    );
    for name in names.split(' ') {
        sandbox.stage("explain").arg(name).ok().stdout_has("Checks of `stage doctor`");
    }
}

#[test]
fn one_gpu() {
    let ran = doctor(&with_nodes(&[CPU, GFX90A])).arg("--require-gpu").ok();
    assert_eq!(gpu_lines(&ran), ["ok amdgpu 6.12.12, 1 GPU", "ok 1 of 1 GPU usable", "ok gfx90a"]);
}

#[test]
fn eight_gpus_behind_four_cpus() {
    let sandbox = with_nodes(&[[CPU; 4].as_slice(), &[GFX942; 8]].concat());
    let ran = doctor(&sandbox).arg("--require-gpu").ok();
    assert_eq!(gpu_lines(&ran)[1..], ["ok 8 of 8 GPUs usable", "ok 8 x gfx942"]);
    // Node 10 comes after node 9, not after node 1.
    let last = doctor(&sandbox).env("ROCR_VISIBLE_DEVICES", "7").ok();
    last.reports("environment", &["note"], &["=7: 0: gfx942 (renderD135)"]);
}

#[test]
fn an_apu_beside_a_card_needs_code_for_both() {
    let sandbox = with_nodes(&[CPU, GFX1101, GFX1036]);
    fat_library(&sandbox, "gfx1100");
    let words = ["no code for gfx1101", "no code for gfx1036", "it has code for gfx1100"];
    doctor(&sandbox).arg("tree").exits(1).reports("gpu-target", &["error", "error"], &words);

    fat_library(&sandbox, "gfx1101");
    doctor(&sandbox).arg("tree").exits(1).reports(
        "gpu-target",
        &["error"],
        &["ROCR_VISIBLE_DEVICES=0"],
    );
    doctor(&sandbox).arg("tree").env("ROCR_VISIBLE_DEVICES", "0").ok();
}

#[test]
fn generic_code_and_spirv_pass() {
    let sandbox = with_nodes(&[CPU, GFX1101]);
    for (id, code) in [
        ("amdgcn-amd-amdhsa--gfx11-generic", 0),
        ("spirv64-amd-amdhsa--amdgcnspirv", 0),
        ("amdgcn-amd-amdhsa--gfx12-generic", 1),
    ] {
        // clang 15 knows neither target, so its bundler is given the name of a known one.
        let (known, id) = (
            format!("hipv4-amdgcn-amd-amdhsa--{:x<1$}", "gfx", id.len() - 19),
            format!("hipv4-{id}"),
        );
        sandbox.sh(&format!(
            "mkdir -p tree/lib; echo code > code; cc -shared -xc /dev/null -o plain.so
             clang-offload-bundler-15 -type=o -targets=host-x86_64-unknown-linux,{known} -input=/dev/null -input=code -output=bundle
             LC_ALL=C sed -i s/{known}/{id}/ bundle
             objcopy --add-section .hip_fatbin=bundle plain.so tree/lib/libkernels.so"
        ));
        doctor(&sandbox).arg("tree").exits(code);
    }
}

#[test]
fn device_libraries_must_know_the_gpu() {
    let sandbox = with_nodes(&[CPU, GFX942]);
    sandbox.write("tree/amdgcn/bitcode/oclc_isa_version_90a.bc", "");
    doctor(&sandbox).arg("tree").exits(1).reports(
        "gpu-target",
        &["error"],
        &["oclc_isa_version_942.bc"],
    );
    sandbox.write("tree/amdgcn/bitcode/oclc_isa_version_942.bc", "");
    doctor(&sandbox).arg("tree").ok();
}

#[test]
fn a_container_without_its_devices_is_told_which_to_pass() {
    let sandbox = with_nodes(&[CPU, GFX942, GFX942]);
    sandbox.sh("mv root/dev/{kfd,dri} .; touch root/.dockerenv");
    let all = "--device /dev/kfd --device /dev/dri/renderD128 --device /dev/dri/renderD129";
    doctor(&sandbox).exits(1).reports("gpu-access", &["error"], &[all]).reports(
        "gpu-driver",
        &[],
        &[],
    );

    sandbox.sh("mv kfd root/dev");
    doctor(&sandbox).exits(1).reports(
        "gpu-access",
        &["error"],
        &["with --device /dev/dri/renderD128"],
    );

    sandbox.sh("mkdir root/dev/dri; mv dri/renderD129 root/dev/dri");
    let one = doctor(&sandbox).arg("--require-gpu").ok();
    one.reports("gpu-access", &["note"], &["1 of 2 GPUs", "--device /dev/dri/renderD128"]);
}

#[test]
fn a_gpu_that_the_cgroup_hides_is_only_a_note() {
    let sandbox = with_nodes(&[CPU, GFX942, GFX942]);
    sandbox.cmd("chmod").arg("0").arg(properties(1)).ok();
    let ran = sandbox.stage_as_nobody("109").words("doctor --sysroot root --format json").ok();
    ran.reports("gpu-access", &["note"], &["the device cgroup hides 1 GPU"]);
}

#[test]
fn a_missing_kfd_and_a_topology_without_gpus_are_different_errors() {
    let sandbox = with_nodes(&[CPU, GFX90A]);
    sandbox.sh("rm root/dev/kfd");
    doctor(&sandbox).exits(1).reports("gpu-driver", &["error"], &["--device /dev/kfd"]).reports(
        "gpu-access",
        &[],
        &[],
    );
    doctor(&with_nodes(&[CPU])).exits(1).reports(
        "gpu-driver",
        &["error"],
        &["lists no GPU", "dmesg"],
    );
}

#[test]
fn a_card_without_its_driver() {
    let sandbox = bare();
    let card = "root/sys/bus/pci/devices/0000:c1:00.0";
    sandbox
        .write(format!("{card}/vendor"), "0x1002\n")
        .write(format!("{card}/class"), "0x120000\n");
    doctor(&sandbox).ok().reports(
        "gpu-driver",
        &["warning"],
        &["0000:c1:00.0", "sudo modprobe amdgpu"],
    );
    doctor(&sandbox).arg("--require-gpu").exits(1);
}

#[test]
fn a_user_without_the_group_is_told_its_number() {
    let sandbox = with_nodes(&[CPU, GFX90A]);
    let as_member_of =
        |groups| sandbox.stage_as_nobody(groups).words("doctor --sysroot root --format json");
    as_member_of("44").exits(1).reports(
        "gpu-access",
        &["error"],
        &["--group-add 109", "usermod -aG 109"],
    );
    as_member_of("44,109").ok();
    doctor(&sandbox).words("--user 1000:44").exits(1).stdout_has("--group-add 109");
}

#[test]
fn live_nodes_are_really_opened() {
    let sandbox = with_nodes(&[CPU, GFX90A]);
    let live = |groups| {
        let user = sandbox.stage_as_nobody(groups).0;
        let command = sandbox.mounted("--bind root/sys /sys --dev /dev --bind root/dev/kfd /dev/kfd --bind root/dev/dri /dev/dri");
        command
            .arg(user.get_program())
            .words(&user.get_args().collect::<Vec<_>>().join(" ".as_ref()).to_string_lossy())
    };
    live("44").words("doctor --format json").exits(1).reports(
        "gpu-access",
        &["error"],
        &["--group-add 109"],
    );
    live("109").words("doctor --require-gpu").ok().stdout_has("1 of 1 GPU usable");
}

#[test]
fn one_closed_node_hides_every_gpu() {
    let sandbox = with_nodes(&[CPU, GFX90A, GFX90A]);
    sandbox.sh("chmod 600 root/dev/dri/renderD129");
    let ran = doctor(&sandbox).words("--user 1000:109").exits(1).stdout_has("0 of 2 GPUs usable");
    ran.reports("gpu-access", &["error"], &["no GPU at all", "chmod g+rw /dev/dri/renderD129"]);
}

#[test]
fn an_override_shows_the_real_and_the_effective_target() {
    let cases = [
        (120001, "", "error", "real target: gfx1201; effective target: none"),
        (120001, "gfx1100", "error", "not three numbers"),
        (120001, "\"11.0.0\"", "error", "not three numbers"),
        (120001, "10.3.0", "error", "real target: gfx1201; effective target: gfx1030"),
        (100301, "10.3.0", "warning", "real target: gfx1031; effective target: gfx1030"),
        (GFX90A, "9.0.10", "note", "effective target: gfx90a"),
    ];
    for (target, value, severity, words) in cases {
        let sandbox = with_nodes(&[CPU, target]);
        let ran = doctor(&sandbox).env("HSA_OVERRIDE_GFX_VERSION", value);
        ran.exits(i32::from(severity == "error")).reports("environment", &[severity], &[words]);
    }
    let second = doctor(&with_nodes(&[CPU, GFX1101, GFX1036]))
        .env("HSA_OVERRIDE_GFX_VERSION_2", "10.3.0")
        .ok();
    assert_eq!(gpu_lines(&second)[2], "ok gfx1030, gfx1101");
}

#[test]
fn masks_are_applied_one_after_the_other() {
    let sandbox = with_nodes(&[CPU, GFX90A, GFX942]);
    let both =
        doctor(&sandbox).env("ROCR_VISIBLE_DEVICES", "1").env("HIP_VISIBLE_DEVICES", "1").exits(1);
    let steps = [
        "after ROCR_VISIBLE_DEVICES=1: 0: gfx942",
        "after HIP_VISIBLE_DEVICES=1: none",
        "unset HIP_VISIBLE_DEVICES",
    ];
    both.reports("environment", &["error"], &steps);

    let cases = [
        ("ROCR_VISIBLE_DEVICES", "", "no visible GPU"),
        ("ROCR_VISIBLE_DEVICES", " 0x1 , 7, 0", "gfx942"),
        ("ROCR_VISIBLE_DEVICES", "GPU-E3AA000000000080", "gfx90a"),
        ("ROCR_VISIBLE_DEVICES", "GPU-e3aa", "no visible GPU"),
        ("CUDA_VISIBLE_DEVICES", "\"1,0\"", "gfx90a, gfx942"),
        ("HIP_VISIBLE_DEVICES", "-1", "no visible GPU"),
    ];
    for (name, value, left) in cases {
        let ran = doctor(&sandbox).env(name, value).exits(i32::from(left == "no visible GPU"));
        assert_eq!(gpu_lines(&ran)[2], format!("ok {left}"), "{name}={value}");
    }
}

#[test]
fn odd_files_in_sysfs_neither_hang_nor_crash() {
    let sandbox = with_nodes(&[CPU, GFX90A, GFX90A, GFX90A, GFX90A]);
    sandbox.write(
        properties(1),
        b"simd_count 4\r\ngfx_target_version 18446744073709551615\r\n\xff\ndrm_render_minor 128",
    );
    sandbox.sh(&format!(
        "rm {0} {1}; mkfifo {0}; ln -s properties {1}",
        properties(2),
        properties(3)
    ));
    sandbox.sh("rm root/sys/module/amdgpu/version; mkfifo root/sys/module/amdgpu/version");
    assert_eq!(gpu_lines(&doctor(&sandbox).ok())[1], "note 2 of 4 GPUs usable");
}
