//! `examples/spirv`: from a HIP source through SPIR-V to a launch, and what goes wrong on the way.

use crate::examples::*;

const RUN: &str = "stage run spirv --virtual-gpu gfx942";

#[test]
fn smoke_passes_its_spirv_step() {
    let ran = with_spirv().run("stage smoke spirv --virtual-gpu gfx942").ok();
    passes_steps(&ran, &["translate", "spirv", "launch"]);
    let asked = with_spirv().run(&format!("stage smoke spirv {FOR_SPIRV}")).ok();
    passes_steps(&asked.never_says("gfx90a"), &["spirv"]);
}

#[test]
fn the_spirv_tests_of_comgr_and_the_adapters_own_pass() {
    let machine = with_spirv();
    let checks = "--prefix spirv --check comgr,spirv-translator --junit spirv.xml";
    // Two of comgr's other tests fail on this LLVM.
    let ran = machine.run(&format!("{BUILD_SPIRV} {checks}")).exits(1);
    ran.stdout_has("comgr: 42 passed, 2 failed")
        .stdout_has("spirv-translator: 13 passed, 0 failed");
    let text = fs_err::read_to_string(machine.path("spirv.xml")).unwrap();
    let mut verdicts = crate::checks::from_junit(&text);
    verdicts.retain(|name, _| name.starts_with("spirv-"));
    assert_eq!(Vec::from_iter(verdicts.into_values()), ["passed"; 5]);
}

#[test]
fn each_program_launches_or_is_refused_by_name() {
    let machine = with_spirv();
    let test = format!("stage test spirv examples/spirv/programs {FOR_SPIRV} -o six --format json");
    assert_eq!(not_launched(&machine.run(&test).exits(1)), ["groups.hip", "virtual.hip"]);
    let summary = machine.run("cat six/summary.md six/junit.xml").ok();
    summary
        .stdout_has("TEMPORARY LIMITATION")
        .stdout_has("shapes(int*) makes a virtual or indirect call");
}

#[test]
fn without_the_translators_program_kernels_still_launch_and_only_a_compile_fails() {
    let machine = with_spirv();
    let without = "rm -rf bare; cp -al spirv bare; rm bare/bin/amd-llvm-spirv";
    machine.run(without).ok();
    machine
        .run("stage run bare --virtual-gpu gfx942 -- ./saxpy")
        .ok()
        .stderr_has("1 kernel reached");
    let ran = machine.run("stage verify bare").exits(1);
    ran.stdout_has("a compile for amdgcnspirv needs it").never_says("never run");
    let test = format!("stage test bare examples/spirv/programs {FOR_SPIRV} -o /tmp/out");
    machine
        .run(&test)
        .exits(1)
        .stdout_has("has no SPIR-V translator to start")
        .never_says("compiling");
}

#[test]
fn verify_agrees_with_clang_on_the_programs_that_it_needs() {
    let machine = with_spirv();
    for (lost, cause) in [("llvm-link", "bitcode linker"), ("llvm-spirv*", "SPIR-V translator")] {
        machine
            .run(&format!("rm -rf few; cp -al spirv few; rm -r few/share/stage few/bin/{lost}"))
            .ok();
        machine.run(&compile("few", "saxpy", "/tmp/saxpy")).exits(1);
        let ran = machine.run("stage verify few --gpu amdgcnspirv").exits(1);
        ran.stdout_has(&format!("has no {cause} to start"));
    }
}

#[test]
fn a_comgr_in_lib64_that_lets_the_hosts_in_is_named() {
    let machine = with_spirv();
    let mounts = [("first", "/opt/rocm-6.4.1")];
    let move_comgr = "rm -rf split; cp -al spirv split; mkdir split/lib64
        mv split/lib/libamd_comgr.so* split/lib64
        ldconfig -X -C /work/older.cache /opt/rocm-6.4.1/lib";
    machine.run_with(&mounts, move_comgr).ok();
    let beside =
        |script| machine.run_with(&[mounts[0], ("older.cache", "/etc/ld.so.cache")], script);
    beside("stage verify split")
        .exits(1)
        .stdout_has("error[lib64]")
        .stdout_has("/opt/rocm-6.4.1/lib");
    // The job's own variable, which lacks lib64.
    let run = "stage run split --virtual-gpu gfx942 -- env LD_LIBRARY_PATH=/work/split/lib ./saxpy";
    let ran = beside(run).exits(1).stderr_has("error[host-rocm]");
    ran.stderr_has("/opt/rocm-6.4.1/lib/libamd_comgr.so.3.0.0 was built without SPIR-V");
}

