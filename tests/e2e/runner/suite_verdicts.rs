//! Time limits, retries, known failures, baselines, and a runner that breaks.

use super::ROCM;
use super::suite_ctest::{built, statuses};
use crate::support::Sandbox;

const CRASHES: &str = r#"sh -c "ulimit -c 0; kill -SEGV $$""#;

#[test]
fn a_baseline_excuses_only_a_failure_of_the_same_kind() {
    let sandbox = Sandbox::new();
    let kinds = ["false", CRASHES, "./absent"].map(|command| format!("add_test(t {command})"));
    for before in &kinds {
        let tests = |own: &str| format!("{own}\nadd_test(other true)");
        built(&sandbox, &tests(before)).exits(1);
        // A report of 0.2 has no `type`.
        sandbox.sh(
            r#"cp stage-test/built/junit.xml new.xml; sed 's/ type="[a-z-]*"//' new.xml > old.xml"#,
        );
        for (now, report) in kinds.iter().flat_map(|now| [(now, "new.xml"), (now, "old.xml")]) {
            built(&sandbox, &tests(now))
                .arg("--baseline")
                .arg(report)
                .exits((now != before).into());
        }
    }
}

#[test]
fn the_limit_of_a_test_holds_over_the_suites() {
    let sandbox = Sandbox::new();
    let tests = r#"add_test(own sleep 3)
        add_test(usual sleep 600)
        add_test(moved sh -c "echo go; sleep 600")
        set_tests_properties(own PROPERTIES TIMEOUT 300)
        set_tests_properties(moved PROPERTIES TIMEOUT 300 TIMEOUT_AFTER_MATCH "0.1;go")"#;
    sandbox.write("built/suite.toml", "timeout = 1\n[[cmake]]");
    let ran = built(&sandbox, tests).exits(1);
    assert_eq!(statuses(&ran), ["own passed", "usual timed-out", "moved timed-out"]);
}

#[test]
fn a_test_that_passes_later_is_flaky_in_every_format() {
    let sandbox = Sandbox::new();
    let tests = r#"add_test(once sh -c "test -e mark && rm mark || ! touch mark")
        add_test(always sh -c "echo >> runs; false")"#;
    let ran = built(&sandbox, tests).exits(1);
    assert_eq!(statuses(&ran), ["once failed", "always failed"]);
    assert_eq!(sandbox.read("built/runs"), "\n", "a test runs once, also when it fails");

    sandbox.sh("rm built/mark built/runs");
    let ran = built(&sandbox, tests).words("--retries 2").exits(1);
    assert_eq!(statuses(&ran), ["once flaky", "always failed"]);
    assert_eq!(sandbox.read("built/runs"), "\n\n\n");
    assert!(sandbox.read("stage-test/built/failures/once/output-again.txt").contains("passed"));
    for (format, text) in [
        ("text", "flaky     once"),
        ("junit", "<flakyFailure message=\"flaky: "),
        ("markdown", "| once | flaky |"),
    ] {
        sandbox
            .stage("test tree built --retries 1 --only once --format")
            .arg(format)
            .ok()
            .stdout_has(text);
    }
}

#[test]
fn a_known_failure_is_shown_with_its_reason_and_fails_nothing() {
    let sandbox = Sandbox::new();
    let suite = "[[cmake]]\n[[known-failures]]\ntest = 'warp-*'\nreason = 'no ballot yet'\nstatus = 'failed'";
    sandbox.write("built/suite.toml", suite);
    let ran = built(&sandbox, "add_test(warp-a false)\nadd_test(warp-b true)").ok();
    let expected = [
        "failed exited with code 1 no ballot yet",
        "passed warning: it is listed as a known failure",
    ];
    assert_eq!(ran.listed("tests", &["status", "detail", "known_failure"]), expected);
    assert!(sandbox.read("stage-test/built/junit.xml").contains("known failure: no ballot yet"));
    assert!(sandbox.read("stage-test/built/summary.md").contains("0 failed, 1 known to fail"));
    built(&sandbox, &format!("add_test(warp-a {CRASHES})")).exits(1);
    built(&sandbox, "add_test(a-warp-a false)").exits(1);
}

