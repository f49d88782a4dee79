use std::path::Path;

use super::prelude::*;
use crate::inspect::verify::references::directives::Compile;
use crate::inspect::verify::references::headers::{self, Missing, Rank, Walk};
use crate::model::rocm::FACTS;
use crate::model::tree::Object;
use crate::report::Severity;

const ID: RuleId = RuleId::Header;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a header that another includes, or that a library compiles at run time, and that the prefix lacks",
        why: "The compile fails, or takes the header of the host's ROCm. Includes are followed from \
              each header that lies directly in one of ROCm's folders, and from other libraries' \
              `x/x.h`. One counts only if a compile for AMD's GPUs on Linux is sure to reach it; \
              `stage smoke` asks the real compiler. It is an error below one of ROCm's main \
              headers, and otherwise a warning, as it is where the whole project is absent. MIOpen \
              and others that use hiprtc hold kernel sources, whose includes a tree needs even if \
              nothing is built against it.",
        fix: "install the header, from the same release as the file that includes it.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let libraries = model.tree.libraries();
    let mut drafts: Vec<Draft> = libraries.flat_map(|own| at_run_time(model, own)).collect();
    let mut walk = Walk::new(model.tree, Compile::Ahead);
    for start in headers::starts(model.tree) {
        for missing in walk.missing_below(&start) {
            let is_project_absent = headers::is_of_rocm(&missing.include.name)
                && (missing.include.name.split('/').next())
                    .is_some_and(|folder| !model.tree.has(start.root.join(folder)));
            if is_project_absent && model.takes_rocm_from_host() {
                continue;
            }
            let is_error = start.rank == Rank::RocmTop && !is_project_absent;
            let finding = finding(model, if is_error { Error } else { Warning }, &missing);
            drafts.extend(draft(model, finding, &missing.path));
        }
    }
    let named: Vec<String> = drafts.iter().map(|draft| draft.finding.headline().into()).collect();
    let mut absent = absent_tops(model);
    absent.retain(|draft| named.iter().all(|headline| *headline != draft.finding.headline()));
    drafts.extend(absent);
    for (path, cause) in walk.unread {
        let headline = format!("not checked, for it cannot be read: {}", show(&path));
        let finding = Finding::new(ID, Warning, path, headline).detail(&cause);
        drafts.push(finding.help("make it readable").caused_by(Cause::Own(cause)));
    }
    drafts
}

/// The main headers that are missing from a project whose other headers are installed.
fn absent_tops(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for root in headers::ROOTS.map(Path::new) {
        let known = FACTS.headers_and_packages.installed_with.iter();
        for (witness, tops) in known.filter(|(witness, _)| model.tree.has(root.join(witness))) {
            for path in tops.iter().map(|top| root.join(top)) {
                let finding =
                    Finding::new(ID, Warning, &path, format!("{} is missing", show(&path)))
                        .detail(format!("programs include it, and it comes with {}", show(witness)))
                        .help(format!("add {} to {}", show(&path), model.advice.place()));
                drafts.extend(draft(model, finding, &path));
            }
        }
    }
    drafts
}

fn finding(model: &Model<'_>, severity: Severity, missing: &Missing) -> Finding {
    let Missing { file, include, path } = missing;
    let file = paths::confine(file).unwrap_or_else(|| file.clone());
    Finding::new(ID, severity, &file, format!("{} is missing", show(path)))
        .at_line(include.line)
        .about(&file, format!("includes {} in line {}", show(&include.name), include.line))
        .help(format!("add {} to {}", show(path), model.advice.place()))
}

/// `None` if the header is there after all, through a link that leaves a tree that stays in place.
fn draft(model: &Model<'_>, finding: Finding, missing: &Path) -> Option<Draft> {
    let draft = finding.caused_by(Cause::Own(show(missing))).latent();
    model.lacks(missing).then(|| draft.symptom_of(model.dead_link(missing)))
}

fn at_run_time(model: &Model<'_>, library: Object<'_>) -> Vec<Draft> {
    let names = match headers::compiled_at_run_time(library) {
        Ok(names) => names,
        Err(error) => {
            let finding =
                Finding::of_file(ID, Warning, library.path, "was not searched for kernels");
            let draft = Draft::from(finding.detail(error.to_string()).help("install it again"));
            return vec![draft.symptom_of([Cause::Malformed(library.path.into())])];
        }
    };
    let mut walk = Walk::new(model.tree, Compile::AtRunTime);
    let mut drafts = Vec::new();
    for name in names {
        let missing = match headers::find(model.tree, &name) {
            Some(header) => walk.missing_below(&header).into_iter().map(|own| own.path).collect(),
            None if model.takes_rocm_from_host() => Vec::new(),
            None => vec![Path::new("include").join(&name)],
        };
        for path in missing {
            let finding =
                Finding::new(ID, Warning, library.path, format!("{} is missing", show(&path)))
                    .about(
                        library.path,
                        format!("compiles kernels at run time that include {}", show(&name)),
                    )
                    .help(format!("keep {} and what it includes, also in a runtime", show(&path)));
            drafts.extend(draft(model, finding, &path));
        }
    }
    drafts
}
