//! What the tree's files need from the host's libraries, and do not get.

use std::path::{Path, PathBuf};

use crate::inspect::verify::survey::Run;
use crate::model::elf::Soname;
use crate::model::host::glibc;
use crate::model::loader::Request;
use crate::model::manifest::Policy;
use crate::model::rocm::{self, Necessity};
use crate::report::RuleId;
use crate::sys::paths::show;

pub struct Unmet {
    /// The rule of `verify` whose exceptions apply.
    pub rule: RuleId,
    pub library: Soname,
    pub user: PathBuf,
    /// What is wrong with the library.
    pub fault: String,
}

impl Unmet {
    pub fn is_excepted(&self, policy: &Policy) -> bool {
        policy.has_exception(self.rule, &self.user)
    }

    /// An exception may excuse an optional plugin. It does not make ROCm itself load, and one that
    /// covers every path says nothing about this file.
    pub fn is_excused(&self, policy: &Policy) -> bool {
        let is_blanket = policy.has_exception(self.rule, Path::new("any/file"));
        self.is_excepted(policy) && !is_blanket && !rocm::is_library(&Soname::of_file(&self.user))
    }
}

pub fn missing(run: &Run) -> impl Iterator<Item = Unmet> {
    let unmet = run.process.loads.iter().enumerate().filter(|(_, load)| load.found().is_none());
    unmet.filter_map(|(index, load)| {
        let rule = match (load.request, run.opened.get(&index)) {
            (Request::Linked, _) => RuleId::Unresolved,
            (_, Some(open)) if open.necessity == Necessity::Required => RuleId::Dlopen,
            _ => return None,
        };
        let user = run.process.objects[load.by].place().to_owned();
        let fault = "cannot be loaded on this machine".into();
        Some(Unmet { rule, library: load.name.clone(), user, fault })
    })
}

pub fn too_old(run: &Run) -> impl Iterator<Item = Unmet> {
    let users = run.process.objects.iter().filter(|object| object.inside.is_some());
    let needs =
        users.flat_map(|user| user.elf().version_needs.iter().map(move |need| (user, need)));
    needs.filter(|(_, need)| !need.is_weak).filter_map(|(user, need)| {
        let library =
            run.process.named(&need.library).filter(|library| library.inside.is_none())?;
        let is_old =
            !library.elf().versions.is_empty() && !library.elf().defines_version(&need.name);
        is_old.then(|| Unmet {
            rule: if glibc::includes(&need.library) { RuleId::Glibc } else { RuleId::Symbol },
            library: need.library.clone(),
            user: user.place().to_owned(),
            fault: format!(
                "is too old: {} lacks version {}",
                show(library.place()),
                show(&need.name)
            ),
        })
    })
}
