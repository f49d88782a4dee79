//! The rules about what a process loads and binds.

use crate::support::*;

#[test]
fn each_bad_runpath_entry_is_an_error_whether_or_not_it_exists() {
    for (list, faults) in [
        ("$ORIGIN/../rocm/lib:/opt/rocm/lib", &["/opt/rocm/lib"][..]),
        ("/opt/rocm/core-10/lib", &["absolute"]),
        ("/build/x/bin:", &["/build/x/bin", "empty"]),
        ("lib", &["working folder"]),
        ("$ORIGIN/../../lib", &["outside the prefix"]),
        ("${ORIGIN}/../lib:$ORIGIN", &[]),
    ] {
        let s = Sandbox::new();
        s.library("t/lib/libx.so.1", ANSWER, &format!("-Wl,-rpath,{list}"));
        let ran = s.verify("t").finds(&vec!["error runpath lib/libx.so.1"; faults.len()]);
        faults.iter().fold(ran, |ran, fault| ran.says(fault));
    }
}

#[test]
fn one_bad_entry_in_many_files_is_one_finding() {
    let s = Sandbox::new();
    for name in ["a", "b", "c"] {
        s.library(&format!("t/lib/lib{name}.so"), "", "-Wl,-rpath,/build/lib");
    }
    s.verify("t").finds(&["error runpath lib/liba.so"]).says("lib/libb.so, lib/libc.so");
}

#[test]
fn a_private_library_may_lean_on_its_programs_rpath_but_not_on_a_runpath() {
    for (tag, expected) in [
        ("--disable-new-dtags", &[][..]),
        ("--enable-new-dtags", &["error runpath lib/app/liba.so"]),
    ] {
        let s = Sandbox::new();
        s.library("t/lib/app/libb.so", "", "").library(
            "t/lib/app/liba.so",
            ANSWER,
            "t/lib/app/libb.so",
        );
        s.program(
            "t/bin/app",
            ASKS,
            &format!("t/lib/app/liba.so -Wl,-rpath-link,t/lib/app,{tag},-rpath,$ORIGIN/../lib/app"),
        );
        assert_eq!(s.script("t/bin/app").run().code == Some(0), expected.is_empty());
        s.verify("t").finds(expected);
    }
}

#[test]
fn a_library_that_is_nowhere() {
    let s = Sandbox::healthy();
    s.sh("rm -r t/lib");
    s.verify("t").finds(&["error unresolved bin/app"]).says("libx.so.1 is found nowhere");
    s.verify("t --ignore unresolved").finds(&[]);
}

#[test]
fn only_allowed_libraries_come_from_the_host() {
    let s = Sandbox::new();
    s.library("t/lib/libcxx.so", "", "-l:libstdc++.so.6 -lm").verify("t").finds(&[]);
    s.library("t/lib/libzip.so", "", "-l:libz.so.1");
    s.verify("t").finds(&["error host-library lib/libzip.so"]);
    s.verify("t --allow-host libz.so.1").finds(&[]);
    s.write("strict.toml", "allow-host = ['libz']")
        .verify("t --config strict.toml")
        .finds(&["error host-library lib/libcxx.so"]);
}

#[test]
fn a_symbol_that_an_older_neighbour_lacks() {
    for linker in LINKERS {
        let s = Sandbox::new();
        s.library("t/lib/libb.so.1", "int f(void) { return 1; }", linker);
        let user = "int f(void); __attribute__((weak)) int maybe(void); int g(void) { return maybe ? maybe() : f(); }";
        s.library("t/lib/liba.so.1", user, &format!("{linker} t/lib/libb.so.1 {BESIDE}"));
        s.verify("t").finds(&[]);
        s.library("t/lib/libb.so.1", "int old(void) { return 1; }", linker);
        s.verify("t").finds(&["error symbol lib/liba.so.1"]).never_says("maybe");
    }
}

