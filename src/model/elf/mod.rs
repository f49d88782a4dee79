//! Reading and editing ELF files, and the GPU code bundled in them.
//!
//! Files are read piece by piece with `pread`. Nothing is mapped, so a file that shrinks
//! meanwhile is an error and not a crash, and a 200 MB library costs no more than a small one.

mod arch;
pub mod bundle;
mod contents;
mod dynamic;
pub mod edit;
mod error;
mod functions;
mod image;
mod names;
mod notes;
pub mod shrink;
mod spelled;
mod strings;
pub mod strip;
mod summary;
mod symbols;
mod weak;

pub use crate::model::version::Version;
pub use arch::Arch;
pub use error::Error;
pub use functions::Functions;
pub use image::{HEAD_SIZE, Image, MAGIC};
pub use names::{SearchList, Soname, is_wheel_hash};
pub use notes::Priority;
pub use summary::{Detail, Elf, Kind, Stack, VersionNeed};
pub use symbols::{HIDDEN, Import, Symbols};
