mod other_rocm;
mod pieces;

use std::path::Path;

use super::prelude::*;
use crate::inspect::verify::other_rocm::OtherRocm;
use crate::model::gpu_code::{self, Entry, Holder, Kind, Runtime, Scope, Survey, Unit};
use crate::model::rocm::GpuTarget;
use crate::model::spirv;
use crate::model::tree::{Node, Tree};

const ID: RuleId = RuleId::GpuTarget;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library with no code for `--gpu gfxNNN`, or code that the tree's runtime refuses",
        why: "The launch fails with \"no kernel image is available\", which many programs do not \
              check; rocBLAS aborts for want of `TensileLibrary.dat`. All GPU code counts: fat \
              binaries, static archives, loose code objects and bundles, the kernel folders of the \
              math libraries, and kpack archives. Of a kernel folder, each file counts that the \
              library would open. The tree's HIP and ROCr must know the GPU. `xnack` and \
              `sramecc` must agree where both sides state them. A generic target of the GPU's \
              family passes, and so does `amdgcnspirv`, unless the tree's own HIP or comgr cannot \
              use it. With `--gpu amdgcnspirv` they must, even in a tree with no GPU code. Code \
              in an unknown format is a warning that says \"not checked\".\n\n\
              Three faults need no `--gpu`: a version of code object or compressed bundle that \
              the tree's runtime refuses, a file whose kpack archives are all missing, and a \
              library with no kernel folder.",
        fix: "add `--offload-arch=gfxNNN` to the build. `stage targets PREFIX` lists what the tree \
              has.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    if let Some(rocm) = model.rocm {
        return check_against(model, rocm);
    }
    let (tree, gpus) = (model.tree, &model.policy.gpu);
    let runtime = Runtime::of(tree);
    if gpus.is_empty() {
        return check_for_any_gpu(model, &runtime);
    }
    let survey = model.gpu_code();
    let mut drafts = Vec::new();
    for gpu in gpus {
        match obstacle(&runtime, gpu) {
            Some(draft) => drafts.push(draft),
            None => drafts.extend(for_gpu(tree, survey, &runtime, gpu)),
        }
    }
    drafts.extend(survey.unread.iter().map(|(path, error)| unread(path, error)));
    drafts
}

/// The tree's code and that of the libraries which it loads, for the runtime that it gets.
fn check_against<'a>(model: &Model<'a>, rocm: &'a OtherRocm) -> Vec<Draft> {
    let (gpus, runtime) = (&model.policy.gpu, other_rocm::runtime(model, rocm));
    let (own, loaded) = (other_rocm::own_code(model), other_rocm::loaded_code(model, rocm));
    let mut drafts = Vec::new();
    if gpus.is_empty() {
        for holder in &own.holders {
            let of_unit =
                |unit: &Unit| refused(holder, &Vec::from_iter(&unit.entries), &runtime, "any GPU");
            drafts.extend(holder.units.iter().find_map(of_unit));
        }
        let lost = pieces::missing_folders(&loaded.tree);
        drafts.extend(lost.map(|draft| loaded.filed_under_user(draft)));
    }
    for gpu in gpus {
        if let Some(draft) = obstacle(&runtime, gpu) {
            drafts.push(draft);
            continue;
        }
        drafts.extend(for_gpu(model.tree, &own, &runtime, gpu));
        let of_rocm = for_gpu(&loaded.tree, &loaded.survey, &runtime, gpu);
        drafts.extend(of_rocm.into_iter().map(|draft| loaded.filed_under_user(draft)));
    }
    drafts.extend(own.unread.iter().map(|(path, error)| unread(path, error)));
    let of_rocm = loaded.survey.unread.iter().map(|(path, error)| unread(path, error));
    drafts.extend(of_rocm.map(|draft| loaded.filed_under_user(draft)));
    drafts
}

/// No file's code matters until the runtime knows the GPU, or can take SPIR-V at all.
fn obstacle(runtime: &Runtime<'_>, gpu: &GpuTarget) -> Option<Draft> {
    match gpu.is_spirv() {
        true => Some(spirv::obstacle_in(runtime)?.finding(ID).into()),
        false => Some(unknown(&runtime.name(runtime.not_knowing(gpu)?), gpu)),
    }
}

fn for_gpu(tree: &Tree, survey: &Survey, runtime: &Runtime<'_>, gpu: &GpuTarget) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for holder in &survey.holders {
        let cause = || match &holder.kind {
            Kind::FatBinary | Kind::File | Kind::Alternatives => gpu.to_string(),
            // One lost archive leaves several libraries without code, and is one fault.
            Kind::Kpack(archives) => {
                format!("{gpu} {}", archives.places(Some(gpu.processor())).join(" "))
            }
            Kind::Kernels(_) | Kind::SharedKernels => format!("{gpu} {}", show(&holder.path)),
        };
        // Files share a finding only if all that it says is true of each.
        let lack = lack(tree, holder, gpu, survey);
        drafts.extend(lack.or_else(|| only_with_xnack(tree, holder, gpu, survey)).map(|finding| {
            let claim = Vec::from_iter(finding.evidence.iter().map(ToString::to_string));
            finding.caused_by(Cause::Own(cause())).claiming(claim.concat())
        }));
        drafts.extend(
            holder
                .units
                .iter()
                .find_map(|unit| refused(holder, &unit.chosen(gpu), runtime, &gpu.to_string())),
        );
    }
    drafts
}

/// That the tree's runtime does not know `gpu`. What else the tree lacks for it follows from that.
pub fn unknown_gpu(gpu: &GpuTarget) -> Cause {
    Cause::Own(format!("unknown {}", gpu.processor()))
}

