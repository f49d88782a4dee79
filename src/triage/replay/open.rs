//! Reading a bundle that someone else has made.

use std::path::Path;

use super::allowed;
use crate::format::json;
use crate::model::compile::{self, Compile, HEADERS_FOLDER};
use crate::runner::evidence::description::{self, Description};
use crate::sys::paths::show;
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files};

const MOST_COMPILES: usize = 100;
const MOST_STEPS: usize = 1000;

/// It has a failed compile, and nothing of those leads outside the bundle.
pub fn open(bundle: &Path) -> Result<Description> {
    std::fs::read_dir(bundle).map_err(|error| {
        files::naming(bundle)(error).help("give the folder of one failure, unpacked")
    })?;
    let file = bundle.join(description::FILE);
    refuse_links(&file)?;
    let Some(description) = files::optional(json::load::<Description>(&file))? else {
        return Err(without_description(bundle));
    };
    let failed = description.compiles.iter().filter(|compile| compile.failure.is_some());
    if failed.clone().next().is_none() {
        let cause = format!("no compile at run time failed in {}", show(bundle));
        return Err(Error::new(cause).help("`sh repro.sh PREFIX` runs the test; read it first"));
    } else if description.compiles.len() > MOST_COMPILES {
        return Err(Error::new(format!("{} has over {MOST_COMPILES} compiles", show(&file))));
    }
    failed.into_iter().try_for_each(check).map_err(files::naming(&file))?;
    for folder in [compile::STEPS_FOLDER, HEADERS_FOLDER] {
        refuse_links(&bundle.join(folder))?;
    }
    Ok(description)
}

fn without_description(bundle: &Path) -> Error {
    let name = show(bundle);
    match bundle.join("repro.sh").exists() {
        true => Error::new(format!(
            "{name} lacks {}, with the inputs and options of its compiles at run time",
            description::FILE
        ))
        .help("it is of a build, or from an earlier stage; run the test again with this one"),
        false => Error::new(format!("{name} is no bundle: it has no {}", description::FILE))
            .help("give the folder of one failure, such as stage-test/SUITE/failures/TEST"),
    }
}

/// stage puts only files and folders into a bundle.
fn refuse_links(path: &Path) -> Result<()> {
    let refuse = |path: &Path| {
        Err(Error::new(format!("{} is a link or a special file, which no bundle has", show(path))))
    };
    match files::optional(fs_err::symlink_metadata(path))? {
        Some(own) if own.is_dir() => {
            let mut all = walk::walk_all(path)?.into_iter();
            let odd = all.find(|(_, kind)| !matches!(kind, FileType::File | FileType::Folder));
            odd.map_or(Ok(()), |(inner, _)| refuse(&path.join(inner)))
        }
        Some(own) if !own.is_file() => refuse(path),
        _ => Ok(()),
    }
}

fn check(compile: &Compile) -> Result<()> {
    if !(1..=MOST_STEPS).contains(&compile.steps.len()) {
        return Err(Error::new(format!("a compile must have 1 to {MOST_STEPS} steps")));
    }
    for step in &compile.steps {
        allowed::check(&step.options)?;
        allowed::check(&step.appended)?;
        // comgr splits these at spaces.
        if let Some(word) = step.appended.iter().find(|word| word.split(' ').count() > 1) {
            return Err(allowed::refusal(word));
        }
        for input in &step.inputs {
            let in_tree = input.in_tree.as_ref().filter(|path| !compile::stays_inside(path));
            if let Some(name) = in_tree.or(input.place().is_none().then_some(&input.name)) {
                return Err(Error::new(format!("the input `{}` leads outside", show(name))));
            }
        }
    }
    Ok(())
}
