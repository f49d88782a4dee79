//! Whatever the real ld.so ran and the real CMake found in a random tree, they still do after `fix`.
//!
//! `STAGE_TEST_SEEDS=1000` makes the sample a full run, and `STAGE_TEST_SEED` is its first seed.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::*;

const FOLDERS: [&str; 6] =
    ["t/lib", "t/lib", "t/lib64", "t/lib/x86_64-linux-gnu", "t/lib/sub", "far"];
const LIBC: &str = "/lib/x86_64-linux-gnu/libc.so.6";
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
    let words = link_words(random, root, &[]);
    script += &format!(
        "ld -pie ../stubs/by-name.o {LIBC} -dynamic-linker /lib64/ld-linux-x86-64.so.2 -o t/opener {words} 2>&1\n"
    );
    script + "find t -name '*.so.*' -o -path 't/bin/*' > entries\n"
}

const PACKAGE_FOLDERS: [&str; 4] =
    ["lib/cmake/x", "lib64/cmake/x", "lib/x86_64-linux-gnu/cmake/x", "share/x"];

/// A package whose macro `x_use` sets `found` to a file, which it works out in one of many ways.
fn package(s: &Sandbox, random: &mut Rng, root: &str) {
    let folder = pick(random, &PACKAGE_FOLDERS);
    let depth = folder.split('/').count();
    let (here, up) = ("${CMAKE_CURRENT_LIST_DIR}", |steps: usize| "/..".repeat(steps));
    let step = |form: &str| format!("set(P \"{here}\")\n{}", form.repeat(depth));
    let prefix = match random.u8(..6) {
        0 => format!("set(P \"{root}/t\")"),
        1 => format!("get_filename_component(P \"{here}{}\" ABSOLUTE)", up(depth)),
        2 => step("get_filename_component(P \"${P}\" PATH)\n"),
        3 => step("cmake_path(GET P PARENT_PATH P)\n"),
        4 => format!("set(Q \"{here}/..\")\nset(P \"${{Q}}{}\")", up(depth - 1)),
        _ => format!("set(_IMPORT_PREFIX \"{root}/far\")\nset(P \"{root}/t\")"),
    };
    let data = pick(random, &["share", "lib", "lib64", "lib/x86_64-linux-gnu"]);
    let place = match random.u8(..6) {
        0 => format!("{root}/t/{data}"),
        1 => format!("{root}/far/lib64"),
        2 => "${FAR}/lib64".into(),
        3 => format!("{here}{}/{data}", up(depth)),
        _ => format!("${{P}}/{data}"),
    };
    let set = format!("set(found \"{place}/x.a\"");
    let uses = match random.u8(..4) {
        0 => format!("function(x_use)\n{set} PARENT_SCOPE)\nendfunction()"),
        1 => format!("macro(x_use)\n{set})\nendmacro()"),
        _ => format!("{set})\nmacro(x_use)\nendmacro()"),
    };
    let exports = "set(kind IMPORTED)\n";
    s.write(format!("{root}/t/{folder}/x-config.cmake"), format!("{exports}{prefix}\n{uses}\n"));
    s.write(format!("{root}/t/{data}/x.a"), "").write(format!("{root}/far/lib64/x.a"), "");
    if random.u8(..5) == 0 {
        s.link(&format!("{root}/t/x-config.cmake"), format!("{folder}/x-config.cmake"));
    }
}

#[test]
fn ld_so_and_cmake_find_all_that_they_did() {
    let s = Sandbox::new();
    s.write("find.cmake", include_str!("find.cmake")).sh(include_str!("stubs.sh"));
    let load_all = "for entry in $(< entries); do
        case $entry in t/bin/*) $entry;; *) ../stubs/open $PWD/$entry;; esac && echo $entry; done
        for name in a b c; do t/opener lib$name.so.1 && echo $name; done; true";
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first: u64 = setting("STAGE_TEST_SEED", 0);
    let seeds = first..first + setting("STAGE_TEST_SEEDS", 30);
    let root_of = |seed| s.path(format!("case{seed}")).display().to_string();
    let lost = |before: &str, after: &str| -> Vec<String> {
        let kept = BTreeSet::from_iter(after.lines());
        before.lines().filter(|line| !kept.contains(line)).map(String::from).collect()
    };

    let mut scripts = Vec::new();
    for seed in seeds.clone() {
        let (random, root) = (&mut Rng::with_seed(seed), root_of(seed));
        let script = scenario(random, &root);
        s.sh(&script);
        package(&s, random, &root);
        scripts.push(script);
    }
    let found = s.sh("cmake -P find.cmake").stdout;
    let (mut loaded, mut changes, mut withheld) = (0, 0, 0);
    for (seed, script) in seeds.zip(scripts) {
        let run = |words: &str| s.script(&format!("cd {}; {words}", root_of(seed))).run();
        let before = run(load_all).stdout;
        let rpath = if seed % 3 == 0 { "--rpath" } else { "" };
        let fixed = run(&format!("stage fix t --format json {rpath}"));
        let broken = lost(&before, &run(load_all).stdout);
        assert!(broken.is_empty(), "seed {seed} broke {broken:?}\n{script}\n{fixed}");
        let count = |field: &str| fixed.json()[field].as_array().unwrap().len();
        loaded += before.lines().count();
        changes += count("changes");
        withheld += count("withheld");
    }
    assert_eq!(lost(&found, &s.sh("cmake -P find.cmake").stdout), [""; 0]);
    let found = found.lines().count();
    let counts = format!("{loaded} loaded, {found} found, {changes} changes, {withheld} withheld");
    println!("{counts}");
    assert!(loaded > 100 && found > 15 && changes > 100 && withheld > 3, "{counts}");
}
