//! Build folders that are used again: each way in which Ninja alone would give a stale tree.

use crate::support::*;

/// Builds, and checks the one installed file and that the build folder was kept.
#[track_caller]
fn gives(s: &Sandbox, expected: &str) -> Ran {
    let ran = s.build("").ok().never_says("starting from an empty");
    assert_eq!(s.read("staging/share/out").trim(), expected, "{ran}");
    ran
}

/// A project whose one job runs `script` in the build folder, with the source folder as `$1`.
fn with_job(recipe: &str, depends: &str, script: &str) -> Sandbox {
    let s = Sandbox::new();
    let cmake = format!(
        "add_custom_command(OUTPUT made/out COMMAND sh ${{CMAKE_SOURCE_DIR}}/job.sh ${{CMAKE_SOURCE_DIR}} DEPENDS {depends})
        add_custom_target(job ALL DEPENDS made/out)\ninstall(DIRECTORY ${{CMAKE_BINARY_DIR}}/made/ DESTINATION share)"
    );
    s.project("a", recipe, &cmake).write("src/a/job.sh", script).write("src/a/in", "1");
    s
}

#[test]
fn a_header_that_cmake_reads_configures_again_and_other_objects_stay() {
    let s = Sandbox::new();
    s.c_project("a", "", "file(READ api.h text)\nfile(WRITE ${CMAKE_BINARY_DIR}/out ${text})\nfile(WRITE ${CMAKE_BINARY_DIR}/same.h \"\")
        add_library(a STATIC a.c)\ntarget_include_directories(a PRIVATE ${CMAKE_BINARY_DIR})\ninstall(FILES ${CMAKE_BINARY_DIR}/out DESTINATION share)");
    s.write("src/a/a.c", "#include <same.h>").write("src/a/api.h", "1");
    gives(&s, "1");
    // A configure that fails in between loses nothing.
    let good = s.read("src/a/CMakeLists.txt");
    s.append("src/a/CMakeLists.txt", "mistake(").build("").exits(1);
    s.write("src/a/CMakeLists.txt", good + "\n");
    gives(&s, "1");
    s.build_log("a").says("no work to do");
    gives(s.write("src/a/api.h", "2"), "2").says("configuring again: api.h changed");
    s.build_log("a").says("no work to do");
}

#[test]
fn what_a_job_reads_lists_or_looks_for_counts_though_it_is_not_declared() {
    let s = with_job(
        "",
        "",
        "echo $(cat $1/in; ls $1/list; test -e $1/deep/flag && echo set) > made/out",
    );
    gives(s.write("src/a/list/x", ""), "1x");
    gives(s.write("src/a/in", "2"), "2x")
        .says("building again what Ninja would leave out of date: in");
    gives(s.write("src/a/list/y", ""), "2x y");
    gives(s.write("src/a/deep/flag", ""), "2x y set");
    gives(s.write("src/a/list/y", "unread").write("src/a/deep/other", ""), "2x y set");
    s.build_log("a").says("no work to do");
}

#[test]
fn a_job_does_not_build_on_its_earlier_outputs() {
    for script in [
        "cat $1/in >> made/out",
        "test -e made/out || cp $1/in made/out",
        "cp $1/in made/out; touch made/side$(cat $1/in)",
    ] {
        let s = with_job("", "in", script);
        gives(&s, "1");
        gives(s.write("src/a/in", "2"), "2");
        assert!(!s.path("staging/share/side1").exists());
    }
}

#[test]
fn a_job_that_writes_over_a_source_keeps_its_file_and_runs_only_in_an_empty_folder() {
    let s = with_job("", "", "cat $1/in >> $1/generated; cp $1/generated made/out");
    s.append("src/a/CMakeLists.txt", "install(FILES generated DESTINATION share)");
    gives(s.write("src/a/generated", "0"), "01");
    gives(s.write("src/a/README", ""), "01");
    assert_eq!(s.read("staging/share/generated"), "01");
    s.write("src/a/in", "2")
        .build("")
        .ok()
        .says("starting from an empty build folder: generated has to be made again");
    assert_eq!(s.read("staging/share/out"), "02");
}

#[test]
fn a_static_library_of_a_need_is_linked_again_and_nothing_is_compiled() {
    let s = Sandbox::new();
    s.c_project("dep", "", "add_library(dep STATIC d.c)\ninstall(TARGETS dep)");
    s.c_project("app", "needs = ['dep']", "link_directories(${ROCM_PATH}/lib)\nadd_executable(app m.c)\ntarget_link_libraries(app dep)\ninstall(TARGETS app)");
    s.write("src/app/m.c", "extern int code; int main(void) { return code; }");
    for code in [3, 4] {
        s.write("src/dep/d.c", format!("int code = {code};")).build("").ok();
        s.script("staging/bin/app").exits(code);
    }
    s.sh("grep -c m.c.o store/v1/builds/app-*/build/.ninja_log").says("1");
}

#[test]
fn a_sub_build_forgets_a_define_and_sees_an_edit() {
    let s = Sandbox::new();
    s.project("sub", "", "add_custom_command(OUTPUT out COMMAND sh -c \"echo ${WORD} | cat ${CMAKE_SOURCE_DIR}/in - > out\" VERBATIM)\nadd_custom_target(t ALL DEPENDS out)");
    s.write("src/sub/in", "1").sh("rm stack/sub.toml; mkdir src/a; mv src/sub src/a");
    let cmake = "include(ExternalProject)
        ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub BINARY_DIR sub INSTALL_COMMAND \"\" CMAKE_ARGS ${ARGS})
        install(FILES ${CMAKE_BINARY_DIR}/sub/out DESTINATION share)";
    gives(s.project("a", "cmake.defines.ARGS = '-DWORD=on'", cmake), "1on");
    gives(s.project("a", "", cmake), "1");
    gives(s.write("src/a/sub/in", "2"), "2");
}

#[test]
fn what_tests_do_to_the_folder_reaches_no_tree_and_waits_for_the_next_tests() {
    let s = with_job("", "", "cp $1/in made/out");
    s.append(
        "src/a/CMakeLists.txt",
        "enable_testing()\nadd_test(t sh -c \"echo spoilt > made/out && echo ran >> made/litter\")",
    );
    s.build("--check a").ok();
    gives(s.write("src/a/README", ""), "1");
    assert!(!s.path("staging/share/litter").exists());
    s.build("--check a").ok();
    s.sh("cat store/v1/builds/a-*/build/made/litter").says("ran\nran");
}

#[test]
fn only_a_result_from_an_empty_folder_is_shared() {
    let s = with_job("", "in", "cp $1/in made/out");
    let other = || s.build("--remote-cache shared --remote-read-only --cache-dir other --prefix p");
    s.build("--remote-cache shared").ok();
    other().ok().statuses("a=cached");
    s.write("src/a/in", "2").build("--remote-cache shared").ok();
    s.sh("ls shared/v1/*.zst | wc -l").says("1");
    s.build("--remote-cache shared --clean").ok().statuses("a=built").says("configuring");
    other().ok().statuses("a=cached");
    assert_eq!(s.read("p/share/out"), "2");
}

#[test]
fn a_launcher_hides_no_header_from_the_record() {
    let s = Sandbox::new();
    s.c_project(
        "a",
        "",
        "include_directories(near far)\nadd_executable(a a.c)\ninstall(TARGETS a)",
    );
    s.write("src/a/a.c", "#include <code.h>\nint main(void) { return CODE; }")
        .write("src/a/near/other.h", "");
    s.write("src/a/far/code.h", "#define CODE 3").build("--launcher ccache").ok();
    // A hit in ccache runs no compiler, so no search for the header is seen.
    s.build("--launcher ccache --clean").ok();
    s.write("src/a/near/code.h", "#define CODE 4")
        .build("--launcher ccache")
        .env("CCACHE_NODIRECT", "1")
        .ok();
    s.script("staging/bin/a").exits(4);
}
