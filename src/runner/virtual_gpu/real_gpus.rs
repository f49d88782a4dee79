//! Keeps a command on virtual GPUs from the machine's real ones.
//!
//! The stand-in is not in a static program, nor in a child that clears its environment. So on a
//! machine with a GPU, a seccomp filter makes the kernel refuse the drivers' requests. That also
//! works in a container with no namespaces. Where bubblewrap works, the nodes are hidden as well.

use std::io;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, seccomp_data};
use rustix::fs::Access;

use crate::sys::bubblewrap::Bubblewrap;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

const COMPUTE_NODES: [&str; 2] = ["/dev/kfd", "/dev/dxg"];
const RENDER_NODES: &str = "/dev/dri";
const AMD: &str = "0x1002";

/// The nodes to hide, or why a GPU stays in reach.
static GUARD: LazyLock<Result<Vec<PathBuf>, String>> = LazyLock::new(|| {
    let Some(gpu) = reachable_gpu() else { return Ok(Vec::new()) };
    let refused = refuse_driver_requests();
    let all = COMPUTE_NODES.into_iter().chain([RENDER_NODES]);
    let nodes: Vec<PathBuf> = all.filter_map(|node| Path::new(node).canonicalize().ok()).collect();
    if Bubblewrap::new("--die-with-parent", &nodes, &[]).is_ok_and(|own| own.check().is_ok()) {
        return Ok(nodes);
    }
    refused.map(|()| Vec::new()).map_err(|cause| {
        format!("the real GPU at {} cannot be kept from the command: seccomp: {cause}", show(gpu))
    })
});

/// Empty if there is no GPU, or if this machine cannot hide it.
pub fn nodes_to_hide() -> &'static [PathBuf] {
    GUARD.as_deref().unwrap_or_default()
}

/// From now on, neither this process nor a child of it can use a real GPU.
pub fn put_out_of_reach() -> Result<()> {
    let Err(message) = &*GUARD else { return Ok(()) };
    Err(Error::new(message.clone())
        .help("install bubblewrap and allow user namespaces, or use a container without the GPU"))
}

fn reachable_gpu() -> Option<PathBuf> {
    // A laptop's or a virtual machine's display is no GPU that ROCm would use.
    let may_be_amds = |node: &PathBuf| {
        let vendor = format!("/sys/class/drm/{}/device/vendor", paths::name(node));
        paths::name(node).starts_with("renderD")
            && !std::fs::read_to_string(vendor).is_ok_and(|vendor| vendor.trim() != AMD)
    };
    let render_nodes = files::list(RENDER_NODES.as_ref()).into_iter().flatten().filter(may_be_amds);
    let mut nodes = COMPUTE_NODES.into_iter().map(PathBuf::from).chain(render_nodes);
    nodes.find(|node| rustix::fs::access(node, Access::READ_OK).is_ok())
}

/// The stand-in answers such requests itself, so none of its own reaches the kernel.
fn refuse_driver_requests() -> io::Result<()> {
    // The console's requests have KFD's letter too, but lack these bits.
    const CARRIES_DATA: u32 = 3 << 30;
    const LETTER: u32 = 0xff00;
    let [kfd, dxg, drm] = b"KGd".map(|letter| u32::from(letter) << 8);
    // A jump skips `jt` steps if it holds, and else `jf`.
    let step = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_ABS, offset as u32, 0, 0);
    let mut steps = [
        load(offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, libc::SYS_ioctl as u32, 0, 6),
        load(offset_of!(seccomp_data, args) + size_of::<u64>()),
        step(BPF_JMP | BPF_JSET, CARRIES_DATA, 0, 4),
        step(BPF_ALU | BPF_AND, LETTER, 0, 0),
        step(BPF_JMP | BPF_JEQ, kfd, 3, 0),
        step(BPF_JMP | BPF_JEQ, dxg, 2, 0),
        step(BPF_JMP | BPF_JEQ, drm, 1, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the kernel only reads the filter, which outlives the call.
    match unsafe { libc::syscall(libc::SYS_seccomp, mode, all_threads, &raw const filter) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
