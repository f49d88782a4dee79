//! An image's file system, with its layers and whiteouts applied.
//!
//! It is put together in memory, where no link can lead out of it. The files that are wanted
//! then go to disk, and for that no root is needed.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use goblin::elf::header::ELFMAG;
use tar::EntryType;

use super::documents::Blob;
use crate::format::archive;
use crate::sys::follow::{self, Dead, follow};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// Starts the name of a whiteout, which hides the entry of that name in the layers below.
pub const WHITEOUT: &str = ".wh.";
/// Hides all that the layers below have in its folder.
const OPAQUE: &[u8] = b".wh..wh..opq";

/// Which files' bytes are kept.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Keep {
    /// Libraries, and the loader's settings.
    #[default]
    ForLoader,
    Everything,
}

#[derive(Clone)]
enum Content {
    Folder {
        mode: u32,
        owner: (u64, u64),
    },
    Link(PathBuf),
    /// Where its bytes have been kept, if they have.
    File(Option<PathBuf>),
}

impl Content {
    fn entry(&self) -> follow::Entry<()> {
        match self {
            Self::Folder { .. } => follow::Entry::Folder,
            Self::Link(target) => follow::Entry::Link(target.clone()),
            Self::File(_) => follow::Entry::Leaf(()),
        }
    }
}

const PLAIN_FOLDER: Content = Content::Folder { mode: 0o755, owner: (0, 0) };

struct Entry {
    content: Content,
    /// The last layer that wrote it, or anything below it.
    layer: usize,
}

#[derive(Default)]
pub struct RootFs {
    /// By absolute path. A folder is followed by all that is below it.
    entries: BTreeMap<PathBuf, Entry>,
    layer: usize,
    keep: Keep,
}

impl RootFs {
    /// Reads the layers, and keeps the files that matter in the folder `kept`.
    pub fn read(layers: &[Blob], keep: Keep, kept: &Path) -> Result<Self> {
        fs_err::create_dir_all(kept)?;
        let (mut this, mut count) = (Self { keep, ..Self::default() }, 0_u64);
        for Blob { descriptor, file } in layers {
            this.layer += 1;
            // `umoci insert` ends a layer right after its last file, and runtimes accept that.
            let padded = archive::decompress(files::open(file)?.0)?.chain(&[0; 1024][..]);
            archive::visit(padded, |name, entry| {
                count += 1;
                this.apply(name, entry, &kept.join(count.to_string()))
            })
            .map_err(|error| error.context(format_args!("the layer {}", descriptor.digest)))?;
        }
        Ok(this)
    }

    fn apply(
        &mut self,
        name: &Path,
        entry: &mut archive::Entry<'_, '_, '_>,
        keep_as: &Path,
    ) -> Result<()> {
        let inner = archive::confined(name.strip_prefix("/").unwrap_or(name))?;
        let path = match self.real(&inner) {
            // Where a file replaces a folder, umoci still writes whiteouts for what was in it.
            Err(_) if paths::name(&inner).starts_with(WHITEOUT) => None,
            real => real?,
        };
        let Some(path) = path else { return Ok(()) };
        let (folder, file_name) =
            (paths::parent(&path), path.file_name().unwrap_or_default().as_encoded_bytes());
        self.make_folder(folder);
        if let Some(hidden) = file_name.strip_prefix(WHITEOUT.as_bytes()) {
            let layer = self.layer;
            match hidden {
                _ if file_name == OPAQUE => self.remove(folder, layer),
                b"" | b"." | b".." => {}
                _ => self.remove(&folder.join(paths::from_bytes(hidden)), layer),
            }
            return Ok(());
        }

        let target = paths::from_bytes(&entry.link_name_bytes().unwrap_or_default()).to_owned();
        let header = entry.header();
        let content = match header.entry_type() {
            EntryType::Directory => Content::Folder {
                mode: header.mode().unwrap_or(0o755) & 0o7777,
                owner: (header.uid().unwrap_or(0), header.gid().unwrap_or(0)),
            },
            EntryType::Symlink => Content::Link(target),
            EntryType::Link => {
                let original = self.real(&target)?.and_then(|real| self.entries.get(&real));
                match original {
                    Some(original) => original.content.clone(),
                    None if self.keep == Keep::ForLoader => Content::File(None),
                    None => {
                        return Err(Error::new("it is a hard link to nothing").context(show(name)));
                    }
                }
            }
            EntryType::XGlobalHeader => return Ok(()),
            EntryType::Char | EntryType::Block | EntryType::Fifo => Content::File(None),
            _ => Content::File(save(self.keep, &path, entry, keep_as)?),
        };
        if !matches!(content, Content::Folder { .. }) {
            self.remove(&path, usize::MAX);
        }
        self.entries.insert(path, Entry { content, layer: self.layer });
        Ok(())
    }

