//! HIP code that Make has built goes into an image for one GPU, and reaches its queue in podman.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::wheel;
use crate::ship::fixtures::*;
use crate::support::*;

/// A sandbox in which `target` has been made, with the base `root`.
fn made(target: &str) -> Sandbox {
    let s = Sandbox::new();
    s.link("t", built("debian-5.2"))
        .write("Makefile", include_str!("../files/hip.mk"))
        .write("fill.hip", include_str!("../../runner/c/fill.hip"))
        .write("extension.hip", include_str!("../files/extension.hip"))
        .sh(include_str!("../files/make_python_root.sh"));
    s.stage("run t -- make").arg(target).ok();
    s
}

/// Ships `added`, and starts `command`. ld.so is the judge of which files had to ship.
fn check(s: &Sandbox, added: &str, command: &str, kernel: &str) {
    let flags = format!("--add {added} --only-app {added} --only-gpu gfx90a");
    let image =
        s.stage("image t --base root -o img --compression none --format json").words(&flags);
    let made = image.ok().finds(&[]).never_says("warnings").json();
    let script = format!(
        "stage run /opt/stage --virtual-gpu gfx90a -- env LD_DEBUG=libs {command} &&
         stage verify /opt/stage && ! stage verify /opt/stage --gpu gfx1030"
    );
    let run = podman_run(s, "-v").arg(format!("{STAGE}:/usr/bin/stage:ro"));
    let ran = run
        .words("oci:img sh -c")
        .arg(script)
        .ok()
        .stderr_has("reached the queue")
        .stderr_has(kernel);

    let loaded: BTreeSet<PathBuf> = (ran.stderr.lines())
        .filter_map(|line| line.split_once("calling init: /opt/stage/"))
        .filter_map(|(_, path)| s.path("t").join(path).canonicalize().ok())
        .collect();
    let layers = made["layers"].as_array().unwrap().iter();
    let shipped: u64 = layers.map(|layer| layer["size"].as_u64().unwrap()).sum();
    let loaded: u64 = loaded.iter().map(|file| file.metadata().unwrap().len()).sum();
    println!("{shipped} bytes of layers for {loaded} that were loaded");
    assert!(shipped * 10 <= loaded * 11, "{shipped} bytes, where {loaded} are loaded");
}

#[test]
fn a_program_that_make_has_built() {
    check(&made("fill"), "fill", "fill", "void fill<int>(int*)");
}

#[test]
fn a_wheel_with_a_hip_extension() {
    let s = made("_gpu.abi3.so");
    s.write("wheel/my_tool/__init__.py", "from ._gpu import launch as main\n")
        .sh("mv _gpu.abi3.so wheel/my_tool");
    check(&s, &wheel(&s, "linux_x86_64"), "my-tool", "from_python(int*)");
}
