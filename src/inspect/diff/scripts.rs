//! Commands that are scripts, and can no longer start.

use std::path::Path;

use super::change::{Change, Impact, Kind};
use super::side::Side;
use crate::inspect::verify::package_files::is_system_path;
use crate::model::elf;
use crate::model::host::Host;
use crate::model::tree::{Node, Shebang, Text};
use crate::sys::follow::Dead;
use crate::sys::paths::{self, show};
use crate::sys::{Result, files};

pub fn compare(sides: [&Side; 2], changed: &[&Path]) -> Result<Vec<Change>> {
    let ([old, new], mut changes) = (sides.map(|side| &side.tree), Vec::new());
    let hosts = [sides[0].host()?, sides[1].host()?];
    for path in
        foldhash::HashSet::from_iter(changed.iter().copied().chain(new.links().map(|link| link.0)))
    {
        let Ok((real, was)) = old.resolve(path) else { continue };
        let is_script = matches!(was, Node::Plain(Text::Script));
        let is_command = is_script || was.elf().is_some_and(|elf| elf.kind == elf::Kind::Program);
        if !is_command
            || !files::is_executable(&old.disk(&real))
            || (is_script && fault(&hosts[0], &old.disk(&real))?.is_some())
        {
            continue;
        }
        let found = match (new.node(path), new.resolve(path)) {
            (Some(Node::Plain(Text::Script)), _) => fault(&hosts[1], &new.disk(path))?,
            // `binaries.rs` has the programs.
            _ if !is_script => None,
            (Some(Node::Plain(_)), _) => {
                Some((Impact::Breaking, "no longer starts with #!".into()))
            }
            (Some(_), Err(Dead::Missing(_) | Dead::Loop | Dead::NotAFolder)) => {
                Some((Impact::Breaking, "no longer leads to a script".into()))
            }
            (None, Err(_)) if paths::parent(path).ends_with("bin") => {
                Some((Impact::Risky, "is gone".into()))
            }
            _ => None,
        };
        changes.extend(found.map(|(impact, what)| {
            Change::new(impact, Kind::Script, path, format!("the command {} {what}", show(path)))
        }));
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(changes)
}

/// Why the kernel or `env` would not find the script's interpreter.
fn fault(host: &Host, disk: &Path) -> Result<Option<(Impact, String)>> {
    let line = Shebang::read(disk)?;
    let Some(interpreter) = line.programs.first() else { return Ok(None) };
    if line.is_broken_by_crlf {
        return Ok(Some((Impact::Breaking, "has a carriage return after its interpreter".into())));
    }
    // Another machine may have what this one's system lacks.
    let impact = if host.is_live() && is_system_path(interpreter) {
        Impact::Risky
    } else {
        Impact::Breaking
    };
    let what = format!("needs the interpreter {}, which is not there", show(interpreter));
    Ok(host.real(interpreter).is_none().then_some((impact, what)))
}
