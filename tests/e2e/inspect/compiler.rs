//! A real clang that lacks a part. Whether it can compile is the referee.

use crate::support::*;

#[test]
fn a_compiler_that_cannot_compile() {
    let s = Sandbox::new();
    s.script("cp -al \"$0\" t 2>/dev/null || { rm -rf t; cp -a \"$0\" t; }; rm -r t/share/stage")
        .arg(built("debian-5.2"))
        .ok();
    s.write("k.hip", "__attribute__((device)) void k(float *p) { *p = 1; }");
    let compile = || {
        let words = "-O0 -c k.hip --offload-arch=gfx90a --rocm-path=t -nogpuinc -include stddef.h";
        s.cmd(s.path("t/lib/llvm-15/bin/clang++")).words(words).env("PATH", "/nonexistent").run()
    };
    let verify = || s.verify("t --select compiler,device-libs");
    assert_eq!(compile().code, Some(0), "{}", compile());
    verify().finds(&[]);

    for (parts, path) in [
        ("lib/clang", "clang"),
        ("bin/lld", "lld"),
        ("bin/clang-offload-bundler", "clang-offload-bundler"),
    ] {
        s.sh(&format!("mv t/lib/llvm-15/{parts} aside"));
        // Debian's clang also looks for its headers in /usr.
        assert!(parts == "lib/clang" || compile().code != Some(0), "{parts}");
        verify().finds(&[&format!("error compiler lib/llvm-15/bin/{path}")]);
        s.sh(&format!("mv aside t/lib/llvm-15/{parts}"));
    }

    s.script("cp --remove-destination \"$0\"/amdgcn/bitcode/ocml.bc t/amdgcn/bitcode")
        .arg(built("rocm-6.3"))
        .ok();
    compile().says("LLVM19");
    verify().finds(&["error device-libs lib/amdgcn/bitcode/ocml.bc"]).says("LLVM 19");
}
