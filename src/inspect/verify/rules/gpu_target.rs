use super::prelude::*;

const NAME: &str = RuleId::GpuTarget.name();

pub const RULE: Rule = Rule {
    id: RuleId::GpuTarget,
    topic: Topic {
        name: NAME,
        finds: "a fat binary with no code for `--gpu gfxNNN`",
        why: "The launch fails with \"no kernel image is available\", which many programs do not \
              check. Plain and compressed offload bundles are read. `xnack` and `sramecc` must \
              agree where both sides state them; a generic target of the GPU's family passes, and \
              so does `amdgcnspirv`.",
        fix: "add `--offload-arch=gfxNNN` to the build. `stage resolve FILE` lists a file's targets.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for gpu in &model.policy.gpu {
        for (path, bundles) in model.bundles() {
            let finding = |headline| Finding::new(NAME, Error, path, headline);
            let lacks_code = |targets: &&Vec<String>| {
                !targets.is_empty() && !targets.iter().any(|code| gpu.runs(code))
            };
            match bundles {
                Ok(bundles) => drafts.extend(bundles.iter().find(lacks_code).map(|targets| {
                    finding(format!("{} has no code for {gpu}", show(path)))
                        .detail(format!("it has code for {}", targets.join(", ")))
                        .help(format!("build it with --offload-arch={gpu}"))
                        .caused_by(Cause::Own(gpu.to_string()))
                })),
                Err(cause) => drafts.push(
                    (finding(format!("the GPU code of {} cannot be read", show(path)))
                        .detail(cause))
                    .help("install it again")
                    .caused_by(Cause::Own(show(path)))
                    .symptom_of([Cause::Malformed(path.into())]),
                ),
            }
        }
    }
    drafts
}
