//! Splitting a program or library into what runs and what debuggers read.
//!
//! Both halves are described as pieces of the original, so nothing is copied to disk. A removed
//! section leaves an inactive header behind: no index changes, so no symbol table is rewritten,
//! and all that is loaded stays byte for byte, fat binaries and patchelf's additions included.

use std::ops::Range;

use goblin::elf::program_header::PT_NOTE;
use goblin::elf::section_header::*;
use goblin::elf::{ProgramHeader, SectionHeader};

use super::error::{Result, corrupt};
use super::image::{HEADER_SIZE, Image, SEGMENT_SIZE};

const DEBUG_PREFIXES: [&str; 5] = [".debug_", ".zdebug_", ".gnu.debuglto_", ".gdb_index", ".stab"];
const DEBUG_LINK: &str = ".gnu_debuglink";
/// Zeros after the last table are padding up to this size; anything else there is a payload.
const PADDING_LIMIT: u64 = 64 << 10;

/// A part of a file that is made from another.
#[derive(Clone, Debug)]
pub enum Piece {
    Original(Range<u64>),
    New(Vec<u8>),
    Zeros(u64),
}

impl Piece {
    pub fn size(&self) -> u64 {
        match self {
            Self::Original(range) => range.end - range.start,
            Self::New(bytes) => bytes.len() as u64,
            Self::Zeros(count) => *count,
        }
    }
}

/// The name and CRC-32 by which debuggers find the debug file of a file with no build ID.
pub struct DebugLink<'a> {
    pub name: &'a [u8],
    pub checksum: u32,
}

pub struct Split<'a> {
    image: &'a Image,
    /// One for each section.
    is_removed: Vec<bool>,
}

/// Bytes that stay together, and the alignment that their place must keep.
struct Span {
    bytes: Range<u64>,
    alignment: u64,
    new_start: u64,
}

pub(super) fn is_loaded(section: &SectionHeader) -> bool {
    section.sh_flags & u64::from(SHF_ALLOC) != 0
}

pub(super) fn extent(section: &SectionHeader) -> Range<u64> {
    let is_hollow = matches!(section.sh_type, SHT_NULL | SHT_NOBITS);
    if is_hollow { 0..0 } else { section.sh_offset..section.sh_offset + section.sh_size }
}

impl Image {
    pub(super) fn segment_table(&self) -> Range<u64> {
        let start = self.header.e_phoff;
        start..start + self.segments.len() as u64 * SEGMENT_SIZE
    }

    pub(super) fn section_table(&self) -> Range<u64> {
        let start = self.header.e_shoff;
        start..start + self.sections.len() as u64 * HEADER_SIZE
    }

    /// Self-extracting programs find their data by its distance from an end of the file.
    pub fn has_appended_data(&self) -> Result<bool> {
        self.check_loadable()?;
        if self.header.e_phoff < HEADER_SIZE {
            return corrupt("its program headers overlap its ELF header");
        }
        // The offset of an empty table means nothing.
        let tables = [self.section_table(), self.segment_table()].into_iter();
        let tables = tables.filter(|table| !table.is_empty());
        let mut end = HEADER_SIZE;
        let sections = self.sections.iter().filter(|s| !matches!(s.sh_type, SHT_NULL | SHT_NOBITS));
        let segments = self.segments.iter().filter(|segment| segment.p_filesz > 0);
        for (offset, size) in (sections.map(|section| (section.sh_offset, section.sh_size)))
            .chain(segments.map(|segment| (segment.p_offset, segment.p_filesz)))
            .chain(tables.map(|table| (table.start, table.end - table.start)))
        {
            self.check_range("a section or segment", offset, size)?;
            end = end.max(offset + size);
        }
        let rest = self.length - end;
        Ok(rest > PADDING_LIMIT || self.read("the end", end, rest)?.iter().any(|byte| *byte != 0))
    }
}

