//! `stage shell`.

use crate::support::*;

fn with_need() -> Sandbox {
    let s = Sandbox::new();
    s.write("src/data/share/data", "right").folder_component("data", "").write("src/a/in", "right");
    s.project("a", "needs = ['data']\ncmake.env.WORD = 'set'", "add_custom_command(OUTPUT made/out COMMAND cat ${CMAKE_SOURCE_DIR}/in ${ROCM_PATH}/share/data > made/out)
        add_custom_target(t ALL DEPENDS made/out)\ninstall(DIRECTORY ${CMAKE_BINARY_DIR}/made/ DESTINATION share)");
    s
}

#[test]
fn a_command_gets_the_builds_folder_and_environment_and_gives_its_exit_code() {
    let s = with_need();
    let shell =
        |script: &str| s.stage("shell stack a -- sh -c").arg(script).env("SECRET", "hunter2");
    shell("ninja && cat made/out && env; exit 7")
        .exits(7)
        .stdout_has("rightright")
        .stdout_has("WORD=set")
        .never_says("hunter2");
    s.sh("echo ls | SHELL=/bin/sh stage shell stack a").stdout_has("CMakeCache.txt");
    s.stage("shell stack a -- absent").exits(127);
    s.stage("shell stack data").exits(2).stderr_has("data is prebuilt");
    s.append("src/a/CMakeLists.txt", "message(FATAL_ERROR broken)");
    shell("ls").ok().stderr_has("broken").stdout_has("CMakeCache.txt");
}

#[test]
fn nothing_that_is_done_there_reaches_a_tree() {
    let s = with_need();
    for (index, deed) in [
        "echo wrong > ../source/a/in; ninja",
        "echo wrong > made/out; touch made/litter",
        "echo wrong > $ROCM_PATH/share/data; rm made/out; ninja",
        "echo 'file(WRITE $ENV{DESTDIR}/proc/stage/share/litter x)' >> cmake_install.cmake",
    ]
    .into_iter()
    .enumerate()
    {
        s.stage("shell stack a -- sh -ec").arg(deed).ok();
        s.write("src/a/README", index.to_string()).build("").ok();
        assert_eq!(
            s.sh("cd staging/share; ls; cat data out").stdout,
            "data\nout\nstage\nrightrightright",
            "{deed}"
        );
    }
}

#[test]
fn incremental_takes_up_the_shells_work_and_undoes_its_edits_to_the_copies() {
    let s = with_need();
    let deed = "echo wrong | tee ../source/a/in ../source/a/new $ROCM_PATH/share/data; touch own";
    s.stage("shell stack a -- sh -ec").arg(deed).ok();
    s.build("--incremental").ok().never_says("configuring");
    assert_eq!(s.read("staging/share/out"), "rightright");
    s.stage("shell stack a -- sh -ec").arg("test -e own -a ! -e ../source/a/new").ok();
    s.stage("shell stack a -- cmake -DWORD=other .").ok();
    s.write("src/a/README", "").build("--incremental").ok().stderr_has("a: configuring");
}
