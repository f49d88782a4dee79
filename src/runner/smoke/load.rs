use std::path::{Path, PathBuf};

use super::context::Context;
use crate::model::elf::Soname;
use crate::model::rocm::{self, FACTS};
use crate::model::tree::Tree;
use crate::report::{Finding, Severity, Topic, TopicId};
use crate::runner::probe::{Failure, Place};
use crate::sys::Result;
use crate::sys::paths::show;

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("load"),
    finds: "a ROCm library that cannot be loaded, unloaded and loaded again, or that crashes or \
            hangs at exit",
    why: "The order of static destructors can end a program that has done its work. Each library \
          gets a process of its own, with every symbol bound at once and no `LD_LIBRARY_PATH`. A \
          comgr that links a shared libLLVM cannot be loaded twice, because LLVM remembers its \
          options; that is a note, and a second process then checks that it exits cleanly.",
    fix: "run `stage verify` for a library that does not load; for a crash, look at its \
          constructors and destructors.",
};

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let of_rocm = context.tree.libraries().filter(|library| rocm::is_library(&library.name()));
    let mut libraries: Vec<PathBuf> =
        of_rocm.map(|library| context.tree.by_soname(library)).collect();
    libraries.dedup();
    if libraries.is_empty() {
        let cause = "the tree has no ROCm library";
        context.conclude(&TOPIC, "", Path::new(""), Err(Failure::new(cause)));
    }
    let mut once_only = Vec::new();
    for library in &libraries {
        let result = match context.probe("reload", library, &[])? {
            Err(failure) if is_limit_of_llvm(&context.tree, library, &failure) => {
                once_only.push(library);
                context
                    .probe("load", library, &[])?
                    .map(|_| "loads, unloads and exits; see the note")
            }
            other => other.map(|_| "loads, unloads, loads again and exits"),
        };
        context.conclude(&TOPIC, show(library), library, result.map(Into::into));
    }
    if let [first, others @ ..] = &once_only[..] {
        let names: Vec<String> = once_only.iter().map(show).collect();
        let headline = format!("{} cannot be loaded again once unloaded", names.join(" and "));
        let cause = "the shared libLLVM stays mapped, and aborts or crashes when its options are \
                     registered twice";
        let help = "only a program that calls dlclose and dlopen again is hurt; \
                    a static LLVM avoids it";
        let mut finding =
            Finding::new(TOPIC.id, Severity::Note, first, headline).detail(cause).help(help);
        finding.also = others.iter().map(Into::into).collect();
        context.report.findings.push(finding);
    }
    Ok(())
}

fn is_limit_of_llvm(tree: &Tree, library: &Path, failure: &Failure) -> bool {
    failure.place == Some(Place::LoadingAgain)
        && (failure.output.contains(&FACTS.smoke.reload_limit) || links_shared_llvm(tree, library))
}

/// By itself, or through other libraries of the tree.
fn links_shared_llvm(tree: &Tree, library: &Path) -> bool {
    let mut names = vec![Soname::of_file(library)];
    let mut left: Vec<_> = tree.libraries().collect();
    while let Some(at) = left.iter().position(|own| names.contains(&own.name())) {
        names.extend(left.swap_remove(at).elf.needs.iter().map(|need| need.name.clone()));
    }
    names.iter().any(|name| name.stem().starts_with(&FACTS.smoke.shared_llvm))
}
