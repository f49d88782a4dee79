//! Making a built folder, and making it ready to run.
//!
//! It is never run in place. Each run copies it, so shards can share one that is read-only.
//! The build and its sources lie in it as they lay to each other, so relative paths still hold.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::built::{Built, Places};
use super::context::Context;
use super::options::Goal;
use super::output::{BUILT, PLAN};
use super::plan::Part;
use super::relocate::{self, Moves};
use super::source;
use crate::cmake::cmake_cache::CMakeCache;
use crate::cmake::ctest::Text;
use crate::format::json::{self, Format};
use crate::model::tree::is_named_like_a_library;
use crate::store::CACHE_TAG;
use crate::sys::paths::{self, show};
use crate::sys::progress::Event;
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files};

/// In the build folder of a run: a link to the tree, by which RUNPATHs reach it.
const TREE: &str = "tree";
/// In a built folder: stands for the nearest folder above all that was taken along.
const FILES: &str = "files";
const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/etc", "/dev", "/proc"];

/// Turns the output's build folder into a built one, by one rename.
pub fn save(context: &Context<'_>, parts: Vec<Part>) -> Result<()> {
    let (file, build) = (&context.suite.file, context.output.build());
    // Archivers leave out a folder that has it.
    files::remove(&build.join(CACHE_TAG))?;
    let was_at = gather(context)?;
    let variables = context.variables.clone().into_iter();
    let mut built = Built {
        version: Format,
        suite: context.suite.name.clone(),
        gpus: context.places.targets.clone(),
        timeout: file.timeout,
        informational: file.informational,
        serial: file.serial || context.options.serial,
        known_failures: file.known_failures.clone(),
        variables: variables.map(|(name, value)| (Text(name), Text(value))).collect(),
        was_at,
        executables: Vec::new(),
        parts,
        folder: PathBuf::new(),
    };

    let moves = built.moves(&build, &build.join(TREE));
    let mut named = BTreeSet::new();
    for (path, kind) in walk::walk_all(&build)? {
        let whole = build.join(&path);
        match kind {
            FileType::File if is_cmakes_object(&path) => files::remove(&whole)?,
            FileType::File if files::is_executable(&whole) => {
                relocate::use_origin(&build, &whole, &moves)?;
                built.executables.push(Text(path.into()));
            }
            FileType::File if is_named_like_a_library(&path) => {
                relocate::use_origin(&build, &whole, &moves)?;
            }
            FileType::Link => {
                let target = fs_err::read_link(&whole)?;
                let moved = moves.of(&target);
                if moved != target {
                    files::replace_link(&whole, &paths::relative(paths::parent(&whole), &moved))?;
                }
                named.insert(target);
            }
            _ => {}
        }
    }
    let tests = built.parts.iter_mut().flat_map(|part| &mut part.tests);
    for test in tests.filter(|test| test.may_run()) {
        let folder = test.folder().to_owned();
        for path in test.texts().into_iter().flat_map(|text| paths_in(text)) {
            let leads_up = path.starts_with("..") && path.file_name().is_some();
            named.insert(if leads_up { folder.join(path) } else { path });
        }
    }
    named.extend(built.variables.iter().flat_map(|(_, value)| paths_in(value)));
    let links = link_tree(context, &built)?;
    named.iter().try_for_each(|path| check_reach(context, path, &moves))?;
    links.iter().try_for_each(|link| files::remove(link))?;
    json::save(&build.join(PLAN), &built)?;
    Ok(fs_err::rename(&build, context.output.join(BUILT.as_ref()))?)
}

/// Moves what was built, and copies the sources, to their places below [`FILES`].
fn gather(context: &Context<'_>) -> Result<Places> {
    let (file, build, tree) =
        (&context.suite.file, context.output.build(), &context.harness.tree.root);
    let (source, working_copy) = (&context.places.source, context.output.source());
    // Each name, with the folder that it stands for.
    let mut names: Vec<(PathBuf, PathBuf)> = Vec::new();
    if file.cmake.is_empty() && working_copy.exists() {
        names.push((source.clone(), working_copy));
    } else if file.may_read_source() {
        for name in cmake_folders(context)?.into_iter().chain([source.clone()]) {
            let real = fs_err::canonicalize(&name)?;
            names.extend([(name, real.clone()), (real.clone(), real)]);
        }
    }
    let sources = names.iter().map(|(_, real)| real.clone());
    let sources: BTreeSet<PathBuf> = sources.filter(|real| !real.starts_with(&build)).collect();
    let made = files::list(&build)?;
    if !made.is_empty() {
        let own = [context.harness.plain_name(&build)?, build.clone()];
        names.extend(own.map(|name| (name, build.clone())));
    }

    let holds_all = |top: &&Path| names.iter().all(|(_, real)| real.starts_with(top));
    let first = names.first().map_or(&build, |(_, real)| real);
    let top = first.ancestors().find(holds_all).unwrap_or(Path::new("/"));
    let place = |real: &Path| -> PathBuf {
        Path::new(FILES).iter().chain(real.iter().skip(top.iter().count())).collect()
    };
    for entry in &made {
        fs_err::create_dir_all(build.join(place(&build)))?;
        fs_err::rename(entry, build.join(place(entry)))?;
    }
    for folder in &sources {
        let inner = sources.iter().filter(|other| *other != folder);
        let inner: Vec<&Path> = inner.flat_map(|other| other.strip_prefix(folder)).collect();
        let mut entries = source::entries_beside(folder, tree)?;
        entries.retain(|(path, _)| !inner.iter().any(|other| path.starts_with(other)));
        relocate::copy(folder, &build.join(place(folder)), &entries, &Moves::default())?;
    }
    let text = |path: &Path| Text(path.into());
    Ok(Places {
        folders: names.iter().map(|(name, real)| (text(name), text(&place(real)))).collect(),
        build_place: (!made.is_empty()).then(|| text(&place(&build))),
        tree: vec![text(tree), text(&context.harness.plain_name(tree)?)],
        tree_place: tree.starts_with(top).then(|| text(&place(tree))),
    })
}

