//! A repair changes the fault and nothing else, and vouches for nothing that a user has changed.

use crate::support::*;

const JUNK: &str = "-Wl,-rpath,/a/long/build/folder";

fn with_attributes_tool() -> Sandbox {
    let s = Sandbox::healthy();
    s.write("attributes.py", include_str!("attributes.py"));
    s
}

#[test]
fn owners_modes_attributes_hard_links_holes_and_special_files_stay() {
    for command in ["stage fix t", "cd t; stage fix ."] {
        let s = with_attributes_tool();
        s.library("t/lib/liba.so", "char zeros[1 << 20] = {1};", JUNK)
            .program("t/bin/grows", ASKS, "t/lib/libx.so.1")
            .write("t/lib/pkgconfig/a.pc", format!("prefix={}\n", s.path("t").display()))
            .link("t/lib/libx.so", s.path("t/lib/libx.so.1"));
        s.sh("mkdir t/{share,plain}; mkfifo t/share/pipe; ln t/lib/liba.so{,.1}; fallocate -d t/lib/liba.so
              python3 attributes.py give . t t/{lib,share,lib/liba.so,lib/pkgconfig/a.pc}
              chown -h 12:34 t/{share,bin/grows,lib/libx.so,lib/pkgconfig/a.pc}; chmod 2750 t/{share,bin/grows}
              find t -exec touch -hd @1234567890.5 {} +");
        let before = s.sh("python3 attributes.py show t").stdout;
        s.sh(command).stdout_has("5 changes made");
        assert_eq!(s.sh("python3 attributes.py show t").stdout, before);
        s.sh("find t -newermt @1234567891 | sort | xargs")
            .stdout_has("t/bin/grows t/lib/liba.so t/lib/liba.so.1 t/lib/pkgconfig/a.pc\n");
        s.sh("[ t/lib/liba.so -ef t/lib/liba.so.1 ]; [ $(stat -c %b t/lib/liba.so) -lt 200 ]");
    }
}

#[test]
fn a_folder_that_moves_takes_its_attributes_along() {
    let s = with_attributes_tool();
    s.library("t/lib64/own/liby.so", "", "").sh("python3 attributes.py give t/lib64/own");
    s.sh("chown 12:34 t/lib64/own; stage fix t; python3 attributes.py show t/lib/own | head -1")
        .stdout_has("t/lib/own 0o40755 12 34")
        .stdout_has("user.kept");
}

#[test]
fn a_change_that_would_lose_something_is_withheld() {
    for (damage, reason) in [
        (
            "cp t/lib/libx.so{.1.2,}; python3 attributes.py give t/lib/libx.so",
            "lib/libx.so would lose its attribute",
        ),
        (
            "mkdir t/lib64; touch t/lib64/x.a; python3 attributes.py give t/lib64",
            "lib64 would lose its attribute",
        ),
        ("mkdir -p t/libexec/x; ln t/bin/app t/libexec/x", "it is one file with bin/app"),
    ] {
        let s = with_attributes_tool();
        let before = s.sh(&format!("{damage}; python3 attributes.py show t")).stdout;
        s.stage("fix t").run().stdout_has(reason).never_says("run `stage fix`");
        assert_eq!(s.sh("python3 attributes.py show t").stdout, before);
    }
}

#[test]
fn nobody_takes_over_the_file_of_another_user() {
    let s = Sandbox::healthy();
    s.library("t/lib/liba.so", "", JUNK).script_as_user("true").ok();
    s.sh("chown 12 t/lib/liba.so");
    s.script("setpriv --reuid 65534 --regid 65534 --clear-groups own/stage fix t")
        .exits(1)
        .stdout_has("lib/liba.so would lose its owner");
}

#[test]
fn what_cannot_be_read_is_reported_and_the_rest_is_repaired() {
    let s = Sandbox::healthy();
    s.library("t/lib/liba.so", "", JUNK).library("t/lib/libclosed.so", "", JUNK);
    s.write("t/lib/pkgconfig/closed.pc", "prefix=/build\n");
    s.script_as_user("chmod 000 t/lib/libclosed.so t/lib/pkgconfig/closed.pc").ok();
    s.script_as_user("stage fix t --dry-run")
        .ok()
        .stdout_has("cannot be read: lib/libclosed.so, lib/pkgconfig/closed.pc");
    s.script_as_user("stage fix t --format json")
        .exits(1)
        .stdout_has("from /a/long/build/folder")
        .finds(&["error malformed lib/libclosed.so", "error malformed lib/pkgconfig/closed.pc"]);
}

/// `t`, built from a package with `libx.so -> libx.so.1 -> libx.so.1.2`.
fn built_tree() -> Sandbox {
    let s = Sandbox::healthy();
    s.link("t/lib/libx.so", "libx.so.1").sh("mv t files");
    s.write("stack/stack.toml", "").write("stack/x.toml", "[[packages]]\npath = '../files'\n");
    s.stage("build ./stack --prefix t").ok();
    s
}

#[test]
fn a_users_edit_stays_a_finding_after_it_has_been_repaired() {
    for (path, flags, expected) in [
        ("libx.so.1.2", "-Wl,-soname,libx.so.1", &["lib/libx.so.1.2"][..]),
        ("libnew.so", "", &["lib/libnew.so"]),
        ("libnew.so.1.0", "-Wl,-soname,libnew.so.1", &["lib/libnew.so.1", "lib/libnew.so.1.0"]),
    ] {
        let s = built_tree();
        let manifest = s.read("t/share/stage/manifest.json");
        s.library(&format!("t/lib/{path}"), ANSWER, &format!("{JUNK} {flags}"));
        let expected = Vec::from_iter(expected.iter().map(|path| format!("error manifest {path}")));
        s.stage("fix t --format json")
            .exits(1)
            .stdout_has("from /a/long/build/folder")
            .finds(&Vec::from_iter(expected.iter().map(String::as_str)));
        assert_eq!(s.read("t/share/stage/manifest.json"), manifest);
    }
}

#[test]
fn a_lost_soname_link_is_one_finding_and_comes_back_as_it_was_built() {
    let s = built_tree();
    let before = s.snapshot("t");
    s.sh("rm t/lib/libx.so.1");
    s.verify("t").finds(&["error soname-link lib/libx.so.1.2"]).stdout_has("run `stage fix`");
    s.stage("fix t").ok();
    assert_eq!(s.snapshot("t"), before);
}
