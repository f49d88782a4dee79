//! Copying a fat binary or a bundle without the code for other GPUs.

use std::os::unix::fs::FileExt;
use std::path::Path;

use super::bundle::{self, Bundle, Member};
use super::code::{Depth, Result, corrupt};
use super::repack::{self, copy_range};
use super::window::Window;
use crate::model::elf::shrink::FatBinary;
use crate::model::elf::{Image, edit};
use crate::model::rocm::GpuTarget;
use crate::sys::files;

/// Writes the new file `copy`, reads it back and compares it with `original`.
///
/// Any error but an I/O error gives the reason why the file cannot be rewritten safely.
pub fn slim(original: &Path, copy: &Path, gpus: &[GpuTarget]) -> Result<()> {
    let (file, metadata) = files::open(original)?;
    let whole = Window::new(&file, 0..metadata.len());
    let image = match whole.head(32)? {
        head if bundle::is_bundle(&head) => None,
        head if head.starts_with(crate::model::elf::MAGIC) => Some(Image::open(original)?),
        _ => return corrupt("only fat binaries and offload bundles are rewritten"),
    };
    let host = image.as_ref().map(FatBinary::of).transpose()?;
    let bytes = host.as_ref().map_or(whole.range(), FatBinary::bytes);
    let bundles = bundle::read_all(Window::new(&file, bytes.clone()), Depth::Tables)?;
    let starts: Vec<u64> = bundles.iter().map(|bundle| bundle.bytes.start).collect();
    let (movable, alignment) = match &host {
        Some(host) => (host.movable(&starts)?, host.alignment()),
        None => (vec![false; starts.len()], 1),
    };

    let output = fs_err::File::create_new(copy).map_err(crate::sys::Error::of)?.into_file();
    let mut end = copy_range(&file, 0..bytes.start, &output, 0)?;
    let (mut new_starts, mut all_kept) = (Vec::new(), Vec::new());
    for (bundle, may_move) in bundles.iter().zip(movable) {
        let old = bundle.bytes.start;
        let at = if may_move { end.next_multiple_of(alignment).min(old) } else { old };
        let mut kept = kept_members(bundle, gpus);
        let is_fewer = kept.len() < bundle.members.len();
        let written = is_fewer.then(|| repack::write(&file, bundle, &kept, &output, at));
        end = match written.transpose()?.flatten() {
            Some(end) => end,
            None => {
                kept = bundle.members.iter().collect();
                copy_range(&file, bundle.bytes.clone(), &output, at)?
            }
        };
        new_starts.push(at);
        all_kept.push(kept);
    }
    let moved = |old: u64| starts.binary_search(&old).map_or(old, |index| new_starts[index]);
    let ending = host.as_ref().map(|host| host.ending(moved, end)).transpose()?;
    if let Some(ending) = &ending {
        let (rest, at) = ending.rest.clone();
        output.set_len(copy_range(&file, rest, &output, at)?)?;
        for (at, bytes) in &ending.patches {
            output.write_all_at(bytes, *at)?;
        }
    }

    let (written, metadata) = files::open(copy)?;
    let mut bytes = 0..metadata.len();
    if let Some((host, ending)) = host.as_ref().zip(ending) {
        let image = Image::open(copy)?;
        let new_host = FatBinary::of(&image)?;
        host.compare_host(&new_host, &ending)?;
        edit::compare(original, copy)?;
        if !host.wrapped().into_iter().map(moved).eq(new_host.wrapped()) {
            return corrupt("a wrapper of its copy points at another bundle");
        }
        bytes = new_host.bytes();
    }
    let copies = bundle::read_all(Window::new(&written, bytes), Depth::Tables)?;
    if !copies.iter().map(|bundle| &bundle.bytes.start).eq(&new_starts) {
        return corrupt("the bundles of its copy are not where they were written");
    }
    let mut pairs = bundles.iter().zip(&all_kept).zip(&copies);
    pairs.try_for_each(|((old, kept), new)| repack::compare(&file, old, kept, &written, new))
}

/// The host's member, other vendors', and those that the GPUs need.
fn kept_members<'a>(bundle: &'a Bundle, gpus: &[GpuTarget]) -> Vec<&'a Member> {
    let unit = bundle.unit();
    let needed = unit.needed(gpus);
    let is_needed = |target: String| needed.iter().any(|entry| entry.target == target);
    bundle.members.iter().filter(|member| member.target().is_none_or(is_needed)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::{bundle, code_object, compress};

    fn slimmed(bytes: &[u8], gpus: &[&str]) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir().unwrap();
        let (original, copy) = (folder.path().join("original"), folder.path().join("copy"));
        std::fs::write(&original, bytes).unwrap();
        let gpus: Vec<GpuTarget> = gpus.iter().map(|gpu| gpu.parse().unwrap()).collect();
        slim(&original, &copy, &gpus).map(|()| std::fs::read(copy).unwrap())
    }

    #[test]
    fn the_result_is_the_bundle_that_a_build_for_those_gpus_would_give() {
        let mut random = fastrand::Rng::with_seed(5);
        let all = ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100"];
        for _ in 0..40 {
            let mut noise = |_| std::iter::repeat_with(|| random.u8(..)).take(700).collect();
            let codes: [Vec<u8>; 5] = all.map(&mut noise);
            let whole: Vec<(&str, &[u8])> =
                all.into_iter().zip(codes.iter().map(|c| &c[..])).collect();
            let first = random.usize(..4);
            let (part, gpus) = (&whole[first..first + 2], &all[first..first + 2]);
            let (plain, expected) = (bundle(&whole, 4096), bundle(part, 4096));
            assert_eq!(slimmed(&plain, gpus).unwrap(), expected);

            let (version, header) = [(2, 24), (3, 32)][random.usize(..2)];
            let packed = slimmed(&compress(&plain, version), gpus).unwrap();
            assert_eq!(zstd::decode_all(&packed[header..]).unwrap(), expected);
        }
    }

    #[test]
    fn a_bundle_with_nothing_for_a_gpu_keeps_everything() {
        let code = code_object(0x41, 5, 100);
        let whole = bundle(&[("gfx1100", &code), ("gfx90a", &code)], 8);
        assert_eq!(slimmed(&whole, &["gfx1100", "gfx942"]).unwrap(), whole);
    }

    #[test]
    fn damage_in_the_kept_code_is_noticed() {
        let code = code_object(0x41, 5, 300_000);
        let mut packed = compress(&bundle(&[("gfx90a", &code), ("gfx1100", &code)], 8), 3);
        let length = packed.len() - 9;
        packed.truncate(length);
        packed[8..16].copy_from_slice(&(length as u64).to_le_bytes());
        assert!(slimmed(&packed, &["gfx1100"]).is_err());
    }
}
