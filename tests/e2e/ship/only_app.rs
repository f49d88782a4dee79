//! `--only-app` and `--keep`, and both flags together on real ROCm in a container.

use super::fixtures::*;
use super::gpu_fixtures::*;
use crate::support::*;

fn listing(s: &Sandbox, flags: &str) -> String {
    s.stage("pack t -o out.tar").words(flags).ok();
    s.sh("rm -rf out; mkdir out; tar -C out -xf out.tar; cd out; echo $(find . ! -type d | cut -c3- | sort)")
        .stdout
}

#[test]
fn an_application_brings_what_it_links_opens_starts_and_reads() {
    let s = Sandbox::healthy();
    let hip = format!("{} int hip;", opens("libamd_comgr.so.2"));
    let main = format!("{} int main(void) {{ load(); return !held; }}", opens("libplugin.so"));
    s.library("t/lib/libamd_comgr.so.2", "const char *tool = \"amd-llvm-spirv\";", "")
        .library("t/lib/libamdhip64.so.6", &hip, BESIDE)
        .library("t/lib/librocblas.so.4", "", &format!("t/lib/libamdhip64.so.6 {BESIDE}"))
        .library("t/lib/libplugin.so", "", "")
        .library("t/lib/libunused.so", "", "")
        .library("t/lib/extra/libextra.so", "", "t/lib/libunused.so -Wl,-rpath,$ORIGIN/..")
        .program("t/bin/amd-llvm-spirv", ASKS, &format!("t/lib/libx.so.1 {FROM_BIN}"))
        .link("t/lib64", "lib")
        .program("t/bin/tool", &main, "t/lib/librocblas.so.4 -Wl,-rpath,$ORIGIN/../lib64")
        .link("t/bin/alias", "tool")
        .write("t/lib/rocblas/library/TensileLibrary.dat", "")
        .write("t/share/doc/x/LICENSE.txt", "")
        .write("t/share/doc/x/manual.txt", "")
        .write("t/share/k/add.co", bundle(&s, &["gfx90a"]));

    let needed = "bin/alias bin/amd-llvm-spirv bin/tool lib/libamd_comgr.so.2 lib/libamdhip64.so.6 \
                  lib/libplugin.so lib/librocblas.so.4 lib/libx.so.1 lib/libx.so.1.2 \
                  lib/rocblas/library/TensileLibrary.dat lib64 share/doc/x/LICENSE.txt\n";
    assert_eq!(listing(&s, "--only-app bin/alias"), needed);
    s.cmd(s.path("out/bin/alias")).ok();
    assert_eq!(listing(&s, "--only-app t/bin/alias"), needed);
    s.stage("pack t -o out.tar --only-app bin/app").ok().stdout_has("add --keep share/k/add.co");
    assert_eq!(
        listing(&s, "--only-app lib/libx.so.1.2 --keep lib/extra/*.so --keep share/k"),
        "lib/extra/libextra.so lib/libunused.so lib/libx.so.1 lib/libx.so.1.2 lib64 \
         share/doc/x/LICENSE.txt share/k/add.co\n"
    );
}

#[test]
fn a_translator_that_comgr_does_not_start_is_left_out() {
    let s = Sandbox::healthy();
    s.program("t/bin/amd-llvm-spirv", ASKS, &format!("t/lib/libx.so.1 {FROM_BIN}"));
    for constants in [
        &[][..],
        &["amd-llvm-spirv", "Comgr is built with -DCOMGR_DISABLE_SPIRV."],
        &["amd-llvm-spirv", "SPIR-V Translation: amd-llvm-spirv -r "],
    ] {
        let source = format!(
            "const char *texts[] = {{ {} }};",
            format!("{constants:?}").trim_matches(['[', ']'])
        );
        s.library("t/lib/libamd_comgr.so.3", &source, "");
        assert_eq!(listing(&s, "--only-app lib/libamd_comgr.so.3"), "lib/libamd_comgr.so.3\n");
    }
}

#[test]
fn only_faults_of_what_ships_stop_it() {
    let s = Sandbox::healthy();
    s.link("t/lib/dead", "gone");
    library_with(&s, "t/lib/libfat.so", "", &[(".hip_fatbin", &bundle(&s, &["gfx90a"]))]);
    s.stage("pack t -o out.tar --only-app bin/app --only-gpu gfx942 --format json").ok().finds(&[]);
    s.sh("rm t/lib/libx.so.1*");
    s.stage("pack t -o out.tar --only-app bin/app").exits(1).stdout_has("libx.so.1");

    s.write("t/bin/script", "#!/bin/sh\n");
    for (flags, cause) in [
        ("--only-app bin/absent", "the tree has no such file"),
        ("--only-app /bin/true", "the tree has no such file"),
        ("--only-app bin/script", "not a program or a shared library"),
        ("--only-app bin/app --keep *.so", "matches nothing"),
        ("--keep lib", "--only-app"),
    ] {
        s.stage("pack t -o out.tar").words(flags).exits(2).stderr_has(cause);
    }
}

