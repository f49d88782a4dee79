//! Components side by side, the job budget, and interruptions.

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::fixtures::{start, wait_until};
use crate::support::*;

/// A project whose build is `count` jobs, each of which runs `script` in the sandbox.
fn jobs(s: &Sandbox, name: &str, recipe: &str, count: usize, script: &str) {
    s.write(format!("{name}.sh"), format!("cd {}\n{script}\n", s.root.display()));
    let job =
        |index| format!("add_custom_target(job{index} ALL sh {}/{name}.sh)\n", s.root.display());
    s.project(name, recipe, &(0..count).map(job).collect::<String>());
}

fn awaits(file: &str) -> String {
    format!("n=0; until [ -e {file} ]; do sleep 0.05; [ $((n += 1)) -lt 1200 ] || exit 1; done")
}

#[test]
fn independent_components_build_side_by_side() {
    let s = Sandbox::new();
    jobs(&s, "a", "", 1, &format!("touch a.began; {}", awaits("b.began")));
    jobs(&s, "b", "", 1, &format!("touch b.began; {}", awaits("a.began")));
    s.build("-j 2").ok().statuses("a=built b=built");
}

#[test]
fn all_components_together_keep_within_the_budget() {
    let s = Sandbox::new();
    for name in ["a", "b", "c", "d"] {
        jobs(&s, name, "", 4, "echo 1 >> events; sleep 0.1; echo -1 >> events");
    }
    s.build("-j 3").ok();
    let events = s.read("events");
    let running = events.lines().scan(0, |running, event| {
        Some(*running + event.parse::<i32>().unwrap()).inspect(|now| *running = *now)
    });
    assert!(running.max().unwrap() <= 3 && events.lines().count() == 32);
}

#[test]
fn no_step_is_stopped_when_jobs_come_free() {
    let s = Sandbox::new();
    jobs(&s, "quick", "", 1, &awaits("slow.began"));
    jobs(&s, "slow", "", 8, "echo began >> slow.began; sleep 0.4; echo ended >> slow.began");
    s.build("-j 2").ok();
    assert_eq!(s.read("slow.began").matches("began").count(), 8);
}

#[test]
fn a_long_build_waits_for_most_of_the_jobs() {
    let s = Sandbox::new();
    jobs(&s, "quick", "", 1, &format!("touch quick.began; {}; sleep 1", awaits("configured")));
    // Its jobs wait until two of them run together.
    jobs(
        &s,
        "slow",
        "",
        20,
        &format!("flock -n lock sh -c '{}' || touch paired", awaits("paired")),
    );
    s.write("wait.sh", format!("{}; touch configured", awaits("quick.began")));
    let wait =
        format!("execute_process(COMMAND sh wait.sh WORKING_DIRECTORY {})", s.root.display());
    s.append("src/slow/CMakeLists.txt", &wait).build("-j 2").ok();
    s.sh("grep -c '^\\[1/' store/v1/builds/slow-*/logs/build.log").stdout_has("1");
}

#[test]
fn keep_going_and_only() {
    let s = Sandbox::new();
    jobs(&s, "bad", "", 1, "false");
    jobs(&s, "slow", "", 1, &awaits("go"));
    jobs(&s, "user", "needs = ['bad']", 1, "true");
    jobs(&s, "wanted", "needs = ['slow']", 1, "true");
    s.build("-j 2").exits(1).statuses("bad=failed slow=skipped user=skipped wanted=skipped");
    s.write("go", "")
        .build("--keep-going")
        .exits(1)
        .statuses("bad=failed slow=built user=skipped wanted=built");
    assert!(!s.path("staging").exists());
    s.build("--only wanted").ok().statuses("slow=cached wanted=cached").never_says("no longer");
    s.build("--only slow")
        .ok()
        .stderr_has("warning: --only: ")
        .stderr_has("staging no longer has wanted");
}

#[test]
fn keep_going_tells_an_error_while_others_still_build() {
    let s = Sandbox::new();
    jobs(&s, "bad", "", 1, "false");
    jobs(&s, "slow", "", 1, &awaits("go"));
    let mut build = start(s.script("stage build stack -k -j 2 2> log"));
    wait_until("the error is told", || {
        s.path("log").exists() && s.read("log").contains("error: bad: build failed")
    });
    assert!(!s.read("log").contains("slow: failed"));
    s.write("go", "");
    assert_eq!(build.wait().unwrap().code(), Some(1));
}

#[test]
fn signals_that_the_parent_ignores_do_no_harm() {
    let s = Sandbox::new();
    jobs(&s, "a", "", 1, &format!("touch began; {}", awaits("go")));
    let mut build = start(s.cmd("env").words("--ignore-signal=HUP,CHLD stage build stack"));
    wait_until("a builds", || s.path("began").exists());
    kill_process(Pid::from_child(&build), Signal::HUP).unwrap();
    s.write("go", "");
    assert_eq!(build.wait().unwrap().code(), Some(0));
}

#[test]
fn a_signal_stops_the_children_and_loses_no_finished_component() {
    for (signal, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let s = Sandbox::new();
        jobs(&s, "a", "", 1, "true");
        jobs(
            &s,
            "b",
            "needs = ['a']",
            1,
            &format!(
                "echo $$ > pid.new; mv pid.new pid; while :; do ({}) && exit; done",
                awaits("go")
            ),
        );
        let mut build = start(s.build(""));
        wait_until("b builds", || s.path("pid").exists());
        kill_process(Pid::from_child(&build), signal).unwrap();
        assert_eq!(build.wait().unwrap().code(), code);
        let job = Pid::from_raw(s.read("pid").trim().parse().unwrap()).unwrap();
        let is_zombie = || {
            std::fs::read_to_string(format!("/proc/{job}/stat"))
                .is_ok_and(|stat| stat.contains(") Z"))
        };
        wait_until("the job has ended", || test_kill_process(job).is_err() || is_zombie());
        s.write("go", "").build("").ok().statuses("a=cached b=built");
    }
}

#[test]
fn a_terminal_gets_bars_with_ninjas_counts_and_a_log_gets_plain_lines() {
    let s = Sandbox::new();
    jobs(&s, "a", "", 4, "sleep 0.3");
    let on_terminal = "import pty, sys; pty.spawn(['sh', '-c', 'stty cols 100 rows 30; stage build stack -j 1 --cache-dir other'])";
    s.cmd("python3")
        .arg("-c")
        .arg(on_terminal)
        .env("TERM", "xterm")
        .ok()
        .stdout_has("a: building [=")
        .stdout_has("/4");
    s.build("").ok().stderr_has("a: configuring\na: building\n").never_says("\x1b");
}
