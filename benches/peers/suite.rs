//! What `stage test` adds to CTest.

use crate::race::{Side, Target, Track};

const TESTS: usize = 3000;

pub fn run(track: &Track) {
    // CMake gives every test a property, and CTest's time for those grows with the suite.
    let test = |index| {
        format!(
            "add_test(t{index} /bin/true)\nset_tests_properties(t{index} PROPERTIES LABELS a)\n"
        )
    };
    track.write("empty/CTestTestfile.cmake", &(0..TESTS).map(test).collect::<String>());
    track.race(
        "`stage test`, 3,000 empty tests",
        3,
        Side::words("stage test staging empty"),
        "`ctest`",
        Side::words("ctest --test-dir empty").after("rm -rf empty/Testing"),
        Target::Ratio(2.0),
    );
}
