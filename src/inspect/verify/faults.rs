//! Loads that go wrong, each traced back to what is wrong with the tree.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::merge::{Cause, Draft};
use super::options::{Advice, Profile};
use super::other_rocm::OtherRocm;
use super::survey::{self, Opens, Run};
use crate::format::wheel;
use crate::model::elf::Soname;
use crate::model::host::{Host, glibc};
use crate::model::loader::{Load, Loader, Mapped, Outcome, Request, Step, tokens};
use crate::model::manifest::Policy;
use crate::model::rocm::{self, Necessity};
use crate::model::tree::{Node, Text, Tree, misplaced_folder};
use crate::report::{Finding, Help, RuleId, Severity};
use crate::sys::follow::Dead;
use crate::sys::paths::{self, show};

/// For a wheel's program and library that pip installs under different roots.
pub const KEEP_IN_ONE_PACKAGE: &str =
    "put both into the package, and start a program through an entry point";

#[derive(Debug)]
pub struct Fault {
    /// The file that asks.
    pub user: PathBuf,
    pub name: Soname,
    /// `None` for a linked library.
    pub opened: Option<rocm::Open>,
    pub end: End,
    pub searched: String,
    pub cause: Cause,
    /// The tree's own copy, if it has one.
    pub provider: Option<PathBuf>,
    /// Why the ROCm of `--against` does not supply it.
    pub lack: Option<Diagnosis>,
    /// The tree's file that brings in `user`, where that is of another ROCm or of the host.
    reached_from: Option<PathBuf>,
    advice: Advice,
}

#[derive(Debug)]
pub enum End {
    Missing,
    Refused {
        path: PathBuf,
        reason: String,
    },
    Host {
        path: PathBuf,
        is_rocm: bool,
        via: String,
        by_environment: bool,
    },
    /// Found in the tree, but only through this host's `ld.so.cache`, default folders or paths.
    OnlyOnThisHost {
        via: String,
    },
}

/// What is wrong with the tree, and what to do about it.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub why: String,
    pub help: Help,
}

impl Fault {
    pub fn necessity(&self) -> Necessity {
        self.opened.as_ref().map_or(Necessity::Required, |open| open.necessity)
    }

    pub fn severity(&self) -> Severity {
        match self.necessity() {
            Necessity::Required => Severity::Error,
            Necessity::Expected => Severity::Warning,
            Necessity::Optional => Severity::Note,
        }
    }

    /// Whether the tree is fine by itself, and `LD_LIBRARY_PATH` gets in first.
    pub fn is_shadowed(&self) -> bool {
        self.provider.is_some() && matches!(self.end, End::Host { by_environment: true, .. })
    }

    /// A finding that says who asks, and where the loader looks.
    pub fn finding(&self, rule: RuleId, severity: Severity, headline: String) -> Finding {
        let asks = match self.opened {
            Some(_) => "opens it at run time, so ldd does not show it",
            None => "needs it",
        };
        let path = self.reached_from.as_ref().unwrap_or(&self.user);
        let mut finding = Finding::new(rule, severity, path, headline).about(&self.user, asks);
        if self.reached_from.is_some() {
            finding = finding.about(path, "loads that file");
        }
        if self.searched.is_empty() {
            finding
        } else {
            finding.detail(format!("searched: {}", self.searched))
        }
    }

    /// What comes of the load.
    pub fn outcome(&self) -> String {
        match &self.end {
            End::Missing if self.provider.is_some() => "ld.so would not find it".into(),
            End::Missing => "it is found nowhere".into(),
            End::Refused { path, reason } => format!("ld.so stops at {}: {reason}", show(path)),
            End::Host { path, .. } => format!("on this host it would load {}", show(path)),
            End::OnlyOnThisHost { via } => format!("it is found only here, through {via}"),
        }
    }

    /// One line for the finding that names its cause.
    pub fn effect(&self) -> String {
        let asks = if self.opened.is_some() { "opens" } else { "needs" };
        format!("{} {asks} {}, and {}", show(&self.user), self.name, self.outcome())
    }

