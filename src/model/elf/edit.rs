//! Edits that leave every other byte of a file where it is. Callers work on a copy.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use goblin::elf::dynamic::*;
use goblin::elf::program_header::{PF_R, PF_W, PT_GNU_STACK, PT_LOAD, PT_NOTE, PT_NULL, PT_PHDR};

use super::dynamic::{DT_AUXILIARY, DT_FILTER, DynamicTable};
use super::error::{Result, corrupt};
use super::image::{Image, SEGMENT_SIZE, number, until_nul};
use super::names::{SearchList, Soname};
use super::summary::{Elf, Kind};
use super::symbols::Import;

const STRING_TAGS: [u64; 7] =
    [DT_NEEDED, DT_SONAME, DT_AUXILIARY, DT_FILTER, DT_AUDIT, DT_DEPAUDIT, DT_CONFIG];

fn open(path: &Path) -> Result<Image> {
    let file = File::options().read(true).write(true).open(path)?;
    let length = file.metadata()?.len();
    let image = Image::within(file, 0..length)?;
    image.check_loadable()?;
    if !image.context.is_big() {
        return corrupt("32-bit files are not edited");
    }
    Ok(image)
}

fn is_search_tag(entry: &Dyn) -> bool {
    matches!(entry.d_tag, DT_RPATH | DT_RUNPATH)
}

/// Replaces the search list where the new one fits in the old one's bytes, and returns true.
///
/// Otherwise it removes the old list and returns false. The caller then has patchelf add the new
/// one, which is safe only now: patchelf overwrites an old list even if a symbol shares its tail.
pub fn set_search_list(path: &Path, list: &SearchList, as_rpath: bool) -> Result<bool> {
    let image = open(path)?;
    let Some(table) = DynamicTable::read(&image)? else {
        return corrupt("it has no dynamic section");
    };
    let (strings_at, size) = table.strings()?;
    let strings = image.read("the string table", strings_at, size)?;
    let others = other_references(&table)?;
    let value = list.0.as_bytes();

    let mut slot = None;
    for old in table.entries.iter().filter(|entry| is_search_tag(entry)).take(2) {
        let room = private_bytes(&strings, old.d_val, &others);
        image.file.write_all_at(&vec![0; room], strings_at + old.d_val.min(size))?;
        if !value.is_empty() && value.len() < room {
            slot = Some(old.d_val);
        }
    }
    if let Some(at) = slot {
        image.file.write_all_at(value, strings_at + at)?;
    }

    let d_tag = if as_rpath { DT_RPATH } else { DT_RUNPATH };
    let mut new = slot.map(|d_val| Dyn { d_tag, d_val });
    let kept = (table.entries.iter())
        .filter_map(|entry| if is_search_tag(entry) { new.take() } else { Some(entry.clone()) });
    let mut bytes: Vec<u8> =
        kept.flat_map(|entry| [entry.d_tag, entry.d_val]).flat_map(u64::to_le_bytes).collect();
    bytes.resize(table.entries.len() * 16, 0);
    image.file.write_all_at(&bytes, table.offset)?;
    Ok(slot.is_some() || value.is_empty())
}

/// Renames a needed library where the new name fits in the old one's bytes, and returns true.
pub fn rename_need(path: &Path, old: &Soname, new: &Soname) -> Result<bool> {
    let image = open(path)?;
    let Some(table) = DynamicTable::read(&image)? else {
        return corrupt("it has no dynamic section");
    };
    let (strings_at, size) = table.strings()?;
    let strings = image.read("the string table", strings_at, size)?;
    let is_old = |at: &u64| strings.get(*at as usize..).map(until_nul) == Some(old.as_bytes());
    let (own, mut others): (Vec<u64>, Vec<u64>) =
        other_references(&table)?.into_iter().partition(is_old);
    others
        .extend(table.entries.iter().filter(|entry| is_search_tag(entry)).map(|entry| entry.d_val));
    let name = [new.as_bytes(), &[0]].concat();
    if own.iter().any(|at| private_bytes(&strings, *at, &others) < name.len()) {
        return Ok(false);
    }
    own.iter().try_for_each(|at| image.file.write_all_at(&name, strings_at + at))?;
    Ok(true)
}

