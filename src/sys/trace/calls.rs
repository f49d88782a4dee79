//! The system calls that name files, and reading their arguments from the caller's memory.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use Access::{Look, Read, Write};
use Argument::{At, Plain};
use Shape::{Exec, One, Open, OpenHow, Stat, Two};

/// What a call does to a path, if it succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Asks whether it exists, what it is, or where it leads.
    Look,
    /// Reads or runs a file, or lists a folder.
    Read,
    /// Makes, changes, renames or removes it.
    Write,
}

/// Which argument is the path. `At` has the descriptor of its folder just before it.
#[derive(Clone, Copy)]
pub enum Argument {
    Plain(usize),
    At(usize),
}

#[derive(Clone, Copy)]
pub enum Shape {
    One(Argument, Access),
    Two([(Argument, Access); 2]),
    /// The flags follow the path.
    Open(Argument),
    /// A pointer to the flags follows the path.
    OpenHow(Argument),
    Stat {
        path: Argument,
        flags: usize,
    },
    /// The words follow the path.
    Exec(Argument),
}

#[cfg(target_arch = "x86_64")]
pub const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const NATIVE_ARCH: u32 = 0xc000_00b7;
/// The calls of the x32 ABI start here.
pub const FOREIGN_NUMBERS: u32 = 0x4000_0000;
const FCHMODAT2: i64 = 452;

const EVERYWHERE: &[(i64, Shape)] = &[
    (libc::SYS_openat, Open(At(1))),
    (libc::SYS_newfstatat, Stat { path: At(1), flags: 3 }),
    (libc::SYS_statx, Stat { path: At(1), flags: 2 }),
    (libc::SYS_faccessat, One(At(1), Look)),
    (libc::SYS_faccessat2, One(At(1), Look)),
    (libc::SYS_chdir, One(Plain(0), Look)),
    (libc::SYS_readlinkat, One(At(1), Look)),
    (libc::SYS_execve, Exec(Plain(0))),
    (libc::SYS_execveat, Exec(At(1))),
    (libc::SYS_openat2, OpenHow(At(1))),
    (libc::SYS_mkdirat, One(At(1), Write)),
    (libc::SYS_symlinkat, One(At(2), Write)),
    (libc::SYS_unlinkat, One(At(1), Write)),
    (libc::SYS_renameat, Two([(At(1), Write), (At(3), Write)])),
    (libc::SYS_renameat2, Two([(At(1), Write), (At(3), Write)])),
    (libc::SYS_linkat, Two([(At(1), Read), (At(3), Write)])),
    (libc::SYS_fchmodat, One(At(1), Write)),
    (FCHMODAT2, One(At(1), Write)),
    (libc::SYS_utimensat, One(At(1), Write)),
    (libc::SYS_truncate, One(Plain(0), Write)),
];

#[cfg(target_arch = "x86_64")]
const LEGACY: &[(i64, Shape)] = &[
    (libc::SYS_open, Open(Plain(0))),
    (libc::SYS_access, One(Plain(0), Look)),
    (libc::SYS_stat, One(Plain(0), Look)),
    (libc::SYS_lstat, One(Plain(0), Look)),
    (libc::SYS_readlink, One(Plain(0), Look)),
    (libc::SYS_creat, One(Plain(0), Write)),
    (libc::SYS_mkdir, One(Plain(0), Write)),
    (libc::SYS_symlink, One(Plain(1), Write)),
    (libc::SYS_unlink, One(Plain(0), Write)),
    (libc::SYS_rmdir, One(Plain(0), Write)),
    (libc::SYS_rename, Two([(Plain(0), Write), (Plain(1), Write)])),
    (libc::SYS_link, Two([(Plain(0), Read), (Plain(1), Write)])),
    (libc::SYS_chmod, One(Plain(0), Write)),
    (libc::SYS_utime, One(Plain(0), Write)),
    (libc::SYS_utimes, One(Plain(0), Write)),
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[(i64, Shape)] = &[];

pub fn all() -> impl Iterator<Item = &'static (i64, Shape)> {
    EVERYWHERE.iter().chain(LEGACY)
}

pub fn accesses_of_open(flags: i32) -> &'static [Access] {
    let has = |flag: i32| flags & flag == flag;
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) || has(libc::O_TMPFILE) => &[Look],
        libc::O_WRONLY => &[Write],
        _ if has(libc::O_TRUNC) || has(libc::O_CREAT | libc::O_EXCL) => &[Write],
        // As SQLite opens a database: what is there already can be read.
        _ if has(libc::O_CREAT) => &[Read, Write],
        _ => &[Read],
    }
}

