//! All that the rules read. Each part is worked out when a rule first asks for it.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::faults::{Fault, FaultFinder};
use super::manylinux::Manylinux;
use super::merge::Cause;
use super::options::{Advice, Options, Profile};
use super::other_rocm::OtherRocm;
use super::package_files::{self, PackageFile};
use super::survey::{self, Opens, Run};
use crate::format::listing::package_name;
use crate::model::elf::{Kind, Soname};
use crate::model::gpu_code::{Scope, Survey};
use crate::model::host::Host;
use crate::model::loader::{Loader, Start};
use crate::model::manifest::{Manifest, Policy};
use crate::model::rocm::{self, FACTS};
use crate::model::tree::{Node, Object, Tree};
use crate::sys::Result;
use crate::sys::follow::Dead;
use crate::sys::paths::show;

pub struct Model<'a> {
    pub tree: &'a Tree,
    pub host: &'a Host,
    pub policy: &'a Policy,
    pub options: &'a Options,
    pub advice: Advice,
    pub manifest: Result<Option<Manifest>>,
    /// The ROCm of `--against`.
    pub rocm: Option<&'a OtherRocm>,
    pub loader: Loader<'a>,
    opens: OnceCell<Opens>,
    runs: OnceCell<Vec<Run>>,
    faults: OnceCell<Vec<Fault>>,
    providers: OnceCell<HashMap<Soname, Vec<&'a Path>>>,
    needed: OnceCell<HashSet<&'a Soname>>,
    package_files: OnceCell<Vec<PackageFile>>,
    gpu_code: OnceCell<Survey>,
}

impl<'a> Model<'a> {
    pub fn new(
        tree: &'a Tree,
        host: &'a Host,
        policy: &'a Policy,
        options: &'a Options,
        manifest: Result<Option<Manifest>>,
        rocm: Option<&'a OtherRocm>,
    ) -> Self {
        Self {
            tree,
            host,
            policy,
            options,
            advice: Advice { profile: options.profile, has_stack: !matches!(manifest, Ok(None)) },
            manifest,
            rocm,
            loader: rocm
                .map_or_else(|| Loader::of_tree(host, tree), |rocm| rocm.loader(host, tree)),
            opens: OnceCell::new(),
            runs: OnceCell::new(),
            faults: OnceCell::new(),
            providers: OnceCell::new(),
            needed: OnceCell::new(),
            package_files: OnceCell::new(),
            gpu_code: OnceCell::new(),
        }
    }

    pub fn opens(&self) -> &Opens {
        self.opens.get_or_init(|| match self.rocm {
            Some(rocm) => rocm.opens(self.tree),
            None => survey::opens_offered(self.tree, &self.options.dropped),
        })
    }

