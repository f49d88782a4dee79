//! Offload bundles, as clang's own bundler writes them.

use std::io::Write;

use crate::support::*;

fn bundle(s: &Sandbox, targets: &[&str]) -> Vec<u8> {
    let ids: String =
        targets.iter().map(|target| format!(",hipv4-amdgcn-amd-amdhsa--{target}")).collect();
    s.write("payload", "code that holds CCOB and __CLANG_OFFLOAD_BUNDLE__ by chance");
    let inputs = " -input=payload".repeat(targets.len());
    s.sh(&format!("clang-offload-bundler-15 -type=o -targets=host-x86_64-unknown-linux{ids} -input=/dev/null{inputs} -output=bundle"));
    std::fs::read(s.path("bundle")).unwrap()
}

/// LLVM 15 cannot compress; the three headers are those of clang's OffloadBundler documentation.
fn compress(plain: &[u8], version: u16) -> Vec<u8> {
    let (method, body) = if version == 1 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(plain).unwrap();
        (0u16, encoder.finish().unwrap())
    } else {
        (1, zstd::encode_all(plain, 3).unwrap())
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [24 + body.len(), plain.len()].map(|size| (size as u32).to_le_bytes()).concat(),
        _ => [32 + body.len(), plain.len()].map(|size| (size as u64).to_le_bytes()).concat(),
    };
    [b"CCOB", &version.to_le_bytes()[..], &method.to_le_bytes(), &sizes, &[0; 8], &body].concat()
}

fn fat_binary(s: &Sandbox, section: &[u8]) {
    s.write("section", section).write(
        "fat.s",
        ".section .note.GNU-stack,\"\"\n.section .hip_fatbin,\"a\"\n.incbin \"section\"\n",
    );
    s.library("t/lib/libfat.so", "", "fat.s");
}

#[test]
fn a_gpu_needs_code_that_it_can_run() {
    for (code, gpu, runs) in [
        ("gfx1100", "gfx1100", true),
        ("gfx1100", "gfx1101", false),
        ("gfx11-generic", "gfx1101", true),
        ("gfx11-generic", "gfx1036", false),
        ("amdgcnspirv", "gfx942", true),
        ("gfx90a:xnack-", "gfx90a", true),
        ("gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true),
        ("gfx90a:xnack-", "gfx90a:xnack+", false),
        ("gfx90a", "gfx90a:xnack+", true),
    ] {
        let s = Sandbox::new();
        fat_binary(&s, &bundle(&s, &[code]));
        s.verify(&format!("t --gpu {gpu}")).finds(if runs {
            &[]
        } else {
            &["error gpu-target lib/libfat.so"]
        });
    }
}

#[test]
fn every_bundle_of_a_section_is_listed_whatever_its_header() {
    let s = Sandbox::new();
    let mut section = Vec::new();
    for (version, target) in
        [(0, "gfx900"), (1, "gfx906"), (2, "gfx90a"), (3, "gfx942"), (0, "gfx1030")]
    {
        let plain = bundle(&s, &[target, "gfx1100"]);
        section.extend(if version == 0 { plain } else { compress(&plain, version) });
        section.resize(section.len().next_multiple_of(4096), 0);
    }
    fat_binary(&s, &section);
    s.stage("resolve t/lib/libfat.so")
        .ok()
        .says("GPU targets: gfx1030, gfx1100, gfx900, gfx906, gfx90a, gfx942");
    s.verify("t --gpu gfx1100").finds(&[]);
    s.verify("t --gpu gfx942").finds(&["error gpu-target lib/libfat.so"]);
}

#[test]
fn a_size_beyond_the_section_is_an_error_and_an_emptied_section_is_not() {
    let s = Sandbox::new();
    let plain = bundle(&s, &["gfx90a"]);
    for whole in [compress(&plain, 3), plain] {
        fat_binary(&s, &whole[..whole.len() - 5]);
        s.verify("t --gpu gfx90a").finds(&["error malformed lib/libfat.so"]);
    }
    fat_binary(&s, &[0; 4096]);
    s.verify("t --gpu gfx90a").finds(&[]);
}

#[test]
fn a_gpu_code_object_is_no_host_library_whatever_its_name() {
    let s = Sandbox::healthy();
    s.write("k.cl", "kernel void k(global int *p) { *p = 1; }");
    s.sh("PATH=/usr/lib/llvm-15/bin:$PATH clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib k.cl -o t/lib/Kernels.so-000-gfx90a-xnack-.hsaco
        cp t/lib/Kernels* t/lib/libkernels.so");
    let before = s.snapshot("t");
    s.verify("t").finds(&[]);
    s.stage("fix t --rpath").ok().never_says("ernels");
    assert_eq!(
        s.snapshot("t")
            .lines()
            .filter(|line| line.contains("ernels") && before.contains(line))
            .count(),
        4
    );
}
