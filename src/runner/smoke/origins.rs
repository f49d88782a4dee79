use super::context::Context;
use super::report::Status;
use crate::format::prose::plural;
use crate::model::elf::Soname;
use crate::model::host::glibc;
use crate::report::{self, Finding, RuleId, Severity, Topic, TopicId};
use crate::runner::run::load_log::{Kind, Observed, Seen};
use crate::sys::Result;
use crate::sys::paths::show;

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("origins"),
    finds: "a library, loaded during the other steps, that came from neither the tree nor glibc",
    why: "`stage verify` predicts loads; this step sees them, through ld.so's audit interface. \
          Its findings are named `host-rocm` and `host-library`, and the tree's `allow-host` list \
          applies as it does there.",
    fix: "run `stage verify`, which names the cause.",
};

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let (watch, policy) = (&context.harness.watch, &context.manifest.policy);
    let all = context.observed.all.union(&context.observed_in_builds.all).cloned().collect();
    let mut findings = watch.findings(&Observed { all, ..Observed::default() });
    let outside: Vec<&Seen> =
        context.observed.all.iter().filter(|seen| seen.kind == Kind::Library).collect();
    let is_from_outside = |asker| outside.iter().any(|seen| seen.opened == asker);
    let mut allowed = Vec::new();
    let mut strays = Vec::new();
    // What a library of the host loads in turn is not reported, nor what the host preloads.
    for seen in outside.iter().filter(|seen| !is_from_outside(seen.asker.as_path())) {
        let name = Soname::of_file(&seen.opened);
        let is_preloaded =
            context.host.preloads.iter().any(|preload| preload.as_path() == seen.name);
        let is_ours =
            context.virtual_gpus.as_ref().is_some_and(|gpus| gpus.driver.is_stand_in(&seen.opened));
        if glibc::includes(&name) || watch.is_host_rocm(seen) || is_preloaded || is_ours {
            continue;
        }
        if policy.allows_from_host(&name) {
            allowed.push(name.to_string())
        } else {
            strays.push(*seen)
        }
    }
    strays.dedup_by_key(|seen| &seen.real);
    allowed.dedup();
    for seen in strays {
        let headline =
            format!("{} came from the host: {}", Soname::of_file(&seen.opened), show(&seen.real));
        findings.push(watch.load_finding(RuleId::HostLibrary, Severity::Error, seen, headline));
    }
    let is_excepted = |finding: &Finding| {
        let real = context.tree.resolve(&finding.path).map(|(real, _)| real).unwrap_or_default();
        let is_covered =
            |rule| [&finding.path, &real].iter().any(|path| policy.has_exception(rule, path));
        finding.rule.rule().is_some_and(is_covered)
    };
    findings.retain(|finding| !is_excepted(finding));
    for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Error) {
        finding.help = TOPIC.help().into();
    }

    let (status, detail) = match report::count(&findings, Severity::Error) {
        0 if allowed.is_empty() => {
            (Status::Passed, "every library came from the prefix or glibc".into())
        }
        0 => (Status::Passed, format!("from the host: only glibc, {}", allowed.join(", "))),
        count => (Status::Failed, format!("{} came from the host", plural(count, "file"))),
    };
    context.step(&TOPIC, "", status, detail);
    context.report.findings.extend(findings);
    Ok(())
}