#[test]
fn symbol_versions_are_followed() {
    let s = Sandbox::new();
    let runtime = |script: &str| {
        s.write("map", script).library(
            "t/lib/libstdc++.so.6",
            "int f(void) { return 0; } int e(void) { return 0; }",
            "-Wl,--version-script=map",
        );
    };
    runtime("GLIBCXX_3.4.29 { e; }; GLIBCXX_3.4.30 { f; };");
    s.program(
        "t/bin/app",
        "int f(void); int main(void) { return f(); }",
        &format!("t/lib/libstdc++.so.6 {FROM_BIN}"),
    );
    s.verify("t").finds(&[]);
    for older in ["GLIBCXX_3.4.29 { e; f; };", "GLIBCXX_3.4.29 { f; }; GLIBCXX_3.4.30 { e; };"] {
        runtime(older);
        assert_ne!(s.script("t/bin/app").run().code, Some(0));
        s.verify("t").finds(&["error symbol bin/app"]).says("GLIBCXX_3.4.30");
    }
}

#[test]
fn glibc_versions_compare_as_numbers() {
    let s = Sandbox::new();
    s.write("map", "GLIBC_2.4 { old; }; GLIBC_2.38 { new; };");
    s.library(
        "libc.so.6",
        "void old(void) {} void new(void) {}",
        "-nostdlib -Wl,--version-script=map",
    );
    s.library(
        "t/lib/libold.so",
        "void old(void); void f(void) { old(); }",
        "-nostdlib ./libc.so.6",
    );
    s.library(
        "t/lib/libnew.so",
        "void new(void); void f(void) { new(); }",
        "-nostdlib ./libc.so.6",
    );
    s.verify("t --select glibc --glibc 2.28")
        .finds(&["error glibc lib/libnew.so"])
        .says("needs glibc 2.38")
        .never_says("libold");
    s.sh("rm t/lib/libnew.so");
    s.verify("t --select glibc --glibc 2.28").finds(&[]);
}

#[test]
fn two_llvms_are_a_fault_only_in_one_process() {
    let s = Sandbox::new();
    s.library("t/lib/libLLVM-15.so", "", "").library("t/lib/libLLVM-17.so.1", "", "");
    s.library("t/lib/libamd_comgr.so.2", "", &format!("t/lib/libLLVM-15.so {BESIDE}"));
    s.library("t/lib/libother.so", "", &format!("t/lib/libLLVM-17.so.1 {BESIDE}"));
    s.verify("t").finds(&[]);
    s.program(
        "t/bin/app",
        "int main() {}",
        &format!("t/lib/libamd_comgr.so.2 t/lib/libother.so {FROM_BIN}"),
    );
    s.verify("t")
        .finds(&["error mixed-versions bin/app"])
        .says("libLLVM-15.so and libLLVM-17.so.1");
}

#[test]
fn an_executable_stack_asked_for_or_left_unsaid() {
    const GNU_STACK: u32 = 0x6474_e551;
    let s = Sandbox::new();
    s.library("t/lib/libasks.so", "", "-z execstack").library("t/lib/libquiet.so", "", "").library(
        "t/lib/libunsaid.so",
        "",
        "",
    );
    s.patch("t/lib/libunsaid.so", |elf| {
        let at = program_header(elf, GNU_STACK);
        elf[at..at + 4].fill(0);
    });
    s.verify("t").finds(&["error exec-stack lib/libasks.so", "error exec-stack lib/libunsaid.so"]);
}

#[test]
fn resolve_says_why_each_library_is_found_and_where_a_missing_one_was_sought() {
    let s = Sandbox::healthy();
    s.stage("resolve t/bin/app")
        .ok()
        .says("libx.so.1 => ")
        .says("RUNPATH $ORIGIN/../lib")
        .says("ld.so.cache");
    s.sh("mv t/lib elsewhere");
    s.stage("resolve t/bin/app")
        .exits(1)
        .says("libx.so.1 => not found")
        .says("tried ")
        .says("/usr/lib");
    let json = s.stage("resolve t/bin/app --format json").exits(1).json();
    assert_eq!(
        (&json["version"], &json["objects"][0]["needed"], json["objects"][0]["path"].is_null()),
        (&1.into(), &"libx.so.1".into(), true)
    );
    s.stage("resolve t/bin/app")
        .env("LD_LIBRARY_PATH", s.path("elsewhere"))
        .ok()
        .says("LD_LIBRARY_PATH");
    s.stage("resolve t/bin/app --ld-library-path=")
        .env("LD_LIBRARY_PATH", s.path("elsewhere"))
        .exits(1);
    s.stage("resolve absent").exits(2).says("absent");
}
