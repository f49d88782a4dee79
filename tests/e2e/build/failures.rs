//! What a failed component says, and what it leaves.

use crate::support::*;

#[test]
fn the_first_real_error_is_shown_with_the_users_own_path() {
    let s = Sandbox::base_and_app();
    s.build("").ok();
    let before = s.snapshot("staging");
    s.write("src/base/base.c", "int answer(void) {\n  return undeclared;\n}");
    let ran = s.build("").exits(1).statuses("base=failed app=skipped");
    ran.stdout_has(&format!("{}:2:10: error:", s.path("src/base/base.c").display()))
        .stdout_has("staging.failures/base");
    assert_eq!(s.snapshot("staging"), before);
    s.sh("cd staging.failures/base; ls build.log configure.log CMakeCache.txt error.txt; ls CMakeOutput.log || ls CMakeConfigureLog.yaml");
    s.script("staging.failures/base/repro.sh").exits(1).stdout_has("undeclared");
    s.write("src/base/base.c", ANSWER).build("").ok();
    assert!(!s.path("staging.failures").exists());
}

#[test]
fn the_bundle_keeps_bitcode_spirv_and_clangs_crash_reproducer_within_its_cap() {
    let s = Sandbox::new();
    s.write("src/a/crash.c", "#pragma clang __debug crash\n");
    s.project("a", "", "add_custom_target(kernels ALL COMMAND touch k.bc k.spv COMMAND truncate -s 1G huge.bc COMMAND clang-15 -c ${CMAKE_SOURCE_DIR}/crash.c)");
    s.build("--bundle-dir evidence").exits(1);
    s.sh("cd evidence/a; ls build/k.bc build/k.spv tmp/crash-*.c tmp/crash-*.sh; test ! -e build/huge.bc; grep huge.bc omitted.txt");
}

#[test]
fn each_way_to_fail_names_its_cause() {
    const INSTALLS: &str = "install(FILES CMakeLists.txt DESTINATION share RENAME libx.a)";
    for (recipe, cmake, expected) in [
        (
            "",
            "message(WARNING harmless)\nmessage(SEND_ERROR first)\nmessage(FATAL_ERROR second)",
            "CMakeLists.txt:4 (message):\n    first\n  logs",
        ),
        (
            "provides = ['lib/libx.so']",
            INSTALLS,
            "did not install lib/libx.so, which its recipe `provides`\n  it did install share/libx.a",
        ),
        (
            "cmake.expect = ['SPIRV: ON']",
            "message(STATUS \"SPIRV: OFF\")",
            "it printed: -- SPIRV: OFF",
        ),
        (
            "cmake.reject = ['download']",
            "message(STATUS \"Will try to download\")",
            "Will try to download",
        ),
        (
            "",
            "install(FILES CMakeLists.txt DESTINATION /usr/share/x)",
            "installs outside the prefix: /usr/share/x/CMakeLists.txt",
        ),
        (
            "",
            "install(CODE \"file(WRITE ${CMAKE_INSTALL_PREFIX}/x y)\")",
            "put $ENV{DESTDIR} in front",
        ),
        ("links.share = 'lib'", INSTALLS, "the link share would replace a folder"),
        ("cmake.compiler = 'staged'", INSTALLS, "nothing that it needs installs bin/clang"),
        ("cmake.targets = ['absent']", INSTALLS, "unknown target 'absent'"),
    ] {
        let s = Sandbox::new();
        s.project("a", recipe, cmake);
        // Again, in the build folder that the first failure left.
        for _ in 0..2 {
            s.build("").exits(1).statuses("a=failed").stderr_has(expected);
        }
    }
}
