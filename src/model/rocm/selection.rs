//! The variables that hide GPUs or make them claim another target, read as ROCr and HIP read them.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use super::facts::{FACTS, Stepping};
use super::gpus::{Gpu, Support};
use crate::model::host::kfd::target_name;
use crate::sys::environment::Variables;

const ROCR_MASK: &str = "ROCR_VISIBLE_DEVICES";
/// HIP takes the first that is a list.
pub const HIP_MASKS: [&str; 2] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
pub const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// Whether a variable hides GPUs or makes them claim another target.
pub fn is_selecting(name: &OsStr) -> bool {
    name.to_str()
        .is_some_and(|name| name.ends_with("_VISIBLE_DEVICES") || name.starts_with(OVERRIDE))
}

/// Whether a variable chooses GPUs or changes what runs on them.
pub fn steers_gpus(name: &str) -> bool {
    is_selecting(name.as_ref()) || FACTS.variables.effects.contains_key(name)
}

/// A variable that is set. Here an empty value is not the same as none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn read(variables: &Variables, name: &str) -> Option<Self> {
        let value = variables.get(OsStr::new(name))?.to_string_lossy().into_owned();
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

/// Each mask in force, in the order applied. ROCr's indexes count every GPU, and HIP's count those
/// that ROCr has left and knows.
pub fn masks<'a>(variables: &Variables, mut gpus: Vec<&'a Gpu>) -> Vec<Mask<'a>> {
    let mut masks = Vec::new();
    if let Some(setting) = Setting::read(variables, ROCR_MASK) {
        gpus = rocr_choice(&gpus, &setting.value);
        masks.push(Mask { setting, left: gpus.clone() });
    }
    gpus.retain(|gpu| gpu.support != Support::Unknown);
    // HIP takes an empty value for a list that names nothing, and `""` for no list.
    let settings = HIP_MASKS.map(|name| Setting::read(variables, name));
    let is_list =
        |setting: &Setting| setting.value.is_empty() || !unquoted(&setting.value).is_empty();
    if let Some(setting) = settings.into_iter().flatten().find(is_list) {
        masks.push(Mask { left: hip_choice(&gpus, unquoted(&setting.value)), setting });
    }
    masks
}

/// The GPUs that HIP would list, in its order.
pub fn visible<'a>(variables: &Variables, gpus: Vec<&'a Gpu>) -> Vec<&'a Gpu> {
    let mut left = masks(variables, gpus.clone()).pop().map_or(gpus, |last| last.left);
    left.retain(|gpu| gpu.is_known());
    left
}

/// The GPUs that `ROCR_VISIBLE_DEVICES` leaves, whether or not the runtime knows them.
pub fn left_by_rocr<'a>(variables: &Variables, gpus: Vec<&'a Gpu>) -> Vec<&'a Gpu> {
    let setting = Setting::read(variables, ROCR_MASK);
    setting.map(|setting| rocr_choice(&gpus, &setting.value)).unwrap_or(gpus)
}

/// Whether an override that the runtime cannot read stops it, before any GPU is hidden.
pub fn stops_runtime(variables: &Variables, gpus: &[&Gpu]) -> bool {
    let mut overrides = gpus.iter().filter_map(|gpu| override_for(variables, gpu));
    overrides.any(|setting| claimed_target(&setting.value).is_none())
}

fn uuid(gpu: &Gpu) -> Option<String> {
    let id = gpu.properties.unique_id;
    (id != 0).then(|| format!("GPU-{id:016x}"))
}

/// A token that names no GPU, or one named before, ends the list. An empty one stops the runtime.
fn rocr_choice<'a>(gpus: &[&'a Gpu], list: &str) -> Vec<&'a Gpu> {
    let mut chosen: Vec<usize> = Vec::new();
    for token in list.split_terminator(',').take(gpus.len()).map(str::trim_ascii) {
        let token = token.to_ascii_uppercase();
        let has_id = |at: &usize| {
            uuid(gpus[*at]).is_some_and(|id| id.to_ascii_uppercase().starts_with(&token))
        };
        let index = match (0..gpus.len()).filter(has_id).collect::<Vec<_>>()[..] {
            _ if token.is_empty() => return Vec::new(),
            [only] if token.len() > "GPU-".len() => Some(only),
            _ => c_number(&token),
        };
        match index.filter(|index| *index < gpus.len() && !chosen.contains(index)) {
            Some(index) => chosen.push(index),
            None => break,
        }
    }
    chosen.into_iter().map(|index| gpus[index]).collect()
}

