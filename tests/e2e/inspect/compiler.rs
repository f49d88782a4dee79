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

    for name in ["opencl.bc", "hip.bc"] {
        s.sh(&format!("mv t/amdgcn/bitcode/{name} aside"));
        compile().stderr_has("cannot find ROCm device library");
        verify().finds(&["error device-libs lib/amdgcn/bitcode"]).stdout_has(name);
        s.sh(&format!("mv aside t/amdgcn/bitcode/{name}"));
    }

    s.script("cp --remove-destination \"$0\"/amdgcn/bitcode/ocml.bc t/amdgcn/bitcode")
        .arg(built("rocm-6.3"))
        .ok();
    compile().stderr_has("LLVM19");
    verify().finds(&["error device-libs lib/amdgcn/bitcode/ocml.bc"]).stdout_has("LLVM 19");
}

#[test]
fn what_clang_needs_follows_its_version() {
    let new_driver =
        ["error compiler bin/llvm-offload-binary", "error compiler bin/clang-linker-wrapper"];
    let hip_bitcode = ["error device-libs amdgcn/bitcode"];
    for (major, lacking) in [(20, &hip_bitcode[..]), (22, &[]), (23, &new_driver)] {
        let s = Sandbox::new();
        let clang = r#"const char *header = "__clang_hip_runtime_wrapper.h"; int main() {}"#;
        s.program(&format!("t/bin/clang-{major}"), clang, "");
        s.sh(&format!(
            "cd t; mkdir -p include/hip amdgcn/bitcode lib/clang/{major}/include
            for name in clang lld clang-offload-bundler; do ln -s clang-{major} bin/$name; done
            touch lib/clang/{major}/include/{{stddef,__clang_hip_{{math,runtime_wrapper}}}}.h"
        ));
        for name in ["ocml", "ockl", "opencl", "oclc_isa_version_942"] {
            s.write(format!("t/amdgcn/bitcode/{name}.bc"), BITCODE);
        }
        s.verify("t --select compiler,device-libs").finds(lacking);
    }
}

#[test]
fn hipcc_needs_the_name_by_which_it_starts_clang() {
    let s = Sandbox::new();
    let clang = r#"const char *header = "__clang_hip_runtime_wrapper.h"; int main() {}"#;
    s.program("t/bin/clang-19", clang, "").program("t/bin/hipcc", "int main() {}", "");
    s.sh("cd t; mkdir -p lib/clang/19/include
        for name in clang clang++-19 lld clang-offload-bundler; do ln -s clang-19 bin/$name; done
        touch lib/clang/19/include/{stddef,__clang_hip_{math,runtime_wrapper}}.h");
    let verify = || s.verify("t --select compiler");
    verify().finds(&["error compiler bin/clang++"]);
    s.write("t/bin/hipcc.pl", "exec 'clang++-19';");
    verify().finds(&[]);
    s.sh("rm t/bin/hipcc.pl; ln -s clang t/bin/clang++");
    verify().finds(&[]);

    s.write("t/bin/hipcc", "#!/usr/bin/perl\nexec(catfile($SCRIPT_DIR, '/hipcc.pl'));");
    for (step, fault) in [
        ("chmod -x hipcc", "is not executable"),
        ("chmod +x hipcc", "lacks bin/hipcc.pl"),
        ("echo 'use hipvars; -lclang_rt.builtins' > hipcc.pl", "lacks hipvars.pm"),
        ("touch hipvars.pm", "libclang_rt.builtins"),
    ] {
        s.sh(&format!("cd t/bin; {step}"));
        verify().finds(&["error compiler bin/hipcc"]).stdout_has(fault);
    }
    s.write("t/lib/clang/19/lib/linux/libclang_rt.builtins-x86_64.a", "");
    verify().finds(&[]);
}

#[test]
fn bitcode_that_is_cut_short_anywhere_is_found() {
    let s = Sandbox::new();
    s.write("k.cl", "kernel void k() {}").sh("mkdir -p t/amdgcn/bitcode
        clang-15 -target amdgcn-amd-amdhsa -nogpulib -emit-llvm -c k.cl -o k.bc
        for name in ocml ockl opencl oclc_isa_version_90a; do cp k.bc t/amdgcn/bitcode/$name.bc; done");
    let verify = || s.verify("t --select device-libs");
    verify().finds(&[]);
    let whole = std::fs::read(s.path("k.bc")).unwrap();
    for length in [4, 32, whole.len() / 2, whole.len() - 8] {
        s.write("t/amdgcn/bitcode/ocml.bc", &whole[..length]);
        verify().finds(&["error device-libs amdgcn/bitcode/ocml.bc"]);
    }
}
