//! What the manifest, the SBOM and `diff` say of where a component came from.

use serde_json::{Value, json};

use super::fixtures::GIT;
use crate::support::*;

const PATCH: &str = "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-old\n+new\n";

fn with_word(recipe: &str) -> Sandbox {
    let s = Sandbox::new();
    s.project("a", recipe, "option(FAST \"\" OFF)\ninstall(FILES word DESTINATION share)");
    s.write("src/a/word", "old\n").write("stack/fix.patch", PATCH);
    s
}

fn component(s: &Sandbox) -> Value {
    let manifest = s.read("staging/share/stage/manifest.json");
    serde_json::from_str::<Value>(&manifest).unwrap()["components"][0].take()
}

fn sbom(s: &Sandbox) -> Ran {
    s.sh("stage pack staging -o t.tar >&2; tar -xOf t.tar share/stage/sbom.cdx.json")
}

#[test]
fn a_checkout_is_named_by_its_commit_and_is_dirty_if_the_build_saw_other_files() {
    let s = with_word("");
    s.sh(&format!(
        "cd src/a; echo 'build\n*.inc' > .gitignore; git init -q; git add .; {GIT} commit -qm one"
    ));
    let commit = s.sh("git -C src/a rev-parse HEAD").stdout;
    s.build("--prefix first").ok();
    for (change, is_dirty) in [
        ("cmake -G Ninja -B build", false),
        ("touch ignored.inc", true),
        ("rm ignored.inc; echo edit > word", true),
        ("git checkout word", false),
        ("touch new", true),
        ("rm new; git update-index --assume-unchanged word; echo hidden > word", true),
    ] {
        s.sh(&format!("cd src/a; {change}"));
        s.build("").ok();
        let origin = &component(&s)["origins"][0];
        let found = (origin["commit"].as_str(), origin["dirty"] == true);
        assert_eq!(found, (Some(commit.trim()), is_dirty), "{change}");
    }
    sbom(&s).stdout_has(commit.trim()).stdout_has("stage:dirty");
    s.stage("diff first staging").exits(1).stdout_has("with uncommitted changes");
}

#[test]
fn an_archive_has_its_own_hash() {
    let s = with_word("");
    s.sh("tar -C src -czf a.tar.gz a");
    let (url, hash) = (s.path("a.tar.gz"), s.sha256("a.tar.gz"));
    let source = format!("source = {{ url = 'file://{}', sha256 = '{hash}' }}", url.display());
    s.write("stack/a.toml", source).build("").ok();
    assert_eq!(component(&s)["origins"][0]["sha256"], hash);
    sbom(&s).stdout_has(&hash);
}

#[test]
fn patches_and_defines_are_recorded_and_compared_without_secrets() {
    let s = with_word("");
    s.build("--prefix first").ok();
    s.write("stack/stack.toml", "cmake.defines = { FAST = false, CMAKE_C_FLAGS = '-a' }");
    s.write("stack/a.toml", "patches = ['fix.patch']\nsource.path = '../src/a'");
    s.build("-D a:FAST:BOOL=ON -D a:CMAKE_C_FLAGS=-b -D a:apiToken=hunter2")
        .words("-D a:FROM=https://me:hunter2@example.com/x")
        .arg(format!("-Da:AT={0}/x;{0}2", s.path("store").display()))
        .ok();
    let (own, hash) = (component(&s), s.sha256("stack/fix.patch"));
    assert_eq!(own["patches"], json!([{ "name": "fix.patch", "sha256": hash }]));
    let defines = json!({
        "FAST": "ON", "CMAKE_C_FLAGS": "-a -b", "apiToken": "<hidden>",
        "FROM": "https://example.com/x", "AT": format!("<store>/x;{}2", s.path("store").display()),
    });
    assert_eq!(own["defines"], defines);
    sbom(&s).stdout_has(&format!("{hash}  fix.patch")).stdout_has("FAST=ON").never_says("hunter2");
    s.stage("diff first staging")
        .exits(1)
        .stdout_has("the patch fix.patch")
        .stdout_has("the define FAST: `ON`");
}

#[test]
fn only_applied_patches_are_listed_and_two_may_share_a_name() {
    let s = with_word("patches = ['fix.patch', 'more/fix.patch']");
    s.write("stack/more/fix.patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+new\n");
    s.build("--prefix first").ok();
    s.write("src/a/word", "new\n").build("").ok().stderr_has("skipped");
    assert_eq!(component(&s)["patches"][0]["sha256"], s.sha256("stack/more/fix.patch"));
    s.stage("diff first staging").exits(1).stdout_has("the patch fix.patch changed");
}

#[test]
fn an_edit_to_the_tree_of_onto_is_credited_to_no_component() {
    let s = with_word("");
    s.write("src/b/share/b", "").folder_component("b", "").build("--prefix old").ok();
    s.write("old/share/b", "edit")
        .build("--only a --onto old")
        .ok()
        .stderr_has("is credited with share/b");
    assert!(!s.read("staging/share/stage/manifest.json").contains("\"component\": \"b\""));
}

#[test]
fn a_flag_that_cmake_never_read_is_a_warning_on_every_run() {
    let s = with_word("cmake.reject = ['Warning']");
    s.build("-D a:FAST=ON --deny-warnings").ok().never_says("never read");
    for status in ["a=built", "a=cached"] {
        let ran = s.build("-D a:FATS:BOOL=ON --deny-warnings").exits(1);
        ran.statuses(status).stderr_has("warning: a: CMake never read -D FATS,");
    }
}

#[test]
fn init_writes_a_patched_checkout_that_the_new_stack_builds() {
    let s = with_word("version = '1.2'\npatches = ['fix.patch']");
    s.sh(&format!("cd src/a; git init -q; git add .; {GIT} commit -qm one; git tag v1.2"));
    s.write("src/a/.gitignore", "word").build("").ok();
    s.stage("init mine --from stack --checkout a").ok().stdout_has("mine/a\n");
    s.stage("build mine --format json").ok().statuses("a=cached");
    assert_eq!(s.sh("git -C mine/a status --porcelain --ignored; cat mine/a/word").stdout, "new\n");
    assert_eq!(s.sh("git -C mine/a describe").stdout, "v1.2\n");
    // An edit of a patched line must not make the patch fail.
    s.write("mine/a/word", "mine\n").stage("build mine").ok();
    let own = component(&s);
    assert_eq!(s.read("staging/share/word"), "mine\n");
    assert_eq!([&own["version"], &own["origins"][0]["dirty"]], [&json!("1.2"), &json!(true)]);

    s.stage("init mine --from stack --checkout a").exits(2).stderr_has("exists");
    s.stage("init other --checkout comgr").exits(2).stderr_has("comgr is prebuilt in this stack");
    assert!(s.read("mine/a/word") == "mine\n" && !s.path("other").exists());
}
