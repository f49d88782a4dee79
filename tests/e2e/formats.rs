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
        .says("pool/main/n/numactl/libnuma1_2.0.16-1_amd64.deb is not in the store");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let s = stored(1);
    s.sh("sed -i 's/\"version\": 1/\"version\": 2/' tree/share/stage/manifest.json; sed -i 's/format = 1/format = 3/' stack/stage.lock");
    s.verify("tree").says("format 2 needs a newer stage");
    s.build("").exits(2).says("stage.lock:2: format 3 needs a newer stage");
}