    /// Hands `draft` over to the rule that reports the cause, if there is one.
    pub fn traced_to_cause(&self, draft: Draft) -> Draft {
        match self.cause {
            Cause::Absent(_) => draft,
            // The runpath rule already reports these.
            Cause::Unreachable(_) => draft.symptom_of([self.cause.clone()]),
            _ => draft.symptom_of([self.cause.clone()]).effect(self.effect()),
        }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        if let Some(lack) = &self.lack {
            return lack.clone();
        }
        let name = &self.name;
        let provider = self.provider.as_ref().map(show).unwrap_or_default();
        let (why, help) = match &self.cause {
            _ if self.is_shadowed() => (
                format!("the prefix has {provider}, but LD_LIBRARY_PATH is searched first"),
                "take that folder off LD_LIBRARY_PATH, use `stage run`, or run `stage fix --rpath`"
                    .into(),
            ),
            Cause::DeadLink(path) => (
                format!("the prefix's link of that name leads nowhere ({})", show(path)),
                format!("install {}", show(path)).into(),
            ),
            Cause::Malformed(path) => {
                (format!("the prefix's {} is malformed", show(path)), "install it again".into())
            }
            Cause::NoSonameLink(path) => (
                format!("{} lacks its SONAME link", show(path)),
                Help::or_fix(format!("link {name} to it")),
            ),
            Cause::Misplaced(_) | Cause::Unreachable(_) if name.has_slash() => (
                format!("the prefix has it as {provider}, but no RUNPATH applies to a path"),
                format!("give the library a SONAME, and link {} again", show(&self.user)).into(),
            ),
            Cause::Absent(_) if is_fixed_path(name) => (
                "the prefix does not have it, and no RUNPATH applies to a path".into(),
                format!(
                    "give the library a SONAME, link {} again, and add the library to {}",
                    show(&self.user),
                    self.advice.place()
                )
                .into(),
            ),
            Cause::Misplaced(folder) => (
                format!(
                    "the prefix has it as {provider}, and is split between lib and {}",
                    show(folder)
                ),
                Help::or_fix("configure with -DCMAKE_INSTALL_LIBDIR=lib"),
            ),
            Cause::Unreachable(_) => {
                let folder = paths::parent(self.provider.as_deref().unwrap_or(Path::new("")));
                let entry = show(tokens::origin_entry(paths::parent(&self.user), folder));
                let is_parted =
                    self.advice.profile == Profile::Wheel && wheel::are_parted(&self.user, folder);
                let help = match is_parted {
                    true => KEEP_IN_ONE_PACKAGE.into(),
                    false => {
                        Help::or_fix(format!("add {entry} to the RUNPATH of {}", show(&self.user)))
                    }
                };
                (format!("the prefix has it as {provider}, where no RUNPATH leads"), help)
            }
            _ => (
                "the prefix does not have it".into(),
                Help::from(match rocm::component_of(name.stem()) {
                    _ if self.advice.profile == Profile::Wheel && rocm::is_library(name) => {
                        "if ROCm is installed apart from the wheel, say so with --allow-host rocm"
                            .into()
                    }
                    Some(component) => self.advice.add_component(component),
                    None if self.advice.has_stack => {
                        format!("add the component that installs {name} to the stack")
                    }
                    None => format!("add {name} to {}", self.advice.place()),
                }),
            ),
        };
        Diagnosis { why, help }
    }
}

/// What the linker records of a library that has no SONAME. ld.so itself is always named so.
fn is_fixed_path(name: &Soname) -> bool {
    name.has_slash()
        && !name.as_bytes().starts_with(b"$")
        && !glibc::includes(&Soname::of_file(name.as_path()))
}

pub struct FaultFinder<'a> {
    tree: &'a Tree,
    host: &'a Host,
    policy: &'a Policy,
    advice: Advice,
    providers: &'a HashMap<Soname, Vec<&'a Path>>,
    rocm: Option<&'a OtherRocm>,
    /// Whether a library that is not found is still taken to be there where the tree is used.
    may_lack: &'a dyn Fn(&Soname) -> bool,
    installs: Vec<PathBuf>,
    /// Names that the tree was meant to supply, and why it does not.
    broken: HashMap<Soname, Cause>,
    seen: HashSet<(PathBuf, Soname, bool)>,
}

