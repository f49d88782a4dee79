//! Each piece of GPU code that a library opens, from the source that the runtime would choose.

use std::io::Write;

use serde_json::json;

use super::gpu_code::runtime_library;
use crate::ship::gpu_fixtures::*;
use crate::support::*;

const ROCBLAS: &[&str] = &["error gpu-target lib/librocblas.so.5"];
const FOLDER: &str = "t/lib/rocblas/library";

/// An index in Tensile's form, which leaves its kernels to these parts.
fn index(parts: &[&str]) -> Vec<u8> {
    let row = |part: &&str| json!({ "library": { "type": "Placeholder", "value": part } });
    rmp_serde::to_vec(&json!({ "library": { "rows": Vec::from_iter(parts.iter().map(row)) } }))
        .unwrap()
}

/// A rocBLAS for gfx90a with xnack off. Returns the names of its files.
fn rocblas(s: &Sandbox) -> [&'static str; 6] {
    runtime_library(s, "librocblas.so.5", &["/TensileLibrary_lazy_", "Kernels.so-000-"]);
    let names = [
        "TensileLibrary_lazy_gfx90a.dat",
        "TensileLibrary_HH_gfx90a.dat",
        "TensileLibrary_HH_gfx90a.co",
        "TensileLibrary_SS_fallback.dat",
        "TensileLibrary_SS_fallback_gfx90a-xnack-.hsaco",
        "Kernels.so-000-gfx90a-xnack-.hsaco",
    ];
    let index = index(&["TensileLibrary_HH_gfx90a", "TensileLibrary_SS_fallback"]);
    let code = code_object(s, "gfx90a");
    for name in names {
        s.write(format!("{FOLDER}/{name}"), if name.ends_with("co") { &code[..] } else { b"\x80" });
    }
    s.write(format!("{FOLDER}/{}", names[0]), index);
    names
}

