//! GPUs that a file has lost or gained code for.

use std::path::Path;

use super::change::{Change, Impact, Kind, difference};
use crate::model::rocm::GpuTarget;
use crate::sys::paths::show;

/// A lost target is breaking, unless the GPU can still run other code of the file.
pub fn change(path: &Path, mut old: Vec<String>, mut new: Vec<String>) -> Option<Change> {
    for targets in [&mut old, &mut new] {
        targets.sort();
        targets.dedup();
    }
    let (lost, gained) = difference(&old, &new);
    // Code for `gfx90a` runs with xnack on and off, so both must still be served.
    let is_served = |target: &String| {
        let modes: &[&str] = if target.contains("xnack") { &[""] } else { &[":xnack+", ":xnack-"] };
        modes.iter().all(|mode| {
            let gpu = format!("{target}{mode}").parse::<GpuTarget>();
            gpu.is_ok_and(|gpu| new.iter().any(|code| gpu.runs(code)))
        })
    };
    let impact = match &lost[..] {
        [] if gained.is_empty() => return None,
        [] => Impact::Note,
        _ if lost.iter().all(is_served) => Impact::Risky,
        _ => Impact::Breaking,
    };
    let parts = [("lost its code for", &lost), ("gained code for", &gained)];
    let parts = parts.iter().filter(|(_, targets)| !targets.is_empty());
    let parts: Vec<_> =
        parts.map(|(verb, targets)| format!("{verb} {}", targets.join(", "))).collect();
    let message = format!("{} {}", show(path), parts.join(", and "));
    Some(Change::new(impact, Kind::GpuTargets, path, message).between(lost, gained))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_target_is_breaking_unless_other_code_serves_the_gpu() {
        let list = |text: &str| text.split_whitespace().map(String::from).collect();
        for (old, new, expected) in [
            ("gfx90a gfx942 gfx90a", "gfx942 gfx90a", None),
            ("gfx90a", "gfx90a gfx942", Some(Impact::Note)),
            ("gfx90a gfx942", "gfx90a", Some(Impact::Breaking)),
            ("gfx90a", "", Some(Impact::Breaking)),
            ("gfx1100 gfx1101", "gfx11-generic", Some(Impact::Risky)),
            ("gfx11-generic", "gfx1100", Some(Impact::Breaking)),
            ("gfx942", "amdgcnspirv", Some(Impact::Risky)),
            ("gfx90a:xnack-", "gfx90a", Some(Impact::Risky)),
            ("gfx90a", "gfx90a:xnack-", Some(Impact::Breaking)),
            ("gfx90a", "gfx90a:xnack- gfx90a:xnack+", Some(Impact::Risky)),
        ] {
            let change = change(Path::new("lib/libx.so"), list(old), list(new));
            assert_eq!(change.map(|change| change.impact), expected, "{old} to {new}");
        }
    }
}
