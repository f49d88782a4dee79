//! Stack and recipe files, read into a checked graph.

mod builtin;
mod component;
mod file;
mod folder;
mod graph;
mod init;
mod layers;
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

/// Adds the items that `list` does not have yet.
fn append_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
