//! `stage diff` of two output folders of `stage test`, with the real hiprtc.

use super::rows;
use crate::support::{Sandbox, built};

fn run(s: &Sandbox, output: &str, tests: &str, words: &str) {
    s.write("suite/CTestTestfile.cmake", tests);
    assert!(s.stage(&format!("test tree suite -o {output} {words}")).run().code < Some(2));
}

#[test]
fn kernels_that_tests_compile_are_compared_and_a_test_that_did_not_run_removes_none() {
    let s = Sandbox::new();
    s.link("tree", built("rocm-6.3"));
    let compile = include_str!("../runner/c/compile_each.c");
    s.program("suite/compile", compile, "tree/lib/libhiprtc.so.6");
    let compiles =
        |name: &str, value: u32| format!("add_test({name} ./compile \"*to = {value};\")\n");
    let old =
        ["same", "changed", "alike", "gone", "crashes", "elsewhere"].map(|name| compiles(name, 1));
    run(&s, "old", &old.concat(), "");
    let new = [
        compiles("same", 1),
        compiles("changed", 2),
        compiles("alike", 2),
        compiles("elsewhere", 1),
    ];
    let rest = "add_test(gone true)\nadd_test(crashes sh -c \"kill -SEGV $$\")";
    run(&s, "new", &(new.concat() + rest), "--exclude elsewhere");

    let ran = s.stage("diff old new --format json").exits(1);
    assert_eq!(
        rows(&ran, "effect name old/file"),
        ["changed one kernels/alike", "removed one kernels/gone"]
    );
    (s.stage("diff old new").exits(1))
        .stdout_has(
            "not checked: the kernels of kernels/crashes, kernels/elsewhere: one side lacks",
        )
        .stdout_has("compiled by crashes: crashed in the new run")
        .stdout_has("compiled by elsewhere: not part of the new run");
    s.sh("cp -r old copy; rm copy/.stage-test; echo >> copy/summary.md");
    s.stage("diff old copy").ok().stdout_has("no kernel differs").never_says("not checked");
    s.stage("diff old suite").exits(2).stderr_has("suite is not the output folder");
}

#[test]
fn built_programs_are_paired_whichever_others_were_built() {
    let s = Sandbox::new();
    s.link("tree", built("debian-5.2"));
    let flags = "--gpu gfx90a --flag=-nogpuinc --flag=-fhip-new-launch-api";
    let program = include_str!("../runner/c/fill.hip");
    let more = |value: u32| {
        format!(
            "{program}\nextern \"C\" __attribute__((global)) void more(int *p) {{ *p = {value}; }}"
        )
    };
    s.write("suite/a.hip", program).write("suite/b.hip", more(1));
    s.stage(&format!("test tree suite -o old --virtual-gpu gfx90a {flags}")).ok();
    s.write("suite/b.hip", more(2));
    s.stage(&format!("test tree suite -o new --virtual-gpu gfx90a --only b.hip {flags}")).ok();
    let ran = s.stage("diff old new --format json").exits(1);
    assert_eq!(rows(&ran, "effect name new/file"), ["changed more build/b/b"]);
    ran.stdout_has("the kernels of build/a/a: one side lacks");
}
