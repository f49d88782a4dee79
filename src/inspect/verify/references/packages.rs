//! The CMake packages of a tree.

use std::path::{Path, PathBuf};

use crate::model::tree::{Node, Tree};
use crate::sys::paths;

/// How a config file's name ends, each with the ending of its version file.
const ENDINGS: [(&str, &str); 2] =
    [("Config.cmake", "ConfigVersion.cmake"), ("-config.cmake", "-config-version.cmake")];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    /// By the name that CMake opens. It may be missing, where only the version file is left.
    pub config: PathBuf,
    pub name: String,
}

impl Package {
    /// The names that its version file may have.
    pub fn version_files(&self) -> [PathBuf; 2] {
        let stem = paths::name(&self.config).trim_end_matches(".cmake");
        let mut ends = ["Version", "-version"];
        ends.rotate_left(usize::from(stem.ends_with("-config")));
        ends.map(|end| self.config.with_file_name(format!("{stem}{end}.cmake")))
    }
}

pub fn all(tree: &Tree) -> Vec<Package> {
    let files = tree.entries().filter(|(path, node)| {
        paths::bytes(path).ends_with(b".cmake") && !matches!(node, Node::Folder)
    });
    let mut packages: Vec<Package> = files.filter_map(|(path, _)| package_of(path)).collect();
    packages.sort();
    packages.dedup();
    packages
}

fn package_of(path: &Path) -> Option<Package> {
    let file = paths::name(path);
    let (name, ending) = ENDINGS.iter().find_map(|(config, version)| {
        let other_version = config.replace(".cmake", "-version.cmake");
        let name =
            [*config, *version, &*other_version].into_iter().find_map(|end| file.strip_suffix(end));
        Some((name.filter(|name| !name.is_empty())?, config))
    })?;
    // `find_package` looks only in a folder that starts with the name, and in `cmake` below that.
    let folder = paths::parent(path);
    let own = if folder.ends_with("cmake") { paths::parent(folder) } else { folder };
    let is_searched = own.as_os_str().is_empty()
        || paths::name(own).to_lowercase().starts_with(&name.to_lowercase());
    is_searched
        .then(|| Package { config: folder.join(format!("{name}{ending}")), name: name.into() })
}
