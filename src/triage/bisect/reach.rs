//! Guilty files that name one of the two trees by an absolute path.
//!
//! Through such a file a mix reads the tree itself. Swapping the file then swaps all that it leads
//! to, so it would be blamed for any of that.

use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::difference::Difference;
use super::files::Root;
use crate::format::listing::Content;
use crate::model::elf::Image;
use crate::sys::files::{self, MEGABYTE};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

const LONGEST_PATH: usize = 4096;

/// Fails if the guilt of `units` may be that of other files.
pub fn refuse_ways_back(difference: &Difference<'_>, units: &[usize]) -> Result<()> {
    if difference.units.len() == 1 {
        return Ok(());
    }
    let sides = [difference.bad, difference.good];
    let roots =
        Vec::from_iter(sides.iter().filter_map(|side| Some(&*side.items.values().next()?.root)));
    for path in units.iter().flat_map(|unit| &difference.units[*unit].paths) {
        let items = sides.iter().filter_map(|side| side.items.get(path));
        for item in items.filter(|item| matches!(item.entry.content, Content::File { .. })) {
            if let Some(named) = root_named_in(&item.root.path.join(path), &roots)? {
                let cause = format!(
                    "the search ends at {}, which holds the absolute path {}; a mix may read \
                     that tree through it, so the fault may be in another file",
                    show(path),
                    show(named)
                );
                return Err(Error::new(cause).help(
                    "bisect trees that work in any folder; `stage fix` makes run paths and \
                     package files relative",
                ));
            }
        }
    }
    Ok(())
}

fn root_named_in(file: &Path, roots: &[&Root]) -> Result<Option<PathBuf>> {
    // Debug information leads the program nowhere.
    let length = Image::open(file).ok().and_then(|image| image.loaded_length());
    let mut input = files::open(file)?.0.take(length.unwrap_or(u64::MAX));
    let mut window = Vec::new();
    loop {
        let count = (&mut input).take(MEGABYTE).read_to_end(&mut window);
        if count.map_err(files::naming(file))? == 0 {
            return Ok(None);
        }
        if let Some(named) = roots.iter().find_map(|root| spelling_of(root, &window)) {
            return Ok(Some(named.into()));
        }
        window.drain(..window.len().saturating_sub(LONGEST_PATH));
    }
}

/// An absolute path in `bytes` that leads to `root`, perhaps through links.
fn spelling_of<'a>(root: &Root, bytes: &'a [u8]) -> Option<&'a Path> {
    let names = [&root.path, &root.subject.given].into_iter().filter_map(|path| path.file_name());
    let ends = names.flat_map(|name| {
        memmem::find_iter(bytes, name.as_encoded_bytes()).map(|at| at + name.len())
    });
    let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-+".contains(byte);
    ends.filter(|end| !bytes.get(*end).is_some_and(goes_on)).find_map(|end| {
        let line = (end.saturating_sub(LONGEST_PATH)..end).rev();
        let starts = line.take_while(|at| !bytes[*at].is_ascii_control());
        let mut spellings =
            starts.filter(|at| bytes[*at] == b'/').map(|at| paths::from_bytes(&bytes[at..end]));
        spellings.find(|path| path.canonicalize().is_ok_and(|real| real == root.path))
    })
}
