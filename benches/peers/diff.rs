//! `stage diff` beside `diff -rq`, on the default stack before and after a change to one component.

use crate::race::{Side, Target, Track};

pub fn run(track: &Track) {
    track.write("diff-before/stack.toml", "extends = 'rocm-6.3'");
    track.write("diff-before/rocr-runtime.toml", "packages = [{ path = '../diff-rocr' }]");
    // The runtime's files become a local package, so that the library can change.
    track.shell(
        r#"python3 -c '
import json, os, shutil
for entry in json.load(open("staging/share/stage/manifest.json"))["files"]:
    if entry.get("component") == "rocr-runtime" and entry["type"] != "folder":
        os.makedirs(os.path.dirname("diff-rocr/" + entry["path"]), exist_ok=True)
        shutil.copy("staging/" + entry["path"], "diff-rocr/" + entry["path"], follow_symlinks=False)'
        stage build ./diff-before --prefix diff-old
        stage build ./diff-before --prefix diff-same
        echo >> "$(realpath diff-rocr/lib/libhsa-runtime64.so.1)"
        stage build ./diff-before --prefix diff-new"#,
    );
    for (name, other) in
        [("`diff`, one component changed", "diff-new"), ("`diff`, nothing changed", "diff-same")]
    {
        let side = |command: &str| Side::words(&format!("{command} diff-old {other}")).or_exit(1);
        let peer = side("diff -rq --no-dereference");
        track.race(name, 15, side("stage diff"), "`diff -rq`", peer, Target::Ratio(1.0));
    }
}
