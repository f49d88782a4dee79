//! What stage knows of files, trees, machines and ROCm, as plain data.

pub mod compile;
pub mod elf;
pub mod environment;
pub mod gpu_code;
pub mod host;
pub mod host_needs;
pub mod input;
pub mod kernel;
pub mod loader;
pub mod manifest;
pub mod rocm;
pub mod spirv;
pub mod toolchain;
pub mod tree;
pub mod version;
