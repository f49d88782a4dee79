use std::path::PathBuf;

use super::prelude::*;
use crate::model::host::Host;
use crate::model::host::device::Access;
use crate::model::rocm::gpus::{Gpu, KFD};
use crate::report::Severity;
use crate::runner::doctor::facts::RUNNERS;

const ID: TopicId = TopicId::Check("gpu-driver");
const MODULE: &str = "/sys/module/amdgpu";
const KERNEL_LOG: &str = "read the kernel log: sudo dmesg | grep -iE 'amdgpu|kfd'";

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a GPU that the amdgpu driver does not offer for compute",
        why: "ROCm reaches GPUs through `/dev/kfd` and finds them in the KFD topology under \
              `/sys`. A topology with no GPU in it means that amdgpu failed to initialise the \
              card. A machine with no AMD GPU passes, unless `--require-gpu` is given.\n\n\
              The driver must also suit the GPUs and the tree: a gfx1151 needs a kernel that states \
              `cwsr_size`, a card older than gfx900 can stop ROCm 7 on every GPU, and WSL needs a \
              ROCr that was built for `/dev/dxg`.",
        fix: "load the driver with `sudo modprobe amdgpu`; if it is loaded, read the kernel log.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let (host, gpus) = (machine.host, &machine.gpus);
    let is_loaded = gpus.has_topology || host.real(MODULE).is_some();
    let driver = format!("amdgpu {}", show_version(host)).trim_end().to_owned();
    let summary = match is_loaded {
        true => format!("{driver}, {}", plural(gpus.count(), "GPU")),
        false => "amdgpu is not loaded; no GPUs".into(),
    };
    let finding = |severity, headline: &str| Finding::new(ID, severity, "", headline);
    let cards = cards(host);
    let fault = if gpus.count() > 0 {
        (gpus.kfd == Access::Absent && !machine.is_without_devices()).then(|| {
            let count = plural(gpus.count(), "GPU");
            let help = format!(
                "in a container, pass --device {KFD}; on a host, run `sudo udevadm trigger`"
            );
            finding(Error, &format!("the driver lists {count}, and {KFD} is missing")).help(help)
        })
    } else if gpus.has_topology {
        let headline = "the KFD topology lists no GPU, so the driver has taken none for compute";
        Some(finding(Error, headline).help(KERNEL_LOG))
    } else if gpus.kfd != Access::Absent {
        let headline = format!("{KFD} exists, and /sys shows no KFD topology");
        Some(finding(Error, &headline).help("mount sysfs: sudo mount -t sysfs sysfs /sys"))
    } else if is_loaded {
        let headline = "amdgpu is loaded without its compute driver, KFD";
        Some(finding(without_gpu(machine), headline).help(KERNEL_LOG))
    } else if !cards.is_empty() {
        let addresses = some_of(cards.iter().map(|card| show(paths::name(card))), 4);
        let finding =
            finding(without_gpu(machine), "there is an AMD GPU, and amdgpu is not loaded");
        Some(finding.detail(format!("on the PCI bus at {addresses}")).help("sudo modprobe amdgpu"))
    } else if host.real("/dev/dxg").is_some() {
        Some(on_wsl(machine))
    } else {
        machine.options.require_gpu.then(|| {
            finding(Error, "this machine has no AMD GPU")
                .help("send the job to a runner with one; `lspci -d 1002:` lists AMD's devices")
        })
    };
    let findings = fault.into_iter().chain(lacks_cwsr_size(machine)).chain(old_doorbell(machine));
    (summary, findings.collect())
}

fn without_gpu(machine: &Machine<'_>) -> Severity {
    if machine.options.require_gpu { Error } else { Warning }
}

fn on_wsl(machine: &Machine<'_>) -> Finding {
    if let Some((rocr, false)) = machine.rocr_contains(&RUNNERS.wsl_marks) {
        let headline = "this is WSL, and the tree's runtime cannot reach GPUs through /dev/dxg";
        return Finding::new(ID, without_gpu(machine), rocr, headline)
            .detail(format!("{} knows only {KFD}, which WSL does not have", show(rocr)))
            .help("stage a ROCm whose ROCr loads librocdxg, or send the job to a Linux runner");
    }
    let headline = "this is WSL, where ROCm reaches GPUs through /dev/dxg; they are not checked";
    Finding::new(ID, Note, "", headline).help("launch a kernel: stage smoke PREFIX --require-gpu")
}

fn lacks_cwsr_size(machine: &Machine<'_>) -> Option<Finding> {
    let gpu = machine.visible_gpus().into_iter().find(|gpu| {
        !gpu.properties.has_cwsr_size
            && RUNNERS.needs_cwsr_size.iter().any(|name| name == gpu.name())
    })?;
    let headline = format!("the kernel is too old for the {} at {}", gpu.name(), show(&gpu.render));
    let cause =
        "its topology states no cwsr_size, so the runtime gives queues too small a save area";
    let help = "update the kernel or amdgpu-dkms to one that states cwsr_size";
    Some(Finding::new(ID, Warning, &gpu.render, headline).detail(cause).help(help))
}

/// ROCr sets up hidden GPUs too, so `ROCR_VISIBLE_DEVICES` does not help.
fn old_doorbell(machine: &Machine<'_>) -> Option<Finding> {
    let is_old = |gpu: &&Gpu| {
        gpu.properties.doorbell_type().is_some_and(|kind| kind != RUNNERS.doorbell_type)
    };
    let gpu = machine.gpus.present().into_iter().find(is_old)?;
    let (rocr, refuses) = machine.rocr_contains(std::slice::from_ref(&RUNNERS.doorbell_refusal))?;
    let (node, rocr) = (show(&gpu.render), show(rocr));
    let headline = format!("the {} at {node} can stop ROCm on every GPU", gpu.name());
    let cause =
        format!("{rocr} refuses its old doorbell type, and some releases then do not start");
    let help =
        format!("start the container without {node}; hiding it with a variable does not help");
    refuses.then(|| Finding::new(ID, Warning, &gpu.render, headline).detail(cause).help(help))
}

/// Only AMD's own build of the module states one.
fn show_version(host: &Host) -> String {
    let version = host.text(format!("{MODULE}/version"));
    if version.is_empty() { version } else { show(version) }
}

/// AMD's display controllers and accelerators on the PCI bus.
fn cards(host: &Host) -> Vec<PathBuf> {
    let mut devices = host.list_if_open("/sys/bus/pci/devices");
    devices.retain(|device| {
        let is_gpu = |class: String| class.starts_with("0x03") || class.starts_with("0x12");
        host.text(device.join("vendor")) == "0x1002" && is_gpu(host.text(device.join("class")))
    });
    devices
}
