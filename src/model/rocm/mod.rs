//! What is known about ROCm, read from `recipes/rocm.toml`.

pub mod bitcode;
pub mod clang;
mod facts;
pub mod gpus;
mod host_rocm;
mod opens;
mod parts;
mod runner;
pub mod selection;
mod target;

pub use facts::{FACTS, Helper, Necessity, RELEASE_FILE, Stepping, is_library, is_project};
pub use host_rocm::{
    HostRocm, installs, is_in_install, is_own_file, is_program, is_system_root, is_under_opt,
    libraries_in, named_roots,
};
pub use opens::{Open, TreeNames, component_of, opens, opens_among, optional_opens, original_stem};
pub use parts::{bitcode_folder, comgr_lacks_spirv, compiler, headers};
pub use runner::{Redirect, entries};
pub use selection::steers_gpus;
pub use target::GpuTarget;
