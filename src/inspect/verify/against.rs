//! `verify PATH --against TREE`: a wheel, a folder or one file, as it would load with that ROCm.
//!
//! The rules are the usual ones, and PATH is their tree. TREE is part of the host (`other_rocm.rs`),
//! so a rule meets only those of its files that PATH loads.

use std::path::{Path, PathBuf};

use super::options::{Options, Profile};
use super::other_rocm::OtherRocm;
use super::{subject, survey, verdict};
use crate::model::elf::{Arch, Soname};
use crate::model::gpu_code::{self, Depth};
use crate::model::host::{Host, glibc};
use crate::model::input::{Form, Input, is_named_like_a_download};
use crate::model::loader::{Process, Start, Step};
use crate::model::tree::{Node, Tree};
use crate::report::{Finding, RuleId, Severity, TopicId};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// These concern a tree's layout, or building with it. A load that fails is reported without them.
const NOT_ABOUT_LOADING: [RuleId; 10] = [
    RuleId::Symlink,
    RuleId::SonameLink,
    RuleId::Lib64,
    RuleId::LinkerName,
    RuleId::DeviceLibs,
    RuleId::Compiler,
    RuleId::PathLeak,
    RuleId::CmakePackage,
    RuleId::Header,
    RuleId::Manifest,
];

pub struct Judged {
    pub findings: Vec<Finding>,
    /// What the paths of the findings start from.
    pub base: PathBuf,
    /// Those that were in force.
    pub options: Options,
}

pub fn judge(
    path: &Path,
    against: &Input,
    host: &Host,
    mut options: Options,
    profile: Option<Profile>,
) -> Result<Judged> {
    against.require_tree()?;
    let system = own_host(against, host)?;
    let host = system.as_ref().unwrap_or(host);
    let mut rocm = OtherRocm::new(against, host, system.is_some())?;
    let unasked = NOT_ABOUT_LOADING.into_iter().filter(|rule| !options.select.contains(rule));
    options.ignore.extend(Vec::from_iter(unasked));

    if is_one_binary(path, host.glibc.arch)? {
        options.profile = profile.unwrap_or(Profile::System);
        let (tree, findings) = judge_file(&files::real_path(path)?, host, &options, &mut rocm);
        let here = std::env::current_dir().unwrap_or_default();
        let base = tree.root.strip_prefix(here).unwrap_or(&tree.root).into();
        return Ok(Judged { findings, base, options });
    }

    let input = Input::open(path).map_err(|error| {
        let is_archive = is_named_like_a_download(paths::name(path).as_ref());
        if is_archive || Form::of(path) != Form::File || files::open(path).is_err() {
            return error;
        }
        Error::new(format!("{} is no program, library, GPU code, wheel or archive", show(path)))
            .help("for a script, name the program that it starts, or the folder of its modules")
    })?;
    if input.system.is_some() {
        return Err(Error::new(format!("{} is an image with a system of its own", show(path)))
            .help("to judge a file for that image, name the image after --against"));
    }
    let usual = if input.form == Form::Wheel { Profile::Wheel } else { Profile::System };
    let options = subject::options(&input, options, Some(profile.unwrap_or(usual)))?;
    let mut tree = Tree::scan(&input.root, host.glibc.arch)?;
    leave_out(&mut tree, &rocm.tree().root);
    let mut findings = verdict::judge_with(&tree, host, &options, Some(&rocm)).findings;
    if input.form == Form::Folder {
        judge_linked(&tree, host, &options, &mut rocm, &mut findings);
    }
    subject::add_unread(&input, &options, &mut findings);
    Ok(Judged { findings, base: path.into(), options })
}

fn judge_file(
    file: &Path,
    host: &Host,
    options: &Options,
    rocm: &mut OtherRocm,
) -> (Tree, Vec<Finding>) {
    rocm.only_start = Some(file.into());
    let tree = with_own_libraries(file, host, rocm);
    let findings = verdict::judge_with(&tree, host, options, Some(rocm)).findings;
    (tree, findings)
}

