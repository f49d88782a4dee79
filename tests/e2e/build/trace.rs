//! What a build reads of the host.

use super::fixtures::{start, wait_until};
use crate::support::*;

/// A project that runs `script` in one step, and installs what it prints.
fn running(s: &Sandbox, step: &str, script: &str) {
    let command = "sh ${CMAKE_SOURCE_DIR}/job.sh";
    let run = format!("execute_process(COMMAND {command} OUTPUT_FILE ${{CMAKE_BINARY_DIR}}/out)");
    let cmake = match step {
        "configure" => run,
        "build" => format!(
            "add_custom_command(OUTPUT out COMMAND {command} > out)\nadd_custom_target(t ALL DEPENDS out)"
        ),
        _ => format!("install(CODE \"{run}\")"),
    };
    s.project(
        "a",
        "",
        &format!("{cmake}\ninstall(FILES ${{CMAKE_BINARY_DIR}}/out DESTINATION share)"),
    );
    s.write("src/a/job.sh", script);
}

fn with_decoy() -> Sandbox {
    let s = Sandbox::new();
    s.write("opt/rocm-6.4.1/include/x.h", "decoy").link("opt/rocm", "rocm-6.4.1");
    s.write("local/include/hsa/hsa.h", "decoy").write("local/include/other.h", "fine");
    s
}

fn beside_decoy(s: &Sandbox, words: &str) -> Cmd {
    s.stage_with_mounts(&[("opt", "/opt"), ("local", "/usr/local")], "build stack").words(words)
}

#[test]
fn reading_the_hosts_rocm_fails_in_every_step_and_names_the_reader() {
    for (step, file, reader) in [
        ("configure", "/opt/rocm/include/x.h", "/opt/rocm-6.4.1/include/x.h, read by cat"),
        ("build", "/usr/local/include/hsa/hsa.h", "hsa/hsa.h, read by cat"),
        ("install", "/opt/rocm/include/x.h", "x.h, read by cat"),
    ] {
        let s = with_decoy();
        running(&s, step, &format!("cd /; env -i /bin/cat .{file}"));
        // In the last folder, Ninja would have nothing to do.
        for words in ["", "--incremental"] {
            beside_decoy(&s, words)
                .exits(1)
                .stderr_has("it read the host's ROCm")
                .stderr_has(reader);
        }
    }
}

#[test]
fn a_sub_build_that_searches_the_hosts_rocm_is_refused() {
    let s = with_decoy();
    s.write("opt/rocm/lib/cmake/hsakmt/hsakmt-config.cmake", "");
    let add = "ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub INSTALL_COMMAND \"\")";
    s.project("a", "", &format!("include(ExternalProject)\n{add}"));
    for (search, complaint) in [
        ("find_package(hsakmt REQUIRED PATHS /opt/rocm)", "Could not find a package configuration"),
        ("include(/opt/rocm/lib/cmake/hsakmt/hsakmt-config.cmake)", "config.cmake, read by cmake"),
    ] {
        let start = "cmake_minimum_required(VERSION 3.20)\nproject(sub NONE)";
        s.write("src/a/sub/CMakeLists.txt", format!("{start}\n{search}"));
        beside_decoy(&s, "").exits(1).stderr_has(complaint);
    }
}

#[test]
fn find_package_of_rocm_itself_does_not_reach_opt() {
    let s = with_decoy();
    s.write("opt/rocm/share/rocm/cmake/ROCMConfig.cmake", "message(FATAL_ERROR decoy)");
    s.project("a", "", "find_package(ROCM QUIET)\ninstall(FILES CMakeLists.txt DESTINATION share)");
    beside_decoy(&s, "").ok();
}

