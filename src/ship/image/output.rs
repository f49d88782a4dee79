//! Where an image is written, and the command that runs it from there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::layout;
use super::oci::Image;
use super::reference::Reference;
use super::request::Request;
use crate::ship::archive_file::{Draft, place_outside};
use crate::ship::compress::Codec;
use crate::sys::scratch::Scratch;
use crate::sys::{Result, paths};

/// Groups go by number, read on the runner: its `render` is not the image's, nor this machine's.
const RUN: &str = "run --rm -it --device /dev/kfd --device /dev/dri \
                   $(stat -c '--group-add %g' /dev/kfd /dev/dri/renderD* | sort -u)";

pub enum Output {
    Layout(PathBuf),
    Archive(Draft),
    /// The image is only pushed.
    None,
}

impl Output {
    /// Checks the name, and makes a scratch folder on its file system, from which blobs are linked.
    pub fn open(name: Option<&Path>, tree: &Path) -> Result<(Self, Scratch)> {
        let Some(name) = name else { return Ok((Self::None, Scratch::temporary()?)) };
        let place = place_outside(tree, name)?;
        if Codec::of_archive(name).is_ok() {
            let draft = Draft::new(tree, name, None)?;
            return Ok((Self::Archive(draft), Scratch::new(paths::parent(&place))?));
        }
        layout::check_output(name)?;
        let scratch = Scratch::new(if place.is_dir() { &place } else { paths::parent(&place) })?;
        Ok((Self::Layout(place), scratch))
    }

    pub fn layout(&self) -> Option<&Path> {
        if let Self::Layout(folder) = self { Some(folder) } else { None }
    }

    pub fn write(self, image: &Image, name: &Reference, scratch: &Scratch) -> Result<()> {
        match self {
            Self::Layout(folder) => layout::write(image, name, &folder, scratch),
            Self::Archive(draft) => {
                draft.write(&layout::archive_items(image, name)?)?.publish().map(drop)
            }
            Self::None => Ok(()),
        }
    }

    /// Starts a container with the GPUs in it.
    pub fn run_line(&self, request: &Request) -> String {
        let name = paths::quote(request.name.to_string());
        match (self, request.output.as_ref().filter(|_| !request.pushes)) {
            (Self::Layout(_), Some(folder)) => {
                let mut image = OsString::from("oci:");
                image.extend([folder.as_os_str(), ":".as_ref(), request.name.version().as_ref()]);
                format!("podman {RUN} {}", paths::quote(image))
            }
            (_, Some(file)) => {
                format!("docker load -i {} && docker {RUN} {name}", paths::quote(file))
            }
            _ => format!("docker {RUN} {name}"),
        }
    }
}
