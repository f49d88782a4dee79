//! Suites that are CMake or CTest projects.

use super::{DEBIAN, HOSTILE};
use crate::support::{Cmd, Ran, Sandbox};

pub fn statuses(ran: &Ran) -> Vec<String> {
    ran.listed("tests", &["name", "status"])
}

/// A folder as a build leaves it; testing it needs no compiler.
pub fn built(sandbox: &Sandbox, tests: &str) -> Cmd {
    sandbox.write("built/CTestTestfile.cmake", tests).write("tree/lib/empty", "");
    sandbox.stage("test tree built --format json")
}

pub fn project(sandbox: &Sandbox, languages: &str, rest: &str) -> Cmd {
    let head =
        format!("cmake_minimum_required(VERSION 3.21)\nproject(p {languages})\nenable_testing()\n");
    sandbox.write("p/CMakeLists.txt", head + rest);
    sandbox.stage("test").arg(&*DEBIAN).words("p --format json")
}

#[test]
fn each_end_of_a_ctest_test_is_told_apart_and_its_properties_hold() {
    let sandbox = Sandbox::new();
    let tests = include_str!("files/every_ending.cmake");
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
        .stdout_has("Required regular expression not found");

    sandbox.sh("rm built/prepared");
    assert_eq!(statuses(&built(&sandbox, tests).words("--only odd").ok()), ["*** odd name passed"]);
    built(&sandbox, tests)
        .words("--only skips --only disabled")
        .exits(1)
        .stdout_has("every test was skipped");
    built(&sandbox, "").exits(1).stdout_has("the project has no tests");
}

#[test]
fn a_test_that_passes_on_the_hosts_rocm_fails() {
    let sandbox = Sandbox::new();
    sandbox.library("opt/rocm/lib/libamd_comgr.so.3", "", "");
    let flags = "opt/rocm/lib/libamd_comgr.so.3 -Wl,-rpath,$ORIGIN/../opt/rocm/lib";
    sandbox.program("built/leaks", "int main() {}", flags);
    let ran = built(&sandbox, "add_test(leaks ./leaks)").exits(1);
    assert_eq!(statuses(&ran), ["leaks failed"]);
    ran.stdout_has("libamd_comgr.so.3 came from the host's ROCm");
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
    project(&sandbox, "NONE", lists)
        .exits(1)
        .stdout_has("CMake found the host's ROCm: rocprim_DIR");
    project(&sandbox, "NONE", "message(FATAL_ERROR stop)")
        .exits(1)
        .stdout_has("cmake exited with code 1");
}

#[test]
fn fixtures_run_once_and_depends_gives_the_order() {
    let sandbox = Sandbox::new();
    let tests = include_str!("files/ordered_fixture.cmake");
    let expected = ["setup passed", "first passed", "second passed", "cleanup passed"];
    assert_eq!(statuses(&built(&sandbox, tests).ok()), expected);
    assert_eq!(sandbox.read("built/done/order"), "first\nsecond\n");
    assert!(!sandbox.path("built/Testing").exists(), "the build folder is only read");

    sandbox.write("built/db", "in the way");
    let ran = built(&sandbox, tests).words("--only first").exits(1);
    assert_eq!(statuses(&ran), ["setup failed", "first not-built"]);
    ran.stdout_has("Failed test dependencies: setup");
}

#[test]
fn ctest_reads_the_project_as_often_for_many_tests_as_for_one() {
    let sandbox = Sandbox::new();
    let reads = |count: usize| {
        let tests: String = (0..count).map(|index| format!("add_test(t{index} true)\n")).collect();
        let tests = tests + &format!("file(APPEND {:?} x)", sandbox.path("reads"));
        sandbox.write("reads", "");
        assert_eq!(statuses(&built(&sandbox, &tests).ok()).len(), count);
        sandbox.read("reads")
    };
    assert_eq!([reads(1), reads(40)], ["x", "x"]);
}

