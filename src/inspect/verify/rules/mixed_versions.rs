use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;

use super::prelude::*;
use crate::model::elf::{Soname, is_wheel_hash};
use crate::model::loader::{Mapped, Process};
use crate::model::rocm::FACTS;

const ID: RuleId = RuleId::MixedVersions;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "two LLVMs, two copies of a ROCm runtime, or two majors of one library, in one process",
        why: "Both export the same symbols, and each call goes to whichever was loaded first. Two \
              LLVMs usually abort at start-up with \"Option registered more than once\". The \
              parts of a split LLVM count as LLVM, and a copy that a wheel has renamed counts as the \
              original. Two versions in one tree are fine as long as no process loads both.",
        fix: "build everything that shares a process against one version.",
    },
    check,
};

const LLVM: &str = "libLLVM";

/// What a library's name says about its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Release<'a> {
    family: &'a str,
    major: Option<&'a str>,
    /// It keeps state for the whole process, so a second copy of any version is a fault.
    is_singleton: bool,
}

fn release(name: &Soname) -> Release<'_> {
    let stem = name
        .stem()
        .rsplit_once('-')
        .filter(|(_, end)| is_wheel_hash(end))
        .map_or(name.stem(), |(own, _)| own);
    let (family, major, is_singleton) = match (stem.strip_prefix("libLLVM-"), stem) {
        (Some(version), _) if version.starts_with(|c: char| c.is_ascii_digit()) => {
            (LLVM, version.split('.').next(), true)
        }
        (_, LLVM | "libLLVMSupport") => (LLVM, name.major(), true),
        _ if stem.starts_with(LLVM) || stem == "libclang-cpp" => (LLVM, name.major(), false),
        _ if FACTS.linked.iter().any(|runtime| runtime == stem) => (stem, name.major(), true),
        _ => (name.stem(), name.major(), false),
    };
    Release { family, major: major.map(|major| major.trim_end_matches("git")), is_singleton }
}

impl Release<'_> {
    fn clashes(self, other: Release<'_>) -> bool {
        let differ = self.major.zip(other.major).is_some_and(|(own, other)| own != other);
        differ || (self.is_singleton && other.is_singleton)
    }
}

/// Whether this rule reports a process that has both.
pub fn clash(one: &Soname, other: &Soname) -> bool {
    let (one, other) = (release(one), release(other));
    one.family == other.family && one.clashes(other)
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for process in model.runs().iter().map(|run| &run.process) {
        // A family is reported once for each process, and then has no list.
        let mut families: HashMap<&str, Option<Vec<_>>> = HashMap::default();
        for object in &process.objects {
            let Some(name) = &object.elf().soname else { continue };
            let own = release(name);
            let slot = families.entry(own.family).or_insert(Some(Vec::new()));
            let Some(loaded) = slot else { continue };
            let clashes = |(release, earlier): &&(Release<'_>, &Rc<Mapped>)| {
                // A compatibility library forwards to the newer one on purpose.
                let forwards = earlier.name().stem() == name.stem() || release.is_singleton;
                own.clashes(*release) && !(forwards && earlier.elf().links(name))
            };
            match loaded.iter().find(clashes) {
                Some((_, earlier)) => {
                    drafts.push(draft(process, earlier, object, own.family));
                    *slot = None;
                }
                None => loaded.push((own, object)),
            }
        }
    }
    drafts
}

fn draft(process: &Process, earlier: &Rc<Mapped>, later: &Rc<Mapped>, family: &str) -> Draft {
    let root = process.objects[0].place();
    let claim = match earlier.name() == later.name() {
        true => format!("loads two copies of {}", later.name()),
        false => format!("loads both {} and {}", earlier.name(), later.name()),
    };
    Finding::of_file(ID, Error, root, &claim)
        .about(user_of(process, earlier), format!("brings in {}", show(earlier.place())))
        .about(user_of(process, later), format!("brings in {}", show(later.place())))
        .help(format!("build both users against one {family}"))
        .caused_by(Cause::Own(claim))
}

fn user_of<'p>(process: &'p Process, object: &Rc<Mapped>) -> &'p Path {
    let loads_it = |index: usize| Rc::ptr_eq(&process.objects[index], object);
    let load = process.loads.iter().find(|load| load.found().is_some_and(loads_it));
    process.objects[load.map_or(0, |load| load.by)].place()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn which_names_clash() {
        for (one, other, expected) in [
            ("libLLVM-15.so.1", "libLLVM.so.19.1", true),
            ("libLLVM.so.19.0git", "libLLVMSupport.so.19.1", true),
            ("libLLVMCore.so.19.1", "libLLVMSupport.so.20.0git", true),
            ("libLLVMCore.so.19.1", "libLLVMSupport.so.19.1", false),
            ("libclang-cpp.so.15", "libLLVM-15.so.1", false),
            ("libclang.so.13", "libLLVM.so.19.1", false),
            ("libamdhip64-0a1b2c3d.so.6.4", "libamdhip64.so.6", true),
            ("libamdhip64.so", "libamdhip64.so.6", true),
            ("libgfortran-0a1b2c3d.so.5", "libgfortran-11111111.so.4", false),
            ("libx.so.1", "libx.so.2", true),
        ] {
            let names = [one, other].map(Soname::new);
            let (a, b) = (release(&names[0]), release(&names[1]));
            assert_eq!(a.family == b.family && a.clashes(b), expected, "{one} and {other}");
        }
    }
}
