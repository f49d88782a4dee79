//! Which paths a CMake or pkg-config file names, given the place from which it is read.
//!
//! This follows the few commands by which packages climb from their own folder to their prefix.
//! A path that starts with any other variable is not seen.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::inspect::verify::package_files::{Kind, PackageFile};
use crate::sys::paths;

const OWN_FOLDER: [&str; 3] =
    ["pcfiledir", "CMAKE_CURRENT_LIST_DIR", "CMAKE_CURRENT_FUNCTION_LIST_DIR"];

/// When CMake works out the variables of a piece of text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// While it reads the file.
    File,
    /// On each call, when `CMAKE_CURRENT_LIST_DIR` is the caller's folder.
    Function,
    /// In a macro, a bracket argument or a deferred call, where no variable gives the file's folder.
    Elsewhere,
}

pub struct Scopes(Vec<(Range<usize>, Scope)>);

impl Scopes {
    pub fn of(file: &PackageFile) -> Self {
        let (mut found, mut open) = (Vec::new(), Vec::new());
        for (_, start, line) in file.lines().filter(|_| file.kind == Kind::CMake) {
            let command = line.split(|byte| *byte == b'(').next().unwrap_or_default();
            match &command.trim_ascii().to_ascii_lowercase()[..] {
                _ if command.len() == line.len() => {}
                b"function" => open.push((start, Scope::Function)),
                b"macro" => open.push((start, Scope::Elsewhere)),
                b"cmake_language" => found.extend(deferred_call(&file.live, start + command.len())),
                b"endfunction" | b"endmacro" => {
                    found.extend(open.pop().map(|(from, scope)| (from..start, scope)));
                }
                _ => {}
            }
            let brackets = memchr::memchr_iter(b'[', line).map(|at| start + at);
            found.extend(brackets.filter_map(|at| bracket_argument(&file.live, at)));
        }
        Self(found)
    }

    pub fn at(&self, offset: usize) -> Scope {
        let has =
            |wanted| self.0.iter().any(|(own, scope)| *scope == wanted && own.contains(&offset));
        [Scope::Elsewhere, Scope::Function].into_iter().find(|own| has(*own)).unwrap_or(Scope::File)
    }
}

/// `(DEFER ... )`, if it starts there. Its variables are worked out when the caller's folder ends.
fn deferred_call(text: &[u8], at: usize) -> Option<(Range<usize>, Scope)> {
    text.get(at + 1..)?.trim_ascii_start().strip_prefix(b"DEFER")?;
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    let length = text[at..].iter().position(|byte| {
        match byte {
            _ if is_escaped => {}
            b'"' => is_quoted = !is_quoted,
            b'(' if !is_quoted => depth += 1,
            b')' if !is_quoted => depth -= 1,
            _ => {}
        }
        is_escaped = *byte == b'\\' && !is_escaped;
        depth == 0
    });
    Some((at..length.map_or(text.len(), |length| at + length), Scope::Elsewhere))
}

/// `[==[ ... ]==]`, if one starts there.
fn bracket_argument(text: &[u8], at: usize) -> Option<(Range<usize>, Scope)> {
    text[..at].last().filter(|byte| byte.is_ascii_whitespace() || **byte == b'(')?;
    let level = text[at + 1..].iter().take_while(|byte| **byte == b'=').count();
    text.get(at + 1 + level).filter(|byte| **byte == b'[')?;
    let close = format!("]{}]", "=".repeat(level));
    Some((at..at + memchr::memmem::find(&text[at..], close.as_bytes())?, Scope::Elsewhere))
}

/// All paths are absolute, with no `..` in them.
pub struct NamedPaths<'a> {
    /// Those of each line. Lines that only take a variable one folder up are left out.
    pub lines: Vec<Vec<PathBuf>>,
    /// As they are at the end.
    pub variables: BTreeMap<&'a [u8], PathBuf>,
}

impl<'a> NamedPaths<'a> {
    /// `place` is absolute.
    pub fn of(file: &'a PackageFile, place: &Path) -> Self {
        let own = OWN_FOLDER.map(|name| (name.as_bytes(), paths::parent(place).to_owned()));
        let mut this = Self { lines: Vec::new(), variables: own.into() };
        this.variables.insert(b"CMAKE_CURRENT_LIST_FILE", place.into());
        for (_, _, line) in file.lines() {
            let words = line.split(|byte| b" \t\r\"();:,<>=".contains(byte));
            let words: Vec<&[u8]> = words.filter(|word| !word.is_empty()).collect();
            let command = words.first().map(|word| word.to_ascii_lowercase()).unwrap_or_default();
            let is_step = matches!(words[..], [_, name, value, b"PATH" | b"DIRECTORY"]
                if variable_of(value) == Some((name, &[][..])));
            if !is_step {
                this.lines.push(words.iter().filter_map(|word| this.path_of(word)).collect());
            }
            let up = |path: PathBuf| path.parent().map(Path::to_owned);
            let (name, value) = match (&command[..], &words[..]) {
                (_, &[name, value]) if file.kind == Kind::PkgConfig && line.contains(&b'=') => {
                    (name, this.value_of(value))
                }
                (b"get_filename_component", &[_, name, value, b"PATH" | b"DIRECTORY", ..]) => {
                    (name, this.value_of(value).and_then(up))
                }
                (b"get_filename_component", &[_, name, value, b"ABSOLUTE" | b"REALPATH", ..])
                | (b"file", &[_, b"REAL_PATH", value, name]) => (name, this.value_of(value)),
                // A second, fixed value is for a case that does not arise, such as `/usr`.
                (b"set", &[_, name, value, ..])
                    if !value.starts_with(b"/") || !this.variables.contains_key(name) =>
                {
                    (name, this.value_of(value))
                }
                (b"cmake_path", &[_, b"GET", from, b"PARENT_PATH", name]) => {
                    (name, this.variables.get(from).cloned().and_then(up))
                }
                _ => continue,
            };
            this.variables.extend(value.map(|value| (name, value)));
        }
        this
    }

    /// The path in a word, as far as it is spelt out.
    fn path_of(&self, word: &[u8]) -> Option<PathBuf> {
        let word = word.strip_prefix(b"-I").or(word.strip_prefix(b"-L")).unwrap_or(word);
        let open = word.iter().skip(1).position(|byte| b"$*".contains(byte));
        let end = open.map_or(Some(word.len()), |at| memchr::memrchr(b'/', &word[..=at]))?;
        self.value_of(&word[..end])
    }

    fn value_of(&self, word: &[u8]) -> Option<PathBuf> {
        let whole = match variable_of(word) {
            Some((name, rest)) => [paths::bytes(self.variables.get(name)?), rest].concat(),
            None => word.to_vec(),
        };
        let below_top = paths::from_bytes(&whole).strip_prefix("/").ok()?;
        Some(Path::new("/").join(paths::confine(below_top)?)).filter(|_| !word[1..].contains(&b'$'))
    }
}

/// `NAME` and `/rest` of `${NAME}/rest`.
pub fn variable_of(word: &[u8]) -> Option<(&[u8], &[u8])> {
    let inner = word.strip_prefix(b"${")?;
    let end = memchr::memchr(b'}', inner)?;
    Some((&inner[..end], &inner[end + 1..]))
}
