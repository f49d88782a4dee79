//! GPU code for tests, made with clang 15 and its bundler.

use std::io::Write;

use serde_json::json;

use crate::support::{Ran, Sandbox};

/// Runs a script with LLVM 15's tools under their plain names.
#[track_caller]
pub fn llvm(s: &Sandbox, script: &str) -> Ran {
    s.sh(&format!("PATH=/usr/lib/llvm-15/bin:$PATH; {script}"))
}

/// A plain bundle in which each target has the file `payload`.
pub fn bundle_of_payload(s: &Sandbox, targets: &[&str]) -> Vec<u8> {
    let ids: String =
        targets.iter().map(|target| format!(",hipv4-amdgcn-amd-amdhsa--{target}")).collect();
    let inputs = " -input=payload".repeat(targets.len());
    s.sh(&format!(
        "clang-offload-bundler-15 -type=o -targets=host-x86_64-unknown-linux{ids} \
         -input=/dev/null{inputs} -output=bundle"
    ));
    std::fs::read(s.path("bundle")).unwrap()
}

pub fn bundle(s: &Sandbox, targets: &[&str]) -> Vec<u8> {
    s.write("payload", "code that holds CCOB and __CLANG_OFFLOAD_BUNDLE__ by chance");
    bundle_of_payload(s, targets)
}

/// LLVM 15 cannot compress; the three headers are those of clang's OffloadBundler documentation.
pub fn compress(plain: &[u8], version: u16) -> Vec<u8> {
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

/// A real code object, of version 4.
pub fn code_object(s: &Sandbox, target: &str) -> Vec<u8> {
    s.write("k.cl", "kernel void k(global int *p) { *p = 1; }");
    llvm(s, &format!("clang -target amdgcn-amd-amdhsa -mcpu={target} -nogpulib k.cl -o k.co"));
    std::fs::read(s.path("k.co")).unwrap()
}

/// A library with these sections, each a name and its bytes, and with `source` as its host code.
pub fn library_with(s: &Sandbox, path: &str, source: &str, sections: &[(&str, &[u8])]) {
    let mut assembly = String::from(".section .note.GNU-stack,\"\"\n");
    for (name, bytes) in sections {
        s.write(format!("section{name}"), bytes);
        assembly += &format!(".section {name},\"a\"\n.incbin \"section{name}\"\n");
    }
    s.write("sections.s", assembly).library(path, source, "sections.s");
}

/// Writes `NAME.hip`: one kernel, 32 KiB of device data, and a host function `NAME`. No headers.
pub fn hip_source(s: &Sandbox, name: &str) {
    let data: String =
        (0..8192_u32).map(|n| format!("{}u,", n.wrapping_mul(2_654_435_761))).collect();
    let source = format!(
        "struct dim3 {{ unsigned x, y, z; }};
         extern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
         __attribute__((device)) unsigned {name}_data[] = {{ {data} }};
         __attribute__((global)) void {name}_kernel(unsigned *p) {{ *p = {name}_data[*p]; }}
         extern \"C\" int {name}() {{ try {{ throw 7; }} catch (int seven) {{ return seven; }} }}"
    );
    s.write(format!("{name}.hip"), source);
}

/// The start of a command that compiles a file of [`hip_source`].
pub const HIP: &str = "clang -x hip -nogpuinc -nogpulib -fhip-new-launch-api -fPIC -O1 -c";

/// A library that kpack has split, with the archives `t/.kpack/blas_GFX.kpack` for `targets`.
pub fn split_by_kpack(s: &Sandbox, targets: &[&str]) {
    let search_paths = ["../.kpack/blas_@GFXARCH@.kpack"];
    let reference = json!({ "kernel_name": "lib/libsplit.so", "kpack_search_paths": search_paths });
    let reference = rmp_serde::to_vec(&reference).unwrap();
    let sections = [(".hip_fatbin", &[0; 4096][..]), (".rocm_kpack_ref", &reference)];
    library_with(s, "t/lib/libsplit.so", "", &sections);
    for target in targets {
        let kernels = json!({ *target: { "type": "hsaco", "ordinal": 0, "original_size": 48 } });
        let contents = json!({ "gfx_arches": [target], "toc": { "lib/libsplit.so#0": kernels } });
        let contents = rmp_serde::to_vec(&contents).unwrap();
        let archive = [b"KPAK\x01\0\0\0", &64_u64.to_le_bytes()[..], &[0; 48], &contents].concat();
        s.write(format!("t/.kpack/blas_{target}.kpack"), archive);
    }
}

/// rocBLAS's files for one GPU, in `folder`.
pub fn tensile_files(s: &Sandbox, folder: &str, target: &str) {
    s.write(format!("{folder}/TensileLibrary_lazy_{target}.dat"), b"\x81\xa9solutions\x90")
        .write(format!("{folder}/Kernels.so-000-{target}.hsaco"), code_object(s, target))
        .write(format!("{folder}/TensileLibrary_Type_SS_fallback.dat"), b"\x80");
}