#[test]
fn the_manifest_and_the_sbom_describe_what_ships() {
    let s = staged_tree();
    let fat = bundle(&s, &["gfx90a", "gfx906"]);
    library_with(&s, "core/lib/libfat.so", "", &[(".hip_fatbin", &fat)]);
    s.write("core/share/doc/core/LICENSE", "").write("app/share/doc/app/LICENSE", "");
    s.stage("build ./stack --prefix t").ok();
    assert_eq!(
        listing(&s, "--only-app lib/libfat.so --only-gpu gfx90a"),
        "lib/libfat.so share/doc/core/LICENSE share/stage/manifest.json share/stage/sbom.cdx.json\n"
    );
    s.verify("out").finds(&[]);
    let read = |path: &str| serde_json::from_str::<serde_json::Value>(&s.read(path)).unwrap();
    assert_eq!(
        read("out/share/stage/manifest.json")["policy"]["gpu"],
        serde_json::json!(["gfx90a"])
    );
    let components = read("out/share/stage/sbom.cdx.json")["components"].clone();
    assert_eq!((components[0]["name"].as_str(), components.get(1)), (Some("core"), None));

    s.patch("t/lib/libfat.so", |bytes| bytes[9] ^= 1);
    s.stage("pack t -o out.tar --only-app lib/libfat.so --only-gpu gfx90a")
        .exits(1)
        .stdout_has("[manifest]");
}

#[test]
fn the_sbom_lists_only_the_packages_whose_files_ship() {
    let s = Sandbox::new();
    s.library("moved/lib64/libx.so.1", ANSWER, "")
        .program("program/bin/app", ASKS, "moved/lib64/libx.so.1")
        .library("unused/lib/liby.so.1", "", "")
        .write("unused/share/doc/y/LICENSE", "")
        .write("stack/stack.toml", "")
        .write(
            "stack/all.toml",
            "packages = [{ path = '../moved' }, { path = '../unused' }, { path = '../program' }]",
        );
    s.stage("build ./stack --prefix t").ok();
    let packages = |flags: &str| {
        listing(&s, flags);
        s.sh("grep -oE 'moved|unused|program' out/share/stage/sbom.cdx.json | uniq | xargs").stdout
    };
    assert_eq!(packages("--only-app bin/app"), "moved program\n");
    assert_eq!(packages("--only-app bin/app --keep lib/liby*"), "moved unused program\n");

    // An earlier release did not record the package of a file.
    s.sh("sed -i '/\"package\":/d' t/share/stage/manifest.json");
    assert_eq!(packages("--only-app bin/app"), "moved unused program\n");
}

#[test]
fn a_rocrand_program_dispatches_the_same_kernels_from_a_small_image() {
    let s = Sandbox::new();
    s.link("t", built("tests/rocrand"));
    let kernels = |ran: Ran| -> Vec<String> {
        let lines = ran.stderr.lines().filter_map(|line| line.split_once("DEBUG kernel "));
        lines.map(|(_, name)| name.into()).collect()
    };
    let expected = kernels(s.stage("run -v t --virtual-gpu gfx90a -- t/bin/draw").ok());
    assert!(expected.iter().any(|name| name.contains("generate_kernel")), "{expected:?}");

    let made =
        (s.stage("image t -o small --compression none --format json --base").arg(debian_root()))
            .words("--only-gpu gfx90a --only-app bin/draw --cmd [\"draw\"]")
            .ok()
            .finds(&[])
            .json();
    assert!(made["sizes"]["shipped"].as_u64() < made["sizes"]["whole"].as_u64(), "{made}");
    let inside = |script: &str| {
        let run = podman_run(&s, "-v").arg(format!("{STAGE}:/usr/bin/stage:ro"));
        run.words("oci:small sh -c").arg(script)
    };
    let script =
        "stage run -v /opt/stage --virtual-gpu gfx90a -- draw && stage verify /opt/stage >&2 &&
        test ! -e /opt/stage/bin/clang && stat -Lc %s /opt/stage/lib/librocrand.so.1 &&
        { stage run /opt/stage --virtual-gpu gfx1030 -- draw 2>&1; echo exit $?; }";
    let ran = inside(script)
        .ok()
        .stdout_has("status 0")
        .stdout_has("it has code only for gfx90a")
        .never_says("exit 0");

    let table = s.stage("targets t --format json").ok().json();
    let row = table["code"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["path"] == "lib/librocrand.so.1.1")
        .unwrap();
    let bytes = |size: &serde_json::Value| size["bytes"].as_u64().unwrap();
    let all: u64 = row["targets"].as_object().unwrap().values().map(bytes).sum();
    let least = s.path("t/lib/librocrand.so.1").metadata().unwrap().len() - all
        + bytes(&row["gpus"]["gfx90a"]);
    let shipped: u64 = ran.stdout.lines().find_map(|line| line.parse().ok()).unwrap();
    assert!(shipped * 100 <= least * 105, "{shipped} bytes, where {least} would do");
    assert_eq!(kernels(ran), expected);
}

