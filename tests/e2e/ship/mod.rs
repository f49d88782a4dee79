//! `pack`, `image`, the Containerfiles and the action.

mod action;
mod base;
mod containers;
mod fixtures;
pub mod gpu_fixtures;
mod image;
mod odd_input;
mod pack;
mod registry;
mod strip;
mod targets;
