//! `init --checkout`: a new stack that builds one component from a repository of its own.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::request::Request;
use crate::build::builder::copy_checked;
use crate::build::recipe;
use crate::fetch::git::folder::commit_all;
use crate::store::Describe;
use crate::sys::paths::show;
use crate::sys::progress::Progress;
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, environment, files};

/// `request` is for the stack `from`. Returns the files written, and last the repository.
pub fn init_with_checkout(
    mut request: Request,
    from: &Path,
    folder: &Path,
    component: &str,
    progress: Progress<'_>,
) -> Result<Vec<PathBuf>> {
    let name = request.stack.component(component)?.name.clone();
    let new_stack = recipe::NewStack::with_checkout(folder, from, &request.stack, &name)?;
    let repository = folder.join(name.as_str());
    if repository.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} exists", show(&repository))).help("name a new folder"));
    }
    let no_git =
        || Error::new("--checkout needs git, which is not on PATH").help("install the package git");
    environment::find_program("git").ok_or_else(no_git)?;
    request.only = vec![name.clone()];
    let context = Context::new(&request, progress)?;
    let _in_use = request.enter(progress)?;
    let recipe = request.stack.component(name.as_str())?;
    let sources = context.sources(recipe)?;
    let own = recipe.project().map_or(&name, |project| &project.source);

    let scratch = Scratch::new(folder)?;
    let copy = scratch.join("checkout");
    files::make_folder(&copy)?;
    for (_, source) in sources.iter().filter(|(name, _)| *name == own) {
        for (root, entry) in source.entries() {
            copy_checked(&root.join(&entry.path), &copy.join(&entry.path), &entry.content)?;
        }
    }
    // A project may take its version from this.
    let tag = context.describe(&Describe {
        source: own.clone(),
        folder: PathBuf::new(),
        words: vec!["--tags".into()],
    })?;
    commit_all(
        &copy,
        &format!("Add the source of {name}, with its patches"),
        tag.as_deref().map(str::trim),
    )?;
    fs_err::rename(copy, &repository)?;
    Ok(new_stack.write(&request.stack)?.into_iter().chain([repository]).collect())
}
