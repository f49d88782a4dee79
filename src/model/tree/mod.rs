//! A folder of installed files, scanned once and then held in memory.

mod contents;
mod flattened;
mod layout;
mod node;
mod shebang;

pub use contents::{Object, Tree};
pub use flattened::flattened_links;
pub use layout::{above_hardware_folders, is_header, is_public_folder, is_stub, misplaced_folder};
pub use node::{Binary, Node, Text, is_named_like_a_library};
pub use shebang::Shebang;
