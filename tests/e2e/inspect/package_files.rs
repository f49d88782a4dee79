//! The rules `path-leak` and `cmake-package`.

use crate::support::*;

fn exported(location: &str) -> String {
    format!(
        "add_library(x SHARED IMPORTED)\nset_target_properties(x PROPERTIES\n  IMPORTED_LOCATION \"{location}\")\n"
    )
}

#[test]
fn an_absolute_folder_in_a_pc_file_is_named_with_its_line() {
    let s = Sandbox::healthy();
    s.write(
        "t/lib/pkgconfig/zlib.pc",
        "# made in /build\nprefix=/build/stage\nlibdir=${prefix}/lib\n",
    );
    s.verify("t")
        .finds(&["error path-leak lib/pkgconfig/zlib.pc"])
        .stdout_has("zlib.pc:2")
        .stdout_has("\"line\": 2");
    s.write(
        "t/lib/pkgconfig/zlib.pc",
        "# made in /build\nprefix=${pcfiledir}/../..\nCflags: -I/usr/include/libdrm\n",
    );
    s.verify("t").finds(&[]);
}

#[test]
fn a_target_is_an_error_a_hint_a_warning_and_a_comment_nothing() {
    const FILE: &str = "lib/cmake/x/x-config.cmake";
    for (text, severity) in [
        (exported("/build/lib/libx.so.1.2"), Some("error")),
        ("find_package(hsa HINTS /opt/rocm-6.2)".into(), Some("warning")),
        ("# see /opt/rocm\n#[[\n/opt/rocm ]]\nset(X 1) # /opt/rocm".into(), None),
        (exported("/usr/lib/x86_64-linux-gnu/libm.so"), None),
    ] {
        let s = Sandbox::healthy();
        let expected = severity.map(|severity| format!("{severity} path-leak {FILE}"));
        s.write(format!("t/{FILE}"), text).verify("t").finds(expected.as_deref().as_slice());
    }
}

#[test]
fn an_exported_target_names_only_what_is_there() {
    let s = Sandbox::healthy();
    s.write("t/lib/cmake/x/x-targets.cmake", exported("${_IMPORT_PREFIX}/lib/libx.so.1.2"))
        .verify("t")
        .finds(&[]);
    s.write("t/lib/cmake/x/x-targets.cmake", exported("${_IMPORT_PREFIX}/lib/libx.a"));
    s.verify("t")
        .finds(&["error cmake-package lib/cmake/x/x-targets.cmake"])
        .stdout_has("lib/libx.a");
}

#[test]
fn a_file_that_cmake_does_not_check_may_be_absent() {
    let s = Sandbox::healthy();
    let exports = exported("${_IMPORT_PREFIX}/bin/tool");
    let check = "list(APPEND _cmake_import_check_files_for_x \"${_IMPORT_PREFIX}/bin/tool\")";
    s.write("t/lib/cmake/x/x.cmake", format!("{exports}#{check}")).verify("t").finds(&[]);
    s.write("t/lib/cmake/x/x.cmake", format!("{exports}{check}"));
    s.verify("t").finds(&["error cmake-package lib/cmake/x/x.cmake"]);
}

#[test]
fn a_pc_variable_counts_if_flags_use_it() {
    let (s, variable) = (Sandbox::healthy(), "cache=FILE:/tmp/krb5cc\n");
    s.write("t/lib/pkgconfig/k.pc", format!("{variable}Libs: -lk")).verify("t").finds(&[]);
    s.write("t/lib/pkgconfig/k.pc", format!("{variable}Cflags: -DC=${{cache}}"));
    s.verify("t").finds(&["error path-leak lib/pkgconfig/k.pc"]);
}

#[test]
fn scripts_that_name_one_machines_paths_are_warnings() {
    let s = Sandbox::healthy();
    let root = s.root.display();
    for (name, text, claim) in [
        ("tool", "#!/opt/python/cp312-cp312/bin/python3.12\n".into(), "an interpreter"),
        ("tool", "#! /opt/rocm/bin/perl\n".into(), "the host's ROCm"),
        ("tool", "#!/c/_h_env_placehold_placehold_pl/bin/perl\n".into(), "placeholder"),
        ("clang.cfg", "-isystem /c/_h_env_placehold_placehold_pl/include\n".into(), "placeholder"),
        ("tool", format!("#!/bin/sh\nexec {root}/t/bin/app\n"), "present place"),
        ("tool", format!("#!/bin/sh\ncat {root}/store/v1/builds/x\n"), "build machine"),
        ("tool", "#!/bin/sh\n. /proc/stage/etc/x\n".into(), "build machine"),
        ("tool", "#!/bin/sh\nexec /home/ci/out/bin/app\n".into(), "build machine"),
    ] {
        s.write(format!("t/bin/{name}"), text)
            .verify("t")
            .finds(&[&format!("warning path-leak bin/{name}")])
            .stdout_has(claim);
        s.sh(&format!("rm t/bin/{name}"));
    }
    let quiet = "#!/usr/bin/env bash\n# was /opt/rocm\ncd /tmp/x; ls /home/opt/rocm-notes\n\
        /usr/local/bin/app; exec \"$(dirname \"$0\")\"/../bin/app \"${0%/*}/bin/app\"\n";
    s.write("t/bin/tool", quiet).verify("t").finds(&[]);
}
