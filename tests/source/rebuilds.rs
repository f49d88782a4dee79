//! A change to the real stack compiles only what it touches.

use std::process::Command;

use crate::machine::{BUILD, Machine, machine, with_status};
use crate::support::{Cmd, STAGE};

/// Runs a build, and returns the components that it built and how many files ccache did not have.
fn rebuild(machine: &Machine, build: &str) -> (Vec<String>, u32) {
    let ccache = "store/v1/installed/ccache-*/tree/bin/ccache -d store/v1/ccache/objects-*";
    let script = format!("{ccache} -z >&2; {build} --prefix rebuilt --format json");
    let report = machine.run(&script).ok().json();
    let built = with_status(&report, "built").into_iter().map(Into::into).collect();
    let misses = machine.run(&format!("{ccache} --print-stats | sed -n 's/^cache_miss.//p'")).ok();
    (built, misses.stdout.trim().parse().unwrap())
}

#[test]
fn an_edit_to_a_checkout_of_the_runtime_compiles_one_file() {
    let machine = machine();
    // The machine has no git, since a build of this stack needs none.
    machine.run("rm -rf mine").ok();
    let init = Cmd(Command::new(STAGE)).words("init --from source-6.4 --checkout rocr-runtime");
    init.arg(machine.path("mine")).arg("--cache-dir").arg(machine.path("store")).ok();
    let build = BUILD.replace("source-6.4", "mine");
    assert_eq!(rebuild(&machine, &build), (vec![], 0));

    let edit =
        r#"echo "const char edited$(date +%s%N)[1];" >> mine/rocr-runtime/libhsakmt/src/version.c"#;
    for mode in ["", "--incremental"] {
        machine.run(edit).ok();
        let (built, compiled) = rebuild(&machine, &format!("{build} --only rocr-runtime {mode}"));
        assert_eq!((built, compiled), (vec!["rocr-runtime".into()], 1), "{mode}");
    }
}

#[test]
fn cached_objects_give_the_bytes_of_the_first_build() {
    let machine = machine();
    let forget = "rm -r store/v1/installed/{,raw-}{rocr-runtime,clr}-*";
    let (built, compiled) = rebuild(&machine, &format!("{forget}; {BUILD}"));
    assert_eq!((built.len(), compiled), (2, 0), "{built:?}");
    machine.run("diff -r --no-dereference first rebuilt").ok();
}

#[test]
fn a_stack_that_adds_an_exception_builds_nothing() {
    let machine = machine();
    let exception = "{ rule = 'path-leak', path = 'share/doc', reason = 'prose' }";
    machine.write(
        "excepted/stack.toml",
        &format!("extends = 'source-6.4'\nverify.exceptions = [{exception}]"),
    );
    assert_eq!(rebuild(&machine, &BUILD.replace("source-6.4", "excepted")), (vec![], 0));
}

#[test]
fn a_stack_that_adds_a_link_builds_nothing() {
    let machine = machine();
    machine.write("linked/stack.toml", "extends = 'source-6.4'");
    machine.write("linked/hipcc.toml", "inherit = true\nlinks.'hip/bin/hipcc' = '../../bin/hipcc'");
    assert_eq!(rebuild(&machine, &BUILD.replace("source-6.4", "linked")), (vec![], 0));
    machine.run("test -x rebuilt/hip/bin/hipcc").ok();
}

#[test]
fn the_stack_that_init_writes_builds_nothing() {
    let machine = machine();
    machine.run("rm -rf written; stage init written --from source-6.4").ok();
    assert_eq!(rebuild(&machine, &BUILD.replace("source-6.4", "written")), (vec![], 0));
}
