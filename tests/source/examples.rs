//! The trees of `examples/`, which are built from the first store.

use std::sync::{MutexGuard, Once};

use crate::machine::{Machine, machine};
use crate::support::{REPOSITORY, Ran};

pub const BUILD_SPIRV: &str = "stage build examples/spirv --cache-dir /work/store";
pub const FOR_SPIRV: &str = "--gpu amdgcnspirv --virtual-gpu gfx942";

/// The machine, with the tree `/work/spirv` and the programs `saxpy` and `warp` that it built.
pub fn with_spirv() -> MutexGuard<'static, Machine> {
    static BUILT: Once = Once::new();
    let machine = machine();
    BUILT.call_once(|| {
        let copy = "rm -rf examples; cp -r /srv/examples .";
        machine.run_with(&[(&format!("{REPOSITORY}/examples"), "/srv/examples")], copy).ok();
        machine.run(&format!("{BUILD_SPIRV} --prefix spirv --format json")).ok().finds(&[]);
        for name in ["saxpy", "warp"] {
            machine.run(&compile("spirv", name, name)).ok();
        }
    });
    machine
}

/// The command that builds a program of the example for `amdgcnspirv` alone.
pub fn compile(tree: &str, name: &str, output: &str) -> String {
    let source = format!("examples/spirv/programs/{name}.hip");
    format!("{tree}/bin/clang++ --offload-arch=amdgcnspirv --hip-link -O3 {source} -o {output}")
}

/// Of a JSON report of all the example's programs, those of which no kernel reached the queue.
pub fn not_launched(ran: &Ran) -> Vec<String> {
    let report = ran.json();
    let tests = report["tests"].as_array().unwrap();
    assert_eq!(tests.len(), 13, "{ran}");
    let others =
        tests.iter().filter(|test| test["status"] != "rehearsed" || test["kernels"].is_null());
    others.map(|test| test["name"].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn passes_steps(smoke: &Ran, steps: &[&str]) {
    for step in steps {
        let has_passed = |line: &str| line.split_whitespace().take(2).eq(["passed", step]);
        assert!(smoke.stdout.lines().any(has_passed), "{step}\n{smoke}");
    }
}
