//! The list of the files that stage put into a bundle's folder, by which it removes only its own.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::sys::files::{self, MEGABYTE};
use crate::sys::{Result, paths};

/// Names the files of a bundle, each ended by a zero byte. No other file is ever deleted.
pub const CONTENTS: &str = ".stage-bundle";
const CONTENTS_FORMAT: &[u8] = b"format 1\0";

/// Writes an empty list.
pub fn start(folder: &Path) -> Result<()> {
    files::replace(&folder.join(CONTENTS), CONTENTS_FORMAT, 0o644)
}

/// Lists a file that is about to be written, and returns its path. `None` if the name is taken.
pub fn claim(folder: &Path, name: &Path) -> Result<Option<PathBuf>> {
    let path = folder.join(name);
    if path.symlink_metadata().is_ok() {
        return Ok(None);
    }
    let mut contents = fs_err::File::options().append(true).open(folder.join(CONTENTS))?;
    contents.write_all(&[paths::bytes(name), &[0]].concat())?;
    fs_err::create_dir_all(paths::parent(&path))?;
    Ok(Some(path))
}

/// The files that stage put into `folder`. `None` if it has no list of them.
pub fn own_files(folder: &Path) -> Result<Option<Vec<PathBuf>>> {
    let contents = files::optional(files::read(&folder.join(CONTENTS), MEGABYTE))?;
    let names = contents.as_ref().and_then(|contents| contents.strip_prefix(CONTENTS_FORMAT));
    Ok(names.map(|names| {
        let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        names.map(paths::from_bytes).filter_map(paths::confine).collect()
    }))
}

/// Removes an earlier bundle. A folder that is none is left alone, and so are files added to one.
pub fn remove(folder: &Path) -> Result<()> {
    if empty(folder)? {
        _ = std::fs::remove_dir(folder);
    }
    Ok(())
}

/// As [`remove`], but the folder stays. Returns whether it was a bundle and is now empty.
pub fn empty(folder: &Path) -> Result<bool> {
    let Some(own) = own_files(folder)? else { return Ok(false) };
    let root = fs_err::canonicalize(folder)?;
    for name in own {
        let (path, holder) = (root.join(&name), root.join(paths::parent(&name)));
        // A folder of the bundle may since have been replaced by a link to one of the user's.
        if holder.canonicalize().is_ok_and(|real| real == holder) && !path.is_dir() {
            files::remove(&path)?;
            // This stops at the first folder that is not empty.
            let mut holders = holder.ancestors().take_while(|holder| *holder != root);
            _ = holders.try_for_each(std::fs::remove_dir);
        }
    }
    if files::list(folder)?.iter().any(|entry| !entry.ends_with(CONTENTS)) {
        return start(folder).map(|()| false);
    }
    files::remove(&folder.join(CONTENTS)).map(|()| true)
}
