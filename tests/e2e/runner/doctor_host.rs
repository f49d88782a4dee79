use super::kernel::{bare, doctor};
use super::{HOSTILE, ROCM};
use crate::support::{STAGE, Sandbox};

fn with_rocm() -> Sandbox {
    let sandbox = bare();
    sandbox.library("root/opt/rocm-6.4.1/lib/libamd_comgr.so.3", "", "");
    sandbox.program("root/opt/rocm-6.4.1/bin/amdclang++", "int main() {}", "");
    sandbox
        .write("root/opt/rocm-6.4.1/.info/version", "6.4.1-83\n")
        .link("root/opt/rocm", "/opt/rocm-6.4.1");
    sandbox
}

#[test]
fn each_way_into_the_hosts_rocm_is_named() {
    let sandbox = with_rocm();
    doctor(&sandbox).ok().reports(
        "host-rocm",
        &["note"],
        &["/opt/rocm-6.4.1 (6.4.1-83)", "on no search path"],
    );
    let on_path = doctor(&sandbox).env("PATH", "/opt/rocm/bin:/usr/bin").ok();
    on_path.reports("host-rocm", &["warning"], &["PATH leads to its amdclang++"]);
    let by_variable =
        doctor(&sandbox).env("LD_LIBRARY_PATH", "/opt/rocm/lib").arg("--deny-warnings").exits(1);
    by_variable.reports("host-rocm", &["warning"], &["LD_LIBRARY_PATH leads to its libamd_comgr"]);

    sandbox.library("root/usr/lib/libhsa-runtime64.so.1", "", "");
    sandbox.write("root/etc/ld.so.conf", "/opt/rocm/lib\n").sh("ldconfig -r root");
    let words = ["ld.so.cache leads to its libamd_comgr", "a ROCm in /usr\n"];
    doctor(&sandbox).ok().reports("host-rocm", &["warning", "warning"], &words);
}

#[test]
fn what_cannot_be_read_is_not_taken_for_absent() {
    let sandbox = with_rocm();
    let with_closed = |folder: &str| {
        let script =
            format!("chmod 100 {folder}; stage doctor --sysroot root || :; chmod 755 {folder}");
        sandbox.script_as_user(&script).ok().stdout
    };
    assert!(with_closed("root/opt").contains("none; /opt was not checked: "));
    assert!(with_closed("root/opt/rocm-6.4.1").contains("the host has a ROCm in /opt/rocm-6.4.1"));

    sandbox.write("t/lib/note", "").write("t/share/stage/manifest.json", "{");
    assert!(doctor(&sandbox).arg("t").exits(2).stderr.contains("manifest.json"));
}

#[test]
fn variables_that_redirect_are_named() {
    let sandbox = with_rocm();
    let cases = [
        ("ROCM_PATH", "/opt/rocm", "warning", "leads to the host's ROCm"),
        ("CMAKE_PREFIX_PATH", "/usr:/opt/rocm", "warning", "leads to the host's ROCm: /opt/rocm"),
        ("HIP_DEVICE_LIB_PATH", "/opt/gone", "warning", "does not exist"),
        ("AMD_COMGR_DRIVER_OPTIONS_APPEND", "-O0", "note", "=-O0 adds flags"),
    ];
    for (name, value, severity, words) in cases {
        doctor(&sandbox).env(name, value).ok().reports("environment", &[severity], &[name, words]);
    }
}

#[test]
fn the_default_stack_in_its_own_environment_draws_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.cache/comgr/llvmcache-1", "");
    let ran = sandbox
        .script(r#"eval "$(stage env "$0")"; stage doctor "$0" --format json"#)
        .arg(&*ROCM)
        .ok();
    let checks = ran.listed("checks", &["status", "name"]);
    for check in ["environment", "comgr-cache", "glibc", "system-libs"] {
        assert!(checks.contains(&format!("ok {check}")), "{ran}");
    }
    ran.stdout_has("private to one tree");
}

#[test]
fn a_shared_comgr_cache_is_a_warning() {
    let sandbox = bare();
    doctor(&sandbox).ok().reports("comgr-cache", &[], &[]);
    sandbox.write("home/.cache/comgr/llvmcache-1", "").write("home/.amd/comgr/old", "");
    doctor(&sandbox).ok().reports(
        "comgr-cache",
        &["warning", "warning"],
        &["rm -r", ".cache/comgr", ".amd/comgr"],
    );
    doctor(&sandbox).env("AMD_COMGR_CACHE", "0").ok().reports("comgr-cache", &[], &[]);
}

