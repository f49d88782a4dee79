//! `doctor --save` on a runner, and `verify --host` somewhere else.

use super::ROCM;
use super::kernel::with_nodes;
use crate::support::{Cmd, STAGE, Sandbox, debian_root};

/// Runs the real `stage` inside `./root`, which sees the sandbox at the same path.
fn on_runner(sandbox: &Sandbox) -> Cmd {
    let command = sandbox.cmd("bwrap").words("--bind root / --dev /dev --proc /proc");
    let command = command.arg("--bind").arg(&sandbox.root).arg(&sandbox.root);
    command.arg("--ro-bind").arg(STAGE).words("/stage /stage")
}

#[test]
fn the_verdict_for_a_saved_runner_is_the_runners_own() {
    let sandbox = Sandbox::new();
    sandbox.cmd("cp").arg("-a").arg(debian_root()).arg("root").ok();
    // /opt/rocm leads out of /opt, and one library has lost a function that the build machine's has.
    sandbox
        .link("root/opt/rocm", "/srv/amd")
        .write("root/etc/ld.so.conf.d/rocm.conf", "/opt/rocm/lib\n");
    sandbox.library("root/srv/amd/lib/libamd_comgr.so.2", "", "").library(
        "root/srv/amd/lib/libside.so.1",
        "",
        "",
    );
    sandbox.library("root/usr/lib/libold.so.1", "void early() {}", "");
    sandbox.library("root/srv/extra/libown.so.1", "", "").sh("ldconfig -r root");
    sandbox.library("build/libold.so.1", "void late() {}", "");

    sandbox.copy_tree(&ROCM, "healthy");
    sandbox.copy_tree(&ROCM, "no-comgr");
    sandbox.sh("rm no-comgr/lib/libamd_comgr.so*");
    sandbox.library("no-numa/lib/libx.so", "", "-l:libnuma.so.1");
    sandbox.library("aside/lib/libx.so", "", "root/srv/amd/lib/libside.so.1");
    sandbox.library("old/lib/libx.so", "void late(); void f() { late(); }", "build/libold.so.1");
    sandbox.program(
        "old/bin/app",
        "int main() { f(); }",
        "old/lib/libx.so -Wl,-rpath,$ORIGIN/../lib,-rpath-link,build",
    );
    sandbox.library("shadowed/lib/libown.so.1", "", "");
    sandbox.library(
        "shadowed/lib/libx.so",
        "",
        "shadowed/lib/libown.so.1 -Wl,-rpath,$ORIGIN,--enable-new-dtags",
    );

    let runner =
        || on_runner(&sandbox).env("LD_LIBRARY_PATH", "/srv/extra").env("CI_TOKEN", "hunter2");
    runner().words("doctor --save runner.json").ok();
    assert!(!sandbox.read("runner.json").contains("hunter2"));
    let cases = [
        ("healthy", 0, "\"findings\": []"),
        ("no-comgr", 1, "would load from the host's ROCm"),
        ("no-numa", 1, "libnuma.so.1 is found nowhere"),
        ("aside", 1, "libside.so.1 would load from the host's ROCm"),
        ("old", 1, "imports late"),
        ("shadowed", 1, "LD_LIBRARY_PATH is searched first"),
    ];
    for (tree, code, words) in cases {
        let flags = format!("verify {tree} --allow-host libnuma,libold --format json");
        let there = runner().words(&flags).exits(code).stdout_has(words);
        let here = sandbox.stage(&flags).words("--host runner.json").exits(code);
        assert_eq!(here.stdout, there.stdout, "{tree}");
    }
    // This machine has libnuma, so its own verdict is another.
    sandbox.stage("verify no-numa --allow-host libnuma").ok();
}

#[test]
fn the_runners_gpus_are_saved() {
    let sandbox = with_nodes(&[0, 90402]);
    sandbox.stage("doctor --sysroot root --save runner.json").ok();
    sandbox.write("kernel.hip", "__attribute__((device)) int counter = 1;");
    sandbox.sh("mkdir -p tree/lib; clang-15 -x hip --offload-arch=gfx90a -nogpuinc -nogpulib -fPIC -c kernel.hip
                cc -shared kernel.o -o tree/lib/kernels.so");
    sandbox.stage("verify tree --host runner.json").exits(1).stdout_has("has no code for gfx942");

    sandbox.write("odd.json", sandbox.read("runner.json").replace("\"gfx942\"", "\"gpu942\""));
    let ran = sandbox.stage("verify tree --host odd.json").exits(2);
    assert!(ran.stderr.contains("odd.json: `gpu942` is not a GPU target"), "{}", ran.stderr);
}

#[test]
fn a_saved_file_survives_windows_and_a_damaged_one_is_named() {
    let sandbox = with_nodes(&[0]);
    sandbox.stage("doctor --sysroot root --save runner.json").exits(1);
    let text = sandbox.read("runner.json");
    let verify = |text: &str| {
        sandbox.write("other.json", text).write("t/share/note", "");
        sandbox.stage("verify t --host other.json")
    };
    verify(&format!("\u{feff}{text}\r\n")).ok();
    verify(&text[..text.len() / 2]).exits(2).stderr_has("other.json: EOF");
    verify(&text.replacen("\"version\":1", "\"version\":2", 1))
        .exits(2)
        .stderr_has("needs a newer stage");
}
