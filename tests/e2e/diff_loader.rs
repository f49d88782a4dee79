//! `stage diff` on random pairs of trees, with the real ld.so as the referee.
//!
//! `STAGE_TEST_SEEDS=1000` makes the sample a full run.

use std::collections::HashMap;
use std::fmt::Write;

use fastrand::Rng;

use crate::support::*;

/// A set of symbols is a mask over these. `v` is a variable, which a program copies.
const SYMBOLS: [&str; 5] = ["f", "g", "v", "api", "entry"];
const F: u8 = 1;
const G: u8 = 2;
const V: u8 = 4;
const API: u8 = 8;
const ENTRY: u8 = 16;
const SCRIPTS: [&str; 3] = ["", "V1 { *; };", "V1 { *; }; V2 { f; };"];
const SEARCH: [&str; 4] = [
    "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib",
    "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib:$ORIGIN/../lib64",
    "-Wl,--enable-new-dtags,-rpath,$ORIGIN",
    "",
];
const OPENS_PLUGIN: &str = r#"void *plugin = dlopen("libplug.so", RTLD_LAZY);
    int (*found)(void) = plugin ? dlsym(plugin, "entry") : 0;
    if (!found) return 1;
    found();"#;
const OPENER: &str = "#include <dlfcn.h>
    int api(void) { return 1; }
    int main(int c, char **v) { return !dlopen(v[1], RTLD_NOW); }";

/// A library as a file was linked against it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Need {
    soname: &'static str,
    symbols: u8,
    script: usize,
}

/// All that decides a file's bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Code {
    /// `None` for a program.
    soname: Option<&'static str>,
    exports: u8,
    script: usize,
    needs: Vec<Need>,
    /// Imports that none of its needs has.
    borrows: u8,
    search: usize,
    opens_plugin: bool,
    /// With other flags and the other linker.
    is_rebuilt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Install {
    Plain,
    /// As a link to a file beside it, with this ending.
    Linked(&'static str),
    /// As a link to a file in another folder.
    Elsewhere,
    LinkLost,
    Dangling,
    Cut,
    Absent,
}

#[derive(Clone, Debug)]
struct File {
    folder: &'static str,
    name: &'static str,
    install: Install,
    code: Code,
}

fn names(mask: u8) -> impl Iterator<Item = &'static str> {
    SYMBOLS.into_iter().enumerate().filter(move |(bit, _)| mask >> bit & 1 == 1).map(|one| one.1)
}

/// Compiles each distinct file once.
struct Pool<'a> {
    s: &'a Sandbox,
    made: HashMap<Code, String>,
}

