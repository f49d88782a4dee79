//! The JSON documents of an OCI image. Maps are ordered, so the same image gives the same bytes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::format::digest::Digest;
use crate::sys::{Error, Result, files};

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
/// The annotation that holds a tag in a layout.
pub const TAG: &str = "org.opencontainers.image.ref.name";
/// The label that holds the folder of an image's tree.
pub const PREFIX_LABEL: &str = "rocm-stage.prefix";
pub const DOCUMENT_LIMIT: u64 = 16 * files::MEGABYTE;
/// This machine's processor, as images name it.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// A hash as images write it, with `sha256:` in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct OciDigest(pub Digest);

impl fmt::Display for OciDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

impl Serialize for OciDigest {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl OciDigest {
    /// Its place in a layout.
    pub fn path(self) -> PathBuf {
        format!("blobs/sha256/{}", self.0).into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: OciDigest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Fields that stage only passes on, `platform` among them.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Descriptor {
    pub fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        let (annotations, rest) = Default::default();
        Self { media_type: media_type.into(), digest: OciDigest(digest), size, annotations, rest }
    }

    pub fn annotated(mut self, name: &str, value: &str) -> Self {
        self.annotations.insert(name.into(), value.into());
        self
    }

    pub fn tag(&self) -> Option<&str> {
        self.annotations.get(TAG).map(String::as_str)
    }

    /// `linux/amd64`, if it states a platform.
    pub fn platform(&self) -> Option<String> {
        let platform = self.rest.get("platform")?;
        Some(["os", "architecture"].map(|key| platform[key].as_str().unwrap_or("")).join("/"))
    }

    pub fn suits_this_machine(&self) -> bool {
        self.platform().is_none_or(|own| own == format!("linux/{ARCHITECTURE}"))
    }

    /// Fails unless the bytes that have been read are the ones described.
    pub fn check(&self, digest: Digest, size: u64) -> Result<()> {
        self.check_size(size)?;
        self.require(digest == self.digest.0, format_args!("is damaged: its hash is {digest}"))
    }

    pub fn check_size(&self, size: u64) -> Result<()> {
        let stated = self.size;
        self.require(size == stated, format_args!("is damaged: it has {size} bytes, not {stated}"))
    }

    pub fn check_document_size(&self) -> Result<()> {
        self.require(self.size <= DOCUMENT_LIMIT, format_args!("exceeds the limit of 16 MiB"))
    }

    fn require(&self, holds: bool, otherwise: fmt::Arguments<'_>) -> Result<()> {
        let failure = || Error::new(format!("the blob {} {otherwise}", self.digest));
        holds.then_some(()).ok_or_else(failure)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub schema_version: u32,
    #[serde(default)]
    pub media_type: String,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub schema_version: u32,
    /// umoci writes `null` for none.
    pub manifests: Option<Vec<Descriptor>>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Index {
    pub fn of(manifests: Vec<Descriptor>) -> Self {
        let rest = Map::from_iter([("mediaType".into(), INDEX.into())]);
        Self { schema_version: 2, manifests: Some(manifests), rest }
    }
}

pub fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::of(error).context(format_args!("{what} cannot be read")))
}

/// A blob, and the file that holds it.
#[derive(Clone)]
pub struct Blob {
    pub descriptor: Descriptor,
    pub file: PathBuf,
}

impl Blob {
    /// Fails unless `file` holds what is described.
    pub fn checked(descriptor: &Descriptor, file: PathBuf) -> Result<Self> {
        // The size comes first, since it is known at once.
        descriptor.check_size(files::open(&file)?.1.len())?;
        descriptor.check(Digest::of_file(&file)?, descriptor.size)?;
        Ok(Self { descriptor: descriptor.clone(), file })
    }

    pub fn document(media_type: &str, text: &str, file: &Path) -> Result<Self> {
        files::replace(file, text.as_bytes(), 0o644)?;
        let descriptor = Descriptor::new(media_type, Digest::of(text), text.len() as u64);
        Ok(Self { descriptor, file: file.into() })
    }
}
