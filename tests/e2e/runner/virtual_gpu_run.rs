//! Programs under `run --virtual-gpu`, with the real runtimes.

use std::path::Path;

use super::{DEBIAN, ROCM};
use crate::support::{Cmd, STAGE, Sandbox, built};

pub(super) fn run(sandbox: &Sandbox, tree: &Path, gpus: &str) -> Cmd {
    sandbox.stage("run --virtual-gpu").arg(gpus).arg(tree).arg("--")
}

#[test]
fn the_programs_kernels_are_named_and_the_runtimes_own_are_not() {
    for tree in [&*ROCM, &*DEBIAN] {
        let sandbox = Sandbox::new();
        sandbox.fill_program("fill", tree, "--offload-arch=gfx90a:xnack- --offload-arch=gfx1030");
        let ran = run(&sandbox, tree, "gfx90a,gfx1030").arg("./fill").ok();
        let ran = ran.stderr_has("void fill<int>(int*)").stderr_has("kernels were not executed");
        ran.never_says("rocclr").never_says("error");
    }
}

#[test]
fn a_launch_in_amds_own_packet_is_seen_and_an_unknown_format_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", "kernel void by_vendor_packet() {}");
    let clang = sandbox.cmd(DEBIAN.join("bin/clang"));
    clang.words("-target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib k.cl -o k.co").ok();
    sandbox.write("launch.c", include_str!("c/vendor_packet.c"));
    let build = r#"cc launch.c -I"$0"/include "$1"/lib/libhsa-runtime64.so.1 -o launch"#;
    sandbox.script(build).arg(&*DEBIAN).arg(&*ROCM).ok();
    run(&sandbox, &ROCM, "gfx90a").words("./launch 3").ok().stderr_has("by_vendor_packet");
    run(&sandbox, &ROCM, "gfx90a").words("./launch 9").run().stderr_has("AQL packet format 9");
}

#[test]
fn a_strict_gpu_comes_with_the_variable_that_makes_rocr_call_it_so() {
    let sandbox = Sandbox::new();
    let shows = |gpu| {
        let shell = run(&sandbox, &sandbox.path("home"), gpu).words("sh -c");
        shell.arg("echo ${HSA_DISABLE_GFX12_STRICT-unset}").ok().stdout
    };
    assert_eq!([shows("gfx1250-strict"), shows("gfx1250")], ["0\n", "unset\n"]);
}

#[test]
fn refused_code_fails_a_program_that_ignores_the_error_or_never_launches() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("fill", &ROCM, "--offload-arch=gfx90a:xnack+");
    let other =
        run(&sandbox, &ROCM, "gfx942").words("sh -c").arg("./fill no-launch; true").exits(1);
    other
        .stderr_has("on gfx942, the runtime refuses")
        .stderr_has("it has code only for gfx90a:xnack+");
    let features = run(&sandbox, &ROCM, "gfx90a").arg("./fill").exits(1);
    features.stderr_has("its code is for gfx90a:xnack+, and the GPU is gfx90a:sramecc+:xnack-");

    // The code is tried with the variables that the process had, and on the GPUs that it saw.
    let script = "HSA_XNACK=1 HIP_VISIBLE_DEVICES=1 ./fill no-launch";
    run(&sandbox, &ROCM, "gfx942,gfx90a").words("sh -c").arg(script).ok().never_says("error");
    run(&sandbox, &ROCM, "gfx90a:xnack-").words("env HSA_XNACK=1 ./fill no-launch").exits(1);

    // With its file gone, the refused launch is the evidence.
    let gone = run(&sandbox, &ROCM, "gfx942").words("sh -c").arg("./fill; rm fill").exits(1);
    gone.stderr_has("refused to launch a kernel").stderr_has("only the launched GPU code");
}

#[test]
fn a_code_object_that_is_too_new_and_a_gpu_that_is_too_new_are_named() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("fill", &DEBIAN, "--offload-arch=gfx90a -mcode-object-version=5");
    let quietly = |gpus| run(&sandbox, &DEBIAN, gpus).words("sh -c").arg("./fill no-launch; true");
    quietly("gfx90a").exits(1).stderr_has("version 5, which is too new for this runtime");
    quietly("gfx1100")
        .exits(1)
        .stderr_has("the runtime does not know gfx1100")
        .never_says("gpu-code");

    sandbox.fill_program("fill", &ROCM, "--offload-arch=gfx90a -mcode-object-version=5");
    run(&sandbox, &ROCM, "gfx90a").words("./fill no-launch").ok();
}

