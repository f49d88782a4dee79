//! `verify`, `resolve`, `explain` and `fix`.

mod bundle_forms;
mod compiler;
mod differential;
mod fix;
mod fix_no_harm;
mod foreign_trees;
mod gpu_code;
mod gpu_pieces;
mod libraries;
mod links;
mod odd_input;
mod package_files;
mod profiles;
mod real_trees;
mod reports;
mod rocm;
