//! Trees that stage did not build raise no false alarm.

use crate::support::*;

#[test]
fn files_that_are_no_host_library_are_left_alone() {
    let s = Sandbox::healthy();
    s.library(
        "t/lib/python3.12/site-packages/m.cpython-312-x86_64-linux-gnu.so",
        "int PyLong_FromLong(); int PyInit_m() { return PyLong_FromLong(); }",
        "",
    );
    s.library(
        "t/lib/app/plugins/libplugin.so",
        "int from_host(); int init() { return from_host(); }",
        "",
    );
    s.write("x.c", ANSWER).sh("cc -c x.c -o t/lib/x.o; ar rc t/lib/libx.a t/lib/x.o
        mkdir t/lib/.debug; objcopy --only-keep-debug t/lib/libx.so.1.2 t/lib/.debug/libx.so.1.2
        objcopy --only-keep-debug t/bin/app t/bin/app.debug
        echo 'int main() {}' | cc -static -x c - -o t/bin/static
        for arch in aarch64 i386; do
            /usr/lib/llvm-15/bin/clang -target $arch-linux-gnu -fuse-ld=lld -nostdlib -shared x.c -Wl,-rpath,/elsewhere,-soname,libo.so.1 -o t/lib/lib$arch.so
        done");
    s.verify("t").finds(&[]);
}

#[test]
fn a_wheel_with_renamed_libraries() {
    let s = Sandbox::new();
    s.library("t/pkg.libs/libx-1a2b3c4d.so.1.2", ANSWER, "");
    s.library(
        "t/pkg/_core.abi3.so",
        "int answer(), PyErr_Clear(); int PyInit__core() { return answer() + PyErr_Clear(); }",
        "t/pkg.libs/libx-1a2b3c4d.so.1.2 -Wl,-rpath,$ORIGIN/../pkg.libs",
    );
    s.verify("t").finds(&[]);
    s.sh("rm -r t/pkg.libs");
    s.verify("t").finds(&["error unresolved pkg/_core.abi3.so"]);
}

#[test]
fn an_install_under_opt_is_judged_as_the_prefix_itself() {
    let s = Sandbox::new();
    let root = "opt/rocm-6.4.1";
    s.library(&format!("{root}/lib/llvm/lib/libLLVM.so.19.0git"), ANSWER, "")
        .link(&format!("{root}/llvm"), "lib/llvm");
    s.library(
        &format!("{root}/lib/libamd_comgr.so.3"),
        "",
        &format!("{root}/llvm/lib/libLLVM.so.19.0git -Wl,-rpath,$ORIGIN/../llvm/lib"),
    );
    s.library(&format!("{root}/lib/libhiprtc.so.6"), &opens("libamd_comgr.so.3"), BESIDE)
        .link("opt/rocm", "rocm-6.4.1");
    s.program(
        &format!("{root}/lib/llvm/bin/llc"),
        ASKS,
        &format!("{root}/llvm/lib/libLLVM.so.19.0git {FROM_BIN}"),
    );
    for name in ["/opt/rocm", "/opt/rocm-6.4.1"] {
        s.stage_with_mounts(&[("opt", "/opt")], "verify --format json").arg(name).ok().finds(&[]);
    }
}

#[test]
fn a_file_for_another_system_is_a_fault_only_where_ld_so_meets_it() {
    let s = Sandbox::healthy();
    s.sh("mkdir t/share; cp t/bin/app t/share/probe");
    s.patch("t/share/probe", |elf| elf[7] = 9).verify("t").finds(&[]);
    s.patch("t/lib/libx.so.1.2", |elf| elf[7] = 9).script("t/bin/app").exits(127);
    s.verify("t")
        .finds(&["error malformed lib/libx.so.1.2"])
        .stdout_has("another operating system");
}

#[test]
fn a_tree_in_which_nothing_was_checked_fails() {
    const NOTHING: &[&str] = &["error nothing-checked "];
    let s = Sandbox::new();
    s.sh("mkdir -p t/lib");
    s.verify("t").finds(NOTHING).stdout_has("no files");
    s.verify("t --select runpath").finds(NOTHING);
    s.write("t/share/data", "1").verify("t").finds(&[]);
    s.library("t/lib/libx.so", "", "");
    s.patch("t/lib/libx.so", |elf| elf[18] = 183).verify("t").finds(NOTHING).stdout_has("aarch64");
    s.patch("t/lib/libx.so", |elf| elf[18] = 224).verify("t").finds(&[]);
}