impl Pool<'_> {
    fn file(&mut self, code: &Code) -> String {
        if let Some(known) = self.made.get(code) {
            return known.clone();
        }
        let mut flags = format!("{} ", SEARCH[code.search]);
        let mut imports = code.borrows;
        for &Need { soname, symbols, script } in &code.needs {
            let stub = Code { soname: Some(soname), exports: symbols, script, ..Code::default() };
            flags += &(self.file(&stub) + " ");
            imports |= symbols;
        }
        let (mut source, mut calls) = (String::from("#include <dlfcn.h>\n"), String::new());
        for name in names(code.exports | imports) {
            let is_own = names(code.exports).any(|own| own == name);
            _ = match (name, is_own) {
                ("v", true) => writeln!(source, "int v = 1;"),
                ("v", false) => writeln!(source, "extern int v;"),
                (_, true) => writeln!(source, "int {name}(void) {{ return 1; }}"),
                (_, false) => writeln!(source, "int {name}(void);"),
            };
            // Only LD_BIND_NOW shows that `g` is missing.
            let call = match name {
                "v" => "sum += v;".into(),
                "g" => "if (sum < 0) g();".into(),
                _ => format!("{name}();"),
            };
            calls.extend((!is_own).then_some(call));
        }
        let path = format!("pool/{}", self.made.len());
        flags += LINKERS[usize::from(code.is_rebuilt)];
        if code.is_rebuilt {
            flags += " -O2 -s";
        }
        if code.script > 0 {
            self.s.write("map", SCRIPTS[code.script]);
            flags += " -Wl,--version-script=map";
        }
        _ = writeln!(
            source,
            "static volatile int sum; char __hip_cuid_{};",
            u8::from(code.is_rebuilt)
        );
        if let Some(soname) = code.soname {
            source +=
                &format!("__attribute__((constructor)) static void start(void) {{ {calls} }}");
            flags += &format!(" -shared -fPIC -nostdlib -Wl,-soname,{soname}");
        } else {
            let opens = if code.opens_plugin { OPENS_PLUGIN } else { "" };
            source += &format!("int main(void) {{ {calls} {opens} return 0; }}");
            flags += " -rdynamic";
        }
        self.s.program(&path, &source, &flags);
        self.made.insert(code.clone(), path.clone());
        path
    }

    fn install(&mut self, tree: &str, files: &[File]) {
        let s = self.s;
        for File { folder, name, install, code } in files {
            let (made, path) = (s.path(self.file(code)), format!("{tree}/{folder}/{name}"));
            let put = |path: String| {
                std::fs::create_dir_all(s.path(&path).parent().unwrap()).unwrap();
                std::fs::hard_link(&made, s.path(path)).unwrap();
            };
            match install {
                Install::Plain => put(path),
                Install::Linked(end) => {
                    s.link(&path, format!("{name}{end}"));
                    put(format!("{path}{end}"));
                }
                Install::Elsewhere => {
                    s.link(&path, format!("../libexec/deep/{name}"));
                    put(format!("{tree}/libexec/deep/{name}"));
                }
                Install::LinkLost => put(format!("{path}.0")),
                Install::Dangling => _ = s.link(&path, "nowhere"),
                Install::Cut => {
                    s.write(&path, &std::fs::read(&made).unwrap()[..100]);
                    s.cmd("chmod").arg("+x").arg(path).ok();
                }
                Install::Absent => {}
            }
        }
    }
}

/// `app` links `liba` and perhaps `libb`, `liba` links `libb`, and `host` opens a plug-in.
fn sound_tree(random: &mut Rng) -> Vec<File> {
    let [of_a, of_b] = [random.usize(..3), random.usize(..2)];
    let a = |symbols| Need { soname: "liba.so.1", symbols, script: of_a };
    let b = |symbols| Need { soname: "libb.so.1", symbols, script: of_b };
    let library = |name, exports, script, needs, borrows| File {
        folder: "lib",
        name,
        install: Install::Plain,
        code: Code { soname: Some(name), exports, script, needs, borrows, ..Code::default() },
    };
    let program = |name, exports, needs| File {
        folder: "bin",
        name,
        install: Install::Plain,
        code: Code { exports, needs, opens_plugin: name == "host", ..Code::default() },
    };
    let mut files = vec![
        library("liba.so.1", F | V, of_a, vec![b(G)], 0),
        library("libb.so.1", G, of_b, vec![], 0),
        library("libplug.so", ENTRY, 0, if random.bool() { vec![a(F)] } else { vec![] }, API),
        program("app", 0, if random.bool() { vec![a(F | V)] } else { vec![a(F), b(0)] }),
        program("host", API, if random.bool() { vec![b(G)] } else { vec![] }),
    ];
    files[0].install = Install::Linked(".2");
    files
}

fn mutate(files: &mut [File], random: &mut Rng) {
    let (any, library, symbol) = (random.usize(..5), random.usize(..3), 1 << random.u8(..5));
    let kind = random.u8(..14);
    let file = &mut files[if kind < 5 { library } else { any }];
    match kind {
        0 => file.code.script = random.usize(..3),
        1 => file.folder = ["lib", "lib64"][random.usize(..2)],
        2 => file.code.borrows ^= symbol & !ENTRY,
        3 if library < 2 => {
            file.name = ["liba.so.2", "libb.so.2"][library];
            file.code.soname = Some(file.name);
        }
        3 | 4 => file.code.exports ^= symbol,
        5 => file.code.exports &= !symbol & !API,
        6 => file.code.search = random.usize(..SEARCH.len()),
        7 => _ = file.code.needs.pop(),
        8 => {
            // Linked against a release of `libb` that the tree may not have.
            file.code.needs.retain(|need| need.soname != "libb.so.1");
            let need =
                Need { soname: "libb.so.1", symbols: symbol & (F | G), script: random.usize(..2) };
            file.code.needs.extend((any != 1).then_some(need));
        }
        9 | 10 => {
            use Install::*;
            let all =
                [Plain, Linked(".2"), Linked(".3"), Elsewhere, LinkLost, Dangling, Cut, Absent];
            file.install = all[random.usize(..all.len())];
        }
        _ => {
            let moved = file.code.exports & [F, F | V, G, API][random.usize(..4)];
            file.code.exports &= !moved;
            files[random.usize(..2)].code.exports |= moved;
        }
    }
}

