//! After each of a series of random edits, a used build folder gives the same bytes as an empty one.
//!
//! `STAGE_TEST_EDITS=2000` makes the sample a full run, and `STAGE_TEST_SEED` gives another series.

use super::fixtures::QUICK_C;
use crate::support::*;

/// A new store every so often keeps a failure quick to reproduce.
const SERIES: u64 = 50;

/// Few of its dependencies are declared.
const PROJECT: &str = r#"
set(CMAKE_SKIP_RPATH ON)
file(STRINGS api.h api REGEX "API")
configure_file(config.h.in config.h)
file(COPY notes DESTINATION made)
if(EXISTS ${CMAKE_SOURCE_DIR}/optional/flag)
  file(WRITE ${CMAKE_BINARY_DIR}/made/flag "")
endif()
file(GLOB headers RELATIVE ${CMAKE_SOURCE_DIR}/public public/*.h)
foreach(name ${headers})
  add_custom_command(OUTPUT made/${name} COMMAND cp ${CMAKE_SOURCE_DIR}/public/${name} made/${name} DEPENDS public/${name})
  list(APPEND copies made/${name})
endforeach()
add_custom_command(OUTPUT generated.h COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh ${CMAKE_SOURCE_DIR} DEPENDS spec)
add_custom_command(OUTPUT ${CMAKE_SOURCE_DIR}/in-source.h COMMAND cp ${CMAKE_SOURCE_DIR}/in-source.spec ${CMAKE_SOURCE_DIR}/in-source.h)
file(GLOB sources code/*.c)
add_executable(app main.c generated.h in-source.h ${sources} ${copies})
target_compile_definitions(app PRIVATE WORD=0${WORD})
target_include_directories(app PRIVATE near far ${CMAKE_BINARY_DIR} ${ROCM_PATH}/include)
target_link_directories(app PRIVATE ${ROCM_PATH}/lib)
target_link_libraries(app dep -nostdlib -static)
add_custom_command(TARGET app POST_BUILD COMMAND sh -c "cat ${CMAKE_SOURCE_DIR}/log >> made/log" VERBATIM)
include(ExternalProject)
ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub BINARY_DIR sub BUILD_ALWAYS "${ALWAYS}" INSTALL_COMMAND "" CMAKE_ARGS ${SUB})
install(TARGETS app)
install(DIRECTORY ${CMAKE_BINARY_DIR}/made ${CMAKE_BINARY_DIR}/sub/out DESTINATION share)
enable_testing()
add_test(spoils sh -c "touch made/litter && echo spoilt >> sub/out/file")
"#;

const GENERATE: &str = r##"echo "#define GENERATED $(cat $1/spec)$(cat $1/undeclared)$(ls $1/notes | wc -l)" > new.h
cmp -s new.h generated.h || cp new.h generated.h
rm new.h; touch made/side$(cat $1/spec)"##;

const MAIN: &str = "#include <config.h>\n#include <generated.h>\n#include <shadowed.h>\n#include <dep.h>\n#include \"in-source.h\"
extern char linked;\nlong values[] = {API, WORD, GENERATED, SHADOWED, DEP, IN_SOURCE, (long)&linked};\nvoid _start(void) {}\n";

const SUB: &str = "cmake_minimum_required(VERSION 3.20)\nproject(sub NONE)\nfile(WRITE ${CMAKE_BINARY_DIR}/out/word \"${WORD}\")
add_custom_command(OUTPUT out/file COMMAND cat ${CMAKE_SOURCE_DIR}/file ${CMAKE_SOURCE_DIR}/undeclared > out/file DEPENDS file)
add_custom_target(t ALL DEPENDS out/file)\n";

/// Files that always exist. `#` stands for a number.
const FILES: [(&str, &str); 12] = [
    ("a/api.h", "%define API #"),
    ("a/config.h.in", "@api@\n/* # */"),
    ("a/spec", "#"),
    ("a/undeclared", "#"),
    ("a/log", "#"),
    ("a/in-source.spec", "%define IN_SOURCE #"),
    ("a/far/shadowed.h", "%define SHADOWED #"),
    ("a/notes/first", "#"),
    ("a/sub/file", "#"),
    ("a/sub/undeclared", "#"),
    ("dep/include/dep.h", "%define DEP #"),
    // The linker takes a script in place of an archive.
    ("dep/lib/libdep.a", "linked = #;"),
];

/// Files that come, go and are renamed. `?` stands for one of a few names.
const PASSING: [(&str, &str); 8] = [
    ("a/near/shadowed.h", "%define SHADOWED 1#"),
    ("a/optional/flag", "#"),
    ("a/public/?.h", "#"),
    ("a/notes/?", "#"),
    ("a/code/?.c", "__attribute__((used)) static int value = #;"),
    ("a/in-source.h", "%define IN_SOURCE 1#"),
    ("a/unread/?", "#"),
    ("dep/include/generated.h", "%error hidden #"),
];

