//! Making a program or library shorter once its `.hip_fatbin` section has less in it.
//!
//! Every address outside that section stays. Its freed end is cut out of the file, which splits
//! its PT_LOAD in two around an unmapped gap. That takes one more program header.
//!
//! GNU strip and old kernels need the program headers right after the ELF header. So the notes and
//! tables that are in the way there move into the first bytes that were freed (`headroom.rs`).
//! Where they cannot, the section still shrinks, and the file keeps its length.

mod headroom;

use std::ops::Range;

use goblin::elf::header::EM_X86_64;
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::reloc::{R_AARCH64_RELATIVE, R_X86_64_RELATIVE};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_NOBITS, SHT_RELA};
use goblin::elf::{ProgramHeader, SectionHeader};

use super::bundle::SECTION;
use super::error::{Result, corrupt};
use super::image::{HEADER_SIZE, Image, PAGE, number};
use super::strip::{encode_section, encode_segment, extent, is_loaded};
use headroom::{Headroom, file_bytes, overlap};

/// Has one wrapper for each translation unit: a magic number, a version and its bundle's address.
const WRAPPERS: &str = ".hipFatBinSegment";
const WRAPPER_MAGIC: u64 = 0x4849_5046;
/// The size of a wrapper, of a relocation and of a symbol.
const RECORD: u64 = 24;
/// A multiple of `RECORD`.
const CHUNK: u64 = 768 << 10;

pub struct FatBinary<'a> {
    image: &'a Image,
    section: &'a SectionHeader,
    load: &'a ProgramHeader,
    pointers: Vec<Pointer>,
    /// Offsets in the section that a symbol names, or a relocation outside the wrappers.
    pinned: Vec<u64>,
}

/// A wrapper's pointer to its bundle.
struct Pointer {
    /// The address of the pointer itself.
    slot: u64,
    /// The bundle's address. Zero if ld.so looks it up by a symbol.
    value: u64,
    /// Where the file stores that value: in the slot, in a relocation, or in both.
    fields: Vec<u64>,
}

/// How to finish a copy that has been written up to the end of its last bundle.
pub struct Ending {
    /// The rest of the original, and its offset in the copy.
    pub rest: (Range<u64>, u64),
    /// Bytes to write over the copy, each at its offset.
    pub patches: Vec<(u64, Vec<u8>)>,
    /// What has changed in the original to make room for the program headers.
    rearranged: Vec<Range<u64>>,
}

impl<'a> FatBinary<'a> {
    /// Fails with the reason if the file cannot be rewritten safely.
    pub fn of(image: &'a Image) -> Result<Self> {
        let section = image.section(SECTION).filter(|section| section.sh_type != SHT_NOBITS);
        let Some(section) = section.filter(|_| image.is_loadable() && image.context.is_big())
        else {
            return corrupt(
                "its GPU code is not in the .hip_fatbin of a program or shared library",
            );
        };
        if image.has_appended_data()? {
            return corrupt("it has data appended, which may be found by its offset");
        }
        let bytes = extent(section);
        let mut loads = image.segments.iter().filter(|own| overlap(&file_bytes(own), &bytes));
        let is_sole_holder = |load: &&ProgramHeader| {
            let tail = file_bytes(load).end.checked_sub(bytes.end);
            load.p_type == PT_LOAD
                && load.p_offset <= bytes.start
                && load.p_vaddr.checked_add(load.p_memsz).is_some()
                && load.p_vaddr + (bytes.start - load.p_offset) == section.sh_addr
                && tail.is_some_and(|tail| tail > 0 || load.p_filesz == load.p_memsz)
        };
        let (first, other) = (loads.next(), loads.next());
        let tables = [0..HEADER_SIZE, image.segment_table(), image.section_table()];
        let parts = image.sections.iter().map(extent).chain(tables);
        let is_alone = other.is_none() && parts.filter(|part| overlap(part, &bytes)).count() == 1;
        let Some(load) = first.filter(|load| is_alone && is_sole_holder(load)) else {
            return corrupt("its .hip_fatbin does not lie by itself in one PT_LOAD");
        };
        let mut this = Self { image, section, load, pointers: Vec::new(), pinned: Vec::new() };
        this.read_references()?;
        Ok(this)
    }

    pub fn bytes(&self) -> Range<u64> {
        extent(self.section)
    }

    /// What the start of each bundle is a multiple of.
    pub fn alignment(&self) -> u64 {
        self.section.sh_addralign.clamp(8, PAGE)
    }

    /// The file offset of an address in the section.
    fn offset_of(&self, address: u64) -> Option<u64> {
        let distance = address.checked_sub(self.section.sh_addr)?;
        (distance < self.section.sh_size).then(|| self.section.sh_offset + distance)
    }

