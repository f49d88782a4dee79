use std::path::PathBuf;

use super::prelude::*;
use crate::model::host::Host;
use crate::model::host::device::Access;
use crate::model::rocm::gpus::KFD;

const NAME: &str = "gpu-driver";
const MODULE: &str = "/sys/module/amdgpu";
const KERNEL_LOG: &str = "read the kernel log: sudo dmesg | grep -iE 'amdgpu|kfd'";

pub const CHECK: Check = Check {
    topic: Topic {
        name: NAME,
        finds: "a GPU that the amdgpu driver does not offer for compute",
        why: "ROCm reaches GPUs through `/dev/kfd` and finds them in the KFD topology under \
              `/sys`. A topology with no GPU in it means that the driver gave up on the card. A \
              machine with no AMD GPU passes, unless `--require-gpu` is given.",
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
    let finding = |severity, headline: &str| Finding::new(NAME, severity, "", headline);
    let cards = cards(host);
    let fault = if gpus.count() > 0 {
        (gpus.kfd == Access::Absent && !machine.is_without_devices()).then(|| {
            finding(
                Error,
                &format!("the driver lists {}, and {KFD} is missing", plural(gpus.count(), "GPU")),
            )
            .help(format!(
                "in a container, pass --device {KFD}; on a host, run `sudo udevadm trigger`"
            ))
        })
    } else if gpus.has_topology {
        let headline = "the KFD topology lists no GPU, so the driver has taken none for compute";
        Some(finding(Error, headline).help(KERNEL_LOG))
    } else if gpus.kfd != Access::Absent {
        let headline = format!("{KFD} exists, and /sys shows no KFD topology");
        Some(finding(Error, &headline).help("mount sysfs: sudo mount -t sysfs sysfs /sys"))
    } else if is_loaded {
        let headline = "amdgpu is loaded without its compute driver, KFD";
        Some(finding(machine.if_gpu_required(Warning), headline).help(KERNEL_LOG))
    } else if !cards.is_empty() {
        let addresses = some_of(cards.iter().map(|card| show(paths::name(card))), 4);
        Some(
            finding(
                machine.if_gpu_required(Warning),
                "there is an AMD GPU, and amdgpu is not loaded",
            )
            .detail(format!("on the PCI bus at {addresses}"))
            .help("sudo modprobe amdgpu"),
        )
    } else if host.real("/dev/dxg").is_some() {
        let headline =
            "this is WSL, where ROCm reaches GPUs through /dev/dxg; they are not checked";
        Some(finding(Note, headline).help("launch a kernel: stage smoke PREFIX --require-gpu"))
    } else {
        machine.options.require_gpu.then(|| {
            finding(Error, "this machine has no AMD GPU")
                .help("send the job to a runner with one; `lspci -d 1002:` lists AMD's devices")
        })
    };
    (summary, fault.into_iter().collect())
}

/// Only AMD's own build of the module states one.
fn show_version(host: &Host) -> String {
    let version = host.text(format!("{MODULE}/version"));
    if version.is_empty() { version } else { show(version) }
}

/// AMD's display controllers and accelerators on the PCI bus.
fn cards(host: &Host) -> Vec<PathBuf> {
    let mut devices = host.list("/sys/bus/pci/devices");
    devices.retain(|device| {
        let is_gpu = |class: String| class.starts_with("0x03") || class.starts_with("0x12");
        host.text(device.join("vendor")) == "0x1002" && is_gpu(host.text(device.join("class")))
    });
    devices
}
