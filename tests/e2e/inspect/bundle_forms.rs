//! Which bundles a runtime takes: their compressed headers, their entries' names, generic code.

use std::collections::BTreeSet;

use super::gpu_code::{fat_binary, runtime_library};
use crate::ship::gpu_fixtures::*;
use crate::support::*;

const REFUSED: &[&str] = &["error gpu-target lib/libfat.so"];

/// A plain bundle with one entry. LLVM's bundler would correct the name.
fn bundle_named(name: &str, code: &[u8]) -> Vec<u8> {
    let numbers = [1, 4096, code.len(), name.len()].map(|number| (number as u64).to_le_bytes());
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &numbers.concat()[..], name.as_bytes()].concat();
    bytes.resize(4096, 0);
    [&bytes, code].concat()
}

#[test]
fn verify_refuses_exactly_what_each_real_runtime_refuses() {
    let s = Sandbox::new();
    let code = code_object(&s, "gfx90a");
    let add = |name: String, section: &[u8]| {
        library_with(&s, &format!("cases/lib{name}.so"), "", &[(".hip_fatbin", section)]);
    };
    for kind in ["hip", "hipv4", "openmp"] {
        for environment in ["", "-", "-unknown"] {
            let name = format!("{kind}-amdgcn-amd-amdhsa{environment}-gfx90a");
            let plain = bundle_named(&name, &code);
            add(format!("{name}-header-2"), &compress(&plain, 2));
            add(name, &plain);
        }
    }
    let usual = bundle_named("hipv4-amdgcn-amd-amdhsa--gfx90a", &code);
    add("header-3".into(), &compress(&usual, 3));
    // With zstd, as clang writes it. zlib would forgive the bytes that HIP takes beyond the end.
    let version_2 = compress(&usual, 2);
    let version_1 = [b"CCOB\x01\0\x01\0", &version_2[12..], &[0; 8192]].concat();
    add("header-1".into(), &version_1);

    for tree in ["debian-5.2", "tests/hip-6.1", "rocm-6.3"].map(built) {
        let copy = r#"rm -rf t; mkdir t; cp -al "$0"/lib t || { rm -rf t/lib; cp -a "$0"/lib t; }
            cp -r cases t"#;
        s.script(copy).arg(&tree).ok();
        let smoke = s.stage("smoke t --virtual-gpu gfx90a --format json").exits(1).json();
        let steps = smoke["steps"].as_array().unwrap().iter();
        let tried: Vec<_> = steps.filter(|step| step["name"] == "gpu-code").collect();
        let failed = tried.iter().filter(|step| step["status"] == "failed");
        let by_runtime: BTreeSet<&str> =
            failed.flat_map(|step| step["subject"].as_str()?.split(' ').next()).collect();
        assert!(tried.len() == 20 && by_runtime.len() < 20, "{smoke:#}");

        let report = s.verify("t --gpu gfx90a --select gpu-target").json();
        let files = report["findings"].as_array().unwrap().iter().flat_map(|finding| {
            finding["also"].as_array().into_iter().flatten().chain([&finding["path"]])
        });
        let by_verify: BTreeSet<&str> = files.map(|file| file.as_str().unwrap()).collect();
        assert_eq!(by_verify, by_runtime, "{}", tree.display());
    }
}

#[test]
fn header_3_needs_a_comgr_on_a_newer_llvm_whatever_the_gpu() {
    const OLD: &str = "Compressed bundle format version: ";
    let s = Sandbox::new();
    fat_binary(&s, &compress(&bundle(&s, &["gfx90a"]), 3));
    runtime_library(&s, "libamd_comgr.so.3", &[OLD]);
    for flags in ["t", "t --gpu gfx90a"] {
        s.verify(flags).finds(REFUSED).stdout_has("COMPRESSED_BUNDLE_FORMAT_VERSION=2");
    }
    runtime_library(&s, "libamd_comgr.so.3", &[OLD, "COMPRESSED_BUNDLE_FORMAT_VERSION"]);
    s.verify("t --gpu gfx90a").finds(&[]);
}

