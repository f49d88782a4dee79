//! The stacks of crashes and hangs under `run`, with gdb as the referee.

use std::os::unix::process::ExitStatusExt;

use serde_json::Value;

use crate::support::{Cmd, Ran, STAGE, Sandbox};

/// Beside the fixture's own functions. Others of glibc's have aliases, or no symbol.
const OF_GLIBC: [&str; 5] = ["main", "exit", "dlclose", "abort", "<signal handler called>"];
/// Optimised, so that only the unwind tables can lead from a frame to its caller.
const OPTIMISED: &str = "-O2 -fomit-frame-pointer -fno-optimize-sibling-calls";

fn sandbox(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/none", "").write("endings.cpp", include_str!("c/endings.cpp"));
    let compile = || sandbox.cmd("c++").words("-w endings.cpp -pthread").words(flags);
    compile().words("-o endings").ok();
    if !flags.contains("-static") {
        compile().words("-DPLUGIN -shared -fPIC -o plugin.so").ok();
    }
    sandbox
}

/// `void f<int>(int) [clone .isra.0]` is `f<int>`.
fn compared(function: &str) -> Option<String> {
    let name = function.split(['(', '[']).next()?.trim().trim_start_matches("void ");
    let name = name.trim_start_matches("int ").trim_start_matches("__GI_").replace("___", "");
    let name = name.trim_start_matches("__");
    (name.starts_with("our_") || OF_GLIBC.contains(&name)).then(|| name.into())
}

/// For each thread, sorted.
fn named_by_gdb(sandbox: &Sandbox, settings: &str, arguments: &str) -> Vec<Vec<String>> {
    sandbox.write(
        "commands",
        format!("set backtrace past-main\n{settings}\nrun\nthread apply all bt\n"),
    );
    let gdb = sandbox.cmd("gdb").words("-nx -batch -x commands --args ./endings").words(arguments);
    let function = |line: &str| {
        let rest = line.strip_prefix('#')?.split_once(' ')?.1.trim();
        compared(rest.split_once(" in ").map_or(rest, |(_, function)| function))
    };
    let stdout = gdb.ok().stdout;
    let threads = stdout.split("\nThread ").map(|text| text.lines().filter_map(function).collect());
    sorted(threads)
}

fn sorted(threads: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let mut threads: Vec<_> = threads.filter(|names| !names.is_empty()).collect();
    threads.sort();
    threads
}

fn names(thread: &Value) -> Vec<String> {
    let frames = thread["frames"].as_array().unwrap();
    frames.iter().filter_map(|frame| compared(frame["function"].as_str()?)).collect()
}

fn all_names(process: &Value) -> Vec<Vec<String>> {
    sorted(process["threads"].as_array().unwrap().iter().map(names))
}

/// Runs `stage`, which must write `r.json`.
fn result(sandbox: &Sandbox, stage: Cmd) -> (Ran, Value) {
    let ran = stage.run();
    let json = serde_json::from_str(&sandbox.read("r.json")).unwrap();
    (ran, json)
}

fn run(sandbox: &Sandbox, words: &str) -> (Ran, Value) {
    result(sandbox, sandbox.stage("run tree --json r.json").words(words))
}

#[test]
fn a_crash_names_the_functions_that_gdb_names_in_every_thread() {
    for flags in ["-O0", OPTIMISED] {
        let sandbox = sandbox(flags);
        let passed = "handle SIGSEGV nostop";
        for (how, settings, signal, within) in [
            ("exit", "", 11, "exit"),
            ("dlclose", "", 11, "dlclose"),
            ("handler", passed, 6, "<signal handler called>"),
            ("default", "", 11, "main"),
        ] {
            let (ran, json) = run(&sandbox, &format!("-- ./endings {how}"));
            let process = &json["stacks"][0];
            assert_eq!(all_names(process), named_by_gdb(&sandbox, settings, how), "{ran}");
            assert!(names(&process["threads"][0]).contains(&within.into()), "{ran}");
            assert_eq!((&json["signal"], &process["signal"]), (&signal.into(), &signal.into()));
            ran.stderr_has("void our_store<")
                .stderr_has("our_sleeper(void*)")
                .never_says("not known");
        }
    }
}

