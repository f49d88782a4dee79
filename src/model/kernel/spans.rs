//! Where each function and variable of a symbol table starts and ends.

use std::cmp::Reverse;
use std::ops::Range;

use goblin::elf::sym::{STT_FUNC, STT_OBJECT};

use super::object::{Object, Symbols};

pub struct Span<'a> {
    pub name: &'a [u8],
    pub is_exported: bool,
    pub section: usize,
    pub addresses: Range<u64>,
    /// Assembly often states no size. Then the span runs to the next one, with any padding.
    pub has_size: bool,
}

/// By address, and one for each. `entries` are where kernels start, which need no symbol.
pub fn spans<'a>(object: &Object<'_>, symbols: &'a Symbols, entries: &[u64]) -> Vec<Span<'a>> {
    let span = |name, is_exported, section: usize, start: u64, size: u64| {
        let own = object.sections.get(section).filter(|own| object.is_program(own))?;
        let end = if size == 0 { u64::MAX } else { start.saturating_add(size) };
        let addresses = start..end.min(own.addresses.end);
        let span = Span { name, is_exported, section, addresses, has_size: size > 0 };
        own.addresses.contains(&start).then_some(span)
    };
    let named = symbols.of_kinds(object, &[STT_FUNC, STT_OBJECT]).into_iter();
    let mut all = Vec::from_iter(named.filter_map(|own| {
        span(symbols.name(&own), own.is_exported, own.section, own.address, own.size)
    }));
    for (index, section) in object.sections.iter().enumerate().filter(|(_, own)| own.is_code()) {
        let inside = entries.iter().filter(|entry| section.addresses.contains(entry));
        all.extend(inside.filter_map(|entry| span(&[], false, index, *entry, 0)));
    }
    all.sort_by_key(|own| {
        (own.addresses.start, Reverse((own.has_size, own.addresses.end, own.is_exported)), own.name)
    });
    all.dedup_by_key(|own| own.addresses.start);
    let mut next_start = u64::MAX;
    for own in all.iter_mut().rev() {
        if !own.has_size {
            own.addresses.end = own.addresses.end.min(next_start);
        }
        next_start = own.addresses.start;
    }
    all
}
