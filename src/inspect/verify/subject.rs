//! What `stage verify` is given: a folder, a tar archive or a wheel.

use std::path::{Path, PathBuf};

use super::options::{Options, Profile};
use super::verdict::verify;
use super::wheel;
use crate::format::archive;
use crate::model::elf::Image;
use crate::model::host::Host;
use crate::report::Finding;
use crate::sys::paths::show;
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result};

pub struct Subject {
    given: PathBuf,
    /// The folder that has its files, for as long as this value lives.
    pub root: PathBuf,
    _scratch: Option<Scratch>,
}

impl Subject {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Ok(Self { given: path.into(), root: path.into(), _scratch: None });
        }
        if Image::open(path).is_ok() {
            return Err(Error::new(format!(
                "{} is one ELF file; verify the folder of its prefix, or use `stage resolve`",
                show(path)
            )));
        }
        let scratch = Scratch::temporary()?;
        let mut root = scratch.join("tree");
        if wheel::is_named_like_one(path) {
            wheel::unpack(path, &root)?;
        } else {
            archive::unpack_file(path, &root)?;
            root = archive::single_prefix(&root)?;
        }
        Ok(Self { given: path.into(), root, _scratch: Some(scratch) })
    }

    /// `options` for the profile that was asked for, or else for the one that fits.
    pub fn options(&self, options: Options, profile: Option<Profile>) -> Result<Options> {
        let is_wheel = self.given.is_file() && wheel::is_named_like_one(&self.given);
        let profile = profile.unwrap_or(if is_wheel { Profile::Wheel } else { Profile::Movable });
        let tag = match profile {
            Profile::Wheel => wheel::tag(&self.given, &self.root)?,
            _ => None,
        };
        Ok(Options { profile, tag, ..options })
    }

    /// A whole system is its own host, unless another is named.
    pub fn verify(&self, host: &Host, options: &Options) -> Result<Vec<Finding>> {
        let own = match options.profile == Profile::System && host.is_live() {
            true => Some(Host::container(&self.root)?).filter(|own| own.glibc.version.is_some()),
            false => None,
        };
        tracing::debug!(
            "profile {:?}; the tree is its own host: {}",
            options.profile,
            own.is_some()
        );
        verify(&self.root, own.as_ref().unwrap_or(host), options)
    }
}
