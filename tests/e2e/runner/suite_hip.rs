//! Real HIP programs, built against the Debian stack. None needs a GPU to end as it does.

use super::DEBIAN;
use crate::support::{Ran, Sandbox};

const HEAD: &str = r#"
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>
__global__ void twice(int *number) { *number *= 2; }
"#;
const PASS: &str = r#"int main() {
    int version = 0;
    if (hipRuntimeGetVersion(&version) != hipSuccess) return 1;
    std::printf("HIP %d, %s\n", HIP_VERSION_MAJOR, GREETING);
}"#;
const FAIL: &str = r#"int main() {
    hiprtcProgram program;
    const char *option = "--gpu-architecture=gfx90a";
    hiprtcCreateProgram(&program, "__global__ void empty() {}", "empty.hip", 0, nullptr, nullptr);
    std::printf("compiled with status %d\n", hiprtcCompileProgram(program, 1, &option));
    return 3;
}"#;
const HANG: &str = r#"int main() {
    if (fork() == 0) {
        FILE *file = std::fopen(std::getenv("PID_FILE"), "w");
        std::fprintf(file, "%d", getpid());
        std::fclose(file);
    }
    sleep(600);
}"#;
const CRASH: &str = r#"
struct Runtime { ~Runtime() { *(volatile int *)nullptr = 0; } } runtime;
int main() { std::fputs("all done\n", stderr); }"#;

fn results(ran: &Ran) -> Vec<String> {
    ran.listed("tests", &["name", "status", "detail"])
}