#[test]
fn an_instruction_that_the_gpu_lacks_is_the_backends_failure_and_leaves_its_files() {
    let machine = with_spirv();
    let ran =
        machine.run("rm -rf dump; stage run spirv --virtual-gpu gfx1100 --dump dump -- ./warp");
    ran.run()
        .stderr_has("its backend has no instruction on this GPU")
        .stderr_has("Cannot select: intrinsic %llvm.amdgcn.s.memtime")
        .never_says("built with the SPIR-V translator");
    let evidence = "ls dump/*/input/*.spv dump/*/output/*.spv.bc; cat dump/comgr.log";
    machine.run(evidence).ok().stdout_has("AMD_COMGR_ACTION_TRANSLATE_SPIRV_TO_BC");
    let test = "stage test spirv examples/spirv/programs/warp.hip -o warped";
    machine.run(&format!("{test} --gpu amdgcnspirv --virtual-gpu gfx1100")).exits(1);
    machine.run("ls warped/failures/*/tmp/*/input/*.spv warped/failures/*/comgr.log").ok();
    machine.run("stage resolve warp").run().stdout_has("GPU targets: amdgcnspirv");
}

#[test]
fn a_module_of_a_later_spirv_is_the_translators_failure() {
    let machine = with_spirv();
    let mut program = fs_err::read(machine.path("saxpy")).unwrap();
    let module = program.windows(4).position(|word| word == b"\x03\x02\x23\x07").unwrap();
    let minor_version = module + 5;
    program[minor_version] = 9;
    fs_err::write(machine.path("later"), program).unwrap();
    let ran = machine.run(&format!("chmod +x later; {RUN} -- ./later")).run();
    ran.stderr_has("has a translator, which cannot read this module")
        .stderr_has("unsupported SPIR-V version");
}

#[test]
fn a_missing_device_library_is_not_blamed_on_the_module() {
    let without = "rm -rf few; cp -al spirv few; rm few/amdgcn/bitcode/oclc_isa_version_942.bc";
    let run = format!("{without}; stage run few --virtual-gpu gfx942 -- ./saxpy");
    with_spirv().run(&run).run().stderr_has("found no device libraries for this GPU");
}

#[test]
fn the_clang_of_source_6_4_says_why_it_cannot_compile_for_spirv() {
    let compile = format!("stage run first -- {}", compile("first", "saxpy", "/tmp/saxpy"));
    with_spirv()
        .run(&compile)
        .exits(1)
        .stderr_has("cannot do amdgcnspirv")
        .stderr_has("examples/spirv");
}

#[test]
fn only_app_ships_the_translators_library_and_not_its_program() {
    let machine = with_spirv();
    let slim = |tree: &str| {
        let pack = format!("stage pack {tree} -o /tmp/t.tar --only-app lib/libamdhip64.so");
        format!("{pack}; rm -rf slim; mkdir slim; tar -C slim -xvf /tmp/t.tar")
    };
    let ran = machine.run(&slim("first")).ok().stdout_has("lib/libamd_comgr.so.3");
    ran.never_says("bin/amd-llvm-spirv").never_says("libLLVM.so.19");
    machine.run(&slim("spirv")).ok().never_says("bin/amd-llvm-spirv");
    let smoke = machine.run(&format!("stage smoke slim {FOR_SPIRV}")).ok();
    smoke.stdout_has("the tree has no clang to make SPIR-V with");
    machine
        .run("stage run slim --virtual-gpu gfx942 -- ./saxpy")
        .ok()
        .stderr_has("1 kernel reached");
}
