//! References by name in a tree's text: what its CMake packages, headers and scripts ask for.
//!
//! CMake and the preprocessor both decide by conditions, and only some of those can be known from
//! the files. Each is therefore true, false or open (`condition.rs`), and a reference counts only
//! where every condition around it is true. So what is reported would surely fail; for the rest,
//! `stage smoke` asks the real CMake and the real compiler.
//!
//! - `packages.rs` finds the CMake packages. `cmake.rs` follows one from its config file, as
//!   `find_package` would in a new project, on the commands that `cmake_syntax.rs` reads.
//! - `headers.rs` finds the headers that programs start from, and follows the `#include` lines that
//!   `directives.rs` reads. No other header is opened.
//! - `python.rs` follows the imports of a tree's Python programs, on the statements that
//!   `python_syntax.rs` reads. Only a statement outside every block is sure to be reached.
//!
//! The names that binaries pass to `dlopen` are in `model/rocm/opens.rs`.

pub mod cmake;
mod cmake_syntax;
mod condition;
pub mod directives;
pub mod headers;
pub mod packages;
pub mod python;
pub mod python_syntax;
