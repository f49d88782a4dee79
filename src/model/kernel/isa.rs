//! The few instructions whose bytes depend on where code lies.
//!
//! Nothing is disassembled: instructions start at multiples of four bytes, and each pattern here
//! is too long, or its effect too slight, for a constant that looks like it to matter.

/// `s_getpc_b64`, in gfx8 and gfx9; in gfx6, gfx7 and gfx10; and since gfx11.
const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
/// With a constant that follows: `s_add_u32`, `s_addc_u32`, and gfx1250's `s_add_nc_u64`.
const ADD_LOW: u32 = 0x8000_ff00;
const ADD_HIGH: u32 = 0x8200_ff00;
const ADD_WIDE: u32 = 0xa980_fe00;
/// gfx12's `s_sext_i32_i16`.
const EXTEND_SIGN: u32 = 0xbe80_0f00;
const NOP: u32 = 0xbf80_0000;
const CODE_END: u32 = 0xbf9f_0000;
/// The top nine bits of a wait or a branch.
const CONTROL: u32 = 0x17f;
const MOST_WAITS: usize = 8;
const LOOP_ALIGNMENT: u64 = 64;

/// An address that is computed from the program counter. Positions count from the code's start.
pub struct Relative {
    /// Where the two halves of the distance are.
    pub halves: [usize; 2],
    pub target: i64,
}

fn word_at(code: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?))
}

pub fn relative_addresses(code: &[u8]) -> Vec<Relative> {
    let top_bytes = memchr::memchr_iter(0xbe, code).filter(|at| at % 4 == 3);
    top_bytes.filter_map(|at| relative_at(code, at - 3)).collect()
}

fn relative_at(code: &[u8], at: usize) -> Option<Relative> {
    let first = word_at(code, at).filter(|word| GET_PC.contains(&(word & !0x7f_0000)))?;
    let register = first >> 16 & 0x7f;
    let in_place = |instruction: u32, register: u32| instruction | register << 16 | register;
    let after_waits = |from: usize| {
        let is_filler = |word| word >> 23 == CONTROL || word == in_place(EXTEND_SIGN, register + 1);
        let mut places = (from..).step_by(4).take(MOST_WAITS);
        places.find_map(|at| Some((at, word_at(code, at).filter(|word| !is_filler(*word))?)))
    };
    let (low_at, add) = after_waits(at + 4)?;
    let halves = if add == in_place(ADD_WIDE, register) {
        [low_at + 4, low_at + 8]
    } else {
        let (high_at, carry) = after_waits(low_at + 8)?;
        let is_pair =
            [add, carry] == [in_place(ADD_LOW, register), in_place(ADD_HIGH, register + 1)];
        is_pair.then_some([low_at + 4, high_at + 4])?
    };
    let [low, high] = [word_at(code, halves[0])?, word_at(code, halves[1])?];
    let distance = i64::from(high as i32) << 32 | i64::from(low);
    // Anything farther is a relocation that has been blanked out.
    matches!(high as i32, -1 | 0).then(|| Relative { halves, target: at as i64 + 4 + distance })
}

/// Without what the assembler and the linker put between functions.
pub fn without_end_padding(code: &[u8]) -> &[u8] {
    let words = code.rchunks_exact(4).filter_map(|word| word_at(word, 0));
    &code[..code.len() - 4 * words.take_while(|word| [0, NOP, CODE_END].contains(word)).count()]
}

/// Since gfx10, a loop starts at a multiple of 64 bytes, and a called function at a multiple of 4.
/// This takes out the padding before loops, and shortens the branches across it.
pub fn without_loop_padding(code: &[u8], address: u64, target: &str) -> Vec<u8> {
    let branches: &[u32] = match target.get(..5) {
        Some("gfx10") => &[2, 4, 5, 6, 7, 8, 9],
        Some(start) if start.starts_with("gfx1") => &[0x20, 0x21, 0x22, 0x23, 0x24, 0x25, 0x26],
        _ => return code.into(),
    };
    let words = Vec::from_iter(code.chunks_exact(4).filter_map(|word| word_at(word, 0)));
    let label_of = |index: usize| {
        let word = words[index];
        let is_branch = word >> 23 == CONTROL && branches.contains(&(word >> 16 & 0x7f));
        let label = (index + 1).checked_add_signed((word as i16).into());
        label.filter(|label| is_branch && *label < words.len())
    };
    let mut is_kept = vec![true; words.len()];
    for label in (0..words.len()).filter_map(label_of) {
        if (address + 4 * label as u64).is_multiple_of(LOOP_ALIGNMENT) {
            let before = (0..label).rev().take(LOOP_ALIGNMENT as usize / 4 - 1);
            before.take_while(|at| words[*at] == NOP).for_each(|at| is_kept[at] = false);
        }
    }
    let kept = Vec::from_iter((0..words.len()).filter(|index| is_kept[*index]));
    let word_for = |(position, index): (usize, &usize)| match label_of(*index) {
        Some(label) => {
            let distance = kept.partition_point(|own| *own < label).wrapping_sub(position + 1);
            words[*index] & !0xffff | u32::from(distance as u16)
        }
        None => words[*index],
    };
    kept.iter().enumerate().map(word_for).flat_map(u32::to_le_bytes).collect()
}
