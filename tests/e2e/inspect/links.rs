//! The rules `soname-link`, `symlink`, `lib64` and `malformed`.

use crate::support::*;

#[test]
fn a_healthy_tree_is_quiet_with_either_linker_and_either_tag() {
    for linker in LINKERS {
        for tag in ["--enable-new-dtags", "--disable-new-dtags"] {
            let s = Sandbox::new();
            s.library("t/lib/libx.so.1", ANSWER, linker)
                .link("t/lib/libx.so", "libx.so.1")
                .link("t/lib64", "lib");
            s.program(
                "t/bin/app",
                ASKS,
                &format!("{linker} t/lib/libx.so -Wl,{tag},-rpath,$ORIGIN/../lib"),
            );
            s.sh("t/bin/app");
            s.verify("t").finds(&[]);
            s.stage("verify t --deny-warnings").ok().stdout_has("t: no errors, no warnings");
        }
    }
}

#[test]
fn a_missing_soname_link_comes_with_the_command_that_mends_it() {
    let s = Sandbox::healthy();
    s.sh("mv t/lib/libx.so.1 t/lib/libx.so");
    s.verify("t")
        .finds(&["error soname-link lib/libx.so.1.2"])
        .stdout_has("ln -s libx.so.1.2 lib/libx.so.1")
        .stdout_has("bin/app needs libx.so.1");
    s.sh("cd t; ln -s libx.so.1.2 lib/libx.so.1; bin/app");
    s.verify("t").finds(&[]);
}

#[test]
fn a_soname_that_leads_to_another_library() {
    let s = Sandbox::healthy();
    s.library("t/lib/liby.so.1", ANSWER, "").sh("ln -sf liby.so.1 t/lib/libx.so.1");
    s.verify("t")
        .finds(&["error soname-link lib/libx.so.1.2"])
        .stdout_has("a different library, lib/liby.so.1");
}

#[test]
fn copies_that_share_a_soname_are_a_warning_and_hard_links_are_not() {
    for (change, expected) in [
        (
            "cp --remove-destination libx.so.1.2 libx.so.1; cp libx.so.1.2 libx.so",
            &["warning soname-link lib/libx.so.1"][..],
        ),
        (
            "mkdir ../share; cp libx.so.1.2 ../share/libx.so.1",
            &["warning soname-link lib/libx.so.1.2"],
        ),
        ("ln -f libx.so.1.2 libx.so.1; ln libx.so.1.2 libx.so", &[]),
    ] {
        let s = Sandbox::healthy();
        s.sh(&format!("cd t/lib; {change}"));
        s.verify("t").finds(expected);
        s.stage("verify t --deny-warnings").exits(expected.len() as i32);
    }
}

#[test]
fn each_kind_of_bad_link() {
    for (target, fault) in [
        ("gone", "dangles"),
        ("bad", "loops"),
        ("/etc/passwd", "is absolute"),
        ("../../home", "leaves the prefix"),
    ] {
        let s = Sandbox::healthy();
        s.link("t/lib/bad", target);
        s.verify("t").finds(&["error symlink lib/bad"]).stdout_has(fault);
    }
}

#[test]
fn a_dead_link_and_the_need_that_it_fails_are_one_cause() {
    let s = Sandbox::new();
    s.library("t/lib/libhipblas.so.2", ANSWER, "").link("t/lib/libhipblas.so", "libhipblas.so.2");
    s.program("t/bin/app", ASKS, &format!("t/lib/libhipblas.so {FROM_BIN}"))
        .sh("rm t/lib/libhipblas.so.2");
    s.verify("t")
        .finds(&["error symlink lib/libhipblas.so"])
        .stdout_has("bin/app needs libhipblas.so.2");
    s.verify("t --select unresolved").finds(&["error unresolved bin/app"]);
}

#[test]
fn lib64_is_named_as_the_cause_of_the_miss() {
    for folder in ["lib64", "lib/x86_64-linux-gnu"] {
        let s = Sandbox::new();
        let hsa = format!("t/{folder}/libhsa-runtime64.so.1");
        s.library(&hsa, ANSWER, "")
            .write(format!("t/{folder}/cmake/hsa/hsa-config.cmake"), "set(X 1)");
        s.library("t/lib/libamdhip64.so.7", "", &format!("{hsa} {BESIDE}"));
        s.verify("t")
            .finds(&[&format!("error lib64 {}", &hsa[2..])])
            .stdout_has("lib/libamdhip64.so.7 needs libhsa-runtime64.so.1");
    }
}