    /// The absolute path that a name stands for, with the links above it followed. `None` for `/`.
    pub fn real(&self, name: &Path) -> Result<Option<PathBuf>> {
        let path = archive::confined(name.strip_prefix("/").unwrap_or(name))?;
        let Some(last) = path.file_name() else { return Ok(None) };
        // A layer need not list the folders above its files.
        let node_at = |path: &Path| {
            Some(
                self.entries.get(path).map_or(follow::Entry::Folder, |entry| entry.content.entry()),
            )
        };
        match follow(Path::new("/"), paths::parent(&path), node_at) {
            Ok((folder, None)) => Ok(Some(folder.join(last))),
            Err(Dead::Loop) => {
                Err(Error::new(format!("/{} is below a loop of links", show(&path))))
            }
            _ => Err(Error::new(format!("/{} is below a file", show(&path)))),
        }
    }

    fn make_folder(&mut self, folder: &Path) {
        for path in folder.ancestors() {
            match self.entries.get_mut(path) {
                Some(entry) if entry.layer == self.layer => break,
                Some(entry) => entry.layer = self.layer,
                None => {
                    _ = self
                        .entries
                        .insert(path.into(), Entry { content: PLAIN_FOLDER, layer: self.layer })
                }
            }
        }
    }

    fn at_and_below<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Entry)> {
        self.entries.range(top.to_owned()..).take_while(move |(path, _)| path.starts_with(top))
    }

    /// Removes `top` and its contents, as far as they come from layers before `layer`.
    fn remove(&mut self, top: &Path, layer: usize) {
        let older = self.at_and_below(top).filter(|(_, entry)| entry.layer < layer);
        let gone: Vec<PathBuf> = older.map(|(path, _)| path.clone()).collect();
        gone.iter().for_each(|path| _ = self.entries.remove(path));
    }

    pub fn has(&self, path: &Path) -> bool {
        self.entries.contains_key(path)
    }

    /// Whether `path` leads to an entry, with every link followed.
    pub fn reaches(&self, path: &Path) -> bool {
        follow(Path::new("/"), path, |path| {
            self.entries.get(path).map(|entry| entry.content.entry())
        })
        .is_ok()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.entries.keys().map(PathBuf::as_path)
    }

    /// Whether anything other than an empty folder is at `path`.
    pub fn is_taken(&self, path: &Path) -> bool {
        let is_folder = |entry: &Entry| matches!(entry.content, Content::Folder { .. });
        self.at_and_below(path).any(|(own, entry)| own != path || !is_folder(entry))
    }

    pub fn clear(&mut self, path: &Path) {
        self.remove(path, usize::MAX);
    }

    /// The mode of a folder, with its user and group.
    pub fn folder(&self, path: &Path) -> Option<(u32, (u64, u64))> {
        match self.entries.get(path)?.content {
            Content::Folder { mode, owner } => Some((mode, owner)),
            _ => None,
        }
    }

    /// Makes the kept files, the links and the folders that lead to them under `root`.
    pub fn write(&self, root: &Path) -> Result<()> {
        let mut made = root.to_owned();
        fs_err::create_dir_all(root)?;
        for (path, entry) in &self.entries {
            let disk = root.join(path.strip_prefix("/").unwrap_or(path));
            let is_folder = matches!(entry.content, Content::Folder { .. });
            let matters = match entry.content {
                // Enough to show an /opt/rocm-6.4.1/lib that holds no library.
                Content::Folder { .. } => self.keep == Keep::Everything || path.iter().count() <= 4,
                Content::File(None) => false,
                _ => true,
            };
            let folder = if is_folder { &disk } else { paths::parent(&disk) };
            if !matters {
                continue;
            } else if !made.starts_with(folder) {
                // Paths are already resolved, so writing never follows a link.
                fs_err::create_dir_all(folder)?;
                made = folder.into();
            }
            match &entry.content {
                Content::Link(target) if !target.as_os_str().is_empty() => {
                    fs_err::os::unix::fs::symlink(target, disk)?;
                }
                Content::File(Some(kept)) => fs_err::hard_link(kept, disk)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// Writes a file's bytes to `keep_as`, if they are to be kept.
fn save(
    keep: Keep,
    path: &Path,
    entry: &mut archive::Entry<'_, '_, '_>,
    keep_as: &Path,
) -> Result<Option<PathBuf>> {
    let mode = entry.header().mode().unwrap_or(0o644);
    let mut head = Vec::new();
    entry.by_ref().take(ELFMAG.len() as u64).read_to_end(&mut head)?;
    let is_program = paths::name(paths::parent(path)).ends_with("bin");
    let is_for_loader = paths::name(path).contains(".so") || (head == ELFMAG && !is_program);
    if keep == Keep::ForLoader && !is_for_loader {
        return Ok(None);
    }
    let mut output = BufWriter::with_capacity(128 << 10, fs_err::File::create(keep_as)?);
    io::copy(&mut head.chain(entry), &mut output)?;
    output.flush()?;
    files::set_mode(keep_as, mode & 0o755 | 0o600)?;
    Ok(Some(keep_as.into()))
}