#[test]
fn a_name_counts_for_code_that_hip_loads_and_not_for_bitcode() {
    let s = Sandbox::new();
    let name = "hip-amdgcn-amd-amdhsa-gfx90a";
    runtime_library(&s, "libamdhip64.so.7", &[]);
    s.write("t/share/k.bc", bundle_named(name, &b"BC\xc0\xde".repeat(20)));
    s.verify("t --gpu gfx90a").finds(&[]);
    fat_binary(&s, &compress(&bundle_named(name, &code_object(&s, "gfx90a")), 2));
    s.verify("t --gpu gfx90a").finds(REFUSED).stdout_has("by that spelling");
}

#[test]
fn generic_code_counts_only_for_a_gpu_that_hip_puts_in_its_family() {
    let s = Sandbox::new();
    fat_binary(&s, &bundle(&s, &["gfx11-generic"]));
    s.verify("t --gpu gfx1154").finds(&[]);
    runtime_library(&s, "libamdhip64.so.6.4.43484", &["gfx9-generic"]);
    s.verify("t --gpu gfx1151").finds(&[]);
    s.verify("t --gpu gfx1153").finds(REFUSED).stdout_has("does not know this GPU's family");
    s.sh("rm t/lib/libamdhip64*");
    runtime_library(&s, "libamdhip64.so.7", &["gfx9-generic", "amdgcnspirv"]);
    s.verify("t --gpu gfx1153").finds(&[]);
    s.verify("t --gpu gfx1154").finds(REFUSED).stdout_has("does not know this GPU's family");

    fat_binary(&s, &bundle(&s, &["gfx11-generic", "amdgcnspirv"]));
    s.verify("t --gpu gfx1154").finds(&[]);

    fat_binary(&s, &bundle(&s, &["gfx11-generic"]));
    runtime_library(&s, "libamdhip64.so.7", &["gfx9-generic", "amdgcn-amd-amdhsa--gfx1154"]);
    s.verify("t --gpu gfx1154").finds(&[]);
}

#[test]
fn compressed_spirv_needs_hip_7() {
    let s = Sandbox::new();
    fat_binary(&s, &compress(&bundle(&s, &["amdgcnspirv", "gfx90a"]), 2));
    runtime_library(&s, "libamdhip64.so.6.4.43484", &["amdgcnspirv"]);
    s.verify("t --gpu gfx90a").finds(&[]);
    s.verify("t --gpu gfx942").finds(REFUSED).stdout_has("without --offload-compress");
    s.sh("rm t/lib/libamdhip64*");
    runtime_library(&s, "libamdhip64.so.7", &["amdgcnspirv"]);
    s.verify("t --gpu gfx942").finds(&[]);
}

#[test]
fn a_comgr_on_llvm_20_confuses_the_generic_targets_of_a_compressed_bundle() {
    const SINCE_20: &str = "COMPRESSED_BUNDLE_FORMAT_VERSION";
    let s = Sandbox::new();
    let plain = bundle(&s, &["gfx11-generic", "gfx9-generic"]);
    runtime_library(&s, "libamd_comgr.so.3", &[SINCE_20]);
    fat_binary(&s, &plain);
    s.verify("t --gpu gfx900").finds(&[]);
    fat_binary(&s, &compress(&bundle(&s, &["gfx1100", "gfx9-generic"]), 2));
    s.verify("t --gpu gfx900").finds(&[]);
    fat_binary(&s, &compress(&plain, 2));
    s.verify("t --gpu gfx900").finds(REFUSED).stdout_has("without --offload-compress");
    runtime_library(&s, "libamd_comgr.so.3", &[SINCE_20, "invalid bundle id from bundle config"]);
    s.verify("t --gpu gfx900").finds(&[]);
}
