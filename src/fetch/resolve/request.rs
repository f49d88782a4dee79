//! What a recipe asks for, and what both resolvers need to answer it.

use std::path::PathBuf;
use std::time::Duration;

use crate::fetch::Fetcher;
use crate::format::digest::Digest;
use crate::store::{self, Area};
use crate::sys::scratch::Lock;
use crate::sys::{Error, Result, environment};

pub const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// A package as a recipe names it.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub name: String,
    /// The name with its version, as the tool takes it.
    pub spec: String,
    /// Of a conda package, if it is not the default.
    pub channel: Option<String>,
    pub with_dependencies: bool,
}

impl Wanted {
    /// As the lock file records the request.
    fn line(&self) -> String {
        let channel = self.channel.as_ref().map(|channel| format!("{channel}::"));
        let more = if self.with_dependencies { " with dependencies" } else { "" };
        format!("{}{}{more}", channel.unwrap_or_default(), self.spec)
    }
}

/// What `wanted` and `settings` ask for, in an order that does not follow the recipe's.
pub fn request(settings: impl Iterator<Item = String>, wanted: &[&Wanted]) -> Vec<String> {
    let mut packages: Vec<String> = wanted.iter().map(|one| one.line()).collect();
    packages.sort();
    packages.dedup();
    settings.chain(packages).collect()
}

pub fn require(tool: &str) -> Result<PathBuf> {
    environment::find_program(tool).ok_or_else(|| {
        Error::new(format!("{tool} is needed to resolve packages by name, and is not on PATH"))
            .help("install it, or build once on a machine that has it and commit stage.lock")
    })
}

/// A folder of the store in which a tool keeps its copy of an index, and the lock on it.
pub fn index_folder(fetcher: &Fetcher<'_>, tool: &str, of: &str) -> Result<(PathBuf, Lock)> {
    let name = format!("{tool}-{}", Digest::of(of).short());
    let lock = fetcher.store.lock(&name, || ())?;
    let folder = fetcher.store.area(Area::Checkouts).join(name);
    fs_err::create_dir_all(&folder)?;
    store::touch(&folder);
    Ok((folder, lock))
}
