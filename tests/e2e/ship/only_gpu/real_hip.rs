//! The real HIP, on a virtual GPU, takes from a slimmed tree the code that it took from the whole one.
//!
//! `STAGE_TEST_SEEDS=1000` makes the sample a full run. `STAGE_TEST_ROCM` names a tree of ROCm 6.4 or
//! later, whose HIP and clang then take the place of the usual ones and add generic targets.

use std::path::PathBuf;

use fastrand::Rng;
use md5::{Digest, Md5};

use crate::ship::gpu_fixtures::compress;
use crate::support::*;

/// For each processor, the sets of targets that one bundle may have for it.
const NATIVE: [&[&[&str]]; 3] = [
    &[
        &["gfx90a"],
        &["gfx90a:xnack+"],
        &["gfx90a:xnack-", "gfx90a:xnack+"],
        &["gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack-"],
    ],
    &[&["gfx906"], &["gfx906:xnack-"], &["gfx906:sramecc-", "gfx906:sramecc+"]],
    &[&["gfx1030"], &["gfx1031"], &["gfx1030", "gfx1031"]],
];
const GENERIC: [&[&[&str]]; 2] =
    [&[&["gfx9-generic"], &["gfx9-generic:xnack+"]], &[&["gfx10-3-generic"]]];
/// What a tree is slimmed for, and the GPUs that it must then serve.
const RUNNERS: [(&str, &[&str]); 4] = [
    ("gfx90a", &["gfx90a:xnack+", "gfx90a:sramecc-:xnack-"]),
    ("gfx906", &["gfx906:sramecc-:xnack+"]),
    ("gfx906:xnack-,gfx1030", &["gfx906:xnack-", "gfx1030"]),
    ("gfx1031", &["gfx1031"]),
];