fn unknown(library: &Path, gpu: &GpuTarget) -> Draft {
    let name = gpu.processor();
    Finding::new(ID, Error, library, format!("the tree's runtime does not know {name}"))
        .about(library, "has a table of GPUs without it, so a program finds no device")
        .help(format!("stage a ROCm release that supports {name}"))
        .caused_by(unknown_gpu(gpu))
}

/// Reads no more than fat binaries, unless the tree has GPU code and an old runtime.
fn check_for_any_gpu(model: &Model<'_>, runtime: &Runtime<'_>) -> Vec<Draft> {
    let may_be_code = |(path, node): (&Path, &Node)| match node {
        Node::Plain(_) => [".co", ".hsaco"].iter().any(|end| paths::name(path).ends_with(end)),
        _ => matches!(node, Node::Foreign) || node.elf().is_some_and(|elf| elf.has_gpu_code),
    };
    let is_at_risk = model.tree.entries().any(may_be_code) && runtime.refuses_a_version();
    let everything = is_at_risk.then(|| Survey::of(model.tree, Scope::Everything));
    let mut drafts: Vec<Draft> = pieces::missing_folders(model.tree).collect();
    for holder in &everything.as_ref().unwrap_or(model.gpu_code()).holders {
        match &holder.kind {
            Kind::Kpack(archives) if archives.ways.is_empty() => {
                let places = archives.places(None).join(" or ");
                let finding = pieces::missing_archive(holder, "GPU code", &places);
                drafts.push(finding.caused_by(Cause::Own(places)));
            }
            _ => drafts.extend(holder.units.iter().find_map(|unit| {
                // Whether other limits matter depends on which entry a GPU would choose.
                let version = |entry: &Entry| Entry {
                    version: entry.version,
                    compression: entry.compression,
                    ..Entry::default()
                };
                let versions: Vec<Entry> = unit.entries.iter().map(version).collect();
                refused(holder, &versions.iter().collect::<Vec<_>>(), runtime, "any GPU")
            })),
        }
    }
    drafts
}

fn lack(tree: &Tree, holder: &Holder, gpu: &GpuTarget, survey: &Survey) -> Option<Finding> {
    let (path, shown) = (&holder.path, show(&holder.path));
    let bare = holder.units.iter().find(|unit| unit.chosen(gpu).is_empty());
    let no_code = |severity, unit: &Unit| {
        Finding::new(ID, severity, path, format!("{shown} has no code for {gpu}"))
            .detail(format!("it has code for {}", unit.targets().join(", ")))
            .help(format!("build it with --offload-arch={gpu}"))
    };
    match &holder.kind {
        _ if survey.has_counterpart(tree, holder, gpu) => None,
        Kind::FatBinary | Kind::File | Kind::Alternatives => bare.map(|unit| no_code(Error, unit)),
        Kind::SharedKernels => bare.map(|unit| {
            no_code(Warning, unit).detail("only the functions that load this file fail")
        }),
        Kind::Kpack(archives) => pieces::of_archives(tree, holder, archives, gpu, survey),
        Kind::Kernels(folder) => pieces::of_folder(tree, holder, folder, gpu),
    }
}

/// XNACK is off unless a user turns it on.
fn only_with_xnack(
    tree: &Tree,
    holder: &Holder,
    gpu: &GpuTarget,
    survey: &Survey,
) -> Option<Finding> {
    let is_plain = matches!(holder.kind, Kind::FatBinary | Kind::File | Kind::Alternatives);
    let usual = GpuTarget::of_code(&format!("{gpu}:xnack-"));
    if !is_plain || gpu.feature("xnack").is_some() || !holder.runs_on(gpu) {
        return None;
    }
    let mut finding = lack(tree, holder, &usual, survey)?;
    finding.severity = Warning;
    Some(finding.detail(format!(
        "it runs only with HSA_XNACK=1; if that is meant, pass --gpu {gpu}:xnack+"
    )))
}

/// A bundle's entries stand in for each other, so all must be refused. Of files, any one counts.
fn refused(holder: &Holder, entries: &[&Entry], runtime: &Runtime<'_>, gpu: &str) -> Option<Draft> {
    let is_refused = |entry: &&&Entry| !runtime.refusals(entry, gpu).is_empty();
    let needs_all = matches!(holder.kind, Kind::Kernels(_) | Kind::Alternatives);
    let entry = entries.iter().find(is_refused)?;
    if !needs_all && !entries.iter().all(|entry| is_refused(&entry)) {
        return None;
    }
    let refusals = runtime.refusals(entry, gpu);
    let headline =
        format!("the tree's runtime cannot load the code of {} on {gpu}", show(&holder.path));
    let mut finding = Finding::new(ID, Error, &holder.path, headline).help(refusals[0].help);
    if !entry.target.is_empty() {
        finding = finding.detail(format!("the code that fits is for {}", entry.target));
    }
    for refusal in &refusals {
        finding = finding.about(&runtime.name(refusal.library), refusal.fault);
    }
    Some(finding.caused_by(Cause::Own(refusals[0].fault.into())))
}

fn unread(path: &Path, error: &gpu_code::Error) -> Draft {
    let (severity, state, help) = match error {
        gpu_code::Error::Unsupported(_) => {
            (Warning, "was not checked", "run it on that GPU to be sure")
        }
        _ => (Error, "cannot be read", "install it again"),
    };
    Finding::new(ID, severity, path, format!("the GPU code of {} {state}", show(path)))
        .detail(error.to_string())
        .help(help)
        .caused_by(Cause::Own(show(path)))
        .symptom_of([Cause::Malformed(path.into())])
}
