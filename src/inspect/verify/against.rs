//! `verify PATH --against TREE`: a wheel, a folder or one file, as it would load with that ROCm.
//!
//! The rules are the usual ones, and PATH is their tree. TREE is part of the host (`other_rocm.rs`),
//! so a rule meets only those of its files that PATH loads.

use std::path::{Path, PathBuf};

use super::options::{Options, Profile};
use super::other_rocm::OtherRocm;
use super::{subject, verdict};
use crate::model::elf::Arch;
use crate::model::gpu_code::{self, Depth};
use crate::model::host::{Host, glibc};
use crate::model::input::{Form, Input};
use crate::model::loader::{Process, Start, Step};
use crate::model::tree::{Node, Tree};
use crate::report::{Finding, RuleId};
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
        let file = files::real_path(path)?;
        rocm.only_start = Some(file.clone());
        let tree = with_own_libraries(&file, host, &rocm);
        let findings = verdict::judge_with(&tree, host, &options, Some(&rocm)).findings;
        let here = std::env::current_dir().unwrap_or_default();
        let base = tree.root.strip_prefix(here).unwrap_or(&tree.root).into();
        return Ok(Judged { findings, base, options });
    }

    let input = Input::open(path)?;
    if input.system.is_some() {
        return Err(Error::new(format!("{} is an image with a system of its own", show(path)))
            .help("to judge a file for that image, name the image after --against"));
    }
    let usual = if input.form == Form::Wheel { Profile::Wheel } else { Profile::System };
    let options = subject::options(&input, options, Some(profile.unwrap_or(usual)))?;
    let mut tree = Tree::scan(&input.root, host.glibc.arch)?;
    leave_out(&mut tree, &rocm.tree().root);
    let mut findings = verdict::judge_with(&tree, host, &options, Some(&rocm)).findings;
    subject::add_unread(&input, &options, &mut findings);
    Ok(Judged { findings, base: path.into(), options })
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
