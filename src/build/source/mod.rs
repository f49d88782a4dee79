//! Prebuilt packages: conda, Debian, archives and folders.

mod conda;
mod deb;
pub mod package;

pub use package::{Pinned, Unpacked};
