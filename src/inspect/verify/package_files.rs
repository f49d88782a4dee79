//! pkg-config files, CMake files, scripts and linker scripts: their live text, and the absolute paths in it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::model::manifest::INSTALL_PREFIX;
use crate::model::tree::{Node, Text, Tree};
use crate::sys::{files, paths, walk};

/// Larger files are not package files that anyone wrote or CMake generated.
const SIZE_LIMIT: u64 = 16 * files::MEGABYTE;
const TARGET_WORDS: [&str; 5] = [
    "INTERFACE_",
    "IMPORTED_",
    "set(_IMPORT_PREFIX",
    "_IMPORT_CHECK_FILES_FOR",
    "_import_check_files_for",
];
/// CMake stops if what these name does not exist.
const CHECKED_PROPERTIES: [&str; 3] =
    ["IMPORTED_LOCATION", "IMPORTED_OBJECTS", "INTERFACE_INCLUDE_DIRECTORIES"];
/// CMake's own exports list the files to check. Distributions comment out those of optional packages.
pub const CHECK_LISTS: [&str; 2] = ["_IMPORT_CHECK_FILES_FOR", "_import_check_files_for"];
const CHECKED_IN_EXPORTS: [&str; 3] =
    [CHECK_LISTS[0], CHECK_LISTS[1], "INTERFACE_INCLUDE_DIRECTORIES"];
/// Build systems ask pkg-config for these, whether or not its flags use them.
const USUAL_VARIABLES: [&[u8]; 4] = [b"prefix", b"exec_prefix", b"libdir", b"includedir"];
const SYSTEM_FOLDERS: [&str; 11] =
    ["usr", "lib", "lib64", "bin", "sbin", "etc", "var", "run", "dev", "proc", "sys"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    PkgConfig,
    CMake,
    Script,
    LinkerScript,
}

pub struct PackageFile {
    pub path: PathBuf,
    pub kind: Kind,
    pub bytes: Vec<u8>,
    /// The same bytes with comments and prose blanked out, so that offsets agree.
    pub live: Vec<u8>,
}

/// An absolute path in live text.
pub struct Mention<'a> {
    pub range: Range<usize>,
    pub path: &'a Path,
    pub line: usize,
    /// What comes before it on its line.
    pub lead: &'a [u8],
    /// It reaches a compiler or linker as it stands, from a `.pc` file, an exported target or a
    /// linker script.
    pub is_binding: bool,
}

/// conda builds in a long folder with one of these in its name, and replaces that on installing.
pub fn is_placeholder(path: &Path) -> bool {
    ["_placehold_placehold", "/opt/anaconda1anaconda2anaconda3"]
        .iter()
        .any(|word| contains(paths::bytes(path), word))
}

pub fn kind_by_name(path: &Path) -> Option<Kind> {
    match path.extension()?.to_str()? {
        "pc" => Some(Kind::PkgConfig),
        "cmake" => Some(Kind::CMake),
        "sh" | "pl" | "pm" => Some(Kind::Script),
        // clang reads flags from such files beside itself.
        "cfg" if paths::parent(path).ends_with("bin") => Some(Kind::Script),
        _ => None,
    }
}

pub fn read_all(tree: &Tree) -> Vec<PackageFile> {
    let kind_of = |(path, node): (_, &Node)| match node {
        Node::Plain(Text::LinkerScript) => Some((path, Kind::LinkerScript)),
        Node::Plain(text) => {
            Some((path, kind_by_name(path).or((*text == Text::Script).then_some(Kind::Script))?))
        }
        _ => None,
    };
    let read = |&(path, kind): &(&Path, Kind)| {
        // The scan has read its start, so this fails only for a file above the limit.
        let bytes = files::read(&tree.disk(path), SIZE_LIMIT).ok()?;
        Some(PackageFile::new(path.into(), kind, bytes))
    };
    let wanted: Vec<_> = tree.entries().filter_map(kind_of).collect();
    wanted.par_iter().filter_map(read).collect()
}

