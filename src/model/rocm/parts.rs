//! Finding ROCm's parts in a tree, and telling how they were built.

use std::path::{Path, PathBuf};

use super::facts::{FACTS, Helper, is_library};
use crate::model::elf::Image;
use crate::model::tree::{Node, Tree};
use crate::sys::paths;

/// The tree's HIP compiler. A plain clang counts only beside ROCm's libraries or headers.
pub fn compiler(tree: &Tree) -> Option<&Path> {
    let find = |names: &[String]| {
        let program = tree.entries().find(|(path, node)| {
            let bytes = paths::bytes(path);
            let is_named = |name: &String| {
                bytes.strip_suffix(name.as_bytes()).is_some_and(|f| f.ends_with(b"bin/"))
            };
            !matches!(node, Node::Folder) && names.iter().any(is_named)
        });
        program.map(|(path, _)| path)
    };
    let has_rocm =
        || headers(tree).is_some() || tree.libraries().any(|lib| is_library(&lib.name()));
    find(&FACTS.rocm_compilers).or_else(|| find(&FACTS.compilers).filter(|_| has_rocm()))
}

pub fn headers(tree: &Tree) -> Option<&'static Path> {
    FACTS.headers.iter().map(PathBuf::as_path).find(|folder| tree.has(folder))
}

/// The real folder that holds the tree's device libraries, in whichever layout.
pub fn bitcode_folder(tree: &Tree) -> Option<PathBuf> {
    let folder = &FACTS.bitcode.folder;
    let anywhere = || {
        let folders = tree.entries().filter(|(_, node)| matches!(node, Node::Folder));
        let named = folders.map(|(path, _)| path).filter(|path| path.ends_with(folder));
        named.min_by_key(|path| path.iter().count()).map(Path::to_owned)
    };
    tree.resolve(folder).ok().map(|(real, _)| real).or_else(anywhere)
}

/// Whether the comgr library in the file `disk` was built without the SPIR-V translator.
pub fn comgr_lacks_spirv(disk: &Path) -> bool {
    let says = |image: &Image| FACTS.comgr.without_spirv.iter().any(|text| image.contains(text));
    Image::open(disk).is_ok_and(|image| says(&image))
}

impl Helper {
    /// Whether the build of its caller in the file `disk` starts the program.
    pub fn is_started_by(&self, disk: &Path) -> bool {
        let Ok(image) = Image::open(disk) else { return false };
        let constants = image.constants_from(&self.program).unwrap_or_default();
        constants.iter().any(|text| text == self.program.as_bytes())
            && !self.in_process.iter().any(|text| image.contains(text))
            && !comgr_lacks_spirv(disk)
    }
}
