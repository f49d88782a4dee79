//! Formats that stage reads and writes, and fetching the files that are in them.

pub mod archive;
pub mod digest;
pub mod fetch;
pub mod json;
pub mod listing;
pub mod patch;
pub mod pattern;
pub mod report;
pub mod setting;
pub mod toml_file;
pub mod toml_value;
