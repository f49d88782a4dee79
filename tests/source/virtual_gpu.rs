//! The runtime that was built from source, on virtual GPUs. Kernels are not executed.

use crate::machine::machine;

/// Defines `build NAME FLAGS...`, which makes a program of `fill.hip`.
const BUILD: &str = r#"cd virtual-gpu
    build() {
        ../first/bin/clang++ -c -fPIC -nogpuinc -nogpulib fill.hip "${@:2}"
        cc fill.o ../first/lib/libamdhip64.so -o $1
    }
"#;

fn script(lines: &str) -> crate::support::Cmd {
    let machine = machine();
    machine.write("virtual-gpu/fill.hip", include_str!("../e2e/runner/c/fill.hip"));
    machine.run(&format!("{BUILD}{lines}"))
}

#[test]
fn smoke_passes_on_each_generation_and_names_a_gpu_that_is_too_new() {
    let gpus = "gfx900,gfx90a:xnack+,gfx942,gfx1010,gfx1030,gfx1100,gfx1151,gfx1201";
    let ran = script(&format!("stage smoke ../first --virtual-gpu {gpus}")).ok();
    assert_eq!(ran.stdout.matches("a kernel reached the queue").count(), 8, "{ran}");
    ran.stdout_has("bin/hipcc: built a HIP program for gfx1010, and the runtime takes its code");
    script("stage smoke ../first --virtual-gpu gfx1250")
        .exits(1)
        .stdout_has("does not know gfx1250");
}

#[test]
fn generic_and_compressed_code_loads_only_on_its_gpus() {
    script(
        "build generic --offload-arch=gfx11-generic -mcode-object-version=6
         build compressed --offload-arch=gfx1101 --offload-compress",
    )
    .ok();
    for program in ["generic", "compressed"] {
        let on = |gpu| script(&format!("stage run ../first --virtual-gpu {gpu} -- ./{program}"));
        on("gfx1101").ok().stderr_has("void fill<int>(int*)");
        on("gfx1030").exits(1).stderr_has("it has code only for gfx11");
    }
}

/// This tree's clang cannot make SPIR-V, and its comgr refuses a module before reading it.
#[test]
fn a_program_with_only_spirv_is_refused_by_a_comgr_without_it() {
    let ran = script(
        r"printf '\x03\x02\x23\x07\x00\x00\x01\x00' > module.spv
          ../first/bin/clang-offload-bundler -type=o -bundle-align=4096 -output=spirv.bundle \
              -targets=host-x86_64-unknown-linux-gnu,hip-spirv64-amd-amdhsa--amdgcnspirv \
              -input=/dev/null -input=module.spv
          build spirv --offload-host-only -Xclang -fcuda-include-gpubinary -Xclang spirv.bundle
          stage run ../first --virtual-gpu gfx942 -- ./spirv",
    );
    ran.exits(1)
        .stderr_has("it has only SPIR-V for this GPU, and comgr cannot compile that")
        .stderr_has("was built without SPIR-V")
        .stderr_has("1 error");
}
