//! Random trees, on which `stage resolve` must agree with the real ld.so.

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;

use crate::support::*;

const FOLDERS: [&str; 5] = ["bin", "lib", "lib/sub", "other", "lib/glibc-hwcaps/x86-64-v2"];
const NAMES: [&str; 5] = ["liba.so", "libb.so.1", "libc0.so", "libd.so.2", "libe.so"];
const ENTRIES: [&str; 12] = [
    "$ORIGIN",
    "${ORIGIN}/../lib",
    "$ORIGIN/../other",
    "$ORIGIN/sub",
    "$ORIGIN/..",
    "$ORIGIN/../alias/..",
    "@/lib",
    "@/other",
    "@/alias",
    "lib/sub",
    "@/absent",
    "$ORIGINAL",
];

fn pick<'a>(random: &mut Rng, all: &[&'a str]) -> &'a str {
    all[random.usize(..all.len())]
}

fn search_list(random: &mut Rng, root: &str) -> String {
    (0..random.usize(1..4))
        .map(|_| pick(random, &ENTRIES).replace('@', root))
        .collect::<Vec<_>>()
        .join(":")
}

/// Linker words for a file with random needs and a random search list.
fn link_words(random: &mut Rng, root: &str) -> String {
    let needs: String =
        (0..random.usize(0..4)).map(|_| format!(" ../stubs/{}", pick(random, &NAMES))).collect();
    let list = search_list(random, root);
    match random.u8(..5) {
        0 => needs,
        1 | 2 => format!("{needs} --disable-new-dtags -rpath '{list}'"),
        _ => format!("{needs} --enable-new-dtags -rpath '{list}'"),
    }
}

fn scenario(random: &mut Rng, root: &str) -> String {
    let mut script =
        format!("mkdir {root}; cd {root}; mkdir -p {}; ln -s lib/sub alias\n", FOLDERS.join(" "));
    for name in NAMES {
        for _ in 0..random.usize(1..5) {
            let path = format!("{}/{name}", pick(random, &FOLDERS));
            script += &match random.u8(..12) {
                0 => format!(
                    "ln -sfr {}/{name} {path} 2>/dev/null || true\n",
                    pick(random, &FOLDERS)
                ),
                1 => format!("rm -f {path}; cp ../stubs/foreign.so {path}\n"),
                _ => format!(
                    "rm -f {path}; ld -shared ../stubs/empty.o -soname {name} -o {path} {}\n",
                    link_words(random, root)
                ),
            };
        }
    }
    let program = format!("../stubs/{} {}", pick(random, &NAMES), link_words(random, root));
    script
        + &format!(
            "ld -pie -e 0 ../stubs/empty.o -dynamic-linker /lib64/ld-linux-x86-64.so.2 -o bin/app {program}\n"
        )
}

fn real(root: &str, name: &str, path: Option<&str>) -> (String, Option<std::path::PathBuf>) {
    (name.into(), path.map(|path| Path::new(root).join(path).canonicalize().unwrap()))
}

#[test]
fn resolve_agrees_with_the_real_loader() {
    let s = Sandbox::new();
    s.sh(&format!(
        "mkdir stubs; cd stubs; cc -c -x c /dev/null -o empty.o; for name in {}; do ld -shared empty.o -soname $name -o $name; done
        as --32 /dev/null -o 32.o; ld -m elf_i386 -shared 32.o -o foreign.so",
        NAMES.join(" ")
    ));
    let (mut found, mut missing) = (0, 0);
    for seed in 0..120 {
        let (mut random, root) =
            (Rng::with_seed(seed), s.path(format!("case{seed}")).display().to_string());
        let script = scenario(&mut random, &root);
        s.sh(&script);
        let library_path =
            if random.bool() { search_list(&mut random, &root) } else { String::new() };
        let run = |words: &str| {
            s.script(&format!("cd {root}; LD_LIBRARY_PATH='{library_path}' {words}")).run()
        };

        let trace = run("LD_TRACE_LOADED_OBJECTS=1 bin/app").stdout;
        let lines = trace.lines().filter_map(|line| line.trim().split_once(" => "));
        let expected: BTreeSet<_> = lines
            .map(|(name, rest)| real(&root, name, rest.split_once(" (0x").map(|(path, _)| path)))
            .collect();
        let json = run("stage resolve bin/app --format json").json();
        let objects = json["objects"].as_array().unwrap().iter();
        let ours: BTreeSet<_> = objects
            .map(|one| real(&root, one["needed"].as_str().unwrap(), one["path"].as_str()))
            .collect();
        assert_eq!(ours, expected, "seed {seed}, LD_LIBRARY_PATH={library_path}\n{script}");
        found += ours.iter().filter(|(_, path)| path.is_some()).count();
        missing += ours.iter().filter(|(_, path)| path.is_none()).count();
    }
    assert!(
        found > 100 && missing > 50,
        "the scenarios are lopsided: {found} found, {missing} missing"
    );
}
