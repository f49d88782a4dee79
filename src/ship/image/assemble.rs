//! A base and a payload made into the blobs of one image.

use std::collections::BTreeMap;

use serde::Serialize;

use super::base::Base;
use super::layers::{self, Destination};
use super::oci::{self, Blob, Image, OciDigest};
use super::request::Request;
use crate::format::json;
use crate::model::manifest::Manifest;
use crate::ship::payload::Payload;
use crate::ship::sbom;
use crate::sys::Result;
use crate::sys::scratch::Scratch;

/// Starts the name of each label that describes the tree.
const OURS: &str = "rocm-stage.";
const BASE_DIGEST: &str = "org.opencontainers.image.base.digest";

#[derive(Serialize)]
pub struct LayerSummary {
    pub name: String,
    pub digest: OciDigest,
    pub size: u64,
}

pub fn assemble(
    base: Base,
    payload: &Payload,
    place: &Destination,
    request: &Request,
    scratch: &Scratch,
) -> Result<(Image, Vec<LayerSummary>)> {
    let Base { digest, mut config, layers: mut blobs } = base;
    let mut summaries = Vec::new();
    for layer in layers::split(payload, place, blobs.len())? {
        let file = scratch.join(format!("layer-{}", blobs.len()));
        let (blob, uncompressed) = layer.write(request.compression, file)?;
        config.add_layer(uncompressed, &layer.name);
        let oci::Descriptor { digest, size, .. } = blob.descriptor;
        summaries.push(LayerSummary { name: layer.name, digest, size });
        blobs.push(blob);
    }

    let annotations: BTreeMap<String, String> =
        digest.iter().map(|digest| (BASE_DIGEST.into(), digest.to_string())).collect();
    let labels = &mut config.settings.labels;
    labels.retain(|name, _| !name.starts_with(OURS));
    labels.extend(labels_of_tree(payload.manifest.as_ref(), &request.at));
    labels.extend(annotations.clone());
    labels.extend(request.labels.iter().cloned());

    let config = Blob::document(oci::CONFIG, &json::compact(&config), &scratch.join("config"))?;
    let manifest = json::compact(&oci::Manifest {
        schema_version: 2,
        media_type: oci::MANIFEST.into(),
        config: config.descriptor.clone(),
        layers: blobs.iter().map(|blob| blob.descriptor.clone()).collect(),
        annotations,
    });
    let manifest = Blob::document(oci::MANIFEST, &manifest, &scratch.join("manifest"))?;
    Ok((Image { manifest, config, layers: blobs }, summaries))
}

fn labels_of_tree(manifest: Option<&Manifest>, at: &str) -> Vec<(String, String)> {
    let mut labels = vec![(oci::PREFIX_LABEL.to_owned(), at.to_owned())];
    if let Some(manifest) = manifest {
        labels.push((format!("{OURS}sbom"), format!("{at}/{}", sbom::PATH)));
        labels.extend(manifest.components.iter().map(|own| {
            (format!("{OURS}component.{}", own.name), own.version.clone().unwrap_or_default())
        }));
    }
    labels
}
