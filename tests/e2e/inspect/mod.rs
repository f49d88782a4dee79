//! `verify`, `resolve`, `explain` and `fix`.

mod binding;
mod bundle_forms;
mod closed_folders;
mod compiler;
mod deletions;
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
mod references;
mod reports;
mod rocm;
mod scripts;
