//! The rules about what a process loads and binds.

use crate::support::*;

#[test]
fn one_error_lists_each_bad_runpath_entry_whether_or_not_it_exists() {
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
        let ran = s.verify("t").finds(&vec!["error runpath lib/libx.so.1"; faults.len().min(1)]);
        faults.iter().fold(ran, |ran, fault| ran.stdout_has(fault));
    }
}

#[test]
fn one_bad_entry_in_many_files_is_one_finding() {
    let s = Sandbox::new();
    for name in ["a", "b", "c"] {
        s.library(&format!("t/lib/lib{name}.so"), "", "-Wl,-rpath,/build/lib");
    }
    s.verify("t").finds(&["error runpath lib/liba.so"]).stdout_has("lib/libb.so, lib/libc.so");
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
    s.verify("t").finds(&["error unresolved bin/app"]).stdout_has("libx.so.1 is found nowhere");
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
        s.script("t/bin/app").run().stderr_has("GLIBCXX_3.4.30");
        s.verify("t").finds(&["error symbol bin/app"]).stdout_has("GLIBCXX_3.4.30");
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
        .stdout_has("needs glibc 2.38")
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
        .stdout_has("libLLVM-15.so and libLLVM-17.so.1");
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
        .stdout_has("libx.so.1 => ")
        .stdout_has("RUNPATH $ORIGIN/../lib")
        .stdout_has("ld.so.cache");
    s.sh("mv t/lib elsewhere");
    s.stage("resolve t/bin/app")
        .exits(1)
        .stdout_has("libx.so.1 => not found")
        .stdout_has("tried ")
        .stdout_has("/usr/lib");
    let json = s.stage("resolve t/bin/app --format json").exits(1).json();
    assert_eq!(
        (&json["version"], &json["objects"][0]["needed"], json["objects"][0]["path"].is_null()),
        (&1.into(), &"libx.so.1".into(), true)
    );
    s.stage("resolve t/bin/app")
        .env("LD_LIBRARY_PATH", s.path("elsewhere"))
        .ok()
        .stdout_has("LD_LIBRARY_PATH");
    s.stage("resolve t/bin/app --ld-library-path=")
        .env("LD_LIBRARY_PATH", s.path("elsewhere"))
        .exits(1);
    s.stage("resolve absent").exits(2).stderr_has("absent");
}

#[test]
fn resolve_of_many_files_says_what_it_says_of_each_in_their_order() {
    let s = Sandbox::healthy();
    // Enough for several threads. The copies in `far` cannot find their library.
    s.sh("mkdir -p far/bin; for n in $(seq 50); do cp t/bin/app t/bin/$n; cp t/bin/app far/bin/$n; done");
    let files: Vec<_> =
        (1..=50).rev().flat_map(|n| [format!("t/bin/{n}"), format!("far/bin/{n}")]).collect();
    let one_by_one: String = (files.iter().zip([0, 1].into_iter().cycle()))
        .map(|(file, code)| s.stage("resolve").arg(file).exits(code).stdout)
        .collect();
    assert_eq!(s.stage(&format!("resolve {}", files.join(" "))).exits(1).stdout, one_by_one);
}

#[test]
fn a_missing_library_hides_no_missing_version() {
    let s = Sandbox::new();
    let versioned = |version: &str| {
        s.write("map", format!("{version} {{ answer; }};"));
        s.library("t/lib/libv.so.1", ANSWER, "-Wl,--version-script=map");
    };
    versioned("V2");
    s.library("libgone.so.7", "int gone;", "");
    let user = "extern int gone; int answer(); int u() { return answer() + gone; }";
    s.library("t/lib/libu.so", user, &format!("t/lib/libv.so.1 ./libgone.so.7 {BESIDE}"));
    s.verify("t").finds(&["error unresolved lib/libu.so"]);
    versioned("V1");
    s.verify("t")
        .finds(&["error unresolved lib/libu.so", "error symbol lib/libu.so"])
        .stdout_has("V2");
}

