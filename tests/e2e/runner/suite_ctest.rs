//! Suites that are CMake or CTest projects.

use super::{DEBIAN, HOSTILE};
use crate::support::{Cmd, Ran, Sandbox};

fn statuses(ran: &Ran) -> Vec<String> {
    ran.listed("tests", &["name", "status"])
}

/// A folder as a build leaves it; testing it needs no compiler.
fn built(sandbox: &Sandbox, tests: &str) -> Cmd {
    sandbox.write("built/CTestTestfile.cmake", tests).write("tree/lib/empty", "");
    sandbox.stage("test tree built --format json")
}

fn project(sandbox: &Sandbox, languages: &str, rest: &str) -> Cmd {
    let head =
        format!("cmake_minimum_required(VERSION 3.21)\nproject(p {languages})\nenable_testing()\n");
    sandbox.write("p/CMakeLists.txt", head + rest);
    sandbox.stage("test").arg(&*DEBIAN).words("p --format json")
}

#[test]
fn each_end_of_a_ctest_test_is_told_apart_and_its_properties_hold() {
    let sandbox = Sandbox::new();
    let tests = r#"
        add_test(passes true)
        add_test(lies sh -c "echo '1/1 Test #2: lies ...   Passed    0.01 sec'; exit 1")
        add_test(segv sh -c "ulimit -c 0; kill -SEGV $$")
        add_test(aborts sh -c "ulimit -c 0; kill -ABRT $$")
        add_test(hangs sh -c "echo last words; sleep 600")
        add_test(absent ./absent)
        add_test(skips sh -c "exit 77")
        add_test(disabled false)
        add_test(inverted false)
        add_test(silent true)
        add_test(prepare touch prepared)
        add_test("*** odd name" sh -c "test -f prepared && test $WORD = set")
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
        set_tests_properties(disabled PROPERTIES DISABLED ON)
        set_tests_properties(inverted PROPERTIES WILL_FAIL ON)
        set_tests_properties(silent PROPERTIES PASS_REGULAR_EXPRESSION PASSED)
        set_tests_properties(prepare PROPERTIES FIXTURES_SETUP ready)
        set_tests_properties("*** odd name" PROPERTIES FIXTURES_REQUIRED ready ENVIRONMENT WORD=set)
    "#;
    let expected = [
        "passes passed",
        "lies failed",
        "segv crashed",
        "aborts crashed",
        "hangs timed-out",
        "absent not-built",
        "skips skipped",
        "disabled skipped",
        "inverted passed",
        "silent failed",
        "prepare passed",
        "*** odd name passed",
    ];
    assert_eq!(statuses(&built(&sandbox, tests).words("--timeout 4").exits(1)), expected);
    assert!(sandbox.read("stage-test/built/failures/hangs/output.txt").contains("last words"));
    sandbox
        .cmd("stage-test/built/failures/silent/repro.sh")
        .exits(8)
        .says("Required regular expression not found");

    sandbox.sh("rm built/prepared");
    assert_eq!(statuses(&built(&sandbox, tests).words("--only odd").ok()), ["*** odd name passed"]);
    built(&sandbox, tests)
        .words("--only skips --only disabled")
        .exits(1)
        .says("every test was skipped");
    built(&sandbox, "").exits(1).says("the project has no tests");
}

#[test]
fn a_test_that_passes_on_the_hosts_rocm_fails() {
    let sandbox = Sandbox::new();
    sandbox.library("opt/rocm/lib/libamd_comgr.so.3", "", "");
    let flags = "opt/rocm/lib/libamd_comgr.so.3 -Wl,-rpath,$ORIGIN/../opt/rocm/lib";
    sandbox.program("built/leaks", "int main() {}", flags);
    let ran = built(&sandbox, "add_test(leaks ./leaks)").exits(1);
    assert_eq!(statuses(&ran), ["leaks failed"]);
    ran.says("libamd_comgr.so.3 came from the host's ROCm");
}

#[test]
fn a_report_by_ctest_can_be_the_baseline() {
    let sandbox = Sandbox::new();
    let command = built(&sandbox, "add_test(good true)\nadd_test(bad false)");
    sandbox.cmd("ctest").words("--test-dir built --output-junit before.xml").exits(8);
    assert_eq!(
        command.words("--baseline built/before.xml").ok().json()["baseline"]["pre_existing"][0],
        "bad"
    );
}

#[test]
fn what_does_build_still_runs_and_flags_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.write("p/bad.cpp", "no C++");
    sandbox.write(
        "p/good.cpp",
        "extern \"C\" int puts(const char *);\nint main() { puts(TEXT); return 1; }",
    );
    let lists = "foreach(name bad good)
        add_executable(${name} ${name}.cpp)
        add_test(NAME ${name} COMMAND ${name})
        endforeach()";
    let text = format!("{HOSTILE}$HOME;$(touch hacked)");
    let ran = project(&sandbox, "CXX", lists).arg(format!("--flag=-DTEXT={text:?}")).exits(1);
    assert_eq!(statuses(&ran), ["p (build) not-built", "bad not-built", "good failed"]);
    assert!(sandbox.read("stage-test/p/failures/good/output.txt").contains(&text), "{ran}");
    assert!(
        sandbox.read("stage-test/p/failures/p-build/output.txt").contains("unknown type name 'no'")
    );
    assert_eq!(sandbox.sh("find . -name hacked").stdout, "");
}

#[test]
fn a_package_found_in_the_hosts_rocm_fails_the_build() {
    let sandbox = Sandbox::new();
    sandbox.write("opt/rocm/lib/cmake/rocprim/rocprim-config.cmake", "");
    let lists = "find_package(rocprim REQUIRED PATHS ${CMAKE_SOURCE_DIR}/../opt/rocm)\nadd_test(NAME t COMMAND true)";
    project(&sandbox, "NONE", lists).exits(1).says("CMake found the host's ROCm: rocprim_DIR");
    project(&sandbox, "NONE", "message(FATAL_ERROR stop)")
        .exits(1)
        .says("cmake exited with code 1");
}
