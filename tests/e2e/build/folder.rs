//! The build folder: empty by default, and the last one with `--incremental`.

use crate::support::*;

/// A project whose one job runs `script` in the build folder, with the source folder as `$1`.
fn with_job(depends: &str, script: &str) -> Sandbox {
    let s = Sandbox::new();
    let cmake = format!(
        "add_custom_command(OUTPUT made/out COMMAND sh -e ${{CMAKE_SOURCE_DIR}}/job.sh ${{CMAKE_SOURCE_DIR}} DEPENDS {depends})
        add_custom_target(job ALL DEPENDS made/out)\ninstall(DIRECTORY ${{CMAKE_BINARY_DIR}}/made/ DESTINATION share)"
    );
    s.project("a", "", &cmake).write("src/a/job.sh", script).write("src/a/in", "1");
    s
}

#[track_caller]
fn gives(s: &Sandbox, words: &str, expected: &str) -> Ran {
    let ran = s.build(words).ok();
    assert_eq!(s.read("staging/share/out").trim(), expected, "{ran}");
    ran
}

#[test]
fn no_job_sees_what_an_earlier_build_left() {
    for script in [
        "cat $1/in >> made/out",
        "test -e made/out || cp $1/in made/out",
        "cat $1/in >> $1/generated; cp $1/generated made/out",
        "printf 'made/out: object\\n\\tcp $< $@\\nobject:\\n\\tcp $(S)/in $@' | make -f - S=$1",
        "cat $1/in >> half; test $(cat $1/in) != bad; mv half made/out",
    ] {
        let s = with_job("", script);
        gives(&s, "", "1");
        s.write("src/a/in", "bad").build("").run();
        gives(s.write("src/a/in", "2"), "", "2");
    }
}

#[test]
fn the_callers_umask_does_not_reach_a_build() {
    let s = with_job("", "touch new; echo $(stat -c %a new $1 .) > made/out");
    s.sh("umask 077; stage build stack");
    assert_eq!(s.read("staging/share/out"), "644 755 755\n");
}

#[test]
fn a_rebuild_after_an_edit_is_shared_like_a_first_build() {
    let s = with_job("in", "cp $1/in made/out");
    gives(&s, "--remote-cache shared", "1");
    gives(s.write("src/a/in", "2"), "--remote-cache shared", "2");
    gives(&s, "--remote-cache shared --cache-dir other", "2").statuses("a=cached");
}

#[test]
fn an_incremental_result_is_marked_answers_only_its_kind_and_is_not_shared() {
    let s = with_job("in", "cat $1/in >> made/out");
    let is_marked =
        || s.read("staging/share/stage/manifest.json").contains("\"incremental\": true");
    gives(&s, "--prefix staging", "1");
    s.sh("cp -a staging first");
    gives(s.write("src/a/in", "2"), "--incremental --remote-cache shared", "12")
        .stderr_has("a: not uploaded to the remote cache, since it was built with --incremental")
        .never_says("configuring");
    assert!(is_marked() && !s.path("shared").exists());
    s.stage("diff first staging").exits(1).stdout_has("the new one was built with --incremental");
    s.build("").env("STAGE_INCREMENTAL", "1").ok().statuses("a=cached");
    s.build("")
        .env("STAGE_INCREMENTAL", "maybe")
        .exits(2)
        .stderr_has("STAGE_INCREMENTAL is 1 or 0");
    gives(&s, "", "2").statuses("a=built");
    gives(&s, "--incremental", "2").statuses("a=cached");
    assert!(!is_marked());
    gives(s.write("src/a/in", "3"), "--incremental --clean", "3");
    assert!(!is_marked());
}

#[test]
fn incremental_compiles_what_an_edit_reaches_whatever_its_time() {
    let s = Sandbox::base_and_app();
    s.build("").ok();
    s.sh("sed -i s/42/41/ src/base/base.c; touch -d 1999-01-01 src/base/base.c");
    s.build("--incremental").ok().statuses("base=built app=built").never_says("configuring");
    s.build_log("base").stdout_has("base.c.o").never_says("other.c.o");
    s.build_log("app").never_says("Building");
    s.script("staging/bin/app").exits(1);
    s.build("--incremental -D base:CMAKE_C_FLAGS=-g").ok().stderr_has("base: configuring");
    s.write("src/more/share/more", "").folder_component("more", "");
    s.write("stack/app.toml", "needs = ['base', 'more']\nsource.path = '../src/app'");
    s.build("--incremental -D base:CMAKE_C_FLAGS=-g").ok().stderr_has("app: configuring");
}

