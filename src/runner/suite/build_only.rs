//! Making a built folder, and making it ready to run.
//!
//! It is never run in place. Each run copies it, so shards can share one that is read-only.

use std::path::{Path, PathBuf};

use super::built::{Built, Places};
use super::context::Context;
use super::options::Goal;
use super::output::{BUILT, PLAN};
use super::plan::{Kind, Part};
use super::relocate;
use crate::cmake::ctest::Text;
use crate::format::json::{self, Format};
use crate::store::CACHE_TAG;
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, files};

/// Turns the output's build folder into a built one, by one rename.
pub fn save(context: &Context<'_>, parts: Vec<Part>) -> Result<()> {
    let (file, build) = (&context.suite.file, context.output.build());
    let source = file.may_read_source().then_some(&context.places.source);
    if source.is_some() {
        context.working_copy()?;
    }
    // Archivers leave out a folder that has it.
    files::remove(&build.join(CACHE_TAG))?;
    let mut executables = Vec::new();
    for (path, _) in walk::walk_all(&build)?.into_iter().filter(|(_, kind)| *kind == FileType::File)
    {
        let whole = build.join(&path);
        if is_cmakes_object(&path) {
            files::remove(&whole)?;
        } else if files::is_executable(&whole) {
            relocate::use_origin(&build, &whole)?;
            executables.push(Text(path.into()));
        }
    }
    let names = |folder: &Path| -> Result<Vec<Text>> {
        Ok(vec![Text(folder.into()), Text(context.harness.plain_name(folder)?.into())])
    };
    let variables = context.variables.clone().into_iter();
    let built = Built {
        version: Format,
        suite: context.suite.name.clone(),
        gpus: context.places.targets.clone(),
        timeout: file.timeout,
        informational: file.informational,
        serial: file.serial || context.options.serial,
        known_failures: file.known_failures.clone(),
        variables: variables.map(|(name, value)| (Text(name), Text(value))).collect(),
        was_at: Places {
            build: names(&build)?,
            tree: names(&context.harness.tree.root)?,
            source: source.iter().map(|folder| Text(folder.into())).collect(),
        },
        executables,
        parts,
        folder: PathBuf::new(),
    };
    json::save(&build.join(PLAN), &built)?;
    Ok(fs_err::rename(&build, context.output.join(BUILT.as_ref()))?)
}

fn is_cmakes_object(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "o") && path.iter().any(|part| part == "CMakeFiles")
}

/// Copies a built folder into the output's build folder, and returns the plan for that place.
pub fn unpack(context: &Context<'_>, built: &Built) -> Result<Vec<Part>> {
    if context.options.goal == Goal::List {
        return Ok(built.parts.clone());
    }
    let build = context.output.build();
    // These go into scripts, where a space or a quote would be more than text.
    let moves = built.moves(&context.harness.plain_name(&build)?, &context.toolchain.root);
    let mut entries = walk::walk_all(&built.folder)?;
    entries.retain(|(path, _)| path != Path::new(PLAN));
    relocate::copy(&built.folder, &build, &entries, &moves)?;
    let executables: foldhash::HashSet<&Path> =
        built.executables.iter().map(|path| Path::new(&path.0)).collect();
    for (path, kind) in &entries {
        if *kind == FileType::File && executables.contains(&**path) {
            files::set_mode(&build.join(path), 0o755)?;
        }
    }

    let mut parts = built.parts.clone();
    for test in parts.iter_mut().flat_map(|part| &mut part.tests) {
        let mut words: Vec<&mut Text> = test.words.iter_mut().chain([&mut test.folder]).collect();
        if let Kind::Ctest(rules) = &mut test.kind {
            words.extend(rules.texts());
        }
        words.into_iter().for_each(|word| moves.apply(&mut word.0));
    }
    Ok(parts)
}