struct Edits {
    s: Sandbox,
    random: fastrand::Rng,
    defines: [String; 3],
}

impl Edits {
    fn new(seed: u64) -> Self {
        let mut this = Self {
            s: Sandbox::new(),
            random: fastrand::Rng::with_seed(seed),
            defines: Default::default(),
        };
        FILES.into_iter().for_each(|file| _ = this.write(file));
        this.write_project("");
        this.s
            .write("src/a/generate.sh", GENERATE)
            .write("src/a/main.c", MAIN)
            .write("src/a/sub/CMakeLists.txt", SUB);
        this.s.folder_component("dep", "");
        this
    }

    fn name(&mut self, path: &str) -> String {
        format!("src/{}", path.replace('?', self.random.choice(["x", "y"]).unwrap()))
    }

    fn write(&mut self, (path, text): (&str, &str)) -> String {
        let (path, number) = (self.name(path), self.random.u32(1..100).to_string());
        _ = std::fs::remove_file(self.s.path(&path));
        self.s.write(&path, text.replace('#', &number).replace('%', "#") + "\n");
        format!("write {path}")
    }

    fn write_project(&self, more: &str) {
        let recipe = format!("needs = ['dep']\n[cmake.defines]\n{}", self.defines.join("\n"));
        self.s.project("a", &recipe, &format!("{QUICK_C}{PROJECT}{more}"));
    }

    /// Makes one edit, and says what it was.
    fn edit(&mut self) -> String {
        let (number, passing) = (self.random.u32(1..100), self.random.choice(PASSING).unwrap());
        let (one, other) = (self.name(passing.0), self.name(passing.0));
        let exists = self.s.path(&one).symlink_metadata().is_ok();
        match self.random.usize(..20) {
            0..7 => {
                let file = self.random.choice(FILES).unwrap();
                self.write(file)
            }
            7..10 if exists => {
                std::fs::remove_file(self.s.path(&one)).unwrap();
                format!("remove {one}")
            }
            10 if exists && one != other => {
                std::fs::rename(self.s.path(&one), self.s.path(&other)).unwrap();
                format!("rename {one} to {other}")
            }
            7..12 => self.write(passing),
            12..15 => {
                let index = self.random.usize(..3);
                let define = [
                    format!("WORD = {}", number % 8),
                    "ALWAYS = true".into(),
                    format!("SUB = '-DWORD={number}'"),
                ];
                self.defines[index] = if self.defines[index].is_empty() {
                    define[index].clone()
                } else {
                    String::new()
                };
                self.write_project("");
                format!("defines {:?}", self.defines)
            }
            15 => {
                self.s.write(
                    "src/a/sub/CMakeLists.txt",
                    format!("{SUB}file(WRITE ${{CMAKE_BINARY_DIR}}/out/{number} \"\")"),
                );
                "edit the sub-build".into()
            }
            16 => {
                let target = self.random.choice(["../far/shadowed.h", "../absent"]).unwrap();
                _ = std::fs::remove_file(self.s.path("src/a/near/shadowed.h"));
                self.s.link("src/a/near/shadowed.h", target);
                format!("link to {target}")
            }
            17 => {
                self.write_project("mistake(");
                self.s.build("").exits(1);
                self.write_project(&format!("# {number}"));
                "fail to configure".into()
            }
            18 => {
                self.s.write("src/a/main.c", "mistake").build("").exits(1);
                self.s.write("src/a/main.c", format!("{MAIN}int more = {number};"));
                "fail to compile".into()
            }
            _ => {
                self.s.build("--check a").ok();
                self.s.write("src/a/unread/checked", number.to_string());
                "check".into()
            }
        }
    }
}

#[test]
fn a_used_folder_gives_the_same_tree_as_an_empty_one() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    let (count, first_seed, mut emptied) =
        (setting("STAGE_TEST_EDITS", 10), setting("STAGE_TEST_SEED", 0), 0);
    for (seed, done) in (first_seed..).zip((0..count).step_by(SERIES as usize)) {
        let (mut edits, mut story) = (Edits::new(seed), Vec::new());
        edits.s.build("").ok();
        for _ in done..count.min(done + SERIES) {
            story.push(edits.edit());
            let s = &edits.s;
            let warm = s.build("").run();
            emptied += u64::from(warm.stderr.contains("starting from an empty"));
            // The memo of the host's hashes is all that this store keeps.
            for area in ["builds", "installed"] {
                _ = std::fs::remove_dir_all(s.path("fresh/v1").join(area));
            }
            s.build("--cache-dir fresh --prefix clean").ok();
            let difference = s.cmd("diff").words("-r --no-dereference staging clean").run().stdout;
            assert!(
                warm.json()["published"] == true && difference.is_empty(),
                "seed {seed}: {story:#?}\n{difference}\n{warm}"
            );
        }
        println!("{} edits, {emptied} from an empty folder", count.min(done + SERIES));
    }
    assert!(2 * emptied < count, "the folder was emptied {emptied} times");
}