#[test]
fn nobody_is_told_to_replace_a_library_of_the_host() {
    let s = Sandbox::new();
    s.write("map", "GLIBCXX_3.4.99 { answer; };");
    s.library("libstdc++.so.6", ANSWER, "-Wl,--version-script=map");
    s.program("t/bin/app", ASKS, "./libstdc++.so.6");
    s.verify("t").finds(&["error symbol bin/app"]).never_says("replace").never_says("stack");
}

#[test]
fn a_library_that_loads_only_beside_its_users_other_libraries_is_a_warning() {
    let (s, user) = (Sandbox::new(), "int z(); int answer() { return z(); }");
    s.library("t/lib/libz9.so.1", "int z() { return 42; }", "").library(
        "t/lib/libu.so.1",
        user,
        "",
    );
    s.program("t/bin/app", ASKS, &format!("t/lib/libu.so.1 t/lib/libz9.so.1 {FROM_BIN}"));
    s.sh("t/bin/app; ldd -r t/lib/libu.so.1").stdout_has("undefined symbol: z");
    s.verify("t").finds(&["warning symbol lib/libu.so.1"]);
    s.library("t/lib/libu.so.1", user, &format!("t/lib/libz9.so.1 {BESIDE}"))
        .verify("t")
        .finds(&[]);
}

#[test]
fn a_host_is_asked_for_each_glibc_version_and_a_number_knows_no_new_marker() {
    let s = Sandbox::new();
    s.make_host().write("map", "GLIBC_2.30 { a; }; GLIBC_2.99 { b; }; GLIBC_ABI_GNU2_TLS { c; };");
    s.library(
        "libc.so.6",
        "void a() {} void b() {} void c() {}",
        "-nostdlib -Wl,--version-script=map",
    );
    s.library("t/lib/libc1.so", "void f() { c(); }", "-nostdlib ./libc.so.6");
    s.verify("t --glibc 2.28 --select glibc")
        .finds(&["error glibc lib/libc1.so"])
        .stdout_has("GNU2_TLS");
    s.library("t/lib/libb1.so", "void f() { b(); }", "-nostdlib ./libc.so.6");
    s.verify("t --sysroot host").finds(&["error glibc lib/libc1.so", "error glibc lib/libb1.so"]);
    // As RHEL does, this host has versions that are newer than its release.
    s.sh("cp libc.so.6 host/lib/x86_64-linux-gnu");
    s.verify("t --sysroot host").finds(&[]);

    // Before 2.33 only libc states the release, and 2.31 added no symbol version.
    s.write("map", "GLIBC_2.30 { a; };").write("host/lib64/ld-linux-x86-64.so.2", "");
    let source = r#"void a() {} const char banner[] = "stable release version 2.31.";"#;
    s.library("host/lib/x86_64-linux-gnu/libc.so.6", source, "-nostdlib -Wl,--version-script=map");
    s.verify("t --sysroot host --select glibc").stdout_has("the host has 2.31");
}

#[test]
fn two_of_one_runtime_or_of_a_split_llvm_in_one_process() {
    for (one, other, is_fault) in [
        ("libamdhip64.so.6", "libamdhip64-0a1b2c3d.so.6", true),
        ("libLLVMCore.so.19.1", "libLLVM.so.20.1", true),
        ("libLLVMCore.so.19.1", "libLLVMSupport.so.19.1", false),
    ] {
        let s = Sandbox::new();
        let [one, other] = [one, other].map(|name| format!("t/lib/{name}"));
        s.library(&one, "", "").library(&other, "", "").verify("t").finds(&[]);
        s.program("t/bin/app", "int main() {}", &format!("{one} {other} {FROM_BIN}"));
        s.verify("t").finds(is_fault.then_some("error mixed-versions bin/app").as_slice());
    }
}
