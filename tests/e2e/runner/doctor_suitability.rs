//! Runners whose kernel, GPUs, WSL, `/dev/shm` or GCC do not suit the tree, and their healthy twins.

use goblin::elf::program_header::PT_PHDR;

use super::ROCM;
use super::kernel::{bare, doctor, properties, with_nodes};
use crate::support::{Sandbox, program_header};

fn add_property(sandbox: &Sandbox, node: u32, line: &str) {
    sandbox.write(properties(node), sandbox.read(properties(node)) + line + "\n");
}

fn rocr_with(sandbox: &Sandbox, text: &str) {
    sandbox.library("tree/lib/libhsa-runtime64.so.1", &format!("const char *text = {text:?};"), "");
}

#[test]
fn the_trees_runtime_is_asked_whether_it_knows_each_gpu() {
    let alone = with_nodes(&[0, 90500]);
    alone.make_host().sh("cp -a host/lib* root");
    let ran = doctor(&alone).arg(&*ROCM).arg("--save=runner.json").exits(1);
    assert_eq!(ran.json()["gpus"][0], "gfx950");
    ran.reports(
        "gpu-target",
        &["error"],
        &["the tree's runtime does not know gfx950", "renderD128"],
    );
    doctor(&alone).arg(&*ROCM).env("HSA_OVERRIDE_GFX_VERSION", "9.4.2").ok().reports(
        "gpu-target",
        &[],
        &[],
    );

    let mixed = with_nodes(&[0, 90500, 90402]);
    mixed.make_host().sh("cp -a host/lib* root");
    let ran = doctor(&mixed).arg(&*ROCM).env("HIP_VISIBLE_DEVICES", "0").ok();
    assert_eq!(ran.listed("devices", &["target", "render"]), ["gfx942 /dev/dri/renderD129"]);
    ran.reports("gpu-target", &["warning"], &["ROCR_VISIBLE_DEVICES=1"]);
    doctor(&mixed).arg(&*ROCM).env("ROCR_VISIBLE_DEVICES", "1").ok().reports(
        "gpu-target",
        &[],
        &[],
    );

    mixed.library("tree/lib/libamdhip64.so.6", "", "");
    doctor(&mixed).arg("tree").ok().stdout_has("not checked whether the runtime knows them");
}

#[test]
fn the_newest_gcc_needs_its_cxx_headers() {
    let sandbox = bare();
    let gcc = format!("root/usr/lib/gcc/{}-linux-gnu", std::env::consts::ARCH);
    sandbox.write(format!("{gcc}/9/crtbegin.o"), "").write("root/usr/include/c++/9/cmath", "");
    sandbox.write(format!("{gcc}/13/libgcc_s.so"), "");
    sandbox.write("root/usr/lib/gcc/x86_64-w64-mingw32/14/crtbegin.o", "");
    doctor(&sandbox).ok().reports("build-tools", &[], &[]);
    sandbox.write(format!("{gcc}/12/crtbegin.o"), "");
    doctor(&sandbox).ok().reports(
        "build-tools",
        &["warning"],
        &["cmath", "install libstdc++-12-dev"],
    );

    rocr_with(&sandbox, "");
    doctor(&sandbox).arg("tree").ok().reports("build-tools", &[], &[]);
    sandbox.write("tree/bin/hipcc", "");
    doctor(&sandbox).arg("tree").ok().reports("build-tools", &["warning"], &[]);
}

#[test]
fn a_gfx1151_needs_a_kernel_that_states_cwsr_size() {
    let sandbox = with_nodes(&[0, 110000, 110501]);
    doctor(&sandbox).ok().reports(
        "gpu-driver",
        &["warning"],
        &["too old for the gfx1151", "cwsr_size"],
    );
    add_property(&sandbox, 2, "cwsr_size 19185664");
    doctor(&sandbox).ok().reports("gpu-driver", &[], &[]);
}

#[test]
fn an_old_card_can_stop_a_new_rocr() {
    let sandbox = with_nodes(&[0, 80003, 100300]);
    add_property(&sandbox, 1, "capability 4736");
    add_property(&sandbox, 2, "capability 671326848");
    rocr_with(&sandbox, "The GPU node has an unrecognized id.");
    doctor(&sandbox).arg("tree").ok().reports("gpu-driver", &[], &[]);
    rocr_with(&sandbox, "The GPU node uses a deprecated doorbell type\n");
    let hidden = doctor(&sandbox).arg("tree").env("ROCR_VISIBLE_DEVICES", "1");
    hidden.ok().reports(
        "gpu-driver",
        &["warning"],
        &["gfx803 at /dev/dri/renderD128", "every GPU"],
    );
    sandbox.sh("rm root/dev/dri/renderD128");
    doctor(&sandbox).arg("tree").ok().reports("gpu-driver", &[], &[]);
}

