//! `pack`, `image`, the Containerfiles and the action.

mod action;
mod add;
mod base;
mod containers;
mod fixtures;
pub mod gpu_fixtures;
mod image;
mod odd_input;
mod only_app;
mod only_gpu;
mod pack;
mod registry;
mod root_base;
mod strip;
mod targets;
