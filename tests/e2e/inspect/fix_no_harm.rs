//! Whatever loaded before `stage fix` loads after it.

use std::collections::BTreeSet;

use fastrand::Rng;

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

const FOLDERS: [&str; 6] =
    ["t/lib", "t/lib", "t/lib64", "t/lib/x86_64-linux-gnu", "t/lib/sub", "far"];
const NAMES: [&str; 3] = ["a", "b", "c"];
const ENTRIES: [&str; 11] = [
    "$ORIGIN",
    "$ORIGIN/..",
    "$ORIGIN/../lib",
    "$ORIGIN/../lib64",
    "$ORIGIN/../sub",
    "$ORIGIN/../../far",
    "@/far",
    "@/t/lib",
    "@/t/lib/sub",
    "@/t/lib/x86_64-linux-gnu",
    "/build/lib",
];

fn pick<'a>(random: &mut Rng, all: &[&'a str]) -> &'a str {
    all[random.usize(..all.len())]
}

/// Linker words for a file that needs some of `names`, and a symbol of each.
fn link_words(random: &mut Rng, root: &str, names: &[&str]) -> String {
    let mut words = String::new();
    for name in names.iter().filter(|_| random.u8(..5) < 2) {
        words += &format!(" ../stubs/use-{name}.o ../stubs/lib{name}.so.1");
    }
    let list: Vec<String> =
        (0..random.usize(1..7)).map(|_| pick(random, &ENTRIES).replace('@', root)).collect();
    let tag = pick(random, &["enable", "disable"]);
    format!(
        "{words} -z noexecstack --allow-shlib-undefined --{tag}-new-dtags -rpath '{}'",
        list.join(":")
    )
}

/// Libraries in and outside a tree, of which some are older copies that lack their symbol.
fn scenario(random: &mut Rng, root: &str) -> String {
    let mut script = format!("mkdir {root}; cd {root}; mkdir -p t/bin {}\n", FOLDERS.join(" "));
    for (index, name) in NAMES.iter().enumerate() {
        let folders: BTreeSet<&str> =
            (0..random.usize(1..4)).map(|_| pick(random, &FOLDERS)).collect();
        for folder in folders {
            let (link, code) =
                (format!("{folder}/lib{name}.so.1"), pick(random, &[name, name, "old"]));
            let words = link_words(random, root, &NAMES[index + 1..]);
            script += &format!(
                "ld -shared ../stubs/{code}.o -soname lib{name}.so.1 -o {link}.0 {words} 2>&1\n"
            );
            script += &match random.u8(..6) {
                0 => String::new(),
                1 => format!("ln -s {root}/{link}.0 {link}\n"),
                2 => format!("cp {link}.0 {link}\n"),
                _ => format!("ln -sr {link}.0 {link}\n"),
            };
        }
    }
    for program in ["p", "q"] {
        let words = link_words(random, root, &NAMES);
        script += &format!(
            "ld -pie ../stubs/start.o -dynamic-linker /lib64/ld-linux-x86-64.so.2 -o t/bin/{program} {words} 2>&1\n"
        );
    }
    script + "find t -name '*.so.*' -o -path 't/bin/*' > entries\n"
}

#[test]
fn on_random_trees_the_real_loader_loads_all_that_it_did() {
    let s = Sandbox::new();
    s.sh(r#"mkdir stubs; cd stubs
        for name in a b c old; do
            echo "int $name;" | cc -fPIC -c -xc - -o $name.o
            echo "extern int $name; int *use_$name = &$name;" | cc -fPIC -c -xc - -o use-$name.o
            ld -shared $name.o -soname lib$name.so.1 -o lib$name.so.1
        done
        echo 'void _start() { __asm__("mov $60, %eax; xor %edi, %edi; syscall"); }' | cc -c -xc - -o start.o"#);
    let opener = "void *dlopen(); int main(int n, char **words) { return !dlopen(words[1], 2); }";
    s.program("stubs/open", opener, "");
    let load_all = "for entry in $(cat entries); do
        case $entry in t/bin/*) $entry;; *) ../stubs/open $PWD/$entry;; esac && echo $entry; done; true";

    let seeds = std::env::var("STAGE_TEST_SEEDS").map_or(30, |count| count.parse().unwrap());
    let (mut loaded, mut changes, mut withheld) = (0, 0, 0);
    for seed in 0..seeds {
        let root = s.path(format!("case{seed}")).display().to_string();
        let script = scenario(&mut Rng::with_seed(seed), &root);
        s.sh(&script);
        let run = |words: &str| s.script(&format!("cd {root}; {words}")).run();
        let before = run(load_all).stdout;
        let fixed = run(if seed % 3 == 0 {
            "stage fix t --format json --rpath"
        } else {
            "stage fix t --format json"
        });
        let after = run(load_all).stdout;
        let broken: Vec<&str> =
            before.lines().filter(|one| !after.lines().any(|own| own == *one)).collect();
        assert!(broken.is_empty(), "seed {seed} broke {broken:?}\n{script}\n{fixed}");
        let count = |field: &str| fixed.json()[field].as_array().map_or(0, Vec::len);
        loaded += before.lines().count();
        changes += count("changes");
        withheld += count("withheld");
    }
    assert!(
        loaded > 100 && changes > 100 && withheld > 3,
        "{loaded} loaded, {changes} changes, {withheld} withheld"
    );
}
