//! Installing a wheel in a tree, as `pip install --prefix` would, with no Python at hand.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::format::listing::Origin;
use crate::format::wheel;
use crate::model::elf::Arch;
use crate::model::tree::Tree;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// As deep as a Python's own, since wheels reach `lib` by counting folders. `recipes/rocm.toml`
/// puts it on `PYTHONPATH`.
pub const MODULES: &str = "lib/python3/site-packages";
const INTERPRETER: &str = "#!/usr/bin/env python3";

/// A wheel that has been unpacked.
pub struct Wheel {
    pub name: String,
    /// The folder `NAME-VERSION.data`, whose contents go elsewhere than the modules.
    data: PathBuf,
}

impl Wheel {
    /// Also writes its scripts, and tells `origin` its version and licence.
    pub fn unpack(file: &Path, folder: &Path, arch: Arch, origin: &mut Origin) -> Result<Self> {
        wheel::unpack(file, folder)?;
        let is_info = |path: &PathBuf| path.extension().is_some_and(|end| end == "dist-info");
        let info = files::list(folder)?.into_iter().find(is_info);
        let info =
            info.ok_or_else(|| Error::new("it has no .dist-info folder, as a wheel must"))?;
        let read = |name: &str| -> Result<String> {
            let text = files::read_text(&info.join(name), 16 * files::MEGABYTE);
            Ok(files::optional(text)?.unwrap_or_default().replace("\r\n", "\n"))
        };
        check_platform(&read("WHEEL")?, arch)?;

        let metadata = read("METADATA")?;
        let field = |name| fields(&metadata, name).next().map(String::from);
        origin.version = field("Version");
        // The older field may hold a licence's whole text, whose first line does not name it.
        let is_whole = |first: &String| !metadata.contains(&format!("{first}\n "));
        origin.license = field("License-Expression").or_else(|| field("License").filter(is_whole));
        let name = field("Name").ok_or_else(|| Error::new("its METADATA states no name"))?;

        let data = PathBuf::from(info.file_name().unwrap_or_default()).with_extension("data");
        write_scripts(&folder.join(&data).join("scripts"), &read("entry_points.txt")?)?;
        Ok(Self { name, data })
    }

    /// Where an entry goes in the tree. `None` for a folder that only says where others go.
    pub fn place(&self, path: &Path, modules: &Path) -> Option<PathBuf> {
        let Ok(inside) = path.strip_prefix(&self.data) else { return Some(modules.join(path)) };
        let mut parts = inside.iter();
        let folder = match parts.next()?.to_str() {
            Some("scripts") => "bin",
            Some("headers") => "include",
            _ => "",
        };
        Some(Path::new(folder).join(parts.as_path())).filter(|_| parts.next().is_some())
    }
}

/// Their modules would be mixed. One of the two is among those that are `laid` over the tree.
pub fn refuse_two_versions(tree: &Tree, laid: &HashSet<&Path>) -> Result<()> {
    let mut seen = foldhash::HashMap::default();
    for (file, _) in tree.entries().filter(|(path, _)| path.ends_with("METADATA")) {
        let info = paths::parent(file);
        let stem = paths::name(info).strip_suffix(".dist-info");
        let Some((name, _)) = stem.and_then(|stem| stem.rsplit_once('-')) else { continue };
        let package = (paths::parent(info), name.to_lowercase().replace(['-', '.'], "_"));
        if let Some(other) = seen.insert(package, file)
            && (laid.contains(file) || laid.contains(other))
        {
            let [name, one, other] = [name.as_ref(), paths::parent(other), info].map(show);
            return Err(Error::new(format!(
                "two versions of {name} would be mixed: {one} and {other}"
            ))
            .help("add only one, and --drop the files of one that the tree has"));
        }
    }
    Ok(())
}

/// The values of a header, which ends at the first empty line.
fn fields<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs =
        text.lines().take_while(|line| !line.is_empty()).filter_map(|own| own.split_once(':'));
    let named = pairs.filter(move |(key, _)| key.eq_ignore_ascii_case(name));
    named.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
}

fn check_platform(text: &str, arch: Arch) -> Result<()> {
    let tags = fields(text, "Tag").filter_map(|tag| tag.rsplit('-').next());
    let platforms: Vec<&str> = tags.flat_map(|list| list.split('.')).collect();
    let fits = |platform: &&str| {
        let is_linux = platform.starts_with("linux") || platform.starts_with("manylinux");
        *platform == "any" || (is_linux && platform.ends_with(arch.name()))
    };
    match platforms.first().filter(|_| !platforms.iter().any(fits)) {
        Some(other) => Err(Error::new(format!(
            "it is a wheel for {}, and the tree is for Linux with glibc on {}",
            show(other),
            arch.name()
        ))),
        None => Ok(()),
    }
}

fn write_scripts(folder: &Path, entry_points: &str) -> Result<()> {
    for script in files::list(folder)?.into_iter().filter(|path| path.is_file()) {
        let bytes = files::read(&script, 1024 * files::MEGABYTE)?;
        if bytes.starts_with(b"#!python") {
            let rest = &bytes[memchr::memchr(b'\n', &bytes).unwrap_or(bytes.len())..];
            files::write(&script, &[INTERPRETER.as_bytes(), rest].concat(), 0o755)?;
        }
        files::set_mode(&script, 0o755)?;
    }
    let mut is_of_scripts = false;
    for line in entry_points.lines().map(str::trim) {
        if line.starts_with('[') {
            is_of_scripts = matches!(line, "[console_scripts]" | "[gui_scripts]");
        } else if is_of_scripts && !line.is_empty() && !line.starts_with(['#', ';']) {
            let (name, text) = launcher(line).ok_or_else(|| {
                Error::new(format!("its script `{}` is not NAME = MODULE:FUNCTION", show(line)))
            })?;
            files::write(&folder.join(name), text.as_bytes(), 0o755)?;
        }
    }
    Ok(())
}

/// The name and the text of the script for `NAME = MODULE:FUNCTION [EXTRAS]`.
fn launcher(entry_point: &str) -> Option<(&str, String)> {
    let (name, target) = entry_point.split_once('=')?;
    let (module, function) = target.split('[').next()?.split_once(':')?;
    let [name, module, function] = [name, module, function].map(str::trim);
    let is_identifier =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_sound = !name.is_empty()
        && paths::name(name.as_ref()) == name
        && module.split('.').chain(function.split('.')).all(is_identifier);
    let first = function.split('.').next()?;
    let text = format!(
        "{INTERPRETER}\nimport sys\nfrom {module} import {first}\n\n\
         if __name__ == \"__main__\":\n    sys.exit({function}())\n"
    );
    is_sound.then_some((name, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_point_is_only_ever_names() {
        let (name, text) = launcher("my-tool = a.b : Tool.main [fast]").unwrap();
        assert!(name == "my-tool" && text.contains("from a.b import Tool\n"), "{text}");
        assert!(text.ends_with("sys.exit(Tool.main())\n"), "{text}");
        for bad in ["x", "x = a", "= a:b", "../x = a:b", ".. = a:b", "x = a:b()", "x = a;c:b"] {
            assert!(launcher(bad).is_none(), "{bad}");
        }
    }
}
