//! What stands in for the trace: the compilers' dependency files, and CMake's cache.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::depfile;
use super::recorder::Recorder;
use crate::cmake::cmake_cache::CMakeCache;
use crate::store::Question;
use crate::sys::process::Invocation;
use crate::sys::trace::Access;
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, files, paths};

const SIZE_LIMIT: u64 = 256 * files::MEGABYTE;

/// Ninja moves the dependency files into one log, and prints each header on an indented line.
fn in_ninja_log(ninja: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let printed = Invocation::new(ninja).args(["-t", "deps"]).folder(folder).command().output()?;
    let lines = printed.stdout.split(|byte| *byte == b'\n');
    Ok(lines
        .filter_map(|line| Some(paths::from_bytes(line.strip_prefix(b"    ")?).into()))
        .collect())
}

impl Recorder<'_> {
    /// Adds what the tools have written down in the folder `build`, sub-builds included.
    pub fn add_declared(&mut self, build: &Path, ninja: &Path) -> Result<()> {
        self.add(Question::OnPath("bin".into()));
        for (path, _) in walk::walk_all(build)?.iter().filter(|(_, kind)| *kind == FileType::File) {
            let file = build.join(path);
            let (reader, inputs) = match paths::name(path) {
                ".ninja_deps" => ("the compiler", in_ninja_log(ninja, paths::parent(&file))?),
                "CMakeCache.txt" => {
                    ("cmake", CMakeCache::read(paths::parent(&file))?.found_paths())
                }
                name if name.ends_with(".d") => {
                    ("the compiler", depfile::inputs(&files::read(&file, SIZE_LIMIT)?))
                }
                _ => continue,
            };
            for input in BTreeSet::from_iter(inputs) {
                let input = paths::parent(&file).join(input);
                if let Some(question) = self.places.sought_on_path(&input, Access::Read) {
                    self.add(question);
                } else if let Some(input) = self.places.on_host(&input) {
                    self.note(&input, Access::Read, || reader.into());
                }
            }
        }
        Ok(())
    }
}