    /// Every way in which the tree's files get loaded.
    pub fn runs(&self) -> &[Run] {
        self.runs.get_or_init(|| match self.rocm.and_then(|rocm| rocm.only_start.as_ref()) {
            Some(file) => {
                let first = self.tree.objects().find(|own| self.tree.disk(own.path) == *file);
                let start = |own: Object<'_>| match own.elf.kind {
                    Kind::Program => Start::Main,
                    _ => Start::Opened,
                };
                Vec::from_iter(
                    first.and_then(|own| survey::run(&self.loader, file, start(own), self.opens())),
                )
            }
            None => survey::runs(self.tree, &self.loader, self.opens()),
        })
    }

    /// The loads that do not end in the tree, or do so only on this host.
    pub fn faults(&self) -> &[Fault] {
        self.faults.get_or_init(|| {
            let Self { tree, host, policy, advice, rocm, .. } = *self;
            FaultFinder::new(tree, host, policy, advice, self.providers(), rocm, &|name| {
                self.may_lack(name)
            })
            .find(self.runs(), self.opens())
        })
    }

    /// A wheel is installed elsewhere, so what this machine has of the allowed libraries is no matter.
    /// A ROCm or a system that it is judged against is that very place.
    pub fn may_lack(&self, name: &Soname) -> bool {
        let is_promised = || {
            let mut of_tag = self.options.tag.iter().flat_map(Manylinux::libraries);
            Policy::default().allows_from_host(name)
                || of_tag
                    .any(|own| own.matches(name.as_path()) || own.matches(name.stem().as_ref()))
        };
        let is_due = || rocm::is_library(name) || (!self.host.is_live() && is_promised());
        self.is(Profile::Wheel)
            && self.policy.allows_from_host(name)
            && !(self.rocm.is_some() && is_due())
    }

    pub fn is(&self, profile: Profile) -> bool {
        self.options.profile == profile
    }

    /// Whether a wheel's tag stands in for the host's libraries, because no host was named.
    pub fn goes_by_tag(&self) -> bool {
        self.options.tag.is_some() && self.host.is_live()
    }

    /// Follows links. In a tree that stays in place they may be absolute, and may leave it.
    pub fn resolve(&self, path: &Path) -> Result<(PathBuf, Node), Dead> {
        if !self.is(Profile::System) {
            return self.tree.resolve(path);
        }
        let view = &self.loader.view;
        let shorten = |path: PathBuf| view.inside(&path).unwrap_or(path);
        match view.follow(&self.tree.root, path) {
            Ok((real, node)) => Ok((shorten(real), node)),
            Err(Dead::Missing(missing)) => Err(Dead::Missing(shorten(missing))),
            Err(other) => Err(other),
        }
    }

    /// Whether it is known that nothing is at this path.
    pub fn lacks(&self, path: &Path) -> bool {
        self.resolve(path).is_err() && !self.tree.hides(path)
    }

    /// What the rule `symlink` reports, if a dead link is why nothing is at this path.
    pub fn dead_link(&self, path: &Path) -> Option<Cause> {
        match self.resolve(path) {
            Err(Dead::Missing(missing)) => Some(Cause::DeadLink(missing)),
            _ => None,
        }
    }

    /// Whether the tree is meant for use beside an installed ROCm.
    pub fn takes_rocm_from_host(&self) -> bool {
        FACTS.linked.iter().any(|stem| self.policy.allows_from_host(&Soname::new(stem)))
    }

    pub fn providers(&self) -> &HashMap<Soname, Vec<&'a Path>> {
        self.providers.get_or_init(|| self.tree.providers())
    }

    /// The names that the tree's files are linked against.
    pub fn needed(&self) -> &HashSet<&'a Soname> {
        self.needed.get_or_init(|| survey::needed_names(self.tree))
    }

    pub fn package_files(&self) -> &[PackageFile] {
        self.package_files.get_or_init(|| package_files::read_all(self.tree))
    }

    /// All GPU code if GPUs are named, and otherwise that of the fat binaries alone.
    pub fn gpu_code(&self) -> &Survey {
        let scope = if self.policy.gpu.is_empty() { Scope::FatBinaries } else { Scope::Everything };
        self.gpu_code.get_or_init(|| Survey::of(self.tree, scope))
    }

    /// Which package to add for a library that the tree lacks, if that is known.
    pub fn package_advice(&self, name: &Soname) -> Option<String> {
        let manifest = self.manifest.iter().flatten();
        let mut origins = manifest.flat_map(|one| &one.components).flat_map(|one| &one.origins);
        let of_debian = origins.find_map(|origin| {
            let package = origin.dependency_with(name.stem(), name.major())?;
            let user = package_name(origin.kind, &origin.name)?;
            Some(show(format!(
                "add the package {package} to the stack, or set `dependencies = true` on {user}"
            )))
        });
        of_debian.or_else(|| {
            let known = FACTS.system_library(name)?;
            Some(format!(
                "add {name} to the tree, from the package {} (apt) or {} (dnf)",
                known.apt, known.dnf
            ))
        })
    }

    /// Whether `stage build` installed this path.
    pub fn was_installed(&self, path: &Path) -> bool {
        matches!(&self.manifest, Ok(Some(manifest)) if manifest.entry(path).is_some())
    }
}
