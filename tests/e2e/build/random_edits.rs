//! After each of a series of random edits, to the sources and to the host, a default build gives the
//! same bytes as `--clean` does in another store.
//!
//! `STAGE_TEST_EDITS=2000` makes the sample a full run, and `STAGE_TEST_SEED` gives another series.

use super::fixtures::QUICK_C;
use crate::support::*;

/// A new store every so often keeps a failure quick to reproduce.
const SERIES: u64 = 50;

/// Few of its dependencies are declared.
const PROJECT: &str = include_str!("files/edited_project.cmake");

const GENERATE: &str = r##"echo "#define GENERATED $(cat $1/spec)$(cat $1/undeclared)$(run-tool)" >> generated.h
touch made/side$(cat $1/spec)"##;

const MAIN: &str = "#include <config.h>\n#include <generated.h>\n#include <shadowed.h>\n#include <dep.h>
#if __has_include(<optional.h>)\n#include <optional.h>\n#endif
extern char linked;\nlong values[] = {API, WORD, GENERATED, SHADOWED, DEP, (long)&linked};\nvoid _start(void) {}\n";

/// Files that always exist. `#` stands for a number, and `%` for `#`.
const FILES: [(&str, &str); 9] = [
    ("src/a/api.h", "%define API #"),
    ("src/a/config.h.in", "@api@\n/* # */"),
    ("src/a/spec", "#"),
    ("src/a/undeclared", "#"),
    ("src/a/notes/first", "#"),
    ("src/dep/include/dep.h", "%define DEP #"),
    // The linker takes a script in place of an archive.
    ("src/dep/lib/libdep.a", "linked = #;"),
    ("host/far/shadowed.h", "%define SHADOWED #"),
    ("host/y/found-tool", "%!/bin/sh\necho #"),
];

/// Files that come, go and are renamed. `?` stands for one of a few names.
const PASSING: [(&str, &str); 10] = [
    ("src/a/near/shadowed.h", "%define SHADOWED 1#"),
    ("src/a/notes/?", "#"),
    ("src/a/code/?.c", "__attribute__((used)) static int value = #;"),
    ("src/a/unread/?", "#"),
    ("host/near/shadowed.h", "%define SHADOWED 2#"),
    ("host/near/optional.h", "int optional = #;"),
    ("host/far/optional.h", "int optional = 1#;"),
    ("host/plugins/?", "#"),
    ("host/x/found-tool", "%!/bin/sh\necho 1#"),
    ("host/?/run-tool", "%!/bin/sh\necho #"),
];

struct Edits {
    s: Sandbox,
    random: fastrand::Rng,
    word: u32,
    /// Folders of `host` that are on `PATH`.
    path: [&'static str; 2],
}

impl Edits {
    fn new(seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        let mut this = Self { s: Sandbox::new(), random, word: 0, path: ["x", "y"] };
        FILES.into_iter().for_each(|file| _ = this.write(file));
        this.write_project("");
        this.s.write("src/a/generate.sh", GENERATE).write("src/a/main.c", MAIN);
        this.s.folder_component("dep", "");
        this
    }

    fn build(&self, words: &str) -> Cmd {
        let [first, second] = self.path.map(|name| self.s.path("host").join(name));
        let path = format!("{}:{}:/usr/bin:/bin", first.display(), second.display());
        self.s.cmd(STAGE).words("build stack --format json").words(words).env("PATH", path)
    }

    fn name(&mut self, path: &str) -> String {
        path.replace('?', self.random.choice(["x", "y"]).unwrap())
    }

    /// So few numbers that earlier states come back, and the store has answers to get wrong.
    fn write(&mut self, (path, text): (&str, &str)) -> String {
        let (path, number) = (self.name(path), self.random.u32(1..4).to_string());
        _ = std::fs::remove_file(self.s.path(&path));
        self.s.write(&path, text.replace('#', &number).replace('%', "#") + "\n");
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(self.s.path(&path), mode).unwrap();
        format!("write {number} to {path}")
    }

    fn write_project(&self, more: &str) {
        let (host, word) = (self.s.path("host"), self.word);
        let defines = format!("cmake.defines = {{ HOST = '{}', WORD = {word} }}", host.display());
        let recipe = format!("needs = ['dep']\n{defines}");
        self.s.project("a", &recipe, &format!("{QUICK_C}{PROJECT}{more}"));
    }

    /// Makes one edit, and says what it was.
    fn edit(&mut self) -> String {
        let passing = self.random.choice(PASSING).unwrap();
        let (one, other) = (self.name(passing.0), self.name(passing.0));
        let exists = self.s.path(&one).symlink_metadata().is_ok();
        match self.random.usize(..32) {
            0..8 => {
                let file = self.random.choice(FILES).unwrap();
                self.write(file)
            }
            8..18 if exists => {
                std::fs::remove_file(self.s.path(&one)).unwrap();
                format!("remove {one}")
            }
            18..21 if exists && one != other => {
                std::fs::rename(self.s.path(&one), self.s.path(&other)).unwrap();
                format!("rename {one} to {other}")
            }
            8..24 => self.write(passing),
            24 | 25 => {
                self.path.reverse();
                format!("PATH {:?}", self.path)
            }
            26 => {
                self.word = self.random.u32(..3);
                self.write_project("");
                format!("define {}", self.word)
            }
            27 => {
                let target = self.random.choice(["../far/shadowed.h", "../absent"]).unwrap();
                _ = std::fs::remove_file(self.s.path("host/near/shadowed.h"));
                self.s.link("host/near/shadowed.h", target);
                format!("link to {target}")
            }
            28 => {
                self.write_project("mistake(");
                self.build("").exits(1);
                self.write_project("");
                "fail to configure".into()
            }
            29 => {
                self.s.write("src/a/main.c", "mistake");
                self.build("").exits(1);
                self.s.write("src/a/main.c", MAIN);
                "fail to compile".into()
            }
            30 => {
                let edit = self.write(FILES[3]);
                self.build("--incremental").ok();
                edit + ", and build with --incremental"
            }
            _ => {
                self.build("--check a").ok();
                "check".into()
            }
        }
    }
}

#[test]
fn a_default_build_gives_the_same_tree_as_a_clean_one() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    let (count, first_seed, mut hits) =
        (setting("STAGE_TEST_EDITS", 25), setting("STAGE_TEST_SEED", 0), 0);
    for (seed, done) in (first_seed..).zip((0..count).step_by(SERIES as usize)) {
        let (mut edits, mut story) = (Edits::new(seed), Vec::new());
        edits.build("").ok();
        for _ in done..count.min(done + SERIES) {
            story.push(edits.edit());
            let warm = edits.build("").ok();
            hits += u64::from(warm.stderr.contains("a: cached"));
            let clean = edits.build("--clean --cache-dir other --prefix clean");
            clean.env("STAGE_CCACHE_SIZE", "0").ok();
            let difference = edits.s.cmd("diff").words("-r --no-dereference staging clean").run();
            assert!(difference.stdout.is_empty(), "seed {seed}: {story:#?}\n{difference}\n{warm}");
        }
        println!("{} edits, {hits} answered by the store", count.min(done + SERIES));
    }
    assert!(hits > 0, "the store never answered");
}
