//! A stack with the graph of the real one, and the traps of a hand-written build in it.

use crate::support::*;

/// The stack is in `tests/traps`. Its LLVM is the real clang, behind two links.
fn with_traps() -> Sandbox {
    let s = Sandbox::new();
    s.script("cp -r \"$0\"/tests/traps/{stack,src} .").arg(REPOSITORY).ok();
    s.script("cp -r \"$0\"/lib/amdgcn/bitcode src/device-libs").arg(built("debian-5.2")).ok();
    s
}

/// Everything that a careless search could find, each piece of it wrong.
fn plant_decoy(s: &Sandbox) {
    s.library("opt/rocm/lib/libamd_comgr.so.3", "int comgr_compile(void) { return 1; }", "")
        .link("opt/rocm/lib/libamd_comgr.so", "libamd_comgr.so.3");
    s.write("opt/rocm/lib/cmake/amd_comgr/amd_comgr-config.cmake", "message(FATAL_ERROR decoy)");
    s.write(
        "opt/rocm/lib/cmake/rocprofiler-register/rocprofiler-register-config.cmake",
        "message(FATAL_ERROR decoy)",
    );
    s.write("opt/rocm/amdgcn/bitcode/ocml.bc", "decoy")
        .write("opt/rocm/bin/hipcc", "#!/bin/sh\necho decoy")
        .sh("chmod +x opt/rocm/bin/hipcc");
    s.write(
        "home/.cmake/packages/rocprofiler-register/entry",
        "/opt/rocm/lib/cmake/rocprofiler-register",
    );
}

fn beside_decoy(s: &Sandbox, words: &str) -> Cmd {
    let command = s
        .stage_with_mounts(&[("opt", "/opt")], words)
        .env("ROCM_PATH", "/opt/rocm")
        .env("CMAKE_PREFIX_PATH", "/opt/rocm");
    command
        .env("PATH", "/opt/rocm/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
        .env("LD_LIBRARY_PATH", "/opt/rocm/lib")
        .env("CFLAGS", "-DDECOY")
}

#[test]
fn plain_cmake_falls_into_each_trap() {
    let s = with_traps();
    let by_hand = |names: &str, environment: &str| {
        s.script(&format!("for name in {names}; do
            {environment} cmake -S src/$name -B by-hand/$name -G Ninja -DCMAKE_INSTALL_PREFIX=$PWD/t -DCMAKE_PREFIX_PATH=\"$PWD/t;$PWD/t/lib64/cmake\"
            ninja -C by-hand/$name install
        done"))
    };
    by_hand("llvm device-libs spirv-translator comgr", "").ok();
    // 1: without ROCM_PATH, the blit kernels do not find the device libraries.
    by_hand("rocr-runtime", "").exits(1).stdout_has("cannot find ROCm device library");
    by_hand("rocr-runtime clr", "ROCM_PATH=$PWD/t").ok();
    // 2: comgr alone has gone to lib64.
    assert!(s.path("t/lib64/libamd_comgr.so.3").exists());
    // 3: -lamdhip64 is not found, and with its real name the HSA runtime is not.
    s.script("cc src/app.c -Lt/lib -lamdhip64").exits(1).stderr_has("cannot find -lamdhip64");
    s.script("cc src/app.c t/lib/libamdhip64.so.7").exits(1).stderr_has("libhsa-runtime64.so.1");
    // 4: with all that worked round, the translator is missing; the kernel never runs, and the exit code is 0.
    s.sh("export LD_LIBRARY_PATH=t/lib:t/lib64; cc src/app.c t/lib/libamdhip64.so.7; ./a.out")
        .never_says("kernel ran");
    s.verify("t")
        .stdout_has("\"lib64\"")
        .stdout_has("\"linker-name\"")
        .stdout_has("\"runpath\"")
        .stdout_has("\"helper-tool\"");
}

#[test]
fn stage_falls_into_none_and_a_decoy_rocm_changes_nothing() {
    let s = with_traps();
    s.build("").ok().finds(&[]);
    s.sh("cc src/app.c -Lstaging/lib -lamdhip64 -Wl,-rpath,$PWD/staging/lib; ./a.out")
        .stdout_has("kernel ran");
    plant_decoy(&s);
    beside_decoy(&s, "build stack --prefix beside --cache-dir other-store")
        .ok()
        .stdout_has("7 built");
    assert_eq!(s.snapshot("beside"), s.snapshot("staging"));
}

#[test]
fn a_path_into_the_hosts_rocm_fails_the_component_and_names_the_variable() {
    let s = Sandbox::new();
    plant_decoy(&s);
    s.project("a", "", "set(DEVICE_LIBS /opt/rocm/amdgcn CACHE PATH \"\")\nset(CPACK_PACKAGING_INSTALL_PREFIX /opt/rocm CACHE PATH \"\")");
    for command in [s.build(""), beside_decoy(&s, "build stack")] {
        command.exits(1).stderr_has("DEVICE_LIBS = /opt/rocm/amdgcn").never_says("CPACK");
    }
    s.append("stack/a.toml", "[cmake.defines]\nDEVICE_LIBS = '@NEEDS@/amdgcn'").build("").ok();
}

#[test]
fn a_hipcc_among_the_systems_programs_is_not_found() {
    let s = Sandbox::new();
    s.write("bin/hipcc", "#!/bin/sh").write("bin/wanted", "#!/bin/sh").sh("chmod +x bin/*");
    s.project("a", "", "find_program(WANTED wanted REQUIRED)\nfind_program(HIPCC hipcc)\nexecute_process(COMMAND hipcc RESULT_VARIABLE failed)
        if(HIPCC OR NOT failed)\nmessage(FATAL_ERROR \"found hipcc\")\nendif()");
    s.stage_with_mounts(&[("bin", "/usr/local/bin")], "build stack").ok();
}

#[test]
fn a_component_sees_only_what_it_needs() {
    let s = Sandbox::base_and_app();
    s.build("").ok();
    s.write("stack/app.toml", "source.path = '../src/app'");
    let path = format!("{}:/usr/bin", s.path("staging/bin").display());
    s.build("")
        .env("PATH", path)
        .env("CMAKE_PREFIX_PATH", s.path("staging"))
        .exits(1)
        .statuses("app=failed base=cached")
        .stdout_has("base-config.cmake");
}

#[test]
fn a_project_cannot_clone_while_it_configures() {
    let s = Sandbox::new();
    s.sh("git init -q upstream");
    s.project(
        "a",
        "",
        &format!(
            "execute_process(COMMAND git clone {} copy COMMAND_ERROR_IS_FATAL ANY)",
            s.path("upstream").display()
        ),
    );
    s.build("").exits(1);
    assert!(s.read("staging.failures/a/configure.log").contains("not allowed"));
}

#[test]
fn a_file_that_keeps_the_path_of_the_store_is_named_on_every_run() {
    let s = Sandbox::new();
    let cmake = "file(WRITE ${CMAKE_BINARY_DIR}/data ${CMAKE_SOURCE_DIR})
        install(FILES ${CMAKE_BINARY_DIR}/data CMakeLists.txt DESTINATION share)";
    s.project("a", "", cmake).build("").ok().stderr_has("in the store is in share/data\n");
    s.build("--deny-warnings").exits(1).statuses("a=cached").stderr_has("share/data");
    s.project("a", "exclude = ['share/data']", cmake).build("--deny-warnings").ok();
}