    /// Hands `each` every record of a section, with its file offset.
    fn records(&self, section: &SectionHeader, mut each: impl FnMut(u64, &[u8])) -> Result<()> {
        let bytes = extent(section);
        for start in bytes.clone().step_by(CHUNK as usize) {
            let chunk = self.image.read("a table", start, CHUNK.min(bytes.end - start))?;
            let offsets = (start..).step_by(RECORD as usize);
            offsets.zip(chunk.chunks_exact(RECORD as usize)).for_each(|(at, own)| each(at, own));
        }
        Ok(())
    }

    fn read_references(&mut self) -> Result<()> {
        let (image, mut pointers, mut pinned) = (self.image, Vec::new(), Vec::new());
        if let Some(wrappers) = image.section(WRAPPERS) {
            self.records(wrappers, |at, wrapper| {
                if number(wrapper, 0, 4) == WRAPPER_MAGIC {
                    let slot = wrappers.sh_addr.saturating_add(at - wrappers.sh_offset + 8);
                    let value = number(wrapper, 8, 8);
                    pointers.push(Pointer { slot, value, fields: vec![at + 8] });
                }
            })?;
        }
        let is_x86 = image.header.e_machine == EM_X86_64;
        let relative = u64::from(if is_x86 { R_X86_64_RELATIVE } else { R_AARCH64_RELATIVE });
        let tables = image.sections.iter().filter(|section| is_loaded(section));
        let tables: Vec<_> =
            tables.filter(|own| matches!(own.sh_type, SHT_RELA | SHT_DYNSYM)).collect();
        if tables.len() > 16 {
            return corrupt("it has more than 16 tables of relocations and symbols");
        }
        for table in tables {
            self.records(table, |at, record| {
                if table.sh_type == SHT_DYNSYM {
                    let section = image.sections.get(number(record, 6, 2) as usize);
                    let offset = self.offset_of(number(record, 8, 8));
                    pinned.extend(offset.filter(|_| section == Some(self.section)));
                    return;
                }
                let (slot, is_relative) = (number(record, 0, 8), number(record, 8, 4) == relative);
                let value = if is_relative { number(record, 16, 8) } else { 0 };
                match pointers.binary_search_by_key(&slot, |pointer| pointer.slot) {
                    Ok(index) => {
                        let pointer = &mut pointers[index];
                        pointer.fields.retain(|_| pointer.value == value);
                        pointer.fields.push(at + 16);
                        pointer.value = value;
                    }
                    Err(_) => {
                        pinned.extend([value, slot].into_iter().filter_map(|a| self.offset_of(a)))
                    }
                }
            })?;
        }
        pointers.retain(|pointer| self.offset_of(pointer.value).is_some());
        (self.pointers, self.pinned) = (pointers, pinned);
        Ok(())
    }

    /// The file offset that each wrapper points at, in the order of the wrappers.
    pub fn wrapped(&self) -> Vec<u64> {
        self.pointers.iter().filter_map(|pointer| self.offset_of(pointer.value)).collect()
    }

    /// Of the bundles at these offsets, in ascending order, which may move: those that are reached
    /// through wrappers alone.
    pub fn movable(&self, starts: &[u64]) -> Result<Vec<bool>> {
        let mut movable = vec![false; starts.len()];
        let wrapped = self.wrapped().into_iter().map(|offset| (offset, true));
        for (offset, may_move) in wrapped.chain(self.pinned.iter().map(|offset| (*offset, false))) {
            match starts.binary_search(&offset) {
                Ok(index) => movable[index] = may_move,
                Err(_) => return corrupt("its host code points into the middle of a bundle"),
            }
        }
        Ok(movable)
    }

