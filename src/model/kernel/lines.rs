//! Which code has line tables, so that a debugger or profiler can show its source.

use std::io::Read;
use std::ops::Range;

use gimli::{DebugLine, DebugLineOffset, LittleEndian};
use goblin::elf::compression_header::ELFCOMPRESS_ZLIB;
use goblin::elf::section_header::SHF_COMPRESSED;

use super::object::{Object, SECTION_LIMIT};
use crate::model::elf::bundle::number;
use crate::model::gpu_code::{Error, Result};

const COMPRESSION_HEADER_SIZE: usize = 24;

/// The addresses that have lines. An object may be linked from some with and some without.
pub fn covered(object: &Object<'_>) -> Result<Vec<Range<u64>>> {
    let found = object.sections.iter().find(|own| object.name(own) == b".debug_line");
    let Some(section) = found.filter(|own| own.size() > 0) else { return Ok(Vec::new()) };
    if !object.is_linked {
        return Ok(object.sections.iter().map(|own| own.addresses.clone()).collect());
    }
    let mut bytes = object.contents(section)?;
    if section.flags & SHF_COMPRESSED != 0 {
        bytes = inflate(&bytes)?;
    }
    sequences(&bytes).map_err(|error| Error::Corrupt(format!("its line tables: {error}")))
}

fn inflate(section: &[u8]) -> Result<Vec<u8>> {
    let body = section.get(COMPRESSION_HEADER_SIZE..).unwrap_or_default();
    let input: Box<dyn Read> = match number(section, 0, 4) as u32 {
        ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        _ => Box::new(zstd::Decoder::with_buffer(body)?),
    };
    let mut plain = Vec::new();
    input.take(SECTION_LIMIT).read_to_end(&mut plain)?;
    Ok(plain)
}

fn sequences(section: &[u8]) -> gimli::Result<Vec<Range<u64>>> {
    let (tables, mut offset, mut all) = (DebugLine::new(section, LittleEndian), 0, Vec::new());
    while offset < section.len() {
        let program = tables.program(DebugLineOffset(offset), 8, None, None)?;
        let header = program.header();
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();
        // The linker moves the lines of code that it dropped to address zero.
        let kept = program.sequences()?.1.into_iter().filter(|own| own.start != 0);
        all.extend(kept.map(|own| own.start..own.end));
    }
    Ok(all)
}
