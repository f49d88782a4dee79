//! An object's functions and variables, and which of them an address may mean.

use std::ops::Range;

use goblin::elf::section_header::SHF_WRITE;

use super::image::{Image, Reference};
use super::spans::Span;
use super::{isa, text};

/// `table[i - 1]` is the very start of a scalar that lies before `table`.
const LARGEST_SCALAR: u64 = 8;

pub struct Piece<'a> {
    /// `None` for what has no symbol: a string, a slot of the GOT, or whatever was stripped.
    pub name: Option<&'a [u8]>,
    pub section: usize,
    pub addresses: Range<u64>,
    pub is_code: bool,
    /// Data that the host or another kernel may write, so that it matters which variable it is.
    pub is_shared: bool,
    pub is_text: bool,
    /// Whether something is known to start here. Otherwise it may be a row of a larger table.
    is_whole: bool,
    /// A slot of the GOT is only ever addressed exactly.
    is_slot: bool,
}

/// Which variables an address may mean, besides those that it touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doubt {
    /// Those that no address leads into, since whoever reads them does so from outside.
    Unaddressed,
    Any,
}

pub struct Pieces<'a> {
    /// By address.
    pub all: Vec<Piece<'a>>,
    /// Each address that something refers to, in order.
    targets: Vec<u64>,
}

impl<'a> Pieces<'a> {
    pub fn divide(image: &Image<'_>, spans: &[Span<'a>], is_stripped: bool) -> Self {
        let mut by_target = image.references.clone();
        by_target.sort_by_key(|own| own.to);
        let targets = Vec::from_iter(by_target.iter().map(|own| own.to));
        let (object, mut all) = (image.object, Vec::new());
        let sections = object.sections.iter().enumerate();
        for (index, section) in sections.filter(|(_, own)| object.is_program(own)) {
            let (is_code, is_slot) = (section.is_code(), object.name(section) == b".got");
            let mut add = |addresses: Range<u64>, span: Option<&Span<'a>>| {
                let bytes = image.bytes(index, &addresses);
                let size = match span {
                    Some(span) if span.has_size || !is_code => addresses.end - addresses.start,
                    _ if is_code => isa::without_end_padding(bytes).len() as u64,
                    _ => match bytes.iter().rposition(|byte| *byte != 0) {
                        Some(last) => last as u64 + 1,
                        None => targets.binary_search(&addresses.start).is_ok().into(),
                    },
                };
                let is_string = || {
                    let before = addresses.start.saturating_sub(1).max(section.addresses.start);
                    let before = image.bytes(index, &(before..addresses.start));
                    let text = bytes.get(..size as usize).filter(|text| text.len() < bytes.len());
                    text.is_some_and(|text| text.len() > 2 && text.iter().all(is_text))
                        && !before.iter().any(is_text)
                };
                let is_whole = span.is_some() || is_slot || (!is_stripped && is_string());
                let name = span.map(|own| own.name);
                let is_writable = section.flags & SHF_WRITE != 0;
                let is_shared = !is_code && span.is_some_and(|own| own.is_exported || is_writable);
                if size > 0 && !name.is_some_and(is_for_the_runtime) {
                    let addresses = addresses.start..addresses.start + size;
                    let section = index;
                    all.push(Piece {
                        name,
                        section,
                        addresses,
                        is_code,
                        is_shared,
                        is_text: !is_code
                            && bytes.get(..size as usize).and_then(text::of).is_some(),
                        is_whole,
                        is_slot,
                    });
                }
            };
            let mut next = section.addresses.start;
            for span in spans.iter().filter(|own| own.section == index).map(Some).chain([None]) {
                let end = span.map_or(section.addresses.end, |own| own.addresses.start);
                cut(next..end, &by_target, is_code).into_iter().for_each(|part| add(part, None));
                if let Some(span) = span {
                    add(span.addresses.clone(), Some(span));
                    next = next.max(span.addresses.end);
                }
            }
        }
        all.sort_by_key(|piece| piece.addresses.start);
        // Only sections that overlap give two pieces one start.
        all.dedup_by_key(|piece| piece.addresses.start);
        Self { all, targets }
    }

    pub fn at(&self, address: u64) -> Option<usize> {
        let last = self.all.partition_point(|own| own.addresses.start <= address).checked_sub(1);
        last.filter(|index| self.all[*index].addresses.contains(&address))
    }

    /// The pieces that `address` is in or at the end of. `used` are all its user's addresses, in order.
    pub fn touched(&self, address: u64, used: &[u64]) -> Vec<usize> {
        // The end of an array is the start of the next thing. Who walks up to it has its start.
        let ending_at = |end: u64| {
            self.at(end.checked_sub(1)?).filter(|index| {
                let own = &self.all[*index];
                !own.is_code && own.addresses.end == end && has_any(used, &own.addresses)
            })
        };
        // The piece of a string that has no symbol ends before its zero.
        let is_string = |index: &usize| self.all[*index].is_text && self.all[*index].name.is_none();
        let ending =
            ending_at(address).or_else(|| ending_at(address.checked_sub(1)?).filter(is_string));
        self.at(address).into_iter().chain(ending).collect()
    }

    /// A constant in an index moves an address by any distance: `table[year - 1900]`, `table['z' - c]`.
    pub fn doubt(&self, address: u64) -> Option<Doubt> {
        let Some(index) = self.at(address) else { return Some(Doubt::Any) };
        let (own, next) = (&self.all[index], self.all.get(index + 1));
        let is_before_table = next.is_some_and(|next| {
            let Range { start, end } = next.addresses;
            next.name.is_some() && start - address <= LARGEST_SCALAR && end - start > LARGEST_SCALAR
        });
        match own.is_whole && own.addresses.start == address {
            true if own.is_code || own.is_slot => None,
            true if !is_before_table => Some(Doubt::Unaddressed),
            _ => Some(Doubt::Any),
        }
    }

    /// The least doubt that extends to `piece`.
    pub fn meant_with(&self, piece: &Piece<'_>) -> Option<Doubt> {
        let is_addressed = has_any(&self.targets, &piece.addresses);
        (!piece.is_code && !piece.is_slot).then_some(if is_addressed {
            Doubt::Any
        } else {
            Doubt::Unaddressed
        })
    }
}

fn is_text(byte: &u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

fn has_any(sorted: &[u64], addresses: &Range<u64>) -> bool {
    let first = sorted.get(sorted.partition_point(|own| *own < addresses.start));
    first.is_some_and(|own| addresses.contains(own))
}

/// A kernel's descriptor, the mark of a compilation, or the command line that SPIR-V carries.
fn is_for_the_runtime(name: &[u8]) -> bool {
    name.ends_with(b".kd") || name.starts_with(b"__hip_cuid") || name.starts_with(b"llvm.cmdline")
}

/// Divides what has no symbol at each address that is referred to.
fn cut(gap: Range<u64>, by_target: &[Reference], is_code: bool) -> Vec<Range<u64>> {
    if gap.is_empty() {
        return Vec::new();
    }
    let rest = &by_target[by_target.partition_point(|own| own.to <= gap.start)..];
    let inside = rest.iter().take_while(|own| own.to < gap.end);
    // A long jump back may be a loop, whose start must stay with the code before it.
    let cuts = inside.filter(|own| !(is_code && (own.to..gap.end).contains(&own.from)));
    let bounds = [gap.start].into_iter().chain(cuts.map(|own| own.to)).chain([gap.end]);
    Vec::from_iter(bounds).windows(2).map(|pair| pair[0]..pair[1]).collect()
}
