//! Repairs that might break what works are reported, and neither made nor advised.

use crate::support::*;

/// `fix` gives `reason`, and changes nothing. Neither it nor `verify` tells the user to run it.
#[track_caller]
fn withholds(s: &Sandbox, reason: &str) {
    let before = s.snapshot("t");
    s.stage("fix t").run().stdout_has(reason).never_says("stage fix");
    assert_eq!(s.snapshot("t"), before);
    s.verify("t").never_says("stage fix");
}

#[test]
fn a_name_for_dlopen_may_be_worked_out_at_run_time() {
    let opens = "void *dlopen(); int load(char *name) { return !dlopen(name, 2); }";
    let main = "int load(); int main(int n, char **words) { return load(words[1]); }";
    for is_in_library in [false, true] {
        let s = Sandbox::new();
        let far =
            format!("-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib:{}", s.path("far").display());
        s.library("far/plugin.so", "", "").library("t/lib/libload.so", opens, "");
        match is_in_library {
            true => s.program("t/bin/app", main, &format!("t/lib/libload.so {far}")),
            false => s.program("t/bin/app", &format!("{opens} {main}"), &far),
        };
        withholds(&s, "would no longer find plugin.so");
        s.sh("t/bin/app plugin.so; rm far/*; stage fix t").stdout_has("1 change made");
    }
}

#[test]
fn a_setuid_program_cannot_use_origin() {
    let s = Sandbox::healthy();
    let own = format!("t/lib/libx.so.1 -Wl,-rpath,{}", s.path("t/lib").display());
    s.program("t/bin/app", ASKS, &own).sh("chmod u+s t/bin/app");
    withholds(&s, "it runs with privileges");
}

#[test]
fn a_wheel_keeps_its_way_to_the_users_rocm() {
    for way in ["/opt/rocm-9.9/lib", "$ORIGIN/../../_rocm_sdk_core/lib"] {
        let s = Sandbox::new();
        let flags = format!("far/libamdhip64.so.99 -Wl,--disable-new-dtags,-rpath,/build:{way}");
        s.library("far/libamdhip64.so.99", "", "").library("t/lib/libops.so.1", "", &flags);
        withholds(&s, "may be its way to libamdhip64.so.99");
        s.sh("mv t/lib/libops.so.1{,.0}");
        s.stage("fix t --profile wheel --allow-host rocm")
            .ok()
            .stdout_has(&format!("set RPATH to {way}, from /build:{way}\n1 change made"));
    }
    let s = Sandbox::new();
    s.write("x.whl", "").stage("fix x.whl").exits(2).stderr_has("unpack it first");
}

#[test]
fn what_finds_files_from_its_own_place_stays_at_its_depth() {
    const FOLDER: &str = "t/lib/x86_64-linux-gnu";
    let asks = "int dladdr(); int where() { return dladdr(); }";
    for (library, user, script, reason) in [
        (asks, "", "", "libx.so.1, by dladdr"),
        ("", asks, "", "bin/app may find files"),
        ("", "", "cat \"${0%/*}/../../share/data\"", "tool, by `..`"),
    ] {
        let s = Sandbox::new();
        let flags = format!("{FOLDER}/libx.so.1 -Wl,-rpath,$ORIGIN/../lib/x86_64-linux-gnu");
        s.library(&format!("{FOLDER}/libx.so.1"), library, "")
            .program("t/bin/app", &format!("{user} int main() {{}}"), &flags)
            .write(format!("{FOLDER}/tool"), format!("#!/bin/sh\n{script}\n"));
        withholds(&s, reason);
    }
}

#[test]
fn cmake_text_that_is_read_later_keeps_its_paths() {
    for (open, close) in [
        ("function(f)", "endfunction()\nf()"),
        ("MACRO (f)", "ENDMACRO ()\nf()"),
        ("CMAKE_LANGUAGE (\n DEFER CALL message \")\"", ")\n"),
        ("set(code [=[", "]=])\ncmake_language(EVAL CODE \"${code}\")"),
    ] {
        let s = Sandbox::healthy();
        let read = format!("file(READ \"{}\" text)", s.path("t/share/data").display());
        let (body, call) = close.split_once('\n').unwrap();
        s.write("t/share/data", "")
            .write("t/lib/cmake/x.cmake", format!("{read}\n{open}\n{read}\n{body}\n"))
            .write("use.cmake", format!("include(t/lib/cmake/x.cmake)\n{call}\n"));
        s.stage("fix t").ok().stdout_has("1 change made, 1 withheld");
        assert!(s.read("t/lib/cmake/x.cmake").starts_with("file(READ \"${CMAKE_CURRENT_LIST_DIR}"));
        s.write("CMakeLists.txt", "project(p NONE)\ninclude(use.cmake)").sh("cmake -B build");
    }
}

#[test]
fn a_library_that_was_put_aside_is_no_fault_unless_it_is_missed() {
    let s = Sandbox::healthy();
    s.library("t/lib/liby.so.bak", "", "-Wl,-soname,liby.so").library(
        "t/lib/libx.so.1.orig",
        "int old;",
        "-Wl,-soname,libx.so.1",
    );
    s.verify("t").finds(&[]);
    s.sh("rm t/lib/libx.so.1{,.2}");
    s.verify("t").finds(&["error soname-link lib/libx.so.1.orig"]).never_says("stage fix");
}

#[test]
fn appended_data_a_second_instance_and_a_stub_are_left_alone() {
    let s = Sandbox::healthy();
    s.program("t/bin/app", ASKS, "t/lib/libx.so.1").sh("echo payload >> t/bin/app");
    withholds(&s, "it has appended data");

    let s = Sandbox::healthy();
    s.sh("cp t/lib/libx.so.1.2 t/lib/libx_second.so");
    withholds(&s, "as a second instance");

    for name in ["libz.so.1", "libdriver.so.1"] {
        let (s, stub) = (Sandbox::new(), format!("t/lib/stubs/{name}"));
        s.library(&stub, "", "").program("t/bin/app", "int main() {}", &stub);
        let before = s.snapshot("t");
        s.stage("fix t").run().stdout_has("looks like a stub");
        assert_eq!(s.snapshot("t"), before);
    }
}
