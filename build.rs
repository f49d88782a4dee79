//! Builds the audit library, the probe and the virtual GPU, which the binary embeds so that a runner
//! needs no compiler.
//!
//! None of them sees a header or a library of the build machine. They carry no symbol version, and so
//! run on any glibc, whichever libc the compiler was made for.

use std::env;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: &str = "src/runner/c";
const VIRTUAL_GPU: &str = "src/runner/virtual_gpu/c";
/// The code and the data that decide how a component is repaired.
const REPAIRS: [&str; 5] = [
    "src/build/pipeline/repair.rs",
    "src/inspect/fix",
    "src/inspect/verify",
    "src/model",
    "recipes/rocm.toml",
];
const FREESTANDING: &str = "-std=gnu11 -O2 -g0 -s -fPIC -ffreestanding -fno-stack-protector \
                            -fno-sanitize=all -fno-lto -nostdlib -Wl,-z,defs,-z,noexecstack";

fn hash_files(path: &Path, hasher: &mut DefaultHasher) {
    if path.is_file() {
        return hasher.write(&std::fs::read(path).expect("a source file can be read"));
    }
    let entries = path.read_dir().expect("a source folder can be listed");
    let mut inner: Vec<PathBuf> =
        entries.map(|entry| entry.expect("a source folder can be listed").path()).collect();
    inner.sort();
    inner.iter().for_each(|path| hash_files(path, hasher));
}

fn main() {
    println!("cargo::rerun-if-changed={SOURCES}");
    println!("cargo::rerun-if-changed={VIRTUAL_GPU}");
    let mut repairs = DefaultHasher::new();
    for path in REPAIRS {
        println!("cargo::rerun-if-changed={path}");
        hash_files(path.as_ref(), &mut repairs);
    }
    println!("cargo::rustc-env=REPAIRS_HASH={}", repairs.finish());

    // Asked for here, so that rattler stays out of the binary.
    let conda = rattler_conda_types::ChannelConfig::default().channel_alias;
    println!("cargo::rustc-env=DEFAULT_CONDA_CHANNEL_ALIAS={conda}");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // On AArch64, atomics are otherwise calls into libgcc.
    let (interpreter, atomics): (_, &[&str]) = match env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("x86_64") => ("/lib64/ld-linux-x86-64.so.2", &[]),
        Ok("aarch64") => ("/lib/ld-linux-aarch64.so.1", &["-mno-outline-atomics"]),
        _ => panic!("stage runs on x86-64 and AArch64"),
    };
    let compiler = cc::Build::new().get_compiler();
    let link = |sources: &[PathBuf], output: &str, flags: &[&str]| {
        let mut command = Command::new(compiler.path());
        command.args(compiler.args().iter().filter(|flag| *flag != "-static"));
        command.args(FREESTANDING.split_whitespace()).args(atomics).args(sources);
        command.arg("-L").arg(&out).args(flags).arg("-o").arg(out.join(output));
        let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(status.success(), "{command:?} failed");
    };
    let source = |name: &str| [Path::new(SOURCES).join(name)];

    link(&source("audit.c"), "audit.so", &["-shared"]);
    // Before glibc 2.34, dlopen is in libdl and threads are in libpthread.
    for (name, version) in [("c", 6), ("dl", 2), ("pthread", 0)] {
        let soname = format!("-Wl,-soname,lib{name}.so.{version}");
        link(&source("stub.c"), &format!("libstub{name}.so"), &["-shared", &soname]);
    }
    let glibc = ["-Wl,--no-as-needed", "-lstubc", "-lstubdl"];
    let interpreter = format!("-Wl,--dynamic-linker={interpreter}");
    link(&source("probe.c"), "probe", &[&["-pie", &interpreter], &glibc[..]].concat());

    let parts = ["base", "calls", "driver", "events", "files", "journal", "libdrm", "queues"];
    let parts = parts.map(|part| Path::new(VIRTUAL_GPU).join(part).with_extension("c"));
    let flags = [&glibc[..], &["-lstubpthread", "-shared", "-fvisibility=hidden", "-Wl,-z,undefs"]];
    link(&parts, "virtual-gpu.so", &flags.concat());
}
