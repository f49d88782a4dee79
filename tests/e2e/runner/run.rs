use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{HOSTILE, ROCM};
use crate::support::{STAGE, Sandbox};

/// Opens its argument, says whether that worked, and exits 0 either way.
const OPENER: &str = r#"void *dlopen(); int main(int n, char **words) {
    puts(dlopen(words[1], 2) ? "opened" : "not opened"); return 0; }"#;
const HOST_LIB: &str = "host/opt/rocm-6.4.1/lib";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.library("tree/lib/libamd_comgr.so.3", "", "").program("open", OPENER, "");
    sandbox.library(&format!("{HOST_LIB}/libamd_comgr.so.3"), "", "");
    sandbox.library(&format!("{HOST_LIB}/libextra.so.1"), "", "");
    sandbox
}

#[test]
fn the_tree_comes_first_and_a_clean_run_says_nothing() {
    let sandbox = sandbox();
    let run = |name| {
        let command = sandbox.stage("run tree -- ./open").arg(name);
        command.env("LD_LIBRARY_PATH", sandbox.path(HOST_LIB)).ok()
    };
    let own = run("libamd_comgr.so.3");
    assert_eq!((&*own.stdout, &*own.stderr), ("opened\n", ""));
    assert_eq!(run("libextra.so.1").stdout, "not opened\n");
}

#[test]
fn a_grandchild_that_loads_from_the_host_fails_the_run_though_all_exit_0() {
    let sandbox = sandbox();
    let flags = format!("{HOST_LIB}/libextra.so.1 -Wl,-rpath,{}", sandbox.path(HOST_LIB).display());
    sandbox.library("tree/lib/libuser.so.1", "", &flags);
    (sandbox.stage("run tree -- sh -c").arg("sh -c './open libuser.so.1'; true").exits(1))
        .stderr_has("error[host-rocm]: libextra.so.1 came from the host's ROCm")
        .stderr_has("lib/libuser.so.1 asked for it, in the program")
        .stderr_has("through a RUNPATH or RPATH");
}

#[test]
fn a_rocm_library_outside_opt_counts_unless_it_is_allowed() {
    let sandbox = sandbox();
    sandbox.library("build/librocblas.so.4", "", "");
    sandbox.stage("run tree -- ./open build/librocblas.so.4").exits(1).stderr_has("pass --allow");
    sandbox.stage("run tree --allow build -- ./open build/librocblas.so.4").ok();
}

#[test]
fn a_link_does_not_hide_the_host_and_neither_does_a_program() {
    let sandbox = sandbox();
    sandbox.link("tree/lib/libplain.so", sandbox.path(HOST_LIB).join("libextra.so.1"));
    sandbox
        .stage("run tree -- ./open libplain.so")
        .exits(1)
        .stderr_has("opt/rocm-6.4.1/lib/libextra.so.1");
    sandbox.program("host/opt/rocm-6.4.1/bin/ld.lld", "int main() {}", "");
    let through_a_shell =
        sandbox.stage("run tree -- sh -c").arg("host/opt/rocm-6.4.1/bin/ld.lld; true");
    through_a_shell.exits(1).stderr_has("a program of the host's ROCm ran");
}

#[test]
fn an_optional_load_from_the_host_is_blocked_instead() {
    let sandbox = sandbox();
    let probe = r#"void *dlopen(); __attribute__((constructor)) void start(void) {
        puts(dlopen("libhsa-amd-aqlprofile64.so", 2) ? "profiling" : "no profiler"); }"#;
    sandbox.library(&format!("{HOST_LIB}/libhsa-amd-aqlprofile64.so"), "", "");
    let runpath = format!("-Wl,-rpath,{}", sandbox.path(HOST_LIB).display());
    sandbox.library("tree/lib/libhsa-runtime64.so.1", probe, &runpath);
    sandbox.cmd("./open").arg("tree/lib/libhsa-runtime64.so.1").ok().stdout_has("profiling");
    (sandbox.stage("run tree -- ./open libhsa-runtime64.so.1").ok())
        .stdout_has("no profiler")
        .stderr_has("note[host-rocm]: libhsa-amd-aqlprofile64.so was kept out");

    sandbox.library("tree/lib/libhsa-amd-aqlprofile64.so", "", "");
    sandbox.stage("run tree -- ./open libhsa-runtime64.so.1").ok().stdout_has("profiling");
}

