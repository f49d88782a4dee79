//! Conda packages, read without conda.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::placeholder;
use super::unpacked::Unpacked;
use crate::format::archive::{self, Placement};
use crate::format::listing::{Mode, OriginKind};
use crate::format::setting::Name;
use crate::sys::{Error, Result, files};

const METADATA_LIMIT: u64 = 256 * files::MEGABYTE;

/// `info/index.json`.
#[derive(Deserialize)]
struct PackageInfo {
    name: String,
    version: String,
    license: Option<String>,
}

/// `info/paths.json`.
#[derive(Deserialize)]
struct Paths {
    paths: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "_path")]
    path: PathBuf,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

fn metadata<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<Option<T>> {
    let text = files::optional(files::read_text(&folder.join(name), METADATA_LIMIT))?;
    let parse =
        |text: String| serde_json::from_str(&text).map_err(|error| Error::of(error).context(name));
    text.map(parse).transpose()
}

/// Unpacks a `.conda` file, which is a zip of two tar archives.
pub fn unpack_zip(file: File, folder: &Path, place: Placement<'_>) -> Result<()> {
    let damaged = |error| Error::of(error).context("not a conda package, or a damaged one");
    let mut zip = zip::ZipArchive::new(std::io::BufReader::new(file)).map_err(damaged)?;
    let mut count = 0;
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(damaged)?;
        if member.name_raw().ends_with(b".tar.zst") && count < 2 {
            // A package that only depends on others has no files.
            archive::unpack_entries(member, folder, place)?;
            count += 1;
        }
    }
    if count == 2 { Ok(()) } else { Err(Error::new("a zip archive, but not a conda package")) }
}

/// Whether the package's own description needs this entry, whatever the recipe includes.
pub fn is_metadata(path: &Path) -> bool {
    ["info/index.json", "info/paths.json", "info/licenses"]
        .iter()
        .any(|kept| path.starts_with(kept))
}

/// If `folder` holds a conda package: reads `info`, keeps its licences and removes the rest of it.
pub fn apply_metadata(folder: &Path, unpacked: &mut Unpacked) -> Result<()> {
    let info = folder.join("info");
    let Some(index) = metadata::<PackageInfo>(folder, "info/index.json")? else { return Ok(()) };
    for listed in
        metadata::<Paths>(folder, "info/paths.json")?.into_iter().flat_map(|all| all.paths)
    {
        // A placeholder in a binary stays: the prefix's own path must never take its place.
        let is_text = listed.file_mode.as_deref() != Some("binary");
        if let Some(old) = listed.prefix_placeholder.filter(|old| is_text && old.len() > 1) {
            replace_placeholder(folder, &listed.path, &old)?;
            unpacked.old_roots.push(old.into());
        }
    }
    let licences = folder.join("share/licenses");
    let is_plain = |path: &Path| !path.is_symlink();
    if info.join("licenses").is_dir()
        && [&info, &folder.join("share"), &licences].into_iter().all(|path| is_plain(path))
    {
        let name = Name::try_from(index.name.trim_start_matches('_').to_lowercase());
        let own = licences.join(name.map_err(Error::new)?.as_str());
        if own.symlink_metadata().is_err() {
            fs_err::create_dir_all(&licences)?;
            fs_err::rename(info.join("licenses"), own)?;
        }
    }
    unpacked.origin.kind = OriginKind::Conda;
    unpacked.origin.version = Some(index.version);
    unpacked.origin.license = index.license;
    files::remove(&info)
}

/// pkg-config and CMake files are left to the repairs, which know their syntax.
fn replace_placeholder(folder: &Path, path: &Path, old: &str) -> Result<()> {
    let disk = folder.join(path);
    // It may have been left out, and the package's own list must not lead through a link or out.
    if !disk.canonicalize().is_ok_and(|real| real == disk && real.starts_with(folder))
        || !disk.is_file()
    {
        return Ok(());
    }
    let Ok(text) = String::from_utf8(files::read(&disk, METADATA_LIMIT)?) else { return Ok(()) };
    let mode = Mode::of(fs_err::metadata(&disk)?.mode());
    let relative = placeholder::make_relative(path, &text, old, mode == Mode::Executable);
    if relative == text { Ok(()) } else { files::replace(&disk, relative.as_bytes(), mode.bits()) }
}
