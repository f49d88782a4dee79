//! Applying patches in memory, so that a failure leaves nothing half done.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::change::{Change, Hunk, Role};
use super::error::{PatchError, Rejection};
use super::patch_file::Patch;
use crate::format::digest::Digest;
use crate::sys::{Error, Result, files, paths};

const FILE_LIMIT: u64 = 256 * files::MEGABYTE;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// The files that some patches name. `None` is a file that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(pub BTreeMap<PathBuf, Option<File>>);

/// How well a patch fits; less is better. First how far its hunks are from the lines that they
/// state, then how many lines matched.
type Fit = (usize, Reverse<usize>);

impl Files {
    pub fn read(root: &Path, patches: &[Patch]) -> Result<Self> {
        let read = |path: &Path| -> Result<File> {
            let is_executable = fs_err::metadata(path)?.mode() & 0o111 != 0;
            Ok(File { bytes: files::read(path, FILE_LIMIT)?, is_executable })
        };
        let named = patches.iter().flat_map(Patch::paths);
        let all = named.map(|path| Ok((path.into(), files::optional(read(&root.join(path)))?)));
        all.collect::<Result<_>>().map(Self)
    }

    pub fn digest(&self) -> Digest {
        let one = |(path, file): (&PathBuf, &Option<File>)| {
            let content = file.as_ref().map(|file| (Digest::of(&file.bytes), file.is_executable));
            (Digest::of(paths::bytes(path)), content)
        };
        Digest::of_value(&self.0.iter().map(one).collect::<Vec<_>>())
    }

    /// Makes the files below `root` what these are. No link is followed.
    pub fn write(&self, root: &Path) -> Result<()> {
        for (path, file) in &self.0 {
            let mut folders = path.ancestors().skip(1).filter(|up| up.file_name().is_some());
            if let Some(link) = folders.find(|folder| root.join(folder).is_symlink()) {
                let (path, link) = (paths::show(path), paths::show(link));
                return Err(Error::new(format!("cannot patch {path}: {link} is a link")));
            }
            let disk = root.join(path);
            match file {
                Some(File { bytes, is_executable }) => {
                    files::replace(&disk, bytes, if *is_executable { 0o755 } else { 0o644 })?;
                }
                None => files::remove(&disk)?,
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, patch: &Patch) -> Result<()> {
        if self.without(patch).is_some() {
            return Err(Error::of(PatchError::Applied(patch.name.clone())));
        }
        *self = self.with(patch)?.0;
        Ok(())
    }

    /// Applies those of a series that the files lack, and returns the others.
    ///
    /// A patch that only creates files counts as applied if they all exist, whatever they hold.
    pub fn apply_missing<'a>(&mut self, series: &'a [Patch]) -> Result<Vec<&'a Patch>> {
        // A later patch may hide the lines of an earlier one, so they are taken off from the last.
        let (mut skipped, mut to_apply) = (Vec::new(), Vec::new());
        for patch in series.iter().rev() {
            if self.has_all_that_it_creates(patch) {
                skipped.push(patch);
                continue;
            }
            if let Some(earlier) = self.without(patch) {
                *self = earlier;
                skipped.push(patch);
            }
            to_apply.push(patch);
        }
        for patch in to_apply.into_iter().rev() {
            *self = self.with(patch)?.0;
        }
        skipped.reverse();
        Ok(skipped)
    }

    fn get(&self, path: &Path) -> Option<&File> {
        self.0.get(path)?.as_ref()
    }

    fn has_all_that_it_creates(&self, patch: &Patch) -> bool {
        patch.changes.iter().all(|change| change.from.is_none())
            && patch.paths().all(|path| self.get(path).is_some())
    }

    /// The files as they were before `patch`, if they have it.
    fn without(&self, patch: &Patch) -> Option<Self> {
        let (earlier, backwards) = self.with(&patch.reversed()).ok()?;
        // Similar lines elsewhere in a file can let a patch apply in both directions.
        let is_applied = match self.with(patch) {
            Ok((later, forwards)) => backwards < forwards || (later == *self && earlier != *self),
            Err(_) => true,
        };
        is_applied.then_some(earlier)
    }

    fn with(&self, patch: &Patch) -> Result<(Self, Fit)> {
        let (mut files, mut fit) = (self.clone(), Fit::default());
        for change in &patch.changes {
            files.change(change, &mut fit).map_err(|cause| {
                let named = if cause == Rejection::Exists { &change.to } else { &change.from };
                let path = named.as_ref().or(change.to.as_ref()).cloned().unwrap_or_default();
                Error::of(PatchError::Rejected { patch: patch.name.clone(), path, cause })
            })?;
        }
        Ok((files, fit))
    }