struct Pool<'a> {
    processors: Vec<&'a [&'a [&'a str]]>,
    /// Each target with its code object, whose one kernel is named after its position here.
    objects: Vec<(&'a str, Vec<u8>)>,
}

impl<'a> Pool<'a> {
    fn compile(s: &Sandbox, clang: &str, processors: Vec<&'a [&'a [&'a str]]>) -> Self {
        let mut targets = processors.concat().concat();
        targets.sort();
        targets.dedup();
        let compile = |(index, target): (usize, &'a str)| {
            let version = if target.contains("generic") { "-mcode-object-version=6" } else { "" };
            s.write("k.cl", format!("kernel void k{index}(global int *p) {{ *p = 1; }}"));
            s.sh(&format!("{clang} -target amdgcn-amd-amdhsa -mcpu={target} {version} -O1 -nogpulib k.cl -o k.co"));
            (target, std::fs::read(s.path("k.co")).unwrap())
        };
        Self { objects: targets.into_iter().enumerate().map(compile).collect(), processors }
    }

    fn some(&self, random: &mut Rng) -> Vec<&(&'a str, Vec<u8>)> {
        let mut chosen = Vec::new();
        while chosen.is_empty() {
            for sets in &self.processors {
                let set = if random.u8(..4) > 0 { sets[random.usize(..sets.len())] } else { &[] };
                chosen.extend(self.objects.iter().filter(|(target, _)| set.contains(target)));
            }
        }
        random.shuffle(&mut chosen);
        chosen
    }

    /// Laid out here, since LLVM 15's bundler knows no generic target, and takes long to start.
    fn bundle(&self, random: &mut Rng) -> Vec<u8> {
        let mut entries = vec![("host-x86_64-unknown-linux--".to_owned(), &[][..])];
        for (target, code) in self.some(random) {
            entries.push((format!("hipv4-amdgcn-amd-amdhsa--{target}"), &code[..]));
        }
        let mut table =
            [b"__CLANG_OFFLOAD_BUNDLE__", &(entries.len() as u64).to_le_bytes()[..]].concat();
        let mut plain = Vec::new();
        for (name, code) in entries {
            plain.resize(plain.len().max(1).next_multiple_of(4096), 0);
            table.extend([plain.len(), code.len(), name.len()].map(usize::to_le_bytes).concat());
            table.extend(name.bytes());
            plain.extend(code);
        }
        plain[..table.len()].copy_from_slice(&table);
        if random.bool() {
            return plain;
        }
        let mut packed = compress(&plain, 2);
        packed[16..24].copy_from_slice(&Md5::digest(&plain)[..8]);
        packed
    }

    /// Writes a library, a loose bundle or a folder of kernels to `folder`.
    fn case(&self, s: &Sandbox, random: &mut Rng, folder: &str) {
        match random.u8(..3) {
            0 => _ = s.write(format!("{folder}/bundle.co"), self.bundle(random)),
            1 => {
                for kernel in ["add", "copy"] {
                    for (target, code) in self.some(random) {
                        s.write(format!("{folder}/{kernel}-{}.co", target.replace(':', "-")), code);
                    }
                }
            }
            _ => {
                let (mut bundles, mut wrappers) = (String::new(), String::new());
                for index in 0..random.usize(1..4) {
                    s.write(format!("bundle{index}"), self.bundle(random));
                    bundles += &format!(".balign 4096; b{index}: .incbin \"bundle{index}\"\n");
                    wrappers += &format!(".long 0x48495046, 1; .quad b{index}, 0\n");
                }
                let text = format!(
                    ".section .hip_fatbin, \"a\"\n{bundles}.section .tail, \"a\"; .quad 0\n\
                     .section .hipFatBinSegment, \"aw\"; .balign 8; .globl wrappers\nwrappers: {wrappers}.quad 0\n"
                );
                s.write("fat.s", text).sh(&format!(
                    "mkdir -p {folder}; as fat.s -o fat.o; ld -shared -z noexecstack fat.o -o {folder}/fat.so"
                ));
            }
        }
    }
}

#[test]
fn hip_loads_from_a_slimmed_tree_what_it_did_from_the_whole_one() {
    let s = Sandbox::new();
    let (rocm, pool) = match std::env::var_os("STAGE_TEST_ROCM").map(PathBuf::from) {
        Some(rocm) => {
            let clang = rocm.join("bin/clang").display().to_string();
            (rocm, Pool::compile(&s, &clang, [&NATIVE[..], &GENERIC].concat()))
        }
        None => (built("rocm-6.3"), Pool::compile(&s, "/usr/lib/llvm-15/bin/clang", NATIVE.into())),
    };
    let hip = format!("-L{0}/lib -Wl,-rpath,{0}/lib -lamdhip64", rocm.display());
    s.program(
        "load",
        include_str!("../files/load_modules.c"),
        &format!("{hip} -Wl,--allow-shlib-undefined"),
    );
    s.write("v.toml", "exceptions = [{ rule = 'gpu-target', path = '**', reason = 'random' }]");
    let seeds: usize = std::env::var("STAGE_TEST_SEEDS").map_or(40, |count| count.parse().unwrap());

    let mut loaded = 0;
    for (index, (only, gpus)) in RUNNERS.into_iter().enumerate() {
        s.sh("rm -rf whole slim; mkdir slim");
        for seed in (index..seeds).step_by(RUNNERS.len()) {
            pool.case(&s, &mut Rng::with_seed(seed as u64), &format!("whole/{seed}"));
        }
        let packed = s.stage("pack whole -o out.tar --config v.toml --format json --only-gpu");
        let sizes = packed.arg(only).ok().never_says("ships whole").json()["sizes"].take();
        assert!(sizes["shipped"].as_u64() < sizes["whole"].as_u64(), "{sizes}");
        s.sh("tar -C slim -xf out.tar; find slim -name '*.so' -exec strip {} +
              find whole slim -type f > list");
        s.stage("verify slim --config v.toml --gpu").arg(only).ok();
        for gpu in gpus {
            let run =
                s.stage("run").arg(&rocm).words(&format!("--virtual-gpu {gpu} -- ./load list"));
            let output = run.arg(pool.objects.len().to_string()).run().stdout_has("done").stdout;
            for line in output.lines().filter_map(|line| line.strip_prefix("whole/")) {
                let is_kept = output.contains(&format!("slim/{line}\n"));
                assert!(is_kept, "--only-gpu {only} loses {line} on {gpu}");
                loaded += 1;
            }
        }
    }
    println!("{loaded} loads");
    assert!(loaded > seeds / 2, "{loaded}");
}
