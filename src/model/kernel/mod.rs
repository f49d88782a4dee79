//! The kernels of one code object: what each needs of a GPU, and whether two are the same code.
//!
//! [`read`] takes the [`Figures`] from the object's metadata (`metadata.rs`), its symbols and kernel
//! descriptors (`object.rs`, `spans.rs`) and its line tables (`lines.rs`). `occupancy.rs` counts
//! waves as LLVM does. Only those tables are read, never the whole object.
//!
//! # The same code
//!
//! A kernel's bytes change whenever something that it uses moves, and stay as they are when that
//! thing changes. So for a comparison the object becomes a graph:
//!
//! 1. `image.rs` loads the code and data, and finds each address in them: in a relocation, or in
//!    the instructions that add to the program counter (`isa.rs`). It blanks out their bytes.
//! 2. `pieces.rs` divides the sections into functions and variables, and says which of them an
//!    address may mean. That can be any variable, since `table[i - 1]` is compiled to an address
//!    outside `table`, and a linked object does not say more.
//! 3. `graph.rs` hashes each piece, without the padding that depends on where it lies, and without
//!    the folders in its strings (`text.rs`).
//!
//! Two kernels have the same [`Body`] if a walk from both, address by address, meets only equal
//! pieces. Debug information, `__hip_cuid` and the compiler's command line are never met.

mod facts;
mod figures;
mod graph;
mod image;
mod isa;
mod lines;
mod metadata;
pub mod name;
mod object;
mod occupancy;
mod pieces;
mod read;
mod spans;
mod text;

pub use facts::is_in_closed_format;
pub use figures::Figures;
pub use graph::Body;
pub use read::{Kernel, Purpose, read, what_else};
