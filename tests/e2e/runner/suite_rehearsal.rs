//! `stage test --virtual-gpu`, with the real runtimes.

use super::{DEBIAN, ROCM};
use crate::support::Sandbox;

const NOT_EXECUTED: &str = "kernels were not executed";

#[test]
fn each_ctest_test_is_rehearsed_or_fails_for_its_own_code() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("built/fits", &ROCM, "--offload-arch=gfx90a");
    sandbox.fill_program("built/other", &ROCM, "--offload-arch=gfx1030");
    let broken = include_str!("c/compile.c").replace("*to = 1;", "*to = absent;");
    let hiprtc = ROCM.join("lib/libhiprtc.so.6").display().to_string();
    sandbox.program("built/compiles", &broken.replace("return 4", "return 0"), &hiprtc);
    sandbox.write(
        "built/CTestTestfile.cmake",
        r#"add_test(fits ./fits)
        add_test(other ./other)
        add_test(numbers sh -c "./fits; exit 1")
        add_test(compiles ./compiles)
        add_test(plain true)
        add_test(early false)"#,
    );
    let test = || sandbox.stage("test").arg(&*ROCM).words("built --virtual-gpu gfx90a");
    let ran = test().words("--format json").exits(1);
    let expected = [
        "fits rehearsed",
        "other failed",
        "numbers rehearsed",
        "compiles failed",
        "plain rehearsed",
        "early failed",
    ];
    assert_eq!(ran.listed("tests", &["name", "status"]), expected);
    let json = ran.json();
    assert!(json["tests"][0]["kernels"][0].as_str().unwrap().contains("fill"), "{ran}");
    assert_eq!((&json["caveat"], &json["gpus"][0]), (&NOT_EXECUTED.into(), &"gfx90a".into()));
    assert!(sandbox.read("stage-test/built/summary.md").contains(NOT_EXECUTED));
    let junit = sandbox.read("stage-test/built/junit.xml");
    assert!(junit.contains(r#"failures="3" errors="0" skipped="3""#), "{junit}");
    assert!(junit.contains(NOT_EXECUTED));

    let failures = "stage-test/built/failures";
    assert!(sandbox.read(format!("{failures}/compiles/comgr.log")).contains("absent"));
    sandbox.cmd(format!("{failures}/other/repro.sh")).exits(1).stderr_has("only for gfx1030");
    let text = test().words("--only numbers").ok().never_says("passed");
    text.stdout_has("1 rehearsed, 0 failed; on virtual GPUs (gfx90a): kernels were not executed");
}

#[test]
fn a_source_file_is_built_for_the_virtual_gpu_and_rehearsed() {
    let sandbox = Sandbox::new();
    sandbox.write("fill.hip", include_str!("c/fill.hip"));
    let flags = "--flag=-nogpuinc --flag=-nogpulib --flag=-fhip-new-launch-api";
    let test =
        || sandbox.stage("test").arg(&*DEBIAN).words("fill.hip --virtual-gpu gfx1030").words(flags);
    test()
        .ok()
        .stdout_has("rehearsed fill.hip: 1 kernel reached the queue")
        .stdout_has("files for gfx1030");
    test().words("--gpu gfx90a").exits(1).stdout_has("the runtime refuses the GPU code");
}
