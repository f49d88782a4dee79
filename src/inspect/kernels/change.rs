//! One kernel that differs, and how bad that is.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use super::listing::Listed;
use crate::model::gpu_code::sort_key;
use crate::model::kernel::Figures;

#[derive(Debug, Serialize)]
pub struct KernelChange {
    pub name: String,
    pub target: Arc<str>,
    pub effect: Effect,
    /// `None` for a kernel that was added.
    pub old: Option<Listed>,
    pub new: Option<Listed>,
}

/// The worst that happened to a kernel. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    MoreSpills,
    LessOccupancy,
    MoreScratch,
    Changed,
    Added,
    Removed,
}

impl KernelChange {
    /// `None` if there is no kernel on either side.
    pub(super) fn new(old: Option<&Listed>, new: Option<&Listed>) -> Option<Self> {
        let Listed { name, target, .. } = new.or(old)?;
        let (effect, _) = effect(old, new);
        let (old, new) = (old.cloned(), new.cloned());
        Some(Self { name: name.clone(), target: target.clone(), effect, old, new })
    }

    pub(super) fn rank(&self) -> impl Ord {
        let (effect, amount) = effect(self.old.as_ref(), self.new.as_ref());
        (effect, Reverse(amount), &self.name, sort_key(&self.target))
    }
}

/// With a number that orders the changes of one effect.
fn effect(old: Option<&Listed>, new: Option<&Listed>) -> (Effect, u64) {
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (&old.figures, &new.figures),
        (None, Some(new)) => return (Effect::Added, new.figures.spills()),
        _ => return (Effect::Removed, 0),
    };
    let growth = |figure: fn(&Figures) -> u64| figure(new).saturating_sub(figure(old));
    let lost_percent = |(old, new): (u32, u32)| old.saturating_sub(new) * 100 / old.max(1);
    // A spilled SGPR goes to a lane of a VGPR. A spilled VGPR goes to memory, which costs more.
    let spills = |own: &Figures| u64::from(own.vgpr_spills) << 32 | u64::from(own.sgpr_spills);
    let amounts = [
        (Effect::MoreSpills, growth(spills)),
        (Effect::LessOccupancy, old.occupancy.zip(new.occupancy).map_or(0, lost_percent).into()),
        (
            Effect::MoreScratch,
            growth(|own| own.scratch_bytes.into()) + growth(|own| own.dynamic_stack.into()),
        ),
    ];
    let otherwise = (Effect::Changed, old.code_bytes.abs_diff(new.code_bytes));
    amounts.into_iter().find(|(_, amount)| *amount > 0).unwrap_or(otherwise)
}
