//! Walks one thread's stack: by call frame information, and where there is none, by frame pointers.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};

use super::mappings::{Mappings, Place};
use super::snapshot::register::{COUNTER, FRAME, RETURN, STACK};
use super::snapshot::{Registers, ThreadState};
use crate::model::elf::Functions;
use crate::report::stacks::{Frame, ThreadStack};

const MOST_FRAMES: usize = 256;
/// As gdb calls it.
const SIGNAL_FRAME: &str = "<signal handler called>";
/// AArch64 signs return addresses in the bits above these.
const ADDRESS_BITS: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

enum Step {
    /// The caller's registers.
    Call(Registers),
    /// The registers that a signal interrupted.
    Signal(Registers),
    Outermost,
}

pub fn stack(thread: &ThreadState, mappings: &mut Mappings<'_>) -> ThreadStack {
    let (mut frames, mut is_complete) = (Vec::new(), false);
    let (mut registers, mut is_interrupted) = (thread.registers, true);
    while let Some(counter) = registers[COUNTER].filter(|_| frames.len() < MOST_FRAMES) {
        // A return address may lie past the end of the function that made the call.
        let address = counter.wrapping_sub(u64::from(!is_interrupted));
        let is_code = mappings.is_code(address);
        if !is_code && !is_interrupted {
            break;
        }
        let place = mappings.place(address);
        let mut frame = describe(place.as_ref(), address);
        let callee = Callee { thread, registers };
        let rules = place.and_then(|place| Rules::find(place.functions?, place.address));
        let step = match rules {
            Some(rules) => rules.apply(&callee),
            None if is_code => callee.follow_frame_pointer(),
            None => callee.undo_call(),
        };
        is_interrupted = matches!(step, Some(Step::Signal(_)));
        if is_interrupted {
            frame.function = Some(SIGNAL_FRAME.into());
        }
        frames.push(frame);
        is_complete = matches!(step, Some(Step::Outermost));
        match step {
            Some(Step::Call(caller) | Step::Signal(caller)) if caller != registers => {
                registers = caller;
            }
            _ => break,
        }
    }
    ThreadStack { id: thread.id, name: thread.name.clone(), frames, is_complete }
}

fn describe(place: Option<&Place<'_>>, address: u64) -> Frame {
    let symbol = place.and_then(|place| place.functions?.name_at(place.address));
    let readable = |symbol: &[u8]| {
        // The demangler would take the C function `f` for the type `float`.
        let parsed = symbol.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(symbol).ok());
        let demangled = parsed.flatten().and_then(|parsed| parsed.demangle().ok());
        demangled.unwrap_or_else(|| String::from_utf8_lossy(symbol).into())
    };
    Frame {
        function: symbol.map(readable),
        file: place.map(|place| place.file.to_string_lossy().into()),
        address: place.map_or(address, |place| place.address),
    }
}

/// The frame that is being left.
struct Callee<'a> {
    thread: &'a ThreadState,
    registers: Registers,
}

impl Callee<'_> {
    fn get(&self, register: Register) -> Option<u64> {
        *self.registers.get(usize::from(register.0))?
    }

    fn follow_frame_pointer(&self) -> Option<Step> {
        let frame = self.registers[FRAME].filter(|frame| Some(*frame) >= self.registers[STACK])?;
        let mut caller = self.registers;
        caller[FRAME] = Some(self.thread.word_at(frame)?);
        caller[COUNTER] = Some(self.thread.word_at(frame + 8)? & ADDRESS_BITS);
        caller[STACK] = Some(frame + 16);
        Some(Step::Call(caller))
    }

    /// After a call through a null pointer, or into a library that was unloaded.
    fn undo_call(&self) -> Option<Step> {
        let mut caller = self.registers;
        if cfg!(target_arch = "x86_64") {
            let top = self.registers[STACK]?;
            caller[RETURN] = Some(self.thread.word_at(top)?);
            caller[STACK] = Some(top + 8);
        }
        caller[COUNTER] = caller[RETURN];
        Some(Step::Call(caller))
    }
}

/// What a file says of how to leave the function at an address.
struct Rules<'a> {
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    entry: FrameDescriptionEntry<Bytes<'a>>,
    address: u64,
}

impl<'a> Rules<'a> {
    fn find(functions: &'a Functions, address: u64) -> Option<Self> {
        let (frames, index) = (&functions.eh_frame, &functions.eh_frame_hdr);
        let mut section = EhFrame::new(&frames.bytes, NativeEndian);
        if cfg!(target_arch = "aarch64") {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let bases =
            BaseAddresses::default().set_eh_frame(frames.address).set_eh_frame_hdr(index.address);
        let index = EhFrameHdr::new(&index.bytes, NativeEndian).parse(&bases, 8).ok();
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => {
                table.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            }
            None => section.fde_for_address(&bases, address, EhFrame::cie_from_offset),
        };
        Some(Self { entry: entry.ok()?, section, bases, address })
    }

    fn apply(&self, callee: &Callee<'_>) -> Option<Step> {
        let Self { section, bases, entry, address } = self;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, *address).ok()?;
        let return_register = entry.cie().return_address_register();
        if row.register(return_register) == Some(RegisterRule::Undefined) {
            return Some(Step::Outermost);
        }
        let base = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                callee.get(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None, callee)?,
        };
        let mut caller = callee.registers;
        caller[STACK] = Some(base);
        for (register, rule) in row.registers() {
            let Some(value) = caller.get_mut(usize::from(register.0)) else { continue };
            let read = |address| callee.thread.word_at(address);
            *value = match rule {
                RegisterRule::SameValue => *value,
                RegisterRule::Offset(offset) => read(base.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => callee.get(*other),
                RegisterRule::Expression(own) => {
                    self.evaluate(own, Some(base), callee).and_then(read)
                }
                RegisterRule::ValExpression(own) => self.evaluate(own, Some(base), callee),
                _ => None,
            };
        }
        let counter = (*caller.get(usize::from(return_register.0))?)? & ADDRESS_BITS;
        caller[COUNTER] = Some(counter);
        Some(match counter {
            _ if entry.is_signal_trampoline() => Step::Signal(caller),
            0 => Step::Outermost,
            _ => Step::Call(caller),
        })
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        first: Option<u64>,
        callee: &Callee<'_>,
    ) -> Option<u64> {
        let encoding: Encoding = self.entry.cie().encoding();
        let mut evaluation = expression.get(&self.section).ok()?.evaluation(encoding);
        evaluation.set_max_iterations(1000);
        if let Some(value) = first {
            evaluation.set_initial_value(value);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => {
                    return evaluation.value_result()?.to_u64(u64::MAX).ok();
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(callee.thread.word_at(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(callee.get(register)?))
                }
                _ => return None,
            };
        }
    }
}
