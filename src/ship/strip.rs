//! Stripping what is shipped, and collecting the debug files.

use std::io;
use std::path::{Path, PathBuf};

use flate2::CrcWriter;

use super::item::{Data, Item};
use crate::model::elf::strip::{DebugLink, Split};
use crate::model::elf::{self, Image};
use crate::sys::{Error, Result, paths};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Strip {
    /// Ship every file as it is
    #[default]
    None,
    /// Remove debug information, and keep the symbol table
    Debug,
    /// Remove both
    All,
}

pub struct Stripped {
    pub data: Data,
    /// What was removed, at its path in the debug archive.
    pub debug_file: Item,
}

impl Strip {
    /// `None` for a file that stays as it is. `path` is its place in the tree.
    pub(super) fn apply(self, path: &Path, disk: &Path, data: &Data) -> Result<Option<Stripped>> {
        split(path, disk, data, self == Self::All).map_err(|error| match error {
            elf::Error::Io(error) => error,
            corrupt => {
                Error::of(corrupt).context(format_args!("cannot strip {}", paths::show(path)))
            }
        })
    }
}

fn split(
    path: &Path,
    disk: &Path,
    data: &Data,
    symbols_too: bool,
) -> Result<Option<Stripped>, elf::Error> {
    let image = Image::open(disk)?;
    let Some(split) = Split::of(&image, symbols_too)? else { return Ok(None) };
    let debug = data.with(split.debug_file()?);
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(".debug");

    let (place, link) = match image.build_id() {
        Some(id) => (PathBuf::from(format!(".build-id/{}/{}.debug", &id[..2], &id[2..])), None),
        None => {
            let mut summing = CrcWriter::new(io::sink());
            debug.write_to(&mut summing)?;
            let link = DebugLink { name: name.as_encoded_bytes(), checksum: summing.crc().sum() };
            let place = paths::parent(path).join(".debug").join(&name);
            (place, Some(link).filter(|_| !split.has_debug_link()))
        }
    };
    let mut data = data.with(split.stripped(link)?);
    // Each name of a file with no build ID gets a debug link of its own, and so its own bytes.
    data.shared = data.shared.filter(|_| image.build_id().is_some());
    Ok(Some(Stripped { data, debug_file: Item::file(place, debug) }))
}