impl<'a> FaultFinder<'a> {
    pub fn new(
        tree: &'a Tree,
        host: &'a Host,
        policy: &'a Policy,
        advice: Advice,
        providers: &'a HashMap<Soname, Vec<&'a Path>>,
        rocm: Option<&'a OtherRocm>,
        may_lack: &'a dyn Fn(&Soname) -> bool,
    ) -> Self {
        let mut broken = HashMap::default();
        for library in tree.libraries().filter(|library| library.elf.soname.is_some()) {
            broken.insert(library.name(), Cause::NoSonameLink(library.path.into()));
        }
        for (path, node) in tree.entries() {
            let cause = match node {
                Node::Link(_) => match tree.resolve(path) {
                    Err(Dead::Missing(missing)) => {
                        broken
                            .entry(Soname::of_file(&missing))
                            .or_insert(Cause::DeadLink(missing.clone()));
                        Cause::DeadLink(missing)
                    }
                    Err(_) => Cause::DeadLink(path.into()),
                    Ok(_) => continue,
                },
                Node::Binary(binary) if binary.elf.is_err() => Cause::Malformed(path.into()),
                Node::Plain(Text::LinkTarget(_)) => Cause::Malformed(path.into()),
                _ => continue,
            };
            broken.insert(Soname::of_file(path), cause);
        }
        let (installs, seen) = (rocm::installs(host), HashSet::default());
        Self { tree, host, policy, advice, providers, rocm, may_lack, installs, broken, seen }
    }

    pub fn find(mut self, runs: &[Run], opens: &Opens) -> Vec<Fault> {
        let mut faults: Vec<Fault> = runs.iter().flat_map(|run| self.faults(run)).collect();
        // A tree that is wrong must fail on every machine, also where LD_LIBRARY_PATH hides the fault.
        if !self.host.library_path.is_empty() && self.rocm.is_none() {
            let loader = Loader::of_tree(self.host, self.tree).without_library_path();
            for run in survey::runs(self.tree, &loader, opens) {
                faults.extend(self.faults(&run).into_iter().filter(|own| own.provider.is_some()));
            }
        }
        faults.sort_by(|a, b| (&a.name, &a.user).cmp(&(&b.name, &b.user)));
        faults
    }

    fn is_rocm(&self, found: &Mapped) -> bool {
        rocm::is_library(&found.name())
            || [&found.opened, &found.real]
                .into_iter()
                .any(|path| rocm::is_in_install(&self.installs, path))
    }

    fn faults(&mut self, run: &Run) -> Vec<Fault> {
        let process = &run.process;
        let mut faults = Vec::new();
        for (index, load) in process.loads.iter().enumerate() {
            let opened = run.opened.get(&index);
            if let Some(end) = self.end(run, load, opened).filter(|_| !self.may_be_hidden(load)) {
                let (user, searched) = (&process.objects[load.by], process.searched(load));
                let fault = self.fault(user, &load.name, opened.cloned(), end, searched);
                let is_indirect = self.rocm.is_some() && user.inside.is_none();
                let reached_from = is_indirect.then(|| process.objects[0].place().to_owned());
                faults.extend(fault.map(|fault| Fault { reached_from, ..fault }));
            }
        }
        for (caller, found) in &run.probes {
            if self.rocm.is_none() && self.is_rocm(found) {
                let (path, via) = (found.opened.clone(), "the host's search path".into());
                let end = End::Host { path, is_rocm: true, via, by_environment: false };
                let name = Soname::of_file(&found.opened);
                let open = rocm::Open { names: vec![name.clone()], necessity: Necessity::Optional };
                let user = &process.objects[*caller];
                faults.extend(self.fault(user, &name, Some(open), end, String::new()));
            }
        }
        faults
    }

    /// Whether the search passed a place of the tree that could not be read.
    fn may_be_hidden(&self, load: &Load) -> bool {
        load.attempts.iter().filter_map(|attempt| attempt.place()).any(|folder| {
            let folder = folder.strip_prefix(&self.tree.root).unwrap_or(folder);
            self.tree.hides(&folder.join(Soname::of_file(load.name.as_path()).as_path()))
        })
    }

