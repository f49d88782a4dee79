//! What a tree needs of a host's processor, GPUs and kernel. `doctor`, `verify --sysroot` and
//! `verify --host` must agree.

use std::path::Path;

use super::kernel::{bare, doctor, properties, with_nodes};
use super::{DEBIAN, ROCM};
use crate::ship::gpu_fixtures::*;
use crate::support::{Ran, Sandbox};

const RULE: &str = "host-needs";
const X86_64_V2: &str = "sse sse2 pni ssse3 sse4_1 sse4_2 popcnt cx16";
const X86_64_V3: &str = "avx avx2 bmi1 bmi2 fma f16c abm movbe";
const SCALE: &str =
    "void scale(float *x, int n) { for (int i = 0; i < n; i++) x[i] = x[i] * n + 1; }";

/// The findings for `./t` on `./root`, which are the same by each of the three ways.
#[track_caller]
fn judged(s: &Sandbox) -> Ran {
    let by_doctor = doctor(s).words("t --save runner.json").run().findings_of(RULE);
    assert_eq!(s.verify("t --sysroot root").findings_of(RULE), by_doctor);
    let saved = s.verify("t --host runner.json");
    assert_eq!(saved.findings_of(RULE), by_doctor);
    saved
}

fn set_cpu(s: &Sandbox, flags: &str) {
    s.write("root/proc/cpuinfo", format!("processor\t: 0\nvmx flags\t: ept\nflags\t\t: {flags}\n"));
}

fn add_properties(s: &Sandbox, node: u32, lines: &str) {
    s.write(properties(node), s.read(properties(node)) + lines);
}

#[test]
fn code_for_a_newer_processor_is_found_unless_it_asks_first() {
    let s = bare();
    let v4 = "-O3 -march=x86-64-v4 -mprefer-vector-width=512";
    set_cpu(&s, &format!("{X86_64_V2} {X86_64_V3}"));
    s.library("t/lib/libv3.so", SCALE, "-O3 -march=x86-64-v3");
    s.library("t/lib/glibc-hwcaps/x86-64-v4/libv3.so", SCALE, v4);
    let clones = format!("__attribute__((target_clones(\"avx512f\", \"default\"))) {SCALE}");
    s.library("t/lib/libclones.so", &clones, "-O3");
    let data = r#"__asm__(".text; .byte 0x06; vaddps %zmm0, %zmm0, %zmm0");"#;
    s.library("t/lib/libdata.so", data, "");
    judged(&s).reports(RULE, &[], &[]);

    s.library("t/lib/libnative.so", SCALE, v4);
    judged(&s).reports(RULE, &["error"], &["lib/libnative.so was built", "AVX512F", "SIGILL"]);
    s.verify("t --select glibc,gpu-target").finds(&[]);
    s.sh("rm t/lib/libnative.so");
    set_cpu(&s, X86_64_V2);
    judged(&s).reports(RULE, &["error"], &["lib/libv3.so was built", "FMA"]);
    s.sh("rm t/lib/libv3.so");

    let wide = SCALE.replace("scale", "__attribute__((target(\"avx2\"))) wide");
    s.library("t/lib/libpart.so", &format!("{SCALE} {wide}"), "-O3");
    judged(&s).reports(RULE, &["warning"], &["lib/libpart.so"]);
    let asking =
        "int other_get_cpu_flags(void); int choose(void) { return other_get_cpu_flags(); }";
    s.library("t/lib/libpart.so", &format!("{SCALE} {wide} {asking}"), "-O3");
    judged(&s).reports(RULE, &[], &[]);

    // Asking the processor does not help a file that is full of such instructions.
    let full =
        r#"__asm__(".text; cpuid; .rept 9999; vaddps %ymm0, %ymm0, %ymm0; .zero 4, 0x90; .endr");"#;
    s.library("t/lib/libfull.so", full, "");
    judged(&s).reports(RULE, &["error"], &["lib/libfull.so"]);
}

