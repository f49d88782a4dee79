use super::{DEBIAN, ROCM};
use crate::support::{BESIDE, Ran, STAGE, Sandbox};

const HIP: &str = include_str!("c/hip.c");

fn steps(ran: &Ran) -> Vec<String> {
    ran.listed("steps", &["status", "name", "subject"])
}

#[track_caller]
fn has_step(ran: Ran, step: &str) -> Ran {
    assert!(steps(&ran).iter().any(|own| own == step), "expected the step `{step}`\n{ran}");
    ran
}

/// The real hiprtc and comgr, with a stand-in for the part that needs a GPU.
fn with_stand_in(defines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_tree(&ROCM, "tree");
    sandbox.sh("rm -r tree/lib/lib{amdhip64,hsa-runtime64}.so* tree/{bin,lib/cmake,share/stage}");
    sandbox.library("tree/lib/libamdhip64.so.6", &format!("{defines}\n{HIP}"), "");
    sandbox
}

#[test]
fn the_default_stack_passes_after_a_move_with_an_empty_environment() {
    let sandbox = Sandbox::new();
    let moved = "else where: é$x;";
    sandbox.copy_tree(&ROCM, moved);
    let bare =
        sandbox.cmd("env").arg("-i").arg(format!("TMPDIR={}", sandbox.path("tmp").display()));
    let ran =
        bare.arg(STAGE).arg("smoke").arg(moved).words("--gpu gfx90a,gfx1100 --format json").ok();
    let expected = [
        "passed load lib/libamd_comgr.so.2",
        "passed load lib/libamdhip64.so.6",
        "passed load lib/libhiprtc-builtins.so.6",
        "passed load lib/libhiprtc.so.6",
        "passed load lib/libhsa-runtime64.so.1",
        "passed compile gfx90a",
        "passed compile gfx1100",
        "passed translate bin/amd-llvm-spirv",
        "skipped spirv",
        "skipped headers",
        "skipped packages",
        "skipped launch",
        "passed origins",
    ];
    assert_eq!(steps(&ran), expected);
    ran.stdout_has("every library came from the prefix or glibc");
}

#[test]
fn the_debian_stack_compiles_and_fails_only_where_a_gpu_is_required() {
    let ran = Sandbox::new().stage("smoke --require-gpu --format json").arg(&*DEBIAN).exits(1);
    let failed: Vec<_> =
        steps(&ran).into_iter().filter(|step| step.starts_with("failed")).collect();
    assert_eq!(failed, ["failed launch"]);
    has_step(ran, "passed compile gfx90a").reports("launch", &["error"], &["HIP finds no GPU"]);
}

#[test]
fn a_kernel_is_launched_on_each_gpu_with_code_for_it() {
    let sandbox = with_stand_in(r#"#define TARGETS "gfx90a:sramecc+:xnack-", "gfx1030""#);
    let ran = sandbox.stage("smoke tree --require-gpu --format json").ok();
    let ran = has_step(ran, "passed launch GPU 0 (gfx90a:sramecc+:xnack-)");
    has_step(ran, "passed launch GPU 1 (gfx1030)");
}

#[test]
fn a_launch_that_does_not_deliver_fails() {
    let cases = [
        ("#define KERNEL", "every call succeeded, and the kernel never ran"),
        ("#define KERNEL numbers[thread] = 3001", "thread 1 returned 3001 instead of 3023"),
        ("#define KERNEL exit(0)", "exited with code 0 in hipModuleLaunchKernel"),
        ("#define SYNCHRONIZE 719", "failed in hipDeviceSynchronize"),
    ];
    for (define, cause) in cases {
        let ran = with_stand_in(define).stage("smoke tree --format json").exits(1);
        ran.reports("launch", &["error"], &[cause]);
    }
}

#[test]
fn a_target_or_a_route_that_the_tree_lacks_fails_when_asked_for() {
    let ran =
        with_stand_in("").stage("smoke tree --gpu gfx9999,amdgcnspirv --format json").exits(1);
    ran.reports("compile", &["error"], &["gfx9999", "hiprtcCompileProgram"]).reports(
        "spirv",
        &["error"],
        &["this comgr does not take SPIR-V"],
    );
}

#[test]
fn a_tree_without_spirv_says_so_once_and_compiles_nothing_for_it() {
    let stage = |command: &str| {
        Sandbox::new()
            .stage(command)
            .arg(&*DEBIAN)
            .words("--gpu amdgcnspirv --format json")
            .exits(1)
    };
    let ran = stage("smoke").reports("spirv", &["error"], &["does not take SPIR-V"]);
    has_step(ran, "skipped build");
    stage("verify").reports("gpu-target", &["error"], &["cannot do amdgcnspirv", "libamdhip64"]);
}

#[test]
fn a_crash_at_the_second_load_is_a_note_only_beside_a_shared_llvm() {
    let sandbox = Sandbox::new();
    let crash = r#"char *getenv(); __attribute__((constructor)) void start(void) {
        if (getenv("SEEN")) *(volatile int *)0 = 0; setenv("SEEN", "1", 1); }"#;
    sandbox.library("tree/lib/libLLVM.so.22.1", "", "");
    for (flags, code, severity) in [("", 1, "error"), ("tree/lib/libLLVM.so.22.1", 0, "note")] {
        sandbox.library("tree/lib/libamd_comgr.so.3", crash, &format!("{flags} {BESIDE}"));
        let ran = sandbox.stage("smoke tree --format json").exits(code);
        ran.finds(&[&format!("{severity} load lib/libamd_comgr.so.3")]);
    }
}

