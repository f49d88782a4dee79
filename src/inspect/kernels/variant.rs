//! One of the ways in which a test compiles a kernel.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;

/// What a compile was given. Each part is hashed, since an option may hold a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Variant {
    pub defines: BTreeSet<Digest>,
    pub options: BTreeSet<Digest>,
    /// None are known of the later compiles of a process that does many.
    pub sources: BTreeSet<Digest>,
}

impl Variant {
    /// Equal ones need not exist: each release of hiprtc adds other options, and paths differ.
    pub(super) fn distance(&self, other: &Self) -> impl Ord + use<> {
        (
            self.defines.symmetric_difference(&other.defines).count(),
            self.options.symmetric_difference(&other.options).count(),
            Reverse(self.sources.intersection(&other.sources).count()),
        )
    }
}
