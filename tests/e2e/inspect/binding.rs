//! Every symbol of a process, and the names that it opens. ld.so is the referee.

use crate::support::*;

fn python_loads(s: &Sandbox, path: &str) -> bool {
    let load = "import ctypes, sys; ctypes.CDLL(sys.argv[1])";
    s.cmd("python3").words("-S -c").arg(load).arg(path).run().code == Some(0)
}

#[test]
fn a_plugin_takes_from_its_host_only_what_is_not_its_librarys() {
    let s = Sandbox::new();
    for (built_against, installed) in [
        ("_ZN4core4syncEi", "_ZN4core4syncEl"),
        ("blas_gemm_v2", "blas_gemm"),
        ("gpuMallocAsync", "gpuMalloc"),
    ] {
        let core = |name: &str| s.library("t/lib/libcore.so", &format!("void {name}() {{}}"), "");
        let source = format!("void start() {{ editor_register(); {built_against}(); }}");
        core(built_against).library(
            "t/lib/p/a.so",
            &source,
            &format!("t/lib/libcore.so {BESIDE}/.."),
        );
        s.verify("t").finds(&[]);
        core(installed).sh("ldd -r t/lib/p/a.so").stdout_has(&format!("symbol: {built_against}"));
        let ran = s.verify("t").finds(&["error symbol lib/p/a.so"]);
        ran.stdout_has(built_against).never_says("editor_register");
    }
}

#[test]
fn what_a_plugin_brings_along_is_judged_as_the_plugin_is() {
    let s = Sandbox::new();
    let functions = "void core_open() {} void core_read() {}";
    s.library("t/lib/libcore.so.1", functions, "");
    let plugin = |call: &str| {
        let links = format!("t/lib/libcore.so.1 {BESIDE}/..");
        s.library("t/lib/p/libaid.so", &format!("void aid() {{ {call}(); }}"), &links);
        s.library("t/lib/p/a.so", "", &format!("t/lib/p/libaid.so {BESIDE}")).verify("t")
    };
    plugin("editor_register").finds(&[]);
    plugin("core_seek").finds(&["error symbol lib/p/libaid.so"]);
    for (other, source, is_rival) in [
        ("libcore.so.2", "", true),
        ("libcore_next.so", functions, true),
        ("libeditor.so", "void editor_run() {}", false),
    ] {
        s.library(&format!("t/lib/{other}"), &format!("{source} void core_seek() {{}}"), "");
        s.verify("t").finds(is_rival.then_some("error symbol lib/p/libaid.so").as_slice());
        s.sh(&format!("rm t/lib/{other}"));
    }
}

#[test]
fn a_plugin_with_more_static_tls_than_glibc_spares_cannot_be_opened() {
    let s = Sandbox::new();
    for (size, model, opens) in [
        (4000, "initial-exec", false),
        (1000, "initial-exec", true),
        (4000, "global-dynamic", true),
    ] {
        let source = format!("__thread char own[{size}]; char *get() {{ return own; }}");
        s.library("t/lib/p/a.so", &source, &format!("-ftls-model={model}"));
        // A library in `lib` is linked, and then gets all the room that it needs.
        s.library("t/lib/liblinked.so", &source, &format!("-ftls-model={model}"));
        assert_eq!(python_loads(&s, "t/lib/p/a.so"), opens);
        s.verify("t").finds((!opens).then_some("warning dlopen lib/p/a.so").as_slice());
    }
}

#[test]
fn a_python_module_takes_from_python_only_what_python_has() {
    let s = Sandbox::new();
    for (call, is_there) in [("PyErr_Clear()", true), ("cbrt(x)", true), ("helper()", false)] {
        s.library("t/p/m.so", &format!("double PyInit_m(double x) {{ return {call}; }}"), "");
        assert_eq!(python_loads(&s, "t/p/m.so"), is_there);
        s.verify("t").finds((!is_there).then_some("warning symbol p/m.so").as_slice());
    }
}

#[test]
fn a_library_of_the_host_is_bound_against_the_trees_copy_of_what_it_needs() {
    let s = Sandbox::new();
    let versioned = "-Wl,--version-script=map";
    for (flags, lacking) in [("", "newer"), (versioned, "BASE_2")] {
        let base = |map: &str, source: &str| {
            s.write("map", map).library("t/lib/libbase.so.1", source, flags);
        };
        base("BASE_1 { older; }; BASE_2 { newer; };", "void older() {} void newer() {}");
        s.library("host/libdriver.so.1", "void drive() { newer(); }", "t/lib/libbase.so.1");
        let links = format!("t/lib/libbase.so.1 host/libdriver.so.1 {FROM_BIN}");
        s.program("t/bin/app", "int main() { drive(); }", &links);
        let host = s.path("host");
        let words = format!("t --allow-host libdriver --ld-library-path {}", host.display());
        let app = || s.cmd(s.path("t/bin/app")).env("LD_LIBRARY_PATH", &host);
        app().ok();
        s.verify(&words).finds(&[]);
        base("BASE_1 { older; };", "void older() {}");
        app().run().stderr_has(lacking);
        let ran = s.verify(&words).finds(&["error symbol lib/libbase.so.1"]);
        ran.stdout_has("libdriver.so.1").stdout_has(lacking);
    }
}

