//! Matching the kernels of two sides.
//!
//! A name and a target need not be one kernel: each source file has its own copy of a template,
//! and of a static kernel. So among those that share both, pairs are taken in this order: the same
//! code in the same file; any code in the same file; the same code; any code. The last two
//! follow a kernel into a library that was renamed. What is left was added or removed.
//! Code that a test compiled has no file of its own, and is paired by `pairing.rs`.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;

use super::change::KernelChange;
use super::files::{Files, Labelled, Origin, is_compiled_file};
use super::listing::{Listed, Listing, Reader};
use super::pairing;
use crate::format::prose::some_of;
use crate::model::kernel::{Purpose, name};
use crate::model::tree::Tree;
use crate::sys::paths::show;
use crate::sys::{Error, Result, files, grouped};

pub struct Comparison {
    /// The worst first.
    pub changes: Vec<KernelChange>,
    /// What could not be compared, and why.
    pub not_checked: Vec<String>,
}

/// Files of the old and the new side that stand for each other, whatever their names.
pub struct Group {
    pub files: [Vec<Labelled>; 2],
    /// Otherwise a kernel that one side lacks was not added or removed, but is not checked.
    pub is_complete: bool,
}

/// No kernel is followed from one group to another. A change that many have is told once.
pub fn compare_groups(groups: Vec<Group>) -> Result<Comparison> {
    let each = groups.into_par_iter().map(|Group { files, is_complete }| {
        let label = files.iter().flatten().last().map(|own| show(&*own.label)).unwrap_or_default();
        let sides = read(files.map(|all| Files { all, origin: Origin::PartOfTree }))?;
        let mut changes = compare(&sides, &Places { are_alike: true }).changes;
        let count = changes.len();
        changes.retain(|own| is_complete || (own.old.is_some() && own.new.is_some()));
        let unread = sides.into_iter().flat_map(|side| side.not_checked).map(|own| own.reason);
        let mut causes = BTreeSet::from_iter(unread);
        causes.extend((changes.len() < count).then(|| "one side lacks some or all".into()));
        Ok((changes, Vec::from_iter(causes.into_iter().map(|cause| (cause, label.clone())))))
    });
    let (changes, causes): (Vec<_>, Vec<_>) = each.collect::<Result<_>>()?;
    let mut changes = Vec::from_iter(changes.into_iter().flatten());
    changes.sort_by(|a, b| a.rank().cmp(&b.rank()));
    changes.dedup_by(|a, b| {
        let is_alike = |a: &Option<Listed>, b: &Option<Listed>| {
            a.as_ref().zip(b.as_ref()).is_none_or(|(a, b)| a.is_same(b))
        };
        a.rank() == b.rank() && is_alike(&a.old, &b.old) && is_alike(&a.new, &b.new)
    });
    let lines = grouped(causes.into_iter().flatten()).into_iter();
    let lines =
        lines.map(|(cause, labels)| format!("the kernels of {}: {cause}", some_of(labels, 5)));
    Ok(Comparison { changes, not_checked: lines.collect() })
}

/// Only the `changed` paths are read: those that one tree lacks, or has with other contents.
pub fn compare_trees(trees: [&Tree; 2], changed: &[&Path]) -> Result<Comparison> {
    let sides = read(trees.map(|tree| Files::among(tree, changed)))?;
    Ok(compare(&sides, &Places { are_alike: false }))
}

/// Fails where "no kernel differs" would only mean that none was read.
pub fn compare_files(old: &Path, new: &Path) -> Result<Comparison> {
    for [own, other] in [[old, new], [new, old]] {
        std::fs::metadata(own).map_err(files::naming(own))?;
        if !is_compiled_file(own)? {
            let cause = format!("{} is one compiled file, and {} is not", show(other), show(own));
            return Err(Error::new(cause).help("name two files with GPU code, or two trees"));
        }
    }
    let sides = read([old, new].map(Files::one))?;
    for side in &sides {
        let mut unread = side.not_checked.iter();
        if let Some(unread) = unread.find(|own| own.is_corrupt || side.kernels.is_empty()) {
            return Err(Error::new(format!("cannot read the kernels of {unread}")));
        }
    }
    if sides.iter().all(|side| side.kernels.is_empty()) {
        let cause = format!("neither {} nor {} has a GPU kernel", show(old), show(new));
        return Err(Error::new(cause).help("to compare all else, name the folders of their trees"));
    }
    Ok(compare(&sides, &Places { are_alike: true }))
}