/// Adds what the folder's links lead to outside it, as if each were named by itself.
fn judge_linked(
    tree: &Tree,
    host: &Host,
    options: &Options,
    rocm: &mut OtherRocm,
    findings: &mut Vec<Finding>,
) {
    // A library that the folder needs has been judged with its user.
    let needed = survey::needed_names(tree);
    for (link, _) in tree.links().filter(|(link, _)| !needed.contains(&Soname::of_file(link))) {
        let Ok(real) = tree.disk(link).canonicalize() else { continue };
        if real.starts_with(&tree.root) || real.starts_with(&rocm.tree().root) {
            continue;
        }
        if real.is_dir() && options.runs(RuleId::NothingChecked) {
            let claim = format!("leads to a folder that was not checked, {}", show(&real));
            let finding = Finding::of_file(RuleId::NothingChecked, Severity::Warning, link, claim);
            findings.push(finding.help("verify that folder too"));
        } else if is_one_binary(&real, tree.arch).unwrap_or(false) {
            // A folder of links alone is not empty after all.
            let nothing: TopicId = RuleId::NothingChecked.into();
            let has_files = tree.entries().any(|(_, node)| node.is_file());
            findings.retain(|own| has_files || own.rule != nothing || own.path != Path::new(""));
            for mut finding in judge_file(&real, host, options, rocm).1 {
                (finding.path, finding.also) = (link.into(), Vec::new());
                findings.push(finding.about(link, format!("leads to {}", show(&real))));
            }
        }
    }
    findings.sort_by_key(|finding| finding.severity);
}

/// An image is its own host. So is a root file system, unless another is named.
fn own_host(input: &Input, host: &Host) -> Result<Option<Host>> {
    Ok(match &input.system {
        Some(system) => Some(system.host()?),
        None if host.is_live() && input.root.join("etc/ld.so.cache").exists() => {
            Some(Host::container(&input.root)?).filter(|own| own.glibc.version.is_some())
        }
        None => None,
    })
}

/// Whether it is a program, a library or GPU code. An ELF file that is none of them is an error.
fn is_one_binary(path: &Path, arch: Arch) -> Result<bool> {
    if Form::of(path) != Form::File {
        return Ok(false);
    }
    let file = files::real_path(path)?;
    let tree = Tree::of_files(std::slice::from_ref(&file), arch);
    let has_gpu_code =
        || gpu_code::read(&file, Depth::Tables).is_ok_and(|code| !code.units.is_empty());
    match tree.node(file.strip_prefix(&tree.root).unwrap_or(&file)) {
        Some(Node::Binary(binary)) if binary.elf.is_err() => Ok(true),
        Some(Node::Foreign) => Ok(true),
        _ if tree.objects().next().is_some() || has_gpu_code() => Ok(true),
        Some(Node::Binary(_)) => Err(Error::new(format!("ld.so does not load {}", show(path)))
            .help("name a program, a shared library or a file of GPU code")),
        _ => Ok(false),
    }
}

/// The file, and the libraries that search lists lead it to, apart from ROCm's.
fn with_own_libraries(file: &Path, host: &Host, rocm: &OtherRocm) -> Tree {
    let mut files = vec![file.to_owned()];
    let alone = Tree::of_files(&files, host.glibc.arch);
    let Ok(process) = Process::start(&rocm.loader(host, &alone), file, Start::Main) else {
        return alone;
    };
    for load in &process.loads {
        let (Some(index), Some(attempt)) = (load.found(), load.attempts.last()) else { continue };
        let library = &process.objects[index];
        if !matches!(attempt.step, Step::Cache | Step::Default)
            && library.in_rocm.is_none()
            && library.binary.disk.as_ref() == Some(&library.real)
            && !glibc::includes(&library.name())
        {
            files.push(library.real.clone());
        }
    }
    Tree::of_files(&files, host.glibc.arch)
}

/// A ROCm that lies in the folder that is judged is no part of that.
fn leave_out(tree: &mut Tree, rocm: &Path) {
    let inner = rocm.strip_prefix(&tree.root).ok().filter(|own| !paths::bytes(own).is_empty());
    let below = inner.into_iter().flat_map(|inner| tree.below(inner));
    for path in Vec::from_iter(below.map(|(path, _)| path.to_owned())) {
        tree.unset(&path);
    }
}