#[test]
fn exit_codes_streams_and_arguments_pass_through() {
    let sandbox = sandbox();
    sandbox.stage("run tree -- sh -c").arg("exit 42").exits(42);
    sandbox.stage("run tree -- no-such-program").exits(127).stderr_has("no-such-program");
    sandbox.stage("run tree -- ./tree").exits(126);
    sandbox.stage("run nowhere -- true").exits(2).stderr_has("nowhere");
    assert_eq!(sandbox.stage("run tree -- printf %s").arg(HOSTILE).ok().stdout, HOSTILE);
    assert_eq!(sandbox.sh("echo fed | stage run tree -- cat").stdout, "fed\n");
    // SIGPIPE has its default action, although Rust programs ignore it.
    sandbox.script("stage run tree -- yes | head -n 1").exits(141);
    // It stays ignored if the caller ignores it.
    let ignoring = sandbox.script("trap '' PIPE; stage run tree -- yes | head -n 1");
    ignoring.exits(1).stderr_has("Broken pipe");
}

#[test]
fn a_program_starts_with_the_signals_that_the_caller_ignored_and_blocked() {
    let sandbox = sandbox();
    for caller in ["--default-signal", "--ignore-signal", "--block-signal"] {
        let state = |wrapper: &str| {
            let env = sandbox.cmd("timeout").words("-s KILL 60 env").arg(caller).words(wrapper);
            let listed = env.words("env --list-signal-handling true").ok().stderr;
            Vec::from_iter(listed.lines().map(str::to_owned))
        };
        let alone = state("");
        assert_eq!(alone.is_empty(), caller == "--default-signal");
        assert_eq!(state("stage run tree --"), alone, "{caller}");
    }
}

#[test]
fn the_json_result_goes_to_a_file_or_a_descriptor_and_stdout_stays_the_commands() {
    let sandbox = sandbox();
    let leak = format!("-- ./open {HOST_LIB}/libextra.so.1");
    assert_eq!(
        sandbox.stage("run tree --json out/r.json").words(&leak).exits(1).stdout,
        "opened\n"
    );
    let result = || sandbox.cmd("cat").arg("out/r.json").ok();
    let json = result().reports("host-rocm", &["error"], &["libextra.so.1"]).json();
    assert_eq!((&json["version"], &json["exit_code"]), (&1.into(), &0.into()));
    assert!(json["signal"].is_null() && json.get("caveat").is_none(), "{json}");

    let piped = sandbox.sh("stage run tree --json /dev/fd/3 --virtual-gpu gfx942 -- ls 3>&1 >list");
    assert_eq!(piped.json()["caveat"], "kernels were not executed");
    assert_eq!(piped.json()["virtual_gpus"][0], "gfx942");

    sandbox.stage("run tree --json out/r.json -- absent").exits(127);
    assert!(!sandbox.path("out/r.json").exists(), "an earlier result was left");
    for bad in ["tree", "open/r.json"] {
        let refused = sandbox.stage("run tree --json").arg(bad).words("-- echo ran").exits(2);
        assert_eq!(refused.stdout, "");
    }
}

#[test]
fn a_crash_ends_stage_with_the_same_signal() {
    let sandbox = sandbox();
    for (name, number) in [("SEGV", 11), ("ABRT", 6), ("KILL", 9)] {
        let mut command =
            sandbox.stage("run tree -- sh -c").arg(format!("ulimit -c 0; kill -{name} $$"));
        assert_eq!(command.0.output().unwrap().status.signal(), Some(number), "{name}");
    }
}

