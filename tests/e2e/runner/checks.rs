//! `stage build --check`, with real CTest and lit.

use super::ROCM;
use crate::support::{Cmd, Ran, Sandbox};

const LIT: &str = "python3 /usr/lib/llvm-15/build/utils/lit/lit.py";

fn check(sandbox: &Sandbox, words: &str) -> Cmd {
    sandbox.stage("build stack --check a").words(words)
}

fn results(ran: &Ran) -> Vec<String> {
    let json = ran.json();
    let brief = |test: &serde_json::Value| {
        ["name", "status"].map(|key| test[key].as_str().unwrap()).join(" ")
    };
    let mut all: Vec<_> =
        json["checks"][0]["tests"].as_array().unwrap().iter().map(brief).collect();
    all.sort();
    all
}

/// A lit suite in `src/a/NAME`, with a test that passes and one that fails.
fn lit_suite(sandbox: &Sandbox, name: &str) {
    let config = format!(
        "import lit.formats\nconfig.name = '{name}'\n\
         config.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.test']"
    );
    sandbox.write(format!("src/a/{name}/lit.cfg.py"), config);
    sandbox.write(format!("src/a/{name}/{name}-good.test"), "RUN: true");
    sandbox.write(format!("src/a/{name}/{name}-bad.test"), "RUN: echo wrong sum; false");
}

#[test]
fn one_target_that_runs_lit_and_ctest_in_any_order_gives_a_result_for_each_test() {
    let sandbox = Sandbox::new();
    let project = |tests: &str| {
        let cmake = format!(
            "enable_testing()\nadd_test(good true)\nadd_test(bad false)\n{tests}
            add_custom_target(first COMMAND {LIT} ${{CMAKE_SOURCE_DIR}}/one)
            add_custom_target(check-a COMMAND ${{CMAKE_CTEST_COMMAND}} --output-on-failure
                COMMAND {LIT} ${{CMAKE_SOURCE_DIR}}/two DEPENDS first)"
        );
        sandbox.project("a", "cmake.check = ['check-a']", &cmake);
    };
    ["one", "two"].iter().for_each(|name| lit_suite(&sandbox, name));
    project("add_test(goes true)\nadd_test(rests true)");
    let ran = check(&sandbox, "--junit before.xml --format json").exits(1);
    let expected = [
        "bad failed",
        "goes passed",
        "good passed",
        "one-bad.test failed",
        "one-good.test passed",
        "rests passed",
        "two-bad.test failed",
        "two-good.test passed",
    ];
    assert_eq!(results(&ran), expected);

    project("add_test(rests true)\nset_tests_properties(rests PROPERTIES DISABLED ON)");
    (check(&sandbox, "--baseline before.xml").ok())
        .stdout_has("check a: 3 passed, 3 failed, 1 skipped")
        .stdout_has("  pre-existing: bad\n")
        .stdout_has("  now skipped: rests\n")
        .stdout_has("  vanished: goes\n");
    project("add_test(recent sh -c \"echo the cause; exit 1\")");
    (check(&sandbox, "--baseline before.xml").exits(1))
        .stdout_has("  new failure: recent: CTest says: Failed\n")
        .stdout_has("    | the cause\n");
}

#[test]
fn no_baseline_excuses_a_target_that_fails_as_a_whole() {
    let sandbox = Sandbox::new();
    let cmake = "add_custom_target(check-a COMMAND sh -c \"echo no such tool; exit 1\" VERBATIM)";
    sandbox.project("a", "cmake.check = ['check-a']", cmake);
    let first = check(&sandbox, "--junit before.xml").exits(1).never_says("new");
    first
        .stdout_has("  failed: a/check-a: the target failed as a whole\n")
        .stdout_has("    | no such tool\n");
    check(&sandbox, "--baseline before.xml")
        .exits(1)
        .stdout_has("a baseline excuses only named tests");

    sandbox.project("a", "cmake.check = ['check-a']", "add_custom_target(check-a COMMAND true)");
    check(&sandbox, "--baseline before.xml")
        .ok()
        .stdout_has("fixed: a/check-a")
        .never_says("vanished");
}

#[test]
fn a_project_with_no_tests_has_no_failed_test_and_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.project("a", "", "");
    let ran = check(&sandbox, "--junit before.xml").exits(1);
    ran.stdout_has("check a: 0 passed, 0 failed, 0 skipped\n  no tests: a: CTest knows no tests");
    let json = check(&sandbox, "--baseline before.xml --format json").exits(1).json();
    assert!(json["checks"][0]["no_tests"] == true && json["checks"][0]["new"][0].is_null());
}

