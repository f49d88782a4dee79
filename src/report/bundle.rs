//! The evidence of a failure, in one folder that is small enough for a CI artifact.

mod contents;
mod packed;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::contents::{claim, own_files};
pub use self::contents::{empty, remove};
use self::packed::is_packed;
use super::secrets::Secrets;
use crate::format::digest::Digest;
use crate::store::{self, CACHE_TAG};
use crate::sys::environment::{self, Variables};
use crate::sys::files::{self, MEGABYTE};
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::script::Script;
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, log};

const FILE_LIMIT: u64 = 32 * MEGABYTE;
const TOTAL_LIMIT: u64 = 100 * MEGABYTE;
const COUNT_LIMIT: usize = 200;
/// A smaller file is the same as one of the tree only by chance.
const SMALLEST_OF_TREE: usize = 1024;
pub const SCRIPT: &str = "repro.sh";

/// The files of a tree, by their content.
pub type TreeFiles = foldhash::HashMap<Digest, PathBuf>;

pub struct Bundle {
    folder: PathBuf,
    bytes: u64,
    count: usize,
    omitted: Vec<String>,
    secrets: Secrets,
    /// How many of them were known when the files were last searched.
    searched: usize,
    tree_files: Arc<TreeFiles>,
}

/// Whether a file is a step on the way to GPU code.
pub fn is_intermediate(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "bc" || end == "spv")
}

impl Bundle {
    /// Starts a bundle in place of an earlier one.
    pub fn begin(folder: &Path) -> Result<Self> {
        remove(folder)?;
        if own_files(folder)?.is_none() && !files::list(folder)?.is_empty() {
            let cause = format!("{} has files that stage does not know as its own", show(folder));
            return Err(Error::new(cause).help("move or remove that folder"));
        }
        let bundle = Self::among_others(folder)?;
        if claim(folder, CACHE_TAG.as_ref())?.is_some() {
            store::tag_as_cache(folder)?;
        }
        Ok(bundle)
    }

    /// Starts a bundle, or goes on with one, in a folder that may have the user's files too.
    pub fn among_others(folder: &Path) -> Result<Self> {
        if own_files(folder)?.is_none() {
            contents::start(folder)?;
        }
        let (omitted, tree_files) = Default::default();
        let secrets = Secrets::among(&environment::all());
        let folder = folder.into();
        Ok(Self { folder, bytes: 0, count: 0, omitted, secrets, searched: 0, tree_files })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// From now on the secrets among `variables` are masked, and the tree's files only named.
    pub fn keep_out(&mut self, variables: &Variables, tree_files: Arc<TreeFiles>) {
        self.secrets.add(variables);
        self.tree_files = tree_files;
    }

    /// From now on the secrets that `command` was given are masked.
    pub fn keep_out_of(&mut self, command: &Invocation) {
        self.secrets.add_command(command);
    }

    /// Masks the secrets that `text` gives away: from now on, and in the files that are there.
    pub fn learn_from(&mut self, text: &[u8]) -> Result<()> {
        self.secrets.add_text(&String::from_utf8_lossy(text));
        if std::mem::replace(&mut self.searched, self.secrets.count()) == self.secrets.count() {
            return Ok(());
        }
        let mut written = Vec::new();
        for name in self.names()? {
            let path = self.folder.join(&name);
            let Some(own) = path.symlink_metadata().ok().filter(|own| own.is_file()) else {
                continue;
            };
            written.push((name, fs_err::read(path)?, own.permissions().mode() & 0o777));
        }
        let holds = |bytes: &[u8]| self.secrets.are_in(bytes);
        if !written.iter().any(|(name, bytes, _)| holds(paths::bytes(name)) || holds(bytes)) {
            return Ok(());
        }
        // Written anew, since folders and the list of files have names too.
        empty(&self.folder)?;
        contents::start(&self.folder)?;
        for (name, bytes, mode) in written {
            if !self.leaves_out_for_secret(&name, &bytes) {
                self.write_masked(&name, &bytes, mode)?;
            }
        }
        Ok(())
    }

    /// A mask would break what is not text.
    fn leaves_out_for_secret(&mut self, name: &Path, bytes: &[u8]) -> bool {
        let holds_one = bytes.contains(&0) && self.secrets.are_in(bytes);
        self.omitted.extend(holds_one.then(|| format!("{} (it holds a secret)", show(name))));
        holds_one
    }

    /// The names of its files.
    pub fn names(&self) -> Result<Vec<PathBuf>> {
        Ok(own_files(&self.folder)?.unwrap_or_default())
    }

    pub fn tree_file(&self, bytes: &[u8]) -> Option<&PathBuf> {
        let may_be = bytes.len() >= SMALLEST_OF_TREE && !self.tree_files.is_empty();
        may_be.then(|| self.tree_files.get(&Digest::of(bytes)))?
    }

    pub fn masked(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.secrets.masked(text.as_bytes())).into_owned()
    }