#[test]
fn a_signal_to_stage_reaches_the_program() {
    let sandbox = sandbox();
    let waiter = "void end(int signal) { _exit(signal + 50); }
        int main() { for (int s = 1; s < 16; s++) signal(s, end); write(1, \"ready\\n\", 6); alarm(100); pause(); }";
    sandbox.program("wait", waiter, "");
    for (flags, signal) in [("", Signal::TERM), ("", Signal::USR1), ("--isolate", Signal::TERM)] {
        let mut command = sandbox.stage(&format!("run tree {flags} -- ./wait"));
        let mut child = command.0.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(signal.as_raw() + 50), "{flags} {signal:?}");
    }
}

#[test]
fn a_static_program_draws_a_warning_since_it_cannot_be_watched() {
    let sandbox = sandbox();
    sandbox.program("static", "int main() {}", "-static");
    sandbox.stage("run tree -- ./static").ok().stderr_has("was not watched");
}

#[test]
fn isolate_hides_opt_rocm_and_nothing_else() {
    let sandbox = sandbox();
    sandbox.write("host/opt/other/file", "").link("host/opt/rocm", "rocm-6.4.1");
    let run = |flags: &str| {
        let stage =
            sandbox.mounted("--bind host/opt /opt").arg(STAGE).words("run tree").words(flags);
        stage.words("-- sh -c").arg("test -e /opt/other/file && ./open /opt/rocm/lib/libextra.so.1")
    };
    assert_eq!(run("").exits(1).stdout, "opened\n");
    assert_eq!(run("--isolate").ok().stdout, "not opened\n");
    sandbox
        .stage("run tree --isolate -- true")
        .env("PATH", "")
        .exits(2)
        .stderr_has("install the package bubblewrap");
}

#[test]
fn dump_keeps_the_log_and_the_files_of_the_real_comgr() {
    let sandbox = Sandbox::new();
    sandbox.link("tree", &*ROCM).program(
        "compile",
        include_str!("c/compile.c"),
        "tree/lib/libhiprtc.so.6",
    );
    sandbox
        .stage("run tree/ --dump")
        .arg("the dump")
        .words("-- ./compile")
        .ok()
        .stdout_has("compiled");
    assert!(sandbox.read("the dump/comgr.log").contains("amd_comgr_do_action"));
    sandbox.sh("find 'the dump' -name '*.o'").stdout_has("/output/");
}

#[test]
fn an_ordinary_user_is_watched_even_with_a_read_only_store() {
    let sandbox = sandbox();
    sandbox.sh("mkdir -m 555 store");
    let run = sandbox.stage_as_nobody("1234").words("run tree -- ./open");
    run.arg(format!("{HOST_LIB}/libextra.so.1")).exits(1).stderr_has("came from the host's ROCm");
}

#[test]
fn the_embedded_programs_ask_nothing_of_glibcs_version() {
    let sandbox = sandbox();
    sandbox.stage("smoke tree").ok();
    let needs = sandbox.sh("readelf -dV store/runtime/audit-* store/runtime/probe-*");
    needs.stdout_has("libdl.so.2").never_says("GLIBC_").never_says("RELR");
}

#[test]
fn sanitizer_builds_start_and_are_watched() {
    let sandbox = sandbox();
    let leak = format!("{HOST_LIB}/libextra.so.1");
    for sanitizer in ["thread", "leak", "address"] {
        sandbox.program("checked", OPENER, &format!("-fsanitize={sanitizer}"));
        // Older sanitizers cannot cope with every layout that a kernel picks at random.
        let run = |name: &str| sandbox.stage("run tree -- setarch -R ./checked").arg(name);
        let clean = run("libamd_comgr.so.3").ok();
        assert_eq!((&*clean.stdout, &*clean.stderr), ("opened\n", ""), "{sanitizer}");
        run(&leak).exits(1).stderr_has("came from the host's ROCm");
    }
}

#[test]
fn any_amount_of_static_tls_starts_with_its_small_stacks_its_name_and_its_variables() {
    let sandbox = sandbox();
    let main = include_str!("c/small_stack.c");
    let build = |size: usize, alignment: usize| {
        let source = format!(
            "__thread char room[{size}] __attribute__((aligned({alignment})));
             char *touch(void) {{ return room; }}"
        );
        sandbox.library("tree/lib/libtls.so", &source, "-ftls-model=initial-exec");
        sandbox.program("threads", main, "tree/lib/libtls.so -pthread");
        sandbox.stage(&format!("run tree -- ./threads {size}"))
    };
    for size in [8, 1700, 4096, 3 << 20] {
        let ran = build(size, 16).ok();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("threads\nnone\n", ""), "{size}");
    }
    build(4096, 16);
    let ld_so = sandbox.sh("ldd threads | grep -o '/lib[^ ]*/ld-linux[^ ]*'").stdout;
    sandbox.stage("run tree --").words(&ld_so).words("./threads 4096").ok().stdout_has("none\n");
    let own = "glibc.rtld.optional_static_tls=0x400";
    build(4096, 16).env("GLIBC_TUNABLES", own).ok().stdout_has(&format!("threads\n{own}\n"));
    build(8, 1024).ok().stderr_has("threads loaded was not watched").stderr_has("libtls.so");
}

