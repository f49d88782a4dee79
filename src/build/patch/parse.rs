//! From the text of a patch to its changes. Text between the changes is commentary.
//!
//! The diffy crate will not do. Of a hunk that was edited without its `@@` line, it drops the
//! surplus lines and all later hunks, so a build would get half of the patch. It refuses a mail
//! from `git format-patch` whose last hunk removes a line with no line end. Its errors have no
//! line number, and it hides the dates by which `diff -N` marks a new or deleted file.

use std::path::PathBuf;

use super::change::{Change, Hunk, Role};
use super::error::Syntax;
use crate::sys::paths;

/// A failure, and its line number.
type Parsed<T> = Result<T, (usize, Syntax)>;

struct Reader<'a> {
    /// Each without its `\n`.
    lines: Vec<&'a [u8]>,
    /// How many have been read, which is the number of the last one read.
    read: usize,
}

pub fn changes(text: &[u8]) -> Parsed<Vec<Change>> {
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let mut lines: Vec<&[u8]> = text.split(|byte| *byte == b'\n').collect();
    // No diff program ends a header with CR, so the whole file has been converted.
    if lines.iter().any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r")) {
        lines.iter_mut().for_each(|line| *line = line.strip_suffix(b"\r").unwrap_or(line));
    }
    let (mut reader, mut changes) = (Reader { lines, read: 0 }, Vec::new());
    while let Some(line) = reader.peek(0) {
        if line.starts_with(b"diff --git ") {
            changes.push(reader.git_change()?);
        } else if reader.is_at_file_names() {
            changes.push(reader.plain_change(Change::default())?);
        } else {
            reader.read += 1;
            if line.starts_with(b"@@ -") {
                return reader.fail(Syntax::StrayHunk);
            } else if line.starts_with(b"Binary files ") {
                return reader.fail(Syntax::Unsupported("binary files"));
            }
        }
    }
    if changes.is_empty() { Err((1, Syntax::NoChanges)) } else { Ok(changes) }
}

