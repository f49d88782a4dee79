//! The built-in stacks, and projects built on top of them.

use crate::support::*;

fn build_shared(s: &Sandbox) -> Cmd {
    s.build("").env("STAGE_CACHE_DIR", shared_store())
}

#[test]
fn the_default_stack_needs_no_tool_and_survives_a_move_and_an_empty_environment() {
    built("rocm-6.3");
    let s = Sandbox::new();
    s.script("env -i \"$0\" build --offline --cache-dir \"$1\"")
        .arg(STAGE)
        .arg(shared_store())
        .ok()
        .stdout_has("staging: no errors, no warnings");
    s.script("mv staging elsewhere; env -i \"$0\" verify elsewhere --deny-warnings; env -i \"$0\" smoke elsewhere").arg(STAGE).ok();
    s.sh("cd elsewhere; ls lib/lib{amd_comgr.so.2,hsa-runtime64.so.1,amdhip64.so.6,hiprtc.so.6} amdgcn/bitcode/ocml.bc
        ls share/licenses/{rocm-comgr,rocm-device-libs,rocr-runtime,hip-runtime-amd,llvm-spirv-19}/*; bin/amd-llvm-spirv --version");
    s.script("grep -rlF -e \"$PWD\" -e \"$0\" elsewhere").arg(shared_store()).exits(1);
}

#[test]
fn three_projects_build_on_the_staged_comgr() {
    built("rocm-6.3");
    let s = Sandbox::base_and_app();
    s.write("stack/stack.toml", "extends = 'rocm-6.3'");
    s.project(
        "probe",
        "needs = ['comgr', 'app']",
        "enable_language(C)
        find_package(amd_comgr REQUIRED)
        find_package(base REQUIRED)
        add_executable(probe probe.c)
        target_link_libraries(probe amd_comgr base)
        install(TARGETS probe)",
    );
    s.write("src/probe/probe.c", r#"#include <stdio.h>
        #include <amd_comgr/amd_comgr.h>
        int answer(void);
        int main(void) { size_t major, minor; amd_comgr_get_version(&major, &minor); printf("comgr %zu, %d", major, answer()); }"#);
    build_shared(&s).ok().finds(&[]);
    s.sh("mv staging moved; env -i moved/bin/probe").stdout_has("comgr 2, 42");
}

#[test]
fn a_hip_program_builds_with_the_staged_clang() {
    built("debian-5.2");
    let s = Sandbox::new();
    s.write("stack/stack.toml", "extends = 'debian-5.2'");
    s.project("hello", "needs = ['hipcc']\ncmake = { compiler = 'staged', defines.GPU_TARGETS = 'gfx90a;gfx1030' }", "enable_language(CXX)
        find_package(hip REQUIRED)
        add_executable(hello hello.cpp)
        target_link_libraries(hello hip::device)
        install(TARGETS hello)");
    s.write(
        "src/hello/hello.cpp",
        r#"#include <cstdio>
        #include <hip/hip_runtime.h>
        __global__ void root(float *x) { *x = sqrtf(*x); }
        int main() { int count; puts(hipGetErrorName(hipGetDeviceCount(&count))); }"#,
    );
    build_shared(&s).ok().finds(&[]);
    s.sh("mv staging moved; env -i moved/bin/hello").stdout_has("hipErrorNoDevice");
    s.stage("resolve moved/bin/hello").ok().stdout_has("GPU targets: gfx1030, gfx90a");
    s.verify("moved --select gpu-target --gpu gfx908").finds(&["error gpu-target bin/hello"]);
    let by_hipcc = "stage run moved -- sh -c 'hipcc --offload-arch=gfx90a src/hello/hello.cpp -o by-hipcc && ./by-hipcc'";
    s.sh(by_hipcc).stdout_has("hipErrorNoDevice").never_says("uninitialized");
    s.sh("moved/bin/clang++ --offload-arch=gfx90a -c -x hip src/hello/hello.cpp");
    s.sh("cat moved/share/stage/manifest.json").stdout_has("\"version\": \"5.2.3-");
}

#[test]
fn googletest_builds_moves_and_is_found() {
    let s = Sandbox::new();
    s.write("stack/gtest.toml", "source.path = '/usr/src/googletest'\n[cmake.defines]\nBUILD_SHARED_LIBS = true\nCMAKE_CXX_FLAGS_RELEASE = '-O0'");
    s.build("").ok().finds(&[]);
    s.write("user/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(user CXX)\nfind_package(GTest CONFIG REQUIRED)\nadd_executable(user user.cpp)\ntarget_link_libraries(user GTest::gmock_main)");
    s.write("user/user.cpp", "#include <gtest/gtest.h>\nTEST(A, B) { EXPECT_EQ(1, 1); }");
    s.sh("mv staging moved; rm -r store; stage verify moved --deny-warnings
        cmake -S user -B out -G Ninja -DCMAKE_PREFIX_PATH=$PWD/moved; ninja -C out; out/user; ldd out/user
        test -f \"$(PKG_CONFIG_PATH=moved/lib/pkgconfig pkg-config --variable=libdir gtest)/libgtest.so\"").stdout_has("PASSED").stdout_has("moved/lib/libgtest.so");
}