/// Folders that every machine has, so naming them ties a tree to nothing.
pub fn is_system_path(path: &Path) -> bool {
    let is_below = |top: &&str| path.iter().nth(1).is_some_and(|own| own == *top);
    let is_elsewhere =
        [INSTALL_PREFIX, "/usr/local", "/usr/src", "/var/tmp", "/var/lib", "/var/cache"]
            .iter()
            .any(|f| path.starts_with(f));
    SYSTEM_FOLDERS.iter().any(is_below) && !is_elsewhere
}

/// `b/c` and `c` of `/a/b/c`, after `a/b/c` itself.
pub fn tails(absolute: &Path) -> impl Iterator<Item = PathBuf> {
    let parts: Vec<_> = absolute.iter().collect();
    // No tree is nested deeper.
    let starts = parts.len().saturating_sub(walk::DEPTH_LIMIT).max(1)..parts.len();
    starts
        .filter_map(move |start| paths::confine(&parts[start..].iter().collect::<PathBuf>()))
        .filter(|tail| tail.file_name().is_some())
}

pub fn contains(text: &[u8], word: &str) -> bool {
    memchr::memmem::find(text, word.as_bytes()).is_some()
}

impl PackageFile {
    pub fn new(path: PathBuf, kind: Kind, bytes: Vec<u8>) -> Self {
        Self { path, kind, live: blank_comments(&bytes, kind), bytes }
    }

    /// Each live line with its number and offset.
    pub fn lines(&self) -> impl Iterator<Item = (usize, usize, &[u8])> {
        self.live.split(|byte| *byte == b'\n').enumerate().scan(0, |offset, (index, line)| {
            let start = std::mem::replace(offset, *offset + line.len() + 1);
            Some((index + 1, start, line))
        })
    }

    /// The prefix that it belongs to: the folder above its `lib` or `share`.
    pub fn prefix(&self) -> &Path {
        let is_marker = |folder: &&Path| matches!(paths::name(folder), "lib" | "lib64" | "share");
        self.path.ancestors().find(is_marker).map_or(Path::new(""), paths::parent)
    }

    /// Find modules guess at places; only a package's own files state them.
    pub fn exports_targets(&self) -> bool {
        self.kind == Kind::CMake
            && !paths::name(&self.path).starts_with("Find")
            && contains(&self.live, "IMPORTED")
    }

    pub fn lists_checks(&self) -> bool {
        CHECK_LISTS.iter().any(|word| contains(&self.bytes, word))
    }

    /// What its imported targets name below the package's prefix, each with its line.
    pub fn imported_paths(&self) -> impl Iterator<Item = (usize, &Path)> {
        let checked = if self.lists_checks() { CHECKED_IN_EXPORTS } else { CHECKED_PROPERTIES };
        let is_checked = move |text: &[u8]| {
            contains(text, "PREFIX}/") && checked.iter().any(|name| contains(text, name))
        };
        let lines = self.lines().filter(move |(_, _, text)| is_checked(text));
        lines.flat_map(|(line, _, text)| below_prefix(text).map(move |path| (line, path)))
    }

    /// The variables of a `.pc` file that its flags depend on, and the usual ones.
    fn used_variables(&self) -> HashSet<&[u8]> {
        let mut values: HashMap<Option<&[u8]>, Vec<&[u8]>> = HashMap::default();
        for (_, _, line) in self.lines() {
            values.entry(variable_of(line)).or_default().push(line);
        }
        let mut pending: Vec<_> = USUAL_VARIABLES.map(Some).into_iter().chain([None]).collect();
        let mut used = HashSet::default();
        while let Some(name) = pending.pop() {
            used.extend(name);
            for line in values.remove(&name).unwrap_or_default() {
                let starts = memchr::memmem::find_iter(line, b"${").map(|at| &line[at + 2..]);
                pending.extend(starts.map(|rest| rest.split(|byte| b"}$".contains(byte)).next()));
            }
        }
        used
    }

