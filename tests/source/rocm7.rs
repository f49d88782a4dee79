//! `examples/debian-7.2` in a root of Debian sid, alone and with the comgr of `examples/spirv`.

use crate::examples::*;
use crate::machine::{Machine, sid_root};
use crate::support::Cmd;

const BUILD: &str = "stage build examples/debian-7.2 --cache-dir /work/store";

fn build_for_sid(machine: &Machine, flags: &str) -> Cmd {
    let build = format!("{BUILD} --sysroot /srv/sid --format json {flags}");
    machine.run_with(&[(sid_root().to_str().unwrap(), "/srv/sid")], &build)
}

#[test]
fn an_older_host_is_told_of_its_glibc_and_of_sysroot() {
    let ran = with_spirv().run(&format!("{BUILD} --prefix too-new")).exits(1);
    ran.stdout_has("needs glibc 2.38, and the host has 2.36").stdout_has("--sysroot DIR");
}

#[test]
fn debians_tree_passes_smoke_and_says_that_it_cannot_do_spirv() {
    let machine = with_spirv();
    build_for_sid(&machine, "--prefix debian").ok().finds(&[]);
    let ran = machine.run_in_sid("stage smoke debian --virtual-gpu gfx942").ok();
    passes_steps(&ran, &["devices", "load", "compile", "build", "launch", "origins"]);
    ran.stdout_has("libamd_comgr.so.3 cannot be loaded again");
    for command in
        ["verify debian", "smoke debian", "test debian examples/spirv/programs -o /tmp/o"]
    {
        let ran = machine.run_in_sid(&format!("stage {command} --gpu amdgcnspirv")).exits(1);
        ran.stdout_has("was built without SPIR-V").never_says("compiling");
    }
}

/// The same components as that comgr and its LLVM `--onto` Debian's tree, with nothing to compile.
#[test]
fn each_program_launches_on_hip_7_or_is_refused_by_name() {
    let machine = with_spirv();
    build_for_sid(&machine, "--only rocr-runtime,clr --onto spirv --prefix mixed").ok().finds(&[]);
    let test =
        format!("stage test mixed examples/spirv/programs {FOR_SPIRV} -o seven --format json");
    assert_eq!(not_launched(&machine.run_in_sid(&test).exits(1)), ["virtual.hip"]);

    machine.run_in_sid(&compile("mixed", "saxpy", "saxpy-7")).ok();
    let dump =
        "stage run mixed --virtual-gpu gfx942 --dump /tmp/d -- ./saxpy-7; cat /tmp/d/comgr.log";
    machine.run_in_sid(dump).ok().stdout_has("AMD_COMGR_ACTION_COMPILE_SPIRV_TO_RELOCATABLE");

    build_for_sid(&machine, "--prefix debian").ok();
    let ran = machine.run_in_sid("stage run debian --virtual-gpu gfx942 -- ./saxpy-7").run();
    ran.stderr_has("/work/debian/lib/libamd_comgr.so.3.0.0 was built without SPIR-V");
}
