//! comgr falls through `ld.so.cache` to `/opt/rocm-6.4.1`, with the real hiprtc and comgr.

use super::ROCM;
use crate::support::{Cmd, STAGE, Sandbox};

const HOSTS_COMGR: &str = "/opt/rocm-6.4.1/lib/libamd_comgr.so.2";

/// A runner with its own ROCm in `ld.so.cache`, and a healthy tree.
fn runner() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_tree(&ROCM, "tree");
    sandbox
        .write("opt/other", "")
        .write("ld.so.conf", "include /etc/ld.so.conf\n/opt/rocm-6.4.1/lib\n");
    sandbox.copy_tree(&ROCM, "opt/rocm-6.4.1");
    // ldconfig keeps notes of its own in /var/cache.
    sandbox
        .mounted("--bind opt /opt --tmpfs /var/cache")
        .words("ldconfig -X -f ld.so.conf -C ./ld.so.cache")
        .ok();
    sandbox.program(
        "compile",
        include_str!("c/compile.c"),
        "tree/lib/libhiprtc.so.6 -Wl,-rpath,$ORIGIN/tree/lib",
    );
    sandbox
}

fn on_runner(sandbox: &Sandbox, program: impl AsRef<std::ffi::OsStr>) -> Cmd {
    sandbox.mounted("--bind opt /opt --bind ld.so.cache /etc/ld.so.cache").arg(program)
}

#[test]
fn verify_doctor_run_and_smoke_each_catch_it() {
    let sandbox = runner();
    let stage = |words| on_runner(&sandbox, STAGE).words(words);
    stage("verify tree").ok();
    stage("doctor tree --format json").ok().reports(
        "host-rocm",
        &["note"],
        &["ld.so.cache leads to its"],
    );
    assert_eq!(stage("run tree -- ./compile").ok().stderr, "");

    sandbox.sh("mkdir tree/lib64; mv tree/lib/libamd_comgr.so* tree/lib64; rm -r tree/share/stage");
    // The fault is silent: the compile succeeds, and ldd sees nothing.
    on_runner(&sandbox, "./compile").ok().stdout_has("compiled");
    on_runner(&sandbox, "ldd").arg("./compile").ok().never_says("/opt/rocm");
    stage("verify tree --format json").exits(1).reports("lib64", &["error"], &[HOSTS_COMGR]);
    stage("doctor tree --format json")
        .exits(1)
        .stdout_has("split between lib and lib64")
        .stdout_has(HOSTS_COMGR);
    stage("run tree --isolate -- ./compile").ok().stdout_has("compiled\n");
    // `run` puts lib64 on the search path too, so here the tree's own comgr does the work.
    assert_eq!(stage("run tree -- ./compile").ok().stderr, "");

    sandbox.sh("rm -r tree/lib64");
    stage("verify tree --format json").exits(1).reports("host-rocm", &["error"], &[HOSTS_COMGR]);
    stage("doctor tree --format json").exits(1).reports(
        "host-rocm",
        &["error", "note"],
        &[HOSTS_COMGR],
    );
    stage("run tree -- ./compile")
        .exits(1)
        .stderr_has(HOSTS_COMGR)
        .stdout_has("compiled\n")
        .stderr_has("lib/libhiprtc.so.6 asked for it")
        .stderr_has("through ld.so.cache");
    stage("smoke tree --format json").exits(1).reports("host-rocm", &["error"], &[HOSTS_COMGR]);
    // With no comgr to be found, this hiprtc dies of SIGSEGV.
    stage("run tree --isolate -- ./compile").exits(128 + 11).never_says("compiled\n");
}
