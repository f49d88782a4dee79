//! `stage fix`. Whatever it rewrites is then run by the real loader.

mod losses;
mod risks;

use crate::support::*;

/// The dry run is exact and harmless, the tree then passes and runs elsewhere, and a second run does nothing.
#[track_caller]
fn mend(s: &Sandbox, flags: &str) {
    let before = s.snapshot("t");
    let planned =
        s.stage("fix t --dry-run --format json").words(flags).ok().json()["changes"].clone();
    assert_eq!(s.snapshot("t"), before);
    assert_ne!(planned.as_array().unwrap().len(), 0);
    assert_eq!(
        s.stage("fix t --format json").words(flags).ok().finds(&[]).json()["changes"],
        planned
    );
    let after = s.snapshot("t");
    s.stage("fix t").words(flags).ok().stdout_has("no changes made");
    assert_eq!(s.snapshot("t"), after);
    s.sh("rm -rf moved; cp -a t moved; mv t away; moved/bin/app
        find moved/bin moved/lib -type f \\( -name app -o -name '*.so*' \\) -exec strip {} +; moved/bin/app; mv away t");
}

#[test]
fn links_of_every_kind() {
    for damage in [
        "rm libx.so.1",
        "ln -sf \"$PWD/libx.so.1.2\" libx.so.1",
        "ln -sf /usr/lib/libx.so.1.2 libx.so.1",
        "rm libx.so.1; echo libx.so.1.2 > libx.so.1",
        "cp --remove-destination libx.so.1.2 libx.so.1; cp libx.so.1.2 libx.so",
    ] {
        let s = Sandbox::healthy();
        s.sh(&format!("cd t/lib; {damage}"));
        mend(&s, "");
        assert_eq!(
            s.path("t/lib/libx.so.1").read_link().unwrap().to_str(),
            Some("libx.so.1.2"),
            "{damage}"
        );
    }
}

#[test]
fn runpaths_that_shrink_grow_or_were_absent() {
    for linker in LINKERS {
        for old in [
            "-Wl,-rpath,/a/very/long/build/folder/lib",
            "-Wl,-rpath,/b",
            "-Wl,-rpath,$ORIGIN/../lib:",
            "",
        ] {
            let s = Sandbox::new();
            s.library("t/lib/liby.so.1", "int y(void) { return 42; }", linker);
            s.library(
                "t/lib/libx.so.1",
                "int y(void); int answer(void) { return y(); }",
                &format!("{linker} t/lib/liby.so.1 {old}"),
            );
            s.program(
                "t/bin/app",
                ASKS,
                &format!("{linker} t/lib/libx.so.1 -Wl,-rpath-link,t/lib {old}"),
            );
            mend(&s, "");
        }
    }
}

#[test]
fn a_symbol_that_shares_the_runpaths_tail_keeps_its_name() {
    let s = Sandbox::new();
    s.library("t/lib/liby.so", "", "").library(
        "t/lib/libx.so",
        "int lib(void) { return 0; }",
        "t/lib/liby.so -Wl,-rpath,/opt/rocm/lib",
    );
    s.program(
        "t/bin/app",
        "int lib(void); int main(void) { return lib(); }",
        &format!("t/lib/libx.so -Wl,-rpath-link,t/lib {FROM_BIN}"),
    );
    mend(&s, "");
}

#[test]
fn lib64_moves_with_all_that_refers_to_it() {
    let s = Sandbox::new();
    s.library("t/lib64/libx.so.1", ANSWER, "").program(
        "t/bin/app",
        ASKS,
        "t/lib64/libx.so.1 -Wl,-rpath,$ORIGIN/../lib64",
    );
    s.link("t/share/x", "../lib64/libx.so.1").write("t/lib64/pkgconfig/x.pc", "prefix=/build/x\nlibdir=${prefix}/lib64\nName: x\nDescription: x\nVersion: 1\nLibs: -L${libdir}\n");
    let target = "add_library(x SHARED IMPORTED)\nset_target_properties(x PROPERTIES IMPORTED_LOCATION \"/build/x/lib64/libx.so.1\")\n";
    s.write("t/lib64/cmake/x/x-config.cmake", target);
    mend(&s, "");
    s.sh("test -L t/lib64; test -f \"$(PKG_CONFIG_PATH=moved/lib/pkgconfig pkg-config --variable=libdir x)/libx.so.1\"");
    assert!(
        s.read("t/lib/cmake/x/x-config.cmake")
            .contains("${CMAKE_CURRENT_LIST_DIR}/../../../lib/libx.so.1")
    );
}

#[test]
fn an_executable_stack_is_cleared_and_a_hard_link_elsewhere_keeps_its_bytes() {
    let s = Sandbox::healthy();
    s.library("t/lib/libx.so.1.2", ANSWER, "-z execstack -Wl,-soname,libx.so.1")
        .sh("mkdir cache; ln t/lib/libx.so.1.2 cache");
    let cache = s.snapshot("cache");
    mend(&s, "");
    assert_eq!(s.snapshot("cache"), cache);
    s.sh("readelf -lW t/lib/libx.so.1.2 | grep STACK").never_says("RWE");
}

#[test]
fn rpath_wins_over_ld_library_path() {
    let s = Sandbox::healthy();
    s.library("other/libx.so.1", "int answer(void) { return 0; }", "");
    s.script("LD_LIBRARY_PATH=other t/bin/app").exits(1);
    mend(&s, "--rpath");
    s.sh("LD_LIBRARY_PATH=other t/bin/app");
}

#[test]
fn what_cannot_be_mended_is_reported_and_what_is_excepted_is_left() {
    let s = Sandbox::healthy();
    s.link("t/lib/dead", "gone").stage("fix t").exits(1).stdout_has("error[symlink]");
    s.library("t/lib/libjit.so", "", "-z execstack").write(
        "c.toml",
        "exceptions = [{ rule = 'exec-stack', path = 'lib/libjit.so', reason = 'trampolines' }]",
    );
    s.stage("fix t --config c.toml --dry-run").ok().stdout_has("no changes");
}

#[test]
fn a_tree_that_cannot_be_swapped_is_mended_where_it_is() {
    for script in [
        "cd t; stage fix .; bin/app",
        "mount --bind t t; stage fix t; t/bin/app",
        // As in a container, whose image holds the tree.
        "mkdir rw; mount -t tmpfs none rw; mkdir -p rw/{lower,upper,work,all}; cp -a t rw/lower; cd rw
         mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work,userxattr all; stage fix all/t; all/t/bin/app",
    ] {
        let s = Sandbox::healthy();
        s.sh("rm t/lib/libx.so.1");
        s.cmd("unshare").words("--mount --map-root-user bash -euc").arg(script).ok();
    }
}

#[test]
fn a_pinned_patchelf_is_fetched_where_there_is_none() {
    let s = Sandbox::healthy();
    s.program("t/bin/app", ASKS, "t/lib/libx.so.1");
    let before = s.snapshot("t");
    s.stage("fix t --offline").env("PATH", "/nonexistent").exits(2).stderr_has("patchelf");
    assert_eq!(s.snapshot("t"), before);
    s.stage("fix t").env("PATH", "/nonexistent").ok();
    s.sh("t/bin/app");
}