    fn change(&mut self, change: &Change, fit: &mut Fit) -> Result<(), Rejection> {
        let mut file = match &change.from {
            Some(from) => self.0.insert(from.clone(), None).flatten().ok_or(Rejection::Missing)?,
            None => File::default(),
        };
        file.bytes = patched(&file.bytes, &change.hunks, fit)?;
        file.is_executable = change.is_executable.unwrap_or(file.is_executable);
        match &change.to {
            Some(to) if self.get(to).is_some() => return Err(Rejection::Exists),
            Some(to) => _ = self.0.insert(to.clone(), Some(file)),
            None if !file.bytes.is_empty() => return Err(Rejection::NotEmptied),
            None => {}
        }
        Ok(())
    }
}

fn patched(bytes: &[u8], hunks: &[Hunk], fit: &mut Fit) -> Result<Vec<u8>, Rejection> {
    let lines: Vec<&[u8]> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let ends_in_crlf = |line: &[u8]| line.ends_with(b"\r\n");
    let is_crlf = lines.first().is_some_and(|line| ends_in_crlf(line));
    let (mut output, mut done, mut drift) = (Vec::with_capacity(bytes.len()), 0, 0);
    for (index, hunk) in hunks.iter().enumerate() {
        let expected = hunk.old_start.saturating_add_signed(drift).clamp(done, lines.len());
        let start = find(&lines, hunk, done, expected)
            .ok_or_else(|| miss(&lines, hunk, index, expected))?;
        drift = start as isize - hunk.old_start as isize;
        fit.0 += drift.unsigned_abs();
        fit.1.0 += old_lines(hunk).count();
        // A patch that was made or saved with LF endings, for a file that has CRLF.
        let adds_cr = is_crlf && !hunk.lines.iter().any(|(_, text)| ends_in_crlf(text));
        let adds_cr = adds_cr && old_lines(hunk).zip(&lines[start..]).any(|(a, b)| a != *b);
        output.extend(lines[done..start].concat());
        done = start;
        for (role, text) in &hunk.lines {
            match (role, text.strip_suffix(b"\n")) {
                (Role::Context, _) => output.extend(lines[done]),
                (Role::Removed, _) => {}
                (Role::Added, Some(line)) if adds_cr => output.extend([line, b"\r\n"].concat()),
                (Role::Added, _) => output.extend(text),
            }
            done += usize::from(*role != Role::Added);
        }
    }
    output.extend(lines[done..].concat());
    Ok(output)
}

fn old_lines(hunk: &Hunk) -> impl Iterator<Item = &[u8]> {
    hunk.lines.iter().filter(|(role, _)| *role != Role::Added).map(|(_, text)| &text[..])
}

/// Editors change the white space at the end of a line, in a patch as in a source.
fn is_alike(a: &[u8], b: &[u8]) -> bool {
    a.trim_ascii_end() == b.trim_ascii_end()
}

/// The hunk's place from line `first` on that is nearest to `expected`. An exact match wins.
fn find(lines: &[&[u8]], hunk: &Hunk, first: usize, expected: usize) -> Option<usize> {
    let old: Vec<&[u8]> = old_lines(hunk).collect();
    let last = lines.len().checked_sub(old.len())?;
    // Context is missing on one side only at the start or the end of a file.
    let is_context = |line: Option<&(Role, _)>| matches!(line, Some((Role::Context, _)));
    let places = match (is_context(hunk.lines.first()), is_context(hunk.lines.last())) {
        (true, false) => last.max(first)..=last,
        (false, true) if hunk.old_start == 0 => first..=0,
        _ => first..=last,
    };
    let nearest = |same: fn(&[u8], &[u8]) -> bool| {
        let fits = |start: &usize| old.iter().zip(&lines[*start..]).all(|(a, b)| same(a, b));
        places.clone().filter(fits).min_by_key(|start| start.abs_diff(expected))
    };
    nearest(|a, b| a == b).or_else(|| nearest(is_alike))
}

/// Shows the first line that differs, at the place where most of the hunk's lines agree.
fn miss(lines: &[&[u8]], hunk: &Hunk, index: usize, expected: usize) -> Rejection {
    let old: Vec<&[u8]> = old_lines(hunk).collect();
    let agreeing = |start: usize| {
        old.iter().zip(&lines[start..]).take(50).filter(|(a, b)| is_alike(a, b)).count()
    };
    let places = 0..=lines.len();
    let start = places.min_by_key(|start| (Reverse(agreeing(*start)), start.abs_diff(expected)));
    let start = start.unwrap_or(expected);
    let differs = |at: &usize| !lines.get(start + at).is_some_and(|line| is_alike(line, old[*at]));
    let at = (0..old.len()).find(differs).unwrap_or(old.len());
    let show = |line: Option<&&[u8]>| match line {
        Some(line) => paths::show(paths::from_bytes(line.trim_ascii())),
        None => "the end of the file".into(),
    };
    Rejection::Hunk {
        number: index + 1,
        header_line: hunk.header_line,
        near: start + at + 1,
        expected: show(old.get(at)).chars().take(160).collect(),
        found: show(lines.get(start + at)).chars().take(160).collect(),
    }
}