/// A system call that is stopped until the tracer answers.
pub struct Call {
    pub(super) thread: i32,
    pub(super) data: libc::seccomp_data,
}

impl Argument {
    fn index(self) -> usize {
        let (Plain(index) | At(index)) = self;
        index
    }
}

impl Call {
    /// `None` for a call of another ABI, such as a 32-bit program's.
    pub(super) fn shape(&self) -> Option<Shape> {
        let known = all().find(|(number, _)| *number == i64::from(self.data.nr));
        known.filter(|_| self.data.arch == NATIVE_ARCH).map(|(_, shape)| *shape)
    }

    pub(super) fn after(&self, argument: Argument) -> u64 {
        self.data.args[argument.index() + 1]
    }

    /// Puts the absolute path in `path`. False if the call names none.
    pub(super) fn path(&self, argument: Argument, path: &mut Vec<u8>) -> io::Result<bool> {
        path.clear();
        let address = self.data.args[argument.index()];
        if address != 0 {
            self.string(address, path)?;
        }
        if path.first().is_some_and(|first| *first != b'/') {
            let base = match argument {
                At(index) if self.data.args[index - 1] as i32 != libc::AT_FDCWD => {
                    self.link(&format!("fd/{}", self.data.args[index - 1] as i32))?
                }
                _ => self.link("cwd")?,
            };
            path.splice(..0, base.into_os_string().into_vec().into_iter().chain(*b"/"));
        }
        Ok(path.starts_with(b"/"))
    }

    /// The real path of the program that makes the call. Empty if it has just been killed.
    pub fn program(&self) -> PathBuf {
        self.link("exe").unwrap_or_default()
    }

    /// The words that this program was started with.
    pub fn command_line(&self) -> Vec<OsString> {
        let line = std::fs::read(format!("/proc/{}/cmdline", self.thread)).unwrap_or_default();
        line.split(|byte| *byte == 0).map(|word| OsString::from_vec(word.into())).collect()
    }

    /// One of the caller's links in `/proc`.
    fn link(&self, name: &str) -> io::Result<PathBuf> {
        std::fs::read_link(format!("/proc/{}/{name}", self.thread))
    }

    pub(super) fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|_| u64::from_ne_bytes(bytes))
    }

    /// The strings of an `argv`.
    pub(super) fn strings(&self, address: u64) -> io::Result<Vec<OsString>> {
        let mut all = Vec::new();
        loop {
            let (pointer, mut bytes) = (self.word(address + 8 * all.len() as u64)?, Vec::new());
            if pointer == 0 {
                return Ok(all);
            }
            self.string(pointer, &mut bytes)?;
            all.push(OsString::from_vec(bytes));
        }
    }

    fn string(&self, mut address: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
        const PAGE: u64 = 4096;
        let mut buffer = [0; 512];
        loop {
            // The next page may not be mapped.
            let length = buffer.len().min((PAGE - address % PAGE) as usize);
            let count = self.read(address, &mut buffer[..length])?;
            let end = memchr::memchr(0, &buffer[..count]);
            bytes.extend_from_slice(&buffer[..end.unwrap_or(count)]);
            if end.is_some() || count == 0 {
                return Ok(());
            }
            address += count as u64;
        }
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: `local` describes `buffer`, and the kernel checks the other address.
        let count = unsafe { libc::process_vm_readv(self.thread, &local, 1, &remote, 1, 0) };
        usize::try_from(count).or_else(|_| match io::Error::last_os_error() {
            // Some containers forbid that call, and none forbids this slower way.
            error if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)) => {
                std::fs::File::open(format!("/proc/{}/mem", self.thread))?.read_at(buffer, address)
            }
            error => Err(error),
        })
    }
}

#[cfg(test)]
mod tests {
    use libc::{O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_PATH, O_RDWR, O_TRUNC, O_WRONLY};

    use super::*;

    #[test]
    fn the_flags_of_open_tell_looking_from_reading_and_writing() {
        for (flags, access) in [
            (0, &[Read][..]),
            (O_DIRECTORY, &[Read]),
            (O_PATH | O_DIRECTORY, &[Look]),
            (O_WRONLY | O_CREAT | O_TRUNC, &[Write]),
            (O_RDWR | O_CREAT | O_EXCL, &[Write]),
            (O_WRONLY | O_CREAT | O_APPEND, &[Write]),
            (O_RDWR, &[Read]),
            (O_RDWR | O_CREAT, &[Read, Write]),
        ] {
            assert_eq!(accesses_of_open(flags), access, "{flags:o}");
        }
    }
}
