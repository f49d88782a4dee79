//! The evidence of a failure, in one folder that is small enough for a CI artifact.

use std::path::{Path, PathBuf};

use crate::sys::environment::Variables;
use crate::sys::files::{self, MEGABYTE};
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::store::{self, CACHE_TAG};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result};

const LOG_LIMIT: u64 = 8 * MEGABYTE;
const FILE_LIMIT: u64 = 32 * MEGABYTE;
const TOTAL_LIMIT: u64 = 100 * MEGABYTE;
const COUNT_LIMIT: usize = 200;

pub struct Bundle {
    folder: PathBuf,
    bytes: u64,
    count: usize,
    omitted: Vec<String>,
}

/// Whether a file is a step on the way to GPU code.
pub fn is_intermediate(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "bc" || end == "spv")
}

/// Removes an earlier bundle. A folder that is none is left alone.
pub fn remove(folder: &Path) -> Result<()> {
    if folder.join(CACHE_TAG).exists() { files::remove(folder) } else { Ok(()) }
}

impl Bundle {
    /// Starts a bundle in place of an earlier one.
    pub fn begin(folder: &Path) -> Result<Self> {
        remove(folder)?;
        if !files::list(folder).is_empty() {
            return Err(Error::new(format!(
                "{} is not empty, and stage did not make it",
                show(folder)
            )));
        }
        store::tag_as_cache(folder)?;
        Ok(Self { folder: folder.into(), bytes: 0, count: 0, omitted: Vec::new() })
    }

    pub fn add_text(&mut self, name: impl AsRef<Path>, text: impl AsRef<[u8]>) -> Result<()> {
        files::replace(&self.folder.join(name), text.as_ref(), 0o644)
    }

    /// Adds a log, if it exists. Of a long one the end is kept.
    pub fn add_log(&mut self, name: impl AsRef<Path>, log: &Path) -> Result<()> {
        let Ok(text) = files::tail(log, LOG_LIMIT) else { return Ok(()) };
        if text.len() as u64 == LOG_LIMIT {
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
        let all = walk::walk(root).unwrap_or_default().into_iter();
        let wanted =
            all.filter(|(path, kind)| matches!(kind, Ok(FileType::File)) && is_wanted(path));
        let dated = |(path, _): (PathBuf, _)| {
            let metadata = root.join(&path).metadata().ok()?;
            Some((std::cmp::Reverse(metadata.modified().ok()?), metadata.len(), path))
        };
        let mut found: Vec<_> = wanted.filter_map(dated).collect();
        found.sort();
        for (_, size, path) in found {
            let place = Path::new(name).join(&path);
            if size > FILE_LIMIT || self.bytes + size > TOTAL_LIMIT || self.count == COUNT_LIMIT {
                self.omitted.push(format!("{} ({size} bytes)", show(place)));
                continue;
            }
            (self.bytes, self.count) = (self.bytes + size, self.count + 1);
            fs_err::create_dir_all(paths::parent(&self.folder.join(&place)))?;
            files::copy(&root.join(&path), &self.folder.join(place), 0o644)?;
        }
        Ok(())
    }

    /// `repro.sh`. The variables of `forwarded` may be secrets: it takes them from whoever runs it.
    pub fn add_repro(&mut self, command: &Invocation, forwarded: &Variables) -> Result<()> {
        let is_name =
            |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let names = forwarded.keys().filter_map(|name| name.to_str()).filter(is_name);
        let references: String =
            names.map(|name| format!("  ${{{name}+\"{name}=${name}\"}} \\\n")).collect();
        let script =
            command.script().replacen("env -i \\\n", &format!("env -i \\\n{references}"), 1);
        let text =
            format!("#!/bin/sh\n# Runs the failed step again, as stage ran it.\nset -e\n{script}");
        self.add_script(&text)
    }

    /// A `repro.sh` of several steps.
    pub fn add_script(&mut self, text: &str) -> Result<()> {
        files::replace(&self.folder.join("repro.sh"), text.as_bytes(), 0o755)
    }

    pub fn finish(mut self) -> Result<PathBuf> {
        if !self.omitted.is_empty() {
            let text =
                format!("Left out, to keep the bundle small:\n{}\n", self.omitted.join("\n"));
            self.add_text("omitted.txt", text)?;
        }
        Ok(self.folder)
    }
}
