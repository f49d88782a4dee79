//! What watching a build costs, and how quickly an edit reaches a tree.
//!
//! With `STAGE_BENCH_ROCR` set to a checkout of rocr-runtime 6.4, real ROCm is measured too. That
//! takes about half an hour on two cores.

use crate::race::{Side, Target, Track, verdict};

pub fn run(track: &Track) {
    track.shell("cp -r /usr/src/googletest watched-source");
    track.write("watched/gtest.toml", "source.path = '../watched-source'\ncmake.defines = { BUILD_SHARED_LIBS = true, BUILD_GMOCK = false }");
    let build = "stage build watched --prefix watched-tree";
    cpu_time(track, "googletest", 2, &format!("{build} --clean"));
    let peer = Side::words("stage verify watched-tree");
    track.race(
        "Nothing to do, with a CMake component",
        21,
        Side::words(build),
        "`stage verify`",
        peer,
        Target::Seconds(0.1),
    );

    let Ok(checkout) = std::env::var("STAGE_BENCH_ROCR") else { return };
    track.shell(&format!("cp -r '{checkout}' rocr"));
    let build = "stage build source-6.4 --source rocr-runtime=rocr --prefix rocm";
    track.shell(build);
    // A new comment changes the key, and no record of the folder makes it a cold build.
    let cold = "rm -rf store/v1/builds/rocr-runtime-*; date +'# %N' >> rocr/CMakeLists.txt";
    cpu_time(track, "rocr-runtime", 1, &format!("{cold}; {build}"));

    const EDIT: &str =
        "date +'int edit%N;' >> rocr/runtime/hsa-runtime/core/runtime/amd_topology.cpp";
    // The same commands in a copy of the store, since `stage` would undo what is done in its own.
    track.shell("cp -a store by-hand");
    let by_hand = Side::shell(
        "bwrap --dev-bind / / --bind by-hand \"$PWD/store\" sh -ec '
        cd store/v1/builds; export DESTDIR=$PWD/installed
        date +\"int edit%N;\" >> $(echo rocr-*/source/*/runtime/hsa-runtime/core/runtime/amd_topology.cpp)
        ninja -C rocr-*/build install
        cp -a installed/proc/stage/lib/libhsa-runtime64.so.* --remove-destination clr-*/build/.needs/lib
        ninja -C clr-*/build install'",
    );
    let ours = Side::words(build).after(EDIT);
    track.race(
        "One-line edit in rocr-runtime",
        3,
        ours,
        "`ninja install` there and in clr",
        by_hand,
        Target::SecondsMore(3.0),
    );
}

/// The least CPU time of `turns` runs of `script`, with the watch and without.
fn cpu_time(track: &Track, name: &str, turns: usize, script: &str) {
    let turn = |setting: &str| {
        track.write("timed.sh", script);
        let times = track.shell(&format!("STAGE_BUILD_WATCH={setting} /usr/bin/time -o times -f '%U %S' sh -e timed.sh > /dev/null; cat times"));
        times.split_whitespace().map(|time| time.parse::<f64>().expect("seconds")).sum::<f64>()
    };
    let least = |[a, b]: [f64; 2], [c, d]: [f64; 2]| [a.min(c), b.min(d)];
    let [off, on] = (0..turns).map(|_| [turn("off"), turn("on")]).fold([f64::MAX; 2], least);
    println!(
        "| Cold build of {name}, CPU time | {on:.1} s | with the watch off | {off:.1} s | {:.3} | ratio 1.03 or less | {} |",
        on / off,
        verdict(on <= 1.03 * off)
    );
}
