//! The figures, and the ways to choose and show them.

use super::{clang, rows};
use crate::ship::gpu_fixtures::llvm;
use crate::support::Sandbox;

#[test]
fn the_figures_are_those_of_the_metadata() {
    clang().check_figures();
}

/// The numbers are clang 20's, against which the tests from source check every kernel.
#[test]
fn occupancy_follows_registers_and_lds_and_is_not_guessed() {
    let clang = clang();
    let names = "--name up_to_v128 --name lds_20000_768 --name lds_3000_64";
    for (gpu, expected) in
        [("gfx90a", ["6", "6", "3"]), ("gfx1100", ["12", "16", "10"]), ("gfx700", ["null"; 3])]
    {
        clang.compile(gpu, "resources.hip -w -o k.co");
        let ran = clang.s.stage(&format!("kernels k.co {names} --format json")).ok();
        assert_eq!(rows(&ran, "occupancy"), expected, "{gpu}");
    }
    clang.s.stage("kernels k.co").ok().stdout_has("?: stage does not know this GPU's limits");
}

#[test]
fn kernels_are_filtered_sorted_and_demangled() {
    let clang = clang();
    clang.s.sh("mkdir t");
    for gpu in ["gfx90a", "gfx1030"] {
        clang.compile(gpu, &format!("resources.hip -o t/{gpu}.co"));
    }
    let list = |words: &str, fields| {
        rows(&clang.s.stage(&format!("kernels t {words} --format json")).ok(), fields)
    };
    let spilling = ["gfx90a.co spills_sgprs", "gfx90a.co spills_vgprs"];
    assert_eq!(list("--gpu gfx90a:xnack- --spills", "file name"), spilling);
    assert_eq!(list("--sort lds --top 3", "lds_bytes"), ["65536", "65536", "33000"]);
    assert_eq!(list("--sort occupancy --top 1", "target name"), ["gfx90a lds_65536_256"]);
    assert_eq!(
        list("--sort name --name sp --gpu gfx90a --top 1", "name"),
        ["_ZN5space5scaleIfEEvPT_S1_"]
    );
    assert_eq!(list("--name scale<float>", "target"), ["gfx1030", "gfx90a"]);

    let text = clang.s.stage("kernels t --name scale --top 1").ok();
    text.stdout_has("gfx1030  space::scale<float>(float*, float)  in gfx1030.co\n")
        .stdout_has("t: 2 of 62 kernels, 0 with spills; 1 shown\n");
    let markdown = clang.s.stage("kernels t --name scale --format markdown").ok();
    markdown.stdout_has("| space::scale&lt;float&gt;(float\\*, float) | ");
}

#[test]
fn line_tables_are_told_for_each_kernel() {
    let s = Sandbox::new();
    llvm(&s, "for name in before with after; do echo \"kernel void $name(global int *p) { *p = 1; }\" > $name.cl; done
        cc='clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -c'
        $cc before.cl after.cl; $cc -gline-tables-only with.cl
        ld.lld -shared before.o with.o after.o -o plain.co
        ld.lld -shared before.o with.o after.o -o packed.co --compress-debug-sections=zlib");
    let lines = |file: &str| {
        rows(&s.stage(&format!("kernels {file} --format json")).ok(), "name line_tables")
    };
    for file in ["plain.co", "packed.co"] {
        assert_eq!(lines(file), ["after false", "before false", "with true"]);
    }
    assert_eq!([lines("with.o"), lines("after.o")], [["with true"], ["after false"]]);
}

#[test]
fn a_kernel_without_a_size_ends_before_its_padding() {
    let s = Sandbox::new();
    s.write("k.s", include_str!("assembly.s"));
    llvm(
        &s,
        "make() { sed \"s/NAME/$1/g; s/VALUE/$2/\" k.s |
            clang -x assembler -target amdgcn-amd-amdhsa -mcpu=gfx906 -c - -o $1$2.o; }
        make a 2; make b 2; make b 3
        ld.lld -shared a2.o b2.o -o old.co; ld.lld -shared b3.o a2.o -o new.co",
    );
    let listed = s.stage("kernels old.co --format json").ok();
    assert_eq!(rows(&listed, "name code_bytes vgprs occupancy"), ["a 12 128 2", "b 12 128 2"]);
    assert_eq!(rows(&s.stage("diff old.co new.co --format json").exits(1), "name"), ["b"]);
}
