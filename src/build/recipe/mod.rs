//! Stack and recipe files, read into a checked graph.
//!
//! `file.rs` has the keys as they are written. [`Stack::load`], in `layers.rs`, reads the stacks
//! that a folder extends and then the folder, each over the one before. What comes out is checked,
//! and nothing later looks at TOML: a [`Stack`] of [`Recipe`]s in build order, each either a
//! [`Project`] to build or a list of [`Package`]s. Nothing is fetched here.

mod builtin;
mod component;
mod file;
mod folder;
mod graph;
mod init;
mod layers;
mod list;
mod package;
mod project;
mod source;
mod stack;
#[cfg(test)]
mod tests;

pub use builtin::DEFAULT_STACK;
pub use component::{Kind, Recipe, pinned_tool};
pub use file::{Compiler, DebugInfo, RevFrom};
pub use init::NewStack;
pub use package::{Package, PackageFile};
pub use project::{Project, separator_of};
pub use source::Edits;
pub use stack::Stack;
