//! Which of some known names a file spells, however the compiler and the linker have stored them.
//!
//! | Stored as | By |
//! |---|---|
//! | a constant, or a part of one | any compiler; a linker merges a string into the tail of another |
//! | blocks of 16 bytes among the constants, and the rest in code | an inlined copy, as of a long `std::string` |
//! | operands of neighbouring instructions | an inlined copy of a short one |
//! | `DT_AUDIT` or `DT_DEPAUDIT` | `ld --audit` |

use std::collections::BTreeSet;

use foldhash::HashSet;
use goblin::elf::dynamic::{DF_1_NOOPEN, DT_AUDIT, DT_DEPAUDIT, DT_FLAGS_1};
use goblin::elf::header::{EM_X86_64, ET_EXEC};
use goblin::elf::program_header::{PF_W, PF_X, PT_LOAD};
use memchr::memmem;

use super::dynamic::DynamicTable;
use super::error::Result;
use super::image::{Image, number, until_nul};
use crate::sys::grouped;

const BLOCK: usize = 16;
/// How far apart in code the pieces of one name may lie.
const REACH: usize = 96;
const LEA: u8 = 0x8d;

impl Image {
    /// Indices into `names`, which are libraries' names or paths. In doubt, a name counts.
    pub fn spelled(&self, names: &[&[u8]]) -> Result<BTreeSet<usize>> {
        let (mut found, all) = (BTreeSet::new(), || names.iter().copied().enumerate());
        // One pass serves all names with `.so`.
        let anchored = all().map(|(index, name)| match memmem::find(name, b".so") {
            Some(at) => (&b".so"[..], (index, name.split_at(at))),
            None => (name, (index, name.split_at(0))),
        });
        for (anchor, sought) in grouped(anchored) {
            self.search(self.constant_ranges(), anchor, |before, rest, _| {
                let here = (sought.iter())
                    .filter(|(_, (head, tail))| before.ends_with(head) && rest.starts_with(tail));
                found.extend(here.map(|(index, _)| index));
            })?;
        }

        let starts = grouped(all().filter_map(|(index, name)| Some((name.get(..BLOCK)?, index))));
        for first in BTreeSet::from_iter(starts.keys().map(|start| &start[..2])) {
            self.search(self.constant_ranges(), first, |_, rest, offset| {
                // A constant that goes on to its end has been judged above.
                let is_cut = |index: &&usize| !rest.starts_with(names[**index]);
                let block = rest.get(..BLOCK).filter(|_| offset % BLOCK as u64 == 0);
                found.extend(
                    block.and_then(|own| starts.get(own)).into_iter().flatten().filter(is_cut),
                );
            })?;
        }

        // Wherever `.so` is cut, one of these stays whole.
        for anchor in [b".s", b"so"] {
            self.search(self.code()?, anchor, |before, rest, _| {
                let near =
                    [&before[before.len().saturating_sub(REACH)..], &rest[..rest.len().min(REACH)]]
                        .concat();
                let pairs: HashSet<&[u8]> = near.windows(2).collect();
                found.extend(all().filter(|(_, name)| is_pieced(name, &pairs)).map(|own| own.0));
            })?;
        }

        for list in self.auditors()? {
            found.extend(
                all().filter(|(_, name)| memmem::find(&list, name).is_some()).map(|own| own.0),
            );
        }
        Ok(found)
    }

    /// Whether `text` is one of its constants. The tail of a longer one is, if something points at it.
    pub fn has_constant(&self, text: &[u8]) -> Result<bool> {
        let (mut is_whole, mut tails) = (false, Vec::new());
        self.search(self.constant_ranges(), &[text, b"\0"].concat(), |before, _, offset| {
            is_whole |= !before.last().is_some_and(|byte| *byte == b' ' || byte.is_ascii_graphic());
            tails.extend(self.address_of(offset));
        })?;
        if is_whole || tails.is_empty() || self.header.e_machine != EM_X86_64 {
            return Ok(is_whole || !tails.is_empty());
        }
        let mut is_used = false;
        self.search(self.code()?, &[LEA], |_, rest, offset| {
            let distance = i64::from(number(rest, 2, 4) as i32) + 6;
            is_used |= self
                .address_of(offset)
                .is_some_and(|at| tails.contains(&at.wrapping_add_signed(distance)));
        })?;
        // In a table, in a relocation, or in code that is not position-independent.
        let holders = self.segments_of(PT_LOAD).filter(|load| {
            load.p_offset == 0 || load.p_flags & (PF_W | PF_X) != 0 || self.header.e_type == ET_EXEC
        });
        let ranges: Vec<_> = holders.map(|load| (load.p_offset, load.p_filesz)).collect();
        for address in tails.iter().take(BLOCK) {
            is_used |= self.holds(ranges.clone(), &address.to_le_bytes()[..4])?;
        }
        Ok(is_used)
    }

    /// Whether it was linked with `-z nodlopen`.
    pub fn refuses_dlopen(&self) -> Result<bool> {
        let flags = DynamicTable::read(self)?.and_then(|table| table.value(DT_FLAGS_1));
        Ok(flags.is_some_and(|flags| flags & DF_1_NOOPEN != 0))
    }

    fn auditors(&self) -> Result<Vec<Vec<u8>>> {
        let Some(table) = DynamicTable::read(self)? else { return Ok(Vec::new()) };
        let text = |at: u64| {
            let (start, size) = table.strings()?;
            let bytes =
                self.read("DT_AUDIT", start + at.min(size), size.saturating_sub(at).min(4096))?;
            Ok(until_nul(&bytes).to_vec())
        };
        [DT_AUDIT, DT_DEPAUDIT].into_iter().filter_map(|tag| table.value(tag)).map(text).collect()
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments_of(PT_LOAD).find_map(|load| {
            let distance = offset.checked_sub(load.p_offset).filter(|own| *own < load.p_filesz)?;
            load.p_vaddr.checked_add(distance)
        })
    }

    fn code(&self) -> Result<Vec<(u64, u64)>> {
        Ok(self.code_ranges()?.into_iter().map(|own| (own.start, own.end - own.start)).collect())
    }
}

/// Whether each byte stands beside a neighbour in `pairs`. The last may be stored alone, and `lib`
/// may end a block.
fn is_pieced(name: &[u8], pairs: &HashSet<&[u8]>) -> bool {
    let has = |at: usize| name.get(at..at + 2).is_some_and(|pair| pairs.contains(pair));
    let first = if name.starts_with(b"lib") && name.len() > 8 { 3 } else { 0 };
    name.len() > 3 && (first..name.len() - 1).all(|at| has(at) || at > 0 && has(at - 1))
}
