//! Searching a file's string constants.

use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::SHT_PROGBITS;
use memchr::memmem::Finder;

use super::image::until_nul;
use super::{Image, Result};

const CHUNK: u64 = 128 << 10;
/// The longest string that is returned, and so the overlap between chunks.
const LONGEST: u64 = 256;
const MATCH_LIMIT: usize = 64;

impl Image {
    /// Each distinct constant that holds `start`, from there to its end.
    ///
    /// Linkers merge a string into the tail of a longer one, so a match may begin anywhere.
    pub fn constants_from(&self, start: &str) -> Result<Vec<Vec<u8>>> {
        let finder = Finder::new(start);
        let mut found: Vec<Vec<u8>> = Vec::new();
        let mut unread = self.length;
        for (offset, size) in self.constant_ranges() {
            self.check_range("its constants", offset, size)?;
            // Ranges that overlap must not make us read the file many times over.
            let size = size.min(unread);
            unread -= size;
            for at in (0..size).step_by(CHUNK as usize) {
                let chunk =
                    self.read("its constants", offset + at, (CHUNK + LONGEST).min(size - at))?;
                for hit in finder.find_iter(&chunk).take_while(|hit| *hit < CHUNK as usize) {
                    let text = until_nul(&chunk[hit..chunk.len().min(hit + LONGEST as usize)]);
                    if found.len() < MATCH_LIMIT && !found.iter().any(|known| known == text) {
                        found.push(text.to_vec());
                    }
                }
            }
        }
        Ok(found)
    }

    /// Whether one of its constants contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        self.constants_from(text).is_ok_and(|found| !found.is_empty())
    }

    fn constant_ranges(&self) -> Vec<(u64, u64)> {
        if self.sections.is_empty() {
            return self.segments_of(PT_LOAD).map(|load| (load.p_offset, load.p_filesz)).collect();
        }
        let holds_constants = |name: &[u8]| name.starts_with(b".rodata") || name == b".data";
        (self.sections.iter())
            .filter(|section| section.sh_type == SHT_PROGBITS)
            .filter(|section| holds_constants(self.section_name(section)))
            .map(|section| (section.sh_offset, section.sh_size))
            .collect()
    }
}