#[test]
fn what_was_absent_listed_or_found_on_path_is_checked_on_a_hit() {
    for (script, change, now) in [
        ("cat $H/optional || true", "echo 2 > host/optional", "2"),
        ("test -e $H/flag && echo set || true", "touch host/flag", "set"),
        ("ls $H/list", "mv host/list/a host/list/new", "new"),
        ("touch $H/made; cat $H/made", "echo 2 > host/made", "2"),
        ("mkdir -p $H/made; ls $H/made", "touch host/made/new", "new"),
        ("ls -p $H/list", "rm host/list/a; mkdir host/list/a", "a/"),
        (
            "cd $H/link/bin; cat $(pwd -P)/../version",
            "cp -r host/one host/two; echo 2 > host/two/version; ln -sfn two host/link",
            "2",
        ),
        ("readlink $H/link", "ln -sfn other host/link", "other"),
        ("tool", "printf '#!/bin/sh\\necho 2' > first/tool; chmod +x first/tool", "2"),
        ("tool", "cp -r second third; sed -i s/1/3/ third/tool; PATH=$PWD/third:$PATH", "3"),
        ("cat /sys/class/gpu", "echo 2 > class/gpu", "2"),
    ] {
        let s = Sandbox::new();
        running(&s, "build", &format!("H={}; {script}", s.path("host").display()));
        s.write("second/tool", "#!/bin/sh\necho 1")
            .write("class/gpu", "1")
            .write("host/one/version", "1")
            .write("host/one/bin/x", "")
            .link("host/link", "one");
        let build = "bwrap --dev-bind / / --bind class /sys/class stage build stack";
        let ran = s.sh(&format!(
            "mkdir first host/list; touch host/list/a; chmod +x second/tool; PATH=$PWD/first:$PWD/second:$PATH
            {build}; PATH=$PATH:/unrelated {build}; {change}; {build}"
        ));
        assert_eq!(ran.stderr.matches("a: cached").count(), 1, "{script}\n{ran}");
        assert_eq!(s.read("staging/share/out").trim(), now, "{script}");
    }
}

#[test]
fn a_file_that_changes_during_the_build_gives_a_result_that_never_counts() {
    let s = Sandbox::new();
    let root = s.root.display();
    running(
        &s,
        "build",
        &format!(
            "cat {root}/header; touch {root}/read; until test -e {root}/go; do sleep 0.05; done"
        ),
    );
    let build = start(s.write("header", "1").build("--remote-cache shared"));
    wait_until("it has read the header", || s.path("read").exists());
    s.write("header", "2").write("go", "");
    let told = String::from_utf8(build.wait_with_output().unwrap().stderr).unwrap();
    assert!(told.contains("changed while it was built") && !s.path("shared").exists(), "{told}");
    for status in ["a=built", "a=cached"] {
        s.build("").ok().statuses(status);
    }
    assert_eq!(s.read("staging/share/out"), "2");
}

#[test]
fn a_static_program_is_seen_by_an_ordinary_user_and_a_look_at_rocm_is_allowed() {
    let s = with_decoy();
    running(
        &s,
        "build",
        "ls /opt/rocm/include; test -e /opt/rocm/include/x.h; cat /usr/local/include/other.h",
    );
    beside_decoy(&s, "").ok();
    s.program(
        "reader",
        "#include <fcntl.h>\nint main(int n, char **words) { return open(words[1], 0) < 0; }",
        "-static",
    );
    running(&s, "build", &format!("{0}/reader {0}/opt/rocm/include/x.h", s.root.display()));
    s.script_as_user("stage build stack").exits(1).stderr_has("x.h, read by reader");
}

#[test]
fn a_changed_file_of_the_host_rebuilds_what_read_it_here_and_on_another_machine() {
    let s = Sandbox::new();
    let header = s.path("host/header.h").display().to_string();
    running(&s, "build", &format!("cat {header}"));
    s.write("host/header.h", "1").write("host/unread.h", "1").build("--remote-cache shared").ok();
    s.sh("echo 2 > host/unread.h; touch host/header.h");
    s.build("").ok().statuses("a=cached");

    // A package manager gives a file the time of its release.
    s.sh("printf 2 > host/header.h; touch -d 2001-01-01 host/header.h");
    s.stage("plan stack")
        .ok()
        .stdout_has(&format!("what it read of the host has changed: {header}"));
    for (store, status) in [("store", "a=built"), ("second", "a=cached")] {
        s.build("--remote-cache shared --cache-dir").arg(store).ok().statuses(status);
        assert_eq!(s.read("staging/share/out"), "2");
    }
    s.write("host/header.h", "1").build("").ok().statuses("a=cached");
    assert_eq!(s.read("staging/share/out"), "1");
}