#[test]
fn a_gpu_that_is_gone_stops_the_run_and_a_test_that_fails_does_not() {
    let sandbox = Sandbox::new();
    let tests = r#"add_test(wrong false)
        add_test(unplugs sh -c "rm -r \"${D}{STAGE_VIRTUAL_GPU:?}\"/sys/devices/virtual/kfd/kfd/topology/nodes/1; false")
        add_test(innocent false)"#;
    sandbox.write("built/CTestTestfile.cmake", format!("set(D $)\n{tests}"));
    let test = sandbox.stage("test").arg(&*ROCM).words("built --virtual-gpu gfx90a --format json");
    let ran = test.words("--informational --retries 1").exits(2);
    assert_eq!(statuses(&ran), ["wrong failed", "unplugs failed", "innocent skipped"]);
    ran.stderr_has("the runner is broken: after the test unplugs, GPU 0 ");
    assert!(sandbox.read("stage-test/built/junit.xml").contains("(the runner)"));
    sandbox.stage("summary stage-test/built").exits(2).stdout_has("The runner is broken");
}

#[test]
fn a_gpu_that_hangs_stops_the_run() {
    let sandbox = Sandbox::new();
    let hangs =
        format!("#define SYNCHRONIZE access({:?}, 0) ? 0 : pause()\n", sandbox.path("built/hung"));
    let hip = hangs + include_str!("c/hip.c") + "int hipMemset() { return 0; }";
    sandbox.library("tree/lib/libamdhip64.so.6", &hip, "");
    let tests = "add_test(hangs sh -c \"touch hung; sleep 600\")\nadd_test(innocent false)";
    let ran = built(&sandbox, tests).words("--timeout 1").exits(2);
    assert_eq!(statuses(&ran), ["hangs timed-out", "innocent skipped"]);
    ran.stderr_has("GPU 0 no longer answers");
}

#[test]
fn a_flaky_fixture_is_reported_though_only_leaves_it_out() {
    let sandbox = Sandbox::new();
    let tests = r#"add_test(prepare sh -c "test -e mark && rm mark || ! touch mark")
        add_test(uses true)
        add_test(skips false)
        set_tests_properties(prepare PROPERTIES FIXTURES_SETUP f)
        set_tests_properties(uses skips PROPERTIES FIXTURES_REQUIRED f SKIP_RETURN_CODE 1)"#;
    let only = |name| built(&sandbox, tests).words("--retries 1 --only").arg(name);
    assert_eq!(statuses(&only("uses").ok()), ["prepare flaky", "uses passed"]);
    only("skips").exits(1).stdout_has("every test was skipped");
}

#[test]
fn all_of_a_long_output_is_judged_and_its_last_8_mib_are_kept_with_a_mark() {
    let sandbox = Sandbox::new();
    let script = |name: &str, size: &str, code: u8| {
        format!(
            "[[script]]\nname = '{name}'\nfolders = ['.']\nexpect = 'first'\n\
             run = 'sh prints.sh {size} {code}'\n"
        )
    };
    let suite = script("fine", "9M", 0) + &script("whole", "5M", 1) + &script("cut", "9M", 1);
    sandbox.write("built/suite.toml", suite + "[[cmake]]");
    sandbox.write("built/prints.sh", "echo first; yes $(printf %0999d 0) | head -c $1; exit $2");
    let ran = built(&sandbox, "add_test(ctest sh prints.sh 9M 1)").exits(1);
    assert_eq!(statuses(&ran), ["ctest failed", "fine passed", "whole failed", "cut failed"]);
    let kept = |name| sandbox.read(format!("stage-test/built/failures/{name}/output.txt"));
    assert!(kept("whole").starts_with("first\n"));
    for log in ["cut", "ctest"].map(kept) {
        assert!(log[..500].contains("the start of this log is left out") && log.len() >> 20 == 8);
    }
}
