//! `stage.lock`: what each branch, tag and Debian package name meant when it was first resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;
use crate::format::json::Format;
use crate::format::toml_file::TomlFile;
use crate::sys::scratch::Lock;
use crate::sys::{Error, Result, files, paths};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pins {
    format: Format<1>,
    /// By repository, then by revision.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    git: BTreeMap<String, BTreeMap<String, Commit>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    deb: BTreeMap<String, DebPin>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(pub String);

impl TryFrom<String> for Commit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let hex = text.trim().to_ascii_lowercase();
        let is_whole =
            matches!(hex.len(), 40 | 64) && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_whole { Ok(Self(hex)) } else { Err(format!("`{text}` is not a full commit hash")) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DebPin {
    pub file: String,
    pub sha256: Digest,
}

pub struct LockFile {
    path: PathBuf,
    /// Under `--update`, what this run has resolved afresh.
    renewed: Option<Mutex<BTreeSet<String>>>,
}

impl LockFile {
    pub fn new(path: PathBuf, update: bool) -> Self {
        Self { path, renewed: update.then(Mutex::default) }
    }

    fn read(&self) -> Result<Pins> {
        Ok(if self.path.exists() { TomlFile::read(&self.path)?.parse()? } else { Pins::default() })
    }

    fn pinned<T: Clone>(
        &self,
        id: String,
        get: impl Fn(&Pins) -> Option<&T>,
        resolve: impl FnOnce() -> Result<T>,
        set: impl FnOnce(&mut Pins, T),
    ) -> Result<T> {
        let mut renewed = self.renewed.as_ref().map(|set| set.lock().expect("no holder panics"));
        let is_stale = renewed.as_ref().is_some_and(|renewed| !renewed.contains(&id));
        if let Some(known) = get(&self.read()?).filter(|_| !is_stale) {
            return Ok(known.clone());
        }
        let value = resolve()?;
        // Another component, or another build, may have written the file meanwhile.
        let _lock = Lock::exclusive(paths::parent(&self.path), || ())?;
        let mut pins = self.read()?;
        if let Some(known) = get(&pins).filter(|_| !is_stale) {
            return Ok(known.clone());
        }
        set(&mut pins, value.clone());
        let body = toml::to_string(&pins).map_err(Error::new)?;
        let text = format!("# Written by stage. Commit it; `--update` renews it.\n{body}");
        files::replace(&self.path, text.as_bytes(), 0o644)?;
        renewed.as_mut().map(|renewed| renewed.insert(id));
        Ok(value)
    }

    pub(super) fn commit(
        &self,
        url: &str,
        rev: &str,
        resolve: impl FnOnce() -> Result<Commit>,
    ) -> Result<Commit> {
        self.pinned(
            format!("{url} {rev}"),
            |pins| pins.git.get(url)?.get(rev),
            resolve,
            |pins, commit| {
                pins.git.entry(url.into()).or_default().insert(rev.into(), commit);
            },
        )
    }

    pub fn deb(&self, name: &str, resolve: impl FnOnce() -> Result<DebPin>) -> Result<DebPin> {
        self.pinned(
            name.into(),
            |pins| pins.deb.get(name),
            resolve,
            |pins, pin| _ = pins.deb.insert(name.into(), pin),
        )
    }
}
