//! Reading `.gitmodules`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::command::TIME_LIMIT;

use crate::fetch::tool;
use crate::sys::process::Invocation;
use crate::sys::{Result, paths};

#[derive(Debug, PartialEq)]
pub struct Submodule {
    pub name: String,
    pub path: PathBuf,
    url: String,
}

/// The submodules of the checkout `root` that `parts` reach; all, if there are no parts.
pub fn listed_in(root: &Path, parts: &[PathBuf]) -> Result<Vec<Submodule>> {
    let file = root.join(".gitmodules");
    if !file.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(Vec::new());
    }
    let list = Invocation::new("git").args(["config", "-z", "--list", "--file"]).arg(file);
    let mut all = parse(&tool::stdout_of(&list.folder("/"), TIME_LIMIT)?);
    all.retain(|Submodule { path, .. }| {
        parts.is_empty()
            || parts.iter().any(|part| path.starts_with(part) || part.starts_with(path))
    });
    Ok(all)
}

/// `settings` is what `git config -z --list` prints.
pub fn parse(settings: &str) -> Vec<Submodule> {
    let values: BTreeMap<&str, &str> =
        settings.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let submodule = |(key, path): (&&str, &&str)| {
        let section = key.strip_suffix(".path")?;
        let name = section.strip_prefix("submodule.")?.into();
        let value = |name: &str| values.get(format!("{section}.{name}").as_str()).copied();
        let path = paths::confine(path.as_ref()).filter(|path| path.file_name().is_some())?;
        // `git clone --recurse-submodules` leaves these out too.
        (value("update") != Some("none")).then_some(Submodule {
            name,
            path,
            url: value("url")?.into(),
        })
    };
    values.iter().filter_map(submodule).collect()
}

/// The commit of each submodule in what `git ls-tree -z` or `git ls-files -z --stage` prints.
pub fn gitlinks(listed: &str) -> BTreeMap<PathBuf, String> {
    let gitlink = |entry: &str| {
        let (about, path) = entry.strip_prefix("160000 ")?.split_once('\t')?;
        let commit = about.trim_start_matches("commit ").split(' ').next()?;
        Some((paths::confine(path.as_ref())?, commit.into()))
    };
    listed.split('\0').filter_map(gitlink).collect()
}

pub fn is_remote(url: &str) -> bool {
    !url.starts_with("file:") && url.split('/').next().is_some_and(|first| first.contains(':'))
}

impl Submodule {
    /// An address that starts with `./` or `../` is relative to its parent's.
    pub fn address(&self, parent: &str) -> String {
        if !self.url.starts_with("./") && !self.url.starts_with("../") {
            return self.url.clone();
        }
        let mut address = format!("{}/", parent.trim_end_matches('/'));
        for part in self.url.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                // `host:path` has no slash after the host.
                let above = address.trim_end_matches('/').rfind(['/', ':']);
                address.truncate(above.map_or(0, |at| at + 1));
            } else {
                address.extend([part, "/"]);
            }
        }
        address.trim_end_matches('/').into()
    }

    /// What its parent's `parts` select of it.
    pub fn parts(&self, parts: &[PathBuf]) -> Vec<PathBuf> {
        if parts.iter().any(|part| self.path.starts_with(part)) {
            return Vec::new();
        }
        parts.iter().filter_map(|part| Some(part.strip_prefix(&self.path).ok()?.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_address_follows_its_parent() {
        for (parent, url, address) in [
            ("https://example.com/a/b.git/", "../c.git", "https://example.com/a/c.git"),
            ("git@example.com:a/b", "../../x/c", "git@example.com:x/c"),
            ("/srv/a", "./c", "/srv/a/c"),
            ("/srv/a", "ssh://example.com/c", "ssh://example.com/c"),
        ] {
            let submodule = Submodule { name: "c".into(), path: "c".into(), url: url.into() };
            assert_eq!(submodule.address(parent), address);
        }
    }

    #[test]
    fn only_whole_entries_inside_the_checkout_count() {
        let settings = "submodule.a.b.path\nthird/a\0submodule.a.b.url\n../a\0\
                        submodule.out.path\n../out\0submodule.out.url\nx\0submodule.half.path\nh\0\
                        submodule.off.path\noff\0submodule.off.url\nx\0submodule.off.update\nnone\0";
        assert_eq!(
            parse(settings),
            [Submodule { name: "a.b".into(), path: "third/a".into(), url: "../a".into() }]
        );
    }
}
