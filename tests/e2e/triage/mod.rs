//! `bisect`.

mod commits;
mod components;