    /// With each of its strings masked.
    pub fn masked_value<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        let mut whole = serde_json::to_value(value).map_err(Error::of)?;
        let mut open = vec![&mut whole];
        while let Some(value) = open.pop() {
            match value {
                Value::String(text) => *text = self.masked(text),
                Value::Array(items) => open.extend(items),
                Value::Object(fields) => open.extend(fields.values_mut()),
                _ => {}
            }
        }
        serde_json::from_value(whole).map_err(Error::of)
    }

    /// Names something in the list of what was left out.
    pub fn leave_out(&mut self, what: String) {
        self.omitted.push(what);
    }

    fn masked_name(&self, name: &Path) -> PathBuf {
        paths::from_bytes(&self.secrets.masked(paths::bytes(name))).into()
    }

    /// Every file gets in through here, and so with its name and its bytes masked.
    fn add(&mut self, name: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        self.learn_from(paths::bytes(name))?;
        self.learn_from(bytes)?;
        self.write_masked(name, bytes, mode)
    }

    fn write_masked(&mut self, name: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        match claim(&self.folder, &self.masked_name(name))? {
            Some(path) => files::write(&path, &self.secrets.masked(bytes), mode)?,
            None => self.omitted.push(format!("{} (a file of that name was there)", show(name))),
        }
        Ok(())
    }

    pub fn add_text(&mut self, name: impl AsRef<Path>, text: impl AsRef<[u8]>) -> Result<()> {
        self.add(name.as_ref(), text.as_ref(), 0o644)
    }

    /// Adds to the end of a log, which need not exist.
    pub fn append(&mut self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        if !path.symlink_metadata().is_ok_and(|own| own.is_file()) {
            return self.add_text(name, text);
        }
        self.learn_from(text.as_bytes())?;
        let mut log = fs_err::File::options().append(true).open(path)?;
        Ok(log.write_all(self.masked(text).as_bytes())?)
    }

    fn has_room(&mut self, name: &Path, size: u64) -> bool {
        let fits = size <= FILE_LIMIT && self.bytes + size <= TOTAL_LIMIT;
        self.omitted.extend((!fits).then(|| format!("{} ({size} bytes)", show(name))));
        fits
    }

    /// Adds any content while there is room.
    pub fn add_bytes(&mut self, name: &Path, bytes: &[u8]) -> Result<()> {
        if let Some(own) = self.tree_file(bytes) {
            self.leave_out(format!("{} (it is {} of the tree)", show(name), show(own)));
        } else if is_packed(bytes) {
            self.leave_out(format!("{} (it is packed, and may hide a secret)", show(name)));
        } else if !self.leaves_out_for_secret(name, bytes)
            && self.has_room(name, bytes.len() as u64)
        {
            self.bytes += bytes.len() as u64;
            match bytes.contains(&0) {
                true => self.write_masked(name, bytes, 0o644)?,
                false => self.add_text(name, bytes)?,
            }
        }
        Ok(())
    }

    /// Adds a copy of `file`, if that is one and the bundle lacks it.
    pub fn add_file(&mut self, name: &Path, file: &Path) -> Result<()> {
        let size = file.metadata().ok().filter(|own| own.is_file()).map(|own| own.len());
        let is_new = !self.folder.join(self.masked_name(name)).exists();
        if !size.is_some_and(|size| is_new && self.has_room(name, size)) {
            return Ok(());
        }
        let bytes = self.readable(name, files::read(file, FILE_LIMIT));
        bytes.map_or(Ok(()), |bytes| self.add_bytes(name, &bytes))
    }

    /// `None` for what does not exist. What cannot be read is named in the bundle, and ends nothing.
    fn readable<T>(&mut self, name: &Path, read: Result<T>) -> Option<T> {
        files::optional(read).unwrap_or_else(|error| {
            self.omitted.push(format!("{} ({})", show(name), error.message()));
            None
        })
    }

    /// Adds a log, if it exists. Of a long one the end is kept.
    pub fn add_log(&mut self, name: impl AsRef<Path>, file: &Path) -> Result<()> {
        let end = files::open(file).and_then(|(opened, _)| Ok(log::end(&opened, log::LIMIT)?));
        let Some(text) = self.readable(name.as_ref(), end) else {
            return Ok(());
        };
        if text.len() > log::LIMIT {
            self.omitted.push(format!("the start of {}", show(name.as_ref())));
        }
        self.add_text(name, text)
    }

    /// Adds the files below `root` that `is_wanted` takes, the newest first, while there is room.
    pub fn add_files(
        &mut self,
        name: &str,
        root: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let mut found = Vec::new();
        for (path, kind) in self.readable(name.as_ref(), walk::walk(root)).unwrap_or_default() {
            let dated = kind.and_then(|kind| {
                if kind != FileType::File || !is_wanted(&path) {
                    return Ok(None);
                }
                let metadata = fs_err::metadata(root.join(&path))?;
                Ok(Some((std::cmp::Reverse(metadata.modified()?), metadata.len(), path.clone())))
            });
            found.extend(self.readable(&Path::new(name).join(&path), dated).flatten());
        }
        found.sort();
        for (_, size, path) in found {
            let place = Path::new(name).join(&path);
            if self.count == COUNT_LIMIT {
                self.omitted.push(format!("{} ({size} bytes)", show(place)));
                continue;
            }
            self.count += 1;
            self.add_file(&place, &root.join(&path))?;
        }
        Ok(())
    }

    /// A `repro.sh` of one command. See [`Script::add`] for `forwarded`.
    pub fn add_repro(&mut self, command: &Invocation, forwarded: &Variables) -> Result<()> {
        let mut script = Script::new("Runs the failed step again, as stage ran it.");
        script.add("", command, forwarded);
        self.add_script(&script)
    }

    pub fn add_script(&mut self, script: &Script) -> Result<()> {
        self.add_script_as(SCRIPT, script)
    }

    pub fn add_script_as(&mut self, name: &str, script: &Script) -> Result<()> {
        self.add(name.as_ref(), script.text().as_bytes(), 0o755)
    }

    pub fn finish(mut self) -> Result<PathBuf> {
        if !self.omitted.is_empty() {
            let text = format!("Left out:\n{}\n", self.omitted.join("\n"));
            self.add_text("omitted.txt", text)?;
        }
        Ok(self.folder)
    }
}

