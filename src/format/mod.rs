//! Formats that stage reads and writes.

pub mod archive;
pub mod digest;
pub mod json;
pub mod listing;
pub mod oci;
pub mod pattern;
pub mod prose;
pub mod setting;
pub mod static_archive;
pub mod toml_file;
pub mod wheel;
