//! The rules `cmake-package` and `header`. `smoke` runs the real CMake and compiler, as the referee.

use crate::support::*;

const CONFIG: &str = "lib/cmake/rocfft/rocfft-config.cmake";
const HEADER: &str = "include/rocfft/rocfft.h";

/// A tree that passes the other steps of `smoke`.
fn tree() -> Sandbox {
    let s = Sandbox::new();
    s.library("t/lib/librocfft.so", "", "");
    s
}

/// Each line of a file of cases: whether it is broken, and its text with ` | ` for a line break.
pub fn cases(table: &str) -> impl Iterator<Item = (bool, String)> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (verdict, text) = line.split_once(' ').unwrap();
        (verdict == "broken", text.trim().replace(" | ", "\n") + "\n")
    })
}

/// Both commands name `gone` if the tree is broken, and neither has a finding if it is not.
#[track_caller]
fn both_agree(s: &Sandbox, is_broken: bool, text: &str) {
    for command in ["verify", "smoke"] {
        let ran = s.stage(command).words("t --format json").run();
        let findings = ran.json()["findings"].as_array().unwrap().clone();
        assert!(findings.len() == usize::from(is_broken), "{text}\n{ran}");
        assert!(findings.iter().all(|own| own.to_string().contains("gone")), "{text}\n{ran}");
    }
}

#[test]
fn verify_follows_a_package_as_cmake_does() {
    let s = tree();
    s.write("t/lib/cmake/rocfft/there.cmake", "set(INNER \"${CMAKE_CURRENT_LIST_DIR}\")\n");
    for (is_broken, text) in cases(include_str!("cases/packages.txt")) {
        both_agree(s.write(format!("t/{CONFIG}"), &text), is_broken, &text);
    }
}

#[test]
fn verify_follows_a_header_as_the_compiler_does() {
    let s = tree();
    s.write("t/include/rocfft/inner/there.h", "#include \"../last.h\"\n");
    s.write(
        "t/include/rocfft/last.h",
        "#ifdef __linux__\n#include <stddef.h>\n#define FOR_LINUX 1\n#endif\n",
    );
    for (is_broken, text) in cases(include_str!("cases/headers.txt")) {
        both_agree(s.write(format!("t/{HEADER}"), &text), is_broken, &text);
    }
}

#[test]
fn what_depends_on_the_machine_is_left_to_smoke() {
    let s = tree();
    s.write(format!("t/{HEADER}"), "#if __STDC_HOSTED__ > 0\n#include \"gone.h\"\n#endif\n");
    let include = "include(${CMAKE_CURRENT_LIST_DIR}/gone.cmake)";
    s.write(format!("t/{CONFIG}"), format!("if(CMAKE_SIZEOF_VOID_P)\n{include}\nendif()\n"));
    s.verify("t").finds(&[]);
    let smoke = || s.stage("smoke t --format json");
    smoke()
        .exits(1)
        .finds(&[&format!("error headers {HEADER}"), &format!("error packages {CONFIG}")]);
    smoke().env("PATH", s.path("home")).ok().stdout_has("has no cmake").stdout_has("C++ compiler");

    s.write(format!("t/{HEADER}"), "#error only for another compiler\n");
    s.write(format!("t/{CONFIG}"), "find_package(NotOfRocm REQUIRED)\n");
    smoke().ok().stdout_has("only for another compiler").stdout_has("the package NotOfRocm");
}

#[test]
fn smoke_fails_a_package_from_outside_rocm_only_for_a_missing_file() {
    let (s, config) = (tree(), "lib/cmake/other/other-config.cmake");
    let smoke = |text: &str| s.write(format!("t/{config}"), text).stage("smoke t --format json");
    smoke("include(Gone)\n").exits(1).finds(&[&format!("error packages {config}")]);
    smoke("message(FATAL_ERROR \"name a component\")\n").ok().stdout_has("name a component");
}

#[test]
fn a_main_header_that_nothing_includes_is_missed_once() {
    let s = tree();
    s.write("t/include/hip/hip_runtime.h", "").verify("t").finds(&[]);
    s.write("t/include/hip/amd_detail/hip_prof_str.h", "");
    s.verify("t").finds(&["warning header include/hip/hiprtc.h"]);
    s.write("t/include/hip/hip_runtime.h", "#include <hip/hiprtc.h>\n");
    s.verify("t").finds(&["error header include/hip/hip_runtime.h"]);
    s.write("t/include/hip/hiprtc.h", "").verify("t").finds(&[]);
}