    pub fn mentions(&self) -> Vec<Mention<'_>> {
        let exports_targets = self.exports_targets();
        let used = (self.kind == Kind::PkgConfig).then(|| self.used_variables());
        let mut mentions = Vec::new();
        for (line, offset, text) in self.lines() {
            let (mut at, mut is_binding) = (0, None);
            while let Some(start) = memchr::memchr(b'/', &text[at..]).map(|found| at + found) {
                let lead = &text[..start];
                let rest = &text[start..];
                at = start + if starts_path(lead, rest) { path_length(lead, rest) } else { 1 };
                if at > start + 1 {
                    let is_binding = *is_binding.get_or_insert_with(|| {
                        used.as_ref().is_some_and(|used| {
                            variable_of(text).is_none_or(|name| used.contains(name))
                        }) || (exports_targets && TARGET_WORDS.iter().any(|w| contains(text, w)))
                            || self.kind == Kind::LinkerScript
                    });
                    let path = paths::from_bytes(&text[start..at]);
                    let range = offset + start..offset + at;
                    mentions.push(Mention { range, path, line, lead, is_binding });
                }
            }
        }
        mentions
    }
}

/// The paths written as `${SOME_PREFIX}/path`, with no further variable in them.
fn below_prefix(line: &[u8]) -> impl Iterator<Item = &Path> {
    line.split(|byte| b"\";".contains(byte)).filter_map(|value| {
        let (variable, path) =
            value.split_at(memchr::memmem::find(value, b"PREFIX}/")? + "PREFIX}/".len());
        let is_plain = variable.starts_with(b"${") && !path.contains(&b'$');
        is_plain.then(|| paths::from_bytes(path))
    })
}

/// Replaces a folder's name where it is whole and `fits` accepts what comes before and after it.
pub fn replace_folder(
    text: &[u8],
    folder: &[u8],
    with: &[u8],
    fits: impl Fn(&[u8], &[u8]) -> bool,
) -> Vec<u8> {
    let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let (mut result, mut done) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(text, folder) {
        let rest = &text[at + folder.len()..];
        if fits(&text[..at], rest) && !rest.first().is_some_and(goes_on) {
            result.extend_from_slice(&text[done..at]);
            result.extend_from_slice(with);
            done = at + folder.len();
        }
    }
    [&result, &text[done..]].concat()
}

/// The variable that a line of a `.pc` file sets. `None` for a field such as `Libs:`.
fn variable_of(line: &[u8]) -> Option<&[u8]> {
    let end = memchr::memchr2(b'=', b':', line)?;
    let name = line[..end].trim_ascii();
    let is_name = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte));
    (line[end] == b'=' && is_name).then_some(name)
}

/// Whether a slash after this text starts a path, and does not go on with one.
pub fn may_precede_path(lead: &[u8]) -> bool {
    let follows_separator = lead.last().is_none_or(|byte| b" \t\n\"'=;,(:".contains(byte));
    let follows_flag =
        ["-I", "-L", "-isystem", ":-", "#!"].iter().any(|flag| lead.ends_with(flag.as_bytes()));
    // `"${X}"/lib` goes on from a variable.
    (follows_separator || follows_flag) && !lead.ends_with(b"}\"")
}

fn starts_path(lead: &[u8], rest: &[u8]) -> bool {
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    may_precede_path(lead) && rest.get(1).is_some_and(is_name)
}

/// A space ends a path unless the path is a whole value, or the space is escaped.
fn path_length(lead: &[u8], rest: &[u8]) -> usize {
    let is_value = lead.last().is_some_and(|byte| b"\";=".contains(byte));
    let ends_at = |at: &usize| match rest[*at] {
        b' ' if rest[*at - 1] == b'\\' => false,
        b' ' => !is_value || rest.get(*at + 1).is_none_or(|next| b" -/$".contains(next)),
        byte => b"\t\r\"';,:)>".contains(&byte),
    };
    (1..rest.len()).find(ends_at).unwrap_or(rest.len())
}

