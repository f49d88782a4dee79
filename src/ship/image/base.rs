//! The image to build on, from a layout, a root file system or a registry. Every blob is checked against its digest.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use super::config::Config;
use super::layers::LAYER_LIMIT;
use super::oci::{self, Blob, Descriptor, Index, Manifest, OciDigest};
use super::reference::{DEFAULT_TAG, Reference};
use super::registry::Registry;
use super::root_base;
use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::oci::layout;
use crate::format::prose::some_of;
use crate::ship::Compression;
use crate::sys::paths::{self, show};
use crate::sys::progress::{Event, Progress};
use crate::sys::{Error, Result, files};

/// An index may name another, as one in a layout names that of an image for several processors.
const INDEX_DEPTH: usize = 4;

#[derive(Clone, Debug)]
pub enum Source {
    /// A layout or a root file system, as a folder or a tar archive.
    Local {
        path: PathBuf,
        tag: Option<String>,
    },
    Registry(Reference),
}

impl Source {
    /// `PATH[:TAG]` if that path exists, or else a reference. `oci:` or `docker://` says which.
    pub fn parse(written: &OsStr) -> Result<Self, String> {
        let bytes = written.as_encoded_bytes();
        let layout = bytes.strip_prefix(b"oci:").or_else(|| bytes.strip_prefix(b"oci-archive:"));
        let rest = layout.unwrap_or(bytes);
        let is_a_path = |end: &usize| {
            !bytes.starts_with(b"docker://") && paths::from_bytes(&rest[..*end]).exists()
        };
        let mut ends = memchr::memchr_iter(b':', rest).chain([rest.len()]);
        if let Some(end) = ends.rfind(is_a_path) {
            let tag = rest.get(end + 1..).map(|tag| String::from_utf8_lossy(tag).into_owned());
            return Ok(Self::Local { path: paths::from_bytes(&rest[..end]).into(), tag });
        }
        if layout.is_some() {
            return Err(format!("the base {}: there is no such folder or file", show(written)));
        }
        written.to_string_lossy().parse().map(Self::Registry).map_err(|cause| {
            format!("the base {} is no folder or file, and {cause}", show(written))
        })
    }

    pub fn reference(&self) -> Option<&Reference> {
        if let Self::Registry(reference) = self { Some(reference) } else { None }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { path, tag: Some(tag) } => write!(f, "{}:{}", show(path), show(tag)),
            Self::Local { path, tag: None } => f.write_str(&show(path)),
            Self::Registry(reference) => reference.fmt(f),
        }
    }
}

#[derive(Default)]
pub struct Base {
    /// `None` for the empty image, and for a root file system.
    pub digest: Option<OciDigest>,
    pub config: Config,
    pub layers: Vec<Blob>,
}

pub struct BaseFetcher<'a> {
    pub downloads: &'a Path,
    /// A layout that may hold some of the blobs from an earlier run.
    pub earlier: Option<&'a Path>,
    pub plain_http: bool,
    /// For the layer that a root file system becomes.
    pub compression: Compression,
    pub progress: Progress<'a>,
}

