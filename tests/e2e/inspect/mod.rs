//! `verify`, `resolve`, `explain` and `fix`.

mod differential;
mod fix;
mod foreign_trees;
mod gpu_code;
mod libraries;
mod links;
mod odd_input;
mod package_files;
mod real_trees;
mod reports;
mod rocm;
