//! The one HTTP client: the system's certificates, the usual proxy variables, one retry policy,
//! and credentials that stay with their origin.

pub mod address;
mod client;
mod failure;
pub mod proxy;
mod retry;
mod transfer;

pub use address::redact;
pub use client::{Client, Payload, Reply, Request};
pub use failure::{Explanation, Failure};
pub use retry::retry;
pub use ureq::http::Method;
