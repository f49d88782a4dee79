//! `stage targets`, with clang's bundler as the referee.

use super::gpu_fixtures::*;
use crate::support::Sandbox;

#[test]
fn each_size_is_that_of_the_code_that_the_bundler_extracts() {
    let s = Sandbox::new();
    hip_source(&s, "one");
    let script = format!(
        "mkdir -p t/lib; {HIP} --offload-arch=gfx1030 --offload-arch=gfx90a:xnack{{+,-}} one.hip
         clang -shared one.o -o t/lib/libone.so
         objcopy -O binary -j .hip_fatbin t/lib/libone.so fat
         for id in $(clang-offload-bundler -type=o -list -input=fat | grep amdgcn); do
             clang-offload-bundler -type=o -unbundle -input=fat -targets=$id -output=code
             echo ${{id#*--}} $(stat -c %s code)
         done"
    );
    let extracted = llvm(&s, &script).stdout;
    s.write("t/share/packed.co", compress(&std::fs::read(s.path("fat")).unwrap(), 3));

    let table = s.stage("targets t --format json").ok().json();
    assert_eq!(extracted.lines().count(), 3);
    for row in table["code"].as_array().unwrap() {
        assert_eq!(row["targets"].as_object().unwrap().len(), 3, "{row}");
        for (target, size) in extracted.lines().map(|line| line.split_once(' ').unwrap()) {
            assert_eq!(row["targets"][target]["bytes"].to_string(), size, "{row}");
        }
    }
    let number = |value: &serde_json::Value| value.as_u64().unwrap();
    let plain = &table["code"][0];
    let both = ["gfx90a:xnack+", "gfx90a:xnack-"].map(|t| number(&plain["targets"][t]["bytes"]));
    assert_eq!(number(&plain["gpus"]["gfx90a"]["bytes"]), both[0] + both[1]);
    let column = &table["gpus"][0];
    assert_eq!(column["gpu"], "gfx90a");
    assert_eq!(number(&column["total"]), number(&table["common"]) + number(&column["stored"]));
}

#[test]
fn every_target_of_the_code_has_a_column_also_one_that_is_newer_than_stage() {
    let s = Sandbox::new();
    let mut strict = code_object(&s, "gfx90a");
    strict[48..50].copy_from_slice(&[0xeb, 0]);
    s.write("t/share/loose/k.co", strict).write("t/share/k.co", bundle(&s, &["gfx14-generic"]));
    let table = s.stage("targets t --format json").ok().json();
    let columns: Vec<_> = table["gpus"].as_array().unwrap().iter().map(|own| &own["gpu"]).collect();
    assert_eq!(columns, ["gfx1250-strict", "gfx14-generic"]);
}

#[test]
fn a_tree_without_code_says_so_and_corrupt_code_fails() {
    let s = Sandbox::healthy();
    s.stage("targets t").ok().stdout_has("no GPU code found");
    s.write("t/share/k.co", &bundle(&s, &["gfx90a"])[..60]);
    s.stage("targets t").exits(1).stdout_has("corrupt: share/k.co: ");
    s.stage("targets absent").exits(2).stderr_has("absent");
}