#[test]
fn a_link_flattened_into_text_is_malformed_and_a_linker_script_is_not() {
    let s = Sandbox::healthy();
    s.write("t/lib/libx.so", "/* GNU ld script */\nINPUT(libx.so.1)\n");
    s.verify("t").finds(&[]);
    s.sh("rm t/lib/libx.so.1; printf libx.so.1.2 > t/lib/libx.so.1");
    s.verify("t").finds(&["error malformed lib/libx.so.1"]).stdout_has("flattened");
}

#[test]
fn flattened_links_to_programs_and_folders_are_restored_and_data_is_left() {
    let s = Sandbox::healthy();
    s.write("t/share/v1/a", "").write("t/share/current", "v1").write("t/lib/x.pth", "llvm");
    s.write("t/lib/llvm/x.h", "").write("t/include/x.h", "../llvm/x.h");
    s.verify("t").finds(&[]);
    s.write("t/llvm", "lib/llvm").write("t/bin/one", "two").write("t/bin/two", "app");
    s.stage("verify t").exits(1).stdout_has("bin/one is a link flattened");
    s.stage("fix t").ok();
    s.sh("cd t; bin/one; test -L llvm -a -L include/x.h -a ! -L share/current -a ! -L lib/x.pth");
    s.verify("t").finds(&[]);
}

#[test]
fn a_cut_archive_and_an_empty_program_are_malformed() {
    let s = Sandbox::healthy();
    s.write("x.c", ANSWER).sh("cc -c x.c; cp x.o y.o; printf odd > z
        ar rc t/lib/whole.a x.o y.o z; ar rcS t/lib/bare.a z x.o; ar rcT t/lib/thin.a x.o
        ar rc t/lib/none.a; ar rc two.a x.o y.o; install /dev/null t/bin/.keep");
    s.verify("t").finds(&[]);
    for cut in ["20", "70", "-2", "-$(($(stat -c %s y.o) + 60))"] {
        s.sh(&format!("head -c {cut} two.a > t/lib/cut.a"));
        s.verify("t").finds(&["error malformed lib/cut.a"]);
    }
    s.sh("rm t/lib/cut.a; : > t/bin/app");
    s.verify("t").finds(&["error malformed bin/app"]);
}

#[test]
fn a_library_that_an_upgrade_left_behind_is_to_be_removed() {
    let s = Sandbox::healthy();
    s.sh(
        "cd t/lib; cp libx.so.1.2 libx.so.1.10; echo >> libx.so.1.2; ln -sf libx.so.1.10 libx.so.1",
    );
    s.verify("t").stdout_has("rm lib/libx.so.1.2").never_says("ln -sf");
}

#[test]
fn files_that_the_loader_would_refuse() {
    const LOAD: u32 = 1;
    const PHDR: u32 = 6;
    let set = |elf: &mut Vec<u8>, kind, field: usize, value: u64| {
        let at = program_header(elf, kind) + field;
        elf[at..at + 8].copy_from_slice(&value.to_le_bytes());
    };
    for linker in LINKERS {
        let broken = |path: &str, change: &dyn Fn(&mut Vec<u8>)| {
            let s = Sandbox::new();
            s.library("t/lib/libx.so.1", ANSWER, linker).program(
                "t/bin/app",
                "int main() {}",
                linker,
            );
            s.patch(&format!("t/{path}"), change)
                .verify("t")
                .finds(&[&format!("error malformed {path}")])
        };
        broken("lib/libx.so.1", &|elf| elf.truncate(1000));
        broken("lib/libx.so.1", &|elf| elf.truncate(20));
        broken("lib/libx.so.1", &|elf| elf.clear()).stdout_has("empty");
        broken("lib/libx.so.1", &|elf| {
            [32, 40].iter().for_each(|field| set(elf, LOAD, *field, 9_000_000))
        })
        .stdout_has("9000000");
        broken("lib/libx.so.1", &|elf| set(elf, LOAD, 8, 8));
        broken("bin/app", &|elf| set(elf, PHDR, 16, 0x7000_0000)).stdout_has("0x70000000");
    }
}

#[test]
fn a_link_that_passes_one_major_off_as_another_is_a_warning() {
    let s = Sandbox::healthy();
    s.link("t/lib/libx.so", "libx.so.1").verify("t").finds(&[]);
    s.link("t/lib/libx.so.0", "libx.so.1")
        .verify("t")
        .finds(&["warning soname-link lib/libx.so.0"]);
}
