use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::prelude::*;
use crate::format::prose::some_of;
use crate::inspect::verify::package_files::{PackageFile, contains};
use crate::inspect::verify::references::cmake::{self, Reference, Wanted};
use crate::inspect::verify::references::packages::{self, Package};
use crate::model::rocm;

const ID: RuleId = RuleId::CmakePackage;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a CMake package that names a file, or a ROCm package, that the prefix lacks",
        why: "`find_package` stops at an `include()` or a `set_and_check()` of a missing file, and \
              at an imported target whose file is missing, even one that nobody uses. It happens \
              when files are left out of a tree or installed in another folder. A line counts only \
              if a new project on Linux is sure to reach it; `stage smoke` asks the real CMake. \
              A missing ROCm package is a warning: CMake would take the host's.",
        fix: "keep the files, or leave the package's folder out with them.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let all = model.package_files();
    let mut drafts: Vec<Draft> = all.iter().filter_map(|file| exported(model, file)).collect();
    let mut reported: HashSet<_> = drafts.iter().map(|own| own.finding.path.clone()).collect();
    let files: HashMap<&Path, &PackageFile> = all.iter().map(|own| (&*own.path, own)).collect();
    let packages = packages::all(model.tree);
    for package in &packages {
        drafts.extend(without_config(model, package, &packages));
        let references = cmake::references(model.tree, &files, &package.config);
        let mut broken: Vec<Draft> =
            references.iter().filter_map(|own| follow(model, own, &packages)).collect();
        broken.retain(|draft| !reported.contains(&draft.finding.path));
        reported.extend(broken.iter().map(|draft| draft.finding.path.clone()));
        drafts.extend(broken);
    }
    // A config file may reach an export under a condition that cannot be known here.
    let is_unjudged_export = |own: &&PackageFile| {
        own.exports_targets() && contains(&own.live, "GLOB") && !reported.contains(&own.path)
    };
    for export in all.iter().filter(is_unjudged_export) {
        let references = cmake::references(model.tree, &files, &export.path).into_iter();
        let own = references
            .filter(|own| own.file == export.path && matches!(own.to, Wanted::Locations(_)));
        drafts.extend(own.filter_map(|own| follow(model, &own, &packages)));
    }
    drafts.into_iter().map(Draft::latent).collect()
}

/// An export is judged by itself too, since a project may include one that no config file does.
fn exported(model: &Model<'_>, file: &PackageFile) -> Option<Draft> {
    if !file.exports_targets() {
        return None;
    }
    // Packages work their prefix out in many ways, always as a folder above their own.
    let is_missing =
        |path: &Path| file.path.ancestors().skip(1).all(|base| model.lacks(&base.join(path)));
    let missing: Vec<(usize, &Path)> =
        file.imported_paths().filter(|(_, path)| is_missing(path)).collect();
    let &(line, first) = missing.first()?;
    let names = some_of(missing.iter().map(|(_, path)| show(path)), 3);
    let finding = lacking(&file.path, line, &names, first);
    Some(finding.caused_by(Cause::Own(names)))
}

fn lacking(file: &Path, line: usize, names: &str, first: &Path) -> Finding {
    let headline = format!("{}:{line} names {names}, which the prefix lacks", show(file));
    let help = format!("install {}, or leave out {}", show(first), show(paths::parent(file)));
    Finding::new(ID, Error, file, headline).at_line(line).help(help)
}

fn without_config(model: &Model<'_>, package: &Package, all: &[Package]) -> Option<Draft> {
    let Package { config, name } = package;
    let is_absent = model.tree.node(config).is_none() && named(model, name, all).next().is_none();
    is_absent.then(|| {
        Finding::of_file(ID, Error, config, "is missing")
            .detail(format!("its version file is there, but find_package({}) fails", show(name)))
            .help(format!("install it, or leave out {}", show(paths::parent(config))))
            .into()
    })
}

/// The packages of this name that have their config file.
fn named<'a>(
    model: &'a Model<'_>,
    name: &'a str,
    all: &'a [Package],
) -> impl Iterator<Item = &'a Package> {
    all.iter().filter(move |own| own.name.eq_ignore_ascii_case(name) && !model.lacks(&own.config))
}

fn follow(model: &Model<'_>, reference: &Reference, all: &[Package]) -> Option<Draft> {
    let Reference { file, line, to } = reference;
    let missing = |path: &Path| {
        let finding = lacking(file, *line, &show(path), path);
        finding.caused_by(Cause::Own(show(path))).symptom_of(model.dead_link(path))
    };
    match to {
        Wanted::Path(path) => model.lacks(path).then(|| missing(path)),
        Wanted::Locations(glob) => Some(missing(glob)),
        Wanted::Package { name, has_version } => {
            if let Some(first) = named(model, name, all).next() {
                let mut files = named(model, name, all).flat_map(Package::version_files);
                let has_none = *has_version && files.all(|file| model.lacks(&file));
                return has_none.then(|| missing(&first.version_files()[0]));
            }
            let is_reported = all.iter().any(|own| own.name.eq_ignore_ascii_case(name));
            if !rocm::is_project(name) || is_reported || model.takes_rocm_from_host() {
                return None;
            }
            let headline = format!("the CMake package {name} is missing from the prefix");
            let finding = Finding::new(ID, Warning, file, headline)
                .at_line(*line)
                .about(file, format!("needs it in line {line}"))
                .detail(format!(
                    "there is no {name}Config.cmake or {}-config.cmake",
                    name.to_lowercase()
                ))
                .help(format!("add that package to {}", model.advice.place()));
            Some(finding.caused_by(Cause::Own(name.clone())))
        }
    }
}
