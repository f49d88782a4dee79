//! `verify`, `fix`, `resolve` and `explain`. Loads are judged for the sysroot `host`, so that what
//! this machine has installed plays no part.

use crate::case::Case;
use crate::support::*;

fn verify(case: &Case, flags: &str) {
    case.make_host();
    case.text_and_json(&format!("verify t --sysroot host {flags}"));
}

/// `t/lib/libfat.so`, with an offload bundle for gfx90a.
pub fn fat_library(sandbox: &Sandbox) {
    sandbox.write("k.cl", "kernel void k(global int *p) { *p = 1; }").write(
        "fat.s",
        ".section .note.GNU-stack,\"\"\n.section .hip_fatbin,\"a\"\n.incbin \"bundle\"\n",
    );
    sandbox.sh("PATH=/usr/lib/llvm-15/bin:$PATH
        clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib k.cl -o k.co
        clang-offload-bundler -type=o -input=/dev/null -input=k.co -output=bundle \\
            -targets=host-x86_64-unknown-linux,hipv4-amdgcn-amd-amdhsa--gfx90a");
    sandbox.library("t/lib/libfat.so", "", "fat.s");
}

/// `t/lib/libnew.so`, which needs glibc 2.99.
pub fn library_from_a_newer_system(sandbox: &Sandbox) {
    sandbox
        .write("map", "GLIBC_2.99 { later; };")
        .library("newer/libc.so.6", "void later() {}", "-nostdlib -Wl,--version-script=map")
        .library("t/lib/libnew.so", "void f() { later(); }", "-nostdlib newer/libc.so.6");
}

#[test]
fn healthy() {
    verify(&Case::of("inspect/healthy", Sandbox::healthy()), "");
}

#[test]
fn rule_malformed() {
    let c = Case::of("inspect/rule-malformed", Sandbox::healthy());
    c.sh("cd t/lib; rm libx.so.1; printf libx.so.1.2 > libx.so.1; head -c 20 libx.so.1.2 > libcut.so");
    verify(&c, "");
}

#[test]
fn rule_symlink() {
    let c = Case::of("inspect/rule-symlink", Sandbox::healthy());
    c.link("t/lib/dead", "gone").link("t/lib/loop", "loop");
    c.link("t/lib/absolute", "/etc/passwd").link("t/lib/outside", "../../home");
    verify(&c, "");
}

#[test]
fn rule_soname_link() {
    let c = Case::of("inspect/rule-soname-link", Sandbox::healthy());
    c.library("t/lib/liby.so.1", "", "").sh("cd t/lib; rm libx.so.1; cp liby.so.1 liby.so");
    verify(&c, "");
}

#[test]
fn rule_lib64() {
    let c = Case::of("inspect/rule-lib64", Sandbox::healthy());
    c.sh("mv t/lib t/lib64");
    verify(&c, "");
}

#[test]
fn rule_runpath() {
    let c = Case::of("inspect/rule-runpath", Sandbox::healthy());
    c.library("t/lib/liba.so", "", "-Wl,-rpath,/build/lib::lib:$ORIGIN/../..");
    c.library("t/lib/libb.so", "", "t/lib/libx.so.1");
    verify(&c, "");
}

#[test]
fn rule_dlopen() {
    let c = Case::new("inspect/rule-dlopen");
    c.library("t/lib/libhiprtc.so.6", &opens("libamd_comgr.so.2"), BESIDE);
    verify(&c, "");
}

#[test]
fn rule_host_rocm() {
    let c = Case::new("inspect/rule-host-rocm");
    let hsa = "host/opt/rocm-6.4.1/lib/libhsa-runtime64.so.1";
    c.library(hsa, "", "").library("t/lib/libamdhip64.so.6", "", &format!("{hsa} {BESIDE}"));
    verify(&c, "");
    c.sh(&format!("cp {hsa} t/lib"));
    c.record("verify t --sysroot host --ld-library-path /opt/rocm-6.4.1/lib");
}

#[test]
fn rule_host_library() {
    let c = Case::new("inspect/rule-host-library");
    let numa = "host/usr/lib/libnuma.so.1";
    c.library(numa, "", "").library("t/lib/liba.so", "", numa);
    verify(&c, "");
    c.record("verify t --sysroot host --allow-host libnuma.so.1");
}

#[test]
fn rule_unresolved() {
    let c = Case::of("inspect/rule-unresolved", Sandbox::healthy());
    c.sh("rm -r t/lib");
    verify(&c, "");
    c.record("verify t --sysroot host --ignore unresolved");
}

#[test]
fn rule_helper_tool() {
    let c = Case::new("inspect/rule-helper-tool");
    c.library("t/lib/libamd_comgr.so.3", r#"const char *tool = "amd-llvm-spirv";"#, "");
    verify(&c, "");
}

#[test]
fn rule_linker_name() {
    let c = Case::new("inspect/rule-linker-name");
    c.library("t/lib/libamdhip64.so.7", "", "").write("t/include/hip/hip_runtime.h", "");
    verify(&c, "");
}

#[test]
fn rule_device_libs() {
    let c = Case::new("inspect/rule-device-libs");
    c.program("t/bin/hipcc", "int main() {}", "");
    verify(&c, "");
    c.write("t/amdgcn/bitcode/ocml.bc", b"BC\xc0\xde\x5d\x0c\0\0\0\0\0\0");
    c.record("verify t --sysroot host --gpu gfx942");
}

#[test]
fn rule_compiler() {
    let c = Case::new("inspect/rule-compiler");
    let clang = r#"const char *header = "__clang_hip_runtime_wrapper.h"; int main() {}"#;
    c.program("t/bin/clang-20", clang, "").link("t/bin/clang", "clang-20");
    c.write("t/include/hip/hip_runtime.h", "");
    verify(&c, "--select compiler");
}

#[test]
fn rule_nothing_checked() {
    let c = Case::new("inspect/rule-nothing-checked");
    c.sh("mkdir t");
    verify(&c, "");
}

#[test]
fn rule_glibc() {
    let c = Case::new("inspect/rule-glibc");
    library_from_a_newer_system(&c);
    verify(&c, "--glibc 2.28");
}

#[test]
fn rule_symbol() {
    let c = Case::of("inspect/rule-symbol", Sandbox::healthy());
    c.library("t/lib/libx.so.1.2", "int older(void) { return 1; }", "-Wl,-soname,libx.so.1");
    verify(&c, "");
}

#[test]
fn rule_interposed() {
    let c = Case::new("inspect/rule-interposed");
    let source = "int inner() { return 1; } int outer() { return inner(); }";
    c.library("t/lib/libpack.so.1", source, "").library("t/lib/libown_pack.so.1", source, "");
    let flags = format!("t/lib/libpack.so.1 t/lib/libown_pack.so.1 {FROM_BIN}");
    c.program("t/bin/app", "int main() {}", &flags);
    verify(&c, "");
}

#[test]
fn rule_header() {
    let c = Case::new("inspect/rule-header");
    c.write("t/include/rocfft/rocfft.h", "#pragma once\n#include \"rocfft-export.h\"\n");
    c.library("t/lib/libMIOpen.so.1", r##"char kernel[] = "#include <rocrand/state.h>\n";"##, "");
    verify(&c, "");
}

#[test]
fn rule_script() {
    let c = Case::new("inspect/rule-script");
    c.library("t/lib/libcounters.so.1", "", "");
    c.write("t/bin/report", "#!/usr/bin/env python3\nimport ctypes, tables\n");
    c.write("t/bin/trace", "#!/bin/sh\nLD_PRELOAD=$top/lib/libcounters.so exec \"$@\"\n");
    verify(&c, "");
}

#[test]
fn rule_mixed_versions() {
    let c = Case::new("inspect/rule-mixed-versions");
    c.library("t/lib/libLLVM-15.so", "", "").library("t/lib/libLLVM-17.so.1", "", "");
    let flags = format!("t/lib/libLLVM-15.so t/lib/libLLVM-17.so.1 {FROM_BIN}");
    c.program("t/bin/app", "int main() {}", &flags);
    verify(&c, "");
}

#[test]
fn rule_exec_stack() {
    let c = Case::new("inspect/rule-exec-stack");
    c.library("t/lib/libasks.so", "", "-z execstack");
    verify(&c, "");
}

#[test]
fn rule_gpu_target() {
    let c = Case::new("inspect/rule-gpu-target");
    fat_library(&c);
    verify(&c, "--gpu gfx942");
    c.record("verify t --sysroot host --gpu gfx90a");
    c.text_and_json("resolve t/lib/libfat.so --sysroot host");
}

#[test]
fn rule_path_leak() {
    let c = Case::of("inspect/rule-path-leak", Sandbox::healthy());
    c.write("t/lib/pkgconfig/x.pc", "# made in /build\nprefix=/build/x\nlibdir=${prefix}/lib\n");
    c.write("t/lib/cmake/x/x-config.cmake", "find_package(hsa HINTS /opt/rocm-6.2)\n");
    verify(&c, "");
}

#[test]
fn rule_cmake_package() {
    let c = Case::of("inspect/rule-cmake-package", Sandbox::healthy());
    let target = "add_library(x STATIC IMPORTED)
        set_target_properties(x PROPERTIES IMPORTED_LOCATION \"${_IMPORT_PREFIX}/lib/libx.a\")\n";
    c.write("t/lib/cmake/x/x-targets.cmake", target);
    verify(&c, "");
}

#[test]
fn rule_manifest() {
    let c = Case::new("inspect/rule-manifest");
    c.write("data/share/edited", "1\n").write("data/share/removed", "2\n");
    c.write("data/bin/tool", "#!/bin/sh\n").sh("chmod +x data/bin/tool");
    c.write("stack/data.toml", "packages = [{ path = '../data' }]");
    c.stage("build ./stack --prefix t").ok();
    c.sh("cd t; chmod a-x bin/tool; cd share; rm -f edited removed; echo 3 | tee edited added");
    verify(&c, "");
}

#[test]
fn rule_unused_exception() {
    let c = Case::of("inspect/rule-unused-exception", Sandbox::healthy());
    c.write("c.toml", "[[exceptions]]\nrule = 'symlink'\npath = 'share/*'\nreason = 'made later'");
    verify(&c, "--config c.toml");
    c.record("verify t --sysroot host --config c.toml --deny-warnings");
}

#[test]
fn report_formats() {
    let c = Case::of("inspect/report-formats", Sandbox::healthy());
    c.link("t/lib/dead", "gone").write("t/bin/a.sh", "#!/bin/sh\n/opt/rocm/bin/hipcc\n");
    c.make_host();
    for format in ["sarif", "junit", "github", "markdown"] {
        c.record(&format!("verify t --sysroot host --select symlink,path-leak --format {format}"));
    }
}

#[test]
fn archive() {
    let c = Case::of("inspect/archive", Sandbox::healthy());
    c.link("t/lib/dead", "gone").make_host().sh("tar -C t -czf t.tar.gz .");
    c.text_and_json("verify t.tar.gz --sysroot host");
}

#[test]
fn fix() {
    let c = Case::new("inspect/fix");
    c.library("t/lib64/libx.so.1.2", ANSWER, "-Wl,-soname,libx.so.1 -z execstack");
    c.program("t/bin/app", ASKS, "t/lib64/libx.so.1.2 -Wl,-rpath,/a/long/build/folder/lib64");
    c.write("t/lib64/pkgconfig/x.pc", "prefix=/build/x\nlibdir=${prefix}/lib64\n");
    c.link("t/share/dead", "gone");
    c.text_and_json("fix t --offline --dry-run");
    c.sh("cp -a t copy");
    c.record("fix t --offline");
    c.record("fix copy --offline --format json");
    c.sh("t/bin/app; rm t/share/dead");
    c.record("fix t --offline");
    c.record("fix t --offline --rpath");
}

#[test]
fn resolve() {
    let c = Case::of("inspect/resolve", Sandbox::healthy());
    c.make_host();
    c.text_and_json("resolve t/bin/app --sysroot host");
    c.sh("rm -r t/lib");
    c.text_and_json("resolve t/bin/app --sysroot host");
}

/// The whole reference is compared with the manual, in the end-to-end tests.
#[test]
fn explain() {
    let c = Case::new("inspect/explain");
    c.text_and_json("explain dlopen");
    c.record("explain dlopn");
}

#[test]
fn errors() {
    let c = Case::of("inspect/errors", Sandbox::healthy());
    c.write("typo.toml", "alow-host = ['libz']\n").write("broken.toml", "allow-host = [\n");
    c.write("no-reason.toml", "[[exceptions]]\nrule = 'symlink'\npath = 'a'\nreason = ' '\n");
    c.write("host.json", "{\"version\": 99}").write("notes.txt", "plain text\n");
    for words in [
        "verify absent",
        "verify t/bin/app",
        "verify notes.txt",
        "verify t --select runpth",
        "verify t --glibc new",
        "verify t --gpu mi300",
        "verify t --sysroot absent",
        "verify t --host host.json",
        "verify t --config absent.toml",
        "verify t --config typo.toml",
        "verify t --config broken.toml",
        "verify t --config no-reason.toml",
        "fix absent",
        "resolve absent",
        "resolve notes.txt",
    ] {
        c.record(words);
    }
}
