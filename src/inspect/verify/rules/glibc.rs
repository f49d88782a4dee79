use super::prelude::*;
use crate::inspect::verify::manylinux::{Manylinux, split_version};
use crate::model::elf::{Version, VersionNeed};
use crate::model::host::glibc;
use crate::model::tree::Object;

const ID: RuleId = RuleId::Glibc;
const HOST_HAS: &str = "the host has";

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a file that needs a newer glibc than the host has, than `--glibc VERSION`, or \
                than its wheel's tag allows",
        why: "glibc is the one part that a tree cannot bring along. A file built on a newer \
              system stops with ``version `GLIBC_2.38' not found``. The host's own files are \
              asked for each version, since distributions add some to older releases. Against a \
              number, a `GLIBC_ABI_*` marker of no known release is too new. A manylinux tag \
              also limits the versions of libstdc++, libgcc_s, libatomic and zlib.",
        fix: "build in a container whose glibc is as old as the oldest runner's.",
    },
    check,
};

/// Sorts as releases do, with an unknown one last.
fn age(need: &VersionNeed) -> (bool, Option<Version>) {
    let release = glibc::release_of(&need.name);
    (release.is_none(), release)
}

fn exceeds(need: &VersionNeed, limit: &Version) -> bool {
    glibc::release_of(&need.name).is_none_or(|release| release > *limit)
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tag = model.options.tag.as_ref();
    let stated = [
        model.policy.glibc.as_ref().map(|limit| (limit, "the limit is".to_owned())),
        tag.map(|tag| (&tag.glibc, format!("the tag {tag} allows"))),
    ];
    let stated = stated.into_iter().flatten().min();
    let host = model.host.glibc.version.as_ref().filter(|_| !model.goes_by_tag());
    let host_lacks = |need: &VersionNeed, version| match model.loader.system_library(&need.library)
    {
        Some(own) if !own.elf().versions.is_empty() => !own.elf().defines_version(&need.name),
        _ => exceeds(need, version),
    };

    let (mut too_new, mut drafts) = (Vec::new(), Vec::new());
    let mut verdicts: foldhash::HashMap<_, bool> = Default::default();
    for object in model.tree.objects().filter(|object| !glibc::includes(&object.name())) {
        let needs = || {
            object.elf.version_needs.iter().filter(|need| {
                !need.is_weak
                    && glibc::includes(&need.library)
                    && glibc::is_public_version(&need.name)
            })
        };
        let by_limit = stated.as_ref().and_then(|(limit, source)| {
            let newest =
                needs().filter(|need| exceeds(need, limit)).max_by_key(|need| age(need))?;
            Some((newest, *limit, source.as_str()))
        });
        let by_host = host.and_then(|version| {
            let lacking = needs().filter(|need| {
                *verdicts
                    .entry((&need.library, &need.name))
                    .or_insert_with(|| host_lacks(need, version))
            });
            Some((lacking.max_by_key(|need| age(need))?, version, HOST_HAS))
        });
        let lowest = by_limit.into_iter().chain(by_host).min_by_key(|(_, limit, _)| *limit);
        too_new.extend(lowest.map(|lowest| (object.path, lowest)));
        drafts.extend(tag.map(|tag| beyond_tag(model, object, tag)).unwrap_or_default());
    }
    too_new.sort_by_cached_key(|(_, (need, ..))| std::cmp::Reverse(age(need)));
    let draft =
        |(path, (need, limit, source)): (&std::path::Path, (&VersionNeed, &Version, &str))| {
            let claim = match glibc::release_of(&need.name) {
                Some(release) => format!("needs glibc {release}, and {source} {limit}"),
                None => format!("needs a glibc with {}, and {source} {limit}", need.name),
            };
            let mut help = format!("build it against glibc {limit} or older");
            if source == HOST_HAS && model.host.is_live() {
                help += "; if it is for another machine, give that one's root as --sysroot DIR";
            }
            Finding::of_file(ID, Error, path, &claim)
                .detail(format!("it asks {} for {}", need.library, need.name))
                .help(help)
                .caused_by(Cause::Own(claim))
        };
    too_new.into_iter().map(draft).chain(drafts).collect()
}

/// For each library that the wheel takes from the host, the newest version that the tag forbids.
fn beyond_tag(model: &Model<'_>, object: Object<'_>, tag: &Manylinux) -> Vec<Draft> {
    let draft = |needs: &[VersionNeed]| {
        let required = needs.iter().filter(|need| !need.is_weak);
        let exceeding =
            required.filter_map(|need| Some((need, tag.exceeded(&need.name, model.tree.arch)?)));
        let (need, limit) = exceeding.max_by_key(|(need, _)| split_version(&need.name))?;
        let claim =
            format!("needs {} of {}, and the tag {tag} allows {limit}", need.name, need.library);
        let finding = Finding::of_file(ID, Error, object.path, &claim)
            .help(format!("build it in a {tag} container, or give the wheel a newer tag"));
        (!model.providers().contains_key(&need.library))
            .then(|| finding.caused_by(Cause::Own(claim)))
    };
    object.elf.version_needs.chunk_by(|a, b| a.library == b.library).filter_map(draft).collect()
}
