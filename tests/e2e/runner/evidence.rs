//! What a run leaves of its compiles and failures, with the real hiprtc and comgr.

use super::ROCM;
use crate::support::Sandbox;

/// `suite` has the CTest `tests`, and the program `compile` for them.
fn with_suite(tests: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.link("tree", &*ROCM).write("suite/CTestTestfile.cmake", tests);
    sandbox.program("suite/compile", include_str!("c/compile_each.c"), "tree/lib/libhiprtc.so.6");
    sandbox
}

#[test]
fn each_code_object_that_a_test_compiles_is_kept_once() {
    let sandbox = with_suite(
        r#"add_test("a b" ./compile -cuid=same "*to = 1;" "*to = 1;")
        add_test(a-b ./compile "*to = 1;" "*to = 2;" wrong)
        add_test(none true)"#,
    );
    sandbox.stage("test tree suite -o out").exits(1);
    let kept = sandbox.sh("cd out; ls failures; find kernels -type f | cut -d/ -f2 | sort");
    assert_eq!(kept.stdout, "a-b-2\na-b\na-b-2\na-b-2\n");
    sandbox.stage("kernels out/kernels/a-b").ok().stdout_has("one").stdout_has("gfx90a");
    sandbox.stage("test tree suite -o out --only none").ok();
    assert!(!sandbox.path("out/kernels").exists());
}
