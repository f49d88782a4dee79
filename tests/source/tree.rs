//! The tree is a whole ROCm for development, wherever it is moved.

use serde_json::json;

use crate::examples::passes_steps;
use crate::machine::{Machine, machine};
use crate::support::Cmd;

const PROGRAM: &str = r#"#include <cstdio>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
__global__ void root(float *x) { *x = sqrtf(*x); }
int main() { int count; puts(hipGetErrorName(hipGetDeviceCount(&count))); }
"#;

/// Runs where the tree is `/srv/moved`, and neither its first place nor the store has a file.
fn on_moved_tree(machine: &Machine, script: &str) -> Cmd {
    machine.run("mkdir -p empty").ok();
    let mounts = [("first", "/srv/moved"), ("empty", "/work/first"), ("empty", "/work/store")];
    machine.run_with(&mounts, script)
}

#[test]
fn the_build_has_no_errors_and_no_warnings() {
    let machine = machine();
    assert_eq!(machine.report["findings"], json!([]));
    on_moved_tree(&machine, "stage verify /srv/moved --deny-warnings").ok();
}

#[test]
fn smoke_passes_on_the_moved_tree() {
    let ran = on_moved_tree(&machine(), "stage smoke /srv/moved --virtual-gpu gfx90a").ok();
    passes_steps(&ran, &["load", "compile", "build", "translate", "launch", "origins"]);
}

#[test]
fn what_only_the_build_needs_and_where_it_ran_stay_out_of_the_tree() {
    let machine = machine();
    for path in
        ["include/llvm", "lib/libLLVMCore.a", "lib/cmake/clang", "bin/clangd", "bin/llvm-lit"]
    {
        let in_build = format!("test -e {}/.needs/{path}", machine.build_folder("comgr"));
        machine.run(&in_build).ok();
        assert!(!machine.path("first").join(path).exists(), "{path}");
    }
    machine.run("grep -rlF -e /work/store -e /work/first first").exits(1);
}

#[test]
fn hip_compiles_in_four_ways_on_the_moved_tree() {
    let machine = machine();
    machine.write("hip/main.cpp", PROGRAM);
    let project = |name: &str, body: &str| {
        let text = format!("cmake_minimum_required(VERSION 3.21)\n{body}\n");
        machine.write(&format!("hip/{name}/CMakeLists.txt"), &text);
        format!("cmake -S /work/hip/{name} -B . -G Ninja")
    };
    let package = project(
        "package",
        "project(x CXX)
        find_package(hip REQUIRED)
        add_executable(a.out ../main.cpp)
        target_link_libraries(a.out hip::device)",
    );
    let language = project(
        "language",
        "project(x HIP)
        set_source_files_properties(../main.cpp PROPERTIES LANGUAGE HIP)
        add_executable(a.out ../main.cpp)",
    );
    let clang = "/srv/moved/bin/clang++";
    for way in [
        "/srv/moved/bin/hipcc --offload-arch=gfx90a /work/hip/main.cpp".to_owned(),
        format!("{clang} -x hip --offload-arch=gfx90a --hip-link /work/hip/main.cpp"),
        format!(
            "{package} -DCMAKE_CXX_COMPILER={clang} -DCMAKE_PREFIX_PATH=/srv/moved -DGPU_TARGETS=gfx90a; ninja"
        ),
        format!("{language} -DCMAKE_HIP_COMPILER={clang} -DCMAKE_HIP_ARCHITECTURES=gfx90a; ninja"),
    ] {
        let script =
            format!("cd /tmp; {way}; stage run /srv/moved -- sh -c './a.out; stage resolve a.out'");
        on_moved_tree(&machine, &script)
            .ok()
            .stdout_has("hipErrorNoDevice")
            .stdout_has("GPU targets: gfx90a");
    }
}