#[test]
fn incremental_keeps_the_folder_of_a_failure_and_forgets_a_removed_file() {
    let s = with_job(
        "in",
        "echo ran >> count; test $(cat $1/in) != bad; echo $(cat count; ls $1/list) > made/out",
    );
    gives(s.write("src/a/list/x", "").write("src/a/list/y", ""), "--incremental", "ran x y");
    s.write("src/a/in", "bad").build("--incremental").exits(1);
    s.script("staging.failures/a/repro.sh").exits(1).stdout_has("FAILED");
    s.write("src/a/in", "2").sh("rm src/a/list/x");
    gives(&s, "--incremental", "ran ran ran ran y");
}

#[test]
fn tests_get_a_folder_that_no_other_tests_have_used_and_reach_no_tree() {
    let s = with_job("in", "cp $1/in made/out");
    let test = "test ! -e made/litter && touch made/litter && echo spoilt > made/out";
    s.append("src/a/CMakeLists.txt", &format!("enable_testing()\nadd_test(t sh -c \"{test}\")"));
    let first = gives(&s, "--check a", "1");
    assert_eq!(first.stderr.matches("a: configuring").count(), 1);
    gives(&s, "--check a", "1").statuses("a=cached");
    gives(s.write("src/a/README", ""), "", "1");
    assert!(!s.path("staging/share/litter").exists());
    gives(s.write("src/a/in", "2"), "--incremental --check a", "2").never_says("configuring");
}

#[test]
fn no_build_changes_the_store() {
    let s = with_job("", "echo edit >> $ROCM_PATH/share/data; cp $1/in made/out; ln made/out kept");
    s.write("src/data/share/data", "right").folder_component("data", "");
    let link = "file(CREATE_LINK ${CMAKE_BINARY_DIR}/kept $ENV{DESTDIR}/proc/stage/share/linked)";
    s.append("src/a/CMakeLists.txt", &format!("install(CODE [[{link}]])"));
    s.write("stack/a.toml", "needs = ['data']\nsource.path = '../src/a'").build("").ok();
    assert_eq!(s.read("staging/share/data"), "right");
    let before = s.snapshot("store/v1/installed");
    s.stage("shell stack a -- sh -ec").arg("echo edit | tee -a kept $ROCM_PATH/share/data").ok();
    s.write(
        "src/a/job.sh",
        "echo edit >> $(ls $ROCM_PATH/../../../../installed/data-*/tree/share/data)",
    );
    s.build("").exits(1).stdout_has("Read-only file system");
    assert_eq!(s.snapshot("store/v1/installed"), before);
}

#[test]
fn a_daemon_of_any_step_does_not_keep_the_folder_locked() {
    let s = Sandbox::new();
    // Each lives until the sandbox is gone.
    let daemon = format!(
        "execute_process(COMMAND setsid -f sh -c [[while test -e {}; do sleep 0.2; done]] OUTPUT_FILE /dev/null ERROR_FILE /dev/null)",
        s.root.display()
    );
    s.project("a", "", &format!("{daemon}\ninstall(CODE [=[{daemon}]=])")).build("").ok();
    s.write("src/a/README", "").script("timeout 120 stage build stack").ok().never_says("waiting");
}

#[test]
fn leaving_a_linked_folder_never_reaches_another_file_than_in_the_checkout() {
    let s = Sandbox::new();
    s.c_project("a", "", "add_executable(a a.c)\ninstall(TARGETS a)");
    s.write("src/a/a.c", "#include \"vendor/api.h\"\nint main() { return VALUE; }");
    s.write("lib/include/api.h", "#include \"../value.h\"").write("lib/value.h", "#define VALUE 0");
    s.write("src/a/value.h", "#define VALUE 1").link("src/a/vendor", "../../lib/include");
    let ran = s.build("").exits(1).stderr_has("it uses vendor/../value.h, which is");
    ran.stderr_has("/lib/value.h in the checkout, but value.h in the build's copy");

    s.sh("rm src/a/vendor; mv lib src/a");
    s.link("src/a/vendor", "lib/include").build("").ok();
    s.sh("staging/bin/a");
}