#[test]
fn wsl_needs_a_rocr_that_knows_dxg() {
    let sandbox = bare();
    sandbox.write("root/dev/dxg", "");
    let real = || doctor(&sandbox).arg(&*ROCM);
    real().arg("--require-gpu").run().reports(
        "gpu-driver",
        &["error"],
        &["cannot reach GPUs through /dev/dxg"],
    );
    real().run().reports("gpu-driver", &["warning"], &[]);
    rocr_with(&sandbox, "librocdxg.so");
    doctor(&sandbox).words("tree --require-gpu").ok().reports("gpu-driver", &["note"], &["WSL"]);
}

#[test]
fn several_gpus_need_more_shared_memory_than_a_container_gets() {
    let sandbox = with_nodes(&[0, 90402, 90402]);
    let warns = |command: crate::support::Cmd| command.ok().stdout.contains("--shm-size");
    for (size, is_small) in [("65536k", true), ("16777216k", false)] {
        sandbox
            .write("root/proc/mounts", format!("shm /dev/shm tmpfs rw,nosuid,size={size} 0 0\n"));
        assert_eq!(warns(doctor(&sandbox)), is_small);
        assert!(!warns(doctor(&sandbox).env("ROCR_VISIBLE_DEVICES", "0")));
    }
    sandbox.sh("rm root/proc/mounts; mkdir root/dev/shm");
    let mounted = sandbox.mounted("--size 67108864 --tmpfs").arg(sandbox.path("root/dev/shm"));
    assert!(warns(mounted.words("stage doctor --sysroot root")));
}

#[test]
fn moved_program_headers_need_a_new_kernel() {
    let sandbox = bare();
    sandbox.program("tree/bin/plain", "int main() {}", "").program(
        "tree/bin/fixed",
        "int main() {}",
        "-no-pie",
    );
    sandbox.sh("cp tree/bin/plain tree/bin/moved");
    sandbox.patch("tree/bin/moved", |elf| {
        // The second byte of p_vaddr: one page further.
        let at = program_header(elf, PT_PHDR) + 17;
        elf[at] += 0x10;
    });
    for (release, severities) in [
        ("4.18.0-553.el8_10.x86_64", &["warning"][..]),
        ("5.15.0-91-generic", &["note"]),
        ("6.1.0", &[]),
    ] {
        sandbox.write("root/proc/sys/kernel/osrelease", format!("{release}\n"));
        let ran = doctor(&sandbox).arg("tree").run().reports("kernel", severities, &[]);
        assert!(
            ran.findings_of("kernel")
                .iter()
                .all(|found| found["path"] == "bin/moved" && found["also"].is_null())
        );
    }
}

#[test]
fn an_exception_does_not_make_a_file_load() {
    let sandbox = bare();
    sandbox.write("new.map", "GLIBC_2.99 { global: *; };");
    sandbox.library(
        "new/libc.so.6",
        "void newer(void) {}",
        "-nostdlib -Wl,--version-script=new.map",
    );
    sandbox.library(
        "tree/lib/libplugin.so",
        "void f(void) { newer(); }",
        "-nostdlib new/libc.so.6",
    );
    let mut manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(ROCM.join("share/stage/manifest.json")).unwrap())
            .unwrap();
    for (path, severity, code) in [("**", "error", 1), ("lib/libplugin.so", "note", 0)] {
        manifest["policy"]["exceptions"] =
            serde_json::json!([{ "rule": "glibc", "path": path, "reason": "x" }]);
        sandbox.write("tree/share/stage/manifest.json", manifest.to_string());
        let words = ["lib/libplugin.so cannot be loaded", "GLIBC_2.99", "an exception"];
        doctor(&sandbox).arg("tree").exits(code).reports("glibc", &[severity], &words);
    }
}

#[test]
fn a_variable_that_an_old_runtime_reads_otherwise_is_named() {
    let sandbox = with_nodes(&[0, 90010]);
    sandbox.library("tree/lib/libamdhip64.so.5", "char *name = \"HIP_VISIBLE_DEVICES\";", "");
    sandbox.library("tree/lib/libhsakmt.so.1", "char *name = \"HSA_OVERRIDE_GFX_VERSION\";", "");
    for (name, value, words, devices) in [
        ("HIP_VISIBLE_DEVICES", "", "ignores an empty list", 1),
        ("HSA_OVERRIDE_GFX_VERSION_1", "x", "no override for one GPU", 1),
        ("HIP_VISIBLE_DEVICES", "GPU-e3aa", "takes only numbers", 0),
    ] {
        let ran = doctor(&sandbox).arg("tree").env(name, value).run().stdout_has(words);
        let ran = ran.never_says("id e3aa");
        assert_eq!(ran.json()["devices"].as_array().map_or(0, Vec::len), devices, "{ran}");
    }
}
