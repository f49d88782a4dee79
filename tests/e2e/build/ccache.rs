//! The store's ccache: fast, and never stale.

use crate::support::*;

fn with_program(recipe: &str, cmake: &str, source: &str) -> Sandbox {
    let s = Sandbox::new();
    s.c_project("a", recipe, &format!("{cmake}\nadd_executable(a a.c)\ninstall(TARGETS a)"));
    s.write("src/a/a.c", source);
    s
}

#[track_caller]
fn builds_exiting(s: &Sandbox, words: &str, code: i32) {
    s.build(words).ok();
    s.script("staging/bin/a").exits(code);
}

fn hits(s: &Sandbox) -> u32 {
    let printed = s.sh("ccache -d store/v1/ccache/objects-* --print-stats").stdout;
    let counts = printed.lines().filter_map(|line| line.split_once("_cache_hit\t"));
    counts.map(|(_, count)| count.parse::<u32>().unwrap()).sum()
}

#[test]
fn an_edit_compiles_one_file_and_gives_the_bytes_of_a_build_without_ccache() {
    let s = Sandbox::base_and_app();
    s.build("").ok();
    s.sh("sed -i s/42/41/ src/base/base.c");
    s.build("").ok().statuses("base=built app=built");
    assert_eq!(hits(&s), 2);
    s.build("--cache-dir other --prefix plain").env("STAGE_CCACHE_SIZE", "0").ok();
    s.sh("diff -r --no-dereference staging plain; test ! -e other/v1/ccache");
    s.build("--clean").ok();
    s.stage("shell stack base -- sh -ec").arg("ninja clean; ninja").ok();
    assert_eq!(hits(&s), 2);

    s.stage("cache info").ok().stdout_has("ccache            1");
    s.stage("cache prune --all").ok().stdout_has("ccache/objects-");
    s.build("")
        .env("STAGE_CCACHE_SIZE", "lots")
        .exits(2)
        .stderr_has("STAGE_CCACHE_SIZE: a size is");
}

#[test]
fn the_cache_is_bounded() {
    let s = with_program("", "", "int main(void) {}");
    s.write("own/ccache", "#!/bin/sh\n[ $1 = --version ] || /usr/bin/ccache -k max_size > $HOME/size\nexec /usr/bin/ccache \"$@\"");
    s.sh("chmod +x own/*; PATH=$PWD/own:$PATH STAGE_CCACHE_SIZE=2G stage build stack; cat store/v1/builds/*/home/size")
        .stdout_has("2.1G");
}

#[test]
fn a_new_header_that_shadows_another_is_seen() {
    for launcher in ["", "--launcher ccache"] {
        let source = "#include <code.h>\nint main(void) { return CODE; }";
        let s = with_program("", "include_directories(near far)", source);
        s.write("src/a/near/other.h", "").write("src/a/far/code.h", "#define CODE 3");
        builds_exiting(&s, launcher, 3);
        builds_exiting(s.write("src/a/near/code.h", "#define CODE 4"), launcher, 4);
    }
}

#[test]
fn a_result_of_cached_objects_still_records_the_hosts_headers() {
    let source = "#include <code.h>\nint main(void) { return CODE; }";
    let s = with_program("", "include_directories(${HOST})", source);
    let words = format!("-D a:HOST={}", s.path("host").display());
    builds_exiting(s.write("host/code.h", "#define CODE 3"), &words, 3);
    builds_exiting(s.write("src/a/README", ""), &words, 3);
    assert_eq!(hits(&s), 1);
    builds_exiting(s.write("host/code.h", "#define CODE 4"), &words, 4);
}

#[test]
fn a_changed_part_of_the_compiler_is_seen() {
    let s = with_program(
        "cmake.env.COMPILER_PATH = '@BUILD@/../../../../../parts'",
        "",
        "int main(void) { return 3; }",
    );
    for code in [4, 5] {
        // Neither the driver nor the preprocessor's output changes.
        let edit =
            format!("for last; do :; done; test ! -f $last || sed -i 's/$3,/${code},/' $last");
        s.write("parts/as", format!("#!/bin/sh\n{edit}\nexec /usr/bin/as \"$@\""));
        s.sh("chmod +x parts/as");
        builds_exiting(&s, "", code);
        builds_exiting(s.write("src/a/README", code.to_string()), "", code);
    }
    assert_eq!(hits(&s), 2);
}

