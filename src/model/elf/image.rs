//! An open ELF file: its headers, checked, and bounded reads of the rest.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use goblin::container::Ctx;
use goblin::elf::header::{ET_DYN, ET_EXEC};
use goblin::elf::program_header::{PT_LOAD, PT_PHDR};
use goblin::elf::section_header::{SHF_EXECINSTR, SHT_DYNAMIC, SHT_NOBITS};
use goblin::elf::{Header, ProgramHeader, SectionHeader};

use super::error::{Result, corrupt};
use crate::sys::files::{self, MEGABYTE};

pub const MAGIC: &[u8] = b"\x7fELF";
/// The largest table read into memory; libLLVM's largest is about 4 MiB.
const TABLE_LIMIT: u64 = 128 * MEGABYTE;
pub(super) const PAGE: u64 = 4096;
/// The sizes in a 64-bit file of the ELF header or a section header, and of a program header.
pub(super) const HEADER_SIZE: u64 = 64;
pub(super) const SEGMENT_SIZE: u64 = 56;
/// One read of this much has the program headers, the interpreter and the notes of most files.
pub const HEAD_SIZE: usize = 1000;

pub struct Image {
    pub(super) file: File,
    /// Where it starts in the file: zero, except for a member of a static archive.
    pub(super) start: u64,
    pub(super) length: u64,
    head: Vec<u8>,
    pub(super) context: Ctx,
    pub(super) header: Header,
    pub(super) segments: Vec<ProgramHeader>,
    pub(super) sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
    pub(super) damage: Option<String>,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, metadata) = files::open(path)?;
        Self::within(file, 0..metadata.len())
    }

    pub fn within(file: File, bytes: Range<u64>) -> Result<Self> {
        let (start, length) = (bytes.start, bytes.end - bytes.start);
        let mut head = vec![0; HEAD_SIZE];
        let count = file.read_at(&mut head[..length.min(HEAD_SIZE as u64) as usize], start)?;
        head.truncate(count);
        Self::with_head(file, bytes, head)
    }

    /// `head` is the first [`HEAD_SIZE`] of those bytes, or all of them.
    pub fn with_head(file: File, bytes: Range<u64>, head: Vec<u8>) -> Result<Self> {
        let (start, length, count) = (bytes.start, bytes.end - bytes.start, head.len());
        if !head.starts_with(MAGIC) {
            return corrupt("not an ELF file");
        }
        if count < if head.get(4) == Some(&1) { 52 } else { 64 } {
            return corrupt(format!("the file ends after {count} bytes, inside its ELF header"));
        }
        let header = goblin::elf::Elf::parse_header(&head)?;
        let context = Ctx::new(header.container()?, header.endianness()?);
        let mut image = Self {
            file,
            head,
            start,
            length,
            context,
            header,
            segments: Vec::new(),
            sections: Vec::new(),
            section_names: Vec::new(),
            damage: None,
        };
        image.segments = image.read_segments()?;
        image.damage = image.read_sections().err().map(|error| error.to_string());
        Ok(image)
    }

    fn read_segments(&self) -> Result<Vec<ProgramHeader>> {
        let (count, size) = (usize::from(self.header.e_phnum), ProgramHeader::size(self.context));
        if count == 0 {
            return Ok(Vec::new());
        }
        if usize::from(self.header.e_phentsize) != size {
            return corrupt(format!("e_phentsize is {}, not {size}", self.header.e_phentsize));
        }
        let table = self.read("the program headers", self.header.e_phoff, (count * size) as u64)?;
        Ok(ProgramHeader::parse(&table, 0, count, self.context)?)
    }

    fn read_sections(&mut self) -> Result<()> {
        let (count, size) = (usize::from(self.header.e_shnum), SectionHeader::size(self.context));
        if count == 0 || self.header.e_shoff == 0 {
            return Ok(());
        }
        let table = self.read("the section headers", self.header.e_shoff, (count * size) as u64)?;
        self.sections = SectionHeader::parse_from(&table, 0, count, self.context)?;
        if let Some(names) = self.sections.get(usize::from(self.header.e_shstrndx)) {
            self.section_names = self.read("the section names", names.sh_offset, names.sh_size)?;
        }
        Ok(())
    }

    pub(super) fn check_range(&self, what: &str, offset: u64, size: u64) -> Result<()> {
        match offset.checked_add(size) {
            Some(end) if end <= self.length => Ok(()),
            _ => corrupt(format!(
                "{what} ({size} bytes at offset {offset}) would run past the end of the file \
                 ({} bytes)",
                self.length
            )),
        }
    }

    pub(super) fn read(&self, what: &str, offset: u64, size: u64) -> Result<Vec<u8>> {
        self.check_range(what, offset, size)?;
        if size > TABLE_LIMIT {
            return corrupt(format!("{what} ({size} bytes) would exceed the limit of 128 MiB"));
        }
        if let Some(bytes) = self.head.get(offset as usize..(offset + size) as usize) {
            return Ok(bytes.to_vec());
        }
        let mut bytes = vec![0; size as usize];
        match self.file.read_exact_at(&mut bytes, self.start + offset) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                corrupt("the file shrank while it was being read")
            }
            result => Ok(result.map(|()| bytes)?),
        }
    }

    /// The file offset of a virtual address.
    pub(super) fn offset_of(&self, what: &str, address: u64) -> Result<u64> {
        let holder = self.segments_of(PT_LOAD).find_map(|load| {
            let distance = address.checked_sub(load.p_vaddr)?;
            (distance < load.p_filesz).then(|| load.p_offset.saturating_add(distance))
        });
        holder.map_or_else(|| corrupt(format!("{what} at {address:#x} is in no PT_LOAD")), Ok)
    }

    pub(super) fn segments_of(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    pub(super) fn section_name(&self, section: &SectionHeader) -> &[u8] {
        let rest = self.section_names.get(section.sh_name..).unwrap_or_default();
        until_nul(&rest[..rest.len().min(256)])
    }

    pub(super) fn section(&self, name: &str) -> Option<&SectionHeader> {
        let name = name.as_bytes();
        self.sections.iter().find(|section| {
            self.section_names.get(section.sh_name..).is_some_and(|rest| rest.starts_with(name))
                && self.section_name(section) == name
        })
    }

    /// A debug file keeps the headers of the original, and none of its code.
    pub(super) fn is_loadable(&self) -> bool {
        let is_hollow = |section: &SectionHeader| {
            section.sh_type == SHT_NOBITS
                && (section.sh_flags & u64::from(SHF_EXECINSTR) != 0
                    || self.section_name(section) == b".dynamic")
        };
        let is_debug_file = self.sections.iter().any(is_hollow)
            && !self.sections.iter().any(|section| section.sh_type == SHT_DYNAMIC);
        matches!(self.header.e_type, ET_DYN | ET_EXEC) && !is_debug_file
    }

    /// The checks that ld.so makes before it maps a file, and the truncation that it crashes on.
    pub(super) fn check_loadable(&self) -> Result<()> {
        let (order, abi) = (self.header.e_ident[5], self.header.e_ident[7]);
        if order != 1 || !matches!(abi, 0 | 3) {
            return corrupt(format!("byte order {order} with OS ABI {abi} is not for this system"));
        }
        if self.header.e_ident[6] != 1 || self.header.e_version != 1 {
            return corrupt("the ELF version is not 1");
        }
        let mut previous = None;
        for load in self.segments_of(PT_LOAD) {
            let (address, offset) = (load.p_vaddr, load.p_offset);
            if load.p_filesz > 0 {
                self.check_range("a PT_LOAD", offset, load.p_filesz)?;
            }
            if address % PAGE != offset % PAGE {
                return corrupt(format!(
                    "a PT_LOAD has address {address:#x} and offset {offset:#x}, which differ \
                     within a page"
                ));
            }
            if load.p_filesz > load.p_memsz {
                let (file, memory) = (load.p_filesz, load.p_memsz);
                return corrupt(format!(
                    "a PT_LOAD has {file} bytes on disk for {memory} in memory"
                ));
            }
            if previous.replace(address).is_some_and(|earlier| earlier > address) {
                return corrupt(format!("the PT_LOAD at {address:#x} is out of address order"));
            }
        }
        previous.map_or_else(|| corrupt("it has no PT_LOAD segment"), |_| Ok(()))
    }

    pub(super) fn stray_program_headers(&self) -> Option<String> {
        let table = self.segments_of(PT_PHDR).next()?;
        let (start, size) = (table.p_vaddr, table.p_memsz);
        let is_mapped = self.segments_of(PT_LOAD).any(|load| {
            start >= load.p_vaddr && (start - load.p_vaddr).saturating_add(size) <= load.p_memsz
        });
        (!is_mapped)
            .then(|| format!("PT_PHDR ({size} bytes at {start:#x}) is outside every PT_LOAD"))
    }
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// A little-endian number of `size` bytes; zero where `bytes` is too short.
pub fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    let field = bytes.get(at..at.saturating_add(size)).unwrap_or_default();
    field.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}