#[test]
fn a_comgr_cache_on_nfs_is_a_warning() {
    let sandbox = bare();
    let table = "/dev/sda1 / ext4 rw 0 0\nfiler:/ci /opt/ci\\040homes nfs4 rw 0 0\ntmpfs /opt/ci\\040homes/fast tmpfs rw 0 0\n";
    sandbox.write("root/proc/mounts", table);
    let with_cache = |folder| doctor(&sandbox).env("AMD_COMGR_CACHE_DIR", folder).ok();
    with_cache("/opt/ci homes/comgr").reports(
        "comgr-cache",
        &["warning"],
        &["nfs4", "export AMD_COMGR_CACHE_DIR="],
    );
    with_cache("/opt/ci homes/fast/comgr").reports("comgr-cache", &[], &[]);
}

#[test]
fn glibc_must_be_there_and_new_enough() {
    let sandbox = bare();
    sandbox.write("future.map", "GLIBC_2.99 { later; };");
    sandbox.library(
        "future/libc.so.6",
        "void later() {}",
        "-nostdlib -Wl,--version-script=future.map",
    );
    sandbox.library("tree/lib/libnew.so", "void f() { later(); }", "-nostdlib future/libc.so.6");
    doctor(&sandbox).arg("tree").exits(1).reports(
        "glibc",
        &["error"],
        &["lib/libnew.so needs glibc 2.99"],
    );
    sandbox.stage("doctor --sysroot home").exits(1).stdout_has("this machine has no glibc");
}

#[test]
fn a_missing_or_old_system_library_comes_with_its_package() {
    let sandbox = bare();
    let numa = |path, version: &str| {
        sandbox.write("numa.map", format!("{version} {{ numa_max; }};"));
        sandbox.library(path, "void numa_max() {}", "-Wl,--version-script=numa.map");
    };
    numa("build/libnuma.so.1", "libnuma_1.2");
    sandbox.library(
        "tree/lib/libhsa-runtime64.so.1",
        "void f() { numa_max(); }",
        "build/libnuma.so.1",
    );
    doctor(&sandbox).ok().reports("system-libs", &["note"], &["libnuma.so.1"]);
    doctor(&sandbox).arg("tree").exits(1).reports(
        "system-libs",
        &["error"],
        &["sudo apt-get install libnuma1"],
    );

    sandbox.write("root/etc/os-release", "ID=\"almalinux\"\nID_LIKE=\"rhel centos fedora\"\n");
    numa("root/usr/lib/libnuma.so.1", "libnuma_1.1");
    let words = ["lacks version libnuma_1.2", "sudo dnf install numactl-libs"];
    doctor(&sandbox).arg("tree").exits(1).reports("system-libs", &["error"], &words);
    numa("root/usr/lib/libnuma.so.1", "libnuma_1.2");
    doctor(&sandbox).arg("tree").ok().stdout_has("from the host: glibc, libnuma.so.1");
}

#[test]
fn build_tools_are_run_and_missing_ones_do_not_fail_a_runner() {
    let sandbox = Sandbox::new();
    let doctor = || sandbox.stage("doctor --format json");
    let equipped = doctor().ok().reports("build-tools", &[], &[]);
    assert!(equipped.listed("checks", &["summary"])[8].contains("cmake 3."), "{equipped}");
    doctor().env("PATH", "/nowhere").ok().reports(
        "build-tools",
        &["note"],
        &["apt-get install", "cmake"],
    );
    doctor().env("CC", "/no/such/cc").ok().reports(
        "build-tools",
        &["warning"],
        &["/no/such/cc", "unset CC"],
    );
}

#[test]
fn a_full_or_missing_temporary_folder_is_an_error() {
    let sandbox = Sandbox::new();
    let small = format!("--size 1048576 --tmpfs {}", sandbox.path("tmp").display());
    sandbox
        .mounted(&small)
        .arg(STAGE)
        .arg("doctor")
        .exits(1)
        .stdout_has("tmp has only 1 MiB free")
        .stdout_has("export TMPDIR=");
    sandbox
        .stage("doctor")
        .env("TMPDIR", "/no/such")
        .exits(1)
        .stdout_has("/no/such cannot be written");
}

#[test]
fn markdown_keeps_a_value_as_text() {
    let ran = bare()
        .stage("doctor --sysroot root --format markdown")
        .env("HIP_PATH", format!("/opt/rocm/{HOSTILE}\n# x"))
        .ok();
    ran.stdout_has("| `environment` | warning |")
        .stdout_has(r"\`touch hacked\` &lt;d&gt;&amp;\|")
        .never_says("\n# x");
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    sandbox.stage("doctor nowhere").exits(2).stderr_has("nowhere: No such file");
    sandbox.stage("doctor file").exits(2).stderr_has("file: the archive is empty");
    sandbox.stage("doctor --sysroot nowhere").exits(2).stderr_has("nowhere");
    sandbox.stage("doctor --save file/runner.json").exits(2).stderr_has("file");
    sandbox.stage("doctor --user me").exits(2).stderr_has("1000:44,109");
}
