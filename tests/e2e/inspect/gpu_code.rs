//! GPU code in each of its containers, as LLVM's own tools write them.

use crate::ship::gpu_fixtures::*;
use crate::support::*;

pub fn fat_binary(s: &Sandbox, section: &[u8]) {
    library_with(s, "t/lib/libfat.so", "", &[(".hip_fatbin", section)]);
}

/// A library of the runtime that contains these string constants.
pub fn runtime_library(s: &Sandbox, name: &str, constants: &[&str]) {
    let texts: String = constants.iter().map(|text| format!("{text:?},")).collect();
    s.library(&format!("t/lib/{name}"), &format!("const char *texts[] = {{ {texts} 0 }};"), "");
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
        ("gfx1250-strict", "gfx1250-strict", true),
        ("gfx1250-strict", "gfx1250", false),
        ("gfx1250", "gfx1250-strict", false),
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
        .stdout_has("GPU targets: gfx1030, gfx1100, gfx900, gfx906, gfx90a, gfx942");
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

#[test]
fn a_math_library_needs_kernel_files_for_the_gpu_whatever_its_own_code() {
    const FAULT: &[&str] = &["error gpu-target lib/librocblas.so.5"];
    let s = Sandbox::new();
    let own = bundle(&s, &["gfx90a", "gfx1030"]);
    library_with(&s, "t/lib/librocblas.so.5", "", &[(".hip_fatbin", &own)]);
    s.verify("t").finds(&[]);
    s.verify("t --gpu gfx90a").finds(FAULT).stdout_has("lib/rocblas/library, which is missing");

    tensile_files(&s, "t/lib/rocblas/library", "gfx1030");
    s.verify("t --gpu gfx1030").finds(&[]);
    s.verify("t --gpu gfx90a")
        .finds(FAULT)
        .stdout_has("lib/rocblas/library has kernels for gfx1030");

    tensile_files(&s, "t/lib/rocblas/library/gfx90a", "gfx90a");
    s.verify("t --gpu gfx90a").finds(&[]);
    s.sh("cd t/lib/rocblas; mv library/gfx90a/TensileLibrary_lazy_gfx90a.dat{,.zlib}
          mkdir 5.1; mv library 5.1");
    s.verify("t --gpu gfx90a").finds(&[]);
    s.sh("rm t/lib/rocblas/5.1/library/gfx90a/*.zlib");
    s.verify("t --gpu gfx90a").finds(FAULT).stdout_has("lacks TensileLibrary_lazy_gfx90a.dat");
}

#[test]
fn a_library_with_loose_kernels_only_is_checked_and_one_built_without_any_is_not() {
    let s = Sandbox::new();
    runtime_library(&s, "librocblas.so.4", &["ROCBLAS_LAYER"]);
    runtime_library(&s, "libhipblaslt.so.1", &[]);
    tensile_files(&s, "t/lib/hipblaslt/library", "gfx90a");
    s.verify("t --gpu gfx90a").finds(&[]);
    s.verify("t --gpu gfx942").finds(&["error gpu-target lib/libhipblaslt.so.1"]);

    s.write("t/lib/hipblaslt/library/Transform.hsaco", bundle(&s, &["gfx908"]));
    s.verify("t --gpu gfx90a").finds(&["warning gpu-target lib/hipblaslt/library/Transform.hsaco"]);
}

#[test]
fn loose_files_for_one_gpu_each_stand_in_for_each_other() {
    let s = Sandbox::healthy();
    s.write("t/share/k/gfx90a/add.co", code_object(&s, "gfx90a:xnack-"));
    s.stage("resolve t/share/k/gfx90a/add.co").ok().stdout_has("GPU targets: gfx90a:xnack-");
    s.verify("t --gpu gfx1030").finds(&["error gpu-target share/k/gfx90a/add.co"]);
    s.write("t/share/k/gfx1030/add.co", compress(&bundle(&s, &["gfx1030"]), 2));
    s.verify("t --gpu gfx1030,gfx90a").finds(&[]);
    s.verify("t --gpu gfx90a:xnack+").finds(&["error gpu-target share/k"]);

    s.write("t/share/k/fat.hipfb", bundle(&s, &["gfx90a", "gfx908"]));
    s.verify("t --gpu gfx1030").finds(&["error gpu-target share/k/fat.hipfb"]);
    s.patch("t/share/k/gfx90a/add.co", |bytes| bytes.truncate(bytes.len() - 1));
    s.verify("t --gpu gfx90a --select malformed").finds(&["error malformed share/k/gfx90a/add.co"]);
}

#[test]
fn static_archives_and_offloading_sections_are_read() {
    let s = Sandbox::healthy();
    hip_source(&s, "one");
    s.write("payload", code_object(&s, "gfx90a"));
    llvm(
        &s,
        &format!(
            "{HIP} --offload-arch=gfx90a one.hip -o whole.o; ar rc t/lib/libwhole.a whole.o
             {HIP} --offload-arch=gfx90a -fgpu-rdc one.hip -o rdc.o; ar rc t/lib/librdc.a rdc.o
             clang-offload-packager -o images --image=file=payload,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=openmp"
        ),
    );
    let images = std::fs::read(s.path("images")).unwrap();
    library_with(&s, "t/lib/libomp_user.so", "", &[(".llvm.offloading", &images)]);
    s.verify("t --gpu gfx90a").finds(&[]);
    let report = s.verify("t --gpu gfx942").finds(&["error gpu-target lib/libomp_user.so"]).json();
    assert_eq!(
        report["findings"][0]["also"],
        serde_json::json!(["lib/librdc.a", "lib/libwhole.a"])
    );
}

#[test]
fn a_missing_kpack_archive_is_named() {
    const FAULT: &[&str] = &["error gpu-target lib/libsplit.so"];
    let s = Sandbox::new();
    split_by_kpack(&s, &[]);
    s.verify("t").finds(FAULT).stdout_has(".kpack/blas_@GFXARCH@.kpack");
    s.verify("t --gpu gfx942").finds(FAULT).stdout_has(".kpack/blas_gfx942.kpack");
    split_by_kpack(&s, &["gfx942", "gfx1100"]);
    s.verify("t").finds(&[]);
    s.verify("t --gpu gfx942,gfx1100").finds(&[]);
    s.verify("t --gpu gfx90a").finds(FAULT).stdout_has(".kpack/blas_gfx90a.kpack");
    s.patch("t/.kpack/blas_gfx942.kpack", |bytes| bytes.truncate(70));
    s.verify("t --gpu gfx942").finds(&["error malformed .kpack/blas_gfx942.kpack"]);
}

#[test]
fn kpack_code_counts_only_under_a_name_that_hip_asks_for() {
    const FAULT: &[&str] = &["error gpu-target lib/libsplit.so"];
    let s = Sandbox::new();
    split_by_kpack(&s, &["amdgcnspirv", "gfx942"]);
    s.sh("mv t/.kpack/blas_gfx{942,94X}.kpack");
    s.verify("t").finds(FAULT);
    s.verify("t --gpu gfx942")
        .finds(FAULT)
        .stdout_has("never asks for the gfx942 code in .kpack/blas_gfx94X.kpack")
        .stdout_has("never asks for the amdgcnspirv code");
    for (name, is_found) in [
        ("gfx950", false),
        ("gfx942:xnack+", false),
        ("gfx942:xnack-", true),
        ("gfx9-4-generic", true),
    ] {
        s.link(&format!("t/.kpack/blas_{name}.kpack"), "blas_gfx94X.kpack");
        s.verify("t --gpu gfx942:xnack-").finds(if is_found { &[] } else { FAULT });
        s.sh(&format!("rm t/.kpack/blas_{name}.kpack"));
    }
    s.sh("mv t/.kpack/blas_{amdgcnspirv,gfx942}.kpack");
    s.verify("t --gpu gfx942").finds(FAULT);
}

#[test]
fn each_stepping_of_gfx1250_needs_its_own_kernel_folder() {
    const FAULT: &[&str] = &["error gpu-target lib/libhipblaslt.so.1"];
    let s = Sandbox::new();
    runtime_library(&s, "libhipblaslt.so.1", &[]);
    let add = |folder: &str, gpu: &str| {
        s.write(format!("t/lib/hipblaslt/library/{folder}/TensileLibrary_lazy_{gpu}.dat"), b"\x80")
    };
    add("gfx1250v0", "gfx1250").verify("t --gpu gfx1250-strict").finds(FAULT);
    add("gfx1250-strict", "gfx1250-strict").verify("t --gpu gfx1250-strict").finds(&[]);
    s.verify("t --gpu gfx1250").finds(FAULT);
    add("gfx1250", "gfx1250").verify("t --gpu gfx1250").finds(&[]);
    let shipped = s.sh("stage pack t -o t.tar --only-gpu gfx1250 >&2; tar -tf t.tar");
    shipped
        .stdout_has("gfx1250v0/Tensile")
        .stdout_has("gfx1250/Tensile")
        .never_says("gfx1250-strict/");
}

#[test]
fn code_in_a_newer_format_is_reported_as_not_checked() {
    let s = Sandbox::new();
    let mut newer = compress(&bundle(&s, &["gfx90a"]), 3);
    newer[4] = 4;
    fat_binary(&s, &newer);
    s.verify("t").finds(&[]);
    s.verify("t --gpu gfx90a")
        .finds(&["warning gpu-target lib/libfat.so"])
        .stdout_has("was not checked");
}

#[test]
fn an_old_runtime_refuses_code_objects_of_version_6() {
    let s = Sandbox::new();
    let mut code = code_object(&s, "gfx90a");
    runtime_library(&s, "libhsa-runtime64.so.1", &[]);
    s.write("t/share/k.hsaco", &code).verify("t").finds(&[]);
    code[8] = 4;
    s.write("t/share/k.hsaco", &code).write("payload", &code);
    fat_binary(&s, &compress(&bundle_of_payload(&s, &["gfx90a"]), 2));
    for flags in ["t", "t --gpu gfx90a"] {
        s.verify(flags)
            .finds(&["error gpu-target lib/libfat.so"])
            .stdout_has("goes for share/k.hsaco");
    }
    runtime_library(&s, "libhsa-runtime64.so.1", &["gfx9-generic"]);
    s.verify("t --gpu gfx90a").finds(&[]);
}

#[test]
fn spirv_counts_only_if_the_trees_comgr_can_compile_it() {
    const ACTION: &str = "AMD_COMGR_ACTION_TRANSLATE_SPIRV_TO_BC";
    let s = Sandbox::new();
    fat_binary(&s, &bundle(&s, &["amdgcnspirv", "gfx90a"]));
    runtime_library(&s, "libamd_comgr.so.3", &[ACTION]);
    s.verify("t --gpu gfx942").finds(&[]);
    for constants in [&[][..], &[ACTION, "Comgr is built with -DCOMGR_DISABLE_SPIRV."]] {
        runtime_library(&s, "libamd_comgr.so.3", constants);
        s.verify("t --gpu gfx90a").finds(&[]);
        s.verify("t --gpu gfx942")
            .finds(&["error gpu-target lib/libfat.so"])
            .stdout_has("without SPIR-V");
    }
}

#[test]
fn each_real_runtime_is_recognised_for_what_it_loads() {
    let s = Sandbox::new();
    let mut code = code_object(&s, "gfx90a");
    let [version_5, version_6] = [3, 4].map(|abi_version| {
        code[8] = abi_version;
        bundle_of_payload(s.write("payload", &code), &["gfx90a"])
    });
    let compressed = compress(&bundle(&s, &["gfx90a"]), 2);
    for (stack, is_old) in [("debian-5.2", true), ("rocm-6.3", false)] {
        let copy =
            "rm -rf t; mkdir -p t/lib; cp -a \"$0\"/lib/lib{amdhip64,hsa-runtime64}.so* t/lib";
        s.script(copy).arg(built(stack)).ok();
        for section in [&version_5, &version_6, &compressed] {
            fat_binary(&s, section);
            let expected: &[&str] = if is_old { &["error gpu-target lib/libfat.so"] } else { &[] };
            s.verify("t --gpu gfx90a --select gpu-target").finds(expected);
        }
    }
}
