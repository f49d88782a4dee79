use serde_json::{Value, json};

use super::fixtures::{assert_tidy, plain_tree, staged_tree};
use crate::support::{REPOSITORY, Sandbox, built};

/// Each entry's type, mode, name and target, then each file's hash.
fn listing(sandbox: &Sandbox, folder: &str) -> String {
    let script = "find . -mindepth 1 -printf '%y %m %n %P -> %l\\n' | sort -k4
                  find . -type f -exec sha256sum {} + | sort -k2";
    sandbox.sh(&format!("cd {folder}; {script}")).stdout
}

#[test]
fn plain_tar_restores_links_modes_and_long_names() {
    let sandbox = plain_tree();
    let long = format!("share/{0}/{0}", "n".repeat(150));
    sandbox
        .write(format!("plain/{long}"), "deep")
        .link("plain/far", &long)
        .link("plain/untidy", "./lib//../lib/")
        .write(format!("plain/{}", "x".repeat(100)), "fills the field")
        .write("plain/BZh9", "comes first, and is not bzip2")
        .write("plain/empty", "")
        .sh("cd plain; mkdir -m 750 hollow; chmod 600 empty; ln bin/app bin/again");
    for name in ["a.tar.zst", "a.tar.gz", "a.tgz", "a.tar"] {
        sandbox.stage("pack plain -o").arg(name).ok().stdout_has(name);
        sandbox.sh(&format!("rm -rf out; mkdir out; tar -C out -xpf {name}"));
        assert_eq!(listing(&sandbox, "out"), listing(&sandbox, "plain"), "{name}");
        sandbox.sh("out/bin/app").stdout_has("the answer is 42");
        sandbox.stage("verify --format json").arg(name).ok().finds(&[]);
    }
    sandbox
        .sh("zstd -t a.tar.zst && gzip -t a.tar.gz && pzstd a.tar -o b.zst && stage verify b.zst");
    assert_tidy(&sandbox);
}

