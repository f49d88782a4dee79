//! The compiles of a run in its bundle: a folder for each step, and `comgr.log`.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::chain::{self, Link};
use super::comgr::SEARCH_VARIABLES;
use super::recording::{Action, Data};
use crate::format::digest::Digest;
use crate::model::compile::{self, Compile, FACTS, Failure, HEADERS, Input, PREFIX, Step};
use crate::model::environment::variables::DUMP_LOG;
use crate::report::bundle::Bundle;
use crate::report::cause;
use crate::sys::environment::Variables;
use crate::sys::paths::{self, quote_all, show};
use crate::sys::process::Invocation;
use crate::sys::{Result, files};

const MOST_COMPILES: usize = 8;

/// A compile whose files are in the bundle, and the action that it ended in.
pub struct Kept<'a> {
    pub compile: Compile,
    pub last: &'a Action,
}

pub fn add<'a>(bundle: &mut Bundle, tree: &Path, actions: &'a [Action]) -> Result<Vec<Kept<'a>>> {
    let (mut kept, mut log) = (Vec::new(), String::new());
    let mut chains = chain::compiles(actions, MOST_COMPILES + 1)?;
    if chains.len() > MOST_COMPILES {
        chains.pop();
        bundle
            .leave_out(format!("the compiles at run time past the {MOST_COMPILES} that are here"));
    }
    for (number, links) in chains.iter().enumerate() {
        let Some(Link { action: last, .. }) = links.last() else { continue };
        let (mut steps, own) = (Vec::new(), comgrs_own(links)?);
        for (index, link) in links.iter().enumerate() {
            let folder = compile::step_folder(number, index);
            steps.push(add_step(bundle, &folder, tree, link, &own)?);
            log += &log_entry(link.action, &folder)?;
        }
        let failure = Failure { action: last.name.clone(), cause: cause::likely(&last.log()?) };
        let unconfirmed = last.has_failed();
        let failure = unconfirmed.then_some(failure);
        let compile =
            Compile { steps, failure, when_repeated: None, unconfirmed, headers: Vec::new() };
        kept.push(Kept { compile, last });
    }
    // That of `--dump` has every action.
    if !log.is_empty() && !bundle.folder().join(DUMP_LOG).exists() {
        bundle.add_text(DUMP_LOG, log)?;
    }
    Ok(kept)
}

/// From now on the bundle masks the secrets among the options of `actions`.
pub fn keep_out(bundle: &mut Bundle, actions: &[Action]) {
    let options = actions.iter().flat_map(|action| {
        action.options.iter().map(String::as_str).chain(action.appended.split_whitespace())
    });
    bundle.keep_out_of(&Invocation::default().args(HashSet::from_iter(options)));
}

/// Turns the folders that `CPATH` and its like name into options, which hold on any machine.
pub fn add_search_options(kept: &mut Kept<'_>, tree: &Path, variables: &Variables) {
    let ([any, of_c, of_cpp], here) = (SEARCH_VARIABLES, &kept.last.working_folder);
    for step in kept.compile.steps.iter_mut().filter(|step| step.reads_source()) {
        let of_language = if step.language == "hip" { of_cpp } else { of_c };
        for (name, option) in [(any, "-I"), (of_language, "-isystem")] {
            let list = variables.get(OsStr::new(name)).filter(|list| !list.is_empty());
            let folders = list.into_iter().flat_map(std::env::split_paths);
            for folder in folders.map(|own| here.join(own)).filter(|own| own.is_dir()) {
                step.options
                    .extend([option.into(), portable(&folder.to_string_lossy(), here, tree)]);
            }
        }
    }
}

/// Adds the log of every action, as `--dump` has it.
pub fn add_whole_log(bundle: &mut Bundle, actions: &[Action]) -> Result<()> {
    let entries = (1..).zip(actions).map(|(number, own)| log_entry(own, &dump_folder(number)));
    let log = entries.collect::<Result<String>>()?;
    if log.is_empty() { Ok(()) } else { bundle.append(DUMP_LOG, &log) }
}