fn read([old, new]: [Files; 2]) -> Result<[Listing; 2]> {
    let read = |files| Reader { purpose: Purpose::Compare, gpus: &[], files }.read();
    let (old, new) = rayon::join(|| read(&old), || read(&new));
    Ok([old?, new?])
}

fn compare(sides: &[Listing; 2], places: &Places) -> Comparison {
    let all = sides.iter().enumerate().flat_map(|(side, listing)| {
        listing.kernels.iter().map(move |own| ((name::stable(&own.name), &own.target), (side, own)))
    });
    let namesakes = Vec::from_iter(grouped(all).into_values());
    let each = namesakes.into_par_iter().flat_map_iter(|kernels| {
        let of = |side| kernels.iter().filter(|own| own.0 == side).map(|own| own.1).collect();
        places.changes([of(0), of(1)], sides)
    });
    let mut changes: Vec<KernelChange> = each.collect();
    changes.sort_by(|a, b| a.rank().cmp(&b.rank()));

    Comparison { changes, not_checked: not_checked(sides) }
}

/// One line for each file and cause.
fn not_checked(sides: &[Listing; 2]) -> Vec<String> {
    let unread = sides.iter().flat_map(|side| &side.not_checked);
    let causes = grouped(unread.map(|own| ((&*own.file, &own.reason), own.target.as_deref())));
    let lines = causes.into_iter().map(|((file, reason), targets)| {
        let targets = Vec::from_iter(BTreeSet::from_iter(targets.into_iter().flatten()));
        let lead = if targets.is_empty() { "" } else { " for " };
        format!("the kernels of {}{lead}{}: {reason}", show(file), targets.join(", "))
    });
    lines.collect()
}

/// Which files of the two sides stand for each other.
struct Places {
    /// Whether their names do not matter.
    are_alike: bool,
}

impl Places {
    fn of<'a>(&self, label: &'a str) -> &'a str {
        if self.are_alike { "" } else { label }
    }

    fn changes(&self, mut left: [Vec<&Listed>; 2], sides: &[Listing; 2]) -> Vec<KernelChange> {
        let is_near = |a: &Listed, b: &Listed| self.of(&a.file) == self.of(&b.file);
        let is_copy = |a: &Listed, b: &Listed| is_near(a, b) && a.is_same(b);
        let (same, changed): (Vec<_>, Vec<_>) = match pairing::by_variant(&mut left) {
            Some(pairs) => pairs.into_iter().partition(|[old, new]| old.is_same(new)),
            None => {
                let mut same = take_pairs(&mut left, is_copy);
                let mut changed = take_pairs(&mut left, is_near);
                same.extend(take_pairs(&mut left, Listed::is_same));
                changed.extend(take_pairs(&mut left, |_, _| true));
                (same, changed)
            }
        };

        let mut found = Vec::from_iter(changed.iter().map(|pair| pair.map(Some)));
        for (side, kernels) in left.iter().enumerate() {
            for kernel in kernels {
                let is_one_more_copy =
                    same.iter().chain(&changed).any(|own| is_copy(own[side], kernel));
                let may_be_unread = sides[1 - side].not_checked.iter().any(|unread| {
                    self.of(&unread.file) == self.of(&kernel.file)
                        && unread.target.as_ref().is_none_or(|target| *target == kernel.target)
                });
                if !is_one_more_copy && !may_be_unread {
                    found.push([0, 1].map(|own| (own == side).then_some(*kernel)));
                }
            }
        }
        // Copies that changed alike are one change.
        let is_repeat = |index: usize| {
            found[..index].iter().any(|earlier| {
                earlier.iter().zip(found[index]).all(|(a, b)| match a.zip(b) {
                    Some((a, b)) => is_copy(a, b),
                    None => a.is_none() && b.is_none(),
                })
            })
        };
        let distinct = (0..found.len()).filter(|index| !is_repeat(*index));
        distinct.filter_map(|index| KernelChange::new(found[index][0], found[index][1])).collect()
    }
}

/// Takes each old kernel out of `left` together with the first new one that it fits.
fn take_pairs<'a>(
    [old, new]: &mut [Vec<&'a Listed>; 2],
    fits: impl Fn(&Listed, &Listed) -> bool,
) -> Vec<[&'a Listed; 2]> {
    let mut pairs = Vec::new();
    old.retain(|own| {
        let partner = new.iter().position(|other| fits(own, other));
        pairs.extend(partner.map(|index| [*own, new.remove(index)]));
        partner.is_none()
    });
    pairs
}
