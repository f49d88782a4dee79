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
        .says("zlib.pc:2")
        .says("\"line\": 2");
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
    s.verify("t").finds(&["error cmake-package lib/cmake/x/x-targets.cmake"]).says("lib/libx.a");
}
