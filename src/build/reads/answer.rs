//! What this host answers to each question of a build.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::format::digest::Digest;
use crate::format::listing::Mode;
use crate::model::toolchain::Toolchain;
use crate::store::{Describe, Hashes, Question};
use crate::sys::paths::{self, show};
use crate::sys::{Result, files};

pub(super) const ABSENT: &str = "-";
/// Python makes these as it runs, so they differ between two machines of one image.
pub(super) const PYTHON_CACHE: &str = "__pycache__";

/// `describe` answers for the sources.
pub fn answer(
    question: &Question,
    hashes: &Hashes,
    toolchain: &Toolchain,
    describe: impl FnOnce(&Describe) -> String,
) -> String {
    match question {
        Question::Look(place) => inspect(place, |_| Ok(String::new())),
        Question::Read(place) => inspect(place, |found| contents(place, found, hashes)),
        Question::OnPath(sought) => search(&toolchain.search_path.path, sought),
        Question::Tools => toolchain.places(),
        Question::Processor => processor(),
        Question::Describe(question) => describe(question),
    }
}

fn inspect(path: &Path, contents: impl FnOnce(&Metadata) -> Result<String>) -> String {
    let (link, found) = match path.symlink_metadata() {
        Ok(entry) if entry.is_symlink() => {
            (format!("{} > ", show(path.read_link().unwrap_or_default())), path.metadata())
        }
        other => (String::new(), other),
    };
    let found = match found {
        Ok(found) => found,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return link + "denied",
        Err(_) => return link + ABSENT,
    };
    let contents = contents(&found).unwrap_or_else(|_| " unreadable".into());
    // A program finds its libraries, and a script its data, from its real place.
    let real = (found.mode() & 0o111 != 0).then(|| path.canonicalize().ok()).flatten();
    let link = real
        .filter(|real| real != path)
        .map_or(link.clone(), |real| format!("{link}{} > ", show(real)));
    match found.file_type() {
        kind if kind.is_dir() => format!("{link}folder{contents}"),
        kind if kind.is_file() => {
            format!("{link}{:o} {}{contents}", Mode::of(found.mode()).bits(), found.len())
        }
        _ => link + "special",
    }
}

fn contents(path: &Path, found: &Metadata, hashes: &Hashes) -> Result<String> {
    if !found.is_dir() {
        // Opening a device or a pipe could disturb the build.
        return Ok(if found.is_file() {
            format!(" {}", hashes.of(path, found)?)
        } else {
            "".into()
        });
    }
    let mut names = Vec::new();
    for entry in path.read_dir()? {
        let (entry, kind) = entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))?;
        let kind = [kind.is_dir(), kind.is_symlink()].map(u8::from);
        names.extend((entry != PYTHON_CACHE).then(|| [entry.as_encoded_bytes(), &kind].concat()));
    }
    names.sort_unstable();
    Ok(format!(" {}", Digest::of(names.join(&0))))
}

/// CMake takes each folder of `PATH`, less a final `bin`, for a prefix to search.
fn search(path: &[PathBuf], sought: &Path) -> String {
    let candidates = |folder: &PathBuf| match sought.strip_prefix("bin") {
        Ok(name) => vec![folder.join(name)],
        Err(_) => vec![folder.join(sought), paths::parent(folder).join(sought)],
    };
    // `/bin` and `/usr/bin` are often one folder. Later places count, since a wrapper hands on to them.
    let mut seen = foldhash::HashSet::default();
    let mut is_new = |path: &Path| {
        seen.insert(
            paths::parent(path).canonicalize().map(|real| real.join(paths::name(path))).ok(),
        )
    };
    let found = path.iter().flat_map(candidates).filter(|path| path.exists() && is_new(path));
    show(paths::join_list(found))
}

fn processor() -> String {
    let all =
        files::read_text(Path::new("/proc/cpuinfo"), 64 * files::MEGABYTE).unwrap_or_default();
    let is_lasting = |line: &&str| {
        ["model", "flags", "Features", "CPU part"].iter().any(|name| line.starts_with(name))
    };
    let first: Vec<&str> =
        all.lines().take_while(|line| !line.is_empty()).filter(is_lasting).collect();
    Digest::of(first.join("\n")).to_string()
}