impl<'a> Split<'a> {
    /// `None` if there is nothing to remove, or if the file has appended data.
    pub fn of(image: &'a Image, symbols_too: bool) -> Result<Option<Self>> {
        let (sections, names) = (&image.sections, usize::from(image.header.e_shstrndx));
        let is_ordinary = image.context.is_big() && image.context.is_little_endian();
        if !is_ordinary || !image.is_loadable() || !(1..sections.len()).contains(&names) {
            return Ok(None);
        }
        let mut is_removed = vec![false; sections.len()];
        for (index, section) in sections.iter().enumerate().filter(|(_, own)| !is_loaded(own)) {
            let name = image.section_name(section);
            is_removed[index] |= DEBUG_PREFIXES.iter().any(|own| name.starts_with(own.as_bytes()));
            if symbols_too && section.sh_type == SHT_SYMTAB {
                is_removed[index] = true;
                let strings = section.sh_link as usize;
                if sections.get(strings).is_some_and(|own| own.sh_type == SHT_STRTAB) {
                    is_removed[strings] |= !is_loaded(&sections[strings]);
                }
            }
        }
        let direct = is_removed.clone();
        let is_gone = |index: u32| direct.get(index as usize) == Some(&true);
        for (index, section) in sections.iter().enumerate().filter(|(_, own)| !is_loaded(own)) {
            let relocates = matches!(section.sh_type, SHT_REL | SHT_RELA);
            is_removed[index] |= is_gone(section.sh_link) || relocates && is_gone(section.sh_info);
        }
        // The table of section names is written anew, so nothing else may keep strings in it.
        let shares_names = sections.iter().any(|section| section.sh_link as usize == names);
        let this = Self { image, is_removed };
        let can_split =
            this.is_removed.contains(&true) && !shares_names && !image.has_appended_data()?;
        Ok(can_split.then_some(this))
    }

    /// Whether the file already names a debug file, which an earlier strip made.
    pub fn has_debug_link(&self) -> bool {
        self.image.section(DEBUG_LINK).is_some()
    }

    /// What stays, in order, each part as far forward as its alignment allows.
    fn spans(&self) -> Vec<Span> {
        let image = self.image;
        let names = usize::from(image.header.e_shstrndx);
        let mut first_gap = image.header.e_shoff;
        let mut parts = vec![(image.segment_table(), 8)];
        for (index, section) in image.sections.iter().enumerate() {
            match extent(section) {
                bytes if bytes.is_empty() => {}
                bytes if self.is_removed[index] || index == names => {
                    first_gap = first_gap.min(bytes.start);
                }
                bytes => parts.push((bytes, section.sh_addralign)),
            }
        }
        parts.push((0..first_gap.max(HEADER_SIZE), 1));
        for segment in image.segments.iter().filter(|segment| segment.p_filesz > 0) {
            parts.push((segment.p_offset..segment.p_offset + segment.p_filesz, segment.p_align));
        }
        parts.sort_by_key(|(bytes, _)| bytes.start);

        let mut spans: Vec<Span> = Vec::new();
        for (bytes, alignment) in parts {
            match spans.last_mut() {
                Some(last) if bytes.start <= last.bytes.end => {
                    last.bytes.end = last.bytes.end.max(bytes.end);
                    last.alignment = last.alignment.max(alignment);
                }
                _ => spans.push(Span { new_start: bytes.start, bytes, alignment }),
            }
        }
        let mut end = 0;
        for span in &mut spans {
            // Kernels before 5.18 take e_phoff for an address, so the program headers never move.
            if span.bytes.start > image.header.e_phoff {
                span.new_start = end + (span.bytes.start - end) % span.alignment.max(1);
            }
            end = span.new_start + (span.bytes.end - span.bytes.start);
        }
        spans
    }

    /// The file that runs.
    pub fn stripped(&self, link: Option<DebugLink<'_>>) -> Result<Vec<Piece>> {
        let (image, spans) = (self.image, self.spans());
        let moved = |offset: u64| {
            let span = &spans[spans.partition_point(|span| span.bytes.start <= offset) - 1];
            offset - (span.bytes.start - span.new_start)
        };
        let mut segments = image.segments.clone();
        for segment in segments.iter_mut().filter(|segment| segment.p_filesz > 0) {
            segment.p_offset = moved(segment.p_offset);
        }

        let (mut output, table) = (Output::new(), image.segment_table());
        for Span { bytes, new_start, .. } in &spans {
            let mut start = bytes.start.max(HEADER_SIZE);
            output.push(Piece::Zeros(new_start.saturating_sub(output.size)));
            if bytes.contains(&table.start) {
                output.push(Piece::Original(start..table.start));
                output.push(Piece::New(segments.iter().flat_map(encode_segment).collect()));
                start = table.end;
            }
            output.push(Piece::Original(start..bytes.end));
        }

        let (mut sections, mut names) = (image.sections.clone(), vec![0]);
        let mut add_name = |name: &[u8]| {
            names.extend(name.iter().chain(&[0]));
            names.len() - name.len() - 1
        };
        for (index, section) in sections.iter_mut().enumerate() {
            if self.is_removed[index] || section.sh_type == SHT_NULL {
                *section = SectionHeader::default();
                continue;
            }
            section.sh_name = add_name(image.section_name(section));
            section.sh_offset = moved(section.sh_offset);
            if self.is_removed.get(section.sh_link as usize) == Some(&true) {
                section.sh_link = 0;
            }
        }
        if let Some(DebugLink { name, checksum }) = link {
            let mut bytes = name.to_vec();
            bytes.resize((name.len() + 1).next_multiple_of(4), 0);
            bytes.extend(checksum.to_le_bytes());
            sections.push(SectionHeader {
                sh_name: add_name(DEBUG_LINK.as_bytes()),
                sh_type: SHT_PROGBITS,
                sh_size: bytes.len() as u64,
                sh_offset: output.place(Piece::New(bytes), 4),
                sh_addralign: 4,
                ..SectionHeader::default()
            });
        }
        let name_table = &mut sections[usize::from(image.header.e_shstrndx)];
        name_table.sh_size = names.len() as u64;
        name_table.sh_offset = output.place(Piece::New(names), 1);
        output.finish(image, table.start, &sections)
    }

