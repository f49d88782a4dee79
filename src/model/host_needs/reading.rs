//! Learning a machine's hardware from its `/proc` and `/sys`.

use super::table::{Fact, TABLE};
use crate::model::host::{Card, Hardware, Host, kfd};
use crate::model::rocm::gpus::{Gpu, Gpus};
use crate::model::rocm::selection::{self, Setting};
use crate::sys::environment::Variables;

const NO_RETRY: &str = "/sys/module/amdgpu/parameters/noretry";

/// `variables` choose the GPUs and their features.
pub fn read_hardware(host: &Host, variables: &Variables) -> Hardware {
    let gpus = Gpus::of(host, None);
    let card = |gpu: &Gpu| {
        Some(Card {
            target: with_features(host, variables, &gpus, gpu)?,
            has_atomics: kfd::has_atomics(host, gpu.node),
            is_translated: is_translated(host, gpu),
        })
    };
    let setting = |fact: &Fact| match fact {
        Fact::Setting { file, .. } => Some((file.clone(), host.kernel_text(file)?)),
        _ => None,
    };
    let cpu_flags = host.kernel_text("/proc/cpuinfo").and_then(|text| {
        let mut fields = text.lines().filter_map(|line| line.split_once(':'));
        let (_, flags) = fields.find(|(name, _)| name.trim() == "flags")?;
        Some(flags.split_whitespace().map(String::from).collect())
    });
    Hardware {
        cpu_flags,
        gpus: selection::visible(variables, gpus.present()).into_iter().filter_map(card).collect(),
        settings: TABLE.needs.iter().filter_map(|need| setting(&need.host)).collect(),
    }
}

/// A device that is in no group has no IOMMU before it.
fn is_translated(host: &Host, gpu: &Gpu) -> Option<bool> {
    let device = host.real(format!("/sys/bus/pci/devices/{}", gpu.properties.pci_address()))?;
    let Some(group) = host.real(device.join("iommu_group")) else { return Some(false) };
    Some(host.kernel_text(group.join("type"))?.starts_with("DMA"))
}

/// The target that the runtime takes `gpu` for, with those of its features that are known.
pub fn with_features(host: &Host, variables: &Variables, all: &Gpus, gpu: &Gpu) -> Option<String> {
    let target = selection::effective_target(variables, gpu)?;
    let switch = |name| match Setting::read(variables, name)?.value.as_str() {
        "0" => Some(false),
        "1" => Some(true),
        _ => None,
    };
    let sramecc = switch("HSA_ENABLE_SRAMECC").or(gpu.properties.has_sramecc());
    let asked = switch("HSA_XNACK");
    // It is one setting for all GPUs of a process, hidden ones included.
    let allows = |gpu: &Gpu| {
        let name = gpu.target.as_ref().filter(|name| TABLE.gpu.xnack.contains(name))?;
        let is_granted = asked == Some(true) && TABLE.gpu.xnack_on_request.contains(name);
        let is_described = asked.is_some() || gpu.properties.capability.is_some();
        is_described.then(|| is_granted || host.text(NO_RETRY) == "0")
    };
    let allowed: Vec<Option<bool>> = all.present().into_iter().map(allows).collect();
    let xnack = match asked == Some(false) || allowed.contains(&Some(false)) {
        true => Some(false),
        false => (!allowed.contains(&None)).then_some(true),
    };
    let stated = |name: &str, owners: &[String], is_on: Option<bool>| match is_on {
        Some(is_on) if owners.contains(&target) => {
            format!(":{name}{}", if is_on { '+' } else { '-' })
        }
        _ => String::new(),
    };
    let known = &TABLE.gpu;
    let (sramecc, xnack) =
        (stated("sramecc", &known.sramecc, sramecc), stated("xnack", &known.xnack, xnack));
    Some(format!("{target}{sramecc}{xnack}"))
}
