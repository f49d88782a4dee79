//! The rules that know ROCm.

use crate::support::*;

/// `libamdhip64` with these link flags, beside the HSA runtime that it needs.
fn hip_and_hsa(flags: &str) -> Sandbox {
    let s = Sandbox::new();
    s.library("t/lib/libhsa-runtime64.so.1", "", "").library(
        "host/opt/rocm-6.4.1/lib/libhsa-runtime64.so.1",
        "",
        "",
    );
    s.library("t/lib/libamdhip64.so.6", "", &format!("t/lib/libhsa-runtime64.so.1 {flags}"))
        .make_host();
    s
}

#[test]
fn a_library_missing_from_the_tree_gets_in_through_the_hosts_cache() {
    let s = hip_and_hsa(BESIDE);
    s.verify("t --sysroot host").finds(&[]);
    s.sh("rm t/lib/libhsa-runtime64.so.1");
    let ran = s.verify("t --sysroot host").finds(&["error host-rocm lib/libamdhip64.so.6"]);
    ran.stdout_has("/opt/rocm-6.4.1/lib/libhsa-runtime64.so.1").stdout_has("ld.so.cache");
    s.verify("t").finds(&["error unresolved lib/libamdhip64.so.6"]);
}

#[test]
fn a_library_with_no_runpath_fails_on_every_host() {
    let s = hip_and_hsa("");
    s.verify("t --sysroot host")
        .finds(&["error host-rocm lib/libamdhip64.so.6"])
        .stdout_has("ld.so.cache");
    s.verify("t").finds(&["error runpath lib/libamdhip64.so.6"]);
    s.verify(&format!("t --ld-library-path {}", s.path("t/lib").display()))
        .finds(&["error runpath lib/libamdhip64.so.6"]);
}

#[test]
fn ld_library_path_beats_a_runpath_but_not_an_rpath() {
    let words = "t --sysroot host --ld-library-path /opt/rocm-6.4.1/lib";
    hip_and_hsa(BESIDE)
        .verify(words)
        .finds(&["error host-rocm lib/libamdhip64.so.6"])
        .stdout_has("LD_LIBRARY_PATH");
    hip_and_hsa("-Wl,--disable-new-dtags,-rpath,$ORIGIN").verify(words).finds(&[]);
}

#[test]
fn the_name_that_is_opened_is_read_from_the_caller() {
    for major in [2, 3] {
        let (s, comgr) = (Sandbox::new(), format!("libamd_comgr.so.{major}"));
        s.library("t/lib/libhiprtc.so.6", &opens(&comgr), BESIDE)
            .library(&format!("host/opt/rocm/lib/{comgr}"), "", "")
            .make_host();
        s.verify("t")
            .finds(&["error dlopen lib/libhiprtc.so.6"])
            .stdout_has(&format!("{comgr} is missing"))
            .stdout_has("add the comgr component");
        s.verify("t --sysroot host")
            .finds(&["error dlopen lib/libhiprtc.so.6", "error host-rocm lib/libhiprtc.so.6"]);
        let text = s.stage("verify t --sysroot host").exits(1).stdout;
        assert_eq!(
            [text.matches("help:").count(), text.matches("searched:").count()],
            [1, 1],
            "{text}"
        );
        s.library(&format!("t/lib/{comgr}"), "", "").verify("t --sysroot host").finds(&[]);
    }
}

#[test]
fn comgr_alone_in_lib64_is_named_as_the_cause() {
    let s = Sandbox::new();
    s.library("t/lib/libhiprtc.so.7", &opens("libamd_comgr.so.3"), BESIDE).library(
        "t/lib64/libamd_comgr.so.3",
        "",
        "",
    );
    s.library("host/opt/rocm-6.4.1/lib/libamd_comgr.so.3", "", "").make_host();
    s.verify("t")
        .finds(&["error lib64 lib64/libamd_comgr.so.3"])
        .stdout_has("lib/libhiprtc.so.7 opens libamd_comgr.so.3");
    s.verify("t --sysroot host")
        .finds(&["error lib64 lib64/libamd_comgr.so.3", "error host-rocm lib/libhiprtc.so.7"]);
}

