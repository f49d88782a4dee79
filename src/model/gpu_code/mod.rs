//! GPU code, wherever it lives: in one file ([`read`]) or in a whole tree ([`Survey`]).
//!
//! Every container comes down to [`Unit`]s. The runtime loads each unit, and takes from it the
//! one [`Entry`] that suits the GPU. `file.rs` tells the containers apart:
//!
//! | Container | Read by |
//! |---|---|
//! | a code object: an ELF file for one GPU | `code_object.rs` |
//! | an offload bundle, plain or compressed, alone or in a fat binary | `bundle.rs` |
//! | LLVM's offload binary | `offloading.rs` |
//! | a kpack archive, to which a library's code has been moved | `kpack.rs` |
//! | a math library's folder of kernels | `kernel_folder.rs` |
//!
//! The survey reads every file once and groups the units by [`Holder`]: the library, program or
//! folder that fails on a GPU for which it has nothing. Files that it could not read are listed
//! apart. `pieces.rs` follows a library through its folder, file by file. [`Runtime`] says which
//! entries the tree's own HIP would refuse, `search.rs` looks into the chosen code, `table.rs` adds
//! the survey up for `stage targets`, and [`slim`] writes a file again with the code of fewer GPUs.

pub mod bundle;
mod by_name;
mod code;
pub mod code_object;
mod facts;
mod file;
mod kernel_folder;
mod kpack;
pub mod objects;
mod offloading;
mod pieces;
mod repack;
mod runtime;
mod search;
mod slim;
mod survey;
pub mod table;
#[cfg(test)]
pub mod testing;
mod window;

pub use code::{Depth, Entry, Error, Fit, Form, Result, Unit, corrupt};
pub use facts::{LibraryBuild, sort_key};
pub use file::{Code, read};
pub use kernel_folder::KernelFolder;
pub use kpack::decode;
pub use runtime::Runtime;
pub use slim::slim;
pub use survey::{Archives, Holder, Kind, Scope, Survey};
pub use window::Window;