    /// How a load goes wrong, if it does.
    fn end(&self, run: &Run, load: &Load, opened: Option<&rocm::Open>) -> Option<End> {
        let (process, policy) = (&run.process, self.policy);
        let user = &process.objects[load.by];
        // Where the host's library is a fault already, what that loads in turn is not reported.
        if user.inside.is_none()
            && self.rocm.is_none()
            && (!policy.allows_from_host(&user.name()) || self.is_rocm(user))
        {
            return None;
        }
        let is_declared = (self.may_lack)(&load.name) && !glibc::includes(&load.name);
        let may_miss = matches!(load.request, Request::Auxiliary | Request::Preload)
            || opened.is_some_and(|open| open.necessity == Necessity::Optional);
        let found = match &load.outcome {
            Outcome::Found(index) => &process.objects[*index],
            _ if may_miss || is_declared => return None,
            Outcome::Missing => return Some(End::Missing),
            Outcome::Refused { path, inside, reason } => {
                return Some(End::Refused {
                    path: inside.as_ref().unwrap_or(path).clone(),
                    reason: reason.clone(),
                });
            }
        };
        let attempt = load.attempts.last()?;
        let via = || process.reason(load, attempt);
        let is_allowed =
            || self.advice.profile == Profile::System || policy.allows_from_host(&load.name);
        if found.inside.is_some() {
            let is_absolute = attempt.step == Step::Direct && load.name.as_path().is_absolute();
            let needs_host = is_absolute || matches!(attempt.step, Step::Cache | Step::Default);
            let matters =
                user.inside.is_some() && !may_miss && load.request != Request::Interpreter;
            return (needs_host && matters && !is_allowed())
                .then(|| End::OnlyOnThisHost { via: via() });
        }
        // The only ROCm in view is the one that was asked for.
        if self.rocm.is_some() && (found.in_rocm.is_some() || self.is_rocm(found)) {
            return None;
        }
        let is_rocm = self.is_rocm(found) && !is_declared;
        let is_hosts_own = user.inside.is_none()
            || matches!(load.request, Request::Interpreter | Request::Preload);
        let path =
            if is_rocm && !rocm::is_under_opt(&found.opened) { &found.real } else { &found.opened };
        (is_rocm || !(is_hosts_own || is_allowed())).then(|| End::Host {
            path: path.clone(),
            is_rocm,
            via: via(),
            by_environment: attempt.step == Step::Environment,
        })
    }

    fn fault(
        &mut self,
        user: &Mapped,
        name: &Soname,
        opened: Option<rocm::Open>,
        end: End,
        searched: String,
    ) -> Option<Fault> {
        let (is_of_rocm, user) = (user.in_rocm.is_some(), user.place().to_owned());
        let by_environment = matches!(end, End::Host { by_environment: true, .. });
        if !self.seen.insert((user.clone(), name.clone(), by_environment)) {
            return None;
        }
        let file_name = Soname::of_file(name.as_path());
        let provider = self
            .providers
            .get(&file_name)
            .filter(|_| !is_of_rocm)
            .map(|places| places[0].to_owned());
        let misplaced = |path: &Path| {
            let (folder, _) = misplaced_folder(path, self.tree.arch)?;
            (self.advice.profile == Profile::Movable).then_some(folder)
        };
        let cause = match (&end, &provider) {
            (End::Refused { path, .. }, _) => Cause::Malformed(path.clone()),
            (_, Some(provider)) => match (misplaced(provider), misplaced(&user)) {
                (Some(folder), None) | (None, Some(folder)) => Cause::Misplaced(folder),
                _ => Cause::Unreachable(name.clone()),
            },
            (_, None) => {
                self.broken.get(name).cloned().unwrap_or_else(|| Cause::Absent(name.clone()))
            }
        };
        let is_lacking = matches!((&end, &cause), (End::Missing, Cause::Absent(_)));
        let lack = self.rocm.filter(|_| is_lacking).map(|rocm| {
            let (why, help) = rocm.explain_lack(name, &user, is_of_rocm);
            Diagnosis { why, help: help.into() }
        });
        let (name, advice, reached_from) = (name.clone(), self.advice, None);
        Some(Fault {
            user,
            name,
            opened,
            end,
            searched,
            cause,
            provider,
            lack,
            reached_from,
            advice,
        })
    }
}
