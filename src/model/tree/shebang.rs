//! A script's `#!` line.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Node, Text, Tree};
use crate::sys::{Result, files, paths};

/// The kernel reads no more of a script.
const LINE_LIMIT: u64 = 256;

pub struct Shebang {
    /// The interpreter, and after `env` the program that it starts.
    pub programs: Vec<PathBuf>,
    /// Linux passes a carriage return on, as a part of the last name or option.
    pub is_broken_by_crlf: bool,
}

impl Shebang {
    pub fn read(script: &Path) -> Result<Self> {
        let (file, mut head) = (files::open(script)?.0, Vec::new());
        file.take(LINE_LIMIT).read_to_end(&mut head).map_err(files::naming(script))?;
        let rest = head.strip_prefix(b"#!").unwrap_or_default();
        let line = rest.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
        let first = words.next().map(paths::from_bytes);
        let second = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='));
        let second = second.filter(|_| first.is_some_and(|first| first.ends_with("env")));
        let programs: Vec<PathBuf> =
            first.into_iter().chain(second.map(paths::from_bytes)).map(Into::into).collect();
        let is_perl = |name: &Path| {
            paths::name(name).starts_with("perl") && !paths::bytes(name).ends_with(b"\r")
        };
        // Perl overlooks it after an option.
        let is_broken_by_crlf = line.ends_with(b"\r") && !first.is_some_and(is_perl);
        Ok(Self { programs, is_broken_by_crlf })
    }
}

impl Tree {
    pub fn executable_scripts(&self) -> impl Iterator<Item = &Path> {
        let scripts = self.entries().filter(|(_, node)| matches!(node, Node::Plain(Text::Script)));
        scripts.map(|(path, _)| path).filter(|path| files::is_executable(&self.disk(path)))
    }
}
