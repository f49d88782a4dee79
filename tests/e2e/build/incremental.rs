//! Keys, the store, and why a component rebuilds.

use crate::support::*;

#[test]
fn only_what_an_edit_reaches_is_built_again() {
    let s = Sandbox::base_and_app();
    s.stage("plan stack").ok().says("1. base: pending\n   it has not been built before");
    s.build("").ok();
    s.sh("touch src/*/*");
    s.stage("plan stack --format json").ok().statuses("base=cached app=cached");

    s.append("src/base/base.c", "/* changes no byte */");
    s.stage("plan stack")
        .ok()
        .says("the source base changed: base.c")
        .says("it rebuilds if base installs other bytes");
    s.build("").ok().statuses("base=built app=cached").never_says("configuring");
    s.sh("cat store/v1/builds/base-*/logs/build.log").says("base.c.o").never_says("other.c.o");

    // The same size, and an older time.
    s.sh("sed -i s/42/41/ src/base/base.c; touch -d 2001-01-01 src/base/base.c");
    s.build("").ok().statuses("base=built app=built").says("the need base changed");
    s.script("staging/bin/app").exits(1);
    s.sh("sed -i s/41/42/ src/base/base.c");
    s.build("").ok().statuses("base=cached app=cached");
    s.sh("staging/bin/app");
}

#[test]
fn configure_forgets_what_is_gone_and_reads_what_has_changed() {
    let s = Sandbox::new();
    let cmake = "file(READ VERSION version)\nfile(GLOB all RELATIVE ${CMAKE_SOURCE_DIR} *.c)
        file(WRITE ${CMAKE_BINARY_DIR}/seen \"${version} ${WORD} ${all}\")\ninstall(FILES ${CMAKE_BINARY_DIR}/seen DESTINATION share)";
    let seen = || {
        s.build("").ok().statuses("a=built");
        s.read("staging/share/seen")
    };
    s.project("a", "cmake.defines.WORD = 'one'", cmake)
        .write("src/a/VERSION", "1")
        .write("src/a/x.c", "");
    assert_eq!(seen(), "1 one x.c");
    s.project("a", "cmake.defines.WORD = 'two'", cmake)
        .stage("plan stack")
        .ok()
        .says("the define WORD changed from `one` to `two`");
    s.project("a", "", cmake);
    assert_eq!(seen(), "1  x.c");
    s.write("src/a/VERSION", "2");
    assert_eq!(seen(), "2  x.c");
    s.sh("mv src/a/x.c src/a/y.c");
    assert_eq!(seen(), "2  y.c");
}

#[test]
fn another_compiler_is_another_key_and_a_fresh_build_folder() {
    let s = Sandbox::new();
    s.project("a", "", "enable_language(C)\nadd_executable(a a.c)\ninstall(TARGETS a)")
        .write("src/a/a.c", "int main(void) { return CODE; }");
    for code in [3, 4] {
        s.write("wrapper", format!("#!/bin/sh\nexec cc -DCODE={code} \"$@\""))
            .sh("chmod +x wrapper");
        s.build("").env("CC", s.path("wrapper")).ok().statuses("a=built");
        s.script("staging/bin/a").exits(code);
    }
    s.build("").env("CC", "clang-15 -DCODE=5").ok().says("the toolchain's C compiler changed");
    s.script("staging/bin/a").exits(5);
}

#[test]
fn a_changed_header_of_a_need_reaches_its_users_objects() {
    let s = Sandbox::new();
    s.folder_component("base", "")
        .write("src/a/a.c", "#include <code.h>\nint main(void) { return CODE; }");
    s.project("a", "needs = ['base']", "enable_language(C)\nfind_path(AT code.h)\ninclude_directories(${AT})\nadd_executable(a a.c)\ninstall(TARGETS a)");
    for code in [3, 4] {
        s.write("src/base/include/code.h", format!("#define CODE {code}")).build("").ok();
        s.script("staging/bin/a").exits(code);
    }
}

#[test]
fn a_prefix_and_a_store_inside_the_source_are_not_part_of_it() {
    let s = Sandbox::new();
    s.project("a", "", "install(FILES CMakeLists.txt DESTINATION share)");
    let build =
        "cd src/a; stage build ../../stack --cache-dir ci/cache --prefix out/staging --format json";
    s.sh(build).statuses("a=built");
    s.sh(build).statuses("a=cached");
}

#[test]
fn prune_frees_the_store_and_harms_no_prefix() {
    let s = Sandbox::new();
    s.stage("cache info").ok().says("0 B");
    s.write("src/old/share/old", vec![1; 3000])
        .write("src/new/share/new", vec![2; 3000])
        .folder_component("old", "")
        .folder_component("new", "");
    s.build("").ok();
    assert!(s.stage("cache info --format json").ok().json()["bytes"].as_u64().unwrap() > 6000);
    s.stage("cache prune").ok().says("removed no items");
    s.sh("touch -d '40 days ago' store/v1/installed/old-*");
    s.stage("cache prune --dry-run").ok().says("would remove 1 item");
    s.stage("cache prune").ok().says("installed/old-");
    s.stage("plan stack --format json")
        .ok()
        .statuses("new=cached old=pending")
        .says("no longer in the store");
    s.stage("cache prune --max-size 1M").ok().says("removed no items");
    s.stage("cache prune --max-size 2K").ok().says("installed/new-");
    s.stage("cache prune --all").ok();
    assert_eq!(s.stage("cache info --format json").ok().json()["bytes"], 0);
    s.verify("").finds(&[]);
}