#[test]
fn a_hang_names_what_gdb_names_below_a_script_with_no_root_and_no_ptrace() {
    let sandbox = sandbox("-O0");
    sandbox.program("without-ptrace", include_str!("c/without_ptrace.c"), "");
    sandbox.cmd("cp").arg(STAGE).arg("stage").ok();
    sandbox.sh("chown 1234:1234 . home tmp");
    let user = sandbox.cmd("setpriv").words("--reuid 1234 --regid 1234 --clear-groups");
    let stage = user.words("./without-ptrace ./stage run tree --json r.json --timeout 3 -- sh -c");
    let script = "trap 'echo cleaned; exit' TERM; setsid ./endings hang & wait";
    let (ran, json) = result(&sandbox, stage.arg(script));
    assert_eq!((ran.code, &json["timed_out_after"]), (Some(1), &3.0.into()), "{ran}");
    let expected = named_by_gdb(&sandbox, "handle SIGALRM stop print", "hang alarm");
    assert_eq!((all_names(&json["stacks"][1]), expected.len()), (expected, 3), "{ran}");
    assert!(!std::fs::exists(format!("/proc/{}", json["stacks"][1]["pid"])).unwrap());
    ran.stderr_has("sh timed out after 3 s").stdout_has("cleaned");
    assert_eq!(sandbox.sh("ls store/runtime/journals").stdout, "");
}

#[test]
fn a_static_program_has_a_stack_when_it_hangs_and_says_that_it_has_none_when_it_crashes() {
    let sandbox = sandbox(&format!("{OPTIMISED} -static"));
    let (ran, json) = run(&sandbox, "--timeout 2 --virtual-gpu gfx942 -- ./endings hang");
    assert_eq!(names(&json["stacks"][0]["threads"][0]), ["our_wait", "main"], "{ran}");
    run(&sandbox, "-- ./endings exit").0.stderr_has("crashed with SIGSEGV; no stack was recorded");
}

#[test]
fn an_overflow_a_call_into_a_closed_library_and_a_crash_of_a_child_have_stacks() {
    let sandbox = sandbox("-O0");
    let (ran, json) = run(&sandbox, "-- ./endings overflow");
    assert_eq!(json["signal"], 11);
    ran.stderr_has("our_recursion(int)").stderr_has("frames like it");

    let (ran, json) = run(&sandbox, "--isolate -- ./endings unloaded");
    assert_eq!(names(&json["stacks"][0]["threads"][0]), ["our_late_call", "exit"], "{ran}");
    ran.stderr_has("where no file's code is mapped");

    let shell = |script| sandbox.stage("run tree -- sh -c").arg(script);
    shell("./endings exit; exit 3").exits(3).stderr_has("our_exit_handler()");
    shell("./endings exit; true").ok().never_says("our_");
}

#[test]
fn a_program_sees_the_signals_that_it_would_see_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/none", "");
    for flags in ["", "-fno-plt -Wl,-z,now"] {
        sandbox.program("state", include_str!("c/signal_state.c"), &format!("-pthread {flags}"));
        let alone = sandbox.cmd("./state").exits(51);
        let watched = sandbox.stage("run tree -- ./state").exits(51);
        assert_eq!((watched.stdout, watched.stderr), (alone.stdout, alone.stderr));
    }
    let ignored = sandbox.sh("trap '' ABRT; stage run tree -- sh -c 'kill -ABRT $$; echo alive'");
    assert_eq!(ignored.stdout, "alive\n");

    sandbox.program("checked", "int main() { return *(volatile int *)8; }", "-fsanitize=address");
    let checked = sandbox.stage("run tree -- setarch -R ./checked").exits(1);
    checked.stderr_has("AddressSanitizer: SEGV").never_says("(process ");
}

#[test]
fn a_debugger_and_a_core_dump_see_the_crash_itself() {
    let sandbox = sandbox("-O0");
    let gdb =
        sandbox.stage("run tree -- gdb -nx -batch -ex run -ex continue --args ./endings exit");
    // How gdb words the end of a process with threads, and its exit code, depend on a race.
    let ran = gdb.run().stdout_has("received signal SIGSEGV").stdout_has("our_store<char>");
    assert_eq!(ran.stdout.matches("received signal").count(), 1, "{ran}");

    // Where the machine sends core dumps elsewhere, only the flag can be compared.
    let status = |wrapper: &str| {
        let mut command =
            sandbox.script(&format!("ulimit -Sc hard; exec {wrapper} ./endings exit"));
        command.0.output().unwrap().status
    };
    let is_dumped = status("").core_dumped();
    sandbox.sh("rm -f core*");
    let waiter = "int main(int n, char **words) { int s; fork() || execv(words[1], words + 1);
                  wait(&s); return s & 255; }";
    sandbox.program("waiter", waiter, "");
    let code = status("stage run tree -- ./waiter").code();
    assert_eq!(code, Some(11 + 128 * i32::from(is_dumped)));
    if fs_err::read_to_string("/proc/sys/kernel/core_pattern").unwrap() == "core\n" && is_dumped {
        let shown = sandbox.sh("gdb -nx -batch -ex 'p $_siginfo.si_code' -ex 'bt 1' endings core*");
        shown.stdout_has("$1 = 1").stdout_has("our_store<char>");
    }
}