#[test]
fn a_baseline_excuses_a_test_only_in_its_own_component() {
    let sandbox = Sandbox::new();
    let project = |name, command| {
        sandbox.project(name, "", &format!("enable_testing()\nadd_test(unit {command})"));
    };
    project("a", "false");
    project("b", "true");
    check(&sandbox, "--check b --junit before.xml").exits(1);
    project("b", "false");
    let json = check(&sandbox, "--check b --baseline before.xml --format json").exits(1).json();
    assert_eq!([&json["checks"][0]["pre_existing"][0], &json["checks"][1]["new"][0]], ["unit"; 2]);
}

#[test]
fn tests_find_the_libraries_of_their_needs_and_one_that_takes_the_hosts_fails() {
    let sandbox = Sandbox::new();
    sandbox.library("src/clr/lib/libamdhip64.so.7", "", "").folder_component("clr", "");
    sandbox.library("host/librocblas.so.5", "", "");
    // Neither has a RUNPATH for the needs, as when clang links a HIP program.
    sandbox.program("src/a/own", "int main() {}", "src/clr/lib/libamdhip64.so.7");
    let flags = format!("host/librocblas.so.5 -Wl,-rpath,{}", sandbox.path("host").display());
    sandbox.program("src/a/leaks", "int main() {}", &flags);
    let cmake = "enable_testing()
        add_test(own ${CMAKE_SOURCE_DIR}/own)
        add_test(leaks ${CMAKE_SOURCE_DIR}/leaks)
        add_custom_target(check-a COMMAND ${CMAKE_CTEST_COMMAND} -j2)";
    for target in ["test", "check-a"] {
        sandbox.project("a", &format!("needs = ['clr']\ncmake.check = ['{target}']"), cmake);
        let ran = check(&sandbox, "--format json").exits(1);
        assert_eq!(results(&ran), ["leaks failed", "own passed"], "{target}");
        ran.stdout_has("librocblas.so.5 came from the host's ROCm");
    }

    // lit starts a test's commands by itself, or through bash.
    for (suite, uses_bash) in [("a.b", "False"), ("c", "True")] {
        let config = format!(
            "import lit.formats\nconfig.name = '{suite}'\nconfig.suffixes = ['.test']\n\
             config.test_format = lit.formats.ShTest({uses_bash})"
        );
        sandbox.write(format!("src/a/{suite}/lit.cfg.py"), config);
        sandbox.write(format!("src/a/{suite}/own.test"), "RUN: %S/../own");
        sandbox.write(format!("src/a/{suite}/d.e/leaks.test"), "RUN: %S/../../leaks");
    }
    let cmake =
        format!("add_custom_target(lit {LIT} a.b c WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}})");
    sandbox.project("a", "needs = ['clr']\ncmake.check = ['lit']", &cmake);
    let expected = ["leaks.test failed", "leaks.test failed", "own.test passed", "own.test passed"];
    assert_eq!(results(&check(&sandbox, "--format json").exits(1)), expected);
}

#[test]
fn a_repeated_test_gets_the_verdict_of_ctest() {
    let sandbox = Sandbox::new();
    let project = |mode: &str| {
        let cmake = format!(
            r#"enable_testing()
            add_test(later sh -c "test -e 1 && rm 1 || ! touch 1")
            add_test(first sh -c "test -e 2 && rm 2 && exit 1; touch 2")
            add_custom_target(check-a COMMAND rm -f 1 2 COMMAND ${{CMAKE_CTEST_COMMAND}} --repeat {mode}:2)"#
        );
        sandbox.project("a", "cmake.check = ['check-a']", &cmake);
        check(&sandbox, "--format json")
    };
    assert_eq!(results(&project("until-pass").ok()), ["first passed", "later flaky"]);
    assert_eq!(results(&project("until-fail").exits(1)), ["first failed", "later failed"]);
}

#[test]
fn checks_are_rehearsed_on_a_virtual_gpu() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("src/a/fits", &ROCM, "--offload-arch=gfx90a");
    sandbox.fill_program("src/a/other", &ROCM, "--offload-arch=gfx1030");
    sandbox.write("stack/hip.toml", format!("packages = [{{ path = {:?} }}]", *ROCM));
    let cmake = "enable_testing()
        add_test(fits ${CMAKE_SOURCE_DIR}/fits)
        add_test(other ${CMAKE_SOURCE_DIR}/other)";
    sandbox.project("a", "needs = ['hip']", cmake);
    let ran = check(&sandbox, "--virtual-gpu gfx90a --format json").exits(1);
    assert_eq!(results(&ran), ["fits rehearsed", "other failed"], "{ran}");
}