fn blank_comments(bytes: &[u8], kind: Kind) -> Vec<u8> {
    let mut live = bytes.to_vec();
    let (mut at, mut in_quotes) = (0, false);
    while at < bytes.len() {
        let rest = &bytes[at..];
        let starts_line = at == 0 || bytes[at - 1] == b'\n';
        let line_length = || memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        let is_prose =
            || ["Name:", "Description:", "URL:"].iter().any(|key| rest.starts_with(key.as_bytes()));
        let comment = match (kind, rest[0]) {
            (_, b'\\') => {
                at += 2;
                continue;
            }
            (Kind::CMake, b'"') => {
                in_quotes = !in_quotes;
                0
            }
            (Kind::CMake, b'#') if !in_quotes => bracket_length(rest).unwrap_or_else(line_length),
            (Kind::PkgConfig, b'#') => line_length(),
            (Kind::PkgConfig, _) if starts_line && is_prose() => line_length(),
            (Kind::Script, b'#') if at == 0 && rest.starts_with(b"#!") => 0,
            (Kind::Script, b'#') if starts_line || b" \t;".contains(&bytes[at - 1]) => {
                line_length()
            }
            (Kind::LinkerScript, b'/') if rest.starts_with(b"/*") => {
                memchr::memmem::find(&rest[2..], b"*/").map_or(rest.len(), |end| end + 4)
            }
            _ => 0,
        };
        live[at..at + comment]
            .iter_mut()
            .filter(|byte| **byte != b'\n')
            .for_each(|byte| *byte = b' ');
        at += comment.max(1);
    }
    live
}

/// The length of a CMake bracket comment, `#[==[ ... ]==]`.
fn bracket_length(rest: &[u8]) -> Option<usize> {
    let level = rest.strip_prefix(b"#[")?.iter().take_while(|byte| **byte == b'=').count();
    rest.get(2 + level).filter(|byte| **byte == b'[')?;
    let close = format!("]{}]", "=".repeat(level));
    Some(memchr::memmem::find(rest, close.as_bytes()).map_or(rest.len(), |at| at + close.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each path, with `!` after those that are binding.
    fn mentions(kind: Kind, text: &str) -> Vec<String> {
        let file = PackageFile::new("x".into(), kind, text.into());
        let brief =
            |own: &Mention<'_>| paths::show(own.path) + if own.is_binding { "!" } else { "" };
        file.mentions().iter().map(brief).collect()
    }

    #[test]
    fn a_variable_binds_only_if_flags_use_it() {
        let text = "prefix=/p\na=/a\nb=${a}/b\ncache=FILE:/c\nURL: /u\nLibs: -L${b} -L/l # /x";
        assert_eq!(mentions(Kind::PkgConfig, text), ["/p!", "/a!", "/c", "/l!"]);
    }

    #[test]
    fn an_interpreter_line_is_no_comment() {
        let text = "#!/opt/a -u\n#!/b\nexec \"${X}\"/c /d # /e";
        assert_eq!(mentions(Kind::Script, text), ["/opt/a", "/d"]);
    }

    #[test]
    fn a_mention_is_the_text_at_its_range() {
        const PIECES: [&str; 14] =
            ["/", "a", " ", "\n", "#", "#[[", "]]", "\"", "\\", "=", "${", "}", "-I", "é"];
        let (mut random, mut count) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let text: String = (0..30).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            let kind = [Kind::PkgConfig, Kind::CMake, Kind::Script][random.usize(..3)];
            let file = PackageFile::new("x".into(), kind, text.clone().into());
            for Mention { range, path, line, .. } in file.mentions() {
                assert_eq!(&file.live[range.clone()], paths::bytes(path), "{text:?}");
                assert_eq!(text[..range.start].matches('\n').count() + 1, line, "{text:?}");
                count += 1;
            }
        }
        assert!(count > 100);
    }
}
