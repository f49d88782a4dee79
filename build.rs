//! Builds the audit library and the probe, which the binary embeds so that a runner needs no compiler.
//!
//! Neither sees a header or a library of the build machine. They carry no symbol version, and so
//! run on any glibc, whichever libc the compiler was made for.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: &str = "src/runner/c";
const FREESTANDING: &str = "-std=gnu11 -O2 -g0 -s -fPIC -ffreestanding -fno-stack-protector \
                            -fno-sanitize=all -fno-lto -nostdlib -Wl,-z,defs,-z,noexecstack";

fn main() {
    println!("cargo::rerun-if-changed={SOURCES}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let interpreter = match env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("x86_64") => "/lib64/ld-linux-x86-64.so.2",
        Ok("aarch64") => "/lib/ld-linux-aarch64.so.1",
        _ => panic!("stage runs on x86-64 and AArch64"),
    };
    let compiler = cc::Build::new().get_compiler();
    let link = |source: &str, output: &str, flags: &[&str]| {
        let mut command = Command::new(compiler.path());
        command.args(compiler.args().iter().filter(|flag| *flag != "-static"));
        command.args(FREESTANDING.split_whitespace()).arg(Path::new(SOURCES).join(source));
        command.arg("-L").arg(&out).args(flags).arg("-o").arg(out.join(output));
        let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(status.success(), "{command:?} failed");
    };

    link("audit.c", "audit.so", &["-shared"]);
    // Before glibc 2.34, dlopen is in libdl.
    link("stub.c", "libstubc.so", &["-shared", "-Wl,-soname,libc.so.6"]);
    link("stub.c", "libstubdl.so", &["-shared", "-Wl,-soname,libdl.so.2"]);
    let interpreter = format!("-Wl,--dynamic-linker={interpreter}");
    link("probe.c", "probe", &["-pie", &interpreter, "-Wl,--no-as-needed", "-lstubc", "-lstubdl"]);
}
