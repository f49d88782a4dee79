//! Real rocr-runtime, built by `stage` and by the same commands typed by hand.
//!
//! The rest of `source-6.4` is built first, into a store that is kept between runs. The hand's
//! side works on copies of stage's build folders, mounted at the same paths.

use std::path::Path;

use serde_json::Value;

use crate::race::{self, Track};

const STORE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/source-store");
const EDITS: usize = 5;

/// A component's folder in the store, and the script that `stage plan` gives for it.
struct Planned {
    folder: String,
    script: String,
}

fn stage(command: &str, flags: &str) -> String {
    format!("stage {command} source-6.4 --cache-dir '{STORE}' {flags}")
}

fn plan(track: &Track, component: &str, flags: &str) -> Planned {
    let text = track.shell(&stage("plan --format json", flags));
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

/// Wall and CPU seconds, with the CPU time of every process that it starts.
fn time(track: &Track, script: &str) -> (f64, f64) {
    track.write("timed.sh", script);
    let text =
        track.shell("sync; /usr/bin/time -o times -f '%e %U %S' bash -e timed.sh >&2; cat times");
    let seconds: Vec<f64> = text.split_whitespace().flat_map(str::parse).collect();
    (seconds[0], seconds[1] + seconds[2])
}

pub fn run(track: &Track) {
    track.shell(&stage("build", "--prefix source-tree"));
    let rocr = plan(track, "rocr-runtime", "");
    // After a cached build the store may have no build folder, so take the source from a new one.
    let cold_flags =
        format!("--only rocr-runtime -D rocr-runtime:BENCHMARK={}", std::process::id());
    track.shell(&format!("rm -rf '{}'", rocr.folder));
    let (_, ours) = time(track, &stage("build --prefix rocr-tree", &cold_flags));

    track.write("cold.sh", &plan(track, "rocr-runtime", &cold_flags).script);
    track.shell(&format!(
        "cp -a '{}' hand-rocr; cp -r hand-rocr/source/rocr-runtime rocr
        find hand-rocr/build -mindepth 1 -maxdepth 1 -not -name .needs -exec rm -rf {{}} +",
        rocr.folder
    ));
    let in_rocr = format!("bwrap --dev-bind / / --bind hand-rocr '{}'", rocr.folder);
    let (_, peer) = time(track, &format!("{in_rocr} bash -e cold.sh"));
    println!(
        "| Cold rocr-runtime, CPU time | {ours:.1} s | the same commands by hand | {peer:.1} s | {:.2} | ratio 1.03 or less | {} |",
        ours / peer,
        race::verdict(ours <= peer * 1.03)
    );
    edits(track, &rocr, &in_rocr);
}

fn edits(track: &Track, rocr: &Planned, in_rocr: &str) {
    let edit = |turn: usize| {
        let line = format!("const char edit_{turn}[] = \"{}\";", std::process::id());
        track.shell(&format!(
            "echo '{line}' | tee -a rocr/libhsakmt/src/version.c hand-rocr/source/rocr-runtime/libhsakmt/src/version.c"
        ));
    };
    let build = stage("build --prefix source-tree", "--source rocr-runtime=rocr");
    edit(0);
    track.shell(&build);
    let clr = plan(track, "clr", "").folder;
    // By hand, rocr-runtime installs into the prefix that clr builds against.
    track.shell(&format!(
        "cp -a '{clr}' hand-clr; mkdir -p installed/proc; ln -s '{clr}/build/.needs' installed/proc/stage"
    ));
    let by_hand = format!(
        "DESTDIR=$PWD/installed {in_rocr} --bind hand-clr '{clr}' \
            sh -c 'ninja -C \"$0\"/build install && ninja -C \"$1\"/build install' '{}' '{clr}'",
        rocr.folder
    );
    // The first install changes clr's inputs, which is no part of an edit.
    track.shell(&by_hand);
    track.shell(&format!("{by_hand}; touch began"));
    let turn = |turn: usize| {
        edit(turn);
        [time(track, &build).0, time(track, &by_hand).0]
    };
    let times: Vec<[f64; 2]> = (1..=EDITS).map(turn).collect();
    let [ours, peer] = [0, 1].map(|side| {
        let mut own: Vec<f64> = times.iter().map(|pair| pair[side]).collect();
        own.sort_by(f64::total_cmp);
        own[EDITS / 2]
    });
    println!(
        "| One line of rocr-runtime to a verified tree | {ours:.2} s | `ninja install` there and in clr | {peer:.2} s | {:.2} | adds under 3 s | {} |",
        ours / peer,
        race::verdict(ours - peer < 3.0)
    );
    let compiled = track.shell(&format!("find '{clr}/build' -name '*.cpp.o' -newer began"));
    let count = compiled.lines().count();
    println!(
        "| Files of clr compiled for it | {count} | | | | none | {} |",
        race::verdict(count == 0)
    );
}