#[test]
fn smoke_keeps_to_the_exceptions_of_the_stack() {
    let s = tree();
    s.write(format!("t/{HEADER}"), "#include \"gone.h\"\n");
    s.write(format!("t/{CONFIG}"), "include(${CMAKE_CURRENT_LIST_DIR}/gone.cmake)\n");
    let exception = |(rule, path)| {
        format!("[[verify.exceptions]]\nrule = '{rule}'\npath = '{path}'\nreason = 'unused'\n")
    };
    let exceptions = [("header", HEADER), ("cmake-package", CONFIG)].map(exception).concat();
    s.write("stack/stack.toml", exceptions).write("stack/fft.toml", "[[packages]]\npath = '../t'");
    s.stage("build stack --prefix built").ok();
    s.stage("smoke built").ok().stdout_has("gone.h, and an exception").stdout_has("cmake-package");
}

#[test]
fn a_config_file_is_read_from_the_folder_of_its_link() {
    let s = tree();
    s.write("t/lib/cmake/rocfft/x.cmake", "");
    s.write(format!("t/{CONFIG}"), "include(${CMAKE_CURRENT_LIST_DIR}/x.cmake)\n");
    s.link(&format!("t/old/{CONFIG}"), format!("../../../../{CONFIG}"));
    s.verify("t").finds(&[&format!("error cmake-package old/{CONFIG}")]);
    s.stage("smoke t --format json").exits(1).finds(&[&format!("error packages old/{CONFIG}")]);
}

#[test]
fn a_header_that_a_library_compiles_is_needed_without_any_compiler() {
    let s = Sandbox::new();
    s.library("t/lib/libhiprtc.so.7", "", "");
    let kernel = |text: &str, more: &str| {
        let source = format!("const char *kernel = {text:?}; {more}");
        s.library("t/lib/libfilter.so", &source, &format!("t/lib/libhiprtc.so.7 {BESIDE}"))
            .verify("t")
    };
    let include = "#include <hip/hip_runtime.h>\n#include <rocrand/state.h>\n";
    kernel(&format!("#ifndef __HIPCC_RTC__\n{include}#endif\n"), "").finds(&[]);
    kernel(&format!("#ifdef INLINED\n#else\n{include}#endif\n"), "").finds(&[]);
    kernel(include, "const char *carried = \"rocrand/state.h\";").finds(&[]);
    let warning = ["warning header lib/libfilter.so"];
    kernel(include, "").finds(&warning).stdout_has("include/rocrand/state.h is missing");
    s.write("t/include/rocrand/state.h", "#include \"common.h\"\n");
    s.verify("t").stdout_has("include/rocrand/common.h is missing").stdout_has("at run time");
    s.write("t/include/rocrand/common.h", "").verify("t").finds(&[]);
}

#[test]
fn an_export_needs_its_locations_however_it_is_reached() {
    let (s, export) = (tree(), "lib/cmake/rocfft/fft.cmake");
    s.write(
        format!("t/{CONFIG}"),
        "if(CHOSEN)\ninclude(${CMAKE_CURRENT_LIST_DIR}/fft.cmake)\nendif()",
    );
    let glob = "file(GLOB all ${CMAKE_CURRENT_LIST_DIR}/fft-*.cmake)";
    s.write(format!("t/{export}"), format!("add_library(fft SHARED IMPORTED)\n{glob}"));
    s.verify("t").finds(&[&format!("error cmake-package {export}")]).stdout_has("fft-*.cmake");
    s.write("t/lib/cmake/rocfft/fft-release.cmake", "").verify("t").finds(&[]);
}

#[test]
fn a_linker_script_may_name_only_the_systems_folders() {
    let s = Sandbox::healthy();
    let verify = |text: &str| s.write("t/lib/libx.so", text).verify("t");
    verify("/* made in\n /build/x */ GROUP(libx.so.1 AS_NEEDED(/usr/lib/libm.so.6))").finds(&[]);
    for text in ["INPUT(/build/x/libx.so.1)", "/* x */ GROUP ( libx.so.1\n/build/x/libx.so.1 )"] {
        verify(text).finds(&["error path-leak lib/libx.so"]).stdout_has("/build/x/libx.so.1");
    }
}
