//! The machine that runs a tree: checking it, and running programs and tests on it.

pub mod doctor;
pub mod evidence;
pub mod probe;
pub mod run;
pub mod smoke;
pub mod suite;
pub mod virtual_gpu;
