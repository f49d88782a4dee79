//! The flags that `build`, `plan`, `shell` and `bisect` share.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use super::flags::{HomeFlag, size};
use crate::build::builder::Launcher;
use crate::build::pipeline::Request;
use crate::build::recipe::{DEFAULT_STACK, Stack};
use crate::format::setting::Name;
use crate::store::Store;
use crate::sys::{Error, Result, environment, paths};

#[derive(clap::Args)]
pub struct StackFlags {
    /// A built-in stack (rocm-6.3, debian-5.2, source-6.4, source) or a folder of recipes
    #[arg(default_value = DEFAULT_STACK)]
    stack: PathBuf,
    #[command(flatten)]
    build: BuildFlags,
}

// How a stack is changed and built.
#[derive(clap::Args)]
pub struct BuildFlags {
    /// Use a checkout, uncommitted edits included, for a source or a component
    #[arg(long, value_name = "NAME=PATH")]
    source: Vec<OsString>,
    /// Build a git source at this branch, tag or commit
    #[arg(long, value_name = "SOURCE=REV")]
    rev: Vec<String>,
    /// Set one CMake define of one component
    #[arg(short = 'D', value_name = "COMPONENT:NAME=VALUE")]
    define: Vec<String>,
    /// Only these components and what they need
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Take all that is not built from this folder or archive; repeat it for .deb files
    #[arg(long, value_name = "TREE")]
    onto: Vec<PathBuf>,
    /// Run Ninja in the last build folder; the result is marked, and never shared [env: STAGE_INCREMENTAL]
    #[arg(long)]
    incremental: bool,
    /// Jobs for all components together [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// Compile through sccache, ccache, distcc or icecc [default: a ccache in the store]
    #[arg(long, value_name = "PROGRAM")]
    launcher: Option<PathBuf>,
    #[command(flatten)]
    pub store: HomeFlag,
}

pub fn component_names(stack: &Stack, typed: &[String]) -> Result<Vec<Name>> {
    typed.iter().map(|name| Ok(stack.component(name)?.name.clone())).collect()
}

impl StackFlags {
    /// A request that only reads the store.
    pub fn request(&self) -> Result<Request> {
        self.build.request(&self.stack)
    }
}

impl BuildFlags {
    /// As [`StackFlags::request`].
    pub fn request(&self, stack: &Path) -> Result<Request> {
        let mut stack = Stack::load(stack)?;
        for text in &self.source {
            let shape = || misshapen("--source takes NAME=PATH", text);
            let (name, path) = paths::split_assignment(text).ok_or_else(shape)?;
            stack.use_checkout(name.to_str().ok_or_else(shape)?, path)?;
        }
        for text in &self.rev {
            let shape = || misshapen("--rev takes SOURCE=REV", text);
            let (name, revision) = text.split_once('=').ok_or_else(shape)?;
            stack.use_revision(name, revision).map_err(|error| error.context("--rev"))?;
        }
        for text in &self.define {
            let shape = || misshapen("-D takes COMPONENT:NAME=VALUE", text);
            let (target, value) = text.split_once('=').ok_or_else(shape)?;
            let (component, name) = target.split_once(':').ok_or_else(shape)?;
            stack.define(component, name, value).map_err(|error| error.context("-D"))?;
        }
        let only = component_names(&stack, &self.only)?;
        let usual = Request::new(stack, Store::locate(self.store.cache_dir.as_deref())?);
        let ccache_size =
            environment::setting("STAGE_CCACHE_SIZE").map(|text| size(&text)).transpose();
        let ccache_size =
            ccache_size.map_err(|cause| Error::new(cause).context("STAGE_CCACHE_SIZE"))?;
        Ok(Request {
            only,
            onto: self.onto.clone(),
            jobs: self.jobs.map_or(usual.jobs, |jobs| jobs.get().into()),
            incremental: self.incremental || is_on("STAGE_INCREMENTAL")?,
            ccache_size: ccache_size.unwrap_or(usual.ccache_size),
            launcher: self.launcher.as_deref().map(Launcher::find).transpose()?,
            ..usual
        })
    }
}

fn misshapen(expected: &str, text: impl AsRef<OsStr>) -> Error {
    Error::new(format!("{expected}, not `{}`", paths::show(text)))
}

fn is_on(variable: &str) -> Result<bool> {
    match environment::setting(variable).unwrap_or_default().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        other => Err(misshapen(&format!("{variable} is 1 or 0"), other)),
    }
}
