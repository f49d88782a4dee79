//! What a CMake component is given, and what comes of it.

use super::fixtures::GIT;
use crate::support::*;

#[test]
fn builds_in_different_folders_and_stores_are_identical_and_leave_the_source_alone() {
    let s = Sandbox::base_and_app();
    s.write("stack/stack.toml", "debug-info = 'full'")
        .append("src/base/CMakeLists.txt", "file(WRITE ${CMAKE_SOURCE_DIR}/generated.h \"\")");
    let sources = s.snapshot("src");
    s.build("").ok().statuses("base=built app=built").finds(&[]);
    assert_eq!(s.snapshot("src"), sources);
    s.sh("mkdir 'é lsewhere'; cp -r src stack 'é lsewhere'; cd 'é lsewhere'; stage build stack --cache-dir 'a longer store'; staging/bin/app");
    assert_eq!(s.snapshot("é lsewhere/staging"), s.snapshot("staging"));
    s.cmd("grep").words("-rF stage-test- staging").exits(1);
}

#[test]
fn debug_information_is_as_the_stack_says() {
    let s = Sandbox::new();
    s.project("lib", "", "enable_language(C)\nadd_library(x SHARED x.c)\ninstall(TARGETS x)");
    s.write("src/lib/x.c", "static inline void inner(volatile int *p) { *p = 1; }\nvoid outer(volatile int *variable) { inner(variable); }\n");
    let frames = "llvm-symbolizer-15 -e staging/lib/libx.so 0x$(nm staging/lib/libx.so | awk '/ outer/ { print $1 }'); readelf -wi staging/lib/libx.so";
    let with = |level: &str| {
        s.write("stack/stack.toml", format!("debug-info = '{level}'"))
            .build("")
            .ok()
            .statuses("lib=built");
        s.sh(frames)
    };
    with("none").never_says("inner");
    with("line-tables")
        .stdout_has("inner\n/stage/lib/source/lib/x.c:1")
        .stdout_has("outer\n/stage/lib/source/lib/x.c:2")
        .never_says("variable");
    with("full").stdout_has("variable");
}

#[test]
fn plan_and_repro_say_what_really_runs() {
    let s = Sandbox::new();
    let hostile = "a \"b\" 'c' $(touch pwned) `x` ::<d>\\";
    s.project(
        "a",
        &format!("cmake.defines.TEXT = '''{hostile} '''\ncmake.env.NOTE = \"one;\\ntwo$\""),
        "add_custom_target(fails ALL false)",
    );
    let spy = format!(
        "#!/usr/bin/python3\nimport json, os, sys\nif '--version' not in sys.argv:\n    print(json.dumps([sys.argv, dict(os.environ), os.getcwd()]), file=open('{}', 'a'), flush=True)\nos.execv('/usr/bin/cmake', ['/usr/bin/cmake'] + sys.argv[1:])\n",
        s.path("calls").display()
    );
    s.write("spy", spy).sh("chmod +x spy");
    let with_spy =
        |command: Cmd| command.env("CMAKE", s.path("spy")).env("SECRET_TOKEN", "hunter2");
    let planned =
        with_spy(s.stage("plan stack -j 3 --format json")).ok().json()["components"][0].clone();
    with_spy(s.build("-j 3")).exits(1);
    s.script("staging.failures/a/repro.sh").exits(1).stdout_has("FAILED");
    s.script(planned["script"].as_str().unwrap()).exits(1);

    let calls: Vec<serde_json::Value> =
        s.read("calls").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [configure, build, repro, planned_configure, planned_build] = &calls[..] else {
        panic!("{calls:#?}")
    };
    assert_eq!([&configure[0], &build[0]], [&planned["commands"][0], &planned["commands"][1]]);
    assert_eq!([repro, planned_configure, planned_build], [build, configure, build]);
    assert_eq!(build[1]["NOTE"], "one;\ntwo$");
    assert!(configure[0].as_array().unwrap().contains(&format!("-DTEXT={hostile} ").into()));
    s.cmd("grep").words("-r hunter2 staging.failures calls").exits(1);
    assert_eq!(s.sh("find . -name pwned").stdout, "");
}

#[test]
fn check_runs_the_components_tests_even_when_its_build_folder_is_gone() {
    let s = Sandbox::new();
    let tests = |list: &str| {
        let cmake = "enable_testing()\n".to_owned()
            + &list
                .split(' ')
                .map(|test| test.replace('=', " "))
                .map(|test| format!("add_test({test})\n"))
                .collect::<String>();
        s.project("a", "", &cmake);
    };
    tests("one=true two=true");
    s.build("").ok();
    s.sh("rm -r store/v1/builds");
    s.stage("build stack --check a")
        .ok()
        .stderr_has("a: cached")
        .stdout_has("check a: 2 passed, 0 failed");
    tests("one=false two=false three=true");
    s.stage("build stack --check a --junit base.xml")
        .exits(1)
        .stdout_has("  failed: one")
        .stdout_has("staging.failures/a");
    s.stage("build stack --check a --baseline base.xml").ok().stdout_has("pre-existing: two");
    tests("one=true two=false three=/no/such/program");
    let check = s.build("--check a --baseline base.xml").exits(1).json()["checks"][0].clone();
    assert_eq!(
        [&check["new"][0], &check["fixed"][0], &check["pre_existing"][0]],
        ["three", "one", "two"]
    );
    s.project("a", "", "").stage("build stack --check a").exits(1).stdout_has("no tests: a");
    s.write("base.xml", "<html/>")
        .build("--check a --baseline base.xml")
        .exits(2)
        .stderr_has("base.xml: not a JUnit report");
}

