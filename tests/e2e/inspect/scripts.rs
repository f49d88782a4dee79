//! The rule `script`, with Python and the shell as referees, and other names that only text holds.

use super::references::cases;
use crate::support::*;

const PYTHON: &str = "#!/usr/bin/env python3\n";
const TOOL: &[&str] = &["warning script bin/tool"];

fn python_tree() -> Sandbox {
    let s = Sandbox::new();
    s.write("t/bin/beside.py", "import beside\n").write("t/bin/needy.py", "import gone\n");
    s.write("t/bin/pack/__init__.py", "VALUE = 1\nfrom . import there\n");
    s.write("t/bin/pack/there.py", "").write("t/bin/pack/needy.py", "from .gone import x\n");
    s.write("t/bin/pack/data/table", "").write("t/include/gone/x.txt", "");
    s.write("t/bin/hooked/__init__.py", "import sys\nsys.modules['hooked.gone'] = sys\n");
    s.write("t/share/tool/far/__init__.py", "");
    s
}

#[test]
fn verify_follows_imports_as_python_does() {
    let s = python_tree();
    for (is_broken, text) in cases(include_str!("cases/imports.txt")) {
        for ending in ["\n", "\r\n"] {
            s.write("t/bin/tool", format!("{PYTHON}{}", text.replace('\n', ending)));
            s.script("python3 -B t/bin/tool").exits(is_broken.into());
            let ran = s.stage("verify t --format json").run();
            let findings = ran.json()["findings"].as_array().unwrap().clone();
            assert!(findings.len() == usize::from(is_broken), "{text}\n{ran}");
            assert!(findings.iter().all(|own| own.to_string().contains("gone")), "{text}\n{ran}");
        }
    }
}

#[test]
fn a_module_may_be_left_to_the_machine() {
    let s = Sandbox::new();
    s.write("t/libexec/tool/main.py", format!("{PYTHON}import gdb, yaml\n")).verify("t").finds(&[]);
    s.link("t/bin/tool", "../libexec/tool/main.py");
    s.verify("t").finds(&["warning script libexec/tool/main.py"]);
    s.verify("t --allow-host yaml").finds(&[]);
    s.verify("t --profile system").finds(&[]);
    s.write("t/libexec/tool/requirements.txt", "PyYAML\n").verify("t").finds(&[]);
}

#[test]
fn a_script_opens_a_library_by_a_name_that_the_tree_lacks() {
    let s = Sandbox::new();
    s.library("t/lib/sdk/libcount.so.1", "", "");
    let python = |code: &str| format!("{PYTHON}import ctypes\ntop = 't'\n{code}\n");
    for text in [
        python("ctypes.CDLL(f'{top}/lib/sdk/libcount.so')"),
        python("ctypes.CDLL('libcount.so')"),
        "#!/bin/sh\ncat \"${top:-t}/lib/sdk/libcount.so\" > /dev/null\n".into(),
    ] {
        let run = || s.script("chmod +x t/bin/tool; LD_LIBRARY_PATH=t/lib/sdk t/bin/tool");
        s.write("t/bin/tool", text).verify("t").finds(TOOL).stdout_has("lib/sdk/libcount.so is");
        run().exits(1);
        s.link("t/lib/sdk/libcount.so", "libcount.so.1").verify("t").finds(&[]);
        run().ok();
        s.sh("rm t/lib/sdk/libcount.so");
    }
    for code in [
        "for name in 'libcount.so', 'libcount.so.1': ctypes.CDLL(name)",
        "print('a'.startswith('libcount.so'))",
        "ctypes.CDLL('/usr/lib/sdk/libcount.so'), ctypes.CDLL('libother.so')",
    ] {
        s.write("t/bin/tool", python(code)).verify("t").finds(&[]);
    }
}

