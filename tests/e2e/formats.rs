//! What users have stored must open in every later release. Never regenerate `tests/formats`.

use crate::support::*;

fn stored(format: u32) -> Sandbox {
    let s = Sandbox::new();
    s.script("cp -a \"$0\"/. .").arg(format!("{REPOSITORY}/tests/formats/{format}")).ok();
    s
}

#[test]
fn the_recipes_lock_file_store_and_manifest_of_format_1_open() {
    let s = stored(1);
    s.verify("tree").finds(&[]);
    s.build("--only data --offline").ok().statuses("data=cached");
    s.sh("diff -r staging tree");
    s.build("--offline")
        .env("PATH", "/nonexistent")
        .exits(2)
        .stdout_has("pool/main/n/numactl/libnuma1_2.0.16-1_amd64.deb is not in the store");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let s = stored(1);
    s.sh("sed -i 's/\"version\": 1/\"version\": 2/' tree/share/stage/manifest.json; sed -i 's/format = 1/format = 3/' stack/stage.lock");
    s.verify("tree").stdout_has("format 2 needs a newer stage");
    s.build("").exits(2).stdout_has("stage.lock:2: format 3 needs a newer stage");
}

#[test]
fn the_recipes_lock_file_store_and_manifest_of_format_2_open() {
    let s = stored(2);
    s.verify("tree").finds(&[]);
    let items = s.stage("cache info --format json").ok().stdout;
    assert!(items.contains("\"raw-made-") && items.contains("\"made-"), "{items}");
    // What was compiled is built once more, since it could have come from a used build folder.
    let built = s.build("--only made --offline").ok().statuses("data=cached made=built");
    built.never_says("damaged");
    s.sh("diff -r --exclude stage staging tree");

    let lock = s.read("stack/stage.lock");
    let without_solver = s.build("--only zlib --offline").env("PATH", "/nonexistent").exits(2);
    without_solver.stderr_has("libzlib-1.3.2-h25fd6f3_3.conda is not in the store");
    assert_eq!(s.read("stack/stage.lock"), lock);
}

#[test]
fn a_saved_host_of_format_2_opens() {
    let s = stored(2);
    s.library("t/lib/libx.so", "int f() { return puts(\"\"); }", "");
    s.stage("verify t --host runner.json --format json").ok().finds(&[]);
    s.library("t/lib/liby.so", "", "-l:libnuma.so.1");
    s.stage("verify t --host runner.json").exits(1).stdout_has("libnuma.so.1");
}

#[test]
fn a_baseline_of_format_2_excuses_its_own_failures_only() {
    let s = stored(2);
    s.stage("test tree suite -o new").exits(1);
    s.stage("test tree suite -o new --baseline results/junit.xml").ok();
    s.write("suite/CTestTestfile.cmake", "add_test(passes false)\nadd_test(fails false)\n");
    s.stage("test tree suite -o new --baseline results/junit.xml").exits(1);
}

#[test]
fn bundles_of_format_2_make_way_for_new_ones_and_keep_what_was_added() {
    let s = stored(2);
    s.write("staging.failures/made/notes", "mine").build("--only made --offline").ok();
    assert_eq!(s.sh("ls staging.failures/made").stdout, "notes\n");
    s.write("suite/CTestTestfile.cmake", "add_test(fails true)\n");
    s.stage("test tree suite -o results").ok();
    assert!(!s.path("results/failures/fails").exists());
}

#[test]
fn a_setting_that_was_added_to_a_manifest_of_format_2_is_kept() {
    let s = stored(2);
    let path = "tree/share/stage/manifest.json";
    let mut manifest: serde_json::Value = serde_json::from_str(&s.read(path)).unwrap();
    manifest["policy"]["glibc"] = "2.28".into();
    s.write(path, manifest.to_string()).build("--only made --offline --prefix tree").ok();
    assert_eq!(s.read("tree.kept/share/stage/manifest.json"), manifest.to_string());
}
