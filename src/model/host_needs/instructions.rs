//! Whether a file of x86-64 code would run an instruction that a processor lacks.
//!
//! Having such an instruction proves nothing: zstd, BLAKE3 and OpenBLAS have many, and ask the
//! processor before they use one. What tells the two apart is how the file was compiled. A compiler
//! that may use AVX encodes every vector instruction in the new way, so no old one is left.
//!
//! | The file | Has old vector code too | Has none |
//! |---|---|---|
//! | does not ask the processor | probably fails | fails |
//! | asks | is fine | fails, if most of its blocks have such an instruction |
//!
//! A file that only links a library which asks may or may not use the answer, so it probably fails.
//! No question helps a program that runs such an instruction before its first branch (`start.rs`).
//!
//! A sample of the blocks clears most files. Only a suspect that does not ask is decoded whole.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic};
use memchr::memmem;

use super::start::Start;
use super::table::TABLE;
use crate::model::elf::{Error, Image, Kind};
use crate::model::host::glibc;
use crate::model::tree::{Object, Tree};

/// Code is judged in blocks of this size, so that data among it spoils only one.
const BLOCK: u64 = 4 << 10;
/// Decoding that starts this far ahead has found the instructions' bounds by then.
const LEAD: u64 = 128;
const LONGEST_INSTRUCTION: u64 = 15;
/// How many blocks are decoded at first.
const SAMPLE: usize = 64;
/// Fewer blocks say nothing about how a whole file was compiled.
const FEWEST_BLOCKS: usize = 16;
const CPUID: &[u8] = b"\x0f\xa2";

pub struct Use {
    /// The lacking features that it uses, as the manuals name them.
    pub features: BTreeSet<String>,
    /// Otherwise the file, or its user, might avoid the code that has them.
    pub is_sure: bool,
}

/// The features of the table that are not among these flags of `/proc/cpuinfo`.
pub fn lacking(flags: &BTreeSet<String>) -> Vec<CpuidFeature> {
    let absent = TABLE.cpu.features.iter().filter(|(flag, _)| !flags.contains(*flag));
    let names: Vec<&String> = absent.map(|(_, name)| name).collect();
    CpuidFeature::values().filter(|feature| names.contains(&&format!("{feature:?}"))).collect()
}

/// The level that ld.so would refuse a file for.
pub fn lacking_level(image: &Image, lacking: &[CpuidFeature]) -> Option<u32> {
    let level = image.x86_level()?;
    let mut needed = TABLE.cpu.levels.iter().take(level as usize - 1).flatten();
    needed.any(|name| lacking.iter().any(|own| format!("{own:?}") == *name)).then_some(level)
}

pub fn unguarded(
    tree: &Tree,
    object: Object<'_>,
    image: &Image,
    lacking: &[CpuidFeature],
) -> Result<Option<Use>, Error> {
    let sections = image.code_ranges()?;
    let blocks = blocks_of(&sections);
    let sample = Tally::of(image, blocks.iter().step_by(blocks.len() / SAMPLE + 1), lacking)?;
    if sample.features.is_empty() && sample.new_vector == 0 {
        return Ok(None);
    }
    let start = if object.elf.kind == Kind::Program { Start::of(image)? } else { Start::default() };
    let verdict_on = |code: &[Instruction]| {
        let mut tally = Tally::default();
        tally.add(code, lacking);
        tally.verdict()
    };
    if let Some(used) = verdict_on(&start.sure_to_run) {
        return Ok(Some(Use { is_sure: true, ..used }));
    }
    let is_everywhere = blocks.len() >= FEWEST_BLOCKS && sample.affected * 2 > sample.blocks;
    if imports_a_question(object) || image.has_ifunc()? || has_cpuid(image, &blocks)? {
        let in_main = verdict_on(&start.main).filter(|used| used.is_sure);
        let everywhere = sample.verdict().filter(|used| used.is_sure && is_everywhere);
        return Ok(everywhere.or(in_main.map(|used| Use { is_sure: false, ..used })));
    }
    let mut used = Tally::of(image, blocks.iter(), lacking)?.verdict();
    if let Some(used) = used.as_mut().filter(|used| used.is_sure && !is_everywhere) {
        used.is_sure = !links_one_that_asks(tree, object);
    }
    Ok(used)
}

fn blocks_of(sections: &[Range<u64>]) -> Vec<Block<'_>> {
    let blocks = sections.iter().flat_map(|section| {
        let block = |start: u64| Block { section, own: start..section.end.min(start + BLOCK) };
        section.clone().step_by(BLOCK as usize).map(block)
    });
    blocks.collect()
}