#[test]
fn an_unversioned_name_must_be_there_and_be_a_library() {
    let s = Sandbox::new();
    s.library("t/lib/libamdhip64.so.6", &opens("libamd_comgr.so"), BESIDE).library(
        "t/lib/libamd_comgr.so.3",
        "",
        "",
    );
    s.verify("t")
        .finds(&["error dlopen lib/libamdhip64.so.6"])
        .stdout_has("only libamd_comgr.so.3");
    s.write("t/lib/libamd_comgr.so", "INPUT(libamd_comgr.so.3)")
        .verify("t")
        .finds(&["error dlopen lib/libamdhip64.so.6"]);
    s.sh("ln -sf libamd_comgr.so.3 t/lib/libamd_comgr.so");
    s.verify("t").finds(&[]);
}

#[test]
fn hip_that_cannot_open_itself_is_a_warning() {
    for (flags, expected) in [("", &["warning dlopen lib/libamdhip64.so.6"][..]), (BESIDE, &[])] {
        let s = Sandbox::new();
        s.library("t/lib/libamdhip64.so.6", &opens("libamdhip64.so"), flags)
            .link("t/lib/libamdhip64.so", "libamdhip64.so.6");
        s.verify("t").finds(expected);
    }
}

#[test]
fn an_optional_load_from_the_hosts_rocm_is_a_note() {
    let s = Sandbox::new();
    s.library("t/lib/libhsa-runtime64.so.1", &opens("libhsa-amd-aqlprofile64.so"), BESIDE)
        .verify("t")
        .finds(&[]);
    s.library("host/opt/rocm/lib/libhsa-amd-aqlprofile64.so", "", "").make_host();
    s.verify("t --sysroot host").finds(&["note host-rocm lib/libhsa-runtime64.so.1"]);
}

#[test]
fn a_string_alone_proves_nothing() {
    let s = Sandbox::new();
    s.library("t/lib/libother.so", &opens("libamd_comgr.so.2"), "");
    s.library(
        "t/lib/libamd_comgr.so.3",
        r#"const char *a = "ld.lld", *b = "/opt/rocm", *c = "llvm-spirv";"#,
        "",
    );
    s.library(
        "t/lib/libdrm_amdgpu.so.1",
        r#"const char *ids = "/build/share/libdrm/amdgpu.ids";"#,
        "",
    );
    s.verify("t").finds(&[]);
}

#[test]
fn a_dlopen_note_is_honoured_by_priority() {
    for (priority, expected) in
        [("required", &["error dlopen lib/libx.so"][..]), ("suggested", &[])]
    {
        let note = format!(
            r#".section .note.GNU-stack,""; .section .note.dlopen,"a",@note; .balign 4; .long 4, 2f-1f, 0x407c0c0a; .asciz "FDO"
            1: .asciz "[{{\"soname\":[\"libwanted.so.1\"],\"priority\":\"{priority}\"}}]"; 2: .balign 4
            "#
        );
        let s = Sandbox::new();
        s.write("note.s", note)
            .library("t/lib/libx.so", "", &format!("note.s {BESIDE}"))
            .verify("t")
            .finds(expected);
        s.library("t/lib/libwanted.so.1", "", "").verify("t").finds(&[]);
    }
}

