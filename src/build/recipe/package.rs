//! Where prebuilt packages come from.

use std::path::{Path, PathBuf};

use super::file;
use crate::fetch::resolve::{self, Wanted};
use crate::fetch::{check_url, pinned};
use crate::format::digest::Digest;
use crate::format::pattern::Pattern;
use crate::format::setting::Word;
use crate::format::toml_file::TomlFile;
use crate::sys::{Result, paths};

#[derive(Clone, Debug)]
pub struct Package {
    pub file: PackageFile,
    /// Empty means everything. Licences are kept in any case.
    pub include: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub enum PackageFile {
    /// `channel/platform/file`.
    Conda {
        name: String,
        sha256: Digest,
    },
    /// A path in the pool of a Debian archive.
    Deb {
        name: String,
        sha256: Digest,
    },
    /// A package's name, which apt resolves.
    Apt(Wanted),
    /// A package's name and version, which micromamba resolves.
    CondaSpec(Wanted),
    Url {
        url: String,
        sha256: Digest,
    },
    /// A folder, or a file of any of the other kinds.
    Local {
        path: PathBuf,
        sha256: Option<Digest>,
    },
}

impl Package {
    /// Only a file's bytes tell its kind, so any name that says nothing else counts.
    pub(super) fn may_be_deb(&self) -> bool {
        let may_be = |name: &str| {
            name.ends_with(".deb")
                || ![".tar", ".tgz", ".tzst", ".conda"].iter().any(|other| name.contains(other))
        };
        match &self.file {
            PackageFile::Deb { .. } | PackageFile::Apt(_) => true,
            PackageFile::Conda { .. } | PackageFile::CondaSpec(_) => false,
            PackageFile::Url { url, .. } => may_be(paths::name(url.as_ref())),
            PackageFile::Local { path, .. } => !path.is_dir() && may_be(paths::name(path)),
        }
    }

    pub(super) fn read(
        package: file::Package,
        index: usize,
        file: &TomlFile,
        base: &Path,
    ) -> Result<Self> {
        let index = index.to_string();
        let at = |key| ["packages", index.as_str(), key];
        let file::Package { conda, deb, url, path, sha256, include, dependencies } = package;
        let is_file = |name: &str| name.ends_with(".conda") || name.ends_with(".tar.bz2");
        let found = match (conda, deb, url, path) {
            (Some(Word(spec)), None, None, None) if !is_file(&spec) && sha256.is_none() => {
                let wanted = resolve::conda::wanted(&spec, dependencies);
                PackageFile::CondaSpec(wanted.map_err(|cause| file.error_at(&at("conda"), cause))?)
            }
            (Some(Word(name)), None, None, None) => {
                if !is_file(&name) || name.split('/').count() < 3 {
                    return Err(file.error_at(
                        &at("conda"),
                        "name a conda package as CHANNEL/PLATFORM/FILE.conda",
                    ));
                }
                PackageFile::Conda { sha256: pinned(file, &at("conda"), sha256)?, name }
            }
            (None, Some(Word(name)), None, None) if name.contains('/') => {
                PackageFile::Deb { sha256: pinned(file, &at("deb"), sha256)?, name }
            }
            (None, Some(Word(name)), None, None) => match sha256 {
                None => {
                    let wanted = resolve::debian::wanted(&name, dependencies);
                    PackageFile::Apt(wanted.map_err(|cause| file.error_at(&at("deb"), cause))?)
                }
                Some(_) => {
                    return Err(file.error_at(
                        &at("deb"),
                        "with `sha256`, give the path in the pool: pool/main/...",
                    ));
                }
            },
            (None, None, Some(url), None) => PackageFile::Url {
                sha256: pinned(file, &at("url"), sha256)?,
                url: check_url(file, &at("url"), url)?,
            },
            (None, None, None, Some(path)) => {
                PackageFile::Local { path: base.join(path.0), sha256 }
            }
            _ => {
                return Err(file.error_at(
                    &["packages", &index],
                    "a package has one of `conda`, `deb`, `url` and `path`",
                ));
            }
        };
        if dependencies && !matches!(found, PackageFile::Apt(_) | PackageFile::CondaSpec(_)) {
            let message = "`dependencies` is for a package given by name, not by file";
            return Err(file.error_at(&at("dependencies"), message));
        }
        Ok(Self { file: found, include })
    }
}
