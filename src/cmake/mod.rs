//! Driving CMake, Ninja, CTest and lit, for builds and suites alike.

pub mod cmake_cache;
pub mod ctest;
pub mod diagnosis;
pub mod driver;
pub mod lit;
pub mod ninja;