#[test]
fn a_child_that_outlives_the_command_is_named() {
    let sandbox = sandbox();
    sandbox.sh("mkfifo ready; cp /bin/sh lingers");
    let daemon =
        "setsid ./lingers -c 'echo $$ >ready; read line <ready' >/dev/null 2>&1 & cat ready";
    for flags in ["", "--isolate"] {
        let ran = sandbox.stage(&format!("run tree {flags} -- sh -c")).arg(daemon).ok();
        let pid = Pid::from_raw(ran.stdout.trim().parse().unwrap()).unwrap();
        kill_process(pid, Signal::KILL).unwrap();
        ran.stderr_has("warning[host-rocm]: sh ended, and left children running: lingers");
    }
    // A child of the shell that became stage is not the command's.
    let ran = sandbox.sh("exec 3> >(cat); exec stage run tree -- true");
    assert_eq!(ran.stderr, "");
}

#[test]
fn two_copies_of_one_runtime_in_a_process_are_both_named() {
    let sandbox = sandbox();
    let source =
        "void *dlopen(); int main(int n, char **words) { while (*++words) dlopen(*words, 2); }";
    sandbox.program("all", source, "");
    let [own, vendored, renamed] =
        ["lib/libamdhip64.so.7", "torch/libamdhip64.so.7", "x.libs/libamdhip64-c0ffee.so.7"];
    let llvm = ["lib/libLLVM-15.so.1", "lib/libLLVM.so.20.1"];
    let unrelated = ["lib/libhiprtc.so.7", "lib/libhiprtc-builtins.so.7"];
    for library in [&[own, vendored, renamed][..], &llvm, &unrelated].concat() {
        sandbox.library(&format!("tree/{library}"), "", "");
    }
    sandbox.link("tree/torch/libamdhip64.so", "../lib/libamdhip64.so.7");
    let run = |[first, second]: [&str; 2]| {
        sandbox.stage(&format!("run tree -- ./all tree/{first} tree/{second}")).ok()
    };
    for [first, second] in [[own, vendored], [own, renamed], llvm] {
        let headline = "warning[mixed-versions]: one process loaded two copies of a library";
        run([first, second]).stderr_has(&format!("{headline}: {first} and {second}\n"));
    }
    for harmless in [unrelated, [own, "torch/libamdhip64.so"]] {
        assert_eq!(run(harmless).stderr, "");
    }
    let apart = format!("./all tree/{own}; ./all tree/{vendored}");
    assert_eq!(sandbox.stage("run tree -- sh -c").arg(apart).ok().stderr, "");
}

#[test]
fn on_wsl_the_hosts_librocdxg_is_the_way_to_the_gpu() {
    let sandbox = sandbox();
    let probe = r#"void *dlopen(); __attribute__((constructor)) void start(void) {
        puts(dlopen("librocdxg.so", 2) ? "a GPU" : "no GPU"); }"#;
    sandbox.library(&format!("{HOST_LIB}/librocdxg.so"), "", "").write("dxg", "");
    let runpath = format!("-Wl,-rpath,{}", sandbox.path(HOST_LIB).display());
    sandbox.library("tree/lib/libhsa-runtime64.so.1", probe, &runpath);
    let run = |devices: &str| {
        let stage = sandbox.mounted(&format!("--dev /dev {devices}")).arg(STAGE);
        stage.words("run tree -- ./open libhsa-runtime64.so.1").ok()
    };
    run("").stdout_has("no GPU").stderr_has("librocdxg.so was kept out");
    assert_eq!(run("--bind dxg /dev/dxg").stdout_has("a GPU").stderr, "");
}
