//! Nothing in a tree can hang or crash the inspector.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn fifos_sockets_loops_and_names_that_are_not_utf8() {
    let s = Sandbox::healthy();
    s.sh("mkdir -p t/share/stage t/lib/pkgconfig; mkfifo t/lib/libfifo.so.1 t/lib/pkgconfig/x.pc fifo");
    let _socket = std::os::unix::net::UnixListener::bind(s.path("t/lib/libsocket.so")).unwrap();
    std::fs::copy(s.path("t/bin/app"), s.path(OsStr::from_bytes(b"t/bin/caf\xe9"))).unwrap();
    s.link("t/lib/up", "..").verify("t").finds(&[]);
    s.stage("fix t").ok();
    for words in [
        "resolve fifo",
        "verify fifo",
        "verify t --config fifo",
        "verify t --host fifo",
        "resolve t/lib/libsocket.so",
    ] {
        s.stage(words).exits(2);
    }
    s.sh("mkfifo t/share/stage/manifest.json; ln -s a t/b; ln -s b t/a");
    s.verify("t").finds(&["error symlink a", "error manifest share/stage/manifest.json"]);
}

#[test]
fn what_cannot_be_read_is_reported() {
    let s = Sandbox::healthy();
    s.write("t/share/secret/file", "");
    let ran =
        s.script_as_user("chmod 0 t/bin/app t/share/secret; stage verify t --format json").exits(1);
    ran.finds(&["error malformed bin/app", "error malformed share/secret"]);
    let table = s.script_as_user("stage targets t --format json").ok().json();
    let unread: Vec<_> =
        table["not_checked"].as_array().unwrap().iter().map(|one| &one["path"]).collect();
    assert_eq!(unread, ["bin/app", "share/secret"]);
    s.sh("chmod 755 t/share/secret");
}

#[test]
fn a_file_that_shrinks_while_it_is_read() {
    let s = Sandbox::healthy();
    let (whole, is_done) =
        (std::fs::read(s.path("t/lib/libx.so.1.2")).unwrap(), AtomicBool::new(false));
    let codes: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            while !is_done.load(Ordering::Relaxed) {
                s.write("t/lib/libx.so.1.2", &whole);
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..200)));
                s.write("t/lib/libx.so.1.2", &whole[..random.usize(..whole.len())]);
            }
        });
        let codes = (0..40).map(|_| s.stage("verify t").run().code).collect();
        is_done.store(true, Ordering::Relaxed);
        codes
    });
    assert!(codes.iter().all(|code| matches!(code, Some(0 | 1))), "{codes:?}");
}

#[test]
fn seeded_damage_to_real_files_is_survived() {
    let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(7));
    for (index, linker) in LINKERS.iter().enumerate() {
        s.library(
            "whole.so",
            &opens("x"),
            &format!("{linker} -z noseparate-code -z execstack -Wl,-rpath,/some/long/folder"),
        );
        let whole = std::fs::read(s.path("whole.so")).unwrap();
        for copy in 0..300 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..12) {
                bytes[random.usize(4..whole.len())] =
                    [0, 0xff, 0x80, random.u8(..)][random.usize(..4)];
            }
            s.write(format!("t/lib/{index}-{copy}/whole.so"), bytes);
        }
    }
    s.verify("t").stdout_has("\"malformed\"");
    s.stage("fix t --dry-run").ok();
}

#[test]
fn nesting_and_size_past_the_limits_are_refused() {
    let s = Sandbox::healthy();
    s.sh("truncate -s 5G huge.toml");
    s.stage("verify t --config huge.toml").exits(2).stderr_has("huge.toml").stderr_has("limit");
    s.write("deep.toml", format!("gpu = {}", "[".repeat(100_000)))
        .stage("verify t --config deep.toml")
        .exits(2)
        .stderr_has("deep.toml");
    s.write(format!("t/{}file", "d/".repeat(300)), "")
        .stage("verify t")
        .exits(2)
        .stderr_has("256 nested folders");
}

#[test]
fn what_cannot_be_read_is_named_whichever_rules_run() {
    let s = Sandbox::new();
    s.library("t/lib/liba.so", "", "").library("t/closed/libb.so", "", "");
    s.script_as_user("chmod 000 t/closed").ok();
    for command in [
        "verify t --select runpath",
        "fix t --dry-run",
        "fix t --select runpath",
        "doctor t",
        "smoke t",
    ] {
        let ran = s.script_as_user(&format!("stage {command}")).run();
        ran.stdout_has("warning[nothing-checked]: not checked, for it cannot be read: closed\n");
    }
    s.script_as_user("stage verify t")
        .exits(1)
        .stdout_has("closed cannot be read: permission denied");
    s.script_as_user("stage resolve t/closed/libb.so").exits(2).stderr_has("Permission denied");
}

#[test]
fn a_closed_folder_of_a_sysroot_is_not_taken_for_empty() {
    let s = Sandbox::new();
    s.library("root/opt/rocm/lib/libb.so", "", "").library(
        "t/lib/liba.so",
        "",
        "root/opt/rocm/lib/libb.so",
    );
    let verify = "stage verify t --sysroot root --ld-library-path /opt/rocm/lib --select host-rocm";
    s.script_as_user(verify).exits(1);
    let closed = s.script_as_user(&format!("chmod 000 root/opt/rocm; {verify} --deny-warnings"));
    closed.exits(1).stdout_has("not checked, for it cannot be read").stdout_has("root/opt/rocm");

    for closed in ["opt", "etc/ld.so.cache"] {
        s.sh("chmod -R u+rwX root");
        s.write("root/etc/ld.so.cache", "");
        let save = format!("chmod 000 root/{closed}; stage doctor --sysroot root --save host.json");
        let warning = format!("cannot be read: {}\n", s.path("root").join(closed).display());
        s.script_as_user(&save).run().stdout_has(&warning);
        s.stage("verify t --host host.json").run().stdout_has(&warning);
    }
}

#[test]
fn a_file_of_the_manifest_that_cannot_be_read_is_not_said_to_be_gone_or_changed() {
    let s = Sandbox::new();
    s.write("files/share/closed/a", "").write("files/share/b.json", "");
    s.write("stack/a.toml", "packages = [{ path = '../files' }]");
    let verify = "stage build stack; chmod 000 staging/share/{closed,b.json}; stage verify staging";
    let ran = s.script_as_user(verify).exits(1).never_says("missing").never_says("changed");
    ran.stdout_has("share/closed cannot be read").stdout_has("b.json has become unreadable");
}