#[test]
fn a_module_file_with_an_undefined_symbol_is_named() {
    let sandbox = Sandbox::new();
    let kernel = r#"extern global int elsewhere __attribute__((visibility("default")));
                    kernel void take(global int *to) { *to = elsewhere; }"#;
    let build = r#""$0"/bin/clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -cl-std=CL2.0 -nogpulib -c take.cl
                   "$0"/bin/ld.lld -shared take.o -o take.co"#;
    sandbox.write("take.cl", kernel).script(build).arg(&*DEBIAN).ok();
    let hip = format!("{}/lib/libamdhip64.so.6", ROCM.display());
    sandbox.program(
        "load",
        r#"int main() { void *module; hipModuleLoad(&module, "take.co"); }"#,
        &hip,
    );
    let ran = run(&sandbox, &ROCM, "gfx90a").arg("./load").exits(1);
    ran.stderr_has("take.co").stderr_has("its code needs a symbol that nothing defines");
}

#[test]
fn modules_and_compiles_are_seen_through_dlsym() {
    let sandbox = Sandbox::new();
    sandbox.program("plugin-host", include_str!("c/plugin_host.c"), "");
    let kernel = r#"extern "C" __attribute__((global)) void one(int *to) { *to = 1; }"#;
    let host = |target, source| {
        run(&sandbox, &ROCM, "gfx942").arg("./plugin-host").arg(target).arg(source)
    };
    host("gfx942", kernel).ok().never_says("error[").stderr_has("absent.co is missing");
    host("gfx90a", kernel)
        .exits(1)
        .stderr_has("a module that")
        .stderr_has("it has code only for gfx90a");
    let failed = host("gfx942", "nonsense x;").exits(1);
    failed
        .stderr_has("error[compile]")
        .stderr_has("hiprtcCompileProgram failed")
        .stderr_has("unknown type name");
}

#[test]
fn comgr_from_the_hosts_rocm_is_named_at_launch_time() {
    let sandbox = Sandbox::new();
    sandbox.linked_copy(&ROCM).fill_program("fill", &ROCM, "--offload-arch=gfx90a");
    sandbox.sh("mkdir -p opt/rocm-6.4.1/lib; mv tree/lib/libamd_comgr.so* opt/rocm-6.4.1/lib");
    sandbox.write("ld.so.conf", "include /etc/ld.so.conf\n/opt/rocm-6.4.1/lib\n");
    let ldconfig = sandbox.mounted("--bind opt /opt --tmpfs /var/cache");
    ldconfig.words("ldconfig -X -f ld.so.conf -C ./ld.so.cache").ok();
    let runner = sandbox.mounted("--bind opt /opt --bind ld.so.cache /etc/ld.so.cache");
    let ran = runner.words("stage run tree --virtual-gpu gfx90a -- ./fill").exits(1);
    ran.stderr_has("libamd_comgr.so.2 came from the host's ROCm: /opt/rocm-6.4.1")
        .stderr_has("fill<int>");
}

#[test]
fn debians_rocrand_rehearses_on_its_targets_and_is_refused_on_another() {
    let (sandbox, tree) = (Sandbox::new(), built("tests/rocrand"));
    let libraries = format!("{0}/lib/librocrand.so.1 {0}/lib/libamdhip64.so.5", tree.display());
    sandbox.program("random", include_str!("c/random.c"), &libraries);
    run(&sandbox, &tree, "gfx90a,gfx1030").arg("./random").ok().stderr_has("generate_kernel");
    let refused = run(&sandbox, &tree, "gfx1010").words("sh -c").arg("./random; true").exits(1);
    refused.stderr_has("refuses the GPU code of").stderr_has("librocrand.so.1.1");
}

#[test]
fn a_real_gpu_is_out_of_reach_and_no_root_is_needed() {
    let sandbox = Sandbox::new();
    for node in ["kfd", "dxg", "dri/renderD128", "dri/renderD129"] {
        sandbox.write(format!("dev/{node}"), "real\n");
    }
    let reader = r#"int main(int count, char **words) { char text[9]; int file;
        while (*++words) if ((file = open(*words, 0)) >= 0) write(1, text, read(file, text, 9)); }"#;
    sandbox.write("dev/null", "").program("static", reader, "-static");
    let machine = || sandbox.mounted("--bind dev /dev --dev-bind /dev/null /dev/null");
    let script = "ls /dev/dri; n='/dev/kfd /dev/dxg /dev/dri/renderD128 /dev/dri/renderD129'
                  { cat $n; env -i cat $n; ./static $n; } | grep -c real || true";
    let reads =
        |flags| machine().words("stage run home").words(flags).words("-- sh -c").arg(script);
    assert_eq!(reads("").ok().stdout, "renderD128\nrenderD129\n12\n");
    assert_eq!(reads("--virtual-gpu gfx942").ok().stdout, "renderD128\n0\n");
    machine().words("stage run home --virtual-gpu gfx942 -- absent").exits(127);

    // Without bubblewrap, the kernel refuses the drivers' requests, and only where there is a GPU.
    sandbox.program("asks", include_str!("c/ask_drivers.c"), "-static");
    let refused = |flags| {
        let stage = machine().words("env PATH=/nowhere").arg(STAGE);
        stage.words("run home").words(flags).words("-- ./asks").ok().stdout
    };
    assert_eq!([refused(""), refused("--virtual-gpu gfx942")], ["00000", "11100"]);
    sandbox.sh("rm dev/kfd dev/dxg dev/dri/*; touch dev/dri/card0");
    assert_eq!(refused("--virtual-gpu gfx942"), "00000");

    sandbox.linked_copy(&ROCM).fill_program("fill", &ROCM, "--offload-arch=gfx90a");
    let user =
        sandbox.stage_as_nobody("1234").words("run tree --virtual-gpu gfx90a -- ./fill no-launch");
    user.ok().stderr_has("no kernel reached the queue");
}

