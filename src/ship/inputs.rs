//! The user's files that `pack` and `image` read, which no output may replace.

use std::path::{Path, PathBuf};

use crate::format::oci::layout;
use crate::sys::paths::show;
use crate::sys::{Error, Result, files};

/// Each a file or folder, with a tag if it is one image of a layout.
#[derive(Default)]
pub struct Inputs(Vec<(PathBuf, Option<String>)>);

impl Inputs {
    pub fn add(&mut self, path: &Path, tag: Option<&str>) {
        self.0.push((path.into(), tag.map(String::from)));
    }

    /// A layout loses only the image that has `tag`.
    pub fn refuse_as_output(&self, output: &Path, tag: Option<&str>) -> Result<()> {
        let Ok(real) = output.canonicalize() else { return Ok(()) };
        let has_tag = || {
            let index = layout::read_index(&real).ok().and_then(|index| index.manifests);
            index.iter().flatten().any(|image| image.tag() == tag)
        };
        let is_replaced = |(path, own): &&(PathBuf, Option<String>)| match path.canonicalize() {
            Ok(path) if real.is_dir() => {
                path == real && (own.is_none() || own.as_deref() == tag) && has_tag()
            }
            found => found.is_ok_and(|path| real.starts_with(path)),
        };
        let Some((input, _)) = self.0.iter().find(is_replaced) else { return Ok(()) };
        let error = Error::new(format!("the output would overwrite the input {}", show(input)));
        let other = if real.is_dir() { "name or --tag" } else { "name" };
        Err(files::naming(output)(error.help(format!("give the output another {other}"))))
    }
}
