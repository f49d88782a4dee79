//! Filtering and sorting kernels.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::listing::Listed;
use crate::model::kernel::{Figures, name};
use crate::sys::paths::show;

/// The worst come first: the most of anything, and the least occupancy.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    File,
    Name,
    Vgprs,
    Agprs,
    Sgprs,
    Spills,
    Scratch,
    Lds,
    Code,
    Occupancy,
}

pub struct Selection {
    /// Keep the kernels whose name has one of these, mangled or not. If there is none, keep all.
    pub names: Vec<String>,
    pub only_spilling: bool,
    pub order: Order,
}

impl Selection {
    pub fn apply(&self, kernels: &mut Vec<Listed>) {
        kernels.retain(|own| !self.only_spilling || own.figures.spills() > 0);
        if !self.names.is_empty() {
            let has_part = |name: &str| self.names.iter().any(|part| name.contains(part));
            let shown = shown_names(kernels);
            let wanted =
                kernels.iter().map(|own| has_part(&own.name) || has_part(&shown[&*own.name]));
            let mut wanted = Vec::from_iter(wanted).into_iter();
            kernels.retain(|_| wanted.next() == Some(true));
        }
        let figure: fn(&Figures) -> u64 = match self.order {
            Order::File => return,
            Order::Name => {
                let shown = shown_names(kernels).into_iter();
                let shown: HashMap<String, String> =
                    shown.map(|(own, shown)| (own.into(), shown)).collect();
                return kernels.sort_by_cached_key(|own| &shown[&own.name]);
            }
            Order::Vgprs => |own| own.vgprs.into(),
            Order::Agprs => |own| own.agprs.into(),
            Order::Sgprs => |own| own.sgprs.into(),
            Order::Spills => Figures::spills,
            Order::Scratch => |own| own.scratch_bytes.into(),
            Order::Lds => |own| own.lds_bytes.into(),
            Order::Code => |own| own.code_bytes,
            Order::Occupancy => |own| own.occupancy.map_or(0, |waves| u64::MAX - u64::from(waves)),
        };
        kernels.sort_by_key(|own| Reverse(figure(&own.figures)));
    }
}

/// Each name once, with its demangled form, which is safe to print.
pub fn shown_names(kernels: &[Listed]) -> HashMap<&str, String> {
    let names: HashSet<&str> = kernels.iter().map(|own| own.name.as_str()).collect();
    names.into_par_iter().map(|own| (own, show(name::demangled(own)))).collect()
}