/// Every offset into the string table that something other than a search list holds.
fn other_references(table: &DynamicTable<'_>) -> Result<Vec<u64>> {
    let tags = table.entries.iter().filter(|entry| STRING_TAGS.contains(&entry.d_tag));
    let mut offsets: Vec<u64> = tags.map(|entry| entry.d_val).collect();
    offsets.extend(table.raw_symbols()?.chunks(24).map(|symbol| number(symbol, 0, 4)));
    for version in table.raw_versions()? {
        offsets.extend(version.library.into_iter().chain([version.name]));
    }
    Ok(offsets)
}

/// How many bytes from `start` belong to this string alone. GNU ld shares tails.
fn private_bytes(strings: &[u8], start: u64, others: &[u64]) -> usize {
    let Some((before, rest)) = strings.split_at_checked(start as usize) else { return 0 };
    let run_start = memchr::memrchr(0, before).map_or(0, |nul| nul as u64 + 1);
    let end = start + (until_nul(rest).len() + 1).min(rest.len()) as u64;
    let first_shared = others.iter().filter(|at| (run_start..end).contains(at)).min();
    first_shared.unwrap_or(&end).saturating_sub(start) as usize
}

/// The program header to describe the stack in. A PT_NOTE can be reused: tools still find the note through its section.
fn stack_header(image: &Image) -> Option<usize> {
    let last_of = |kind| image.segments.iter().rposition(|segment| segment.p_type == kind);
    [PT_GNU_STACK, PT_NULL, PT_NOTE].into_iter().find_map(last_of)
}

pub fn can_clear_executable_stack(path: &Path) -> bool {
    Image::open(path).is_ok_and(|image| stack_header(&image).is_some())
}

pub fn clear_executable_stack(path: &Path) -> Result<()> {
    let image = open(path)?;
    let Some(index) = stack_header(&image) else {
        return corrupt("it has no program header to spare");
    };
    let mut header = [PT_GNU_STACK, PF_R | PF_W].map(u32::to_le_bytes).concat();
    if image.segments[index].p_type != PT_GNU_STACK {
        header.resize(SEGMENT_SIZE as usize - 8, 0);
        header.extend(16_u64.to_le_bytes());
    }
    Ok(image.file.write_all_at(&header, image.header.e_phoff + index as u64 * SEGMENT_SIZE)?)
}

/// Before Linux 5.18, a program's headers must be as far from its start in memory as in its file.
fn needs_new_kernel(image: &Image, elf: &Elf) -> bool {
    let (table, first) = (image.segments_of(PT_PHDR).next(), image.segments_of(PT_LOAD).next());
    elf.kind == Kind::Program
        && table.zip(first).is_some_and(|(table, first)| {
            table.p_vaddr.wrapping_sub(image.header.e_phoff)
                != first.p_vaddr.wrapping_sub(first.p_offset)
        })
}

/// Reads an edited copy back, and fails unless it links as the original does. Returns what it is.
pub fn compare(original: &Path, edited: &Path) -> Result<Elf> {
    let (old, new) = (Image::open(original)?, Image::open(edited)?);
    let (was, is) = (old.describe()?, new.describe()?);
    let alignment = |image: &Image| image.segments_of(PT_LOAD).map(|load| load.p_align).max();
    let is_aligned = new.segments_of(PT_LOAD).all(|load| {
        load.p_align < 2 || load.p_vaddr % load.p_align == load.p_offset % load.p_align
    });
    let (old_symbols, new_symbols) = (old.symbols()?, new.symbols()?);
    let names = |import: Import<'_>| import.name.to_vec();
    let same_symbols = old_symbols.imports(&was).map(names).eq(new_symbols.imports(&is).map(names))
        && Vec::from(old_symbols) == Vec::from(new_symbols);
    let differences = [
        ("needs", was.needs != is.needs),
        ("SONAME", was.soname != is.soname),
        ("versions", was.versions != is.versions || was.version_needs != is.version_needs),
        ("symbols", !same_symbols),
        ("segment alignment", !is_aligned || alignment(&new) < alignment(&old)),
        ("program headers", needs_new_kernel(&new, &is) && !needs_new_kernel(&old, &was)),
        ("headers", is.damage.is_some() && was.damage.is_none()),
    ];
    match differences.iter().find(|(_, differs)| *differs) {
        Some((what, _)) => corrupt(format!("the edit would have changed its {what}")),
        None => Ok(is),
    }
}