#[cfg(test)]
mod tests {
    use super::contents::CONTENTS;
    use super::*;

    fn write(folder: &Path, names: &[&str]) {
        for name in names {
            files::replace(&folder.join(name), name.as_bytes(), 0o644).unwrap();
        }
    }

    fn files_in(folder: &Path) -> Vec<String> {
        let all = walk::walk_all(folder).unwrap().into_iter();
        all.filter(|(_, kind)| *kind == FileType::File).map(|(path, _)| show(path)).collect()
    }

    #[test]
    fn a_folder_of_another_tool_is_neither_removed_nor_used() {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), &[CACHE_TAG, "results.csv"]);
        remove(folder.path()).unwrap();
        assert!(Bundle::begin(folder.path()).is_err());
        assert_eq!(files_in(folder.path()), [CACHE_TAG, "results.csv"]);
    }

    #[test]
    fn files_that_were_added_to_a_bundle_outlast_it_and_the_next() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("llvm");
        let fill = |names: &[&str]| {
            let mut bundle = Bundle::begin(&folder).unwrap();
            names.iter().for_each(|name| bundle.add_text(name, "ours").unwrap());
        };
        fill(&["error.txt", "tmp/a/b.bc"]);
        remove(&folder).unwrap();
        assert!(!folder.exists());

        fill(&["error.txt", "tmp/a/b.bc"]);
        write(&folder, &["build.log", "tmp/notes"]);
        fill(&["error.txt", "build.log"]);
        remove(&folder).unwrap();
        assert_eq!(files_in(&folder), [CONTENTS, "build.log", "tmp/notes"]);
        assert_eq!(files::read_text(&folder.join("build.log"), 99).unwrap(), "build.log");
    }

    #[test]
    fn a_secret_that_a_later_file_gives_away_leaves_the_earlier_ones() {
        let top = tempfile::tempdir().unwrap();
        let mut bundle = Bundle::begin(top.path()).unwrap();
        bundle.add_text("hidden1/a", "said hidden1").unwrap();
        bundle.add_bytes("core".as_ref(), b"\0hidden1").unwrap();
        bundle.add_text("log", "A_KEY=hidden1").unwrap();
        let read = |name: &str| files::read_text(&top.path().join(name), MEGABYTE).unwrap();
        assert_eq!([read("[secret]/a"), read("log")], ["said [secret]", "A_KEY=[secret]"]);
        assert!(!read(CONTENTS).contains("hidden1"));
        assert!(!top.path().join("hidden1").exists() && !top.path().join("core").exists());
    }

    #[test]
    fn what_is_packed_is_left_out_unless_it_is_gpu_code() {
        let top = tempfile::tempdir().unwrap();
        let mut bundle = Bundle::begin(top.path()).unwrap();
        bundle.add_bytes("log".as_ref(), &zstd::encode_all(&b"text"[..], 1).unwrap()).unwrap();
        bundle.add_bytes("code".as_ref(), b"CCOB\x02\0\x01\0\x28\xb5\x2f\xfd").unwrap();
        let omitted = files::read_text(&bundle.finish().unwrap().join("omitted.txt"), MEGABYTE);
        assert!(omitted.unwrap().contains("log (it is packed"));
        assert!(top.path().join("code").exists() && !top.path().join("log").exists());
    }

    #[test]
    fn a_bundle_without_a_list_is_left_alone_and_the_next_failure_says_so() {
        let (folder, names) = (tempfile::tempdir().unwrap(), [CACHE_TAG, "error.txt", SCRIPT]);
        write(folder.path(), &names);
        remove(folder.path()).unwrap();
        let error = Bundle::begin(folder.path()).err().unwrap();
        assert_eq!(error.advice(), Some("move or remove that folder"));
        assert_eq!(files_in(folder.path()), names);
    }

    #[test]
    fn a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one() {
        let top = tempfile::tempdir().unwrap();
        // Unlike a mode, a loop stops root too.
        let folder = top.path().join("loop");
        std::os::unix::fs::symlink("loop", &folder).unwrap();
        assert!(remove(&folder).is_err() && Bundle::begin(&folder).is_err());

        let mut bundle = Bundle::begin(&top.path().join("bundle")).unwrap();
        bundle.add_files("build", &folder, |_| true).unwrap();
        bundle.add_log("a.log", &folder).unwrap();
        bundle.add_log("absent.log", &top.path().join("absent")).unwrap();
        let omitted = files::read_text(&bundle.finish().unwrap().join("omitted.txt"), MEGABYTE);
        let omitted = omitted.unwrap();
        let names: Vec<_> =
            omitted.lines().skip(1).flat_map(|line| line.split(' ').next()).collect();
        assert_eq!(names, ["build", "a.log"]);
    }
}