#[test]
fn teardown_crashes_and_hangs_are_named() {
    let at_unload = "__attribute__((destructor)) void end(void)";
    let cases = [
        (
            format!("{at_unload} {{ *(volatile int *)0 = 0; }}"),
            "",
            "crashed with SIGSEGV while unloading",
        ),
        (
            format!("{at_unload} {{ abort(); }}"),
            "-Wl,-z,nodelete",
            "crashed with SIGABRT while exiting",
        ),
        (
            format!("{at_unload} {{ for (;;) pause(); }}"),
            "",
            "hung, and timed out after 3 s while unloading",
        ),
        (
            r#"char *getenv(); __attribute__((constructor)) void start(void) {
                   if (getenv("SEEN")) abort(); setenv("SEEN", "1", 1); }"#
                .into(),
            "",
            "crashed with SIGABRT while loading again",
        ),
        ("void gone(void); void f(void) { gone(); }".into(), "", "undefined symbol: gone"),
    ];
    for (source, flags, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.library("tree/lib/libhsa-runtime64.so.1", &source, flags);
        let ran = sandbox.stage("smoke tree --timeout 3 --format json").exits(1);
        ran.finds(&["error load lib/libhsa-runtime64.so.1"]).stdout_has(cause);
    }
}

#[test]
fn a_library_from_the_host_fails_and_the_callers_search_path_does_not_help() {
    let sandbox = Sandbox::new();
    sandbox.library("host/libnuma.so.77", "", "");
    let flags = format!("host/libnuma.so.77 -Wl,-rpath,{}", sandbox.path("host").display());
    sandbox.library("leaky/lib/libhsa-runtime64.so.1", "", &flags);
    let ran = sandbox.stage("smoke leaky --format json").exits(1);
    ran.finds(&["error host-library lib/libhsa-runtime64.so.1"])
        .stdout_has("libnuma.so.77 came from the host");

    sandbox.library("lame/lib/libhsa-runtime64.so.1", "", "host/libnuma.so.77");
    let helped =
        sandbox.stage("smoke lame --format json").env("LD_LIBRARY_PATH", sandbox.path("host"));
    helped.exits(1).reports("load", &["error"], &["libnuma.so.77"]);
}

#[test]
fn a_translator_that_does_nothing_or_cannot_start_fails() {
    let sandbox = Sandbox::new();
    sandbox.library("tree/lib/libhsa-runtime64.so.1", "", "");
    sandbox.program("tree/bin/amd-llvm-spirv", "int main() {}", "");
    sandbox.stage("smoke tree").exits(1).stdout_has("it reported success and wrote no module.bc");
    sandbox.sh("chmod -x tree/bin/amd-llvm-spirv");
    sandbox
        .stage("smoke tree")
        .exits(1)
        .stdout_has("error[translate]")
        .stdout_has("cannot be started");
}

#[test]
fn a_folder_with_no_rocm_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.stage("smoke home").exits(1).stdout_has("the tree has no ROCm library");
    sandbox.stage("smoke nowhere").exits(2).stderr_has("nowhere: No such file");
    sandbox.stage("smoke home --timeout 0").exits(2).stderr_has("above zero");
}
