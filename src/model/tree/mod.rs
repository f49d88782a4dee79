//! A folder of installed files, scanned once and then held in memory.

mod contents;
mod layout;
mod node;

pub use contents::{Object, Tree};
pub use layout::{is_public_folder, misplaced_folder};
pub use node::{Binary, Node, Text, is_named_like_a_library};
