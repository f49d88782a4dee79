//! The profiles `wheel` and `system`.

use crate::support::*;

const MODULE: &str =
    "int answer(), PyErr_Clear(); int PyInit_m() { return answer() + PyErr_Clear(); }";

/// Zips the folder `w` as a wheel for `platform`, and returns its name.
fn wheel(s: &Sandbox, platform: &str) -> String {
    let name = format!("p-1-py3-none-{platform}_x86_64.whl");
    s.write(
        "w/p-1.dist-info/WHEEL",
        format!("Wheel-Version: 1.0\nTag: py3-none-{platform}_x86_64\n"),
    );
    s.sh(&format!("rm -f {name}; cd w; python3 -m zipfile -c ../{name} *"));
    name
}

#[test]
fn a_wheel_is_read_as_pip_would_lay_it_out() {
    let s = Sandbox::new();
    let bundled = "w/p.libs/libx-1a2b3c4d.so.1";
    s.library(bundled, ANSWER, "-l:libz.so.1");
    s.library(
        "w/p-1.data/platlib/p/m.so",
        MODULE,
        &format!("{bundled} -Wl,-rpath,$ORIGIN/../p.libs:$ORIGIN/../../q"),
    );
    s.verify(&wheel(&s, "manylinux_2_28")).finds(&[]);
    s.verify(&wheel(&s, "linux")).finds(&["error host-library p.libs/libx-1a2b3c4d.so.1"]);
    s.stage("verify").arg(wheel(&s, "musllinux_1_2")).exits(2).stderr_has("musl");
    s.sh("rm -r w/p.libs");
    let name = wheel(&s, "manylinux_2_28");
    s.verify(&name).finds(&["error unresolved p/m.so"]).stdout_has("to the wheel");
    s.patch(&name, |zip| zip.truncate(zip.len() / 2))
        .stage("verify")
        .arg(&name)
        .exits(2)
        .stderr_has(&name)
        .stderr_has("damaged");
}

#[test]
fn no_entry_of_a_wheel_lands_outside_its_folder() {
    let s = Sandbox::new();
    s.sh("python3 -c \"import zipfile; zipfile.ZipFile('p.whl', 'w').writestr('../../out', 'x')\"");
    s.stage("verify p.whl").exits(2).stderr_has("outside");
    assert!(!s.path("tmp/out").exists());
}

#[test]
fn a_wheel_is_held_to_its_tag_and_not_to_this_machine() {
    for (library, version, too_old) in [
        ("libc.so.6", "GLIBC_2.39", "manylinux_2_38"),
        ("libstdc++.so.6", "GLIBCXX_3.4.32", "manylinux_2_35"),
        ("libstdc++.so.6", "GLIBCXX_3.4.21", "manylinux2014"),
    ] {
        let s = Sandbox::new();
        s.write("map", format!("{version} {{ answer; }};"));
        s.library(library, ANSWER, "-nostdlib -Wl,--version-script=map");
        s.library("w/p/m.so", MODULE, &format!("-nostdlib ./{library}"));
        s.verify(&wheel(&s, "manylinux_2_39")).finds(&[]);
        s.verify(&wheel(&s, too_old)).finds(&["error glibc p/m.so"]).stdout_has(version);
        s.verify("w --profile wheel").finds(&["error glibc p/m.so"]);
    }
}

#[test]
fn a_wheel_may_declare_rocm_the_hosts() {
    let s = Sandbox::new();
    let hip = "host/opt/rocm/lib/libamdhip64.so.7";
    s.library(hip, ANSWER, "").library("w/p/m.so", MODULE, hip).make_host();
    let name = wheel(&s, "manylinux_2_28");
    s.verify(&name).finds(&["error unresolved p/m.so"]).stdout_has("--allow-host rocm");
    s.verify(&format!("{name} --allow-host rocm"))
        .finds(&["note unresolved p/m.so"])
        .stdout_has("not checked");
    s.verify(&format!("{name} --sysroot host")).finds(&["error host-rocm p/m.so"]);
    s.verify(&format!("{name} --sysroot host --allow-host rocm")).finds(&[]);
}

#[test]
fn a_debian_root_has_no_errors_as_a_system() {
    let (s, root) = (Sandbox::new(), debian_root());
    s.stage("verify").arg(&root).exits(1);
    s.stage("verify --profile system").arg(&root).ok();
    s.stage("verify --profile system --sysroot").arg(&root).arg(root.join("usr")).ok();
    s.stage("fix --dry-run")
        .arg(&root)
        .exits(2)
        .stderr_has("holds libc")
        .stderr_has("--profile system");
}

#[test]
fn a_system_is_its_own_host_and_what_breaks_it_is_found() {
    let s = Sandbox::new();
    let lib = "host/usr/lib/x86_64-linux-gnu";
    s.library(&format!("{lib}/impl/libx.so.1"), ANSWER, "");
    s.link(&format!("{lib}/libx.so.1"), "/etc/alternatives/x");
    s.link("host/etc/alternatives/x", "/usr/lib/x86_64-linux-gnu/impl/libx.so.1")
        .link("host/etc/mtab", "/proc/mounts");
    s.program("host/usr/bin/app", ASKS, &format!("{lib}/impl/libx.so.1 -Wl,-rpath,/usr/lib/app"))
        .make_host();
    s.verify("host --profile system").finds(&[]);
    // This machine has zlib, and the root has not.
    s.program("host/usr/bin/zip", "int main() {}", "-l:libz.so.1");
    s.verify("host --profile system").finds(&["error unresolved usr/bin/zip"]).stdout_has("zlib1g");
}
