//! What `stage image` is asked to make.

use std::path::PathBuf;

use super::base::Source;
use super::command::Command;
use super::reference::Reference;
use crate::inspect::verify::Options;
use crate::ship::compress::Compression;
use crate::ship::edits::Edits;
use crate::ship::selection::Selection;

pub struct Request {
    pub prefix: PathBuf,
    /// `None` gives an image that holds the tree alone.
    pub base: Option<Source>,
    /// The tree's folder in the image.
    pub at: String,
    /// A layout, or an archive if it is named like one.
    pub output: Option<PathBuf>,
    pub debug_output: Option<PathBuf>,
    pub name: Reference,
    pub pushes: bool,
    pub plain_http: bool,
    pub compression: Compression,
    /// `None` keeps the base's.
    pub entrypoint: Option<Command>,
    pub cmd: Option<Command>,
    pub variables: Vec<(String, String)>,
    pub labels: Vec<(String, String)>,
    pub edits: Edits,
    pub selection: Selection,
    pub verify: Options,
}