#[test]
fn a_copy_is_reported_exactly_where_its_own_calls_go_astray() {
    let s = Sandbox::new();
    s.write("ours", "OURS { *; };").write("theirs", "THEIRS { *; };");
    let source =
        |number| format!("int inner() {{ return {number}; }} int outer() {{ return inner(); }}");
    let (first, own) = ("t/lib/libpack.so.1", "t/lib/libown_pack.so.1");
    let mut astray = 0;
    for (first_flags, own_flags) in [
        ("", ""),
        ("", "-Wl,--version-script=ours"),
        ("", "-fno-plt"),
        ("", "-Wl,-Bsymbolic"),
        ("", "-Wl,-Bsymbolic-functions"),
        ("", "-fvisibility=protected"),
        ("-Wl,--version-script=theirs", "-Wl,--version-script=ours"),
        ("-Wl,--version-script=theirs", ""),
    ] {
        s.library(first, &source(1), first_flags);
        s.library(own, &(source(0) + " int entry() { return inner(); }"), own_flags);
        s.program(
            "t/bin/app",
            "int main() { return entry(); }",
            &format!("{first} {own} {FROM_BIN}"),
        );
        let is_astray = s.script("t/bin/app").run().code == Some(1);
        let expected = is_astray.then_some("warning interposed lib/libown_pack.so.1");
        s.verify("t").finds(expected.as_slice());
        astray += usize::from(is_astray);
    }
    assert_eq!(astray, 4);

    // One shared name among many is an override, and a library that links the other wraps it.
    let many =
        |start: &str| ["a", "b", "c"].map(|end| format!("void {start}{end}() {{}}")).concat();
    s.library(own, &(source(0) + &many("own")), "");
    for (source, flags) in [(many("first") + "int inner() {}", ""), (source(1), own)] {
        s.library(first, &source, &format!("{flags} {BESIDE}"));
        s.program("t/bin/app", "int main() {}", &format!("{first} {own} {FROM_BIN}"));
        s.verify("t").finds(&[]);
    }
}

#[test]
fn a_runtime_that_auditwheel_grafted_twice_is_no_rival_of_itself() {
    let s = Sandbox::new();
    s.write("map", "RUNTIME_1 { *; };");
    let copies = ["w/libs/librun-0a1b2c3d.so.5", "w/libs/librun-4e5f6a7b.so.5"];
    for (flags, expected) in [("-Wl,--version-script=map", 0), ("", 1)] {
        for copy in copies {
            s.library(copy, "int inner() {} int outer() { return inner(); }", flags);
        }
        s.library("w/libs/m.so", "", &format!("{} {BESIDE}", copies.join(" ")));
        let warning = ["warning interposed libs/librun-4e5f6a7b.so.5"];
        s.verify("w --profile wheel").finds(&warning[..expected]);
    }
}

#[test]
fn a_list_of_choices_and_a_sanitizers_rival_are_not_missing() {
    let s = Sandbox::new();
    s.library("t/lib/libq.so.2", "", "").library("t/lib/libasan.so.8", "", "");
    for held in ["libq.so.3:libq.so.2:libother.so", "libasan.so"] {
        s.library("t/lib/libuser.so", &opens(held), BESIDE).verify("t").finds(&[]);
    }
}

#[test]
fn an_opened_name_of_one_of_the_trees_libraries_must_lead_to_it() {
    for (installed, opened, flags, is_found) in [
        ("libq.so.2", "libq.so.2", BESIDE, true),
        ("libq.so.2", "libq.so.2", "", false),
        ("libq.so.2", "libq.so.1", BESIDE, false),
        ("libq.so.2", "libq.so", BESIDE, false),
        ("librocm_sysdeps_q.so.2", "libq.so.2", BESIDE, false),
        ("libq-0a1b2c3d.so.2", "libq.so.2", BESIDE, false),
    ] {
        let s = Sandbox::new();
        let source = format!(
            "void *dlopen(); int load() {{ dlopen(\"libprobed.so.1\", 2); return !dlopen(\"{opened}\", 2); }}"
        );
        s.library(&format!("t/lib/{installed}"), "", "").library(
            "t/lib/libuser.so",
            &source,
            flags,
        );
        s.program(
            "t/bin/app",
            "int main() { return load(); }",
            &format!("t/lib/libuser.so {FROM_BIN}"),
        );
        s.script("t/bin/app").exits((!is_found).into());
        let expected = (!is_found).then_some("warning dlopen lib/libuser.so");
        s.verify("t").finds(expected.as_slice()).never_says("libprobed");
    }
}

#[test]
fn a_wheels_back_ends_for_other_gpus_are_one_note() {
    let s = Sandbox::new();
    for (name, runtime) in
        [("a", "libcudart.so.12"), ("b", "libcublas.so.13"), ("c", "libsycl.so.8")]
    {
        s.library(runtime, ANSWER, "").library(
            &format!("w/p/{name}.so"),
            "",
            &format!("./{runtime}"),
        );
    }
    s.verify("w --profile wheel").finds(&["note unresolved p/b.so"]).stdout_has("libsycl.so.8");
    s.verify("w").stdout_has("libcudart.so.12 is found nowhere");
    s.library("libcurious.so.4", "", "").library("w/p/d.so", "", "./libcurious.so.4");
    s.verify("w --profile wheel").finds(&["error unresolved p/d.so", "note unresolved p/b.so"]);
}
