//! `smoke --virtual-gpu`, with the real runtimes.

use super::kernel::with_nodes;
use super::{DEBIAN, ROCM};
use crate::support::{Ran, Sandbox};

/// The steps of one name, each as "status subject detail".
fn steps(ran: &Ran, name: &str) -> Vec<String> {
    let all = ran.listed("steps", &["name", "status", "subject", "detail"]);
    all.iter().filter_map(|step| Some(step.strip_prefix(name)?.strip_prefix(' ')?.into())).collect()
}

#[test]
fn the_runtime_starts_and_launches_on_each_kind_of_gpu_and_names_one_that_it_does_not_know() {
    let sandbox = Sandbox::new();
    let smoke =
        sandbox.stage("smoke --format json --virtual-gpu gfx942:xnack+:sramecc-,gfx950,gfx1201");
    // They are about this machine's own GPUs. LD_PRELOAD cannot name a path with a space.
    let smoke = smoke.env("HIP_VISIBLE_DEVICES", "").env("HSA_OVERRIDE_GFX_VERSION", "9.0.0");
    let ran = smoke.env("STAGE_CACHE_DIR", sandbox.path("a store")).arg(&*ROCM).exits(1);
    assert_eq!(
        steps(&ran, "devices"),
        [
            "passed virtual GPU 0 HIP finds a gfx942:sramecc-:xnack+",
            "passed virtual GPU 1 HIP finds a gfx1201",
            "failed gfx950 the runtime does not know it",
        ]
    );
    assert_eq!(
        steps(&ran, "launch"),
        [
            "passed virtual GPU 0 (gfx942:sramecc-:xnack+) a kernel reached the queue, and was not executed",
            "passed virtual GPU 1 (gfx1201) a kernel reached the queue, and was not executed",
        ]
    );
    assert_eq!(ran.json()["caveat"], "kernels were not executed");
    ran.finds(&["error devices lib/libamdhip64.so.6", "note load lib/libamd_comgr.so.2"]);
}

#[test]
fn a_saved_runner_gives_the_gpus() {
    let sandbox = with_nodes(&[0, 90500]);
    sandbox.stage("doctor --sysroot root --save runner.json").ok();
    let ran = sandbox.stage("smoke --host runner.json").arg(&*ROCM).exits(1);
    ran.stdout_has("error[devices]: the runtime does not know gfx950")
        .stdout_has("kernels were not executed");

    sandbox.stage("doctor --sysroot root --save none.json").env("HIP_VISIBLE_DEVICES", "").exits(1);
    sandbox
        .stage("smoke home --host none.json")
        .exits(2)
        .stderr_has("none.json: that runner had no visible GPU");
    sandbox
        .stage("smoke home --virtual-gpu gfx11-generic")
        .exits(2)
        .stderr_has("is not one GPU's target");
    sandbox
        .stage("smoke home --virtual-gpu gfx90a --require-gpu")
        .exits(2)
        .stderr_has("cannot be used with");
}

/// ROCm 5.2 aborts at refused code, so this also shows that the files after it are still tried.
#[test]
fn each_fat_binary_is_handed_to_the_runtime_and_each_driver_builds() {
    let sandbox = Sandbox::new();
    sandbox.linked_copy(&DEBIAN);
    for (name, flags) in [
        ("a-other", "--offload-arch=gfx908"),
        ("b-fine", "--offload-arch=gfx908 --offload-arch=gfx90a:xnack-"),
        ("c-xnack", "--offload-arch=gfx90a:xnack+"),
        ("d-new", "--offload-arch=gfx90a -mcode-object-version=5"),
    ] {
        sandbox.fill_program(&format!("tree/bin/{name}"), &DEBIAN, flags);
    }
    let ran = sandbox.stage("smoke tree --virtual-gpu gfx90a --format json").exits(1);
    assert_eq!(
        steps(&ran, "gpu-code"),
        [
            "failed bin/a-other on gfx90a refused: it has code only for gfx908",
            "passed bin/b-fine on gfx90a the runtime chose native code",
            "failed bin/c-xnack on gfx90a refused: its code is for gfx90a:xnack+, and the GPU is gfx90a:sramecc+:xnack-",
            "failed bin/d-new on gfx90a refused: its code object has version 5, which is too new for this runtime",
        ]
    );
    let built = "built a HIP program for gfx90a, and the runtime takes its code";
    assert_eq!(
        steps(&ran, "build"),
        ["hipcc", "clang++"].map(|name| format!("passed bin/{name} {built}"))
    );
    ran.reports("gpu-code", &["error"; 3], &["hipErrorNoBinaryForGpu", "-mcode-object-version"]);
}

#[test]
fn a_driver_that_cannot_build_fails_and_a_machine_without_headers_is_a_warning() {
    let sandbox = Sandbox::new();
    sandbox
        .linked_copy(&DEBIAN)
        .sh("rm -r tree/include/hip/hip_runtime.h tree/lib/{cmake,libamdhip64.so*}");
    let ran = sandbox.stage("smoke tree --format json").exits(1);
    ran.reports("build", &["error", "error"], &["bin/hipcc: exited with code 1", "hip_runtime.h"]);

    let hidden =
        sandbox.mounted("--tmpfs /usr/include/c++").words("stage smoke tree --format json");
    hidden.ok().reports("build", &["warning"], &["finds no <cmath>"]);
}

/// A library that asks something new plays a newer runtime.
#[test]
fn a_request_that_the_stand_in_does_not_know_is_skipped_and_named() {
    let sandbox = Sandbox::new();
    let asks = r#"int hipGetDeviceCount(int *count) {
                      ioctl(open("/dev/kfd", 2), 0xc0084b7eul, count);
                      for (;;) pause();
                  }"#;
    sandbox.library("tree/lib/libamdhip64.so.9", asks, "");
    let ran = sandbox.stage("smoke tree --virtual-gpu gfx942 --format json").run();
    assert_eq!(steps(&ran, "devices"), ["skipped  the virtual GPU does not know KFD ioctl 0x7e"]);
    assert_eq!(steps(&ran, "launch"), ["skipped  HIP finds no virtual GPU"]);
    ran.reports("devices", &[], &[]);
}

#[test]
fn a_runtime_that_finds_no_gpu_at_all_is_not_blamed_on_the_target() {
    let sandbox = Sandbox::new();
    sandbox.library("tree/lib/libamdhip64.so.6", "int hipGetDeviceCount() { return 100; }", "");
    let ran = sandbox.stage("smoke tree --virtual-gpu gfx942 --format json").exits(1);
    ran.reports("devices", &["error"], &["HIP finds no GPU, not even a gfx90a"]);
}
