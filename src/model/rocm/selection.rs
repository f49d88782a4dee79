//! The variables that hide GPUs or make them claim another target, read as ROCR and HIP read them.

use std::collections::BTreeSet;

use super::gpus::Gpu;
use crate::model::host::kfd::target_name;
use crate::sys::environment::Variables;

pub const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// A variable that is set. Here an empty value is not the same as none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn read(variables: &Variables, name: &str) -> Option<Self> {
        let value = variables.get(std::ffi::OsStr::new(name))?.to_string_lossy().into_owned();
        Some(Self { name: name.into(), value })
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let value = crate::sys::paths::quote(&self.value);
        write!(f, "{}={}", self.name, crate::sys::paths::show(value))
    }
}

pub struct Mask<'a> {
    pub setting: Setting,
    pub left: Vec<&'a Gpu>,
}

/// Each mask in force, in the order applied: HIP's indexes count what ROCR has left.
pub fn masks<'a>(variables: &Variables, mut gpus: Vec<&'a Gpu>) -> Vec<Mask<'a>> {
    let read = |name| Setting::read(variables, name);
    let mut masks = Vec::new();
    if let Some(setting) = read("ROCR_VISIBLE_DEVICES") {
        gpus = choose(&gpus, setting.value.split(',').map(str::trim), c_number);
        masks.push(Mask { setting, left: gpus.clone() });
    }
    if let Some(setting) = read("HIP_VISIBLE_DEVICES").or_else(|| read("CUDA_VISIBLE_DEVICES")) {
        let decimal = |token: &str| token.parse().ok().filter(|n: &usize| n.to_string() == token);
        let mut tokens = Vec::new();
        // Unlike ROCR, HIP passes over a repeat.
        for token in setting.value.trim_matches('"').split(',') {
            if !tokens.contains(&token) {
                tokens.push(token);
            }
        }
        let left = choose(&gpus, tokens.into_iter(), decimal);
        masks.push(Mask { setting, left });
    }
    masks
}

pub fn visible<'a>(variables: &Variables, gpus: Vec<&'a Gpu>) -> Vec<&'a Gpu> {
    masks(variables, gpus.clone()).pop().map_or(gpus, |last| last.left)
}

/// The first token that names no GPU, or one named before, ends the list.
fn choose<'a, 't>(
    gpus: &[&'a Gpu],
    tokens: impl Iterator<Item = &'t str>,
    index: impl Fn(&str) -> Option<usize>,
) -> Vec<&'a Gpu> {
    let mut chosen: Vec<&Gpu> = Vec::new();
    for token in tokens {
        let gpu = match token.to_ascii_lowercase().strip_prefix("gpu-") {
            Some(start) => with_id(gpus, start),
            None => index(token).and_then(|index| gpus.get(index).copied()),
        };
        match gpu.filter(|gpu| chosen.iter().all(|earlier| earlier.node != gpu.node)) {
            Some(gpu) => chosen.push(gpu),
            None => break,
        }
    }
    chosen
}

fn with_id<'a>(gpus: &[&'a Gpu], start: &str) -> Option<&'a Gpu> {
    let has_id =
        |gpu: &&&Gpu| gpu.unique_id != 0 && format!("{:016x}", gpu.unique_id).starts_with(start);
    match gpus.iter().filter(has_id).collect::<Vec<_>>()[..] {
        [only] if !start.is_empty() => Some(only),
        _ => None,
    }
}

/// As `strtol` with base 0 reads it.
fn c_number(token: &str) -> Option<usize> {
    match token.to_ascii_lowercase().strip_prefix("0x") {
        Some(hex) => usize::from_str_radix(hex, 16).ok(),
        None => usize::from_str_radix(token, if token.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// The override in force for a GPU: its own, or else the one for all.
pub fn override_for(variables: &Variables, gpu: &Gpu) -> Option<Setting> {
    let own = Setting::read(variables, &format!("{OVERRIDE}_{}", gpu.runtime_node));
    own.or_else(|| Setting::read(variables, OVERRIDE))
}

/// The target that an override names. With any other value the runtime does not start.
pub fn claimed_target(value: &str) -> Option<String> {
    let fields: Vec<u8> =
        value.split('.').map(|field| field.trim_start().parse().ok()).collect::<Option<_>>()?;
    match fields[..] {
        [major @ ..=63, minor, stepping] => {
            Some(target_name(major.into(), minor.into(), stepping.into()))
        }
        _ => None,
    }
}

/// The target that the runtime takes a GPU for.
pub fn effective_target(variables: &Variables, gpu: &Gpu) -> Option<String> {
    let claimed = override_for(variables, gpu).and_then(|setting| claimed_target(&setting.value));
    claimed.or_else(|| gpu.target.clone())
}

/// The effective targets of the visible ones among `gpus`, each once.
pub fn targets(variables: &Variables, gpus: Vec<&Gpu>) -> Vec<String> {
    let all = visible(variables, gpus).into_iter().flat_map(|gpu| effective_target(variables, gpu));
    all.collect::<BTreeSet<_>>().into_iter().collect()
}
