//! What `build --check` and `stage test` share.

pub mod baseline;
pub mod bundle;
pub mod checks;
pub mod cmake_cache;
pub mod ctest;
pub mod diagnosis;
pub mod lit;
pub mod ninja;
pub mod repro;
pub mod verdict;