#[test]
fn a_leak_fails_the_test_whose_process_it_was_even_while_another_runs() {
    let sandbox = Sandbox::new();
    sandbox.library("opt/rocm/lib/libamd_comgr.so.3", "", "");
    let flags = "opt/rocm/lib/libamd_comgr.so.3 -Wl,-rpath,$ORIGIN/../opt/rocm/lib";
    sandbox.program("built/leaks", "int main() {}", flags).sh("mkfifo built/go built/done");
    let tests = include_str!("files/late_leak.cmake");
    let expected = ["starts failed", "innocent passed", "same passed", "command failed"];
    assert_eq!(statuses(&built(&sandbox, tests).exits(1)), expected);
}

#[test]
fn the_time_limit_holds_for_a_test_with_a_longer_one_of_its_own() {
    let sandbox = Sandbox::new();
    let tests = r#"
        add_test(long sh -c "test -e once && exit 1; touch once; env -i sleep 600; true")
        add_test(short sleep 600)
        set_tests_properties(long PROPERTIES TIMEOUT 900)
        set_tests_properties(short PROPERTIES TIMEOUT 0.1)
    "#;
    let ran = built(&sandbox, tests).words("--timeout 3").exits(1);
    let expected = ["timed-out timed out after 3 s", "timed-out it ran past its own TIMEOUT"];
    assert_eq!(ran.listed("tests", &["status", "detail"]), expected);
}

#[test]
fn a_test_file_that_ctest_cannot_read_is_a_failure_that_no_baseline_excuses() {
    let sandbox = Sandbox::new();
    let tests = "add_test(a true)\ninclude(absent.cmake)\nadd_test(c true)";
    assert_eq!(statuses(&built(&sandbox, tests).exits(1)), ["built (tests) not-built"]);
    built(&sandbox, tests).words("--baseline stage-test/built/junit.xml").exits(1);
}

#[test]
fn placeholders_are_replaced_in_the_defines_of_the_command_line() {
    let sandbox = Sandbox::new();
    let lists = "add_test(NAME t COMMAND test -x ${WHERE}/bin/clang)";
    assert_eq!(
        statuses(&project(&sandbox, "NONE", lists).words("-D WHERE=@PREFIX@").ok()),
        ["t passed"]
    );
}

fn random_tests(random: &mut fastrand::Rng, folder: usize) -> String {
    let commands = [
        "true",
        "false",
        "./absent",
        r#"sh -c "exit 77""#,
        r#"sh -c "echo 'ok: 12 {x}'; exit $CODE""#,
        r#"sh -c "echo bad >&2; test \"$WORD\" = 'a;b:c'""#,
        r#"sh -c "test -e CTestTestfile.cmake""#,
        r#"sh -c "ulimit -c 0; kill -SEGV $$""#,
    ];
    let properties = [
        "LABELS a",
        "WILL_FAIL ON",
        "DISABLED ON",
        "SKIP_RETURN_CODE 77",
        "SKIP_REGULAR_EXPRESSION ^bad",
        r#"PASS_REGULAR_EXPRESSION "never;ok: [0-9]+ {x}""#,
        r"PASS_REGULAR_EXPRESSION [[\d\d]]",
        r#"FAIL_REGULAR_EXPRESSION "(bad|12).""#,
        "REQUIRED_FILES absent",
        "WORKING_DIRECTORY /",
        "ENVIRONMENT CODE=3",
        r"ENVIRONMENT [[WORD=a\;b]] ENVIRONMENT_MODIFICATION WORD=path_list_append:c",
        "FIXTURES_REQUIRED f0",
        "FIXTURES_REQUIRED f1",
    ];
    let test = |index| {
        let own = random.choose_multiple(properties, 2).join(" ");
        let own = match index {
            0 => format!("FIXTURES_SETUP f{folder}"),
            1 => format!("FIXTURES_CLEANUP f{folder}"),
            _ => own,
        };
        let (name, command) = (format!("\"t {folder}.{index}\""), random.choice(commands).unwrap());
        format!("add_test({name} {command})\nset_tests_properties({name} PROPERTIES {own})\n")
    };
    (0..15).map(test).collect()
}

