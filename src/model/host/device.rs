//! Whether a user can open a device node for reading and writing.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::str::FromStr;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{getegid, geteuid, getgroups};

use super::machine::Host;

#[derive(Clone, Debug)]
pub struct User {
    pub id: u32,
    pub groups: Vec<u32>,
}

impl User {
    pub fn current() -> Self {
        let groups = [getegid()].into_iter().chain(getgroups().unwrap_or_default());
        Self { id: geteuid().as_raw(), groups: groups.map(|group| group.as_raw()).collect() }
    }
}

impl FromStr for User {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal =
            || format!("`{text}` is not a user and groups by number, such as 1000:44,109");
        let number = |digits: &str| digits.trim().parse().map_err(|_| refusal());
        let (id, groups) = text.split_once(':').ok_or_else(refusal)?;
        Ok(Self {
            id: number(id)?,
            groups: groups.split(',').map(number).collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    Absent,
    /// The device cgroup forbids it, as in a container that was not given the device.
    Withheld,
    /// Its owner and mode forbid it.
    Denied {
        owner: u32,
        group: u32,
        mode: u32,
    },
    Failed(String),
}

/// This machine's nodes are really opened, which also answers for ACLs and cgroups. Under a
/// sysroot, or for another user, owner and mode decide.
pub fn access(host: &Host, node: &Path, other: Option<&User>) -> Access {
    let found = host.locate(node).and_then(|disk| Some((disk.metadata().ok()?, disk)));
    let Some((metadata, disk)) = found else { return Access::Absent };
    let (owner, group, mode) = (metadata.uid(), metadata.gid(), metadata.mode() & 0o777);
    let denied = Access::Denied { owner, group, mode };
    if host.is_live() && other.is_none() {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
        let Err(error) = options.open(disk) else { return Access::Open };
        return match Errno::from_io_error(&error) {
            Some(Errno::PERM) => Access::Withheld,
            Some(Errno::ACCESS) => denied,
            _ => Access::Failed(error.to_string()),
        };
    }
    let user = other.cloned().unwrap_or_else(User::current);
    let granted = match user.id {
        0 => 0o6,
        id if id == owner => mode >> 6,
        _ if user.groups.contains(&group) => mode >> 3,
        _ => mode,
    };
    if granted & 0o6 == 0o6 { Access::Open } else { denied }
}
