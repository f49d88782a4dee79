//! What `verify` finds in the new tree and not in the old, such as a header or bitcode that is lost.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::change::{Change, Differences, Impact, Kind};
use super::side::Side;
use crate::inspect::verify::{Options, subject, verify_tree};
use crate::report::{Finding, RuleId, Severity};
use crate::sys::Result;
use crate::sys::paths::show;

/// `loading/`, `gpu.rs` and `files.rs` compare these matters more finely, and paths differ with each build.
const NOT_ASKED: [RuleId; 15] = [
    RuleId::NothingChecked,
    RuleId::Symlink,
    RuleId::SonameLink,
    RuleId::Lib64,
    RuleId::Runpath,
    RuleId::HostRocm,
    RuleId::HostLibrary,
    RuleId::Unresolved,
    RuleId::LinkerName,
    RuleId::Glibc,
    RuleId::Symbol,
    RuleId::Interposed,
    RuleId::GpuTarget,
    RuleId::PathLeak,
    RuleId::Manifest,
];

/// A file that one of `known` already calls breaking gets no second line.
pub fn compare(sides: [&Side; 2], known: &[Change]) -> Differences {
    let mut found = Differences::default();
    let (old, mut new) = match rayon::join(|| findings(sides[0]), || findings(sides[1])) {
        (Ok(old), Ok(new)) => (old, new),
        (Err(error), _) | (_, Err(error)) => {
            found.not_checked.push(format!("the rules of verify: {}", error.message()));
            return found;
        }
    };
    // An old fault stays old when a version in its words changes.
    let key = |finding: &Finding| {
        (finding.rule, finding.headline().replace(|c: char| c.is_ascii_digit() || c == '.', ""))
    };
    let [before, now] =
        [&old, &new].map(|all| HashSet::from_iter(all.iter().map(|one| one.headline().to_owned())));
    let mut reworded: HashMap<_, usize> = HashMap::default();
    for finding in old.iter().filter(|one| !now.contains(one.headline())) {
        *reworded.entry(key(finding)).or_default() += 1;
    }
    new.retain(|finding| {
        !before.contains(finding.headline())
            && reworded
                .get_mut(&key(finding))
                .filter(|left| **left > 0)
                .map(|left| *left -= 1)
                .is_none()
    });

    // A library that is not found has been traced to its cause, which may be at another path.
    if known.iter().any(|one| one.kind != Kind::Symbols && !one.uses.is_empty()) {
        new.retain(|finding| finding.rule != RuleId::Dlopen.into());
    }
    let is_told = |one: &&Change| one.impact == Impact::Breaking || one.kind == Kind::Removed;
    let told: HashSet<&Path> = known.iter().filter(is_told).map(|one| &*one.path).collect();
    for finding in new.iter().filter(|one| !told.contains(&*one.path)) {
        // What the old tree did not have cannot have worked, and only a new glibc refuses a stack.
        let is_breaking = finding.severity == Severity::Error
            && finding.rule != RuleId::ExecStack.into()
            && sides[0].tree.has(&finding.path);
        let impact = if is_breaking { Impact::Breaking } else { Impact::Risky };
        let message = format!("{} [{}]", show(finding.headline()), finding.rule);
        found.changes.push(Change::new(impact, Kind::Finding, &finding.path, message));
    }
    found
}

fn findings(side: &Side) -> Result<Vec<Finding>> {
    let options = Options { ignore: NOT_ASKED.into(), ..Options::default() };
    let options = subject::options(&side.input, options, None)?;
    let mut findings = verify_tree(&side.tree, &side.host()?, &options);
    findings.retain(|one| one.severity != Severity::Note && one.rule.rule().is_some());
    Ok(findings)
}
