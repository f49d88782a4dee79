//! `stage kernels` and `stage diff`, judged by the clang of `source-6.4`.

#[path = "../e2e/kernels/compiler.rs"]
mod compiler;

use crate::machine::machine;
use compiler::Compiler;

fn clang() -> Compiler {
    Compiler::new(machine().path("first/bin"))
}

#[test]
fn the_figures_of_kernels_are_those_of_clangs_remarks() {
    clang().check_figures();
}

#[test]
fn a_change_of_a_kernel_shows_in_just_the_kernels_that_it_reaches() {
    let clang = clang();
    for gpu in ["gfx942", "gfx1100", "gfx1201"] {
        clang.check_changes(gpu, "");
    }
}
