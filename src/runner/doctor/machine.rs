//! All that the checks read.

use std::ffi::OsStr;
use std::path::Path;

use super::Options;
use crate::format::report::{Finding, RuleId, Severity};
use crate::inspect::verify;
use crate::model::environment::Layout;
use crate::model::host::Host;
use crate::model::host::system::{Container, Packager};
use crate::model::manifest::Policy;
use crate::model::rocm::gpus::{Gpu, Gpus};
use crate::model::rocm::{HostRocm, selection};
use crate::model::tree::Tree;
use crate::sys::Result;
use crate::sys::environment::{self, Variables};

pub struct Machine<'a> {
    pub host: &'a Host,
    pub options: &'a Options,
    pub variables: Variables,
    pub gpus: Gpus,
    pub container: Option<Container>,
    pub tree: Option<Tree>,
    pub others: HostRocm<'a>,
}

impl<'a> Machine<'a> {
    pub fn new(host: &'a Host, options: &'a Options) -> Result<Self> {
        let variables = environment::all();
        let scan = |prefix| Tree::scan(&Layout::open(prefix)?.root, host.glibc.arch);
        let tree = options.prefix.as_deref().map(scan).transpose()?;
        let own = tree.iter().map(|tree| tree.root.clone()).collect();
        Ok(Self {
            gpus: Gpus::of(host, options.user.as_ref()),
            container: host.container_engine(&variables),
            others: HostRocm::new(host, &variables, own),
            host,
            options,
            variables,
            tree,
        })
    }

    /// A variable that is set and not empty.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(|value| &**value).filter(|value| !value.is_empty())
    }

    /// The entries of a `PATH`-like variable.
    pub fn entries(&self, name: &str) -> Vec<&Path> {
        crate::model::rocm::entries(name, self.variable(name).unwrap_or_default()).collect()
    }

    /// Those that a program would see, once any fault of permissions is mended.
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
        findings.filter(|finding| finding.rule == rule.name()).collect()
    }

    /// An error where a GPU is required, and otherwise `or`.
    pub fn if_gpu_required(&self, or: Severity) -> Severity {
        if self.options.require_gpu { Severity::Error } else { or }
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
