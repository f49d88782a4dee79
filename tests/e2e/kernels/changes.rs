//! Which kernels `stage diff` shows, and in which order.

use super::{clang, rows};
use crate::ship::gpu_fixtures::{bundle_of_payload, library_with, llvm};
use crate::support::Sandbox;

#[test]
fn a_change_shows_in_just_the_kernels_that_it_reaches() {
    let clang = clang();
    clang.check_changes("gfx90a", "");
    clang.check_changes("gfx1030", "");
    clang.check_changes("gfx1100", "-O0");
}

#[test]
fn stripping_changes_no_kernel_and_hides_no_change() {
    let clang = clang();
    clang.compile("gfx1100", "references.hip -g -o debug.co");
    clang.compile("gfx1100", "references.hip -o old.co");
    clang.compile("gfx1100", "references.hip -DCHANGE=LEAF -o leaf.co");
    clang.compile("gfx1100", "references.hip -DCHANGE=TABLE -o table.co");
    llvm(&clang.s, "for name in debug old leaf table; do llvm-strip $name.co -o $name.bare; done");
    clang.s.stage("diff debug.co debug.bare").ok().stdout_has("no kernel differs");
    assert_eq!(clang.changed("old.co", "leaf.bare"), ["calls_leaf", "calls_middle"]);
    let changed = clang.changed("old.bare", "table.bare");
    assert!(changed.contains(&"reads_table".into()), "{changed:?}");
    assert!(!changed.contains(&"plain".into()), "{changed:?}");
}

#[test]
fn a_change_of_data_shows_wherever_the_address_in_the_code_leads() {
    let clang = clang();
    let rows = "KERNEL void j(int *p) { *p = t[1][*p]; }";
    for (data, read, rest) in [
        ("CONSTANT double t[26] = {1, 2, N}", "t[*p - 1900L]", ""),
        ("CONSTANT int t[26] = {1, 2, N}", "t['z' - *p]", ""),
        ("CONSTANT int t[26] = {1, 2, N}", "t['z' - *p]", "KERNEL void j(int *p) { *p = t[*p]; }"),
        ("CONSTANT int s[8] = {1}, t[8] = {1, 2, N}", "t[*p - 8L]", ""),
        (
            "CONSTANT int s = 1, t[3] = {1, N}",
            "t[*p - 1L]",
            "KERNEL void j(int *p) { *p = t[*p]; }",
        ),
        ("CONSTANT int t[8] = {1, 2, N}, u[8] = {1}", "t[8L - *p]", ""),
        ("CONSTANT int t[8] = {1, 2}, u[8] = {3}", "t[*p - 1900L - N]", ""),
        ("__attribute__((managed)) int m = N + 1", "m", ""),
        ("static CONSTANT const int t[2][4] = {{1, 2, 3, 4}, {5, 6, 7, N}}", "t[p[0]][p[1]]", rows),
        ("static CONSTANT const int t[2][4] = {{1, 2, 3, 4}, {0, 0, 0, N}}", "t[p[0]][p[1]]", rows),
    ] {
        let source = format!(
            "#define KERNEL extern \"C\" __attribute__((global))
            #define CONSTANT __attribute__((constant))
            {data}; KERNEL void k(int *p) {{ *p = {read}; }} {rest}
            KERNEL void plain(int *p) {{ *p = 1; }}"
        );
        clang.s.write("k.hip", &source);
        clang.compile("gfx90a", "k.hip -DN=0 -o old.co");
        clang.compile("gfx90a", "k.hip -DN=1 -o new.co");
        llvm(&clang.s, "for name in old new; do llvm-strip $name.co -o $name.bare; done");
        for (old, new) in [("old.co", "new.co"), ("old.bare", "new.bare")] {
            let mut changed = clang.changed(old, new);
            changed.retain(|name| name != "j");
            assert_eq!(changed, ["k"], "{old} of {source}");
        }
    }
}