#[test]
fn a_file_that_is_there_in_name_only_is_no_piece() {
    let s = Sandbox::new();
    let names = rocblas(&s);
    let (other, whole) = (code_object(&s, "gfx908"), index(&["TensileLibrary_HH_gfx90a"]));
    let (all, code) = ([0, 1, 2, 5], [2, 4, 5]);
    for (files, bytes, words) in [
        (&all[..], &b""[..], "an empty file"),
        (&all, b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (&code, &other, "no code for this GPU"),
        (&code, &[0; 4096], "no code for this GPU"),
        (&[0], &whole[..12], "cut short"),
    ] {
        for name in files.iter().map(|file| names[*file]) {
            let path = format!("{FOLDER}/{name}");
            let sound = std::fs::read(s.path(&path)).unwrap();
            let ran = s.write(&path, bytes).verify("t --gpu gfx90a --select gpu-target");
            ran.finds(ROCBLAS).stdout_has(name).stdout_has(words);
            s.write(&path, sound);
        }
    }
    s.write(format!("{FOLDER}/{}", names[2]), compress(&bundle(&s, &["gfx90a"]), 2));
    s.verify("t --gpu gfx90a").finds(&[]);
}

#[test]
fn each_file_that_rocblas_would_open_is_missed_by_name() {
    let s = Sandbox::new();
    let names = rocblas(&s);
    s.verify("t --gpu gfx90a,gfx90a:xnack-").finds(&[]);
    s.verify("t --gpu gfx90a:xnack+").finds(ROCBLAS).stdout_has("lacks Kernels.so-000-gfx90a*");
    let said = [
        "lacks TensileLibrary_lazy_gfx90a.dat, which lists them",
        "lacks TensileLibrary_HH_gfx90a.dat, which its index names",
        "lacks TensileLibrary_HH_gfx90a, as code",
        "lacks TensileLibrary_SS_fallback.dat, which its index names",
        "lacks TensileLibrary_SS_fallback, as code",
        "which has the helper kernels",
    ];
    for (name, words) in names.iter().zip(said) {
        s.sh(&format!("mv {FOLDER}/{name} aside"));
        s.verify("t --gpu gfx90a").finds(ROCBLAS).stdout_has(words);
        s.sh(&format!("mv aside {FOLDER}/{name}"));
    }

    s.sh(&format!("rm {FOLDER}/TensileLibrary*co"));
    s.verify("t --gpu gfx90a").finds(ROCBLAS).stdout_has("TensileLibrary_SS_fallback, as code");

    let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    packed.write_all(&index(&["TensileLibrary_ZZ_gfx90a"])).unwrap();
    s.sh(&format!("rm {FOLDER}/{}", names[0]));
    s.write(format!("{FOLDER}/{}.zlib", names[0]), packed.finish().unwrap());
    s.verify("t --gpu gfx90a").finds(ROCBLAS).stdout_has("lacks TensileLibrary_ZZ_gfx90a.dat");
}

#[test]
fn a_subfolder_for_the_gpu_hides_the_files_above_it() {
    let s = Sandbox::new();
    rocblas(&s);
    s.write(format!("{FOLDER}/gfx90a-xnack+/note"), "").verify("t --gpu gfx90a").finds(&[]);
    s.write(format!("{FOLDER}/gfx90a/note"), "");
    s.verify("t --gpu gfx90a:xnack-").finds(ROCBLAS).stdout_has("library/gfx90a lacks Tensile");
    s.sh(&format!("cd {FOLDER}; mkdir gfx90a-xnack-; mv *.* gfx90a-xnack-"));
    s.verify("t --gpu gfx90a:xnack-").finds(&[]);
}

#[test]
fn hipblaslt_needs_its_folder_whatever_the_gpu_and_its_extras_for_a_few_functions() {
    let s = Sandbox::new();
    runtime_library(&s, "libhipblaslt.so.1", &["hipblasltTransform.hsaco"]);
    for flags in ["t", "t --gpu gfx90a"] {
        s.verify(flags)
            .finds(&["error gpu-target lib/libhipblaslt.so.1"])
            .stdout_has("lib/hipblaslt/library, which is missing");
    }
    tensile_files(&s, "t/lib/hipblaslt/library/gfx90a", "gfx90a");
    s.verify("t").finds(&[]);
    s.verify("t --gpu gfx90a").finds(&["warning gpu-target lib/libhipblaslt.so.1"]);
    s.write("t/lib/hipblaslt/library/hipblasltTransform.hsaco", bundle(&s, &["gfx90a"]));
    s.verify("t --gpu gfx90a").finds(&[]);
}

#[test]
fn aotriton_needs_the_images_of_each_family_that_it_names() {
    const FAULT: &[&str] = &["error gpu-target lib/libaotriton_v2.so.0"];
    let s = Sandbox::new();
    let texts = ["aotriton.images", "amd-gfx942/flash", "amd-gfx120x/flash", "amd-gfx11xx/flash"];
    runtime_library(&s, "libaotriton_v2.so.0", &texts);
    s.verify("t").finds(&["warning gpu-target lib/libaotriton_v2.so.0"]);
    s.verify("t --gpu gfx1030").finds(&[]);
    for (gpu, family) in
        [("gfx1201", "gfx120x"), ("gfx942:xnack-", "gfx942"), ("gfx1151", "gfx11xx")]
    {
        let folder = format!("t/lib/aotriton.images/amd-{family}");
        s.sh(&format!("mkdir -p {folder}"));
        s.verify(&format!("t --gpu {gpu}")).finds(FAULT).stdout_has(&format!("amd-{family}"));
        s.write(format!("{folder}/flash/attn_fwd/a.aks2"), "AKS2");
        s.verify(&format!("t --gpu {gpu}")).finds(&[]);
    }
}

/// The archive for `target`, with these keys.
fn kpack(s: &Sandbox, target: &str, keys: &[&str]) {
    let toc = keys.iter().map(|key| (key.to_string(), json!({ target: { "original_size": 8 } })));
    let contents = rmp_serde::to_vec(&json!({ "toc": serde_json::Map::from_iter(toc) })).unwrap();
    let head = [b"KPAK\x01\0\0\0", &16_u64.to_le_bytes()[..]].concat();
    s.write(format!("t/.kpack/x_{target}.kpack"), [head, contents].concat());
}

#[test]
fn every_bundle_must_be_in_the_kpack_archive_that_the_loader_takes() {
    let s = Sandbox::new();
    let reference =
        json!({ "kernel_name": "x", "kpack_search_paths": ["../.kpack/x_@GFXARCH@.kpack"] });
    let wrapper = |number: u64| [&b"HIPK\x01\0\0\0"[..], &[0; 8], &number.to_le_bytes()].concat();
    let (reference, wrappers) =
        (rmp_serde::to_vec(&reference).unwrap(), [0, 1].map(wrapper).concat());
    let sections = [(".rocm_kpack_ref", &reference[..]), (".hipFatBinSegment", &wrappers[..])];
    library_with(&s, "t/lib/libx.so", "", &sections);
    let check = |gpu: &str| s.verify(&format!("t --gpu {gpu}"));

    kpack(&s, "gfx942", &["x#0"]);
    check("gfx942").finds(&["error gpu-target lib/libx.so"]).stdout_has("is in no archive");
    kpack(&s, "gfx942", &["x#0", "x#1"]);
    kpack(&s, "gfx9-4-generic", &["x#0"]);
    check("gfx942").finds(&[]);

    // An archive that holds nothing of this library is in the way all the same.
    for (keys, lacking) in [(["x#1"], "lacks 1 of its 2"), (["other#0"], "lacks 2 of its 2")] {
        kpack(&s, "gfx942:xnack+", &keys);
        check("gfx942:xnack-").finds(&[]);
        check("gfx942:xnack+").finds(&["warning gpu-target lib/libx.so"]).stdout_has(lacking);
    }
    runtime_library(&s, "librocm_kpack.so.0", &["kernel not found in this archive"]);
    check("gfx942").finds(&["error gpu-target lib/libx.so"]).stdout_has("x_gfx942:xnack+.kpack");
    runtime_library(&s, "librocm_kpack.so.0", &["not found (error %d), trying next candidate"]);
    check("gfx942").finds(&[]);
}

#[test]
fn files_share_a_finding_only_if_they_have_the_same_targets() {
    let s = Sandbox::new();
    for (name, targets) in
        [("a", ["gfx900", "gfx906"]), ("b", ["gfx900", "gfx908"]), ("c", ["gfx900", "gfx906"])]
    {
        let code = bundle(&s, &targets);
        library_with(&s, &format!("t/lib/lib{name}.so"), "", &[(".hip_fatbin", &code)]);
    }
    let expected = ["error gpu-target lib/liba.so", "error gpu-target lib/libb.so"];
    let ran = s.verify("t --gpu gfx1100").finds(&expected).stdout_has("code for gfx900, gfx908");
    assert_eq!(ran.json()["findings"][0]["also"], json!(["lib/libc.so"]));
}

/// The real HIP is the referee, on virtual GPUs.
#[test]
fn a_gpu_that_the_runtime_does_not_know_is_one_finding() {
    let s = Sandbox::new();
    let gpus = ["gfx908", "gfx942", "gfx950", "gfx1035", "gfx1036", "gfx1152", "gfx1201"];
    for (stack, count) in [("rocm-6.3", 2), ("debian-5.2", 5)] {
        let (tree, list) = (built(stack), gpus.join(","));
        let hip = format!("{}/lib/libamdhip64.so -Wl,--allow-shlib-undefined", tree.display());
        s.program("list-gpus", include_str!("../runner/c/list_gpus.c"), &hip);
        let run = s.stage("run --virtual-gpu").arg(&list).arg(&tree);
        let by_hip =
            run.words("-- env STAGE_VIRTUAL_GPU_JOURNAL=/dev/null ./list-gpus").run().stdout;
        let verify = s.stage("verify --select gpu-target,device-libs --format json --gpu");
        let ran = verify.arg(&list).arg(&tree).exits(1);
        for gpu in gpus {
            let words = format!("runtime does not know {gpu}");
            assert_eq!(ran.stdout.contains(&words), !by_hip.contains(gpu), "{gpu}\n{by_hip}{ran}");
        }
        assert_eq!(ran.json()["findings"].as_array().unwrap().len(), count, "{ran}");
    }
    let bitcode = s.stage("verify --select device-libs --gpu gfx942").arg(built("debian-5.2"));
    bitcode.exits(1).stdout_has("oclc_isa_version_942.bc");
}
