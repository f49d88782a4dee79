//! `--only-gpu`: what is rewritten must load, and hand the runtime the same code.

mod real_hip;

use super::fixtures::assert_tidy;
use super::gpu_fixtures::*;
use crate::support::*;

const GPUS: &str = "--offload-arch=gfx906 --offload-arch=gfx90a --offload-arch=gfx1030";

/// Stands where HIP would, and prints each entry that it is handed, with a sum of its bytes.
const REGISTRY: &str = include_str!("files/registry.c");

/// Makes `one.o` and `two.o` for three GPUs, `main.c` that calls both, and `t/lib/libregistry.so`.
fn with_objects() -> Sandbox {
    let s = Sandbox::new();
    s.library("t/lib/libregistry.so", REGISTRY, "");
    s.write("main.c", "int one(void), two(void); int main(void) { return one() + two() != 14; }");
    hip_source(&s, "one");
    hip_source(&s, "two");
    llvm(&s, &format!("mkdir t/bin; {HIP} -g {GPUS} one.hip two.hip"));
    s
}

fn unpacked(s: &Sandbox, flags: &str) -> Ran {
    let ran = s.stage("pack t -o out.tar --format json").words(flags).ok();
    s.sh("rm -rf out; mkdir out; tar -C out -xf out.tar");
    ran
}

fn size(s: &Sandbox, path: &str) -> u64 {
    s.path(path).metadata().unwrap().len()
}

fn lines_for(output: &str, gpu: &str) -> Vec<String> {
    output.lines().filter(|line| line.contains(gpu)).map(String::from).collect()
}

#[test]
fn every_kind_of_link_shrinks_and_registers_the_same_code() {
    let s = with_objects();
    let libraries = "-Lt/lib -lregistry -lstdc++ -Wl,-rpath,\\$ORIGIN/../lib";
    let mut names = Vec::new();
    for (index, linker) in LINKERS.iter().enumerate() {
        let packed = ["-Wl,-z,pack-relative-relocs", "-Wl,-z,max-page-size=65536"][index];
        s.sh(&format!(
            "cc {linker} main.c one.o two.o {libraries} -o t/bin/pie{index}
             cc {linker} -no-pie main.c one.o two.o {libraries} -o t/bin/fixed{index}
             cc {linker} {packed} -shared one.o two.o {libraries} -o t/lib/libfat{index}.so
             cc main.c -lfat{index} {libraries} -o t/bin/user{index}"
        ));
        let program = |name: &str| (format!("bin/{name}{index}"), format!("bin/{name}{index}"));
        let library = (format!("bin/user{index}"), format!("lib/libfat{index}.so"));
        names.extend([program("pie"), program("fixed"), library]);
    }
    s.sh("ln t/bin/pie0 t/bin/same");
    let before = s.snapshot("t");

    for flags in ["--only-gpu gfx90a", "--only-gpu gfx90a --strip all"] {
        unpacked(&s, flags).finds(&[]);
        for (program, fat) in &names {
            let whole = s.cmd(s.path("t").join(program)).ok().stdout;
            let slim = s.cmd(s.path("out").join(program)).ok().stdout;
            assert_eq!(Vec::from_iter(slim.lines()), lines_for(&whole, "gfx90a"), "{program}");
            assert_eq!(slim.lines().count(), 2);
            let saved = size(&s, &format!("t/{fat}")) - size(&s, &format!("out/{fat}"));
            assert!(saved >= 128 << 10, "{fat} lost only {saved} bytes");
        }
        s.verify("out --gpu gfx90a").finds(&[]);
        s.sh("[ out/bin/pie0 -ef out/bin/same ]");
        assert_eq!(s.sh("readelf -lSW out/bin/* out/lib/* 2>&1 >/dev/null").stdout, "");
    }
    assert_eq!(s.snapshot("t"), before);

    for tool in ["strip", "objcopy", "llvm-strip", "llvm-objcopy"] {
        unpacked(&s, "--only-gpu gfx90a");
        let edited = llvm(&s, &format!("for file in out/*/*; do {tool} $file; done"));
        assert_eq!(edited.stderr, "", "{tool}");
        for (program, _) in &names {
            let slim = s.cmd(s.path("out").join(program)).ok().stdout;
            assert_eq!(lines_for(&slim, "gfx90a").len(), 2, "{program} after {tool}");
        }
    }

    // The same bytes every time, and a file that was rewritten can be rewritten again.
    unpacked(&s, "--only-gpu gfx90a,gfx1030");
    let first = s.sh("sha256sum out.tar").stdout;
    s.stage("pack t -o out.tar --only-gpu gfx90a,gfx1030").env("RAYON_NUM_THREADS", "1").ok();
    assert_eq!(s.sh("sha256sum out.tar").stdout, first);
    s.sh("rm -r t; mv out t");
    unpacked(&s, "--only-gpu gfx1030").finds(&[]);
    for (program, _) in &names {
        let slim = s.cmd(s.path("out").join(program)).ok().stdout;
        assert_eq!((slim.lines().count(), lines_for(&slim, "gfx1030").len()), (2, 2), "{program}");
    }
    assert_tidy(&s);
}

