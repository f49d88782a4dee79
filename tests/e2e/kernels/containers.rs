//! Kernels are found in each container of GPU code, and what has none to read is named.

use serde_json::json;

use super::rows;
use crate::ship::gpu_fixtures::*;
use crate::support::Sandbox;

fn kpack(code: &[u8], scheme: &str) -> Vec<u8> {
    let frame = zstd::encode_all(code, 3).unwrap();
    let blob = match scheme {
        "none" => code.to_vec(),
        _ => [&1_u32.to_le_bytes()[..], &(frame.len() as u32).to_le_bytes(), &frame].concat(),
    };
    let contents = json!({
        "toc": { "lib/libsplit.so#0": { "gfx90a": { "ordinal": 0 } } },
        "compression_scheme": scheme,
        "blobs": [{ "offset": 16, "size": blob.len() }],
        "zstd_offset": 16,
    });
    let contents_at = (16 + blob.len() as u64).to_le_bytes();
    [b"KPAK\x01\0\0\0", &contents_at[..], &blob, &rmp_serde::to_vec(&contents).unwrap()].concat()
}

/// Version 3 of LLVM's offload binary, which LLVM 15 cannot write.
fn compressed_offload_binary(code: &[u8]) -> Vec<u8> {
    let words = |all: &[usize]| Vec::from_iter(all.iter().flat_map(|n| (*n as u64).to_le_bytes()));
    let text = b"triple\0amdgcn-amd-amdhsa\0";
    let body =
        [&words(&[0, 80, 1, 104 + text.len(), code.len(), 104, 111, 17])[..], text, code].concat();
    let packed = zstd::encode_all(&body[..], 3).unwrap();
    [
        b"\x10\xff\x10\xad\x03\0\0\0",
        &words(&[40 + packed.len(), 40, 1, 40 + body.len()])[..],
        &packed,
    ]
    .concat()
}

#[test]
fn every_container_gives_its_kernels() {
    let s = Sandbox::new();
    let code = code_object(&s, "gfx90a");
    let plain = bundle_of_payload(s.write("payload", &code), &["gfx90a"]);
    split_by_kpack(&s, &[]);
    let two = [&compress(&plain, 1)[..], &[0; 100], &plain].concat();
    library_with(&s, "t/lib/libtwo.so", "", &[(".hip_fatbin", &two)]);
    s.write("t/bare", &code)
        .write("t/compressed-2", compress(&plain, 2))
        .write("t/compressed-3", compress(&plain, 3))
        .write("t/images-3", compressed_offload_binary(&code))
        .write("t/none.kpack", kpack(&code, "none"))
        .write("t/zstd.kpack", kpack(&code, "zstd-per-kernel"))
        .write("t/text", "no code")
        .link("t/link", "bare");
    llvm(&s, "clang-offload-packager -o t/images-1 --image=file=k.co,triple=amdgcn-amd-amdhsa,arch=gfx90a
        echo 'int host;' | cc -xc -c - -o host.o
        objcopy --add-section __CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa-gfx90a=k.co host.o t/rdc.o
        ar rcS t/static.a host.o t/rdc.o bundle k.co; tar -czf t.tar.gz t");
    let files = "bare compressed-2 compressed-3 images-1 images-3 lib/libtwo.so lib/libtwo.so \
        none.kpack rdc.o static.a static.a static.a zstd.kpack";
    let expected = Vec::from_iter(files.split(' ').map(|file| format!("{file} gfx90a k")));
    for path in ["t", "t.tar.gz"] {
        let ran = s.stage(&format!("kernels {path} --format json")).ok();
        assert_eq!(rows(&ran, "file target name"), expected);
        assert_eq!(ran.json()["not_checked"], json!([]));
    }
    for file in files.split(' ') {
        s.stage(&format!("kernels t/{file}")).ok().stdout_has("gfx90a  k\n");
    }
    s.stage("kernels t/lib/libsplit.so").ok().stdout_has("kpack has moved its code");
    s.stage("kernels host.o").ok().stdout_has("host.o: no kernels");
    s.stage("diff host.o host.o").exits(2).stderr_has("neither host.o nor host.o has a GPU kernel");
    s.stage("diff t/bare t/zstd.kpack").ok().stdout_has("no kernel differs");
    s.stage("diff t/bare t").exits(2).stderr_has("t/bare is one compiled file, and t is not");
    s.stage("diff t/bare absent").exits(2).stderr_has("absent").never_says("t/bare");
    s.stage("kernels t/text").exits(2).stderr_has("t/text");
    s.stage("kernels absent").exits(2).stderr_has("absent");
}

#[test]
fn code_that_is_not_compiled_yet_or_is_damaged_is_named() {
    let s = Sandbox::new();
    let code = code_object(&s, "gfx90a");
    llvm(
        &s,
        "clang -target amdgcn-amd-amdhsa -nogpulib -emit-llvm -c k.cl -o payload; cp payload k.bc",
    );
    s.write("t/bitcode", bundle_of_payload(&s, &["gfx90a"])).write("t/gfx90a68.kdb", "SQLite");
    s.write("payload", b"\x03\x02\x23\x07\0\0\x01\0").write("t/good", &code);
    s.write("t/spirv", bundle_of_payload(&s, &["gfx1100"]));
    let ran = s.stage("kernels t").ok();
    ran.stdout_has("not checked: bitcode for gfx90a: it is LLVM bitcode")
        .stdout_has("not checked: spirv for gfx1100: it is SPIR-V")
        .stdout_has("not checked: gfx90a68.kdb: it is in a library's own format")
        .stdout_has("t: 1 kernel,");
    s.stage("kernels k.bc").ok().stdout_has("not checked: k.bc: it is LLVM bitcode");

    s.write("t/short", &code[..code.len() / 2]);
    s.stage("kernels t").exits(1).stdout_has("corrupt: short: ").stdout_has("t: 1 kernel,");
    for other in ["short", "bitcode"] {
        s.stage(&format!("diff t/good t/{other}"))
            .exits(2)
            .stderr_has(&format!("cannot read the kernels of t/{other}"));
        // What could not be read was not removed.
        s.write("old/code", &code).sh(&format!("mkdir -p new; cp t/{other} new/code"));
        let ran = s.stage("diff old new --format json").exits(1);
        assert_eq!(ran.json()["kernels"], json!([]));
        ran.stdout_has("the kernels of code");
    }
}

#[test]
fn no_damage_to_a_code_object_crashes_the_reader() {
    let clang = super::clang();
    clang.compile("gfx1030", "references.hip -gline-tables-only -o k.co");
    clang.compile("gfx1030", "references.hip -S -o k.s");
    llvm(&clang.s, "clang -target amdgcn-amd-amdhsa -mcpu=gfx1030 -c k.s -o k.o");
    let seeds = ["k.co", "k.o"].map(|name| fs_err::read(clang.s.path(name)).unwrap());
    let count = std::env::var("STAGE_TEST_DAMAGES").map_or(150, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(24);
    for index in 0..count {
        let mut bytes = seeds[index % 2].clone();
        for _ in 0..random.usize(1..12) {
            // The symbols and the section headers are at the end.
            let reach = [1200, 6000, bytes.len()][random.usize(..3)];
            let at = bytes.len() - 1 - random.usize(..reach);
            bytes[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        clang.s.write(format!("old/{index}"), &bytes).write(format!("new/{index}.moved"), &bytes);
    }
    assert!(!rows(&clang.s.stage("kernels old --format json").exits(1), "name").is_empty());
    assert_eq!(rows(&clang.s.stage("diff old new --format json").exits(1), "name"), [""; 0]);
}