#[test]
fn the_translator_that_comgr_starts_must_run() {
    let s = Sandbox::new();
    s.library("t/lib/libamd_comgr.so.3", r#"const char *tool = "amd-llvm-spirv";"#, "");
    s.verify("t").finds(&["error helper-tool bin/amd-llvm-spirv"]).stdout_has("is missing");
    s.program("t/bin/amd-llvm-spirv", "int main() {}", "").verify("t").finds(&[]);
    s.sh("chmod -x t/bin/amd-llvm-spirv");
    s.verify("t").finds(&["error helper-tool bin/amd-llvm-spirv"]).stdout_has("not executable");
}

#[test]
fn the_linker_name_is_owed_only_by_a_tree_for_development() {
    let s = Sandbox::new();
    s.library("t/lib/libamdhip64.so.7", "", "").verify("t").finds(&[]);
    s.write("t/include/hip/hip_runtime.h", "")
        .verify("t")
        .finds(&["error linker-name lib/libamdhip64.so"])
        .stdout_has("-lamdhip64");
    s.link("t/lib/libamdhip64.so", "libamdhip64.so.7").verify("t").finds(&[]);
}

#[test]
fn a_compiler_calls_for_whole_bitcode_in_any_layout() {
    let real = built("rocm-6.3").join("lib/amdgcn");
    for folder in ["amdgcn", "lib/amdgcn", "lib/llvm/amdgcn"] {
        let s = Sandbox::new();
        s.program("t/bin/hipcc", "int main() {}", "")
            .verify("t")
            .finds(&["error device-libs amdgcn/bitcode"]);
        s.script(&format!("mkdir -p t/lib/llvm; cp -r \"$0\" t/{folder}")).arg(&real).ok();
        s.verify("t --gpu gfx90a").finds(&[]);
        s.sh(&format!("rm t/{folder}/bitcode/ockl.bc"));
        s.verify("t")
            .finds(&[&format!("error device-libs {folder}/bitcode")])
            .stdout_has("ockl.bc");
    }
}

#[test]
fn a_comgr_that_translates_in_its_own_process_needs_no_program() {
    for log in ["SPIR-V Translation: amd-llvm-spirv -r ", "the SPIR-V translator was not found"] {
        let s = Sandbox::new();
        let source = format!(r#"const char *tool = "amd-llvm-spirv", *log = "{log}";"#);
        s.library("t/lib/libamd_comgr.so.3", &source, "").verify("t").finds(&[]);
    }
}

#[test]
fn beside_such_a_comgr_only_a_compile_for_spirv_needs_the_program() {
    let s = Sandbox::new();
    s.library("t/lib/libamd_comgr.so.3", r#"const char *log = "amd-llvm-spirv -r ";"#, "")
        .program("t/bin/clang-20", r#"char *starts = "llvm-spirv"; int main() {}"#, "")
        .link("t/bin/clang", "clang-20");
    let verify = |flags: &str| s.verify(&format!("t --select helper-tool {flags}"));
    verify("").finds(&[]);
    verify("--gpu amdgcnspirv")
        .finds(&["error helper-tool bin/clang-20"])
        .stdout_has("llvm-spirv-20");
    s.write("t/bin/amd-llvm-spirv", "");
    verify("--gpu amdgcnspirv")
        .finds(&["error helper-tool bin/amd-llvm-spirv"])
        .stdout_has("a compile for amdgcnspirv needs it")
        .never_says("never run");
    s.sh("chmod +x t/bin/amd-llvm-spirv");
    verify("--gpu amdgcnspirv").stdout_has("has no SPIR-V translator to start");
    s.program("t/bin/clang-20", r#"char *starts = "amd-llvm-spirv"; int main() {}"#, "");
    verify("--gpu amdgcnspirv").stdout_has("put llvm-link beside it");
    s.program("t/bin/llvm-link", "int main() {}", "");
    verify("--gpu amdgcnspirv").finds(&[]);
}

#[test]
fn bitcode_that_llvm_has_dropped_is_required_only_by_a_clang_that_names_it() {
    let s = Sandbox::new();
    for name in ["ocml", "ockl", "opencl", "hip", "oclc_isa_version_90a"] {
        s.write(format!("t/amdgcn/bitcode/{name}.bc"), BITCODE);
    }
    s.program("t/bin/clang", "int main() {}", "").verify("t").finds(&[]);
    s.library("t/lib/libclang-cpp.so.20", r#"const char *name = "oclc_finite_only_on";"#, "");
    s.program("t/bin/clang", "int main() {}", &format!("t/lib/libclang-cpp.so.20 {FROM_BIN}"));
    s.verify("t")
        .finds(&["error device-libs amdgcn/bitcode"])
        .stdout_has("oclc_finite_only_on.bc")
        .never_says("unsafe_math");
}

#[test]
fn any_rocm_library_may_open_another_by_a_name_that_the_tree_lacks() {
    let s = Sandbox::new();
    s.library("t/lib/librocm_smi64.so.7", "", "");
    for (name, is_fault) in [
        ("librocm_smi64.so.1", true),
        ("librocm_smi64.so.7", false),
        ("cannot load librocm_smi64.so.1", false),
        ("libroctx64.so.4", false),
        ("libhipfile.so.0", true),
        ("libhsa_hotswap_rocjitsu.so", false),
    ] {
        s.library("t/lib/librccl.so.1", &opens(name), BESIDE);
        s.verify("t").finds(is_fault.then_some("warning dlopen lib/librccl.so.1").as_slice());
    }
}
