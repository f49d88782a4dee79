use super::prelude::*;
use crate::inspect::verify::package_files::{Kind, Mention, PackageFile, contains, is_system_path};

const NAME: &str = RuleId::PathLeak.name();

pub const RULE: Rule = Rule {
    id: RuleId::PathLeak,
    topic: Topic {
        name: NAME,
        finds: "an absolute folder, other than the system's own, in a `.pc` file or an exported \
                CMake target; `/opt/rocm` in other live CMake or script text is a warning",
        why: "Whoever builds against the tree is sent to the folder where it was first installed, \
              or to the host's ROCm. Comments are ignored. A search hint is only a warning, since \
              it is used only when the tree lacks something; HIP's stock config has three.",
        fix: "write paths from `${pcfiledir}` or `${_IMPORT_PREFIX}`. `stage fix` does so where \
              the path leads into the tree.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for file in model.package_files() {
        if file.kind != Kind::PkgConfig
            && !file.exports_targets()
            && !contains(&file.live, "/opt/rocm")
        {
            continue;
        }
        let mentions = file.mentions();
        if let Some(leak) =
            mentions.iter().find(|found| found.is_binding && !is_system_path(found.path))
        {
            let finding = finding(file, leak, Error, "the absolute path")
                .help("make it relative to the file, or run `stage fix`");
            drafts.push(finding.caused_by(Cause::Own(show(leak.path))));
        } else if let Some(hint) =
            mentions.iter().find(|found| paths::bytes(found.path).starts_with(b"/opt/rocm"))
        {
            let finding = finding(file, hint, Warning, "the host's ROCm,")
                .help("remove the fallback, or add an exception if the tree never needs it");
            drafts.push(finding.caused_by(Cause::Own(String::new())));
        }
    }
    drafts
}

fn finding(
    file: &PackageFile,
    mention: &Mention<'_>,
    severity: crate::format::report::Severity,
    what: &str,
) -> Finding {
    let headline =
        format!("{}:{} names {what} {}", show(&file.path), mention.line, show(mention.path));
    Finding { line: Some(mention.line), ..Finding::new(NAME, severity, &file.path, headline) }
}
