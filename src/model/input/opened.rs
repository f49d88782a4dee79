//! An input whose files are in a folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::form::{Form, split_tag};
use super::image::{self, System, Unpacked};
use super::unopened;
use crate::format::oci::layout;
use crate::format::{archive, wheel};
use crate::model::elf;
use crate::sys::paths::{quote, show};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, files};

pub struct Input {
    /// As the user named it.
    pub given: PathBuf,
    pub form: Form,
    /// The tree's folder, for as long as this value lives.
    pub root: PathBuf,
    /// The rest of an image that has a base.
    pub system: Option<System>,
    /// The parts that were passed over, for the command to name.
    pub unread: Vec<String>,
    /// The archives that it holds in place of a tree.
    pub unopened: Vec<PathBuf>,
    scratch: Option<Scratch>,
}

fn is_zip(path: &Path) -> bool {
    let mut head = [0; 4];
    files::open(path).is_ok_and(|(mut file, _)| file.read_exact(&mut head).is_ok())
        && head == *b"PK\x03\x04"
}

impl Input {
    pub fn open(given: &Path) -> Result<Self> {
        let (form, (path, tag)) = (Form::of(given), split_tag(given));
        if form == Form::File && elf::Image::open(path).is_ok() {
            return Err(Error::new(format!("{} is one ELF file", show(path)))
                .help("name the folder of its tree; `stage resolve` shows what one file loads"));
        }
        if form == Form::File && is_zip(path) {
            return Err(Error::new(format!("{} is a zip archive", show(path))).help(format!(
                "unpack it first: unzip {} -d tree; a tar archive keeps links and execute bits",
                quote(path)
            )));
        }
        let (given, root, unread, unopened) = (given.into(), path.into(), Vec::new(), Vec::new());
        let mut this = Self { given, form, root, system: None, unread, unopened, scratch: None };
        if form != Form::Folder {
            this.unpack(path, tag)?;
        }
        let archives = unopened::archives(&this.root);
        // A wheel of Python alone is a whole one, whatever data it brings.
        match form {
            Form::Wheel => this
                .unread
                .extend(archives.iter().map(|one| format!("what is packed in {}", show(one)))),
            _ => this.unopened = archives,
        }
        Ok(this)
    }

    fn unpack(&mut self, path: &Path, tag: Option<&str>) -> Result<()> {
        let scratch = self.scratch.insert(Scratch::temporary()?);
        let folder = files::real_path(&scratch.join("tree"))?;
        if self.form == Form::Wheel {
            wheel::unpack(path, &folder)?;
            self.root = folder;
            return Ok(());
        }
        // A file of no known form is tried too, to learn what is wrong with it.
        if !path.is_dir() {
            archive::unpack_file(path, &folder)?;
            self.root = archive::single_prefix(&folder)?;
            self.form = Form::Archive;
        }
        if layout::is_one(&self.root) {
            let unpacked = image::unpack(&self.root, tag, &scratch.join("image"));
            Unpacked { tree: self.root, system: self.system, unread: self.unread } =
                unpacked.map_err(files::naming(path))?;
            self.form = Form::Image;
        }
        Ok(())
    }

    /// Fails if it holds archives in place of a tree.
    pub fn require_tree(&self) -> Result<()> {
        unopened::refuse(&self.unopened).map_err(files::naming(&self.given))
    }

    /// For a command that a temporary copy cannot serve, because of `reason`.
    pub fn require_folder(given: &Path, reason: &str) -> Result<()> {
        let word = quote(given);
        let (what, help) = match Form::of(given) {
            Form::Folder => return unopened::require_opened(given).map_err(files::naming(given)),
            Form::Archive => {
                ("an archive", format!("unpack it first: mkdir tree && tar -xf {word} -C tree"))
            }
            Form::Wheel => ("a wheel", format!("unpack it first: unzip {word} -d tree")),
            Form::Image => (
                "an image",
                format!("unpack its tree first: stage pack {word} -o tree.tar, then tar -xf"),
            ),
            Form::File => ("a file", "name the folder of a tree".into()),
        };
        Err(Error::new(format!("{} is {what}, and {reason}", show(given))).help(help))
    }

    /// What to call a path of the temporary copy: its path in the image, or below the input's name.
    pub fn name_of(&self, disk: &Path) -> PathBuf {
        let (copy, name) = match &self.system {
            Some(system) => (&system.root, Path::new("/")),
            None => (&self.root, self.given.as_path()),
        };
        disk.strip_prefix(copy).map_or_else(|_| disk.into(), |inside| name.join(inside))
    }
}