#[test]
fn a_compiler_that_the_recipe_names_is_checked_too() {
    let s = Sandbox::new();
    let recipe = format!("cmake.defines.CMAKE_C_COMPILER = '{}'", s.path("own-cc").display());
    s.c_project("a", &recipe, "add_executable(a a.c)\ninstall(TARGETS a)")
        .write("src/a/a.c", "int main(void) { return CODE; }");
    for code in [3, 4] {
        s.write("own-cc", format!("#!/bin/sh\nexec cc -DCODE={code} \"$@\"")).sh("chmod +x own-cc");
        s.build("").ok().statuses("a=built");
        s.script("staging/bin/a").exits(code);
    }
}

#[test]
fn isolate_hides_the_hosts_rocm_and_the_network() {
    let s = with_decoy();
    let script = "cat /opt/rocm/include/x.h /usr/local/include/hsa/hsa.h /usr/local/include/other.h; echo; readlink /proc/self/ns/net";
    running(&s, "build", script);
    beside_decoy(&s, "--isolate").ok().never_says("warning: ");
    let (seen, ours) =
        (s.read("staging/share/out"), std::fs::read_link("/proc/self/ns/net").unwrap());
    assert!(seen.starts_with("fine\nnet:") && !seen.contains(ours.to_str().unwrap()), "{seen}");
    beside_decoy(&s, "").exits(1).stderr_has("it read the host's ROCm");
    s.build("--isolate --clean --launcher distcc")
        .exits(2)
        .stdout_has("--isolate cuts the network");
}

#[test]
fn a_build_that_is_not_traced_goes_by_dependency_files_says_so_and_shares_nothing() {
    let s = Sandbox::new();
    let cmake = format!(
        "include_directories({})\nadd_executable(a a.c)\ninstall(TARGETS a)",
        s.path("host").display()
    );
    s.c_project("a", "", &cmake)
        .write("src/a/a.c", "#include <code.h>\nint main(void) { return CODE; }");
    let untraced = |command: Cmd| command.env("STAGE_BUILD_WATCH", "off");
    for (code, status) in [(3, "a=built"), (3, "a=cached"), (4, "a=built")] {
        s.write("host/code.h", format!("#define CODE {code}"));
        let ran = untraced(s.build("--remote-cache shared --deny-warnings")).exits(1);
        ran.statuses(status).stdout_has("what the build reads was not checked");
        s.script("staging/bin/a").exits(code);
    }
    assert!(!s.path("shared").exists());
    untraced(s.stage("doctor"))
        .run()
        .stdout_has("builds cannot be traced with seccomp: STAGE_BUILD_WATCH is off");
    s.build("--deny-warnings").ok().statuses("a=built");

    s.write("opt/rocm/x.h", "").write(
        "src/a/a.c",
        format!("#include <{}>\nint main(void) {{}}", s.path("opt/rocm/x.h").display()),
    );
    untraced(s.build("")).exits(1).stdout_has("x.h, read by the compiler");
}

#[test]
fn a_daemon_that_a_build_starts_works_after_stage_has_ended() {
    let s = Sandbox::new();
    s.write(
        "daemon.sh",
        "touch began; for n in $(seq 1200); do cp go done && exit; sleep 0.05; done",
    );
    running(
        &s,
        "build",
        &format!(
            "cd {}; setsid -f sh daemon.sh > /dev/null 2>&1; until test -e began; do sleep 0.05; done",
            s.root.display()
        ),
    );
    s.build("").ok();
    s.write("go", "");
    wait_until("the daemon has copied the file", || s.path("done").exists());
}