    /// The file for debuggers: every header and note, and no code or data.
    pub fn debug_file(&self) -> Result<Vec<Piece>> {
        let (image, mut output) = (self.image, Output::new());
        let mut sections = image.sections.clone();
        for section in sections.iter_mut().filter(|section| section.sh_type != SHT_NULL) {
            if is_loaded(section) && section.sh_type != SHT_NOTE {
                section.sh_type = SHT_NOBITS;
            }
            let alignment = section.sh_addralign.clamp(1, 8);
            section.sh_offset = output.place(Piece::Original(extent(section)), alignment);
        }
        let mut segments = image.segments.clone();
        for segment in &mut segments {
            let holds_note = |section: &&SectionHeader| {
                (segment.p_type, section.sh_type, section.sh_addr)
                    == (PT_NOTE, SHT_NOTE, segment.p_vaddr)
            };
            match sections.iter().find(holds_note) {
                Some(note) => segment.p_offset = note.sh_offset,
                None => (segment.p_offset, segment.p_filesz) = (0, 0),
            }
        }
        let table = Piece::New(segments.iter().flat_map(encode_segment).collect());
        let table_start = output.place(table, 8);
        output.finish(image, table_start, &sections)
    }
}

/// An ELF file in the making. Its header comes last, once the tables have their places.
struct Output {
    pieces: Vec<Piece>,
    size: u64,
}

impl Output {
    fn new() -> Self {
        Self { pieces: Vec::new(), size: HEADER_SIZE }
    }

    fn push(&mut self, piece: Piece) {
        if piece.size() > 0 {
            self.size += piece.size();
            self.pieces.push(piece);
        }
    }

    /// Adds a piece at the next aligned offset, and returns that.
    fn place(&mut self, piece: Piece, alignment: u64) -> u64 {
        let start = self.size.next_multiple_of(alignment);
        self.push(Piece::Zeros(start - self.size));
        self.push(piece);
        start
    }

    fn finish(
        mut self,
        original: &Image,
        segment_table: u64,
        sections: &[SectionHeader],
    ) -> Result<Vec<Piece>> {
        let table = self.place(Piece::New(sections.iter().flat_map(encode_section).collect()), 8);
        let mut header = original.read("the ELF header", 0, HEADER_SIZE)?;
        header[32..40].copy_from_slice(&segment_table.to_le_bytes());
        header[40..48].copy_from_slice(&table.to_le_bytes());
        header[60..62].copy_from_slice(&(sections.len() as u16).to_le_bytes());
        self.pieces.insert(0, Piece::New(header));
        Ok(self.pieces)
    }
}

/// Two 32-bit fields, as they lie in a little-endian 64-bit word.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

pub(super) fn encode_segment(own: &ProgramHeader) -> Vec<u8> {
    let kind = pair(own.p_type, own.p_flags);
    [kind, own.p_offset, own.p_vaddr, own.p_paddr, own.p_filesz, own.p_memsz, own.p_align]
        .map(u64::to_le_bytes)
        .concat()
}

pub(super) fn encode_section(own: &SectionHeader) -> Vec<u8> {
    let (kind, links) = (pair(own.sh_name as u32, own.sh_type), pair(own.sh_link, own.sh_info));
    let (alignment, entry_size) = (own.sh_addralign, own.sh_entsize);
    [kind, own.sh_flags, own.sh_addr, own.sh_offset, own.sh_size, links, alignment, entry_size]
        .map(u64::to_le_bytes)
        .concat()
}
