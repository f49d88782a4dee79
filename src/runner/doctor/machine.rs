//! All that the checks read.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::dialect::{self, Misread};
use super::runtime;
use crate::inspect::verify;
use crate::model::elf::Image;
use crate::model::environment::Layout;
use crate::model::host::Host;
use crate::model::host::device::User;
use crate::model::host::system::{Container, Packager};
use crate::model::manifest::{Manifest, Policy};
use crate::model::rocm::gpus::{Gpu, Gpus, Support};
use crate::model::rocm::{HostRocm, selection};
use crate::model::tree::Tree;
use crate::report::{Finding, RuleId};
use crate::sys::environment::{self, Variables};
use crate::sys::{Error, Result};

pub struct Options {
    pub prefix: Option<PathBuf>,
    pub require_gpu: bool,
    /// Whose access to the GPUs is checked, if not our own.
    pub user: Option<User>,
    pub store: Option<PathBuf>,
}

pub struct Machine<'a> {
    pub host: &'a Host,
    pub options: &'a Options,
    /// As the tree's runtime reads them.
    pub variables: Variables,
    pub misread: Vec<Misread>,
    pub gpus: Gpus,
    pub container: Option<Container>,
    pub tree: Option<Tree>,
    /// The tree's own settings and exceptions.
    pub policy: Policy,
    pub others: HostRocm<'a>,
    /// Why the tree's HIP could not be asked which GPUs it knows.
    pub runtime_error: Option<Error>,
}

impl<'a> Machine<'a> {
    pub fn new(host: &'a Host, options: &'a Options) -> Result<Self> {
        let mut variables = environment::all();
        let scan = |prefix| Tree::scan(&Layout::open(prefix)?.root, host.glibc.arch);
        let tree = options.prefix.as_deref().map(scan).transpose()?;
        let manifest = tree.as_ref().map(|tree| Manifest::read(&tree.root)).transpose()?;
        let misread =
            tree.iter().flat_map(|tree| dialect::translate(tree, &mut variables)).collect();
        let own = tree.iter().map(|tree| tree.root.clone()).collect();
        Ok(Self {
            gpus: Gpus::of(host, options.user.as_ref()),
            container: host.container_engine(&variables),
            others: HostRocm::new(host, &variables, own),
            policy: manifest.flatten().unwrap_or_default().policy,
            host,
            options,
            variables,
            misread,
            tree,
            runtime_error: None,
        })
    }

    /// Marks the GPUs that the tree's HIP does not know.
    pub fn ask_runtime(&mut self) {
        let target = |gpu: &Gpu| selection::effective_target(&self.variables, gpu);
        let targets: BTreeSet<String> =
            self.gpus.present().into_iter().filter_map(target).collect();
        let (Some(tree), Some(hip)) = (&self.tree, self.library("libamdhip64")) else { return };
        match runtime::unknown_targets(tree, hip, targets, self.options.store.as_deref()) {
            Ok(unknown) => {
                tracing::debug!("the tree's runtime does not know {unknown:?}");
                for gpu in &mut self.gpus.listed {
                    let support = target(gpu).and_then(|target| unknown.get(&target).copied());
                    gpu.support = support.unwrap_or(Support::Known);
                }
            }
            Err(error) => self.runtime_error = Some(error),
        }
    }

    /// The path in the tree of the library with this name before `.so`.
    pub fn library(&self, stem: &str) -> Option<&Path> {
        Some(self.tree.as_ref()?.library(stem)?.path)
    }

    /// The tree's ROCr, and whether its constants contain any of these texts.
    pub fn rocr_contains(&self, texts: &[String]) -> Option<(&Path, bool)> {
        let rocr = self.library("libhsa-runtime64")?;
        let image = Image::open(&self.tree.as_ref()?.disk(rocr)).ok()?;
        // Three letters also occur by chance in GPU code, where no text follows them.
        let is_text = |rest: &Vec<u8>| {
            rest.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        };
        let contains =
            |text: &String| image.constants_from(text).is_ok_and(|found| found.iter().any(is_text));
        Some((rocr, texts.iter().any(contains)))
    }

    /// A variable that is set and not empty.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(|value| &**value).filter(|value| !value.is_empty())
    }

    /// The entries of a `PATH`-like variable.
    pub fn entries(&self, name: &str) -> Vec<&Path> {
        crate::model::rocm::entries(name, self.variable(name).unwrap_or_default()).collect()
    }

    /// The GPUs that a program would see if their permissions were right.
    pub fn visible_gpus(&self) -> Vec<&Gpu> {
        selection::visible(&self.variables, self.gpus.present())
    }

    /// Whether missing device nodes mean a container that was not given them. Not every engine
    /// leaves a mark, but on a host udev does not lose all nodes at once.
    pub fn is_without_devices(&self) -> bool {
        self.container.is_some() || self.gpus.present().is_empty()
    }

    /// What one rule of `verify` says of the tree on this host; nothing if there is no tree.
    pub fn verify(&self, rule: RuleId, policy: Policy) -> Vec<Finding> {
        let options = verify::Options { policy, select: vec![rule], ..Default::default() };
        let findings =
            self.tree.iter().flat_map(|tree| verify::verify_tree(tree, self.host, &options));
        findings.filter(|finding| finding.rule == rule.into()).collect()
    }

    /// The command that installs packages, given by their Debian and Fedora names.
    pub fn install(&self, packages: &[(&str, &str)]) -> String {
        let (apt, dnf): (Vec<_>, Vec<_>) = packages.iter().copied().unzip();
        let apt = format!("sudo apt-get install {}", apt.join(" "));
        let dnf = format!("sudo dnf install {}", dnf.join(" "));
        match self.host.packager() {
            Some(Packager::Apt) => apt,
            Some(Packager::Dnf) => dnf,
            None => format!("`{apt}` or `{dnf}`"),
        }
    }
}
