//! The seccomp filter, and the descriptor on which the kernel reports what it stops.

use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF};
use libc::{seccomp_data, seccomp_notif, seccomp_notif_resp, sock_filter};

use super::calls::{self, Call, FOREIGN_NUMBERS, NATIVE_ARCH, Shape};
use crate::sys::{Error, Result};

/// Earlier kernels do not report that the last process under a filter has ended.
const OLDEST_KERNEL: (u32, u32) = (5, 9);

const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;
const SET_FLAGS: u32 = 0x4008_2104;
/// Switch between caller and tracer on one processor, without the scheduler (Linux 6.6).
const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(pub OwnedFd);

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(BPF_JMP | test, k) }
}

fn program() -> Vec<sock_filter> {
    let load = |offset: usize| statement(BPF_LD | BPF_W | BPF_ABS, offset as u32);
    let [report, allow] =
        [SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW].map(|verdict| statement(BPF_RET, verdict));
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, NATIVE_ARCH, 1, 0),
        report,
        load(offset_of!(seccomp_data, nr)),
        jump(BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        report,
        // A ring could open files unseen. Programs do without it, as on older kernels.
        jump(BPF_JEQ, libc::SYS_io_uring_setup as u32, 0, 1),
        statement(BPF_RET, SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    for (number, shape) in calls::all() {
        let body = match shape {
            // With this flag it is glibc's fstat.
            Shape::Stat { flags, .. } => vec![
                load(offset_of!(seccomp_data, args) + 8 * flags),
                jump(BPF_JSET, libc::AT_EMPTY_PATH as u32, 1, 0),
                report,
                allow,
            ],
            _ => vec![report],
        };
        program.push(jump(BPF_JEQ, *number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(allow);
    program
}

fn kernel() -> (u32, u32) {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn refusal(error: std::io::Error) -> Error {
    Error::new(match error.raw_os_error() {
        Some(libc::EBUSY) => {
            "another program has the one seccomp listener that a process can have, \
             as in some containers and on WSL2 with mirrored networking"
                .into()
        }
        _ => {
            format!("the kernel or the sandbox, such as gVisor, gives no seccomp listener: {error}")
        }
    })
}

/// Puts the calling thread, and all that it starts, under the filter.
pub fn install() -> Result<Listener> {
    let kernel = kernel();
    if kernel < OLDEST_KERNEL {
        return Err(Error::new("the kernel is older than Linux 5.9"));
    }
    let mut flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if kernel >= (5, 19) {
        flags |= libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    }
    let mut program = program();
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` points to as many instructions as it says, and the kernel copies them.
    let descriptor = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    } as i32;
    if descriptor < 0 {
        return Err(refusal(std::io::Error::last_os_error()));
    }
    // SAFETY: the descriptor is new, and this request takes a number. Only speed depends on it.
    unsafe {
        libc::ioctl(descriptor, SET_FLAGS as _, SYNC_WAKE_UP);
        Ok(Listener(OwnedFd::from_raw_fd(descriptor)))
    }
}

impl Listener {
    /// Takes one waiting call, and lets it go ahead if `allows` it.
    pub fn answer(&self, allows: impl FnOnce(&Call) -> bool) {
        // SAFETY: the structure is plain numbers, and the kernel wants it zeroed.
        let mut request: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request number holds the size of this structure.
        if unsafe { libc::ioctl(self.0.as_raw_fd(), RECEIVE as _, &raw mut request) } != 0 {
            // The caller was interrupted or killed in the meantime.
            return;
        }
        let (error, flags) = match allows(&Call { thread: request.pid as i32, data: request.data })
        {
            true => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            false => (-libc::EROFS, 0),
        };
        let response = seccomp_notif_resp { id: request.id, val: 0, error, flags };
        // SAFETY: as above.
        unsafe { libc::ioctl(self.0.as_raw_fd(), SEND as _, &raw const response) };
    }
}
