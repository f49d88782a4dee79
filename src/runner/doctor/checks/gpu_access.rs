use std::collections::BTreeSet;
use std::path::Path;

use super::prelude::*;
use crate::model::host::device::Access;
use crate::model::host::system::Container;
use crate::model::rocm::gpus::KFD;

const ID: TopicId = TopicId::Check("gpu-access");
/// The overflow GID, shown for groups that a user namespace does not map.
const UNMAPPED: u32 = 65534;

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a GPU whose device nodes this user cannot open",
        why: "A program needs `/dev/kfd` and each GPU's render node, for reading and writing. ROCr \
              skips a render node that does not exist, so that is a note while another GPU is usable; \
              one node with the wrong owner hides every GPU. Groups are given by number, since a \
              container's `render` is seldom the host's. Under `--sysroot`, or with `--user`, \
              a node is not opened; its owner and mode are checked instead.",
        fix: "start the container with the `--device` and `--group-add` options that the finding \
              gives, or on a host add the user to the group.",
    },
    run,
};

type DeviceNode<'a> = (&'a Path, &'a Access);

fn run(machine: &Machine<'_>) -> Outcome {
    let gpus = &machine.gpus;
    if gpus.count() == 0 {
        return ("no GPU to open".into(), Vec::new());
    }
    let renders = gpus.listed.iter().map(|gpu| (gpu.render.as_path(), &gpu.access));
    let nodes: Vec<DeviceNode<'_>> =
        [(Path::new(KFD), &gpus.kfd)].into_iter().chain(renders).collect();
    let mut findings: Vec<Finding> = absent(machine, &nodes).into_iter().collect();
    findings.extend(denied(machine, &nodes));
    for (node, access) in &nodes {
        if let Access::Failed(cause) = access {
            let headline = format!("{} cannot be opened: {cause}", show(node));
            let finding = Finding::new(ID, Error, node, headline);
            findings.push(finding.help("read the kernel log: sudo dmesg | grep -iE 'amdgpu|kfd'"));
        }
    }
    let usable = gpus.usable().len();
    (format!("{usable} of {} usable", plural(gpus.count(), "GPU")), findings)
}

/// The nodes that a container was not given.
fn absent(machine: &Machine<'_>, nodes: &[DeviceNode<'_>]) -> Option<Finding> {
    let gpus = &machine.gpus;
    let is_absent = |(node, access): &&DeviceNode<'_>| match access {
        // On a host, that is the driver's fault.
        Access::Absent if *node == Path::new(KFD) => machine.is_without_devices(),
        other => matches!(other, Access::Absent | Access::Withheld),
    };
    let missing: Vec<&Path> = nodes.iter().filter(is_absent).map(|(node, _)| *node).collect();
    let lacks_kfd = missing.contains(&Path::new(KFD));
    let left = gpus.present().len();
    if !lacks_kfd && left == gpus.count() {
        return None;
    }
    let all = plural(gpus.count(), "GPU");
    let (severity, headline) = match lacks_kfd || left == 0 {
        true => (Error, format!("the driver lists {all}, and none is within reach")),
        false => (Note, format!("{} of {all} are not passed in", gpus.count() - left)),
    };
    let first = missing.first().copied().unwrap_or("/dev/dri".as_ref());
    let mut finding = Finding::new(ID, severity, first, headline);
    let mut devices: Vec<String> = missing.iter().map(show).collect();
    if !devices.is_empty() {
        finding = finding.detail(format!("absent or withheld: {}", some_of(&devices, 9)));
    }
    if gpus.unreadable > 0 {
        finding =
            finding.detail(format!("the device cgroup hides {}", plural(gpus.unreadable, "GPU")));
        devices.retain(|device| device == KFD);
        devices.push("/dev/dri".into());
    }
    let options: Vec<String> = devices.iter().map(|device| format!("--device {device}")).collect();
    let lead = if severity == Note { "to use them all, start" } else { "start" };
    Some(finding.help(format!("{lead} the container with {}", options.join(" "))))
}

fn denied(machine: &Machine<'_>, nodes: &[DeviceNode<'_>]) -> Option<Finding> {
    let (mut names, mut details) = (Vec::new(), Vec::new());
    let (mut groups, mut closed) = (BTreeSet::new(), Vec::new());
    for (node, access) in nodes {
        let Access::Denied { owner, group, mode } = access else { continue };
        names.push(*node);
        details
            .push(format!("{} has owner {owner}, group {group} and mode {mode:04o}", show(node)));
        groups.insert(*group);
        closed.extend((mode & 0o060 != 0o060).then(|| show(node)));
    }
    let first = *names.first()?;
    let headline = format!("this user cannot open {}", some_of(names.iter().map(show), 3));
    let mut finding =
        details.iter().take(3).fold(Finding::new(ID, Error, first, headline), Finding::detail);
    if machine.gpus.listed.iter().any(|gpu| gpu.access == Access::Open) && first != Path::new(KFD) {
        finding = finding.detail("ROCR gives up at such a node, and so finds no GPU at all");
    }
    Some(finding.help(match closed.is_empty() {
        true => joining(machine.container, &groups),
        false => {
            format!("on the host: sudo chgrp render {0} && sudo chmod g+rw {0}", closed.join(" "))
        }
    }))
}

fn joining(container: Option<Container>, groups: &BTreeSet<u32>) -> String {
    let numbers: Vec<String> = groups.iter().map(u32::to_string).collect();
    let options = format!("--group-add {}", numbers.join(" --group-add "));
    match container {
        Some(Container::Podman) if groups.contains(&UNMAPPED) => {
            "start the container with --group-add keep-groups".into()
        }
        Some(_) => format!("start the container with {options}"),
        None => format!(
            "run `sudo usermod -aG {} $USER` and log in again; for a container, pass {options}",
            numbers.join(",")
        ),
    }
}