    /// `moved` gives each bundle's new offset, and `end` is where the last one now ends.
    pub fn ending(&self, moved: impl Fn(u64) -> u64, end: u64) -> Result<Ending> {
        let (image, old_end) = (self.image, self.bytes().end);
        let count = image.segments.len() + usize::from(file_bytes(self.load).end > old_end);
        // What follows must keep its offset within a page of its own alignment.
        let later = image.segments_of(PT_LOAD).filter(|load| file_bytes(load).end > old_end);
        let step = later.map(|load| load.p_align).fold(PAGE, u64::max);
        let cut_for = |room: &Headroom<'_>| old_end.saturating_sub(room.end()) / step * step;
        let room = Headroom::find(image, count, self.load, end).filter(|room| cut_for(room) > 0);
        let cut = room.as_ref().map_or(0, cut_for);
        let shifted = |offset: u64| if offset >= old_end { offset - cut } else { offset };

        let (mut patches, mut rearranged) = (Vec::new(), Vec::new());
        for (pointer, old) in self.pointers.iter().zip(self.wrapped()) {
            let address = (pointer.value - (old - moved(old))).to_le_bytes();
            patches.extend(pointer.fields.iter().map(|field| (shifted(*field), address.to_vec())));
        }
        if let Some(room) = &room {
            for (at, bytes) in room.patches()? {
                rearranged.push(at..at + bytes.len() as u64);
                patches.push((shifted(at), bytes));
            }
            let segments = self.segments(room, shifted);
            rearranged.push(room.table());
            patches.extend([
                (32, HEADER_SIZE.to_le_bytes().to_vec()),
                (40, shifted(image.header.e_shoff).to_le_bytes().to_vec()),
                (56, (count as u16).to_le_bytes().to_vec()),
                (HEADER_SIZE, segments.iter().flat_map(encode_segment).collect()),
            ]);
        }
        // LLVM's tools take the whole section for its bundle, so it ends where that does.
        let section = |own: &SectionHeader| {
            let moved = room.as_ref().and_then(|room| room.moved_section(own));
            moved.unwrap_or_else(|| SectionHeader {
                sh_offset: shifted(own.sh_offset),
                sh_size: if own == self.section { end - own.sh_offset } else { own.sh_size },
                ..own.clone()
            })
        };
        let sections = image.sections.iter().flat_map(|own| encode_section(&section(own)));
        patches.push((shifted(image.header.e_shoff), sections.collect()));
        Ok(Ending { rest: (old_end..image.length, old_end - cut), patches, rearranged })
    }

    fn segments(&self, room: &Headroom<'_>, shifted: impl Fn(u64) -> u64) -> Vec<ProgramHeader> {
        let (load, old_end) = (self.load, self.bytes().end);
        let part = |bytes: Range<u64>, p_memsz: u64| ProgramHeader {
            p_offset: shifted(bytes.start),
            p_vaddr: load.p_vaddr + (bytes.start - load.p_offset),
            p_paddr: load.p_vaddr + (bytes.start - load.p_offset),
            p_filesz: bytes.end - bytes.start,
            p_memsz,
            ..load.clone()
        };
        let mut segments = Vec::new();
        for own in &self.image.segments {
            if own == load {
                segments.push(part(load.p_offset..room.end(), room.end() - load.p_offset));
                let (tail, before) = (old_end..file_bytes(load).end, old_end - load.p_offset);
                segments.extend((!tail.is_empty()).then(|| part(tail, load.p_memsz - before)));
            } else {
                let in_place = || ProgramHeader { p_offset: shifted(own.p_offset), ..own.clone() };
                segments.push(room.moved_segment(own).unwrap_or_else(in_place));
            }
        }
        segments
    }

    /// Fails unless `copy` has the same bytes at the same addresses, outside the bundles, the
    /// pointers to them and the headers; and the same sections that are not loaded.
    pub fn compare_host(&self, copy: &FatBinary<'_>, ending: &Ending) -> Result<()> {
        let (old, new) = (self.image, copy.image);
        let fields = self.pointers.iter().flat_map(|pointer| &pointer.fields).map(|at| *at..at + 8);
        let mut changed: Vec<Range<u64>> = fields
            .chain([0..HEADER_SIZE, old.segment_table(), old.section_table(), self.bytes()])
            .chain(ending.rearranged.iter().cloned())
            .collect();
        changed.sort_by_key(|bytes| bytes.start);
        for load in old.segments_of(PT_LOAD) {
            let Range { mut start, end } = file_bytes(load);
            for skipped in changed.iter().chain([&(end..end)]) {
                let stop = skipped.start.min(end);
                if start < stop {
                    let (address, size) =
                        (load.p_vaddr.wrapping_add(start - load.p_offset), stop - start);
                    let maps_it = |own: &&ProgramHeader| {
                        let into = address.checked_sub(own.p_vaddr);
                        own.p_flags == load.p_flags
                            && into.is_some_and(|into| into.saturating_add(size) <= own.p_filesz)
                    };
                    let Some(own) = new.segments_of(PT_LOAD).find(maps_it) else {
                        return corrupt(format!("its copy maps nothing at {address:#x}"));
                    };
                    same(old, start..stop, new, own.p_offset + (address - own.p_vaddr))?;
                }
                start = start.max(skipped.end);
            }
        }
        let mut unloaded =
            old.sections.iter().zip(&new.sections).filter(|(own, _)| !is_loaded(own));
        unloaded.try_for_each(|(own, copied)| same(old, extent(own), new, copied.sh_offset))
    }
}

fn same(old: &Image, bytes: Range<u64>, new: &Image, new_start: u64) -> Result<()> {
    for at in bytes.clone().step_by(CHUNK as usize) {
        let (size, new_at) = (CHUNK.min(bytes.end - at), new_start + (at - bytes.start));
        if old.read("its contents", at, size)? != new.read("its copy", new_at, size)? {
            return corrupt(format!("its copy differs near offset {at}"));
        }
    }
    Ok(())
}