#[test]
fn a_sub_build_installs_into_the_build_folder() {
    let s = Sandbox::new();
    s.project("inner", "", "install(FILES CMakeLists.txt DESTINATION . RENAME inner)")
        .sh("rm stack/inner.toml; mkdir src/a; mv src/inner src/a");
    s.project("a", "provides = ['share/inner']", "include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner BUILD_ALWAYS ON CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_BINARY_DIR}/made)
        install(FILES ${CMAKE_BINARY_DIR}/made/inner DESTINATION share)");
    s.build("").ok();
}

#[test]
fn a_sub_build_has_no_path_of_the_store_in_its_bytes() {
    for own_toolchain in ["", "CMAKE_ARGS -DCMAKE_TOOLCHAIN_FILE=${CMAKE_SOURCE_DIR}/own.cmake"] {
        let s = Sandbox::new();
        s.c_project("inner", "", "add_executable(inner m.c)")
            .write("src/inner/m.c", "const char *file = __FILE__; int main(void) {}");
        s.sh("rm stack/inner.toml; mkdir src/a; mv src/inner src/a; touch src/a/own.cmake");
        s.project("a", "", &format!("include(ExternalProject)
            ExternalProject_Add(inner SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/inner BINARY_DIR inner INSTALL_COMMAND \"\" {own_toolchain})
            install(PROGRAMS ${{CMAKE_BINARY_DIR}}/inner/inner DESTINATION bin)"));
        s.build("--cache-dir").arg("a store, é").ok();
        assert!(s.read("staging/bin/inner").contains("/stage/a/source/a/inner/m.c"));
    }
}

#[test]
fn a_checkout_configured_in_place_builds_and_a_store_with_brackets_is_refused() {
    let s = Sandbox::new();
    s.project("a", "", "install(FILES CMakeLists.txt DESTINATION share)")
        .sh("cd src/a; cmake -G Ninja .");
    s.build("").ok();
    s.build("--cache-dir job[1]").exits(2).stdout_has("because of the `[`");
    s.build("--cache-dir a|b").exits(2).stdout_has("because of the `|`");
}

#[test]
fn git_describe_says_what_it_says_in_the_checkout() {
    let s = Sandbox::new();
    let cmake = "find_package(Git)
        execute_process(COMMAND ${GIT_EXECUTABLE} -C ${CMAKE_SOURCE_DIR} describe --tags --dirty OUTPUT_FILE ${CMAKE_BINARY_DIR}/version)
        install(FILES ${CMAKE_BINARY_DIR}/version DESTINATION share)";
    s.project("a", "", cmake).write("src/a/word", "");
    for (change, status) in [
        (format!("git init -qb main; git add .; {GIT} commit -qm one"), "a=built"),
        ("git tag v1".into(), "a=built"),
        ("git branch other".into(), "a=cached"),
        ("echo edit > word".into(), "a=built"),
        (format!("{GIT} commit -qam two"), "a=built"),
    ] {
        let by_hand = s.sh(&format!("cd src/a; {change}; git describe --tags --dirty || true"));
        s.build("").ok().statuses(status);
        assert_eq!(s.read("staging/share/version"), by_hand.stdout, "{change}");
    }
    let of_folder = s.read("staging/share/version");
    s.stage("shell stack a -- git describe --tags --abbrev=0").ok().stdout_has("v1\n");
    s.write("stack/a.toml", "source = { git = '../src/a', rev = 'main' }").build("").ok();
    assert_eq!(s.read("staging/share/version"), of_folder);
    s.sh("git -C src/a tag v2");
    s.build("--update").ok();
    assert_eq!(s.read("staging/share/version"), "v2\n");
    s.stage("shell stack a -- git -c core.abbrev=12 describe --tags --long")
        .ok()
        .stdout_has(&s.sh("git -C src/a rev-parse HEAD").stdout[..12]);
    s.build("--rev a=main~1").ok();
    assert_eq!(s.read("staging/share/version"), "v1\n");

    s.project("a", "cmake.env.STAGE_GIT_DESCRIBE = 'v2.1'", cmake)
        .build("")
        .ok()
        .never_says("warning: ");
    assert_eq!(s.read("staging/share/version"), "v2.1\n");
}

#[test]
fn check_reads_each_result_of_a_real_lit_suite() {
    let s = Sandbox::new();
    s.project("a", "cmake.check = ['check-a']", "add_custom_target(check-a python3 /usr/lib/llvm-15/build/utils/lit/lit.py ${CMAKE_SOURCE_DIR}/test)");
    s.write("src/a/test/lit.cfg.py", "import lit.formats\nconfig.name = 'A'\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.test']");
    s.write("src/a/test/good.test", "RUN: true").write("src/a/test/bad.test", "RUN: false");
    s.stage("build stack --check a")
        .exits(1)
        .stdout_has("1 passed, 1 failed")
        .stdout_has("bad.test");
}
