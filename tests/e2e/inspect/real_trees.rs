//! The inspector on real ROCm binaries.

use crate::support::*;

#[test]
fn both_stacks_are_clean_on_a_host_whose_cache_lists_a_rocm() {
    let s = Sandbox::new();
    for name in [
        "libamd_comgr.so.2",
        "libhsa-runtime64.so.1",
        "libamdhip64.so.5",
        "libamdhip64.so.6",
        "libamdhip64.so",
        "libLLVM-15.so.1",
    ] {
        s.library(&format!("host/opt/rocm-6.4.1/lib/{name}"), "", "");
    }
    s.make_host();
    for stack in ["rocm-6.3", "debian-5.2"] {
        s.stage("verify --sysroot host --format json").arg(built(stack)).ok().finds(&[]);
    }
}

#[test]
fn the_real_hiprtc_without_its_comgr_is_clean_to_ldd_and_not_to_us() {
    let s = Sandbox::new();
    s.script(
        "cp -a \"$0\" t; rm -r t/lib/libamd_comgr* t/lib/libamdhip64* t/lib/cmake t/share/stage",
    )
    .arg(built("rocm-6.3"))
    .ok();
    s.sh("ldd t/lib/libhiprtc.so.6").stdout_has("libc.so.6").never_says("not found");
    let ran = s.verify("t").stdout_has("libamd_comgr.so.2 is missing from the prefix");
    assert_eq!(ran.json()["findings"].as_array().unwrap().len(), 1, "{ran}");
}

#[test]
fn debians_runtime_packages_fail_then_are_fixed_then_compile_a_kernel() {
    built("debian-5.2");
    let s = Sandbox::new();
    let unpack = r#"cat "$0"/*.toml | grep -A1 '^deb = ' | paste - - - | grep -Ev 'clang-(15|tools|common)|-dev_|/(hipcc|lld-15|llvm-15)_' |
        grep -Eo '[0-9a-f]{64}' | while read -r hash; do dpkg-deb -x "$1/v1/downloads/$hash" t; done
        rm -r t/usr/share"#;
    s.script(unpack).arg(format!("{REPOSITORY}/recipes/debian-5.2")).arg(shared_store()).ok();
    s.sh("cp -a t/lib t/usr; mv t/usr tree");
    s.verify("tree").stdout_has("\"lib64\"").stdout_has("\"exec-stack\"");
    // LLVM asks where it lies, so the folder stays.
    (s.stage("fix tree --format json").exits(1))
        .finds(&["error lib64 lib/x86_64-linux-gnu/libLLVM-15.so.1"])
        .stdout_has("libLLVM-15.so.1 may find files from the place of");
    s.stage("smoke tree").ok().stdout_has("code object");
    let load_all = "for file in $(find tree/lib -type f -name '*.so*'); do ldd -r $file; done";
    s.sh(&format!("find tree -type f -name '*.so*' -exec strip {{}} +; {load_all}"))
        .stdout_has("tree/lib/x86_64-linux-gnu/libhsakmt.so.1")
        .never_says("not found")
        .never_says("undefined");
    s.stage("smoke tree").ok();
}