#[test]
fn what_cannot_be_rewritten_ships_whole_with_a_note() {
    let s = with_objects();
    s.sh("ar rc t/lib/libstatic.a one.o
          cc main.c one.o two.o -Lt/lib -lregistry -lstdc++ -Wl,-rpath,\\$ORIGIN/../lib -o t/bin/app
          echo data >> t/bin/app");
    unpacked(&s, "--only-gpu gfx90a")
        .finds(&["note gpu-target bin/app", "note gpu-target lib/libstatic.a"])
        .stdout_has("it has data appended");
    assert_eq!(s.snapshot("out"), s.snapshot("t"));
}

#[test]
fn a_library_with_nothing_for_a_gpu_is_an_error_unless_it_is_excepted() {
    let s = Sandbox::new();
    library_with(&s, "t/lib/libfat.so", "", &[(".hip_fatbin", &bundle(&s, &["gfx90a", "gfx906"]))]);
    let refused = s.stage("pack t -o out.tar --only-gpu gfx90a,gfx942 --format json").exits(1);
    refused.finds(&["error gpu-target lib/libfat.so"]).stdout_has("it has code for gfx90a, gfx906");
    assert!(!s.path("out.tar").exists());
    assert_tidy(&s);
    s.write("v.toml", "exceptions = [{ rule = 'gpu-target', path = 'lib', reason = 'unused' }]");
    unpacked(&s, "--only-gpu gfx90a,gfx942 --config v.toml").finds(&[]);
    assert_eq!(s.snapshot("out"), s.snapshot("t"));
}

#[test]
fn compressed_bundles_keep_their_format_and_bundles_without_wrappers_their_address() {
    let s = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    s.write("payload", std::iter::repeat_with(|| random.u8(..)).take(100_000).collect::<Vec<_>>());
    let plain = bundle_of_payload(&s, &["gfx1100", "gfx11-generic", "amdgcnspirv"]);
    let (mut section, mut starts) = (Vec::new(), Vec::new());
    for version in [1, 2, 3, 0] {
        starts.push(section.len());
        section.extend(if version == 0 { plain.clone() } else { compress(&plain, version) });
        section.resize(section.len().next_multiple_of(4096), 0);
    }
    library_with(&s, "t/lib/libfat.so", "", &[(".hip_fatbin", &section)]);
    s.write("t/share/loose.co", &plain);

    for (gpu, kept) in
        [("gfx1100", "gfx1100"), ("gfx1101", "gfx11-generic"), ("gfx942", "amdgcnspirv")]
    {
        unpacked(&s, &format!("--only-gpu {gpu}")).finds(&[]);
        s.stage("resolve out/lib/libfat.so").ok().stdout_has(&format!("GPU targets: {kept}\n"));
        s.sh("objcopy -O binary -j .hip_fatbin out/lib/libfat.so section");
        let slim = std::fs::read(s.path("section")).unwrap();
        assert!(starts.iter().all(|at| slim[*at..at + 8] == section[*at..at + 8]));
        llvm(
            &s,
            &format!(
                "clang-offload-bundler -type=o -unbundle -input=out/share/loose.co -output=code \
                 -targets=hipv4-amdgcn-amd-amdhsa--{kept}
             cmp code payload"
            ),
        );
        // Version 3 states its size, and then the start of the MD5 of what it decompresses to.
        let third = &slim[starts[2]..];
        let total = u64::from_le_bytes(third[8..16].try_into().unwrap()) as usize;
        let hash: String = third[24..32].iter().map(|byte| format!("{byte:02x}")).collect();
        s.write("frame.zst", &third[32..total]);
        s.sh("zstd -qdf frame.zst; cmp frame out/share/loose.co; md5sum frame").stdout_has(&hash);
    }
}

#[test]
fn kernel_files_and_kpack_archives_of_other_gpus_are_dropped() {
    let s = Sandbox::new();
    s.library("t/lib/librocblas.so.4", "", "");
    for gpu in ["gfx90a", "gfx1030", "gfx906"] {
        tensile_files(&s, "t/lib/rocblas/library", gpu);
    }
    s.write("t/lib/rocblas/library/gfx906/more.dat", "")
        .link("t/lib/rocblas/library/extra_gfx90a.dat", "TensileLibrary_lazy_gfx1030.dat")
        .write("t/share/k/gfx90a/add.co", bundle(&s, &["gfx90a"]))
        .write("t/share/k/gfx906/add.co", bundle(&s, &["gfx906"]))
        .link("t/share/k/old", "gfx906");
    split_by_kpack(&s, &["gfx90a", "gfx942"]);
    unpacked(&s, "--only-gpu gfx90a").finds(&[]);
    assert_eq!(
        s.sh("cd out; echo .kpack/* lib/rocblas/library/* share/k/* | sed 's|lib/rocblas/library/||g'").stdout,
        ".kpack/blas_gfx90a.kpack Kernels.so-000-gfx90a.hsaco TensileLibrary_Type_SS_fallback.dat \
         TensileLibrary_lazy_gfx1030.dat TensileLibrary_lazy_gfx90a.dat extra_gfx90a.dat share/k/gfx90a\n"
    );
    s.verify("out --gpu gfx90a").finds(&[]);
}

#[test]
fn the_section_ends_with_its_bundle_however_little_is_saved() {
    let s = Sandbox::new();
    let packed = compress(&bundle(&s, &["gfx90a", "gfx906", "gfx1030"]), 2);
    library_with(&s, "t/lib/libfat.so", "", &[(".hip_fatbin", &packed)]);
    unpacked(&s, "--only-gpu gfx90a").finds(&[]);
    llvm(&s, "llvm-objcopy --dump-section .hip_fatbin=section out/lib/libfat.so copy");
    let section = std::fs::read(s.path("section")).unwrap();
    assert!(section.len() < packed.len());
    assert_eq!(section[8..12], (section.len() as u32).to_le_bytes());
}

#[test]
fn every_file_that_a_program_could_open_for_the_gpu_stays() {
    let s = Sandbox::new();
    s.library("t/lib/librocfft.so.0", "", "");
    for (path, targets) in [
        ("k/gemm-gfx1100.co", &["gfx1100"][..]),
        ("k/gemm-gfx906.co", &["gfx906"]),
        ("k/copy-gfx11-generic.co", &["gfx11-generic"]),
        ("k/fill.co", &["amdgcnspirv"]),
        ("lib/rocfft/from-gfx906-on.co", &["gfx906", "gfx1100"]),
    ] {
        s.write(format!("t/{path}"), bundle(&s, targets));
    }
    s.write("t/lib/rocfft/gfx906_gfx1100.db", "").write("t/lib/rocfft/gfx906.db", "");
    unpacked(&s, "--only-gpu gfx1100").finds(&[]);
    s.sh("cd out; echo k/* lib/rocfft/*").stdout_has(
        "k/copy-gfx11-generic.co k/fill.co k/gemm-gfx1100.co \
         lib/rocfft/from-gfx906-on.co lib/rocfft/gfx906_gfx1100.db\n",
    );
}

#[test]
fn of_one_library_for_each_gpu_the_others_go_unless_they_are_linked() {
    let s = Sandbox::new();
    for gpu in ["gfx906", "gfx90a", "gfx942"] {
        let path = format!("t/lib/libk_{gpu}.so");
        library_with(&s, &path, "", &[(".hip_fatbin", &bundle(&s, &[gpu]))]);
    }
    s.library("t/lib/libuser.so", "", &format!("t/lib/libk_gfx906.so {BESIDE}"));
    s.verify("t --gpu gfx942").finds(&["error gpu-target lib/libk_gfx906.so"]);
    let both = format!("t/lib/libk_gfx906.so t/lib/libk_gfx942.so {BESIDE}");
    s.library("t/lib/libuser.so", "", &both);
    s.verify("t --gpu gfx942").finds(&[]);
    s.verify("t --gpu gfx1030").finds(&[
        "error gpu-target lib/libk_gfx906.so",
        "error gpu-target lib/libk_gfx90a.so",
        "error gpu-target lib/libk_gfx942.so",
    ]);
    unpacked(&s, "--only-gpu gfx942").finds(&[]);
    s.sh("cd out/lib; echo *").stdout_has("libk_gfx906.so libk_gfx942.so libuser.so\n");
    s.verify("out --gpu gfx942").finds(&[]);
}
