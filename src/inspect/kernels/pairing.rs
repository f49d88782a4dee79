//! Pairing the kernels of one name that a test compiled in several ways.

use std::collections::BTreeSet;

use super::listing::Listed;
use super::variant::Variant;
use crate::format::digest::Digest;

/// Takes the pairs out of `left`, the nearest first. `None` unless each kernel's variant is known.
pub(super) fn by_variant<'a>(left: &mut [Vec<&'a Listed>; 2]) -> Option<Vec<[&'a Listed; 2]>> {
    let variants = |side: &[&'a Listed]| -> Option<Vec<&'a Variant>> {
        side.iter().map(|own| own.variant.as_deref()).collect()
    };
    let variants = [variants(&left[0])?, variants(&left[1])?];
    let telling = variants.each_ref().map(|side| telling_defines(side));
    let mut candidates = Vec::new();
    for (a, b) in (0..left[0].len()).flat_map(|a| (0..left[1].len()).map(move |b| (a, b))) {
        let ([old, new], [was, is]) = ([left[0][a], left[1][b]], [variants[0][a], variants[1][b]]);
        // Of -DN=1 and -DN=2, and then -DN=2 and -DN=3, one was removed and one added.
        let is_another =
            !telling[0][a].is_subset(&is.defines) && !telling[1][b].is_subset(&was.defines);
        let is_same = old.is_same(new);
        if is_same || !is_another {
            let growth = old.figures.code_bytes.abs_diff(new.figures.code_bytes);
            candidates.push((is_another, was.distance(is), !is_same, growth, [a, b]));
        }
    }
    candidates.sort_unstable();
    let mut free = left.each_ref().map(|side| Vec::from_iter(side.iter().copied().map(Some)));
    let mut pairs = Vec::new();
    for (.., [a, b]) in candidates {
        if let (Some(old), Some(new)) = (free[0][a], free[1][b]) {
            (free[0][a], free[1][b]) = (None, None);
            pairs.push([old, new]);
        }
    }
    *left = free.map(|side| side.into_iter().flatten().collect());
    Some(pairs)
}

/// Of each variant, the defines that not all have.
fn telling_defines(all: &[&Variant]) -> Vec<BTreeSet<Digest>> {
    let is_telling = |define: &&Digest| !all.iter().all(|own| own.defines.contains(define));
    all.iter().map(|own| own.defines.iter().filter(is_telling).copied().collect()).collect()
}
