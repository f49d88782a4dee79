//! The instructions that a program runs whatever it has learnt of the processor.
//!
//! These are the ones from the start of `main` up to its first branch, with those of each function
//! that it calls on the way. Functions are known by their unwind tables, which stripping keeps.

use std::collections::BTreeMap;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};

use crate::model::elf::{Error, Image};

/// The most that is decoded of one function, and of all together.
const FUNCTION_LIMIT: u64 = 64 << 10;
const INSTRUCTION_LIMIT: usize = 100_000;

#[derive(Default)]
pub struct Start {
    pub sure_to_run: Vec<Instruction>,
    /// All of `main`, of which no program has one version for each processor.
    pub main: Vec<Instruction>,
}

impl Start {
    /// Empty if `main` cannot be found.
    pub fn of(image: &Image) -> Result<Self, Error> {
        let mut unread = function_sizes(image)?;
        let mut decode = |address: u64| -> Vec<Instruction> {
            let size = unread.remove(&address).unwrap_or(0).min(FUNCTION_LIMIT);
            let bytes = image.bytes_at(address, size).unwrap_or_default();
            let decoder = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE);
            decoder.into_iter().take_while(|own| !own.is_invalid()).collect()
        };
        // The entry point hands `main` to the C library as its first argument.
        let address_of_main = decode(image.entry()).iter().rev().find_map(|own| {
            matches!(own.op0_register(), Register::RDI | Register::EDI).then(|| {
                match own.op1_kind() {
                    OpKind::Memory => own.memory_displacement64(),
                    _ => own.try_immediate(1).unwrap_or(0),
                }
            })
        });
        let main = address_of_main.map(&mut decode).unwrap_or_default();
        let (mut pending, mut sure_to_run) = (vec![main.clone()], Vec::new());
        while let Some(function) = pending.pop().filter(|_| sure_to_run.len() < INSTRUCTION_LIMIT) {
            for instruction in function {
                sure_to_run.push(instruction);
                let flow = instruction.flow_control();
                if matches!(flow, FlowControl::Call | FlowControl::UnconditionalBranch) {
                    pending.push(decode(instruction.near_branch_target()));
                }
                if !matches!(
                    flow,
                    FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall
                ) {
                    break;
                }
            }
        }
        Ok(Self { sure_to_run, main })
    }
}

/// By their addresses.
fn function_sizes(image: &Image) -> Result<BTreeMap<u64, u64>, Error> {
    let table = image.loaded_section(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(table.address);
    let frames = EhFrame::new(&table.bytes, LittleEndian);
    let (mut entries, mut sizes) = (frames.entries(&bases), BTreeMap::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            sizes.insert(function.initial_address(), function.len());
        }
    }
    Ok(sizes)
}
