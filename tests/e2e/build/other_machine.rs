//! `build --sysroot` and `--host`: a tree is judged for the machine that will load it.

use crate::support::*;

/// A tree that needs `libextra.so.1` of its host. Only the sysroot `host` has that.
fn tree_for_another_machine() -> Sandbox {
    let s = Sandbox::new();
    s.library("host/lib/x86_64-linux-gnu/libextra.so.1", ANSWER, "").make_host();
    s.program("src/app/bin/app", ASKS, "host/lib/x86_64-linux-gnu/libextra.so.1");
    s.folder_component("app", "").write("stack/stack.toml", "verify.allow-host = ['libextra']");
    s
}

#[test]
fn a_tree_that_fails_here_is_published_for_a_root_that_suits_it() {
    let s = tree_for_another_machine();
    s.build("").exits(1).finds(&["error unresolved bin/app"]);
    s.build("--sysroot host").ok().finds(&[]);
    assert!(s.path("staging/bin/app").exists());
    // An unchanged tree is judged again, for whichever machine is named now.
    s.build("").exits(1).finds(&["error unresolved bin/app"]);
}

#[test]
fn a_saved_runner_can_refuse_a_tree_that_is_fine_here() {
    let s = Sandbox::new();
    s.make_host().sh("rm host/lib/x86_64-linux-gnu/libstdc++.so.6; ldconfig -r host");
    s.stage("doctor --sysroot host --save runner.json").run();
    s.program("src/app/bin/app", "int main(void) {}", "-lstdc++").folder_component("app", "");
    s.build("--host runner.json").exits(1).finds(&["error unresolved bin/app"]);
    s.build("").ok().finds(&[]);
}
