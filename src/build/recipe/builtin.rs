//! The stacks that are compiled into the binary.

use super::Recipe;
use crate::format::toml_file::TomlFile;
use crate::sys::Result;

pub const DEFAULT_STACK: &str = "rocm-6.3";

macro_rules! stack {
    ($stack:literal: $($file:literal)*) => {
        ($stack, &[$(($file, include_str!(concat!("../../../recipes/", $stack, "/", $file, ".toml")))),*])
    };
}

type Files = &'static [(&'static str, &'static str)];

const STACKS: &[(&str, Files)] = &[
    stack!("rocm-6.3": "stack" "system-libs" "llvm" "spirv-translator" "device-libs" "comgr"
        "rocr-runtime" "clr"),
    stack!("debian-5.2": "stack" "system-libs" "llvm" "spirv-translator" "device-libs" "comgr"
        "rocr-runtime" "clr" "hipcc"),
    stack!("source": "stack" "llvm" "spirv-translator" "device-libs" "comgr" "rocm-cmake"
        "rocr-runtime" "clr" "hipcc"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    STACKS.iter().map(|(name, _)| *name)
}

/// Each file of a built-in stack, with its name less `.toml`.
pub fn files(stack: &str) -> Option<Vec<(String, TomlFile)>> {
    let (_, files) = STACKS.iter().find(|(name, _)| *name == stack)?;
    let typed = |(stem, text): &(&str, &str)| {
        (
            stem.to_string(),
            TomlFile { name: format!("{stack}/{stem}.toml"), text: text.to_string() },
        )
    };
    Some(files.iter().map(typed).collect())
}

/// The patchelf to use on a machine that has none.
pub fn patchelf() -> Result<Recipe> {
    let text = include_str!("../../../recipes/patchelf.toml").into();
    let file = TomlFile { name: "patchelf.toml".into(), text };
    Ok(Recipe::read("patchelf", file, "".as_ref())?.0)
}
