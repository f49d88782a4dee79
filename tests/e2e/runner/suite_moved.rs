//! What a folder of `--build-only` takes along, and what still holds once it has moved.

use super::suite_ctest::{built, project, statuses};
use crate::support::Sandbox;

/// Runs `out` at another depth, with nothing left where it was built.
fn moved(sandbox: &Sandbox) -> Vec<String> {
    sandbox.sh("mkdir -p far/away; mv out/built tree far/away; rm -rf p made out");
    statuses(&sandbox.stage("test far/away/tree far/away/built --format json").run())
}

#[test]
fn relative_paths_from_a_build_folder_to_its_source_and_the_tree_hold() {
    let lists = "file(RELATIVE_PATH way ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR})
        file(WRITE ${CMAKE_BINARY_DIR}/reads.sh \"cat ${way}/data\")
        file(CREATE_LINK ${way}/data ${CMAKE_BINARY_DIR}/link SYMBOLIC)
        add_test(NAME word COMMAND cat ${way}/data)
        add_test(NAME script COMMAND sh reads.sh)
        add_test(NAME link COMMAND cat link)
        add_test(NAME tree COMMAND cat ${way}/staging/bin/clang)";
    for (build, suite) in [("made", "made"), ("p/build", "p/build"), ("", "p")] {
        let sandbox = Sandbox::new();
        project(&sandbox, "NONE", lists);
        sandbox.write("p/data", "").write("p/staging/bin/clang", "");
        sandbox.write("p/staging/bin/clang++", "").write("tree/bin/clang", "");
        if !build.is_empty() {
            sandbox.cmd("cmake").words("-S p -B").arg(build).ok();
        }
        sandbox.stage("test p/staging --build-only -o out").arg(suite).ok();
        let expected = ["word passed", "script passed", "link passed", "tree passed"];
        assert_eq!(moved(&sandbox), expected, "{suite}");
    }
}

#[test]
fn a_relative_path_to_a_file_that_stays_behind_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("data/x", "");
    let build = built(&sandbox, "add_test(a cat ../data/x)").arg("--build-only");
    build.exits(2).stderr_has("data/x, which the built folder would lack");
}

#[test]
fn what_an_earlier_lit_wrote_stays_behind() {
    let sandbox = Sandbox::new();
    let config = "import lit.formats\nconfig.name = 'p'\nconfig.suffixes = ['.ll']\n\
                  config.test_format = lit.formats.ShTest()\nconfig.excludes = ['Inputs']";
    (sandbox.write("p/lit.cfg.py", config).write("tree/lib/empty", ""))
        .write(
            "p/a/fresh.ll",
            "RUN: test ! -e %t && touch %t && cat %S/Inputs/Output/x %S/../kept/Output/x",
        )
        .write("p/a/Inputs/Output/x", "")
        .write("p/kept/Output/x", "");
    sandbox.sh("cd p; git init -q; git add kept");
    sandbox.stage("test tree p").ok();
    sandbox.stage("test tree p --build-only -o out").ok();
    assert_eq!(moved(&sandbox), ["a/fresh.ll passed"]);
}

#[test]
fn a_library_that_is_needed_by_its_path_moves_too() {
    let sandbox = Sandbox::new();
    (sandbox.write("versions", "V1 { *; };").write("tree/lib/empty", "")).write(
        "made/CTestTestfile.cmake",
        "add_test(a bin/a)\nadd_test(b bin/b)\nadd_test(c bin/c)",
    );
    let rpath = format!("-Wl,-rpath,{}", sandbox.path("made").display());
    for (name, library, its_flags, flags) in [
        ("a", "made/lib/liba.so", "", ""),
        ("b", "made/lib/libb.so", "-Wl,--version-script=versions", &*rpath),
        ("c", "tree/private/libc1.so", "", ""),
    ] {
        sandbox.program(library, "int own() { return 0; }", &format!("-shared -fPIC {its_flags}"));
        let flags = format!("{} {flags}", sandbox.path(library).display());
        sandbox.program(&format!("made/bin/{name}"), "int main() { return own(); }", &flags);
    }
    sandbox.stage("test tree made --build-only -o out").ok();
    assert_eq!(moved(&sandbox), ["a passed", "b passed", "c passed"]);
}

#[test]
fn a_pattern_matches_a_path_whether_or_not_that_has_moved() {
    let sandbox = Sandbox::new();
    let made = sandbox.path("made").display().to_string();
    // The NUL makes it no text file, so it keeps the old path as a program would.
    sandbox.write("made/binary", format!("{made}/x\0")).write("tree/lib/empty", "");
    let tests = format!(
        "add_test(old cat binary)\nadd_test(new echo {made}/x)
         set_tests_properties(old new PROPERTIES PASS_REGULAR_EXPRESSION ^{made}/x)"
    );
    sandbox.write("made/CTestTestfile.cmake", tests);
    sandbox.stage("test tree made --build-only -o out").ok();
    assert_eq!(moved(&sandbox), ["old passed", "new passed"]);
}