/// The stand-in wraps dlopen and dlsym, whose answers depend on the caller.
#[test]
fn other_programs_are_not_disturbed() {
    let sandbox = Sandbox::new();
    let wrapper =
        r#"int getppid(void) { return ((int (*)())dlsym((void *)-1, "getppid"))() ? 7 : 0; }"#;
    sandbox
        .library("libwrap.so", &format!("#include <dlfcn.h>\n{wrapper}"), "")
        .write("tree/lib/none", "");
    let program = r#"#include <dlfcn.h>
        int main() { return !dlopen("libbeside.so", 2) || getppid() != 7
                            || dlsym(0, "hipLaunchKernel") || !dlerror(); }"#;
    sandbox.library("libbeside.so", "", "");
    sandbox.program("plain", program, "./libwrap.so -Wl,--enable-new-dtags,-rpath,$ORIGIN");
    sandbox.program("checked", "int main() {}", "-fsanitize=address");
    let ran = run(&sandbox, Path::new("tree"), "gfx942")
        .words("sh -c")
        .arg("./plain && ./checked && ASAN_OPTIONS=detect_leaks=0 ./checked");
    ran.env("ASAN_OPTIONS", "detect_leaks=0").ok().stderr_has("no process started the runtime");
}

#[test]
fn an_unknown_request_ends_the_program_as_skipped_and_hides_no_finding() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("fill", &ROCM, "--offload-arch=gfx908");
    sandbox.program(
        "asks",
        r#"int main() { long a[8]; ioctl(open("/dev/kfd", 2), 0xc0084b27ul, a); }"#,
        "",
    );
    let shell = |gpu, script| run(&sandbox, &ROCM, gpu).words("sh -c").arg(script);
    let skipped = "skipped: the virtual GPU does not know KFD ioctl 0x27";
    shell("gfx908", "./fill no-launch; ./asks").exits(77).stderr_has(skipped).never_says("error");
    for script in ["./fill no-launch; ./asks", "./asks; ./fill no-launch"] {
        shell("gfx942", script).exits(1).stderr_has(skipped).stderr_has("code only for gfx908");
    }
}

#[test]
fn one_process_with_refused_code_does_not_hide_the_refused_launch_of_another() {
    let sandbox = Sandbox::new();
    sandbox.fill_program("fill", &ROCM, "--offload-arch=gfx908");
    let script = "cp fill gone; ./gone; rm gone; ./fill no-launch";
    let ran = run(&sandbox, &ROCM, "gfx942").words("sh -c").arg(script).exits(1);
    ran.stderr_has("refuses the GPU code of").stderr_has("refused to launch a kernel of");
}

#[test]
fn a_plugin_that_takes_the_address_of_a_closed_one_is_checked() {
    let sandbox = Sandbox::new();
    for gpu in ["gfx906", "gfx908"] {
        sandbox.fill_program("fill", &ROCM, &format!("--offload-arch={gpu}"));
        sandbox.sh(&format!("cc -shared fill.o -o {gpu}.so"));
    }
    let host = r#"void *dlopen(); int main(int count, char **words) { hipDeviceSynchronize();
        while (*++words) { void **plugin = dlopen(*words, 1); printf("%p\n", *plugin); dlclose(plugin); } }"#;
    sandbox.program("host", host, &format!("{}/lib/libamdhip64.so.6", ROCM.display()));
    let ran = run(&sandbox, &ROCM, "gfx906").words("./host ./gfx906.so ./gfx906.so ./gfx908.so");
    let ran = ran.exits(1).stderr_has("gfx908.so").never_says("gfx906.so");
    let addresses: Vec<&str> = ran.stdout.lines().collect();
    assert_eq!(addresses[1], addresses[2], "the test shows nothing");
}
