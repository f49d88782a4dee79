//! Stack and recipe files, read into a checked graph.

mod builtin;
mod component;
mod file;
mod graph;
mod package;
mod stack;

pub use builtin::{DEFAULT_STACK, patchelf};
pub use component::{Kind, Project, Recipe};
pub use file::{Compiler, DebugInfo};
pub use package::{Package, PackageFile};
pub use stack::Stack;
