//! Debian packages, moved from `/usr` or AMD's `/opt/rocm*` to the top of the tree.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::release_folder;
use super::unpacked::Unpacked;
use crate::build::prefix;
use crate::format::archive::{self, Placement};
use crate::format::listing::{Origin, OriginKind};
use crate::model::rocm;
use crate::sys::paths::{self, show};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files};

/// `place` is asked about each path as it will be in the tree.
pub fn unpack(
    file: File,
    place: Placement<'_>,
    keeps_opt: bool,
    unpacked: &mut Unpacked,
) -> Result<()> {
    let damaged = |error| Error::of(error).context("not a Debian package, or a damaged one");
    let (folder, layout) = (unpacked.root.clone(), Layout { keeps_opt });
    let mut package = ar::Archive::new(io::BufReader::new(file));
    while let Some(member) = package.next_entry() {
        let member = member.map_err(damaged)?;
        let name = member.header().identifier();
        if name.starts_with(b"control.tar") {
            describe(&control(member, &folder.with_extension("control"))?, &mut unpacked.origin);
        } else if name.starts_with(b"data.tar") {
            let unmoved =
                |path: &Path| place(layout.in_tree(path)).map(|_| without_usr(path).into());
            archive::unpack(member, &folder, &unmoved)?;
            unpacked.origin.kind = OriginKind::Deb;
            layout.make_links_relative(&folder)?;
            return layout.move_out_of_opt(&folder, &mut unpacked.old_roots);
        }
    }
    Err(Error::new("not a Debian package: it has no data.tar"))
}

fn without_usr(path: &Path) -> &Path {
    path.strip_prefix("usr").unwrap_or(path)
}

fn control(member: impl Read, folder: &Path) -> Result<String> {
    archive::unpack(member, folder, &|path| (path == Path::new("control")).then(|| path.into()))?;
    files::read_text(&folder.join("control"), files::MEGABYTE)
}

pub fn describe(control: &str, origin: &mut Origin) {
    let unfolded = control.replace("\n ", " ");
    let field = |name: &str| {
        unfolded.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    };
    origin.version = field("Version").map(Into::into);
    // Ubuntu puts its own address in every package that it rebuilds.
    let maintainer = field("Maintainer").unwrap_or("").trim_end_matches('>');
    let domain = maintainer.rsplit(['@', '.']).take(2).collect::<Vec<_>>();
    origin.distribution = match domain[..] {
        ["org" | "net", "debian"] => Some("debian".into()),
        ["com", "ubuntu"] => Some("ubuntu".into()),
        _ => None,
    };
    let alternatives = field("Depends").into_iter().flat_map(|list| list.split([',', '|']));
    let names = alternatives.filter_map(|one| one.trim().split([' ', ':', '(']).next());
    origin.depends = names.filter(|name| !name.is_empty()).map(Into::into).collect();
    origin.depends.dedup();
}

#[derive(Clone, Copy)]
struct Layout {
    keeps_opt: bool,
}

impl Layout {
    /// The `opt/rocm-X` that a path is in, if that moves to the top.
    fn install_of(self, path: &Path) -> Option<PathBuf> {
        let install: PathBuf = path.iter().take(2).collect();
        let moves = !self.keeps_opt && path.starts_with("opt");
        (moves && rocm::is_under_opt(&Path::new("/").join(&install))).then_some(install)
    }

    /// Where a path of the package ends up.
    fn in_tree(self, path: &Path) -> &Path {
        let below = self.install_of(path).and_then(|install| path.strip_prefix(install).ok());
        let Some(below) = below else { return without_usr(path) };
        let mut parts = below.iter();
        match parts.next() {
            Some(first) if release_folder::leads_to_release(first.as_ref()) => parts.as_path(),
            _ => below,
        }
    }

    /// Debian links between `/usr`, `/lib` and `/opt` absolutely, and they are now one tree.
    fn make_links_relative(self, folder: &Path) -> Result<()> {
        let links = walk::walk_all(folder)?.into_iter().filter(|(_, kind)| *kind == FileType::Link);
        for (link, _) in links {
            let (disk, from) = (folder.join(&link), self.in_tree(&link));
            let target = fs_err::read_link(&disk)?;
            let inside = target.strip_prefix("/").ok().and_then(paths::confine);
            let to = inside.as_deref().map(|inside| self.in_tree(inside));
            // `/opt/rocm -> rocm-X`, or `/usr/bin/hipcc -> /opt/rocm-X/bin/hipcc`.
            if from == Path::new("") || to == Some(from) {
                files::remove(&disk)?;
            } else if let Some(to) = to {
                files::replace_link(&disk, &paths::relative(paths::parent(from), to))?;
            }
        }
        Ok(())
    }

    fn move_out_of_opt(self, folder: &Path, old_roots: &mut Vec<PathBuf>) -> Result<()> {
        let opt = folder.join("opt");
        if self.keeps_opt || opt.is_symlink() {
            return Ok(());
        }
        for disk in files::list(&opt)? {
            let Some(install) = self.install_of(disk.strip_prefix(folder).unwrap_or(&disk)) else {
                continue;
            };
            let mut roots = vec![Path::new("/").join(&install)];
            release_folder::move_to_top(&disk, &mut roots)?;
            if let Some(clash) = prefix::move_into(&disk, folder)? {
                let path = show(clash.strip_prefix(folder).unwrap_or(&clash));
                let message =
                    format!("/{} and /usr hold different things at {path}", show(install));
                return Err(Error::fault(message).help("leave that path out with `include`"));
            }
            files::remove(&disk)?;
            old_roots.extend(roots);
        }
        // It stays if it holds anything else.
        _ = std::fs::remove_dir(opt);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::digest::Digest;

    #[test]
    fn the_control_file_gives_the_version_the_dependencies_and_perhaps_the_distribution() {
        for (maintainer, distribution) in [
            ("Team <debian-ai@lists.debian.org>", Some("debian")),
            ("Developers <devel@lists.ubuntu.com>", Some("ubuntu")),
            ("Vendor <debian.org@example.com>", None),
        ] {
            let control = format!(
                "Original-Maintainer: <a@debian.org>\nMaintainer: {maintainer}\nVersion: 1:2-3\n\
                 Pre-Depends: dpkg\nDepends: libc6 (>= 2.38),\n perl:any | libelf1t64(>= 1)\n"
            );
            let mut origin = Origin::new(OriginKind::Deb, String::new(), Digest::of(""));
            describe(&control, &mut origin);
            assert_eq!(origin.distribution.as_deref(), distribution);
            assert_eq!(origin.version.as_deref(), Some("1:2-3"));
            assert_eq!(origin.depends, ["libc6", "perl", "libelf1t64"]);
        }
    }
}
