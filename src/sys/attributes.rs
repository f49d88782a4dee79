//! What a file, link or folder has apart from its contents: owner, mode, times, flags, ACLs and
//! other extended attributes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, AtFlags, CWD, FallocateFlags, IFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;
use rustix::process;

use super::{Result, files, paths};

/// Extended attributes by name. ACLs and capabilities are among them.
pub type Extended = BTreeMap<OsString, Vec<u8>>;

/// The kernel's limit for a value, and for the list of names.
const SIZE_LIMIT: usize = 64 << 10;
const BLOCK: usize = 4096;
/// The system gives one to every new file.
pub const LABEL: &str = "security.selinux";
/// These vouch for the bytes, so no edited copy can have them.
const SIGNATURES: [&str; 2] = ["security.ima", "security.evm"];
/// Those of `chattr` that a file's owner may set at any time.
const OWNERS_FLAGS: IFlags =
    IFlags::NODUMP.union(IFlags::NOATIME).union(IFlags::SYNC).union(IFlags::DIRSYNC);

/// No link is followed.
pub fn extended(path: &Path) -> Result<Extended> {
    let mut names: Vec<u8> = Vec::with_capacity(SIZE_LIMIT);
    match fs::llistxattr(path, spare_capacity(&mut names)) {
        Err(Errno::OPNOTSUPP) => return Ok(Extended::new()),
        listed => listed.map_err(files::naming(path))?,
    };
    let read = |name: &[u8]| {
        let (name, mut value) = (paths::from_bytes(name), Vec::with_capacity(SIZE_LIMIT));
        fs::lgetxattr(path, name, spare_capacity(&mut value)).map_err(files::naming(path))?;
        value.shrink_to_fit();
        Ok((name.into(), value))
    };
    names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(read).collect()
}

pub struct Attributes {
    pub metadata: Metadata,
    pub extended: Extended,
    flags: IFlags,
}

impl Attributes {
    pub fn read(path: &Path) -> Result<Self> {
        let metadata = fs_err::symlink_metadata(path)?;
        let opened = (metadata.is_file() || metadata.is_dir()).then(|| File::open(path).ok());
        // Many file systems have no flags.
        let flags = opened.flatten().and_then(|file| fs::ioctl_getflags(file).ok());
        Ok(Self { metadata, extended: extended(path)?, flags: flags.unwrap_or(IFlags::empty()) })
    }

    /// Whether it is a program that gains rights when it starts.
    pub fn is_privileged(&self) -> bool {
        self.metadata.mode() & 0o6000 != 0
            || self.extended.keys().any(|name| name == "security.capability")
    }

    pub fn is_frozen(&self) -> bool {
        self.flags.intersects(IFlags::IMMUTABLE | IFlags::APPEND)
    }

    /// What this process could not give to an edited copy.
    pub fn beyond_reach(&self) -> Option<String> {
        let is_root = process::geteuid().is_root();
        let groups = process::getgroups().unwrap_or_default();
        let mut groups = groups.into_iter().chain([process::getegid()]);
        let is_own = self.metadata.uid() == process::geteuid().as_raw()
            && groups.any(|group| group.as_raw() == self.metadata.gid());
        if !is_root && !is_own {
            return Some("its owner or group".into());
        }
        let is_barred = |name: &String| {
            SIGNATURES.contains(&name.as_str())
                || (!is_root && name.starts_with("security.") && name != LABEL)
        };
        let barred = self.extended.keys().map(paths::show).find(is_barred);
        barred.map(|name| format!("its attribute {name}"))
    }

    /// Gives them all to `path`, which is new and has its final contents.
    pub fn give_to(&self, path: &Path) -> Result<()> {
        let (was, now) = (&self.metadata, Self::read(path)?);
        if was.is_file() && was.blocks() * 512 < was.len() {
            make_sparse(path)?;
        }
        if self.flags & OWNERS_FLAGS != now.flags & OWNERS_FLAGS {
            let flags = now.flags.difference(OWNERS_FLAGS) | (self.flags & OWNERS_FLAGS);
            fs::ioctl_setflags(File::open(path)?, flags).map_err(files::naming(path))?;
        }
        // A new owner clears capabilities and the setuid bit, so it comes before those.
        if (was.uid(), was.gid()) != (now.metadata.uid(), now.metadata.gid()) {
            fs_err::os::unix::fs::lchown(path, Some(was.uid()), Some(was.gid()))?;
        }
        let is_inherited = |name: &&OsString| *name != LABEL && !self.extended.contains_key(*name);
        for name in now.extended.keys().filter(is_inherited) {
            fs::lremovexattr(path, name.as_os_str()).map_err(files::naming(path))?;
        }
        // Backwards, since `user.` needs the right to write that an ACL in `system.` may take.
        for (name, value) in self.extended.iter().rev() {
            if now.extended.get(name) != Some(value) {
                let set = fs::lsetxattr(path, name.as_os_str(), value, XattrFlags::empty());
                set.map_err(files::naming(path))?;
            }
        }
        if !was.is_symlink() {
            files::set_mode(path, was.mode() & 0o7777)?;
        }
        set_times(path, was)
    }
}

pub fn set_times(path: &Path, like: &Metadata) -> Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: like.atime(), tv_nsec: like.atime_nsec() },
        last_modification: Timespec { tv_sec: like.mtime(), tv_nsec: like.mtime_nsec() },
    };
    fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).map_err(files::naming(path))
}

/// Frees each block of zeros, where the file system can.
fn make_sparse(path: &Path) -> Result<()> {
    let file = fs_err::File::options().read(true).write(true).open(path)?.into_file();
    let (mut block, length) = ([0; BLOCK], file.metadata()?.len());
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    for at in (0..length / BLOCK as u64).map(|index| index * BLOCK as u64) {
        file.read_exact_at(&mut block, at).map_err(files::naming(path))?;
        if block == [0; BLOCK] && fs::fallocate(&file, punch, at, BLOCK as u64).is_err() {
            break;
        }
    }
    Ok(())
}
