//! `stage bisect` putting another version of one component of `source-6.4` in place.

use crate::race::{self, Target, Track};
use crate::source::STORE;

const TURNS: usize = 5;
/// Gives each file of a component one more byte, in a tree of hard links.
const CHANGE: &str = r#"
import json, os, sys
os.chdir("changed")
for entry in json.load(open("share/stage/manifest.json"))["files"]:
    if entry.get("component") == sys.argv[1] and entry["type"] == "file":
        with open("new", "wb") as new:
            new.write(open(entry["path"], "rb").read() + b"\n")
        os.chmod("new", os.stat(entry["path"]).st_mode)
        os.replace("new", entry["path"])
"#;

pub fn run(track: &Track) {
    track.shell(&format!("stage build source-6.4 --cache-dir '{STORE}' --prefix source-tree"));
    track.write("change.py", CHANGE);
    // LLVM is most of the tree.
    for component in ["rocr-runtime", "llvm"] {
        track.shell(&format!(
            "rm -rf changed; cp -al source-tree changed; python3 change.py {component}"
        ));
        // The command runs twice: it passes with the good tree, and after the swap it fails.
        let swap = median(
            track,
            "stage bisect source-tree changed -- sh -c 'date +%s.%N >> times; mkdir once' >&2",
        );
        let copy = median(track, "date +%s.%N > times; cp -a changed once; date +%s.%N >> times");
        let name = format!("`bisect`, from one run to the next with another {component}");
        race::print_row(&name, swap, "`cp -a` of the tree", copy, Target::Seconds(2.0));
    }
}

/// Of the seconds between the two times that `script` notes.
fn median(track: &Track, script: &str) -> f64 {
    let turn = |_| {
        let noted = track.shell(&format!("rm -rf times once; sync; {script}; cat times"));
        let times = Vec::from_iter(noted.lines().map(|time| time.parse::<f64>().expect("seconds")));
        times[1] - times[0]
    };
    let mut all = Vec::from_iter((0..TURNS).map(turn));
    all.sort_by(f64::total_cmp);
    all[TURNS / 2]
}