#[test]
fn a_wheel_lacks_what_its_command_starts() {
    let s = Sandbox::new();
    let verify = || s.verify("w --profile wheel");
    s.write("w/p/__init__.py", "").write("w/_p/bin/other", "");
    let start = "import os\ndef smi():\n    os.execv(os.path.join('_p', 'bin/smi'), ['smi'])\n";
    s.write("w/p/cli.py", format!("{start}def unused():\n    return 'bin/unused'\n"));
    let commands =
        "[console_scripts]\nsmi = p.cli:smi\nx = p.extra:x [more]\n[plugins]\ny = p.y:y\n";
    s.write("w/p-1.dist-info/entry_points.txt", commands);
    let run = || s.script("cd w; python3 -Bc 'import p.cli; p.cli.smi()'");
    run().exits(1);
    verify().finds(&["warning script p/cli.py"]).stdout_has("_p/bin/smi is missing");
    s.sh("cp /bin/true w/_p/bin/smi");
    run().ok();
    verify().finds(&[]);
    s.sh("rm w/p/cli.py");
    verify().finds(&["warning script p-1.dist-info/entry_points.txt"]);
    s.write("w/p-1.dist-info/entry_points.txt", "");
    s.write("w/p/__init__.py", "import numpy\nfrom ._core import x\n");
    verify().finds(&["warning script p/__init__.py"]).stdout_has("lacks its module _core");
    s.library("w/p/_core.abi3.so", "", "");
    verify().finds(&[]);
}

#[test]
fn an_icd_file_names_a_driver_of_the_tree() {
    let s = Sandbox::new();
    let naming = |name: &str| s.write("t/etc/OpenCL/vendors/amd.icd", format!("{name}\n"));
    let error = &["error dlopen etc/OpenCL/vendors/amd.icd"];
    naming("libnvidia-opencl.so.1").verify("t").finds(&[]);
    naming("libamdocl64.so").verify("t").finds(error);
    s.library("t/lib/libamdocl64.so", "", "").verify("t").finds(&[]);
    naming("libamdocl64.so\r").verify("t").finds(error);
    naming("/opt/rocm-0.1/lib/x86_64/libamdocl64.so").verify("t").finds(error);
    naming("/opt/rocm-0.1/lib/libamdocl64.so").verify("t --profile system").finds(error);
    naming(s.path("t/lib/libamdocl64.so").to_str().unwrap())
        .verify("t --profile system")
        .finds(&[]);
    s.verify("t").finds(&["warning dlopen etc/OpenCL/vendors/amd.icd"]);
}

#[test]
fn a_library_with_its_header_needs_its_linker_name() {
    for (library, header) in [("hsa-runtime64", "hsa/hsa.h"), ("rccl", "rccl/rccl.h")] {
        let s = Sandbox::new();
        s.library(&format!("t/lib/lib{library}.so.1"), "", "").verify("t").finds(&[]);
        s.write(format!("t/include/{header}"), "");
        s.verify("t").finds(&[&format!("error linker-name lib/lib{library}.so")]);
        let link = format!("ld -shared -nostdlib -Lt/lib -l{library} -o tmp/user.so");
        s.script(&link).exits(1);
        s.stage("fix t").ok();
        s.sh(&link);
    }
}

#[test]
fn a_script_that_crlf_keeps_from_starting_is_found() {
    let s = Sandbox::new();
    for line in ["/bin/sh", "/bin/sh -e", "/usr/bin/env sh", "/usr/bin/perl", "/usr/bin/perl -w"] {
        s.write("t/bin/tool", format!("#!{line}\r\n")).sh("chmod +x t/bin/tool");
        let starts = s.sh("t/bin/tool || echo failed").stdout.is_empty();
        s.verify("t").finds(if starts { &[] } else { &["error script bin/tool"] });
    }
    s.write("t/share/sample", "#!/bin/sh\r\n").sh("chmod -x t/share/sample");
    s.verify("t").finds(&[]);
    s.sh("chmod +x t/share/sample");
    s.verify("t").finds(&["warning script share/sample"]);
}
