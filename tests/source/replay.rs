//! A failure of `examples/spirv`, taken from its bundle alone to a few lines of IR.

use crate::examples::with_spirv;

const CAUSE: &str = "Cannot select: intrinsic %llvm.amdgcn.s.memtime";

#[test]
fn cannot_select_replays_in_a_fresh_root_and_is_reduced() {
    let machine = with_spirv();
    let test = "stage test spirv examples/spirv/programs/warp.hip -o red";
    let ran = machine.run(&format!("{test} --gpu amdgcnspirv --virtual-gpu gfx1100")).exits(1);
    ran.stdout_has(CAUSE);
    let hand_over =
        "rm -rf desk; mkdir desk; cp -r red/failures/* desk/bundle; cp -al spirv desk/rocm";
    machine.run(hand_over).ok();

    let at_the_desk = |script| machine.run_in_fresh_root("desk", script);
    let ran = at_the_desk("stage replay bundle rocm --reduce").exits(1);
    ran.stdout_has("the same failure").stdout_has(CAUSE);
    let reduced = fs_err::read_to_string(machine.path("desk/stage-replay/reduced.ll")).unwrap();
    assert!(reduced.lines().count() < 30 && reduced.contains("s.memtime"), "{reduced}");

    let plain = at_the_desk("sh bundle/commands.sh rocm 2>&1 || true").ok().stdout;
    let printed = |tool: &str| {
        let mut commands = plain.split("\n+ ");
        commands.find(|text| text.starts_with(tool)).unwrap_or_else(|| panic!("{tool}\n{plain}"))
    };
    assert_eq!(printed("amd-llvm-spirv").lines().count(), 1, "{plain}");
    assert!(printed("clang").contains(CAUSE) && printed("llc").contains(CAUSE), "{plain}");
}
