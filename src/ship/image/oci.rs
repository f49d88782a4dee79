//! What writing an image needs, beside the documents that reading one does.

pub use crate::format::oci::documents::*;
use crate::ship::Codec;

pub fn layer_type(codec: Codec) -> &'static str {
    match codec {
        Codec::None => "application/vnd.oci.image.layer.v1.tar",
        Codec::Gzip => "application/vnd.oci.image.layer.v1.tar+gzip",
        Codec::Zstd => "application/vnd.oci.image.layer.v1.tar+zstd",
    }
}

/// The compression of a layer, by OCI's name for its type or Docker's.
pub fn layer_codec(media_type: &str) -> Option<Codec> {
    match media_type {
        "application/vnd.docker.image.rootfs.diff.tar" => Some(Codec::None),
        "application/vnd.docker.image.rootfs.diff.tar.gzip" => Some(Codec::Gzip),
        _ => [Codec::None, Codec::Gzip, Codec::Zstd]
            .into_iter()
            .find(|codec| layer_type(*codec) == media_type),
    }
}

/// A whole image, ready to be written anywhere.
pub struct Image {
    pub manifest: Blob,
    pub config: Blob,
    /// The lowest first.
    pub layers: Vec<Blob>,
}

impl Image {
    /// Each blob once, and before any that names it.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let mut seen = foldhash::HashSet::default();
        let all = self.layers.iter().chain([&self.config, &self.manifest]);
        all.filter(move |blob| seen.insert(blob.descriptor.digest))
    }
}
