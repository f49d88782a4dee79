//! Kills, a full disk, a damaged store and rivals. The old prefix or the new one is always whole,
//! and the next run needs no help.

use std::time::Instant;

use super::fixtures::start;
use crate::support::*;

/// `STAGE_TEST_KILLS=200` makes the sample a full run.
fn kill_count(default: u64) -> u64 {
    std::env::var("STAGE_TEST_KILLS").map_or(default, |count| count.parse().unwrap())
}

/// Kills `command` at a seeded part of the time that a whole run took. Returns whether it was still running.
fn kill_during(command: Cmd, whole: std::time::Duration, seed: u64) -> bool {
    let mut child = start(command);
    std::thread::sleep(whole.mul_f64(fastrand::Rng::with_seed(seed).f64()));
    child.kill().unwrap();
    child.wait().unwrap().code().is_none()
}

fn timed(command: Cmd) -> std::time::Duration {
    let started = Instant::now();
    command.ok();
    started.elapsed()
}

fn with_data(s: &Sandbox, word: &str) {
    (0..150).for_each(|index| {
        _ = s.write(format!("src/data/share/{}/{index}", index % 7), word.repeat(2000))
    });
    s.folder_component("data", "");
}

#[test]
fn build_killed_at_seeded_moments() {
    let s = Sandbox::base_and_app();
    let version = |word: &str| {
        with_data(s.write("src/base/other.c", format!("const char *word = \"{word}\";")), word)
    };
    version("old");
    s.build("--prefix old --cache-dir old-store").ok();
    version("new");
    let cold = timed(s.build("--prefix new"));
    let warm = timed(s.build("--prefix warm"));
    let (old, new, mut kills) = (s.snapshot("old"), s.snapshot("new"), 0);
    for seed in 0..10 * kill_count(10) {
        // From nothing; with build folders to go on in; and with only the prefix to make.
        let (forget, whole) =
            [("store", cold), ("store/v1/installed", cold / 2), ("", warm)][seed as usize % 3];
        s.sh(&format!("rm -rf staging {forget}; cp -a old staging"));
        kills += u64::from(kill_during(s.build(""), whole, seed));
        assert!([&old, &new].contains(&&s.snapshot("staging")), "seed {seed}");
        s.build("").ok();
        assert_eq!(s.snapshot("staging"), new, "seed {seed}");
        s.sh("ls -A").never_says(".stage-");
        if kills == kill_count(10) {
            return;
        }
    }
    panic!("only {kills} runs were cut short");
}

#[test]
fn fix_killed_at_seeded_moments() {
    let s = Sandbox::new();
    s.library("old/lib64/libx.so.1.2", ANSWER, "-Wl,-soname,libx.so.1 -z execstack").program(
        "old/bin/app",
        ASKS,
        "old/lib64/libx.so.1.2",
    );
    s.sh("for n in {1..20}; do cp old/bin/app old/bin/app$n; done; cp -a old new");
    let whole = timed(s.stage("fix new"));
    let (old, new, mut kills) = (s.snapshot("old"), s.snapshot("new"), 0);
    for seed in 0..10 * kill_count(20) {
        s.sh("rm -rf t; cp -a old t");
        kills += u64::from(kill_during(s.stage("fix t"), whole, seed));
        assert!([&old, &new].contains(&&s.snapshot("t")), "seed {seed}");
        s.stage("fix t").ok();
        assert_eq!(s.snapshot("t"), new, "seed {seed}");
        if kills == kill_count(20) {
            return;
        }
    }
    panic!("only {kills} runs were cut short");
}

#[test]
fn a_disk_that_fills_at_any_point() {
    let s = Sandbox::new();
    with_data(&s, "old");
    s.build("--prefix old --cache-dir old-store").ok();
    with_data(&s, "new");
    s.build("--prefix new --cache-dir new-store").ok();
    let script = include_str!("files/fill_the_disk.sh");
    s.sh("mkdir disk");
    s.cmd("bwrap")
        .words("--dev-bind / / --size 8000000 --tmpfs")
        .arg(s.path("disk"))
        .words("bash -euo pipefail -c")
        .arg(script)
        .ok();
}

#[test]
fn an_ordinary_user_with_a_store_that_turns_read_only() {
    let s = Sandbox::base_and_app();
    s.script_as_user("stage build stack; chmod -R a-w store; stage build stack --prefix second; diff -r staging second").ok();
    s.append("src/app/app.c", "int more;");
    s.script_as_user("stage build stack")
        .exits(2)
        .stderr_has("store/v1")
        .stderr_has("Permission denied");
    s.script_as_user("diff -r staging second; chmod -R u+w store; stage build stack; staging/bin/app; stage cache prune --all").ok();
}

#[test]
fn a_damaged_store_entry_is_made_again() {
    let s = Sandbox::new();
    s.write("src/a/bin/tool", "right").link("src/a/bin/link", "tool").sh("chmod +x src/a/bin/tool");
    s.folder_component("a", "").build("").ok();
    let whole = s.snapshot("staging");
    for damage in [
        "printf wrong > tree/bin/tool",
        "rm tree/bin/tool",
        "chmod -x tree/bin/tool",
        "ln -sf x tree/bin/link",
        ": > record.json",
        "rm -r tree",
    ] {
        s.sh(&format!("rm -r staging; cd store/v1/installed/a-*; {damage}"));
        s.build("").ok().statuses("a=built").stdout_has("damaged");
        assert_eq!(s.snapshot("staging"), whole, "{damage}");
    }
    // A CI cache that is restored without its times is whole all the same.
    s.sh("mv store saved; cp -r saved store; for record in store/v1/records/*; do echo junk > $record; done");
    s.build("").ok().statuses("a=cached");
}

#[test]
fn four_builds_share_a_store_and_two_share_a_prefix() {
    let s = Sandbox::base_and_app();
    with_data(&s, "data");
    let builds =
        ["one", "two", "same", "same"].map(|prefix| start(s.build("--prefix").arg(prefix)));
    let outputs = builds.map(|build| build.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:#?}");
    let built: usize = outputs
        .iter()
        .map(|output| String::from_utf8_lossy(&output.stdout).matches("\"built\"").count())
        .sum();
    assert_eq!(built, 3, "each component is built once");
    assert_eq!([s.snapshot("one"), s.snapshot("two")], [s.snapshot("same"), s.snapshot("same")]);
    s.verify("same").finds(&[]);
}

#[test]
fn a_folder_that_cannot_be_listed_is_an_error_and_not_empty() {
    let s = Sandbox::new();
    s.write("src/a/share/a", "").folder_component("a", "");
    s.script_as_user("stage build stack; chmod 300 store/v1/installed").ok();
    for command in ["stage cache info", "stage cache prune --all"] {
        s.script_as_user(command).exits(2).stderr_has("installed").stderr_has("Permission denied");
    }
    s.script_as_user("chmod 000 store/v1; stage cache prune --all").exits(2);
}
