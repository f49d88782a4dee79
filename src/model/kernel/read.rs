//! From the bytes of a code object to its kernels.

use std::ops::Range;

use foldhash::HashMap;
use goblin::elf::section_header::{SHT_DYNSYM, SHT_NOBITS, SHT_SYMTAB};
use goblin::elf::sym::{STT_FUNC, STT_NOTYPE, STT_OBJECT};

use super::figures::Figures;
use super::graph::{self, Body};
use super::metadata::{self, Metadata};
use super::object::{Object, Symbol, Symbols};
use super::occupancy::occupancy;
use super::spans::{Span, spans};
use super::{isa, lines};
use crate::format::digest::Digest;
use crate::model::elf::bundle::number;
use crate::model::gpu_code::code_object::{HEADER_SIZE, Header};
use crate::model::gpu_code::{Error, Result, Window, corrupt};
use crate::sys::paths::show;

const DESCRIPTOR_SIZE: usize = 64;
/// In a descriptor: how far it is to the code, and COMPUTE_PGM_RSRC1.
const ENTRY_DISTANCE: Range<usize> = 16..24;
const RESOURCES_AT: usize = 48;
/// More than follows the last function of a section.
const MOST_PADDING: u64 = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    List,
    /// Also read the code.
    Compare,
}

pub struct Kernel {
    pub name: String,
    pub figures: Figures,
    /// Only for a comparison.
    pub body: Option<Body>,
}

struct Descriptor {
    entry: u64,
    /// Without the distance to the code.
    bytes: Vec<u8>,
}

pub fn read(bytes: Window<'_>, target: &str, purpose: Purpose) -> Result<Vec<Kernel>> {
    let head = bytes.head(HEADER_SIZE)?;
    match Header::parse(&head) {
        // A bundle has an empty entry for a source file without GPU code.
        None if head.is_empty() => return Ok(Vec::new()),
        None => return unsupported(what_else(&head).unwrap_or("it is no code object")),
        Some(header) if header.version < 3 => return unsupported("its version is older than 3"),
        Some(_) => {}
    }
    let object = Object::open(bytes)?;
    let symbols = match object.symbols(SHT_SYMTAB)? {
        Some(symbols) => symbols,
        None => object.symbols(SHT_DYNSYM)?.map_or_else(|| unsupported("it has no symbols"), Ok)?,
    };
    // Only an object that is not linked needs the label of a kernel's code.
    let kinds = [STT_OBJECT, STT_FUNC, STT_NOTYPE];
    let named = symbols.of_kinds(&object, &kinds[..if object.is_linked { 1 } else { 3 }]);
    let by_name: HashMap<&[u8], &Symbol> =
        named.iter().map(|own| (symbols.name(own), own)).collect();
    let Some(described) = metadata::read(&object)? else {
        let has_kernels = by_name.keys().any(|name| name.ends_with(b".kd"));
        return if has_kernels {
            unsupported("its kernels have no metadata")
        } else {
            Ok(Vec::new())
        };
    };
    let descriptors = described.iter().map(|kernel| descriptor(&object, &by_name, &kernel.symbol));
    let descriptors = descriptors.collect::<Result<Vec<_>>>()?;
    let figures = figures(&object, &symbols, target, &described, &descriptors)?;

    let mut bodies = Vec::new().into_iter();
    if purpose == Purpose::Compare {
        let starts = descriptors.iter().map(|own| (own.entry, Digest::of(&own.bytes)));
        bodies = graph::bodies(&object, target, &Vec::from_iter(starts))?.into_iter();
    }
    let kernel =
        |(own, figures): (Metadata, _)| Kernel { name: own.name, figures, body: bodies.next() };
    Ok(described.into_iter().zip(figures).map(kernel).collect())
}

fn unsupported<T>(cause: &str) -> Result<T> {
    Err(Error::Unsupported(cause.into()))
}

/// Why code that starts with `head` has no figures, if it is still to be compiled.
pub fn what_else(head: &[u8]) -> Option<&'static str> {
    match head.first_chunk()? {
        b"\x03\x02\x23\x07" => Some("it is SPIR-V, which is compiled at run time"),
        b"BC\xc0\xde" | b"\xde\xc0\x17\x0b" => {
            Some("it is LLVM bitcode, which is not compiled yet")
        }
        _ => None,
    }
}

fn descriptor(
    object: &Object<'_>,
    by_name: &HashMap<&[u8], &Symbol>,
    name: &str,
) -> Result<Descriptor> {
    let find = |name: &str| match by_name.get(name.as_bytes()) {
        Some(symbol) => Ok(*symbol),
        None => corrupt(format!("its metadata names {}, which it does not have", show(name))),
    };
    let symbol = find(name)?;
    let section = object.section(symbol.section)?;
    if section.kind == SHT_NOBITS {
        return unsupported("it has only debug information");
    }
    let end = symbol.address.saturating_add(DESCRIPTOR_SIZE as u64);
    let mut bytes = object.read(section, symbol.address..end)?;
    if bytes.len() < DESCRIPTOR_SIZE {
        return corrupt(format!("{} is cut short", show(name)));
    }
    let entry = match object.is_linked {
        true => symbol.address.wrapping_add(number(&bytes, ENTRY_DISTANCE.start, 8)),
        false => find(name.strip_suffix(".kd").unwrap_or(name))?.address,
    };
    bytes[ENTRY_DISTANCE].fill(0);
    Ok(Descriptor { entry, bytes })
}

fn figures(
    object: &Object<'_>,
    symbols: &Symbols,
    target: &str,
    described: &[Metadata],
    descriptors: &[Descriptor],
) -> Result<Vec<Figures>> {
    let spans = spans(object, symbols, &Vec::from_iter(descriptors.iter().map(|own| own.entry)));
    let mut lines = lines::covered(object)?;
    lines.sort_by_key(|own| own.start);
    let figures = |(own, Descriptor { entry, bytes }): (&Metadata, &Descriptor)| {
        let Ok(index) = spans.binary_search_by_key(entry, |span| span.addresses.start) else {
            return corrupt(format!("{} does not lead to code", show(&own.symbol)));
        };
        let code = &spans[index];
        let last_lines =
            lines[..lines.partition_point(|own| own.start < code.addresses.end)].last();
        Ok(Figures {
            vgprs: own.vgprs,
            agprs: own.agprs,
            sgprs: own.sgprs,
            vgpr_spills: own.vgpr_spills,
            sgpr_spills: own.sgpr_spills,
            scratch_bytes: own.scratch_bytes,
            dynamic_stack: own.dynamic_stack,
            lds_bytes: own.lds_bytes,
            code_bytes: code_size(object, code)?,
            occupancy: occupancy(target, own, number(bytes, RESOURCES_AT, 4) as u32),
            wave_size: own.wave_size,
            max_workgroup_size: own.max_workgroup_size,
            line_tables: last_lines.is_some_and(|own| own.end > *entry),
        })
    };
    described.iter().zip(descriptors).map(figures).collect()
}

fn code_size(object: &Object<'_>, code: &Span<'_>) -> Result<u64> {
    let Range { start, end } = code.addresses;
    if code.has_size {
        return Ok(end - start);
    }
    let tail_start = end.saturating_sub(MOST_PADDING).max(start);
    let tail = object.read(object.section(code.section)?, tail_start..end)?;
    Ok(tail_start - start + isa::without_end_padding(&tail).len() as u64)
}