/// A token that names no GPU ends the list, and a repeat is skipped. Part of an id, in its own
/// case, names the first GPU that fits.
fn hip_choice<'a>(gpus: &[&'a Gpu], list: &str) -> Vec<&'a Gpu> {
    let mut chosen: Vec<usize> = Vec::new();
    for token in list.split(',') {
        let has_id = |gpu: &&Gpu| uuid(gpu).as_deref().unwrap_or("GPU-XX").starts_with(token);
        let index = match token.starts_with("GPU-") {
            true => gpus.iter().position(has_id),
            false => (0..gpus.len()).find(|index| index.to_string() == token),
        };
        let Some(index) = index else { break };
        if !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    chosen.into_iter().map(|index| gpus[index]).collect()
}

/// HIP drops one pair of double quotes, and the spaces around them.
fn unquoted(value: &str) -> &str {
    let quoted = value.trim_matches(' ').strip_prefix('"');
    quoted.and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

/// As `strtol` with base 0 reads an upper-case token, unless it is negative.
fn c_number(token: &str) -> Option<usize> {
    let unsigned = token.strip_prefix(['+', '-']).unwrap_or(token);
    let (digits, radix) = match unsigned.strip_prefix("0X") {
        Some(hex) => (hex, 16),
        None => (unsigned, if unsigned.starts_with('0') { 8 } else { 10 }),
    };
    let number = usize::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    (number == 0 || !token.starts_with('-')).then_some(number)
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
    let target = claimed.or_else(|| gpu.target.clone())?;
    let stepping = Stepping::all_of(&target).find(|(_, stepping)| {
        gpu.properties.asic_revision() == Some(stepping.revision)
            && Setting::read(variables, &stepping.variable)
                .is_some_and(|own| own.value == stepping.value)
    });
    Some(stepping.map_or(&target, |(name, _)| name).clone())
}

/// The effective targets of the visible ones among `gpus`, each once.
pub fn targets(variables: &Variables, gpus: Vec<&Gpu>) -> Vec<String> {
    let all = visible(variables, gpus).into_iter().flat_map(|gpu| effective_target(variables, gpu));
    Vec::from_iter(BTreeSet::from_iter(all))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::device::Access;
    use crate::model::host::kfd::Properties;

    /// The nodes left of three GPUs, of which the runtime may not know the first.
    fn left(first: Support, settings: &[(&str, &str)]) -> Vec<u32> {
        let gpus = [(1, 0xab01 << 48), (2, 0xab02 << 48), (3, 0)].map(|(node, unique_id)| Gpu {
            node,
            runtime_node: node as usize,
            target: None,
            properties: Properties { unique_id, ..Properties::default() },
            support: if node == 1 { first } else { Support::Known },
            render: Default::default(),
            access: Access::Open,
        });
        let named = |(owner, value): &(&str, &str)| {
            (format!("{owner}_VISIBLE_DEVICES").into(), value.into())
        };
        let variables = settings.iter().map(named).collect();
        visible(&variables, gpus.iter().collect()).iter().map(|gpu| gpu.node).collect()
    }

    #[test]
    fn rocr_and_hip_read_the_same_list_differently() {
        let cases: [(&str, &[u32], &[u32]); 7] = [
            ("2,0", &[3, 1], &[3, 1]),
            ("1,1,0", &[2], &[2, 1]),
            ("0x1, +00", &[2, 1], &[]),
            ("0,,1", &[], &[1]),
            ("GPU-ab", &[], &[1]),
            ("gpu-AB02,", &[2], &[]),
            ("\"1\"", &[], &[2]),
        ];
        for (list, by_rocr, by_hip) in cases {
            assert_eq!(left(Support::Known, &[("ROCR", list)]), by_rocr, "{list}");
            assert_eq!(left(Support::Known, &[("HIP", list)]), by_hip, "{list}");
        }
    }

    #[test]
    fn an_unknown_gpu_has_an_index_for_rocr_and_none_for_hip() {
        assert_eq!(left(Support::Unknown, &[("ROCR", "1")]), [2]);
        assert_eq!(left(Support::Unknown, &[("HIP", "1")]), [3]);
        assert_eq!(left(Support::Unknown, &[]), [2, 3]);
        assert_eq!(left(Support::RocrOnly, &[("HIP", "0,1")]), [2]);
    }
}
