//! `env`, `run`, `smoke` and `test`, on small trees. The end-to-end tests use real ROCm.

use crate::case::Case;
use crate::support::*;

/// `./leaks`, a program that loads comgr from `opt/rocm`.
fn leaking_program(c: &Case) {
    let comgr = "opt/rocm/lib/libamd_comgr.so.3";
    c.library(comgr, "", "");
    c.program("leaks", "int main() {}", &format!("{comgr} -Wl,-rpath,$ORIGIN/opt/rocm/lib"));
}

#[test]
fn env() {
    let c = Case::new("run/env").masking(&["stage-comgr/[HASH]"]);
    c.write("t/bin/tool", "")
        .write("t/lib/pkgconfig/x.pc", "")
        .write("t/amdgcn/bitcode/ocml.bc", "");
    for format in ["sh", "fish", "github", "json"] {
        c.record(&format!(
            "PATH=/opt/rocm/bin:/usr/bin HSA_TOOLS_LIB=/opt/rocm/lib/libtool.so env t --format {format}"
        ));
    }
}

#[test]
fn run() {
    let c = Case::of("run/run", Sandbox::healthy());
    c.write("speaks.sh", "echo out; echo err >&2; exit 3");
    leaking_program(&c);
    for words in [
        "run t -- app",
        "run t -- sh speaks.sh",
        "run t -- absent",
        "run t -- ./speaks.sh",
        "run t -- ./leaks",
        "run t --allow opt/rocm/lib -- ./leaks",
    ] {
        c.record(words);
    }
}

#[test]
fn smoke() {
    let c = Case::new("run/smoke");
    c.library("t/lib/libhsa-runtime64.so.1", "", "");
    c.text_and_json("smoke t");
}

#[test]
fn smoke_failure() {
    let c = Case::new("run/smoke-failure");
    c.library("t/lib/libhsa-runtime64.so.1", "void gone(void); void f(void) { gone(); }", "");
    c.text_and_json("smoke t");
}

#[test]
fn test() {
    let c = Case::of("run/test", Sandbox::healthy())
        .masking(&["\"seconds\": [TIME]", " time=\"[TIME]\""]);
    leaking_program(&c);
    let tests = include_str!("every_verdict.cmake");
    c.write("checks/CTestTestfile.cmake", tests);
    c.text_and_json("test t checks --gpu gfx90a");
    c.record_file("stage-test/checks/junit.xml");
    c.record_file("stage-test/checks/summary.md");
    c.sh("cp stage-test/checks/junit.xml before.xml");
    c.text_and_json("test t checks --gpu gfx90a --only passes --only fails --baseline before.xml");
    c.record("test t checks --gpu gfx90a --only fails --informational");
    c.record("test t checks --gpu gfx90a --only nothing");
}

#[test]
fn errors() {
    let c = Case::of("run/errors", Sandbox::healthy());
    c.write("k.hip", "int main() {}").write("typo.toml", "timout = 5\n");
    for words in [
        "env absent",
        "run absent -- true",
        "smoke absent",
        "smoke t",
        "smoke t --timeout 0",
        "test absent k.hip",
        "test t absent",
        "test t k.hip --gpu gfx90a",
        "test t typo.toml",
    ] {
        c.record(words);
    }
}
