//! `stage diff` beside `diff -rq`, on the default stack before and after a change to one component,
//! and beside itself on a tenth of the libraries.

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
    growth(track);
}

/// Each of N libraries loses the symbol that its one user needs.
fn growth(track: &Track) {
    track.shell(
        r#"library() { echo "$2" | cc -w -s -shared -fPIC -Wl,-z,noseparate-code -xc - -xnone -o "$1" "${@:3}"; }
        library diff-old.so 'int f() {}' -Wl,-soname,libbase00000.so
        library diff-new.so 'int g() {}' -Wl,-soname,libbase00000.so
        library diff-user.so 'int h() { f(); }' ./diff-old.so '-Wl,-soname,libuser00000.so,-rpath,$ORIGIN'
        python3 -c '
import itertools, pathlib
for side, count in itertools.product(["old", "new"], [200, 2000]):
    folder = pathlib.Path(f"diff-{side}-{count}/lib")
    folder.mkdir(parents=True)
    for index, (name, source) in itertools.product(range(count), [("base", side), ("user", "user")]):
        elf = pathlib.Path(f"diff-{source}.so").read_bytes()
        (folder / f"lib{name}{index:05}.so").write_bytes(elf.replace(b"00000.so", b"%05d.so" % index))'"#,
    );
    let side =
        |count| Side::words(&format!("stage diff diff-old-{count} diff-new-{count}")).or_exit(1);
    let name = "`diff`, 2,000 libraries that each lose a symbol";
    track.race(name, 15, side(2000), "the same with 200", side(200), Target::Ratio(12.0));
}
