//! Edited copies of files. A file is replaced whole, so hard links outside the tree keep their bytes.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;
use tempfile::TempPath;

use crate::inspect::verify::repair::{Action, Change, edits};
use crate::model::elf::{self, SearchList};
use crate::sys::attributes::{self, Attributes};
use crate::sys::process::{self, Invocation};
use crate::sys::{Error, Result, files, parallel, paths};

const LARGE_FILE: u64 = 128 * files::MEGABYTE;

/// Finds patchelf, which only a search list that grows needs.
pub type Patchelf<'a> = &'a (dyn Fn() -> Result<PathBuf> + Sync);

/// What a new file takes over from the one that it replaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// A build's files have nothing else of their own.
    Mode,
    Everything,
}

/// A finished file that has yet to take its place.
pub struct Edited {
    /// Its hard links in the tree, as they are called before anything moves.
    pub names: Vec<PathBuf>,
    pub copy: TempPath,
}

impl Edited {
    pub fn all(
        root: &Path,
        changes: &[Change],
        keep: Keep,
        patchelf: Patchelf<'_>,
    ) -> Result<Vec<Self>> {
        let mut jobs: BTreeMap<&Path, (Vec<PathBuf>, Vec<&Action>)> = BTreeMap::new();
        let mut first_names = HashMap::default();
        for (path, actions) in edits(changes) {
            let metadata = fs_err::metadata(root.join(path))?;
            let file = (metadata.dev(), metadata.ino());
            let first = *first_names.entry(file).or_insert(path);
            match jobs.get_mut(first).filter(|(_, own)| *own == actions) {
                Some((names, _)) => names.push(path.into()),
                None => _ = jobs.insert(path, (vec![path.into()], actions)),
            }
        }
        let jobs = Vec::from_iter(jobs.into_values());
        parallel::try_map(&jobs, parallel::processors(), |_, (names, actions)| {
            Self::new(root, names.clone(), actions, keep, patchelf)
        })
    }

    pub fn new(
        root: &Path,
        names: Vec<PathBuf>,
        actions: &[&Action],
        keep: Keep,
        patchelf: Patchelf<'_>,
    ) -> Result<Self> {
        process::check_interrupt()?;
        let original = root.join(&names[0]);
        let attributes = Attributes::read(&original)?;
        let copy = files::begin(&original)?.into_temp_path();
        files::copy(&original, &copy, 0o600)?;
        edit(&original, &copy, actions, patchelf).map_err(|error| {
            Error::of(error).context(format!("cannot rewrite {}", paths::show(&names[0])))
        })?;
        if keep == Keep::Everything {
            let written = fs_err::metadata(&copy)?;
            attributes.give_to(&copy)?;
            // An edit often keeps the size, so with its old time rsync would pass the file over.
            if actions != [&Action::MakeExecutable] {
                attributes::set_times(&copy, &written)?;
            }
        }
        let execute = if actions.contains(&&Action::MakeExecutable) { 0o111 } else { 0 };
        files::set_mode(&copy, (attributes.metadata.mode() & 0o7777) | execute)?;
        // Otherwise a power failure can leave the new name on an empty file.
        files::sync(&copy)?;
        Ok(Self { names, copy })
    }

    pub fn put_in_place(self, root: &Path) -> Result<()> {
        for disk in self.names[1..].iter().map(|name| root.join(name)) {
            let link = tempfile::Builder::new()
                .prefix(files::UNFINISHED)
                .make_in(paths::parent(&disk), |link| std::fs::hard_link(&self.copy, link));
            link.map_err(files::naming(&disk))?.persist(&disk).map_err(files::naming(&disk))?;
        }
        let disk = root.join(&self.names[0]);
        self.copy.persist(&disk).map_err(|failure| files::naming(&disk)(failure.error))
    }
}

fn edit(
    original: &Path,
    copy: &Path,
    actions: &[&Action],
    patchelf: Patchelf<'_>,
) -> Result<(), elf::Error> {
    let (mut is_elf, mut expected) = (false, None);
    for action in actions {
        match action {
            Action::Rewrite(text) => files::write(copy, text, 0o600)?,
            Action::SearchList { new, as_rpath, .. } => {
                if !elf::edit::set_search_list(copy, new, *as_rpath)? {
                    add_search_list(copy, new, *as_rpath, patchelf)?;
                }
                (is_elf, expected) = (true, Some(new));
            }
            Action::ClearExecutableStack => {
                elf::edit::clear_executable_stack(copy)?;
                is_elf = true;
            }
            _ => {}
        }
    }
    if !is_elf {
        return Ok(());
    }
    let now = elf::edit::compare(original, copy)?.search_list().cloned().unwrap_or_default();
    match expected {
        Some(list) if *list != now => {
            Err(elf::Error::Corrupt(format!("its search list came out as {now}")))
        }
        _ => Ok(()),
    }
}

fn add_search_list(
    file: &Path,
    list: &SearchList,
    as_rpath: bool,
    patchelf: Patchelf<'_>,
) -> Result<()> {
    // patchelf needs memory of twice a file's size, so large files take turns.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = (fs_err::metadata(file)?.len() > LARGE_FILE).then(|| TURN.lock());
    let command = Invocation::new(patchelf()?).args(as_rpath.then_some("--force-rpath"));
    command.arg("--set-rpath").arg(&list.0).arg(file).output(Duration::from_secs(600)).map(drop)
}
