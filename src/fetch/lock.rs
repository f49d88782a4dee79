//! `stage.lock`: what each branch, tag and package name meant when it was first resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;
use crate::format::json::Format;
use crate::format::toml_file::TomlFile;
use crate::sys::scratch::Lock;
use crate::sys::{Error, Result, files, http, paths};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pins {
    format: LockFormat,
    /// By repository, then by revision.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    git: BTreeMap<String, BTreeMap<String, Commit>>,
    /// By `NAME` or `NAME=VERSION`, as releases before 0.2 pinned them. Nothing is added to it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    deb: BTreeMap<String, Pin>,
    /// By component.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    apt: BTreeMap<String, Solution>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    conda: BTreeMap<String, Solution>,
}

/// Format 2 only adds tables to format 1, so that is read as it is.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(try_from = "u32")]
struct LockFormat(Format<2>);

impl TryFrom<u32> for LockFormat {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        if found == 1 { Ok(Self::default()) } else { found.try_into().map(Self) }
    }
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
pub struct Pin {
    /// A path in a Debian archive, or conda's `CHANNEL/PLATFORM/FILE`.
    pub file: String,
    pub sha256: Digest,
    /// The Debian archive that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
}

/// The packages that one component names, resolved together so that their versions agree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Solution {
    /// What was asked. The solution holds for this request alone.
    pub request: Vec<String>,
    pub named: BTreeMap<String, Pin>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<String, Pin>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resolver {
    Apt,
    Conda,
}

pub struct LockFile {
    path: PathBuf,
    /// Those of the stacks that this one extends, the nearest first. They are only read.
    parents: Vec<PathBuf>,
    /// Under `--update`, what this run has resolved afresh.
    renewed: Option<Mutex<BTreeSet<String>>>,
}

impl Pins {
    pub fn parse(file: &TomlFile) -> Result<Self> {
        file.parse_as::<_, LockFormat>()
    }

    fn read(path: &Path) -> Result<Self> {
        files::optional(TomlFile::read(path))?
            .map_or(Ok(Self::default()), |file| Self::parse(&file))
    }

    fn solution(
        &self,
        resolver: Resolver,
        component: &str,
        request: &[String],
    ) -> Option<&Solution> {
        let table = if resolver == Resolver::Apt { &self.apt } else { &self.conda };
        table.get(component).filter(|known| known.request == request)
    }
}

impl LockFile {
    pub fn new(path: PathBuf, update: bool) -> Self {
        Self { path, parents: Vec::new(), renewed: update.then(Mutex::default) }
    }

    pub fn inheriting(self, parents: Vec<PathBuf>) -> Self {
        Self { parents, ..self }
    }

    /// The nearest first.
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.path].into_iter().chain(&self.parents)
    }

    /// What `get` finds in the nearest file that has it. Otherwise it is resolved and recorded.
    fn pinned<T: Clone>(
        &self,
        id: String,
        get: impl Fn(&Pins) -> Option<&T>,
        resolve: impl FnOnce() -> Result<T>,
        set: impl FnOnce(&mut Pins, T),
    ) -> Result<T> {
        let mut renewed = self.renewed.as_ref().map(|set| set.lock().expect("no holder panics"));
        let is_stale = renewed.as_ref().is_some_and(|renewed| !renewed.contains(&id));
        for path in self.paths() {
            if let Some(known) = get(&Pins::read(path)?).filter(|_| !is_stale) {
                tracing::debug!("{} pins {}", paths::show(path), http::redact(&id));
                return Ok(known.clone());
            }
        }
        let value = resolve()?;
        // Another component, or another build, may have written the file meanwhile.
        let _lock = Lock::exclusive(paths::parent(&self.path), || ())?;
        let mut pins = Pins::read(&self.path)?;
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

    /// The `deb` tables of the files that are nearer than the component's own solution.
    pub(super) fn old_debs(
        &self,
        component: &str,
        request: &[String],
    ) -> Result<BTreeMap<String, Pin>> {
        let mut found = BTreeMap::new();
        if self.renewed.is_some() {
            return Ok(found);
        }
        for path in self.paths() {
            let pins = Pins::read(path)?;
            if pins.solution(Resolver::Apt, component, request).is_some() {
                break;
            }
            found = pins.deb.into_iter().chain(found).collect();
        }
        Ok(found)
    }

    /// A new request takes the place of the component's earlier one.
    pub(super) fn solution(
        &self,
        resolver: Resolver,
        component: &str,
        request: Vec<String>,
        resolve: impl FnOnce() -> Result<Solution>,
    ) -> Result<Solution> {
        let is_apt = resolver == Resolver::Apt;
        self.pinned(
            format!("the {} packages of {component}", if is_apt { "Debian" } else { "conda" }),
            |pins| pins.solution(resolver, component, &request),
            || Ok(Solution { request: request.clone(), ..resolve()? }),
            |pins, solution| {
                if is_apt && self.renewed.is_some() {
                    pins.deb.retain(|spec, _| !request.contains(spec));
                }
                let table = if is_apt { &mut pins.apt } else { &mut pins.conda };
                table.insert(component.into(), solution);
            },
        )
    }
}
