//! Suites and tests that share a name, and what a pattern or a path names.

use super::suite_ctest::{built, statuses};
use crate::support::Sandbox;

const LIT: &str = "import lit.formats\nconfig.name = 'L'\nconfig.suffixes = ['.cpp']\n\
                   config.test_format = lit.formats.ShTest()";

#[test]
fn lit_runs_the_test_that_is_named_and_no_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("l/lit.cfg.py", LIT).write("l/in/lit.cfg.py", LIT).write("tree/lib/empty", "");
    sandbox.write("l/a.cpp", "// RUN: false").write("l/in/b.cpp", "// RUN: true");
    sandbox.stage("test tree l --build-only -o l/out").ok();
    let ran = sandbox.stage("test tree l --format json --only b.cpp").ok();
    assert_eq!(statuses(&ran), ["b.cpp passed"]);
    sandbox.stage("test tree l/a.cpp").exits(2).stderr_has("is a lit test");
    sandbox.write("l/in/a.cpp", "// RUN: true");
    sandbox.stage("test tree l").exits(2).stderr_has("two tests named `L :: a.cpp`");
}

#[test]
fn a_pattern_takes_linked_folders_but_no_hidden_one_and_no_output() {
    let sandbox = Sandbox::new();
    let suite = "[[script]]\nfolders = ['*', '*/sub']\nexclude = ['real']\nrun = 'test -e ok'";
    sandbox.write("s/suite.toml", suite).write("tree/lib/empty", "").write("far/ok", "");
    sandbox.write("s/.github/ci", "").write("s/real/ok", "").write("s/real/sub/other", "");
    sandbox.link("s/linked", "real").link("s/outside", "../far");
    let ran = sandbox.stage("test tree s --format json -o s/results/one").exits(1);
    assert_eq!(statuses(&ran), ["linked passed", "linked/sub failed", "outside no-tests"]);
}

#[test]
fn suites_of_one_name_share_neither_results_nor_excuses() {
    let sandbox = Sandbox::new();
    built(&sandbox, "add_test(a false)").exits(1);
    sandbox.write("other/built/CTestTestfile.cmake", "add_test(a true)");
    sandbox.stage("test tree other/built").exits(2).stderr_has("has the results of built");
    sandbox.stage("test tree other/built -o own").ok();
    sandbox.sh("mkdir all; cp own/junit.xml all/1.xml; cp stage-test/built/junit.xml all/2.xml");
    sandbox.stage("test tree built --baseline all").exits(2).stderr_has("disagree on whether a");
}

#[test]
fn ctests_report_is_a_baseline_of_a_named_project_that_alone_has_the_test() {
    let sandbox = Sandbox::new();
    let report = "<testsuite><testcase classname='a' name='a'><failure/></testcase></testsuite>";
    sandbox.write("ctest.xml", report);
    for (suite, code) in [("[[cmake]]\nname = 'x'", 0), ("cmake = [{name = 'x'}, {name = 'y'}]", 1)]
    {
        sandbox.write("built/suite.toml", suite);
        built(&sandbox, "add_test(a false)").words("--baseline ctest.xml").exits(code);
    }
}

#[test]
fn a_test_for_several_configurations_says_so() {
    built(&Sandbox::new(), "add_test(a NOT_AVAILABLE)").exits(1).stdout_has("build configuration");
}
