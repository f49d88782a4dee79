//! Debian packages, moved from `/usr` to the top of the tree.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Unpacked;
use crate::format::archive::{self, Placement};
use crate::format::listing::{Origin, OriginKind};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files, paths};

pub fn unpack(
    file: File,
    folder: &Path,
    place: Placement<'_>,
    unpacked: &mut Unpacked,
) -> Result<()> {
    let damaged = |error| Error::new(format!("not a Debian package, or a damaged one ({error})"));
    let mut package = ar::Archive::new(io::BufReader::new(file));
    while let Some(member) = package.next_entry() {
        let member = member.map_err(damaged)?;
        let name = member.header().identifier();
        if name.starts_with(b"control.tar") {
            read_control(member, &folder.with_extension("control"), &mut unpacked.origin)?;
        } else if name.starts_with(b"data.tar") {
            archive::unpack(member, folder, &|path| place(without_usr(path)))?;
            unpacked.origin.kind = OriginKind::Deb;
            return mend_links(folder);
        }
    }
    Err(Error::new("not a Debian package: it has no data.tar"))
}

fn without_usr(path: &Path) -> &Path {
    path.strip_prefix("usr").unwrap_or(path)
}

fn read_control(control: impl Read, folder: &Path, origin: &mut Origin) -> Result<()> {
    archive::unpack(control, folder, &|path| (path == Path::new("control")).then(|| path.into()))?;
    let text = files::read(&folder.join("control"), files::MEGABYTE)?;
    let text = String::from_utf8_lossy(&text);
    let field = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    origin.version = field("Version:").map(Into::into);
    let relations = field("Depends:").unwrap_or_default().split([',', '|']);
    let names = relations.filter_map(|relation| relation.trim().split([' ', '(', ':']).next());
    origin.depends = names.filter(|name| !name.is_empty()).map(Into::into).collect();
    origin.depends.dedup();
    Ok(())
}

/// Debian links between `/usr` and `/lib` absolutely, and both are now one tree.
fn mend_links(folder: &Path) -> Result<()> {
    for (link, _) in walk::walk_all(folder)?.into_iter().filter(|(_, kind)| *kind == FileType::Link)
    {
        let target = fs_err::read_link(folder.join(&link))?;
        if let Some(inside) =
            target.strip_prefix("/").ok().and_then(|path| paths::confine(without_usr(path)))
        {
            files::replace_link(
                &folder.join(&link),
                &paths::relative(paths::parent(&link), &inside),
            )?;
        }
    }
    Ok(())
}