/// Whether each program that the tree has runs, lazily and then bound at once.
fn programs(s: &Sandbox, tree: &str) -> Vec<Option<bool>> {
    let runs = |name: &str, now: &str| {
        let path = s.path(format!("{tree}/bin/{name}"));
        path.symlink_metadata().ok()?;
        let output = s.cmd(path).env("LD_BIND_NOW", now).0.output();
        Some(output.is_ok_and(|output| output.status.success()))
    };
    ["app", "host"].iter().flat_map(|name| [runs(name, ""), runs(name, "1")]).collect()
}

/// Whether another program can open each library that the tree has.
fn libraries(s: &Sandbox, tree: &str) -> bool {
    let entries = walkdir::WalkDir::new(s.path(tree)).into_iter().map(Result::unwrap);
    let is_library = |name: &str| name.contains(".so");
    entries
        .filter(|entry| is_library(entry.file_name().to_str().unwrap()))
        .all(|entry| s.cmd(s.path("opener")).arg(entry.path()).run().code == Some(0))
}

#[test]
fn a_change_is_breaking_whenever_a_program_stops_running_and_a_rebuild_is_quiet() {
    let seeds = std::env::var("STAGE_TEST_SEEDS").map_or(60, |count| count.parse().unwrap());
    let s = Sandbox::new();
    s.program("opener", OPENER, "-rdynamic");
    let mut pool = Pool { s: &s, made: HashMap::new() };
    let (mut broken, mut harmless, mut rebuilt, mut wrong) = (0, 0, 0, Vec::new());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let mut old = sound_tree(&mut random);
        (0..random.usize(..4).saturating_sub(1)).for_each(|_| mutate(&mut old, &mut random));
        let (mut new, is_rebuild) = (old.clone(), seed % 6 == 0);
        match is_rebuild {
            true => new.iter_mut().for_each(|file| file.code.is_rebuilt = true),
            false => (0..random.usize(1..4)).for_each(|_| mutate(&mut new, &mut random)),
        }
        pool.install("old", &old);
        pool.install("new", &new);

        let (before, now) = (programs(&s, "old"), programs(&s, "new"));
        let stops = before.iter().zip(&now).any(|pair| pair == (&Some(true), &Some(false)));
        let ran = s.stage("diff old new").run();
        let says = |label: &str| ran.stdout.lines().any(|line| line.trim().starts_with(label));
        let all_run = before.iter().chain(&now).all(|runs| *runs == Some(true));
        let is_right = if is_rebuild {
            rebuilt += 1;
            !says("breaking") && !says("risky")
        } else if stops {
            broken += 1;
            says("breaking")
        } else if all_run && libraries(&s, "old") && libraries(&s, "new") {
            harmless += 1;
            !says("breaking")
        } else {
            true
        };
        if !is_right || !ran.stderr.is_empty() {
            wrong.push(format!("seed {seed}: {before:?} to {now:?}\n{old:?}\n{new:?}\n{ran}"));
        }
        ["old", "new"].iter().for_each(|tree| std::fs::remove_dir_all(s.path(tree)).unwrap());
    }
    println!("{broken} broken, {harmless} harmless, {rebuilt} rebuilt, {} wrong", wrong.len());
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(6)].join("\n"));
    assert!(broken >= seeds / 6 && harmless >= seeds / 12, "{broken} broken, {harmless} harmless");
}
