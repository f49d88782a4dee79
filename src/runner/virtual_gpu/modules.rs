//! The modules that a program offered, and the runtime refused.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use super::fat_binaries::loadable_units;
use super::hip::LoadAttempt;
use super::journal::Call;
use super::refusal::Refusal;
use super::topics::GPU_CODE;
use crate::model::rocm::GpuTarget;
use crate::report::{Finding, Severity};
use crate::sys::files;
use crate::sys::paths::{self, show};

/// `LARGEST_COPY` in `c/calls.c`.
const LARGEST: u64 = 256 * files::MEGABYTE;

/// `loads` are the calls of one process, and `devices` those that its HIP library listed.
pub fn findings(
    hip: &Path,
    program: &Path,
    loads: &[&Call],
    devices: &[GpuTarget],
) -> Vec<Finding> {
    let (failed, loaded): (Vec<&Call>, Vec<&Call>) =
        loads.iter().partition(|call| call.has_failed());
    let mut loaded_kernels = vec![None; loaded.len()];
    let finding = |call: &Call| {
        if let Some(file) = &call.absent_file {
            return absent(call, file, program, loads);
        }
        let device = devices.get(call.device)?;
        let same_gpu = |other: &Call| devices.get(other.device) == Some(device);
        // rocBLAS does this in every run.
        if loaded.iter().any(|other| same_gpu(other) && differ_only_in_xnack(call, other)) {
            return None;
        }
        let (file, name) = match &call.file {
            Some(file) => (&**file, show(file)),
            None => (program, format!("a module that {} loads", show(program))),
        };
        // Nothing for memory that does not start like GPU code.
        let entries = match loadable_units(call.image()?).map(|units| units.into_iter().next()) {
            Ok(Some(unit)) => unit.entries,
            Ok(None) => return Some(unusable(call, file, &name, "it holds no GPU code")),
            Err(_) => return Some(unusable(call, file, &name, "its GPU code cannot be read")),
        };
        let attempt = LoadAttempt { call: call.clone(), crash: None, output: String::new() };
        let refusal = Refusal::new(hip, &entries, device, &attempt);
        let wanted = kernel_names(call);
        let has_fallback = loaded.iter().zip(&mut loaded_kernels).any(|(other, kernels)| {
            let kernels = kernels.get_or_insert_with(|| kernel_names(other));
            same_gpu(other) && !wanted.is_disjoint(kernels)
        });
        if !has_fallback || call.status.is_none() {
            return Some(refusal.finding(file, &name));
        }
        let headline = format!("on {}, the program did without {name}", device.processor());
        let note = Finding::new(GPU_CODE.id, Severity::Note, file, headline);
        Some(note.detail(refusal.cause.to_string()).detail("it loaded its kernels from another"))
    };
    failed.into_iter().filter_map(finding).collect()
}

/// A test of HIP's errors offers such modules on purpose, so only a crash is an error.
fn unusable(call: &Call, file: &Path, name: &str, cause: &str) -> Finding {
    let (severity, answer) = match call.status {
        Some(status) => {
            (Severity::Warning, format!("HIP returned {} ({status})", show(&call.text)))
        }
        None => (Severity::Error, format!("the process ended in {}", call.function)),
    };
    let finding = Finding::new(GPU_CODE.id, severity, file, format!("the runtime refuses {name}"));
    finding.detail(cause).detail(answer).help("build or install the module again")
}

/// Programs try several folders and names for one module, as rocBLAS does in every run.
fn absent(call: &Call, file: &Path, program: &Path, loads: &[&Call]) -> Option<Finding> {
    let name = |file: &Path| without_xnack(paths::name(file).as_ref());
    if loads.iter().flat_map(|other| &other.file).any(|other| name(other) == name(file)) {
        return None;
    }
    let mut later = loads.iter().skip_while(|other| !std::ptr::eq(**other, call));
    let has_fallback = later.any(|other| !other.has_failed());
    let severity = if has_fallback { Severity::Note } else { Severity::Warning };
    let finding =
        Finding::new(GPU_CODE.id, severity, file, format!("the module {} is missing", show(file)));
    let asked = format!("{} gave that name to {}", show(program), call.function);
    Some(
        finding
            .detail(asked)
            .help("install it there; a relative name counts from the working folder"),
    )
}

fn without_xnack(file: &Path) -> String {
    file.to_string_lossy().replace("-xnack-", "").replace("-xnack+", "")
}

/// As `NAME.hsaco`, `NAME-xnack-.hsaco` and `NAME-xnack+.hsaco` do.
fn differ_only_in_xnack(one: &Call, other: &Call) -> bool {
    matches!((&one.file, &other.file), (Some(a), Some(b)) if a != b && without_xnack(a) == without_xnack(b))
}

/// Each kernel has a symbol `NAME.kd`, whichever GPU it is for and however it is bundled.
fn kernel_names(call: &Call) -> BTreeSet<Vec<u8>> {
    let bytes = call.image().and_then(|image| files::read(image, LARGEST).ok()).unwrap_or_default();
    let bytes = decompressed(&bytes).unwrap_or(bytes);
    let name = |end: usize| {
        let start = memchr::memrchr(0, &bytes[..end]).map_or(0, |nul| nul + 1);
        bytes[start..end].to_vec()
    };
    memchr::memmem::find_iter(&bytes, b".kd\0").map(name).collect()
}

fn decompressed(bundle: &[u8]) -> Option<Vec<u8>> {
    let [b'C', b'C', b'O', b'B', version @ 1..=3, 0, method, ..] = *bundle else { return None };
    let body = bundle.get([20, 24, 32][usize::from(version) - 1]..)?;
    let decoder: Box<dyn Read + '_> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        _ => Box::new(zstd::Decoder::with_buffer(body).ok()?.single_frame()),
    };
    let mut plain = Vec::new();
    decoder.take(LARGEST).read_to_end(&mut plain).ok().map(|_| plain)
}
