//! Real rocr-runtime, built by `stage` and by the same commands typed by hand.
//!
//! The rest of `source-6.4` is built first, into a store that is kept between runs.

use std::path::Path;

use serde_json::Value;

use crate::race::{self, Side, Target, Track};

pub const STORE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/source-store");
const EDIT: &str = "date +'const char edit%N[1];' >>";
const EDITED: &str = "libhsakmt/src/version.c";

/// A component's folder in the store, and the script that `stage plan` gives for it.
struct Planned {
    folder: String,
    script: String,
}

fn stage(command: &str, store: &str, flags: &str) -> String {
    format!("stage {command} source-6.4 --cache-dir '{store}' {flags}")
}

fn plan(track: &Track, store: &str, component: &str) -> Planned {
    let text = track.shell(&stage("plan", store, "--format json -j 1"));
    let plan: Value = serde_json::from_str(&text).expect("a plan");
    let mut all = plan["components"].as_array().into_iter().flatten();
    let own = all.find(|one| one["name"] == component).expect("the component is in the stack");
    let words = own["commands"][0].as_array().into_iter().flatten().filter_map(Value::as_str);
    let build = words.skip_while(|word| *word != "-B").nth(1).expect("configure names its folder");
    Planned {
        folder: Path::new(build).parent().expect("it is in a folder").display().to_string(),
        script: own["script"].as_str().expect("a project has a script").into(),
    }
}

pub fn cold(track: &Track) {
    track.shell(&stage("build", STORE, "--prefix source-tree"));
    let [default, uncached, by_hand] = [1, 2, 3].map(|side| format!("{STORE}-{side}"));
    for store in [&default, &uncached, &by_hand] {
        track.shell(&format!(
            "rm -rf '{store}'; cp -al '{STORE}' '{store}'
            rm -rf '{store}'/v1/{{builds,ccache}}/* '{store}'/v1/installed/*rocr-runtime*"
        ));
        // The links have changed the store's stamps, which is no part of a build.
        track.shell(&stage("build", store, "--only device-libs --prefix needs-tree"));
    }
    // The shell lays out the source and the needs. What it configures is removed.
    let hand = plan(track, &by_hand, "rocr-runtime");
    track.shell(&stage("shell", &by_hand, "rocr-runtime -- true"));
    track.shell(&format!(
        "find '{}/build' -mindepth 1 -maxdepth 1 -not -name .needs -exec rm -rf {{}} +; sync",
        hand.folder
    ));
    let build = |store: &str, prefix: &str| {
        let build = stage("build", store, &format!("--only rocr-runtime -j 1 --prefix {prefix}"));
        format!("{build} 2> {prefix}.log; grep 'rocr-runtime: built' {prefix}.log")
    };
    let [ours, without_ccache, peer] = track.cpu_times([
        &build(&default, "default-rocr"),
        &format!("STAGE_CCACHE_SIZE=0 {}", build(&uncached, "uncached-rocr")),
        &hand.script,
    ]);
    let (name, by_hand) = ("Cold rocr-runtime, CPU time", "the same commands by hand");
    race::print_row(name, ours, by_hand, peer, Target::Ratio(1.25));
    race::print_row("The same with no ccache", without_ccache, by_hand, peer, Target::Ratio(1.03));
    track.shell(&format!("rm -rf '{STORE}'-?"));
}

/// A default build after an edit, beside the same build with no cached object.
pub fn edit(track: &Track) {
    track.shell(&stage("build", STORE, "--prefix source-tree"));
    track.shell(&format!(
        "stage init mine --from source-6.4 --checkout rocr-runtime --cache-dir '{STORE}'"
    ));
    let cpu_time = |setting: &str| {
        let build = stage("build", STORE, "--prefix source-tree").replace("source-6.4", "mine");
        let edit = format!("{EDIT} mine/rocr-runtime/{EDITED}");
        track.cpu_times([&format!("{edit}; {setting} {build} 2> log; grep 'clr: built' log")])[0]
    };
    // The store may have its results from a run whose objects are gone.
    cpu_time("");
    let (ours, cold) = (cpu_time(""), cpu_time("STAGE_CCACHE_SIZE=0"));
    let peer = "rocr-runtime and clr with no ccache";
    race::print_row("One line of rocr-runtime, CPU time", ours, peer, cold, Target::Ratio(0.3));
    let (build, verify) =
        (stage("build", STORE, "--prefix source-tree"), "stage verify source-tree");
    let [build, verify] = [&build.replace('\'', ""), verify].map(Side::words);
    track.race(
        "Nothing to do in `source-6.4`",
        21,
        build,
        "`stage verify`",
        verify,
        Target::Seconds(0.1),
    );
}

/// The hand's side works on copies of stage's build folders, mounted at the same paths.
pub fn incremental(track: &Track) {
    track.shell(&stage("build", STORE, "--prefix source-tree"));
    let [rocr, clr] = ["rocr-runtime", "clr"].map(|name| plan(track, STORE, name).folder);
    let build =
        stage("build", STORE, "--incremental --source rocr-runtime=rocr --prefix source-tree");
    track.shell(&stage("shell", STORE, "rocr-runtime -- true"));
    // By hand, rocr-runtime installs into the prefix that clr builds against.
    track.shell(&format!(
        "cp -r '{rocr}/source/rocr-runtime' rocr; {EDIT} rocr/{EDITED}; {build}
        cp -a '{rocr}' hand-rocr; cp -a '{clr}' hand-clr
        mkdir -p installed/proc; ln -s '{clr}/build/.needs' installed/proc/stage; touch began"
    ));
    let by_hand = format!(
        "export DESTDIR=$PWD/installed
        bwrap --dev-bind / / --bind hand-rocr '{rocr}' --bind hand-clr '{clr}' sh -ec '
            ninja -C \"$0\"/build install; DESTDIR=$PWD/installed-clr ninja -C \"$1\"/build install
        ' '{rocr}' '{clr}'"
    );
    track.race(
        "One line of rocr-runtime to a verified tree, `--incremental`",
        7,
        Side::shell(&build).after(&format!("{EDIT} rocr/{EDITED}")),
        "`ninja install` there and in clr",
        Side::shell(&by_hand).after(&format!("{EDIT} hand-rocr/source/rocr-runtime/{EDITED}")),
        Target::SecondsMore(3.0),
    );
    let compiled = track.shell(&format!("find '{clr}/build' -name '*.o' -newer began"));
    let count = compiled.lines().count();
    println!(
        "| Files of clr compiled for it | {count} | | | | none | {} |",
        race::verdict(count == 0)
    );
}