#[test]
fn a_script_that_treats_one_file_its_own_way_is_not_cached() {
    let s = with_program("", "", "int main(void) { return 0; }");
    let script = format!(
        "#!/bin/sh\ncase $* in *a/a.c*) own=$(cat {});; esac\nexec cc \"$@\" $own",
        s.path("flags").display()
    );
    s.write("own-cc", script).sh("chmod +x own-cc");
    for (flag, tree) in [("-O2", "first"), ("-O0", "second")] {
        s.write("flags", flag).build("--prefix").arg(tree).env("CC", s.path("own-cc")).ok();
    }
    s.script("cmp first/bin/a second/bin/a").exits(1);
}

#[test]
fn a_file_that_the_assembler_reads_is_seen() {
    for (directive, texts) in
        [("incbin", ["\x03", "\x04"]), ("include", [".byte 3\n", ".byte 4\n"])]
    {
        let source = format!(
            r#"__asm__("code: .{directive} \"../source/a/data\""); extern char code; int main(void) {{ return code; }}"#
        );
        let s = with_program("", "", &source);
        builds_exiting(s.write("src/a/data", texts[0]), "", 3);
        builds_exiting(s.write("src/a/data", texts[1]), "", 4);
    }
}

#[test]
fn changed_device_libraries_are_seen() {
    let s = Sandbox::new();
    let flags = "-x hip --cuda-device-only --offload-arch=gfx900 -nogpuinc --no-gpu-bundle-output
        --hip-device-lib-path=${ROCM_PATH}/bitcode --hip-device-lib=own.bc --rocm-path=${ROCM_PATH}";
    s.folder_component("libs", "").project(
        "a",
        "needs = ['libs']\ncmake.defines.CMAKE_CXX_COMPILER = '/usr/bin/clang++-15'",
        &format!("enable_language(CXX)\nadd_library(k OBJECT k.cpp)\ntarget_compile_options(k PRIVATE {flags} -S)
            install(FILES $<TARGET_OBJECTS:k> DESTINATION share RENAME k.s)"),
    );
    s.write("src/a/k.cpp", r#"extern "C" __attribute__((device)) int f(); __attribute__((global)) void k(int *p) { *p = f(); }"#);
    for value in ["0x1111", "0x2222"] {
        s.sh(&format!(
            "mkdir -p src/libs/bitcode; echo 'int f(void) {{ return {value}; }}' |
            clang-15 -O2 -target amdgcn-amd-amdhsa -nogpulib -emit-llvm -xc -c - -o src/libs/bitcode/own.bc"
        ));
        s.build("").ok();
        assert!(s.read("staging/share/k.s").contains(value));
    }
}

#[test]
fn a_column_in_the_debug_information_is_not_stale() {
    let s = with_program("cmake.defines.CMAKE_C_FLAGS = '-g'", "", "int main(void) { return 0; }");
    s.build("").ok();
    s.write("src/a/a.c", "int main(void) {      return 0; }").build("").ok();
    s.build("--clean --prefix clean").ok();
    s.sh("cmp staging/bin/a clean/bin/a");
}

#[test]
fn an_old_ccache_gives_way_to_the_pinned_one_or_to_none() {
    let s = with_program("", "", "int main(void) { return 3; }");
    s.write("old/ccache", "#!/bin/sh\necho ccache version 3.7.7").sh("chmod +x old/*");
    let build = |words: &str| s.sh(&format!("PATH=$PWD/old:$PATH stage build stack {words}"));
    build("--offline --prefix plain").stderr_has("compiling without ccache, which is slower");
    for text in ["1", "2"] {
        s.write("src/a/README", text);
        build("").never_says("without ccache");
    }
    assert_eq!(hits(&s), 1);
    s.sh("cmp staging/bin/a plain/bin/a");
}
