//! `build`, `plan` and `cache`. Keys are recorded as they are wherever the host's tools play no part.

use crate::case::Case;
use crate::support::*;

const TIMES: &[&str] = &["unpacked in [TIME]", "built in [TIME]"];
/// A build folder is named after the stack's path.
const BUILD_FOLDER: &[&str] = &["builds/app-[HASH]"];
/// The key of a CMake component follows the host's compiler.
const KEY: &[&str] = &["\"key\": \"[KEY]\""];

/// The stack `./stack`, of the prebuilt components `core` and `docs`.
pub fn packages(sandbox: &Sandbox) {
    sandbox
        .write("core/include/core.h", "int answer(void);\n")
        .write("core/share/core/table.txt", "1 2 3\n")
        .write("core/lib/pkgconfig/core.pc", "prefix=/build/core\nlibdir=${prefix}/lib\n")
        .write("docs/share/doc/guide.txt", "Read me.\n")
        .write("docs/share/doc/draft.txt", "Not yet.\n")
        .write(
            "stack/core.toml",
            "version = '1.2'\nlicense = 'MIT'\nprovides = ['include/core.h']\n\
             packages = [{ path = '../core' }]\n",
        )
        .write(
            "stack/docs.toml",
            "needs = ['core']\nexclude = ['**/draft.txt']\npackages = [{ path = '../docs' }]\n\
             links = { 'share/doc/README' = 'guide.txt' }\n",
        );
}

/// The component `app`, a CMake project that needs no compiler.
fn project(c: &Case, recipe: &str, cmake: &str) {
    c.write("stack/app.toml", format!("{recipe}\n[source]\npath = '../app'\n"));
    let head = "cmake_minimum_required(VERSION 3.20)\nproject(app NONE)\n";
    c.write(
        "app/CMakeLists.txt",
        format!("{head}install(FILES note DESTINATION share)\n{cmake}\n"),
    );
    c.write("app/note", "one\n");
}

#[test]
fn prebuilt_components() {
    let c = Case::new("build/prebuilt").masking(TIMES);
    packages(&c);
    c.text_and_json("plan ./stack");
    c.text_and_json("build ./stack -j1");
    c.record_file("staging/share/stage/manifest.json");
    c.write("core/share/core/table.txt", "4 5 6\n");
    c.text_and_json("plan ./stack");
    c.record("build ./stack -j1 --format json");
    c.record("build ./stack -j1 --only core --prefix part");
}

#[test]
fn built_in_stacks() {
    let c = Case::new("build/built-in-stacks");
    c.text_and_json("plan rocm-6.3");
    c.text_and_json("plan debian-5.2");
}

/// The tools are scripts that state a version, so the key is the same on every machine.
#[test]
fn keys_of_a_cmake_component() {
    let c = Case::new("build/cmake-keys").masking(BUILD_FOLDER);
    for tool in ["cmake", "ninja", "cc", "c++", "ld", "getconf"] {
        c.write(format!("tools/{tool}"), format!("#!/bin/sh\necho {tool} version 3.31.0\n"));
    }
    c.sh("chmod +x tools/*");
    project(&c, "cmake.defines = { ON_OFF = true, LIST = ['a', 'b'] }\ncmake.env.WORD = 'x'", "");
    c.text_and_json("PATH=$PWD/tools:/usr/bin:/bin plan ./stack -j2");
    let key = || {
        let path = format!("{}:/usr/bin:/bin", c.path("tools").display());
        let plan = c.stage("plan ./stack --format json").env("PATH", path).ok().json();
        plan["components"][0]["key"].as_str().unwrap().to_owned()
    };
    for setting in ["debug-info = 'line-tables'", "debug-info = 'full'", "rpath = true"] {
        c.write("stack/stack.toml", setting);
        c.record_part(&format!("the key with {setting}"), &key());
    }
    project(&c, "cmake.compiler = 'staged'", "");
    c.record_part("the key with cmake.compiler = 'staged'", &key());
}

#[test]
fn cmake_component() {
    let c = Case::new("build/cmake").masking(TIMES).masking(KEY);
    project(&c, "", "");
    c.text_and_json("build ./stack -j1");
    c.write("app/note", "two\n");
    c.record("build ./stack -j1");
}

#[test]
fn checks() {
    let c = Case::new("build/checks").masking(&["\"seconds\": [TIME]"]).masking(TIMES).masking(KEY);
    project(&c, "", "enable_testing()\nadd_test(good true)\nadd_test(bad false)");
    c.record("build ./stack -j1 --check app --junit before.xml");
    c.text_and_json("build ./stack -j1 --check app --baseline before.xml");
}

#[test]
fn failed_configure() {
    let c = Case::new("build/failed-configure").masking(TIMES).masking(KEY).masking(BUILD_FOLDER);
    project(&c, "", "message(FATAL_ERROR \"no widget found\")");
    c.write("stack/later.toml", "needs = ['app']\nsource.path = '../app'");
    c.text_and_json("build ./stack -j1");
}

#[test]
fn rejected_tree() {
    let c = Case::new("build/rejected").masking(TIMES);
    c.write("data/share/note", "one\n").link("data/share/dead", "gone");
    c.write("stack/data.toml", "packages = [{ path = '../data' }]");
    c.text_and_json("build ./stack -j1");
}

#[test]
fn conflict() {
    let c = Case::new("build/conflict").masking(TIMES);
    for name in ["one", "two"] {
        c.write(format!("{name}/share/note"), name);
        c.write(format!("stack/{name}.toml"), format!("packages = [{{ path = '../{name}' }}]"));
    }
    c.text_and_json("build ./stack -j1");
}

#[test]
fn cache() {
    let c = Case::new("build/cache").masking(&[
        "\"idle_seconds\": [TIME],",
        "prefix-[HASH]",
        "inputs-core-[HASH]",
        "inputs-docs-[HASH]",
    ]);
    c.text_and_json("cache info");
    packages(&c);
    c.stage("build ./stack").ok();
    c.record("cache prune");
    // Items are listed by their last use.
    c.sh("year=2001; for item in store/v1/{installed,records}/*; do
            find $item -exec touch -hd $((year++))-01-01 {} +
        done");
    c.text_and_json("cache info");
    c.text_and_json("cache prune --dry-run");
    c.record("cache prune --all");
    c.record("cache prune --max-size lots");
}

#[test]
fn recipe_errors() {
    let c = Case::new("build/recipe-errors").masking(TIMES);
    c.write("data/share/note", "one\n");
    let package = "packages = [{ path = '../data' }]";
    for recipe in [
        "pakages = []".into(),
        "needs = [".into(),
        "format = 99".into(),
        "description = 'nothing to build'".into(),
        "packages = [{ path = '../absent' }]".into(),
        "packages = [{ url = 'http://127.0.0.1:1/a.tar' }]".into(),
        format!("needs = ['dta']\n{package}"),
        format!("needs = ['data']\n{package}"),
        format!("provides = ['lib/libdata.so']\n{package}"),
        format!("links = {{ 'share/note' = 'other' }}\n{package}"),
    ] {
        c.write("stack/data.toml", recipe);
        c.record_file("stack/data.toml");
        c.record("build ./stack -j1 --offline");
    }
}

#[test]
fn errors() {
    let c = Case::new("build/errors").masking(TIMES);
    packages(&c);
    c.write("mine/precious", "");
    for words in [
        "build ./absent",
        "build rocm-6.2",
        "build ./stack --only cor",
        "build ./stack --source core",
        "build ./stack --check core",
        "build ./stack --prefix mine",
        "build ./stack -j0",
        "plan ./absent",
    ] {
        c.record(words);
    }
}
