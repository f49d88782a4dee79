//! An object's functions and variables, and which of them an address may mean.

use std::ops::Range;

use goblin::elf::section_header::SHF_WRITE;

use super::image::{Image, Reference};
use super::isa;
use super::spans::Span;

/// How many of the variables after an address are considered.
const FOLLOWERS: usize = 16;
/// How far before a table `table[i - 1]` points, at most.
const LARGEST_ELEMENT: u64 = 16;

pub struct Piece<'a> {
    /// `None` for what has no symbol: a string, a slot of the GOT, or whatever was stripped.
    pub name: Option<&'a [u8]>,
    pub section: usize,
    pub addresses: Range<u64>,
    pub is_code: bool,
    /// Data that the host or another kernel may write, so that it matters which variable it is.
    pub is_shared: bool,
}

pub struct Pieces<'a> {
    /// By address.
    pub all: Vec<Piece<'a>>,
    /// Each address that something refers to, in order.
    targets: Vec<u64>,
}

impl<'a> Pieces<'a> {
    pub fn divide(image: &Image<'_>, spans: &[Span<'a>]) -> Self {
        let mut by_target = image.references.clone();
        by_target.sort_by_key(|own| own.to);
        let (object, mut all) = (image.object, Vec::new());
        let sections = object.sections.iter().enumerate();
        for (index, section) in sections.filter(|(_, own)| object.is_program(own)) {
            let is_code = section.is_code();
            let mut add = |addresses: Range<u64>, span: Option<&Span<'a>>| {
                let bytes = image.bytes(index, &addresses);
                let size = match span {
                    Some(span) if span.has_size || !is_code => addresses.end - addresses.start,
                    _ if is_code => isa::without_end_padding(bytes).len() as u64,
                    _ => bytes.iter().rposition(|byte| *byte != 0).map_or(0, |at| at as u64 + 1),
                };
                let name = span.map(|own| own.name);
                let is_writable = section.flags & SHF_WRITE != 0;
                let is_shared = !is_code && span.is_some_and(|own| own.is_exported || is_writable);
                if size > 0 && !name.is_some_and(is_for_the_runtime) {
                    let addresses = addresses.start..addresses.start + size;
                    all.push(Piece { name, section: index, addresses, is_code, is_shared });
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
        Self { all, targets: by_target.iter().map(|own| own.to).collect() }
    }

    pub fn at(&self, address: u64) -> Option<usize> {
        let last = self.all.partition_point(|own| own.addresses.start <= address).checked_sub(1);
        last.filter(|index| self.all[*index].addresses.contains(&address))
    }

    /// The pieces that `user` may mean by `address`. `used` are all its addresses, in order.
    pub fn meant(&self, address: u64, user: usize, used: &[u64]) -> Vec<usize> {
        let landing = self.at(address);
        let mut meant = Vec::from_iter(landing);
        // The end of an array is the start of the next thing. Who walks up to it has its start.
        let ending = address.checked_sub(1).and_then(|last| self.at(last)).filter(|index| {
            let own = &self.all[*index];
            !own.is_code
                && own.addresses.end == address
                && (landing.is_none() || has_any(used, &own.addresses))
        });
        meant.extend(ending);

        // A constant that is subtracted from an index moves the address to before the array.
        let after = self.all.partition_point(|own| own.addresses.start <= address);
        let data = (after..self.all.len()).filter(|index| !self.all[*index].is_code);
        match landing.map(|index| &self.all[index]) {
            Some(own) if own.addresses.start == address || landing == Some(user) => {}
            // Most likely a field or an element, unless nothing else leads to what follows.
            Some(own) => {
                // A fixed element of a constant would have been folded into the code, unless the
                // whole is copied, a few bytes at a time.
                let step = address.saturating_sub(LARGEST_ELEMENT).max(own.addresses.start);
                let is_suspect = !own.is_shared && !has_any(used, &(step..address));
                let near = (after..self.all.len()).take(FOLLOWERS).filter(|index| {
                    let next = &self.all[*index];
                    let is_just_before =
                        is_suspect && next.addresses.start - address <= LARGEST_ELEMENT;
                    next.section == own.section
                        && !next.is_code
                        && (is_just_before || !has_any(&self.targets, &next.addresses))
                });
                meant.extend(near);
            }
            None => {
                let mut near = Vec::from_iter(data.take(FOLLOWERS));
                let section = near.first().map(|index| self.all[*index].section);
                near.retain(|index| Some(self.all[*index].section) == section);
                meant.extend(near.iter().filter(|index| {
                    let start = self.all[**index].addresses.start;
                    !has_any(&self.targets, &(start..start + 1))
                }));
                if meant.is_empty() {
                    meant = near;
                }
            }
        }
        meant
    }
}

fn has_any(sorted: &[u64], addresses: &Range<u64>) -> bool {
    let first = sorted.get(sorted.partition_point(|own| *own < addresses.start));
    first.is_some_and(|own| addresses.contains(own))
}

/// A kernel's descriptor, or the mark of a compilation.
fn is_for_the_runtime(name: &[u8]) -> bool {
    name.ends_with(b".kd") || name.starts_with(b"__hip_cuid")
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
