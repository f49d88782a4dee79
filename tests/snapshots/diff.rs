//! `diff`, on small trees. The end-to-end tests compare it with ld.so and `diff -r`.

use crate::build::packages;
use crate::case::Case;
use crate::support::*;

/// Pads each ELF file of these folders to 32 KiB, so that no size follows the host's compiler.
fn pad(c: &Case, folders: &str) {
    c.sh(&format!(
        "find {folders} -type f \\( -name '*.so*' -o -name app \\) -exec truncate -s 32K {{}} +"
    ));
}

#[test]
fn components() {
    let c = Case::new("diff/components");
    packages(&c);
    c.write("extra/share/extra", "1\n")
        .write("stack/extra.toml", "packages = [{ path = '../extra' }]");
    c.stage("build ./stack --prefix old").ok();
    c.text_and_json("diff old old");

    c.sh("sed -i s/1.2/1.3/ stack/core.toml; rm core/lib/pkgconfig/core.pc; mv stack/{extra,more}.toml
        echo 2 > extra/share/more; echo 4 5 6 >> core/share/core/table.txt");
    c.write("stack/stack.toml", "verify.glibc = '2.28'");
    c.stage("build ./stack --prefix new").ok();
    c.text_and_json("diff old new");
    c.record("diff old new --format markdown");
}

#[test]
fn edits_after_the_build() {
    let c = Case::new("diff/edits");
    packages(&c);
    c.write("core/bin/tool", "#!/bin/sh\n").sh("chmod a+x core/bin/tool");
    c.stage("build ./stack --prefix old").ok();
    c.stage("pack old -o old.tar.zst").ok();
    c.record("diff old old.tar.zst");
    // The edit keeps the size and the time.
    c.sh("cp -a old new; cd new; chmod a-x bin/tool; rm include/core.h; echo log > job.log
        echo 3 2 1 > share/core/table.txt; touch -r ../old/share/core/table.txt share/core/table.txt
        ln -sfn ../core/table.txt share/doc/README");
    c.record("diff old.tar.zst new");
    c.record("diff new old");
}

#[test]
fn lost_symbols() {
    let c = Case::new("diff/symbols");
    let comgr = |tree: &str, file: &str, functions: &str| {
        let source: String =
            functions.split(' ').map(|name| format!("void {name}() {{}}")).collect();
        c.library(&format!("{tree}/lib/{file}"), &source, "-Wl,-soname,libamd_comgr.so.3");
        c.link(&format!("{tree}/lib/libamd_comgr.so.3"), file);
    };
    comgr("old", "libamd_comgr.so.3.0", "kept imported looked_up unused");
    let hiprtc = opens("libamd_comgr.so.3") + r#"const char *names[] = { "kept", "looked_up" };"#;
    c.library("old/lib/libhiprtc.so.7", &hiprtc, BESIDE);
    let app = "int main() { kept(); imported(); }";
    c.program("old/bin/app", app, &format!("old/lib/libamd_comgr.so.3 {FROM_BIN}"));
    c.sh("cp -a old new; rm new/lib/libamd_comgr*");
    comgr("new", "libamd_comgr.so.3.1", "kept added");
    pad(&c, "old new");
    c.text_and_json("diff old new");
    c.record("diff old new --format markdown");
}

#[test]
fn libraries() {
    let c = Case::of("diff/libraries", Sandbox::healthy());
    c.library("t/lib/libgone.so.1", "", "").library("t/lib/libmoved.so.1", "", "");
    c.library("t/lib/libneeds.so", "", &format!("t/lib/libgone.so.1 {BESIDE}"));
    c.library("t/lib/libgcc_s.so.1", "", "").library("t/lib/libcxx.so", "", "t/lib/libgcc_s.so.1");
    c.library("t/lib/libcut.so.1", "", "").library("t/lib/libLLVM-17.so", "", "");
    c.sh("cp -a t new; cd new/lib; rm libx.so.1* libgcc_s.so.1 libgone.so.1 libLLVM-17.so
        mkdir ../lib64; mv libmoved.so.1 ../lib64; echo text > libcut.so.1");
    c.library("new/lib/libx.so.2", ANSWER, "").library("new/lib/libLLVM.so.19.1", "", "");
    c.write("map", "GLIBC_2.99 { later; };").library("host/libzstd.so.1", "", "");
    c.library("host/libc.so.6", "void later() {}", "-nostdlib -Wl,--version-script=map");
    let flags = "-nostdlib host/libc.so.6 host/libzstd.so.1 -Wl,-rpath,/build";
    c.library("new/lib/libneeds.so", "void f() { later(); }", flags);
    pad(&c, "t new");
    c.record("diff t new --all");
}

#[test]
fn gpu_targets() {
    let c = Case::new("diff/gpu-targets");
    c.write("k.cl", "kernel void k(global int *p) { *p = 1; }");
    c.write(
        "fat.s",
        ".section .note.GNU-stack,\"\"\n.section .hip_fatbin,\"a\"\n.incbin \"bundle\"\n",
    );
    for (tree, gpus) in [("old", "gfx908 gfx90a"), ("new", "gfx90a gfx1030")] {
        c.sh(&format!(
            "PATH=/usr/lib/llvm-15/bin:$PATH; targets=host-x86_64-unknown-linux; inputs=-input=/dev/null
            mkdir -p {tree}/lib/kernels
            for gpu in {gpus}; do
                object={tree}/lib/kernels/k-$gpu.hsaco
                clang -target amdgcn-amd-amdhsa -mcpu=$gpu -nogpulib k.cl -o $object
                targets+=,hipv4-amdgcn-amd-amdhsa--$gpu; inputs+=\" -input=$object\"
            done
            clang-offload-bundler -type=o -targets=$targets $inputs -output=bundle
            library={tree}/lib/rocblas/library; mkdir -p $library
            for gpu in {gpus}; do echo data > $library/TensileLibrary_lazy_$gpu.dat; done
            truncate -s 8K {tree}/lib/kernels/*"
        ));
        c.library(&format!("{tree}/lib/librocblas.so.4"), "", "fat.s");
    }
    pad(&c, "old new");
    c.record("diff old new");
}

#[test]
fn long_lists_are_cut() {
    let c = Case::new("diff/long-lists");
    c.sh("mkdir old new; cd new; touch {a..l}");
    c.record("diff old new");
    c.record("diff old new --all");
}

#[test]
fn errors() {
    let c = Case::of("diff/errors", Sandbox::healthy());
    c.write("notes.txt", "plain text\n")
        .write("bad/share/stage/manifest.json", "{\"version\": 99}");
    for words in [
        "diff t absent",
        "diff absent t",
        "diff t notes.txt",
        "diff t bad",
        "diff t/bin/app t/bin/app",
    ] {
        c.record(words);
    }
}
