//! What it costs a suite that passes that its compiles at run time are recorded.

use crate::race::{Side, Target, Track};

/// The smallest kernels, for which the recording weighs most.
const PROGRAM: &str = r#"
#include <stdio.h>
int hiprtcCreateProgram(void **, const char *, const char *, int, void *, void *);
int hiprtcCompileProgram(void *, int, const char **);
int main(void) {
    const char *option = "--gpu-architecture=gfx90a";
    for (int number = 0; number < 3; number++) {
        char source[99];
        void *program;
        sprintf(source, "__global__ void one(int *to) { *to = %d; }", number);
        if (hiprtcCreateProgram(&program, source, "one.hip", 0, 0, 0)) return 1;
        if (hiprtcCompileProgram(program, 1, &option)) return 1;
    }
}"#;

pub fn run(track: &Track) {
    track.write("compiles.c", PROGRAM);
    track.shell("cc compiles.c -o compiles staging/lib/libhiprtc.so -Wl,--allow-shlib-undefined");
    let suite = |folder: &str, unset: &str| {
        let test = |index| format!("add_test(t{index} env -u {unset} ../compiles)\n");
        let tests: String = (0..10).map(test).collect();
        track.write(&format!("{folder}/CTestTestfile.cmake"), &tests);
        Side::words(&format!("stage test staging {folder}"))
    };
    track.race(
        "`stage test`, 30 hiprtc compiles, recorded",
        7,
        suite("recorded", "NOTHING"),
        "not recorded",
        suite("unrecorded", "STAGE_COMPILES"),
        Target::Ratio(1.05),
    );
}
