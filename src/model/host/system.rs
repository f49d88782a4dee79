//! What kind of system a host is: its distribution, its container and its mounts.

use std::path::{Path, PathBuf};

use super::machine::{Files, Host};
use crate::sys::environment::Variables;
use crate::sys::{files, mounts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packager {
    Apt,
    Dnf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Podman,
    /// Docker, or anything else that takes its options.
    Other,
}

pub struct Mount {
    /// The type of the file system.
    pub kind: String,
    options: String,
}

impl Mount {
    /// The size of a tmpfs in bytes. The kernel states none for the default, half of the memory.
    pub fn size(&self) -> Option<u64> {
        let size = self.options.split(',').find_map(|option| option.strip_prefix("size="))?;
        size.strip_suffix('k')?.parse::<u64>().ok()?.checked_mul(1024)
    }
}

impl Host {
    /// A short text file of the host; empty if there is none.
    pub fn text(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&self.read(path).unwrap_or_default()).trim().into()
    }

    /// Outside the system folders, a sysroot's paths lead to this machine. These must not.
    fn own(&self, path: &str) -> Option<PathBuf> {
        match &self.files {
            Files::Live => Some(Path::new("/").join(path)),
            Files::Sysroot(root) | Files::Container(root) => Some(root.join(path)),
            Files::Saved(_) => None,
        }
    }

    fn release(&self, key: &str) -> Option<String> {
        let text = self.text("/etc/os-release");
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
        Some(value.trim().trim_matches(['"', '\'']).into())
    }

    /// "Debian GNU/Linux 12 (bookworm)".
    pub fn distribution(&self) -> Option<String> {
        self.release("PRETTY_NAME")
    }

    pub fn packager(&self) -> Option<Packager> {
        let names: Vec<String> =
            ["ID", "ID_LIKE"].iter().flat_map(|key| self.release(key)).collect();
        names.iter().flat_map(|list| list.split_whitespace()).find_map(|name| match name {
            "debian" | "ubuntu" => Some(Packager::Apt),
            "fedora" | "rhel" | "centos" => Some(Packager::Dnf),
            _ => None,
        })
    }

    pub fn container_engine(&self, variables: &Variables) -> Option<Container> {
        let has = |marker| self.own(marker).is_some_and(|disk| disk.exists());
        let is_set = |name: &str| variables.contains_key(std::ffi::OsStr::new(name));
        if has("run/.containerenv") {
            return Some(Container::Podman);
        }
        let is_told = self.is_live() && (is_set("container") || is_set("KUBERNETES_SERVICE_HOST"));
        (has(".dockerenv") || is_told).then_some(Container::Other)
    }

    /// A file of the host's own `/proc` or `/sys`, if it can be read.
    pub fn kernel_text(&self, path: impl AsRef<Path>) -> Option<String> {
        let disk = self.own(path.as_ref().to_str()?.trim_start_matches('/'))?;
        Some(files::read_text(&disk, 64 * files::MEGABYTE).ok()?.trim().into())
    }

    /// "4.18.0-553.el8_10.x86_64".
    pub fn kernel_release(&self) -> Option<String> {
        self.kernel_text("/proc/sys/kernel/osrelease")
    }

    /// The file system that holds, or would hold, an absolute path.
    pub fn mount(&self, path: &Path) -> Option<Mount> {
        let real = path
            .ancestors()
            .find_map(|known| Some(self.real(known)?.join(path.strip_prefix(known).ok()?)))?;
        let read = |name| files::read(&self.own(name)?, 64 * files::MEGABYTE).ok();
        let table = read("proc/self/mounts").or_else(|| read("proc/mounts"))?;
        let mounts = table.split(|byte| *byte == b'\n').filter_map(|line| {
            let mut fields = line.split(|byte| *byte == b' ').skip(1);
            Some((
                mounts::unescape(fields.next()?),
                fields.next()?,
                fields.next().unwrap_or_default(),
            ))
        });
        // Of equals, the last is mounted on top.
        let (_, kind, options) = (mounts.filter(|(point, ..)| real.starts_with(point)))
            .max_by_key(|(point, ..)| point.as_os_str().len())?;
        let [kind, options] = [kind, options].map(|field| String::from_utf8_lossy(field).into());
        Some(Mount { kind, options })
    }
}