#[test]
fn a_question_to_the_processor_excuses_only_the_code_that_it_can_guard() {
    let s = bare();
    set_cpu(&s, &format!("{X86_64_V2} {X86_64_V3}"));
    s.library("t/lib/libask.so", r#"int wide() { return __builtin_cpu_supports("avx512f"); }"#, "");
    let linked = format!("t/lib/libask.so {}", crate::support::FROM_BIN);
    let common = r#"#define ASK __asm__ volatile("cpuid" ::: "eax", "ebx", "ecx", "edx")
        #define WIDE __asm__ volatile("vaddps %zmm0, %zmm0, %zmm0")
        volatile int has; __attribute__((noinline)) void kernel() { WIDE; }"#;
    for (body, flags, expected, words) in [
        ("ASK; puts(\"\"); kernel();", "-O2 -s", &["error"][..], &["AVX512F"][..]),
        ("kernel();", "-static", &["error"], &["AVX512F"]),
        ("ASK; if (has) WIDE;", "-O2", &["warning"], &["is not known"]),
        ("ASK; if (has) kernel();", "-O2", &[], &[]),
        ("if (has) kernel();", "-static", &[], &[]),
        ("if (wide()) kernel();", &linked, &["warning"], &["is not known"]),
        ("wide(); kernel();", &linked, &["error"], &["AVX512F"]),
        ("ASK;", "-Wl,-z,x86-64-v4", &["error"], &["marked as needing x86-64-v4"]),
        ("ASK;", "-Wl,-z,x86-64-v3", &[], &[]),
    ] {
        s.program("t/bin/app", &format!("{common} int main() {{ {body} }}"), flags);
        s.verify("t --sysroot root --select host-needs").reports(RULE, expected, words);
    }
}

#[test]
fn real_libraries_that_choose_at_run_time_suit_an_old_processor() {
    let s = bare();
    set_cpu(&s, X86_64_V2);
    let copy = r#"mkdir -p t/lib; cp -L "$0"/lib/lib{zstd.so.1,LLVM.so.*} t/lib
        cp -L $(cc -print-file-name=libc.so.6) $(cc -print-file-name=libm.so.6) t/lib"#;
    s.script(copy).arg(&*ROCM).ok();
    s.verify("t --sysroot root --select host-needs").finds(&[]);
}

#[test]
fn a_hostcall_needs_atomics_only_on_the_gpu_whose_code_has_it() {
    let s = with_nodes(&[0, 100300, 90010]);
    let link = |node: u32, index: u32, to: u32, flags: u32| {
        let path = properties(node).replace("properties", &format!("io_links/{index}/properties"));
        s.write(path, format!("type 2\nnode_from {node}\nnode_to {to}\nflags {flags}\n"));
    };
    s.write("printf.cl", "kernel void k(global long *p) { *p = ((constant long *)__builtin_amdgcn_implicitarg_ptr())[3]; }");
    s.write("quiet.co", code_object(&s, "gfx90a"));
    llvm(
        &s,
        "clang -target amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib printf.cl -o loud.co
         grep -q hidden_hostcall_buffer loud.co; if grep -q hostcall quiet.co; then exit 1; fi
         ids=host-x86_64-unknown-linux$(printf ,hipv4-amdgcn-amd-amdhsa--%s gfx90a gfx1030)
         clang-offload-bundler -type=o -targets=$ids -input=/dev/null -input=quiet.co -input=loud.co -output=both",
    );
    let plain = std::fs::read(s.path("both")).unwrap();
    for code in [compress(&plain, 2), plain] {
        library_with(&s, "t/lib/libk.so", "", &[(".hip_fatbin", &code)]);
        // The link between two GPUs does not count.
        link(1, 0, 2, 13);
        link(1, 1, 0, 1);
        link(2, 0, 0, 13);
        judged(&s).reports(RULE, &[], &[]);
        link(1, 1, 0, 13);
        judged(&s).reports(RULE, &["warning"], &["lib/libk.so", "PCIe atomics", "hostcall"]);
    }
    s.script(r#"cp -L "$0"/lib/libamdhip64.so.5 t/lib"#).arg(&*DEBIAN).ok();
    s.verify("t --host runner.json --select host-needs").finds(&[]);
}

#[test]
fn rccl_needs_a_passthrough_iommu_only_between_gpus() {
    let s = with_nodes(&[0, 90402, 90402]);
    s.library("t/lib/libother.so", "", "");
    doctor(&s).arg("t").ok().stdout_has("path; not checked: processor, PCIe atomics, IOMMU");
    let mode =
        |node: u32, mode: &str| s.write(format!("root/sys/kernel/iommu_groups/{node}/type"), mode);
    for node in [1, 2] {
        add_properties(&s, node, &format!("domain 1\nlocation_id {}\n", (0xc0 + node) << 8 | 9));
        let group = format!("root/sys/bus/pci/devices/0001:c{node}:01.1/iommu_group");
        mode(node, "DMA-FQ\n").link(&group, format!("/sys/kernel/iommu_groups/{node}"));
    }
    judged(&s).reports(RULE, &[], &[]);
    s.library("t/lib/librccl.so.1", "", "");
    judged(&s).reports(RULE, &["warning"], &["2 of the host's 2 GPUs", "iommu=pt"]);
    doctor(&s).arg("t").env("ROCR_VISIBLE_DEVICES", "1").ok().reports(RULE, &[], &[]);
    mode(1, "identity\n").sh("rm root/sys/bus/pci/devices/*c2*/iommu_group");
    judged(&s).reports(RULE, &[], &[]);
    s.write("root/proc/sys/kernel/numa_balancing", "1\n");
    judged(&s).reports(RULE, &["note"], &["numa_balancing is 1"]);
}

#[test]
fn an_old_hip_loads_no_gpu_code_from_a_path_with_a_space() {
    let s = bare();
    let hip = |tree: &Path| {
        s.script(r#"rm -f t/lib/libamdhip64*; cp "$0"/lib/libamdhip64.so.*.* t/lib"#)
            .arg(tree)
            .ok();
    };
    library_with(&s, "t/lib/libk.so", "", &[(".hip_fatbin", &bundle(&s, &["gfx90a"]))]);
    hip(&ROCM);
    judged(&s).reports(RULE, &[], &[]);
    s.sh("mkdir 'my disk'; cp -a t 'my disk'; ln -s 'my disk' disk");
    doctor(&s).arg("disk/t").run().reports(RULE, &["error"], &["white space", "my disk"]);
    s.verify("disk/t --host runner.json").reports(RULE, &[], &[]);
    s.sh("mkdir 't/lib/a b'; mv t/lib/libk.so 't/lib/a b'");
    s.verify("t --host runner.json").reports(RULE, &["error"], &["below lib/a b"]);
    s.verify("t").reports(RULE, &[], &[]);
    s.sh("mv t/lib/libamdhip64.so.6.3* t/lib/libamdhip64.so.6.4.1");
    judged(&s).reports(RULE, &[], &[]);
    hip(&DEBIAN);
    judged(&s).reports(RULE, &[], &[]);
}

#[test]
fn a_host_that_was_saved_without_its_hardware_is_not_checked() {
    let s = bare();
    set_cpu(&s, X86_64_V2);
    s.library("t/lib/libv3.so", SCALE, "-O3 -march=x86-64-v3");
    judged(&s).reports(RULE, &["error"], &[]);
    s.sh("mv root/proc/cpuinfo aside");
    judged(&s).reports(RULE, &["note"], &["not checked", "does not state"]);
    s.sh("mv aside root/proc/cpuinfo");
    judged(&s);
    let mut saved: serde_json::Value = serde_json::from_str(&s.read("runner.json")).unwrap();
    saved.as_object_mut().unwrap().remove("hardware").unwrap();
    s.write("runner.json", saved.to_string());
    s.verify("t --host runner.json").reports(RULE, &["note"], &["not checked", "save it again"]);

    s.sh("rm t/lib/libv3.so");
    saved["gpus"] = serde_json::json!(["gfx90a"]);
    s.write("runner.json", saved.to_string());
    let with_code = |targets: &[&str]| {
        library_with(&s, "t/lib/libk.so", "", &[(".hip_fatbin", &bundle(&s, targets))]);
        s.verify("t --host runner.json")
    };
    with_code(&["gfx90a:xnack+", "gfx90a:xnack-"]).reports(RULE, &[], &[]);
    with_code(&["gfx90a:xnack+"]).reports(RULE, &["note"], &["not checked", "xnack"]);
}

#[test]
fn code_must_match_the_runners_xnack_and_sramecc() {
    let s = with_nodes(&[0, 90010]);
    add_properties(&s, 1, &format!("capability {}\n", 2 << 12 | 1 << 26));
    let code = bundle(&s, &["gfx90a:sramecc+:xnack+"]);
    library_with(&s, "t/lib/libk.so", "", &[(".hip_fatbin", &code)]);
    let cases = [
        ("HSA_XNACK", "1", "-1", None),
        ("OTHER", "", "0", None),
        ("OTHER", "", "-1", Some("gfx90a:sramecc+:xnack-")),
        ("HSA_XNACK", "0", "0", Some("gfx90a:sramecc+:xnack-")),
        ("HSA_ENABLE_SRAMECC", "0", "0", Some("gfx90a:sramecc-:xnack+")),
    ];
    for (name, value, no_retry, unserved) in cases {
        s.write("root/sys/module/amdgpu/parameters/noretry", no_retry);
        let by_doctor = doctor(&s).words("t --save runner.json").env(name, value).run();
        assert_eq!(by_doctor.json()["gpus"], serde_json::json!(["gfx90a"]));
        for ran in [by_doctor, s.verify("t --host runner.json")] {
            match unserved {
                Some(gpu) => ran.reports("gpu-target", &["error"], &[gpu]),
                None => ran.reports("gpu-target", &[], &[]),
            };
        }
    }
    let smoke = s.stage("smoke --host runner.json").arg(&*ROCM).ok();
    smoke.stdout_has("gfx90a:sramecc-:xnack+");
}
