//! `verify PATH --against TREE`.

mod random;

use std::path::{Path, PathBuf};

use crate::ship::gpu_fixtures::*;
use crate::support::*;

const HIP_LIBRARY: &str = "t/lib/libamdhip64.so.6";
const UNRESOLVED: &[&str] = &["error unresolved app"];

/// A ROCm `t`, and a program `p/app` that has no search list.
fn program_and_rocm() -> Sandbox {
    let s = Sandbox::new();
    s.library(HIP_LIBRARY, ANSWER, "").program("p/app", ASKS, HIP_LIBRARY);
    s
}

/// Downloaded once.
fn cupy_for_rocm_5(s: &Sandbox) -> PathBuf {
    const HASH: &str = "00907762735d182737bee317f532dc381337fb8e978bd846acb268df463b2d7b";
    let name = "cupy_rocm_5_0-13.3.0-cp311-cp311-manylinux2014_x86_64.whl";
    let wheel = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !wheel.exists() {
        s.write("wanted.txt", format!("cupy-rocm-5-0==13.3.0 --hash=sha256:{HASH}"));
        let download = r#"python3 -m pip download -q --no-deps --only-binary :all: -r wanted.txt \
            --python-version 3.11 --platform manylinux2014_x86_64
            mv ./*.whl "$0.$$"; mv "$0.$$" "$0""#;
        s.script(download).arg(&wheel).ok();
    }
    wheel
}

#[test]
fn cupy_for_rocm_5_lacks_its_hip_in_6_3_and_not_in_5_2() {
    let s = Sandbox::new();
    let wheel = cupy_for_rocm_5(&s);
    let against = |stack| {
        let command = s.stage("verify --format json").arg(&wheel).arg("--against");
        // Neither stack has the math libraries.
        command.arg(built(stack)).exits(1).stdout_has("librocblas.so.0 is found nowhere")
    };
    against("rocm-6.3")
        .stdout_has("libamdhip64.so.5 is found nowhere")
        .stdout_has("has only libamdhip64.so.6");
    // `ldd -r` misses this symbol too.
    against("debian-5.2")
        .never_says("libamdhip64.so.5 is")
        .stdout_has("_Z23hipDestroySurfaceObjecty@hip_4.2");
}

#[test]
fn no_other_rocm_of_the_host_stands_in() {
    let s = program_and_rocm();
    let old = "host/opt/rocm-5.7/lib/libamdhip64.so.5";
    s.library(old, ANSWER, "").library("host/opt/rocm-5.7/lib/libunknown.so", ANSWER, "");
    s.link("host/opt/rocm", "rocm-5.7").sh(&format!("install -D -t host/usr/lib {old}"));
    s.make_host().verify("p/app --against t --sysroot host").finds(&[]);
    for library in [old, "host/opt/rocm/lib/libunknown.so"] {
        s.program(
            "p/app",
            ASKS,
            &format!("{library} -Wl,--disable-new-dtags,-rpath,/opt/rocm/lib"),
        );
        for path in ["p", "p/app"] {
            s.verify(&format!("{path} --against t --sysroot host --allow-host rocm"))
                .finds(UNRESOLVED);
        }
        s.verify("p/app --against host/opt/rocm --sysroot host").finds(&[]);
        s.verify("p/app --against host").finds(&[]);
    }
}

#[test]
fn a_fault_of_the_rocm_counts_only_where_it_is_loaded() {
    let s = program_and_rocm();
    s.library("libgone.so", "", "").library("t/lib/librocblas.so.4", ASKS, "./libgone.so");
    s.link("t/lib/dangling", "nowhere").write("t/lib/libempty.so", "");
    s.verify("p --against t --gpu gfx90a").finds(&[]);
    s.library(HIP_LIBRARY, ANSWER, "./libgone.so");
    s.verify("p --against t").finds(UNRESOLVED).stdout_has("t/lib/libamdhip64.so.6 needs it");
    s.library(HIP_LIBRARY, &format!("{ANSWER} {}", opens("libamd_comgr.so.2")), "");
    s.verify("p --against t").finds(&["error dlopen app"]).stdout_has("libamd_comgr.so.2");
    s.library("t/lib/libamd_comgr.so.2", "", "").verify("p --against t").finds(&[]);
    s.library("t/lib/libamd_comgr.so.2", ASKS.replace("answer", "lost").as_str(), "");
    s.verify("p --against t").finds(&["error symbol app"]).stdout_has("lost");
}

#[test]
fn a_rocm_library_that_is_opened_by_name_is_looked_for() {
    let s = program_and_rocm();
    let opener = |name| s.program("p/app", &format!("{} int main() {{}}", opens(name)), "");
    opener("libamdhip64.so.6").verify("p/app --against t").finds(&[]);
    opener("libcuda.so.1").verify("p/app --against t").finds(&[]);
    opener("libamdhip64.so.5")
        .verify("p/app --against t")
        .finds(&["warning dlopen app"])
        .stdout_has("libamdhip64.so.5");
    s.library("libgone.so", "", "").library(HIP_LIBRARY, "", "./libgone.so");
    opener("libamdhip64.so.6").verify("p/app --against t").finds(UNRESOLVED);
}

#[test]
fn the_rocm_may_be_an_archive_or_an_image_or_lie_in_the_folder() {
    let s = program_and_rocm();
    s.write("map", "hip_1 { answer; };").library(HIP_LIBRARY, ANSWER, "-Wl,--version-script=map");
    s.make_host()
        .sh("stage pack t -o t.tar.zst; stage image t --base host -o img; cp -a t 'p/a:b'");
    for tree in ["t.tar.zst", "img", "p/a:b"] {
        s.verify(&format!("p --against {tree}")).finds(&[]);
        s.verify(&format!("p/app --against {tree}")).finds(&[]);
    }
    // This machine has zlib, and the image has not.
    s.program("p/app", ASKS, &format!("{HIP_LIBRARY} -l:libz.so.1"));
    s.verify("p/app --against t.tar.zst").finds(&[]);
    s.verify("p/app --against img").finds(UNRESOLVED);
    s.write("map", "hip_9 { answer; };").library(HIP_LIBRARY, ANSWER, "-Wl,--version-script=map");
    s.program("p/app", ASKS, HIP_LIBRARY);
    s.verify("p/app --against t.tar.zst")
        .finds(&["error symbol app"])
        .stdout_has("t.tar.zst/lib/libamdhip64.so.6 is loaded for that name");
}

#[test]
fn what_cannot_be_judged_does_not_pass() {
    let s = program_and_rocm();
    s.stage("verify p/app --against p").exits(2).stderr_has("p has no ROCm library");
    s.stage("verify p/app --against absent").exits(2).stderr_has("absent");
    s.stage("verify absent --against t").exits(2).stderr_has("absent");
    s.write("script", "#!/bin/sh\n").stage("verify script --against t").exits(2);
    s.sh("cc -c -x c /dev/null -o x.o");
    s.stage("verify x.o --against t").exits(2).stderr_has("does not load x.o");
    s.patch("p/app", |elf| elf[18] = 183);
    s.verify("p/app --against t").finds(&["error nothing-checked "]).stdout_has("aarch64");
    s.patch("p/app", |elf| elf[18] = 62).patch("p/app", |elf| elf.truncate(300));
    s.verify("p/app --against t").finds(&["error malformed app"]);
}

#[test]
fn gpu_code_is_judged_for_the_runtime_that_would_read_it() {
    const REFUSED: &[&str] = &["error gpu-target lib/libk.so"];
    let s = Sandbox::new();
    let (old, new) = (built("debian-5.2"), built("rocm-6.3"));
    s.link("old", old).link("new", new);
    let with = |code: &[u8]| {
        library_with(&s, "p/lib/libk.so", ANSWER, &[(".hip_fatbin", code)]);
        s.program("p/bin/app", ASKS, &format!("p/lib/libk.so {FROM_BIN}"))
    };
    let mut object = code_object(&s, "gfx90a");
    let plain = bundle_of_payload(s.write("payload", &object), &["gfx90a"]);
    with(&plain).verify("p/bin/app --against old --gpu gfx90a").finds(&[]);
    s.verify("p/bin/app --against new --gpu gfx1100").finds(REFUSED);
    s.verify("p --against old --gpu gfx1201").stdout_has("does not know gfx1201");

    with(&compress(&plain, 2)).verify("p/bin/app --against new").finds(&[]);
    s.verify("p/bin/app --against old").finds(REFUSED).stdout_has("cannot read compressed");
    with(&compress(&plain, 3)).verify("p --against new").finds(REFUSED).stdout_has("new/lib/");
    for target in ["gfx9-generic", "amdgcnspirv"] {
        with(&bundle(&s, &[target])).verify("p --against new").finds(REFUSED);
        with(&bundle(&s, &[target, "gfx90a"])).verify("p --against new").finds(&[]);
        s.verify("p --against new --gpu gfx906").finds(REFUSED).stdout_has("never chooses");
    }

    // The ABI version of a code object of version 5.
    object[8] = 3;
    s.write("k.co", object).verify("k.co --against new").finds(&[]);
    s.verify("k.co --against old").finds(&["error gpu-target k.co"]).stdout_has("above version 4");
}

#[test]
fn a_library_of_the_rocm_needs_code_for_the_gpu_if_it_is_loaded() {
    let s = program_and_rocm();
    let rand = "t/lib/librocrand.so.1";
    library_with(&s, rand, "", &[(".hip_fatbin", &bundle(&s, &["gfx90a"]))]);
    s.verify("p --against t --gpu gfx942").finds(&[]);
    s.program("p/app", ASKS, &format!("{HIP_LIBRARY} {rand}"));
    s.verify("p --against t --gpu gfx90a").finds(&[]);
    s.verify("p --against t --gpu gfx942").finds(&["error gpu-target app"]).stdout_has(rand);
}

#[test]
fn spirv_needs_the_translator_that_comgr_starts() {
    let s = Sandbox::new();
    let texts =
        r#"char *texts[] = { "amd-llvm-spirv", "AMD_COMGR_ACTION_TRANSLATE_SPIRV_TO_BC" };"#;
    s.library("t/lib/libamd_comgr.so.3", texts, "");
    library_with(&s, "libk.so", "", &[(".hip_fatbin", &bundle(&s, &["gfx90a", "amdgcnspirv"]))]);
    s.verify("libk.so --against t --gpu gfx90a").finds(&[]);
    s.verify("libk.so --against t --gpu gfx942").finds(&["error helper-tool t/bin/amd-llvm-spirv"]);
}

#[test]
fn a_wheel_with_its_own_runtime_is_judged_for_that() {
    let s = program_and_rocm();
    let own = "w/p.libs/libamdhip64.so.5";
    s.library(own, "", "");
    library_with(&s, "w/p/k.so", "", &[(".hip_fatbin", &compress(&bundle(&s, &["gfx90a"]), 2))]);
    s.sh("mv t/lib/libamdhip64.so.6 t/lib/libamdhip64.so.7");
    let against = || {
        s.sh("rm -f p.whl; cd w; python3 -m zipfile -c ../p.whl *");
        s.verify("p.whl --against t --allow-host rocm")
    };
    against().finds(&["error gpu-target p/k.so"]).stdout_has(&own[2..]);
    s.sh("rm -r w/p.libs");
    against().finds(&[]);
    s.library("libhiprtc.so.5", "", "").library("w/p/m.so", "", "./libhiprtc.so.5");
    against().finds(&["error unresolved p/m.so"]);
}

#[test]
fn a_program_behind_a_link_is_judged_and_a_script_is_refused_as_one() {
    let s = program_and_rocm();
    s.link("f/bin/app", "../../p/app").verify("f --against t").finds(&[]);
    s.library(HIP_LIBRARY, "int other;", "").link("f/more", "../p");
    s.verify("f --against t").finds(&["error symbol bin/app", "warning nothing-checked more"]);
    s.write("run.sh", "#!/bin/sh\n")
        .stage("verify run.sh --against t")
        .exits(2)
        .stderr_has("is no program");
}

#[test]
fn a_rocm_library_that_is_opened_by_its_path_or_from_python_is_looked_for() {
    let s = program_and_rocm();
    for (major, is_found) in [(5, false), (6, true)] {
        let opener = opens(&format!("/opt/rocm/lib/libamdhip64.so.{major}"));
        s.program("app", &format!("{opener} int main() {{}}"), "");
        s.verify("app --against t").finds(if is_found { &[] } else { &["warning dlopen app"] });
        s.write("p/m/__init__.py", format!("hip = ctypes.CDLL('libamdhip64.so.{major}')"));
        s.verify("p --against t").finds(if is_found {
            &[]
        } else {
            &["error dlopen m/__init__.py"]
        });
    }
    s.write("p/m/__init__.py", "ctypes.CDLL('/opt/rocm/lib/libamdhip64.so.6')");
    s.verify("p --against t").finds(&["warning dlopen m/__init__.py"]);
    for other in ["'libamdhip64.so.6'", "f'libamdhip64.so.{n}'"] {
        s.write("p/m/__init__.py", format!("for x in 'libamdhip64.so.5', {other}:\n  CDLL(x)"));
        s.verify("p --against t").finds(&[]);
    }
}

#[test]
fn a_plugin_does_not_take_rocms_functions_from_its_host() {
    let s = program_and_rocm();
    s.library("ops.so", "int f() { return rocblas_create_handle() + of_host(); }", HIP_LIBRARY);
    s.verify("ops.so --against t").finds(&["error symbol ops.so"]).never_says("of_host");
    s.library("t/lib/librocblas.so.4", "int rocblas_create_handle() {}", "");
    s.verify("ops.so --against t").finds(&["warning symbol ops.so"]);
}

#[test]
fn code_that_needs_xnack_is_a_warning_unless_that_is_asked_for() {
    let s = program_and_rocm();
    let with = |targets: &[&str]| {
        library_with(&s, "libk.so", "", &[(".hip_fatbin", &bundle(&s, targets))])
    };
    with(&["gfx90a:xnack+"]);
    s.verify("libk.so --against t --gpu gfx90a").finds(&["warning gpu-target libk.so"]);
    s.verify("libk.so --against t --gpu gfx90a:xnack+").finds(&[]);
    with(&["gfx90a:xnack+", "gfx90a:xnack-"]);
    s.verify("libk.so --against t --gpu gfx90a").finds(&[]);
}