fn links_one_that_asks(tree: &Tree, object: Object<'_>) -> bool {
    let asks = |library: Object<'_>| {
        let image = Image::open(&tree.disk(library.path))?;
        Ok::<_, Error>(
            imports_a_question(library) || has_cpuid(&image, &blocks_of(&image.code_ranges()?))?,
        )
    };
    let is_linked =
        |own: &Object<'_>| object.elf.links(&own.name()) && !glibc::includes(&own.name());
    tree.libraries().filter(is_linked).any(|library| asks(library).unwrap_or(true))
}

#[derive(Default)]
struct Tally {
    features: BTreeSet<CpuidFeature>,
    blocks: usize,
    /// The blocks that use one of `features`.
    affected: usize,
    old_vector: usize,
    new_vector: usize,
}

impl Tally {
    fn of<'a>(
        image: &Image,
        blocks: impl Iterator<Item = &'a Block<'a>>,
        lacking: &[CpuidFeature],
    ) -> Result<Self, Error> {
        let mut tally = Self::default();
        for block in blocks {
            tally.add(&block.decode(&block.read(image)?), lacking);
        }
        Ok(tally)
    }

    fn add(&mut self, block: &[Instruction], lacking: &[CpuidFeature]) {
        let mut is_affected = false;
        for instruction in block {
            let needs = instruction.cpuid_features();
            match (instruction.encoding(), needs) {
                (EncodingKind::Legacy, [CpuidFeature::SSE | CpuidFeature::SSE2]) => {
                    self.old_vector += usize::from(is_vector(instruction));
                }
                (EncodingKind::Legacy, _) => {}
                _ => self.new_vector += 1,
            }
            // An older processor takes tzcnt for bsf, which compilers count on.
            for feature in needs {
                if lacking.contains(feature) && instruction.mnemonic() != Mnemonic::Tzcnt {
                    self.features.insert(*feature);
                    is_affected = true;
                }
            }
        }
        self.blocks += 1;
        self.affected += usize::from(is_affected);
    }

    fn verdict(&self) -> Option<Use> {
        let features = self.features.iter().map(|own| format!("{own:?}")).collect();
        // Start-up files and static libraries bring a little old code.
        let is_sure = self.old_vector * 20 <= self.new_vector;
        (self.affected > 0).then_some(Use { features, is_sure })
    }
}

/// Fences, prefetches and `pause` came with SSE, and have no newer encoding.
fn is_vector(instruction: &Instruction) -> bool {
    instruction.op0_register().is_xmm() || instruction.op1_register().is_xmm()
}

fn imports_a_question(object: Object<'_>) -> bool {
    let words = &TABLE.cpu.asking_symbols;
    let asks = |name: &[u8]| {
        let name = String::from_utf8_lossy(name).to_lowercase().replace('_', "");
        words.iter().any(|word| name.contains(word))
    };
    let symbols = object.binary.symbols();
    symbols.is_ok_and(|symbols| symbols.imports(object.elf).any(|import| asks(import.name)))
}

fn has_cpuid(image: &Image, blocks: &[Block<'_>]) -> Result<bool, Error> {
    for block in blocks {
        let bytes = block.read(image)?;
        let is_instruction = |at: usize| {
            let start = at.saturating_sub(LEAD as usize);
            let decoder = Decoder::new(64, &bytes[start..at + CPUID.len()], DecoderOptions::NONE);
            decoder.into_iter().last().is_some_and(|last| last.mnemonic() == Mnemonic::Cpuid)
        };
        if memmem::find_iter(&bytes, CPUID).any(is_instruction) {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Block<'a> {
    section: &'a Range<u64>,
    own: Range<u64>,
}

impl Block<'_> {
    fn start_of_lead(&self) -> u64 {
        self.own.start.saturating_sub(LEAD).max(self.section.start)
    }

    fn read(&self, image: &Image) -> Result<Vec<u8>, Error> {
        let end = self.section.end.min(self.own.end + LONGEST_INSTRUCTION);
        image.code_bytes(self.start_of_lead()..end)
    }

    /// The instructions that start in it. None if one is invalid, for then it holds data.
    fn decode(&self, bytes: &[u8]) -> Vec<Instruction> {
        let decoder = Decoder::with_ip(64, bytes, self.start_of_lead(), DecoderOptions::NONE);
        let own: Vec<Instruction> = decoder
            .into_iter()
            .filter(|instruction| self.own.contains(&instruction.ip()))
            .collect();
        if own.iter().any(Instruction::is_invalid) { Vec::new() } else { own }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_decoder_knows_every_feature_of_the_table() {
        assert_eq!(lacking(&BTreeSet::new()).len(), TABLE.cpu.features.len());
        let mut of_levels = TABLE.cpu.levels.iter().flatten();
        assert!(of_levels.all(|name| TABLE.cpu.features.values().any(|own| own == name)));
    }
}