/// Adds a folder for every action, as `--dump` has them.
pub fn add_every_step(bundle: &mut Bundle, tree: &Path, actions: &[Action]) -> Result<()> {
    for (number, action) in (1..).zip(actions) {
        let link = Link { action, origins: vec![None; action.inputs.len()] };
        add_step(bundle, &dump_folder(number), tree, &link, &HashSet::default())?;
    }
    Ok(())
}

fn dump_folder(number: usize) -> PathBuf {
    format!("comgr-{number}").into()
}

/// The device libraries and headers that comgr took out of itself.
fn comgrs_own(links: &[Link<'_>]) -> Result<HashSet<Digest>> {
    let digests = |all: &[Data]| -> Result<HashSet<Digest>> {
        all.iter().map(|data| data.bytes().map(Digest::of)).collect()
    };
    let mut own = HashSet::default();
    for Link { action, .. } in links.iter().filter(|link| FACTS.supply.contains(&link.action.name))
    {
        own.extend(digests(&action.outputs)?.difference(&digests(&action.inputs)?));
    }
    Ok(own)
}

fn add_step(
    bundle: &mut Bundle,
    folder: &Path,
    tree: &Path,
    link: &Link<'_>,
    comgrs_own: &HashSet<Digest>,
) -> Result<Step> {
    let (action, mut inputs) = (link.action, Vec::new());
    for (data, from) in action.inputs.iter().zip(&link.origins) {
        let (kind, name, bytes) = (data.kind.clone(), data.name.clone(), data.bytes()?);
        let in_tree = bundle.tree_file(&bytes).map(show);
        let input = Input { kind, name, from: *from, in_tree };
        match input.place() {
            _ if from.is_some() && comgrs_own.contains(&Digest::of(&bytes)) => {}
            Some(place) => bundle.add_bytes(&folder.join(place), &bytes)?,
            None => bundle.leave_out(format!("the input `{}`, for its name", show(&input.name))),
        }
        inputs.push(input);
    }
    let is_new = |_: &&Data| !FACTS.supply.contains(&action.name);
    for data in action.outputs.iter().filter(is_new).filter(|data| !data.is_message()) {
        let name = Path::new(&data.name).file_name().unwrap_or(data.kind.as_ref());
        bundle.add_bytes(&folder.join("output").join(name), &data.bytes()?)?;
    }
    let portable = |options: &[String]| {
        compile::map_paths(options, |path| portable(path, &action.working_folder, tree))
    };
    Ok(Step {
        action: action.name.clone(),
        language: action.language.clone(),
        isa: action.isa.clone(),
        options: portable(&action.options),
        appended: portable(&Vec::from_iter(action.appended.split_whitespace().map(String::from))),
        device_libraries: action.device_libraries,
        inputs,
        absolute_headers: Vec::new(),
    })
}

/// A path of an option, as it is on any machine. One that names nothing here is left to comgr, which
/// looks among the program's headers.
fn portable(path: &str, working_folder: &Path, tree: &Path) -> String {
    let whole = working_folder.join(path);
    if path.is_empty() || (!path.starts_with('/') && !path.contains("..") && !whole.exists()) {
        return path.into();
    }
    let real = files::real_path(&whole).unwrap_or(whole);
    match real.strip_prefix(tree) {
        Ok(inner) => format!("{PREFIX}/{}", inner.display()),
        Err(_) => {
            let inner = paths::confine(real.strip_prefix("/").unwrap_or(&real));
            format!("{HEADERS}/{}", inner.unwrap_or_default().display())
        }
    }
}

/// In the form of comgr's verbose log.
fn log_entry(action: &Action, folder: &Path) -> Result<String> {
    let kind = action.name.to_uppercase().replace('-', "_");
    let mut text = format!("amd_comgr_do_action:\n\t  ActionKind: AMD_COMGR_ACTION_{kind}\n");
    _ = writeln!(text, "\t     IsaName: {}", action.isa);
    _ = writeln!(text, "\t     Options: {} {}", quote_all(&action.options), action.appended);
    _ = writeln!(text, "\t       Files: {}", show(folder));
    let status = action.status.map_or("the process ended in it".into(), |own| own.to_string());
    Ok(format!("{text}{}\tReturnStatus: {status}\n\n", action.log()?))
}
