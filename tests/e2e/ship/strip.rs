//! What `--strip` removes must be found again, and what it keeps must still work.

use crate::support::Sandbox;

const LIBRARY: &str = "static inline __attribute__((always_inline)) int inner(volatile int *p) {
        return *p * 3;
    }
    static __attribute__((noinline)) int hidden(int x) { return x + 1; }
    int outer(volatile int *p) { return hidden(inner(p)); }";
const APP: &str = "int outer(int *); int main(void) { int x = 2; return outer(&x) != 7; }";

fn tree(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    // Where clang's driver, and so gcc's -B, finds `ld.lld`.
    let flags = format!("-g -O2 -B/usr/lib/llvm-15/bin {flags}");
    sandbox.library("tree/lib/libx.so", LIBRARY, &flags);
    sandbox.program(
        "tree/bin/app",
        APP,
        &format!("{flags} -Ltree/lib -lx -Wl,-rpath,$ORIGIN/../lib"),
    );
    sandbox
}

/// Unpacks the archive as `out`, and the debug archive as `debug`.
fn pack(sandbox: &Sandbox, strip: &str) {
    sandbox.stage("pack tree -o x.tar.zst --strip").arg(strip).ok().stdout_has("x.debug.tar.zst");
    sandbox.sh("rm -rf out debug; mkdir out debug
                tar -C out -xf x.tar.zst; tar -C debug -xf x.debug.tar.zst");
    sandbox.stage("verify out --format json").ok().finds(&[]);
}

fn frames(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let script = format!(
        "address=$(nm -D out/lib/libx.so | awk '$3 == \"outer\" {{ print $1 }}')
         llvm-symbolizer-15 --obj out/lib/libx.so --basenames --pretty-print {options} 0x$address"
    );
    let frame = |line: &str| line.trim().rsplit_once(':').map(|(frame, _column)| frame.to_owned());
    sandbox.sh(&script).stdout.lines().filter_map(frame).collect()
}

const INLINED: [&str; 2] = ["inner at source.c:2", "(inlined by) outer at source.c:5"];

#[test]
fn the_debug_archive_gives_the_inlined_frames_by_build_id() {
    for flags in ["-fuse-ld=bfd", "-fuse-ld=lld", "-gz", "-gdwarf-4 -Wl,--emit-relocs"] {
        let sandbox = tree(&format!("-Wl,--build-id=sha1 -fcf-protection=none {flags}"));
        for strip in ["debug", "all"] {
            pack(&sandbox, strip);
            sandbox.sh("out/bin/app");
            let sections = sandbox.sh("readelf -W -S -s out/lib/libx.so out/bin/app");
            assert_eq!(sections.stderr, "", "{flags}");
            assert_eq!(sections.never_says(".debug_").stdout.contains("hidden"), strip == "debug");
            assert!(!frames(&sandbox, "").concat().contains("inner"));
            assert_eq!(frames(&sandbox, "--debug-file-directory debug"), INLINED, "{flags}");
        }
    }
}

#[test]
fn a_file_with_no_build_id_finds_its_debug_file_beside_it() {
    let sandbox = tree("-Wl,--build-id=none -fcf-protection=none");
    pack(&sandbox, "all");
    sandbox.sh("tar -C out -xf x.debug.tar.zst; out/bin/app");
    assert_eq!(frames(&sandbox, ""), INLINED);
}

#[test]
fn stripped_files_can_still_be_linked_patched_and_stripped() {
    for linker in ["bfd", "lld"] {
        let sandbox = tree(&format!("-fuse-ld={linker}"));
        // patchelf puts loaded sections after the debug information.
        sandbox.sh("patchelf --set-rpath '$ORIGIN:$ORIGIN/../lib:$ORIGIN/../bin' tree/lib/libx.so");
        for strip in ["debug", "all"] {
            pack(&sandbox, strip);
            let flags = format!(
                "-B/usr/lib/llvm-15/bin -fuse-ld={linker} -Lout/lib -lx -Wl,-rpath,$ORIGIN/out/lib"
            );
            sandbox.program("new", APP, &flags).sh("./new; out/bin/app");
            let edited = sandbox.sh("cp out/bin/app out/bin/copy; strip out/bin/copy; out/bin/copy
                patchelf --set-rpath \"$PWD/out/lib:/some/longer/list\" out/bin/app out/lib/libx.so
                out/bin/app");
            assert_eq!(edited.stderr, "");
        }
    }
}

#[test]
fn fat_binaries_code_objects_bitcode_and_payloads_stay_whole() {
    let sandbox = tree("");
    sandbox
        .write("kernel.cl", "kernel void fill(global int *to) { *to = 7; }")
        .sh(include_str!("files/add_unstrippable.sh"));
    let fat = r#"asm(".section .hip_fatbin, \"a\"\n.balign 4096\n.incbin \"bundle\"\n.text");"#;
    sandbox.library("tree/lib/libfat.so", fat, "-g");
    pack(&sandbox, "all");
    sandbox.sh("for file in lib/{*.hsaco,*.bc,libkernels.so,app.o,libapp.a} bin/installer; do
                    cmp tree/$file out/$file
                done
                objcopy --dump-section .hip_fatbin=dumped out/lib/libfat.so /dev/null
                cmp bundle dumped");
    sandbox.sh("readelf -S out/lib/libfat.so").never_says(".symtab");
    sandbox.stage("verify out --gpu gfx90a").ok();
    sandbox.stage("verify out --gpu gfx1100").exits(1).stdout_has("libfat.so");
}

#[test]
fn static_programs_and_hard_links_survive() {
    let sandbox = tree("");
    sandbox.program("tree/bin/alone", "int main(void) { return 0; }", "-g -static");
    sandbox.sh("ln tree/bin/alone tree/bin/twin");
    pack(&sandbox, "all");
    sandbox.sh("out/bin/twin; [ out/bin/alone -ef out/bin/twin ]
                [ $(stat -c %s out/bin/alone) -lt $(stat -c %s tree/bin/alone) ]");
}

#[test]
fn damaged_section_headers_never_crash_it_or_break_the_program() {
    let sandbox = tree("");
    let whole = std::fs::read(sandbox.path("tree/lib/libx.so")).unwrap();
    let table = u64::from_le_bytes(whole[40..48].try_into().unwrap()) as usize;
    let (mut random, mut packed) = (fastrand::Rng::with_seed(6), 0);
    for round in 0..150 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(table..whole.len() - 8);
            let value = random.u64(..) >> random.u32(..64);
            bytes[at & !3..][..8].copy_from_slice(&value.to_le_bytes());
        }
        sandbox.write("tree/lib/libx.so", bytes);
        let ran = sandbox.stage("pack tree -o x.tar --strip all").run();
        match ran.code {
            Some(0) => packed += 1,
            Some(1 | 2) if format!("{ran}").contains("libx.so") => continue,
            _ => panic!("round {round}: {ran}"),
        }
        sandbox.sh("rm -rf out; mkdir out; tar -C out -xf x.tar; out/bin/app");
    }
    assert!(packed > 30, "only {packed} were packed");
}
