//! The flags that `build` and `plan` share.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;

use super::flags::HomeFlag;
use crate::build::cmake::Launcher;
use crate::build::pipeline::Request;
use crate::build::recipe::{DEFAULT_STACK, Stack};
use crate::format::fetch::Network;
use crate::format::setting::Name;
use crate::model::elf::Arch;
use crate::model::host::Host;
use crate::sys::store::Store;
use crate::sys::{Error, Result, parallel, paths};

#[derive(clap::Args)]
pub struct StackFlags {
    /// A built-in stack (rocm-6.3, debian-5.2, source-6.4, source) or a folder of recipes
    #[arg(default_value = DEFAULT_STACK)]
    stack: PathBuf,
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
    /// Jobs for all components together [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// Compile through sccache, ccache, distcc or icecc
    #[arg(long, value_name = "PROGRAM")]
    launcher: Option<PathBuf>,
    #[command(flatten)]
    store: HomeFlag,
}

pub fn component_names(stack: &Stack, typed: &[String]) -> Result<Vec<Name>> {
    typed.iter().map(|name| Ok(stack.component(name)?.name.clone())).collect()
}

impl StackFlags {
    /// A request that only reads the store.
    pub fn request(&self) -> Result<Request> {
        let mut stack = Stack::load(&self.stack)?;
        for source in &self.source {
            match paths::split_assignment(source).map(|(name, path)| (name.to_str(), path)) {
                Some((Some(name), path)) => stack.use_checkout(name, path)?,
                _ => {
                    return Err(Error::new(format!(
                        "--source takes NAME=PATH, not `{}`",
                        paths::show(source)
                    )));
                }
            }
        }
        for text in &self.rev {
            let shape =
                || Error::new(format!("--rev takes SOURCE=REV, not `{}`", paths::show(text)));
            let (name, revision) = text.split_once('=').ok_or_else(shape)?;
            stack.use_revision(name, revision).map_err(|error| error.context("--rev"))?;
        }
        for text in &self.define {
            let shape = || {
                Error::new(format!("-D takes COMPONENT:NAME=VALUE, not `{}`", paths::show(text)))
            };
            let (target, value) = text.split_once('=').ok_or_else(shape)?;
            let (component, name) = target.split_once(':').ok_or_else(shape)?;
            stack.define(component, name, value).map_err(|error| error.context("-D"))?;
        }
        Ok(Request {
            only: component_names(&stack, &self.only)?,
            stack,
            store: Store::locate(self.store.cache_dir.as_deref())?,
            network: Network::Frozen,
            update: false,
            jobs: self.jobs.map_or_else(parallel::processors, |jobs| jobs.get().into()),
            keep_going: false,
            clean: false,
            isolate: false,
            onto: Vec::new(),
            check: Vec::new(),
            launcher: self.launcher.as_deref().map(Launcher::find).transpose()?,
            remote: None,
            bundles: PathBuf::new(),
            host: Host::empty(Arch::NATIVE),
            gpus: Vec::new(),
        })
    }
}