impl BaseFetcher<'_> {
    pub fn base(&self, source: &Source) -> Result<Base> {
        match source {
            Source::Local { path, tag } if root_base::is_root(path)? => {
                if tag.is_some() {
                    return Err(Error::new("it is a root file system, which has no tags"));
                }
                fs_err::create_dir_all(self.downloads)?;
                if self.downloads.canonicalize()?.starts_with(path.canonicalize()?) {
                    return Err(Error::new("the output must be outside the base"));
                }
                let (layer, uncompressed) =
                    root_base::layer(path, self.compression, self.downloads.join("root"))?;
                Ok(Base {
                    digest: None,
                    config: Config::of_layer(uncompressed),
                    layers: vec![layer],
                })
            }
            Source::Local { path, tag } => {
                let folder = match path.is_dir() {
                    true => path,
                    false => archive::unpack_file(path, self.downloads).map(|()| self.downloads)?,
                };
                let read = |own: &Descriptor| layout::blob(folder, own);
                let document = |own: &Descriptor| layout::document(folder, own);
                let tagged = choose_tag(layout::read_index(folder)?, tag.as_deref())?;
                assemble(document(&tagged)?, document, read)
            }
            Source::Registry(reference) => {
                let registry = Registry::connect(reference, self.plain_http)?;
                let document = |wanted: &Descriptor| {
                    let bytes = registry.manifest(&wanted.digest.to_string())?;
                    wanted.check(Digest::of(&bytes), bytes.len() as u64).map(|()| bytes)
                };
                let top = registry.manifest(&reference.version())?;
                if reference.digest.is_some_and(|wanted| wanted.0 != Digest::of(&top)) {
                    return Err(Error::new("the registry sent a manifest with another digest"));
                }
                assemble(top, document, |wanted| self.download(&registry, wanted))
            }
        }
    }

    fn download(&self, registry: &Registry, wanted: &Descriptor) -> Result<Blob> {
        let earlier =
            self.earlier.map(|layout| Blob::checked(wanted, layout.join(wanted.digest.path())));
        if let Some(Ok(blob)) = earlier {
            return Ok(blob);
        }
        let size = indicatif::HumanBytes(wanted.size);
        (self.progress)(Event::Note(&format!("pulling {} ({size})", wanted.digest.0.short())));
        let file = self.downloads.join(wanted.digest.0.to_string());
        fs_err::create_dir_all(self.downloads)?;
        registry.download(wanted, &file).map(|()| Blob { descriptor: wanted.clone(), file })
    }
}

fn choose_tag(index: Index, tag: Option<&str>) -> Result<Descriptor> {
    let all = index.manifests.unwrap_or_default();
    let has_one_tag = all.iter().all(|own| own.tag() == all[0].tag());
    let is_wanted = |own: &&Descriptor| match tag {
        Some(tag) => own.tag() == Some(tag),
        None => has_one_tag || own.tag() == Some(DEFAULT_TAG),
    };
    let tagged: Vec<_> = all.iter().filter(is_wanted).cloned().collect();
    if tagged.is_empty() {
        let known = some_of(all.iter().filter_map(Descriptor::tag).map(show), 10);
        let tag = show(tag.unwrap_or(DEFAULT_TAG));
        return Err(Error::new(format!("it has no image tagged `{tag}`; its tags are: {known}")));
    }
    choose_platform(tagged)
}

fn choose_platform(choices: Vec<Descriptor>) -> Result<Descriptor> {
    let none = || Error::new(format!("it has no image for linux/{}", oci::ARCHITECTURE));
    choices.into_iter().find(Descriptor::suits_this_machine).ok_or_else(none)
}

/// Follows indexes from `top` down to a manifest, and fetches what that names.
fn assemble(
    mut top: Vec<u8>,
    document: impl Fn(&Descriptor) -> Result<Vec<u8>>,
    blob: impl Fn(&Descriptor) -> Result<Blob>,
) -> Result<Base> {
    for _ in 0..INDEX_DEPTH {
        let Some(choices) = oci::parse::<Index>("its manifest", &top)?.manifests else { break };
        top = document(&choose_platform(choices)?)?;
    }
    let manifest: Manifest = oci::parse("its manifest", &top)?;
    if manifest.layers.len() > LAYER_LIMIT {
        return Err(Error::new(format!("it exceeds the limit of {LAYER_LIMIT} layers")));
    }
    manifest.config.check_document_size()?;
    let config = files::read(&blob(&manifest.config)?.file, oci::DOCUMENT_LIMIT)?;
    let config: Config = oci::parse("its configuration", &config)?;
    config.check(manifest.layers.len())?;

    let layer = |layer: &Descriptor| {
        let codec = oci::layer_codec(&layer.media_type).ok_or_else(|| {
            Error::new(format!("it has a layer of the unknown type {}", show(&layer.media_type)))
        })?;
        blob(&Descriptor { media_type: oci::layer_type(codec).into(), ..layer.clone() })
    };
    let layers = manifest.layers.iter().map(layer).collect::<Result<_>>()?;
    Ok(Base { digest: Some(OciDigest(Digest::of(&top))), config, layers })
}
