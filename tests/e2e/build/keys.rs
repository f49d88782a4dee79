//! Keys, the store, and why a component rebuilds.

use crate::support::*;

#[test]
fn only_what_an_edit_reaches_is_built_again() {
    let s = Sandbox::base_and_app();
    s.stage("plan stack").ok().stdout_has("1. base: pending\n   it has not been built before");
    s.build("").ok();
    s.sh("touch src/*/*");
    s.stage("plan stack --format json").ok().statuses("base=cached app=cached");

    s.append("src/base/base.c", "/* changes no byte */");
    s.stage("plan stack")
        .ok()
        .stdout_has("the source base changed: base.c")
        .stdout_has("it rebuilds if base installs other bytes");
    s.build("").ok().statuses("base=built app=cached");

    // The same size, and an older time.
    s.sh("sed -i s/42/41/ src/base/base.c; touch -d 2001-01-01 src/base/base.c");
    s.build("").ok().statuses("base=built app=built").stdout_has("the need base changed");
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
        .stdout_has("the define WORD changed from `one` to `two`");
    s.project("a", "", cmake);
    assert_eq!(seen(), "1  x.c");
    s.write("src/a/VERSION", "2");
    assert_eq!(seen(), "2  x.c");
    s.sh("mv src/a/x.c src/a/y.c");
    assert_eq!(seen(), "2  y.c");
}

#[test]
fn another_compiler_is_another_key() {
    let s = Sandbox::new();
    s.project("a", "", "enable_language(C)\nadd_executable(a a.c)\ninstall(TARGETS a)")
        .write("src/a/a.c", "int main(void) { return CODE; }");
    for code in [3, 4] {
        s.write("wrapper", format!("#!/bin/sh\nexec cc -DCODE={code} \"$@\""))
            .sh("chmod +x wrapper");
        s.build("").env("CC", s.path("wrapper")).ok().statuses("a=built");
        s.script("staging/bin/a").exits(code);
    }
    s.build("")
        .env("CC", "clang-15 -DCODE=5")
        .ok()
        .stdout_has("the toolchain's C compiler changed");
    s.script("staging/bin/a").exits(5);
}

#[test]
fn another_cmake_of_the_same_version_builds_again() {
    let s = Sandbox::new();
    s.project("a", "", "install(FILES CMakeLists.txt DESTINATION share)").build("").ok();
    s.write("own/cmake", "#!/bin/sh\nexec /usr/bin/cmake \"$@\"").sh("chmod +x own/cmake");
    let ran = s.build("").env("CMAKE", s.path("own/cmake")).ok();
    ran.statuses("a=built").stdout_has("has changed: where the build tools are");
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

/// `base` installs an absolute link, which `stage` repairs. `app` compiles one file against it.
fn repaired_base_and_app(recipe: &str, s: &Sandbox) {
    s.project("base", recipe, "file(CREATE_LINK ${CMAKE_INSTALL_PREFIX}/include/base.h ${CMAKE_BINARY_DIR}/link.h SYMBOLIC)
        install(FILES base.h spare.h ${CMAKE_BINARY_DIR}/link.h DESTINATION include)");
    s.c_project("app", "needs = ['base', 'data']", "include_directories(${ROCM_PATH}/include)\nadd_executable(app app.c)\ninstall(TARGETS app)");
    s.write("src/base/base.h", "#define CODE 0").write("src/base/spare.h", "");
    s.write("src/app/app.c", "#include <base.h>\nint main(void) { return CODE; }");
    s.write("src/data/share/data", "").folder_component("data", "");
}

#[test]
fn exceptions_links_and_excludes_only_repair_again() {
    let s = Sandbox::new();
    repaired_base_and_app("", &s);
    let first = s.build("").ok().stderr_has("base: repaired include/link.h: link to base.h");
    assert_eq!(first.json()["components"][0]["repairs"][0]["path"], "include/link.h");

    let exception = |path: &str| {
        format!("[[verify.exceptions]]\nrule = 'symlink'\npath = '{path}'\nreason = 'known'")
    };
    s.write("stack/stack.toml", exception("nothing/here"));
    s.stage("plan stack --format json").ok().statuses("base=cached data=cached app=cached");
    s.write("stack/stack.toml", exception("nor/here"));
    s.build("").ok().statuses("base=cached data=cached app=cached");

    s.write("stack/stack.toml", exception("include/link.h"));
    repaired_base_and_app(
        "exclude = ['include/spare.h']\nlinks.'bin/new' = '../include/base.h'",
        &s,
    );
    s.build("").ok().statuses("base=cached data=cached app=built");
    s.sh(
        "test -L staging/bin/new -a ! -e staging/include/spare.h; readlink staging/include/link.h",
    )
    .stdout_has("/proc/stage");
}

#[test]
fn a_stack_that_extends_another_uses_its_results_and_build_folders() {
    let s = Sandbox::new();
    repaired_base_and_app("", &s);
    s.build("").ok();
    s.write("child/stack.toml", "extends = '../stack'");
    s.stage("build child --format json").ok().statuses("base=cached data=cached app=cached");
    s.write("src/app/README", "").stage("build child --incremental").ok().stderr_has("app: built");
    s.build_log("app").stdout_has("no work to do").never_says("Building");
}

#[test]
fn another_patchelf_repairs_again_and_unpacks_nothing() {
    let s = Sandbox::new();
    s.library("src/a/lib/libx.so", ANSWER, "-Wl,-soname,libx.so").program(
        "src/a/bin/app",
        ASKS,
        "src/a/lib/libx.so",
    );
    s.folder_component("a", "").build("").ok();
    s.write("own/patchelf", "#!/bin/sh\n[ $1 = --version ] && exec echo patchelf 0.99\necho ran >> ran; exec /usr/bin/patchelf \"$@\"");
    for _ in 0..2 {
        s.sh("chmod +x own/*; PATH=$PWD/own:$PATH stage build stack --format json")
            .statuses("a=cached");
        assert_eq!(s.read("ran"), "ran\n");
    }
}

#[test]
fn a_store_whose_areas_are_linked_to_another_disk_still_answers() {
    let s = Sandbox::base_and_app();
    s.sh("mkdir store disk; ln -s ../disk store/v1");
    s.build("").ok();
    s.build("").ok().statuses("base=cached app=cached");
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
    s.stage("cache info").ok().stdout_has("0 B");
    s.write("src/old/share/old", vec![1; 3000])
        .write("src/new/share/new", vec![2; 3000])
        .folder_component("old", "")
        .folder_component("new", "");
    s.build("").ok();
    assert!(s.stage("cache info --format json").ok().json()["bytes"].as_u64().unwrap() > 6000);
    s.stage("cache prune").ok().stdout_has("removed no items");
    s.sh("touch -d '40 days ago' store/v1/installed/*old-*");
    s.stage("cache prune --dry-run").ok().stdout_has("would remove 2 items");
    s.stage("cache prune").ok().stdout_has("installed/old-");
    s.stage("plan stack --format json")
        .ok()
        .statuses("new=cached old=pending")
        .stdout_has("no longer in the store");
    s.stage("cache prune --max-size 1M").ok().stdout_has("removed no items");
    s.stage("cache prune --max-size 2K").ok().stdout_has("installed/new-");
    s.stage("cache prune --all").ok();
    assert_eq!(s.stage("cache info --format json").ok().json()["bytes"], 0);
    s.verify("").finds(&[]);
}
