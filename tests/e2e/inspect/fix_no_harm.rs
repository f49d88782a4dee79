//! Whatever loaded before `stage fix` loads after it.

mod random_trees;

use crate::support::*;

#[test]
fn the_only_way_to_a_library_is_kept_and_other_repairs_are_made() {
    let s = Sandbox::healthy();
    let far = format!("-Wl,-rpath,{}", s.path("far").display());
    s.library("far/libhip.so.7", ANSWER, "").program(
        "t/bin/p",
        ASKS,
        &format!("far/libhip.so.7 {far}"),
    );
    s.program("t/bin/q", "int main() {}", &far);
    let json = s
        .stage("fix t --format json")
        .exits(1)
        .stdout_has("would no longer find libhip.so.7")
        .json();
    assert_eq!(
        (&json["changes"][0]["path"], &json["withheld"][0]["path"]),
        (&"bin/q".into(), &"bin/p".into())
    );
    s.sh("t/bin/p; t/bin/q");
    s.stage("fix t --dry-run").ok().stdout_has("no changes to make, 1 withheld");
}

#[test]
fn a_runpath_that_only_dlopen_uses_is_kept() {
    let s = Sandbox::new();
    let source = "void *dlopen(); int main() { return !dlopen(\"libplugin.so\", 2); }";
    s.library("far/libplugin.so", "", "");
    s.program("t/bin/app", source, &format!("-Wl,-rpath,{}", s.path("far").display()));
    s.stage("fix t").exits(1).stdout_has("would no longer find libplugin.so");
    s.sh("t/bin/app; rm -r far");
    s.stage("fix t").ok().stdout_has("1 change made");
}

#[test]
fn no_program_is_written_that_a_kernel_before_5_18_cannot_start() {
    for flags in ["-pie", "-no-pie"] {
        let s = Sandbox::healthy();
        s.program("t/bin/app", ASKS, &format!("t/lib/libx.so.1 {flags}"));
        // This patchelf leaves PT_PHDR, the first program header, at another address.
        let moving = r#"#!/bin/bash
            /usr/bin/patchelf "$@"
            [ "$1" = --version ] || printf '\x48' | dd of="${@: -1}" bs=1 seek=80 conv=notrunc"#;
        s.write("tools/patchelf", moving).sh("chmod +x tools/patchelf");
        let before = s.snapshot("t");
        s.script("PATH=$PWD/tools:$PATH stage fix t").exits(2).stderr_has("its program headers");
        assert_eq!(s.snapshot("t"), before);
        s.sh("stage fix t; t/bin/app");
    }
}

#[test]
fn an_older_library_of_the_tree_is_not_put_in_the_way() {
    let s = Sandbox::new();
    s.library("t/lib/libz.so.1.0", "int old;", "-Wl,-soname,libz.so.1");
    s.program(
        "t/bin/app",
        "char *zlibVersion(); int main() { return !zlibVersion(); }",
        &format!("-l:libz.so.1 {FROM_BIN}"),
    );
    s.stage("fix t")
        .exits(1)
        .stdout_has("withheld: lib/libz.so.1: link")
        .stdout_has("lack zlibVersion");
    s.sh("t/bin/app");
}

#[test]
fn a_folder_that_moves_can_still_be_named_and_cmake_finds_its_prefix() {
    for (folder, climb) in [("lib64", "../../../.."), ("lib/x86_64-linux-gnu", "../../../../..")] {
        let s = Sandbox::new();
        s.library(&format!("t/{folder}/libx.so.1"), ANSWER, "").library(
            &format!("t/{folder}/x/mod.so"),
            "",
            "",
        );
        let old = s.path(format!("t/{folder}")).display().to_string();
        let source =
            format!("void *dlopen(); int main() {{ return !dlopen(\"{old}/x/mod.so\", 2); }}");
        s.program("outside", &source, &format!("{old}/libx.so.1 -Wl,-rpath,{old}"));
        let config = format!(
            "get_filename_component(_DIR \"${{CMAKE_CURRENT_LIST_FILE}}\" REALPATH)
            get_filename_component(PREFIX \"${{_DIR}}/{climb}/\" ABSOLUTE)\nmessage(\"<${{PREFIX}}>\")\n"
        );
        s.write(format!("t/{folder}/cmake/x/x-config.cmake"), config);
        s.stage("fix t").ok();
        s.stage("fix t").ok().stdout_has("no changes made");
        s.sh("./outside; test -f t/lib/x/mod.so; test ! -e t/lib/*-gnu/cmake; cmake -P t/lib/cmake/x/x-config.cmake")
            .stderr_has(&format!("<{}>", s.path("t").display()));
    }
}

#[test]
fn nothing_is_guessed_or_revived() {
    let s = Sandbox::healthy();
    s.write("t/share/file", "")
        .link("t/data", "/mnt/datasets/share")
        .link("t/bin/other", "/usr/bin/app");
    s.library("t/lib/liby.so.1.bak", "", "-Wl,-soname,liby.so.1");
    s.library("t/lib/old/libw.so.1.0", "", "-Wl,-soname,libw.so.1");
    s.write("t/include/x.h", "").write("t/lib/pkgconfig/x.pc", "Cflags: -I/opt/boost/include\n");
    let before = s.snapshot("t");
    s.stage("fix t").exits(1).stdout_has("no changes made");
    assert_eq!(s.snapshot("t"), before);

    s.program("t/bin/q", "int main() {}", "-Wl,-rpath,/build/lib")
        .link("t/bin/own", "/opt/rocm-6.4.1/bin/app");
    s.stage("fix t")
        .exits(1)
        .stdout_has("bin/q: set RUNPATH to (empty)")
        .stdout_has("bin/own: link to app");
}

#[test]
fn a_library_that_runs_code_on_its_stack_keeps_it() {
    let s = Sandbox::new();
    let nested = "static int call(int (*f)(void)) { return f(); }
        int answer(void) { int n = 42; int get(void) { return n; } return call(get); }";
    s.library("t/lib/libx.so.1", nested, "").program(
        "t/bin/app",
        ASKS,
        &format!("t/lib/libx.so.1 {FROM_BIN}"),
    );
    s.stage("fix t").exits(1).stdout_has("runs code on its stack");
    s.sh("t/bin/app");
}

#[test]
fn select_and_ignore_choose_the_repairs() {
    let s = Sandbox::healthy();
    s.library("t/lib/libs.so", "", "-z execstack").sh("rm t/lib/libx.so.1");
    s.stage("fix t --dry-run --ignore soname-link")
        .ok()
        .stdout_has("lib/libs.so")
        .stdout_has("1 change");
    s.stage("fix t --select soname-link").ok().stdout_has("lib/libx.so.1").never_says("libs.so");
    s.verify("t").finds(&["error exec-stack lib/libs.so"]);
}

#[test]
fn without_its_lock_fix_changes_nothing() {
    let s = Sandbox::healthy();
    s.link(".t.stage-lock", "absent/lock").sh("rm t/lib/libx.so.1");
    let before = s.snapshot("t");
    s.stage("fix t").exits(2).stderr_has("cannot lock");
    assert_eq!(s.snapshot("t"), before);
}