impl<'a> Reader<'a> {
    fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        self.lines.get(self.read + ahead).copied()
    }

    /// The rest of the next line, if it starts with `start`.
    fn take(&mut self, start: &str) -> Option<&'a [u8]> {
        let rest = self.peek(0)?.strip_prefix(start.as_bytes())?;
        self.read += 1;
        Some(rest)
    }

    fn fail<T>(&self, cause: Syntax) -> Parsed<T> {
        Err((self.read, cause))
    }

    fn is_at_file_names(&self) -> bool {
        let starts = |ahead, start: &[u8]| self.peek(ahead).is_some_and(|l| l.starts_with(start));
        starts(0, b"--- ") && starts(1, b"+++ ") && starts(2, b"@@")
    }

    /// Git's extra headers describe what has no hunks: modes, renames and empty files.
    fn git_change(&mut self) -> Parsed<Change> {
        let names = self.take("diff --git ").unwrap_or_default().trim_ascii();
        let header_line = self.read;
        let mut change = Change::default();
        let (mut is_new, mut is_deleted) = (false, false);
        loop {
            if let Some(mode) = self.take("new file mode ") {
                (is_new, change.is_executable) = (true, self.is_executable(mode)?);
            } else if let Some(mode) = self.take("deleted file mode ") {
                (is_deleted, change.was_executable) = (true, self.is_executable(mode)?);
            } else if let Some(mode) = self.take("old mode ") {
                change.was_executable = self.is_executable(mode)?;
            } else if let Some(mode) = self.take("new mode ") {
                change.is_executable = self.is_executable(mode)?;
            } else if let Some(name) = self.take("rename from ") {
                change.from = Some(self.confined(&unquoted(name))?);
            } else if let Some(name) = self.take("rename to ") {
                change.to = Some(self.confined(&unquoted(name))?);
            } else if self.take("copy from ").is_some() {
                return self
                    .fail(Syntax::Unsupported("a file into a copy; leave out `git diff -C`"));
            } else if self.take("GIT binary patch").or_else(|| self.take("Binary files ")).is_some()
            {
                return self.fail(Syntax::Unsupported("binary files"));
            } else if !["index ", "similarity ", "dissimilarity "]
                .iter()
                .any(|start| self.take(start).is_some())
            {
                break;
            }
        }
        if self.is_at_file_names() {
            return self.plain_change(change);
        }
        if change.from.is_none() || change.to.is_none() {
            // The line names one file twice, so the middle divides it even if the name has spaces.
            let path = self.stripped(&unquoted(&names[..names.len() / 2]));
            let path = path.map_err(|(_, cause)| (header_line, cause))?;
            change.from = (!is_new).then(|| path.clone());
            change.to = (!is_deleted || is_new).then_some(path);
        }
        Ok(change)
    }

    fn is_executable(&self, mode: &[u8]) -> Parsed<Option<bool>> {
        match mode.trim_ascii().strip_prefix(b"100") {
            Some(permissions) => Ok(Some(permissions.starts_with(b"7"))),
            None => self.fail(Syntax::Unsupported("links or submodules")),
        }
    }

    fn plain_change(&mut self, mut change: Change) -> Parsed<Change> {
        let is_renamed = change.from.is_some() && change.to.is_some();
        let (from, to) = (self.file_name("--- ")?, self.file_name("+++ ")?);
        while self.peek(0).is_some_and(|line| line.starts_with(b"@@")) {
            change.hunks.push(self.hunk()?);
        }
        match (from, to) {
            _ if is_renamed => {}
            (None, None) => return self.fail(Syntax::Outside("/dev/null".into())),
            // As in `diff -u a/x.orig a/x`.
            (Some(_), Some(to)) => (change.from, change.to) = (Some(to.clone()), Some(to)),
            names => (change.from, change.to) = names,
        }
        Ok(change)
    }

    /// `None` for a file that does not exist on this side.
    fn file_name(&mut self, start: &str) -> Parsed<Option<PathBuf>> {
        let mut fields = self.take(start).unwrap_or_default().splitn(2, |byte| *byte == b'\t');
        let name = unquoted(fields.next().unwrap_or_default());
        // `diff -N` dates such a file at the epoch, in local time.
        let date = fields.next().unwrap_or_default();
        let is_absent = date.starts_with(b"1970-01-01 ") || date.starts_with(b"1969-12-31 ");
        let header = self.peek(usize::from(start == "--- ")).unwrap_or_default();
        let empty_side: &[u8] = if start == "--- " { b" -0,0 " } else { b" +0,0 " };
        let is_empty = memchr::memmem::find(header, empty_side).is_some();
        if name == b"/dev/null" || (is_absent && is_empty) {
            return Ok(None);
        }
        self.stripped(&name).map(Some)
    }

    fn stripped(&self, name: &[u8]) -> Parsed<PathBuf> {
        match memchr::memchr(b'/', name) {
            Some(slash) => self.confined(&name[slash + 1..]),
            None => self.fail(Syntax::NoLeadingFolder(paths::show(paths::from_bytes(name)))),
        }
    }

    fn confined(&self, name: &[u8]) -> Parsed<PathBuf> {
        let path = paths::from_bytes(name);
        let inside = paths::confine(path).filter(|path| path.file_name().is_some());
        inside.ok_or_else(|| (self.read, Syntax::Outside(paths::show(path))))
    }

    fn hunk(&mut self) -> Parsed<Hunk> {
        let header = String::from_utf8_lossy(self.take("@@").unwrap_or_default());
        let header_line = self.read;
        let mut words = header.split_whitespace();
        let mut side = |sign| words.next().and_then(|word| range(word.strip_prefix(sign)?));
        let (Some((old_start, mut old)), Some((new_start, mut new))) = (side('-'), side('+'))
        else {
            return self.fail(Syntax::HunkHeader);
        };
        let wrong_length = || (header_line, Syntax::HunkLength);
        let mut lines = Vec::new();
        while old + new > 0 {
            let (role, text) = match self.peek(0).ok_or_else(wrong_length)? {
                // Editors strip the space of an empty context line.
                text @ ([] | [b'\r']) | [b' ', text @ ..] => (Role::Context, text),
                [b'-', text @ ..] => (Role::Removed, text),
                [b'+', text @ ..] => (Role::Added, text),
                _ => return Err(wrong_length()),
            };
            self.read += 1;
            old = old.checked_sub((role != Role::Added).into()).ok_or_else(wrong_length)?;
            new = new.checked_sub((role != Role::Removed).into()).ok_or_else(wrong_length)?;
            let ending: &[u8] = if self.take("\\").is_some() { b"" } else { b"\n" };
            lines.push((role, [text, ending].concat()));
        }
        // Lines that were added to a hunk by hand must not pass as commentary. `-- ` signs a mail.
        match self.peek(0) {
            Some(b"-- " | b"--") => {}
            Some([b'+' | b'-', ..]) if !self.is_at_file_names() => return Err(wrong_length()),
            Some([b' ', ..]) => return Err(wrong_length()),
            _ => {}
        }
        Ok(Hunk { header_line, old_start, new_start, lines })
    }
}

/// `LINE,COUNT` or `LINE`, as the number of lines before the range and the number in it.
fn range(text: &str) -> Option<(usize, usize)> {
    let (line, count) = text.split_once(',').unwrap_or((text, "1"));
    let [line, count] = [line.parse::<u32>().ok()?, count.parse().ok()?].map(|n| n as usize);
    Some((if count == 0 { line } else { line.checked_sub(1)? }, count))
}

/// Git and diff write a name with unusual bytes as a C string.
fn unquoted(name: &[u8]) -> Vec<u8> {
    let mut rest = match name.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        plain => return plain.into(),
    };
    let mut bytes = Vec::new();
    loop {
        let (byte, tail) = match rest {
            [] => return bytes,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), tail)
            }
            [b'\\', b't', tail @ ..] => (b'\t', tail),
            [b'\\', b'n', tail @ ..] => (b'\n', tail),
            [b'\\', byte, tail @ ..] | [byte, tail @ ..] => (*byte, tail),
        };
        bytes.push(byte);
        rest = tail;
    }
}
