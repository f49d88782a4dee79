//! Making what was built in one place work in another.
//!
//! A build writes its folder, the source and the tree into commands, scripts, links, RUNPATHs and the
//! names of needed libraries, and all of those are rewritten. A path that was compiled into a program is not.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::model::elf::{Image, SearchList, Soname, edit};
use crate::sys::walk::FileType;
use crate::sys::{Error, Result, files, paths, process};

const TEXT_LIMIT: u64 = 16 * files::MEGABYTE;
/// Starts an entry of a RUNPATH that only keeps room for longer ones.
const ROOM: &str = "/nonexistent/room";

pub fn room_flag() -> OsString {
    format!("-Wl,-rpath,{ROOM}/{}", "_".repeat(200)).into()
}

/// Old folders with their new places, the longest first.
#[derive(Default)]
pub struct Moves(Vec<(PathBuf, PathBuf)>);

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+".contains(byte) || !byte.is_ascii()
}

/// Whether a path starts after `before`: at the start of a word, or after an option such as `-I`.
fn is_start(before: &[u8]) -> bool {
    let length = before.iter().rev().take_while(|byte| is_in_name(byte) || **byte == b'/').count();
    let word = &before[before.len() - length..];
    word.iter().all(|byte| *byte == b'/') || (word[0] == b'-' && !word.contains(&b'/'))
}

impl Moves {
    pub fn new(mut pairs: Vec<(PathBuf, PathBuf)>) -> Self {
        pairs.retain(|(old, _)| old.parent().is_some());
        pairs.sort_by_key(|(old, _)| std::cmp::Reverse(old.as_os_str().len()));
        Self(pairs)
    }

    fn in_bytes(&self, text: &[u8]) -> Vec<u8> {
        self.in_text(text, |_| false)
    }

    /// A folder that `is_unmistakable` moves whatever stands before and after it.
    pub fn in_text(&self, text: &[u8], is_unmistakable: impl Fn(&Path) -> bool) -> Vec<u8> {
        let (mut moved, mut copied) = (Vec::new(), 0);
        for at in memchr::memchr_iter(b'/', text) {
            let is_here = |(old, _): &&(PathBuf, PathBuf)| {
                let rest = text[at..].strip_prefix(paths::bytes(old));
                rest.is_some_and(|rest| {
                    is_unmistakable(old)
                        || (!rest.first().is_some_and(is_in_name) && is_start(&text[..at]))
                })
            };
            if let Some((old, new)) = self.0.iter().find(is_here).filter(|_| at >= copied) {
                moved.extend(&text[copied..at]);
                moved.extend(paths::bytes(new));
                copied = at + paths::bytes(old).len();
            }
        }
        moved.extend(&text[copied..]);
        moved
    }

    pub fn apply(&self, word: &mut OsString) {
        *word = OsString::from_vec(self.in_bytes(word.as_bytes()));
    }

    pub fn of(&self, path: &Path) -> PathBuf {
        OsString::from_vec(self.in_bytes(paths::bytes(path))).into()
    }
}

/// Copies `entries` of the folder `from`. Files keep their times, which Make goes by.
pub fn copy(from: &Path, to: &Path, entries: &[(PathBuf, FileType)], moves: &Moves) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for (path, kind) in entries {
        process::check_interrupt()?;
        let (old, new) = (from.join(path), to.join(path));
        match kind {
            FileType::Folder => fs_err::create_dir_all(new)?,
            FileType::File => copy_file(&old, &new, moves)?,
            FileType::Link => {
                let mut target = fs_err::read_link(&old)?;
                if paths::confine(&paths::parent(path).join(&target)).is_none() {
                    target = paths::parent(&old).join(target);
                }
                moves.apply(target.as_mut_os_string());
                fs_err::os::unix::fs::symlink(target, new)?;
            }
            FileType::Special => {}
        }
    }
    Ok(())
}

fn copy_file(old: &Path, new: &Path, moves: &Moves) -> Result<()> {
    let metadata = fs_err::metadata(old)?;
    let mode = metadata.permissions().mode() & 0o777 | 0o600;
    let may_change = !moves.0.is_empty() && metadata.len() <= TEXT_LIMIT;
    match may_change.then(|| files::read(old, TEXT_LIMIT)).transpose()? {
        Some(text) if !text.contains(&0) => files::write(new, &moves.in_bytes(&text), mode)?,
        _ => files::copy(old, new, mode)?,
    }
    fs_err::File::open(new)?.file().set_modified(metadata.modified()?).map_err(files::naming(new))
}

/// Makes a program or library below `top` find all that `moves` puts there from its own place.
pub fn use_origin(top: &Path, file: &Path, moves: &Moves) -> Result<()> {
    // Anything else is no file that ld.so would load.
    let Ok(elf) = Image::open(file).and_then(|image| image.describe()) else { return Ok(()) };
    let from_origin = |folder: &Path| {
        let moved = moves.of(&files::real_path(folder).ok().filter(|_| folder.is_absolute())?);
        let way = moved.starts_with(top).then(|| paths::relative(paths::parent(file), &moved))?;
        Some(Path::new("$ORIGIN").join(way).components().collect::<PathBuf>())
    };
    let time = fs_err::metadata(file)?.modified()?;
    let named = |error| files::naming(file)(Error::of(error));
    let no_room = |what: &str| {
        let error = Error::new(format!("{what} has no room to be made relative"));
        Err(files::naming(file)(
            error.help("give the tree, the build and the --output longer paths"),
        ))
    };
    let old = elf.search_list().cloned().unwrap_or_default();
    let entries = old.entries().filter(|entry| !entry.starts_with(ROOM));
    let mut entries: Vec<PathBuf> =
        entries.map(|entry| from_origin(entry).unwrap_or_else(|| entry.into())).collect();

    // A library with no SONAME is needed by the path that the linker was given.
    for need in elf.needs.iter().map(|need| &need.name) {
        let Some(folder) = from_origin(paths::parent(need.as_path())) else { continue };
        let bare = Soname::of_file(need.as_path());
        let whole = Soname::new(folder.join(bare.as_path()));
        // ld.so does not expand `$ORIGIN` when it looks for the library of a symbol version.
        let has_versions = elf.version_needs.iter().any(|version| version.library == *need);
        if has_versions || !edit::rename_need(file, need, &whole).map_err(named)? {
            if !edit::rename_need(file, need, &bare).map_err(named)? {
                return no_room(&format!("its need of {need}"));
            }
            if !entries.contains(&folder) {
                entries.insert(0, folder);
            }
        }
    }
    let new = SearchList(paths::join_list(entries));
    if new != old && !edit::set_search_list(file, &new, elf.uses_rpath()).map_err(named)? {
        return no_room("its RUNPATH");
    }
    fs_err::File::open(file)?.file().set_modified(time).map_err(files::naming(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move_and_the_longest_wins() {
        let moves = Moves::new(vec![("/s".into(), "/A".into()), ("/s/out".into(), "/B/s".into())]);
        let text = "/s /s/x -I/s/out/y A=/s:/s/outer file:///s /src /x/s a/s \"/s\"";
        let moved = "/A /A/x -I/B/s/y A=/A:/A/outer file:///A /src /x/s a/s \"/A\"";
        assert_eq!(moves.in_bytes(text.as_bytes()), moved.as_bytes());
    }
}