#[test]
fn the_bytes_depend_on_no_path_time_owner_umask_or_number_of_cores() {
    let sandbox = staged_tree();
    // Large enough for several jobs of either compressor.
    sandbox.sh("seq 3000000 > core/share/core/table.txt; stage build ./stack");
    sandbox.sh("umask 077; mkdir else; cp -dr staging else/where
                find else -exec touch -h -d 2001-02-03 {} +; chown -hR 1234:1234 else");
    for name in ["tar.zst", "tar.gz"] {
        sandbox.stage(&format!("pack staging -o a.{name}")).env("RAYON_NUM_THREADS", "1").ok();
        let second = sandbox.stage(&format!("pack else/where/ -o b.{name} --format json"));
        let told = second.env("RAYON_NUM_THREADS", "5").ok().json();
        sandbox.sh(&format!(
            "cmp a.{name} b.{name}; tar -xOf a.{name} share/core/table.txt | cmp - <(seq 3000000)"
        ));
        sandbox
            .sh(&format!("sha256sum a.{name}"))
            .stdout_has(told["archive"]["sha256"].as_str().unwrap());
    }
}

#[test]
fn source_date_epoch_is_the_time_of_every_entry() {
    let sandbox = plain_tree();
    let times = "tar --utc --full-time -tvf a.tar.gz | awk '{ print $2, $4, $5 }' | sort -u";
    for (value, time) in [("", "1970-01-01 00:00:00"), (" 1700000000\r\n", "2023-11-14 22:13:20")] {
        sandbox.stage("pack plain -o a.tar.gz").env("SOURCE_DATE_EPOCH", value).ok();
        assert_eq!(sandbox.sh(times).stdout, format!("0/0 {time}\n"));
    }
    for value in ["yesterday", "-1", "1.5", "1700000000000"] {
        let pack = sandbox.stage("pack plain -o b.tar.gz").env("SOURCE_DATE_EPOCH", value);
        pack.exits(2).stderr_has("SOURCE_DATE_EPOCH").stderr_has(value);
    }
}

#[test]
fn a_tree_that_fails_is_not_packed_and_the_old_archive_stays() {
    let sandbox = staged_tree();
    sandbox.write("a.tar.zst", "old").write("staging/share/core/table.txt", "changed");
    let pack = || sandbox.stage("pack staging -o a.tar.zst --strip all");
    pack().exits(1).stdout_has("error[manifest]").stdout_has("nothing was written");
    let told = pack().words("--format json").exits(1);
    assert_eq!(told.finds(&["error manifest share/core/table.txt"]).json()["archive"], Value::Null);
    assert_eq!(sandbox.read("a.tar.zst"), "old");
    assert!(!sandbox.path("a.debug.tar.zst").exists());
    assert_tidy(&sandbox);
}

#[test]
fn the_settings_that_let_a_tree_pass_travel_with_it() {
    let sandbox = staged_tree();
    sandbox
        .write("limits.toml", "glibc = '2.5'")
        .stage("pack -o a.tar --config limits.toml")
        .exits(1)
        .stdout_has("error[glibc]");
    sandbox.stage("pack -o a.tar --allow-host libz").ok();
    sandbox.sh("tar -xOf a.tar share/stage/manifest.json").stdout_has("libz");
}

#[test]
fn only_runtime_leaves_out_what_serves_to_build() {
    let sandbox = staged_tree();
    sandbox
        .write("core/lib/cmake/core/core-config.cmake", "")
        .link("core/headers", "include")
        .link("core/share/core/table.h", "../../include/core.h")
        .link("core/lib/libother.a", "libcore.a")
        .write("core/share/kernel.bc", "BC");
    sandbox.stage("build ./stack").ok();
    sandbox.stage("pack staging --only runtime -o a.tar.zst").ok();
    let expected = "bin/ bin/app lib/ lib/libcore.so lib/libcore.so.1 \
                    share/ share/core/ share/core/table.txt share/kernel.bc share/stage/ \
                    share/stage/manifest.json share/stage/sbom.cdx.json\n";
    assert_eq!(sandbox.sh("tar -tf a.tar.zst | xargs").stdout, expected);
    sandbox.stage("verify a.tar.zst --format json").ok().finds(&[]);
}

#[test]
fn a_tree_that_needs_what_only_runtime_drops_is_refused() {
    let sandbox = plain_tree();
    sandbox.write("plain/include/marker.h", "").link("plain/include/libs", "../lib").program(
        "plain/bin/app",
        "int main() {}",
        "-Lplain/lib -lcore -Wl,-rpath,$ORIGIN/../include/libs",
    );
    sandbox.stage("pack plain -o whole.tar").ok();
    sandbox.stage("pack plain -o part.tar --only runtime").exits(1).stdout_has("--only runtime");
    assert!(!sandbox.path("part.tar").exists());
}

#[test]
fn an_archive_packs_again_to_itself_and_serves_as_a_package() {
    let sandbox = staged_tree();
    sandbox.sh("stage pack staging -o a.tar.zst --strip all; mkdir out; tar -C out -xf a.tar.zst
                stage pack out -o b.tar.zst --strip all; cmp a.tar.zst b.tar.zst");
    sandbox.write("second/all.toml", "packages = [{ path = '../a.tar.zst' }]");
    sandbox.stage("build ./second --prefix again").ok();
    sandbox.stage("verify again --format json").ok().finds(&[]);
    sandbox.sh("again/bin/app").stdout_has("the answer is 42");
}

#[test]
fn the_sbom_names_components_versions_licences_and_hashes() {
    let sandbox = staged_tree();
    sandbox.sh("stage pack staging -o a.tar --strip all; mkdir out; tar -C out -xf a.tar");
    let bill = sandbox.sh("cat out/share/stage/sbom.cdx.json").never_says("stage-test-").json();
    assert_eq!((&bill["bomFormat"], &bill["specVersion"]), (&json!("CycloneDX"), &json!("1.5")));
    let [core, app] = &bill["components"].as_array().unwrap()[..] else { panic!("{bill}") };
    assert_eq!((&core["name"], &core["version"]), (&json!("core"), &json!("1.2")));
    assert_eq!(core["licenses"], json!([{ "expression": "MIT OR NCSA" }]));
    assert_eq!(app["licenses"], json!([{ "license": { "name": "see the README" } }]));
    let of_shipped_files = sandbox.sh("cd out; sha256sum bin/app | sha256sum");
    of_shipped_files.stdout_has(app["hashes"][0]["content"].as_str().unwrap());
}

#[test]
fn the_real_stack_compiles_a_kernel_once_trimmed_stripped_and_unpacked() {
    let sandbox = Sandbox::new();
    let pack = sandbox.stage("pack -o rocm.tar.zst --only runtime --strip all --level 1");
    pack.arg(built("rocm-6.3")).ok();
    sandbox.sh("mkdir out; tar -C out -xf rocm.tar.zst");
    sandbox.stage("verify out --deny-warnings").ok();
    sandbox.stage("smoke out").ok().stdout_has("gfx90a");

    let bill = sandbox.sh("cat out/share/stage/sbom.cdx.json").json();
    let mut components = bill["components"].as_array().unwrap().iter();
    let package = &components.find(|own| own["name"] == "comgr").unwrap()["components"][0];
    let purl = package["purl"].as_str().unwrap();
    assert!(
        purl.starts_with("pkg:conda/rocm-comgr@6.3.3?") && purl.contains("channel=conda-forge")
    );
    let recipe = sandbox.read(format!("{REPOSITORY}/recipes/rocm-6.3/comgr.toml"));
    assert!(recipe.contains(package["hashes"][0]["content"].as_str().unwrap()));
    assert!(package["licenses"].is_array(), "{package}");
}

#[test]
fn only_runtime_leaves_a_compiler_its_own_headers() {
    let s = Sandbox::new();
    s.stage("pack -o out.tar --only runtime").arg(built("debian-5.2")).ok();
    s.sh("tar -tf out.tar").stdout_has("/include/stddef.h").never_says("hip/hip_runtime.h");
    s.verify("out.tar").finds(&[]);
}
