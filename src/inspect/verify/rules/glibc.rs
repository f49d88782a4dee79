use super::prelude::*;
use crate::model::host::glibc;

const NAME: &str = RuleId::Glibc.name();

pub const RULE: Rule = Rule {
    id: RuleId::Glibc,
    topic: Topic {
        name: NAME,
        finds: "a file that needs a newer glibc than the host has, or than `--glibc VERSION`",
        why: "glibc is the one part that a tree cannot bring along. A file built on a newer \
              system stops with ``version `GLIBC_2.38' not found``. Versions compare as numbers.",
        fix: "build in a container whose glibc is as old as the oldest runner's.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let limits =
        [(&model.policy.glibc, "the limit is"), (&model.host.glibc.version, "the host has")];
    let stated = limits.into_iter().filter_map(|(limit, source)| Some((limit.as_ref()?, source)));
    let Some((limit, source)) = stated.min_by_key(|(limit, _)| *limit) else { return Vec::new() };

    let mut too_new = Vec::new();
    for object in model.tree.objects().filter(|object| !glibc::includes(&object.name())) {
        let needs = object
            .elf
            .version_needs
            .iter()
            .filter(|need| !need.is_weak && glibc::includes(&need.library));
        let newest = needs
            .filter_map(|need| Some((glibc::release_of(&need.name)?, need)))
            .max_by_key(|(release, _)| release.clone());
        too_new.extend(
            newest.filter(|(release, _)| release > limit).map(|newest| (newest, object.path)),
        );
    }
    too_new.sort_by(|a, b| b.0.0.cmp(&a.0.0));
    (too_new.into_iter())
        .map(|((release, need), path)| {
            Finding::new(
                NAME,
                Error,
                path,
                format!("{} needs glibc {release}, and {source} {limit}", show(path)),
            )
            .detail(format!("it asks {} for {}", need.library, need.name))
            .help(format!("build it against glibc {limit} or older"))
            .caused_by(Cause::Own(String::new()))
        })
        .collect()
}