#[test]
fn a_pass_a_failure_a_hang_and_a_crash_at_exit() {
    let sandbox = Sandbox::new();
    for (name, body) in [("pass", PASS), ("fail", FAIL), ("hang", HANG), ("crash", CRASH)] {
        sandbox.write(format!("four/{name}.hip"), format!("#include \"own/head.h\"\n{body}"));
    }
    sandbox.write("four/own/head.h", HEAD);
    let test = sandbox
        .stage("test")
        .arg(&*DEBIAN)
        .words(r#"four --gpu gfx1030 --flag -DGREETING="hello""#);
    let ran = test.words("--timeout 6 --format json").env("PID_FILE", sandbox.path("pid")).exits(1);
    let expected = [
        "crash.hip crashed crashed with SIGSEGV",
        "fail.hip failed exited with code 3",
        "hang.hip timed-out timed out after 6 s",
        "pass.hip passed",
    ];
    assert_eq!(results(&ran), expected);
    let child = std::fs::read_to_string(format!("/proc/{}/status", sandbox.read("pid")));
    assert!(child.is_err() || child.unwrap().contains("zombie"), "the hang's child lives on");

    let junit = sandbox.read("stage-test/four/junit.xml");
    assert!(
        junit.contains(r#"tests="4" failures="3""#) && junit.contains("HIP 5, hello"),
        "{junit}"
    );
    assert!(sandbox.read("stage-test/four/summary.md").contains("| hang.hip | timed-out |"));
    sandbox
        .stage("resolve stage-test/four/build/3-pass/pass")
        .ok()
        .stdout_has("GPU targets: gfx1030");

    let bundle = "stage-test/four/failures/fail-hip";
    assert!(sandbox.read(format!("{bundle}/output.txt")).contains("compiled with status 0"));
    assert!(sandbox.read(format!("{bundle}/comgr.log")).contains("amd_comgr_do_action"));
    sandbox.sh(&format!(
        "ls {bundle}/build/*gfx1030*.bc {bundle}/tmp/comgr-*/*/*.bc; rm -r stage-test/four/build"
    ));
    sandbox.cmd(format!("{bundle}/repro.sh")).exits(3).stdout_has("compiled with status 0");
    sandbox.sh("rm -r four stage-test/four/build");
    let elsewhere = sandbox.cmd(format!("{bundle}/repro.sh")).arg(&*DEBIAN);
    elsewhere.exits(3).stdout_has("compiled with status 0");
}

#[test]
fn a_cmake_project_in_the_hip_language_against_a_tree_with_an_odd_path() {
    let sandbox = Sandbox::new();
    let tree = "my tree, é";
    sandbox.copy_tree(&DEBIAN, tree);
    sandbox
        .write("my project/pass.hip", format!("{HEAD}{PASS}"))
        .write("my project/CMakeLists.txt", include_str!("files/hip_project.cmake"));
    let test = sandbox
        .stage("test")
        .arg(tree)
        .arg("my project/")
        .words("--gpu gfx90a,gfx1030 -DWORD=welcome");
    assert_eq!(results(&test.words("--format json").ok()), ["greets passed"]);
    sandbox
        .stage("resolve stage-test/my-project/build/cmake-0/pass")
        .ok()
        .stdout_has("gfx1030")
        .stdout_has("gfx90a");
}

/// The real repositories need a compiler for SPIR-V; these have their layout.
#[test]
fn the_built_in_suites_follow_their_repositories() {
    let sandbox = Sandbox::new();
    let project = |rest: &str| {
        format!("cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nenable_testing()\n{rest}")
    };
    let main = "int main() {}";
    sandbox.write("hip-tests/catch/main.cpp", main).write(
        "hip-tests/catch/CMakeLists.txt",
        project(
            r#"find_program(ROCM_AGENT_ENUMERATOR_EXEC no_rocm_agent_enumerator REQUIRED)
            add_executable(KernelTest EXCLUDE_FROM_ALL main.cpp)
            add_test(NAME "Unit_Launch ${ENABLE_SPIRV} ${OFFLOAD_ARCH_STR} ${CMAKE_CXX_FLAGS}" COMMAND KernelTest)
            add_test(NAME ABMAddKernels_NOT_BUILT COMMAND absent)"#,
        ),
    );
    let test = |suite: &str| {
        sandbox
            .stage("test")
            .arg(&*DEBIAN)
            .words(&format!("{suite} --source {suite} --format json"))
    };
    let refused = test("hip-tests").exits(1).stdout_has("never chooses SPIR-V");
    assert_eq!(refused.listed("tests", &["name", "status"]), ["amdgcnspirv not-built"]);
    sandbox.sh("[ -z \"$(find stage-test -name CMakeCache.txt)\" ]");
    let name = "Unit_Launch ON --offload-arch=amdgcnspirv --offload-arch=gfx90a \
                --rtlib=libgcc -unwindlib=libgcc";
    let with_native_code = test("hip-tests").words("--gpu amdgcnspirv,gfx90a").ok();
    assert_eq!(results(&with_native_code), [format!("{name} passed")]);

    let basic = project(
        "set(CMAKE_RUNTIME_OUTPUT_DIRECTORY bin)
        add_executable(hip_saxpy main.cpp)
        find_package(glfw3 PATHS ${CMAKE_SOURCE_DIR})
        if(glfw3_FOUND)
            add_executable(hip_opengl_interop main.cpp)
        endif()",
    );
    sandbox
        .write("rocm-examples/HIP-Basic/glfw3Config.cmake", "")
        .write("rocm-examples/HIP-Basic/CMakeLists.txt", basic)
        .write("rocm-examples/HIP-Basic/main.cpp", main);
    sandbox.write("rocm-examples/External/cmdparser.hpp", main);
    sandbox.write("rocm-examples/Applications/histogram/main.hip", "#include <cmdparser.hpp>");
    for version in [9, 10] {
        let source = "static_assert(__cplusplus >= 202002L);\nint main() {}";
        sandbox.write(format!("rocm-examples/Tutorials/reduction/example/v{version}.hip"), source);
    }
    let ran = test("rocm-examples").words("--gpu gfx90a").exits(1);
    let (passed, missing): (Vec<_>, Vec<_>) = ran
        .listed("tests", &["status", "name"])
        .into_iter()
        .partition(|line| line.starts_with("passed"));
    let names = [
        "HIP-Basic/bin/hip_saxpy",
        "Applications/histogram/main.hip",
        "Tutorials/reduction/example/v9.hip",
    ];
    assert_eq!(passed, names.map(|name| format!("passed {name}")));
    assert!(
        missing.len() == 5 && missing.iter().all(|line| line.starts_with("no-tests Applications/")),
        "{ran}"
    );
    sandbox
        .stage("test")
        .arg(&*DEBIAN)
        .words("hip-tests --offline")
        .exits(2)
        .stderr_has("ROCm/hip-tests");
}