/// `STAGE_TEST_SUITES` is the number of projects.
#[test]
fn random_projects_get_the_verdicts_of_ctest() {
    let rounds = std::env::var("STAGE_TEST_SUITES").map_or(8, |text| text.parse().unwrap());
    for seed in 0..rounds {
        let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed));
        sandbox.write("built/below/CTestTestfile.cmake", random_tests(&mut random, 1));
        let tests = random_tests(&mut random, 0) + "subdirs(below)";
        let mut ours = statuses(&built(&sandbox, &tests).run());
        let printed = sandbox.cmd("ctest").words("--test-dir built").run().stdout;
        let verdict = |line: &str| {
            let (name, rest) =
                line.split_once(" Test ")?.1.split_once(": ")?.1.split_once(" ..")?;
            let words = [
                ("Passed", "passed"),
                ("Disabled", "skipped"),
                ("Skipped", "skipped"),
                ("Not Run", "not-built"),
                ("Exception", "crashed"),
                ("Failed", "failed"),
            ];
            Some(format!("{name} {}", words.iter().find(|(word, _)| rest.contains(word))?.1))
        };
        let mut theirs: Vec<String> = printed.lines().filter_map(verdict).collect();
        ours.sort();
        theirs.sort();
        assert_eq!((theirs.len(), &ours), (30, &theirs), "seed {seed}\n{tests}");
    }
}

#[test]
fn a_test_that_vanishes_or_becomes_skipped_is_shown() {
    let sandbox = Sandbox::new();
    built(&sandbox, "add_test(a true)\nadd_test(b false)\nadd_test(c true)").exits(1);
    sandbox.sh("cp stage-test/built/junit.xml before.xml");
    let tests =
        "add_test(a true)\nadd_test(c true)\nset_tests_properties(c PROPERTIES DISABLED ON)";
    let json = built(&sandbox, tests).words("--baseline before.xml").ok().json();
    assert_eq!([&json["baseline"]["vanished"][0], &json["baseline"]["now_skipped"][0]], ["b", "c"]);
    assert!(sandbox.read("stage-test/built/summary.md").contains("| b | vanished |"));
    let text = || sandbox.stage("test tree built --baseline before.xml");
    text().ok().stdout_has("vanished  b\n").stdout_has("c (ran in the baseline)");
    text().words("--only a").ok().never_says("vanished");
}

#[test]
fn a_suite_names_what_the_host_lacks_and_takes_another_revision() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/empty", "").write("tests/CTestTestfile.cmake", "add_test(old true)");
    sandbox.sh("cd tests; git() { command git -c user.name=t -c user.email=t@t \"$@\"; }
                git init -q; git add .; git commit -qm old; git tag one
                sed -i s/old/new/ CTestTestfile.cmake; git commit -qam new; git tag two");
    let suite = "[source]\ngit = 'tests'\nrev = 'one'\n[[cmake]]\n";
    let test = || sandbox.stage("test tree s.toml --format json");
    sandbox.write("s.toml", format!("{suite}[[requires]]\ntool = 'cmake'\nmin-version = '3.0'"));
    assert_eq!(statuses(&test().ok()), ["old passed"]);
    assert_eq!(statuses(&test().words("--rev two").ok()), ["new passed"]);
    sandbox
        .stage("test tree tests --rev two")
        .exits(2)
        .stderr_has("the source of tests is not git");

    let requires = "[[requires]]\ntool = 'cmake'\nmin-version = '99.1'\n\
                    [[requires]]\npython-module = 'absent'\napt = 'python3-absent'";
    sandbox.write("s.toml", format!("{suite}{requires}"));
    test().exits(2).stderr_has("99.1").stderr_has("apt-get install python3-absent");
}

#[test]
fn order_variables_and_line_ends_are_those_of_ctest() {
    let sandbox = Sandbox::new();
    let tests = r#"
        add_test(cheap rm mark)
        add_test(dear touch mark)
        add_test(lines printf [[a\r\r\nb\0c]])
        add_test(told sh -c "test $CTEST_INTERACTIVE_DEBUG_MODE = 1")
        set_tests_properties(dear PROPERTIES COST 0.5)
        set_tests_properties(lines PROPERTIES PASS_REGULAR_EXPRESSION "^a\nb\nc\n$")
    "#;
    assert_eq!(statuses(&built(&sandbox, tests).ok()).len(), 4);
    sandbox.cmd("ctest").words("--test-dir built").ok();
}
