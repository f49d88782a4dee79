//! What `stage test` adds to CTest, and what it gains from several GPUs.

use crate::race::{Side, Target, Track};

fn write_suite(track: &Track, folder: &str, count: usize, command: &str) {
    // CMake gives every test a property, and CTest's time for those grows with the suite.
    let test = |index| {
        format!(
            "add_test(t{index} {command})\nset_tests_properties(t{index} PROPERTIES LABELS a)\n"
        )
    };
    track
        .write(&format!("{folder}/CTestTestfile.cmake"), &(0..count).map(test).collect::<String>());
}

pub fn run(track: &Track) {
    write_suite(track, "empty", 3000, "/bin/true");
    write_suite(track, "many", 30_000, "/bin/true");
    write_suite(track, "waiting", 24, "sleep 1");
    let test = |words: &str| Side::words(&format!("stage test staging {words}"));
    track.race(
        "`stage test`, 3,000 empty tests",
        3,
        test("empty"),
        "`ctest`",
        Side::words("ctest --test-dir empty").after("rm -rf empty/Testing"),
        Target::Ratio(1.5),
    );
    track.race(
        "`stage test`, 30,000 empty tests",
        3,
        test("many"),
        "3,000",
        test("empty"),
        Target::Ratio(11.0),
    );
    track.race(
        "`stage test`, 24 tests that wait, on four virtual GPUs",
        1,
        test("waiting --virtual-gpu gfx90a,gfx90a,gfx90a,gfx90a"),
        "on one",
        test("waiting --virtual-gpu gfx90a"),
        Target::Ratio(0.3),
    );
}