/// Makes the links in the output's build folder by which the tree is reached, and returns them.
fn link_tree(context: &Context<'_>, built: &Built) -> Result<Vec<PathBuf>> {
    let build = context.output.build();
    let place = built.was_at.tree_place.as_ref().and_then(|own| paths::confine(own.0.as_ref()));
    let is_free = |link: &PathBuf| {
        link.symlink_metadata().is_err() && files::real_path(link).is_ok_and(|real| real == *link)
    };
    let place = place.map(|place| build.join(place)).filter(is_free);
    let links: Vec<PathBuf> = place.into_iter().chain([build.join(TREE)]).collect();
    for link in &links {
        fs_err::create_dir_all(paths::parent(link))?;
        files::replace_link(link, &context.harness.tree.root)?;
    }
    Ok(links)
}

/// If the suite is in a folder that CMake has built: that folder and its source.
fn cmake_folders(context: &Context<'_>) -> Result<Vec<PathBuf>> {
    let (file, source) = (&context.suite.file, &context.places.source);
    let projects =
        file.cmake.iter().map(|one| source.join(one.subdir.as_ref().map_or("", |word| &word.0)));
    let projects = projects.filter(|folder| !folder.join("CMakeLists.txt").exists());
    let mut folders = BTreeSet::new();
    for folder in projects.chain(file.lit.iter().map(|one| source.join(&one.subdir))) {
        if let Some(top) = folder.ancestors().find(|top| top.join("CMakeCache.txt").exists()) {
            folders.extend(CMakeCache::read(top)?.get("CMAKE_HOME_DIRECTORY").map(PathBuf::from));
            folders.insert(top.components().collect());
        }
    }
    Ok(folders
        .into_iter()
        .filter(|folder| folder.is_dir() && !folder.starts_with(source))
        .collect())
}

/// The whole word, and each piece of it as a list or as shell text.
fn paths_in(text: &Text) -> Vec<PathBuf> {
    let word = text.0.as_encoded_bytes();
    let pieces = |ends: &'static [u8]| word.split(move |byte| ends.contains(byte));
    let all = [word].into_iter().chain(pieces(b"=:;,")).chain(pieces(b"=:;, \n\"'<>|&()"));
    all.map(|piece| paths::from_bytes(piece).into()).collect()
}

/// Refuses a file of the checkout that stays behind. Any other may be on the runner too.
fn check_reach(context: &Context<'_>, path: &Path, moves: &Moves) -> Result<()> {
    let real = path.is_absolute().then(|| files::real_path(path)).transpose()?;
    let Some(real) = real.filter(|real| real.exists()) else { return Ok(()) };
    let (source, moved) = (&context.places.source, moves.of(path).canonicalize());
    let is_in = |top: &Path| moved.as_ref().is_ok_and(|moved| moved.starts_with(top));
    if is_in(&context.output.build()) || is_in(&context.harness.tree.root) {
        return Ok(());
    }
    let checkout = source.ancestors().find(|top| top.join(".git").exists()).unwrap_or(source);
    let is_systems = real.iter().count() < 3 || SYSTEM.iter().any(|top| real.starts_with(top));
    if moved.is_err() || real.starts_with(checkout) || (path.starts_with(checkout) && !is_systems) {
        let cause =
            format!("a test or a link names {}, which the built folder would lack", show(real));
        let help = "move it into the suite's source, or name a wider `[source]` in a suite file";
        return Err(Error::new(cause).help(help));
    }
    if !is_systems {
        let text = format!("{} is not in the built folder, so the runner must have it", show(path));
        (context.progress)(Event::Warning(&text));
    }
    Ok(())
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
    link_tree(context, built)?;
    let executables: foldhash::HashSet<&Path> =
        built.executables.iter().map(|path| Path::new(&path.0)).collect();
    for (path, kind) in &entries {
        if *kind == FileType::File && executables.contains(&**path) {
            files::set_mode(&build.join(path), 0o755)?;
        }
    }

    let mut parts = built.parts.clone();
    for test in parts.iter_mut().flat_map(|part| &mut part.tests) {
        test.texts().into_iter().for_each(|word| moves.apply(&mut word.0));
    }
    Ok(parts)
}
