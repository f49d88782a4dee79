//! What a host's processor, GPUs and kernel offer to a tree. `None` is a fact that it does not state.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    /// As `/proc/cpuinfo` names them.
    pub cpu_flags: Option<BTreeSet<String>>,
    /// Those that a program would see.
    pub gpus: Vec<Card>,
    /// The kernel's settings that some tree cares about, by their files.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// With its `sramecc` and `xnack`, where those are known.
    pub target: String,
    /// Whether its link to the processor carries PCIe atomics.
    pub has_atomics: Option<bool>,
    /// Whether the IOMMU translates its transfers.
    pub is_translated: Option<bool>,
}

/// Where the hardware of a host can be learned.
#[derive(Clone, Debug)]
pub enum HardwareSource {
    /// It is no machine, but only a set of libraries.
    Nowhere,
    /// In its `/proc` and `/sys`.
    Files,
    Saved(Hardware),
    /// It was saved by a release that recorded only these targets.
    NotSaved(Vec<String>),
}