#[test]
fn a_library_ships_however_its_name_is_stored() {
    let s = Sandbox::new();
    let copied = |name: &str| format!("dlopen(std::string(\"{name}\").c_str(), 2)");
    let cases = [
        ("libtail.so", "dlopen(\"libtail.so\", 2) || !puts(\"no libtail.so\")".into()),
        ("bare.so", "dlopen(\"bare.so\", 2)".into()),
        ("sub/libfar.so", "dlopen(\"$ORIGIN/../lib/sub/libfar.so\", 2)".into()),
        ("libspace.so", "dlmopen(LM_ID_NEWLM, \"libspace.so\", 2)".into()),
        ("libhanded.so", "hand(\"libhanded.so\")".into()),
        ("libq.so", copied("libq.so")),
        ("libshort.so", copied("libshort.so")),
        ("liba_rather_long_one.so.1", copied("liba_rather_long_one.so.1")),
        ("sub/libdeep.so", copied("$ORIGIN/../lib/sub/libdeep.so")),
    ];
    let mut source = "#include <dlfcn.h>\n#include <stdio.h>\n#include <string>
        extern \"C\" void *hand(const char *); int main() {"
        .to_owned();
    for (index, (path, call)) in cases.iter().enumerate() {
        s.library(&format!("t/lib/{path}"), "", "");
        source += &format!("if (!({call})) return {};\n", index + 1);
    }
    s.library(
        "t/lib/libhand.so",
        "void *dlopen(); void *hand(char *n) { return dlopen(n, 2); }",
        BESIDE,
    )
    .library("t/lib/libaudit.so", "int la_version(int own) { return own; }", "")
    .library("t/lib/libunused.so", "", "")
    .write("app.cpp", source + "}");
    s.sh("mkdir -p t/bin t/lib/{asan,haswell,glibc-hwcaps/x86-64-v{2,4}}
        for to in t/lib/{asan,haswell,glibc-hwcaps/*}; do cp t/lib/libq.so $to; done
        cp t/lib/{bare,libhand}.so t/lib/asan");
    let expected =
        s.sh("cd t; echo bin/app $(find lib -type f | grep -v -e unused -e asan | sort)").stdout;
    for compiler in ["g++ -O2", "clang++-15 -O2"] {
        let flags = format!(
            "app.cpp -o t/bin/app t/lib/libhand.so {FROM_BIN} -Wl,--audit,$ORIGIN/../lib/libaudit.so"
        );
        s.cmd("env").words(compiler).words(&flags).ok();
        assert_eq!(listing(&s, "--only-app bin/app"), expected, "{compiler}");
        s.sh("out/bin/app");
    }
}

#[test]
fn a_program_that_compiles_at_run_time_keeps_the_headers() {
    let s = Sandbox::healthy();
    s.library("t/lib/libhiprtc.so.6", "int hiprtcCompileProgram() {}", "")
        .link("t/lib/libhiprtc.so", "libhiprtc.so.6")
        .write("t/include/hip/hip_fp16.h", "")
        .write("t/share/kernels/math.inc", "")
        .link("t/include/kernels", "../share/kernels")
        .write("t/lib/libx.a", "");
    assert!(!listing(&s, "--only runtime").contains("include"));

    let main = "int main() { hiprtcCompileProgram(); }";
    s.program("t/bin/jit", main, &format!("t/lib/libhiprtc.so {FROM_BIN}"));
    for flags in ["--only runtime", "--only-app bin/jit", "--only runtime --only-app bin/jit"] {
        assert!(!listing(&s, flags).contains("libx.a"));
        s.sh("cat out/include/{hip/hip_fp16.h,kernels/math.inc}");
        s.verify("out").finds(&[]);
    }
    assert!(!listing(&s, "--only-app bin/app").contains("include"));
    assert!(!listing(&s, "--only-app bin/jit --drop include/hip").contains("hip_fp16.h"));
    s.stage("pack t -o out.tar --only runtime").ok().stdout_has("bin/jit compiles at run time");
}

#[test]
fn a_compiler_that_ships_alone_builds_a_hip_program() {
    let s = Sandbox::new();
    s.link("t", built("debian-5.2"));
    assert!(!listing(&s, "--only-app bin/clang++").contains("llvm-reduce"));
    s.write("k.hip", "#include <hip/hip_runtime.h>\n__global__ void k(float *p) { *p = sinf(*p); }\nint main() {}");
    s.sh("stage run out -- out/bin/clang++ --offload-arch=gfx90a k.hip -lamdhip64 -o k
        test -x out/llvm/bin/lld; test -f out/lib/llvm-15/lib/clang/*/include/stddef.h");
}
