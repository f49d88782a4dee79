//! Conda packages, read without conda.

use std::fs::File;
use std::path::{Path, PathBuf};

use rattler_conda_types::package::{FileMode, IndexJson, PackageFile, PathsJson};
use rattler_conda_types::{Channel, ChannelConfig};

use super::Unpacked;
use crate::format::archive::{self, Placement};
use crate::sys::{Error, Result, environment, files};

const METADATA_LIMIT: u64 = 256 * files::MEGABYTE;

/// The address of `CHANNEL/PLATFORM/FILE`: at the user's mirror, or where conda would look.
pub fn address(name: &str) -> Result<String> {
    let mirror = environment::setting("STAGE_CONDA_MIRROR")
        .or_else(|| environment::setting("CONDA_CHANNEL_ALIAS"));
    if let Some(mirror) = mirror.filter(|_| !name.contains("://")) {
        let scheme = if mirror.starts_with('/') { "file://" } else { "" };
        return Ok(format!("{scheme}{}/{name}", mirror.trim_end_matches('/')));
    }
    let split = name.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at);
    let channel =
        Channel::from_str(&name[..split], &ChannelConfig::default_with_root_dir("/".into()));
    let base =
        channel.map_err(|error| Error::new(format!("{name}: {error}")))?.base_url.to_string();
    Ok(format!("{}{}", base.trim_end_matches('/'), &name[split..]))
}

/// Unpacks a `.conda` file, which is a zip of two tar archives.
pub fn unpack_zip(file: File, folder: &Path, place: Placement<'_>) -> Result<()> {
    let damaged = |error| Error::new(format!("not a conda package, or a damaged one ({error})"));
    let mut zip = zip::ZipArchive::new(file).map_err(damaged)?;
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
pub fn settle(folder: &Path, unpacked: &mut Unpacked) -> Result<()> {
    let info = folder.join("info");
    let Some(index) = files::optional(files::read_text(&info.join("index.json"), METADATA_LIMIT))?
    else {
        return Ok(());
    };
    let index = IndexJson::from_str(&index).map_err(files::naming("info/index.json".as_ref()))?;
    if let Some(text) = files::optional(files::read_text(&info.join("paths.json"), METADATA_LIMIT))?
    {
        let listed =
            PathsJson::from_str(&text).map_err(files::naming("info/paths.json".as_ref()))?.paths;
        // A placeholder in a binary stays: the prefix's own path must never take its place.
        let in_text = listed
            .into_iter()
            .filter_map(|entry| entry.prefix_placeholder)
            .filter(|found| found.file_mode == FileMode::Text);
        unpacked.old_roots.extend(in_text.map(|found| PathBuf::from(found.placeholder)));
    }
    let licences = folder.join("share/licenses");
    let is_plain = |path: &Path| !path.is_symlink();
    if info.join("licenses").is_dir()
        && [&info, &folder.join("share"), &licences].into_iter().all(|path| is_plain(path))
    {
        let name = crate::format::setting::Name::try_from(
            index.name.as_normalized().trim_start_matches('_').to_owned(),
        );
        let own = licences.join(name.map_err(Error::new)?.as_str());
        if own.symlink_metadata().is_err() {
            fs_err::create_dir_all(&licences)?;
            fs_err::rename(info.join("licenses"), own)?;
        }
    }
    unpacked.origin.kind = crate::format::listing::OriginKind::Conda;
    unpacked.origin.version = Some(index.version.to_string());
    unpacked.origin.license = index.license;
    files::remove(&info)
}