#[test]
fn objects_that_are_not_linked_are_compared_too() {
    let s = Sandbox::new();
    s.write(
        "k.cl",
        "int one(int), other(int);
        constant int table[] = {1, 2, LAST};
        __attribute__((noinline)) static int own(int x) { return table[x]; }
        kernel void FIRST(global int *p) { *p = 1; }
        kernel void inside(global int *p) { *p = own(*p); }
        kernel void outside(global int *p) { *p = CALLEE(*p); }",
    );
    llvm(&s, "make() { clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -c k.cl -DLAST=$2 -DCALLEE=$3 -DFIRST=$4 -o $1; }
        make old 3 one a; make table 4 one a; make callee 3 other a; make renamed 3 one b");
    let changes = |new: &str| {
        rows(&s.stage(&format!("diff old {new} --format json")).exits(1), "effect name")
    };
    assert_eq!(changes("table"), ["changed inside"]);
    assert_eq!(changes("callee"), ["changed outside"]);
    assert_eq!(changes("renamed"), ["added b", "removed a"]);
}

#[test]
fn new_spills_and_lost_occupancy_come_first() {
    let clang = clang();
    let source = r#"#include "resources.hip"
        KERNEL void a_changed(int *p) { *p = 100 + NEW; }
        KERNEL THREADS(1, 256) void b_occupancy() { if (NEW) asm volatile("" ::: "v200"); }
        KERNEL void c_scratch(int *p) { volatile int own[10 + 10 * NEW]; own[*p] = 1; }
        KERNEL __attribute__((amdgpu_num_vgpr(NEW ? 24 : 60))) void d_spills(volatile float *p) {
            float kept[50];
            _Pragma("unroll") for (int i = 0; i < 50; i++) kept[i] = p[ID + i];
            _Pragma("unroll") for (int i = 0; i < 50; i++) p[ID + i] = kept[49 - i];
        }"#;
    clang.s.write("k.hip", source);
    clang.compile("gfx906", "k.hip -DNEW=0 -o old.co");
    clang.compile("gfx906", "k.hip -DNEW=1 -o new.co");
    let ran = clang.s.stage("diff old.co new.co --format json").exits(1);
    let expected = [
        "more-spills d_spills gfx906 old.co new.co",
        "less-occupancy b_occupancy gfx906 old.co new.co",
        "more-scratch c_scratch gfx906 old.co new.co",
        "changed a_changed gfx906 old.co new.co",
    ];
    assert_eq!(rows(&ran, "effect name target old/file new/file"), expected);
    assert_eq!(rows(&ran, "old/occupancy new/occupancy")[1], "10 1");
    let text = clang.s.stage("diff old.co new.co").exits(1).never_says("error");
    text.stdout_has("less occupancy  b_occupancy for gfx906 in new.co")
        .stdout_has("occupancy 10 to 1");
    let markdown = clang.s.stage("diff old.co new.co --format markdown").exits(1);
    markdown.stdout_has("| **more spills** | d\\_spills | gfx906 | ");
}

#[test]
fn copies_of_a_kernel_are_followed_through_files_and_bundles() {
    let clang = clang();
    let s = &clang.s;
    s.write(
        "k.hip",
        "template <int> __attribute__((global)) void k(int *p) { *p = VALUE; }
        template __attribute__((global)) void k<1>(int *);",
    );
    let bundles = [100, 200, 300].map(|value| {
        clang.compile("gfx90a", &format!("k.hip -DVALUE={value} -o payload"));
        bundle_of_payload(s, &["gfx90a"])
    });
    let tree = |name: &str, libraries: &[(&str, &[usize])]| {
        for (library, copies) in libraries {
            let section = Vec::from_iter(copies.iter().flat_map(|copy| bundles[*copy].clone()));
            library_with(s, &format!("{name}/lib/{library}"), "", &[(".hip_fatbin", &section)]);
        }
    };
    let changes = |new: &str| {
        rows(
            &s.stage(&format!("diff old {new} --format json")).exits(1),
            "effect old/file new/file",
        )
    };
    tree("old", &[("liba.so.1", &[0, 0, 1]), ("libb.so", &[1])]);
    tree("moved", &[("liba.so.2", &[1, 0, 0, 0]), ("libb.so", &[1, 1])]);
    assert_eq!(changes("moved"), [""; 0]);
    tree("one", &[("liba.so.1", &[0, 2, 1]), ("libb.so", &[1])]);
    tree("both", &[("liba.so.1", &[1, 2, 2]), ("libb.so", &[1])]);
    for new in ["one", "both"] {
        assert_eq!(changes(new), ["changed lib/liba.so.1 lib/liba.so.1"]);
    }
    tree("gone", &[("liba.so.1", &[0, 0, 1])]);
    assert_eq!(changes("gone"), ["removed lib/libb.so -"]);
}

#[test]
fn the_markdown_of_many_long_names_stays_short() {
    let clang = clang();
    let kernel = |index| {
        format!("__attribute__((global)) void k{index}{}(int *p) {{ *p = N; }}\n", "_".repeat(3000))
    };
    clang.s.write("k.hip", String::from_iter((0..40).map(kernel)));
    clang.compile("gfx90a", "k.hip -DN=1 -o old.co");
    clang.compile("gfx90a", "k.hip -DN=2 -o new.co");
    let short = clang.s.stage("diff old.co new.co --format markdown").exits(1);
    assert!(short.stdout_has("And 30 more kernels").stdout.len() < 10_000);
    let all = clang.s.stage("diff old.co new.co --format markdown --all").exits(1);
    assert_eq!(all.stdout.matches("(int\\*)").count(), 40);
}

#[test]
fn the_folder_of_a_compile_changes_no_kernel() {
    let clang = clang();
    let source = r#"#define KERNEL extern "C" __attribute__((global))
        __attribute__((device, used)) static const char line[] asm("llvm.cmdline") = "-I" __FILE__;
        __attribute__((constant)) int table[26] = {1, 2};
        KERNEL void file(const char **p) { p[0] = __FILE__, p[1] = "in " __FILE__ ": " TEXT; }
        KERNEL void ends(const char **p) {
            p[0] = __FILE__, p[1] = __FILE__ + sizeof __FILE__, p[2] = __func__, p[3] = __func__ + 5;
        }
        KERNEL void others(const char **p) { p[0] = "one", p[1] = "two", p[2] = "three", p[3] = "four"; }
        KERNEL void reads_any(int *p) { *p = table[*p - 1900L]; }"#;
    let compile = |folder: &str, text: &str, output: &str| {
        let file = format!("{folder}/k.hip");
        clang.s.write(&file, source);
        clang.compile("gfx90a", &format!("\"$PWD/{file}\" '-DTEXT=\"{text}\"' -o {output}"));
    };
    compile("old", "a/b", "old.co");
    for folder in ["new", "a longer/one", "é", "a", "b", "c", "d"] {
        compile(folder, "a/b", "new.co");
        clang.s.stage("diff old.co new.co").ok();
    }
    compile("new", "c/b", "new.co");
    assert!(clang.changed("old.co", "new.co").contains(&"file".into()));
}
