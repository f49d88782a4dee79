//! A CycloneDX bill of materials, made from a manifest. It has no serial number and no time.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Value, json};

use crate::format::digest::Digest;
use crate::format::json;
pub use crate::format::listing::SBOM as PATH;
use crate::format::listing::{Content, Origin, OriginKind};
use crate::model::manifest::{Component, Manifest};
use crate::sys::paths;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(rename = "bom-ref")]
    reference: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    hashes: [Value; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    licenses: Option<[Value; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    purl: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    properties: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    components: Vec<Part>,
}

pub fn text(manifest: &Manifest) -> String {
    let parts: Vec<Part> = manifest.components.iter().map(|own| component(own, manifest)).collect();
    let references: Vec<&str> = parts.iter().map(|part| part.reference.as_str()).collect();
    let tool =
        json!({ "type": "application", "name": "stage", "version": env!("CARGO_PKG_VERSION") });
    json::pretty(&json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "tools": { "components": [tool] },
            "component": { "type": "platform", "bom-ref": "prefix", "name": "staged-prefix" },
        },
        "components": parts,
        "dependencies": [{ "ref": "prefix", "dependsOn": references }],
    }))
}

fn component(component: &Component, manifest: &Manifest) -> Part {
    // What `sha256sum` prints for its files, so that anyone can work the hash out again.
    let mut listing = Vec::new();
    for entry in manifest.files.iter().filter(|entry| entry.component == component.name) {
        if let Content::File { sha256, .. } = &entry.content {
            listing.extend(format!("{sha256}  ").bytes());
            listing.extend(paths::bytes(&entry.path).iter().chain(b"\n"));
        }
    }
    let reference = format!("component/{}", component.name);
    let origins = component.origins.iter().enumerate();
    Part {
        kind: "library",
        name: component.name.clone(),
        version: component.version.clone(),
        hashes: hashes(Digest::of(listing)),
        licenses: component.license.as_deref().map(licenses),
        components: origins
            .map(|(index, own)| origin(own, format!("{reference}/{index}")))
            .collect(),
        reference,
        ..Part::default()
    }
}

fn origin(origin: &Origin, reference: String) -> Part {
    let property =
        |name: &str, value: &str| json!({ "name": format!("stage:{name}"), "value": value });
    let package = package(origin);
    let commit = origin.commit.iter().map(|commit| property("commit", commit));
    Part {
        kind: "library",
        reference,
        name: package.as_ref().map_or(origin.name.as_str(), |(name, _)| name).into(),
        version: origin.version.clone().or_else(|| origin.commit.clone()),
        hashes: hashes(origin.sha256),
        licenses: origin.license.as_deref().map(licenses),
        purl: package.map(|(_, purl)| purl),
        properties: [property("origin", &origin.name)].into_iter().chain(commit).collect(),
        components: Vec::new(),
    }
}

/// A package's name, and the package URL by which scanners look up its vulnerabilities.
fn package(origin: &Origin) -> Option<(&str, String)> {
    let mut places = origin.name.rsplit('/');
    let file = places.next()?;
    match origin.kind {
        OriginKind::Conda => {
            let stem = file.strip_suffix(".conda").or_else(|| file.strip_suffix(".tar.bz2"))?;
            let mut fields = stem.rsplitn(3, '-');
            let (build, version, name) = (fields.next()?, fields.next()?, fields.next()?);
            let mut purl =
                format!("pkg:conda/{}@{}?build={}", encode(name), encode(version), encode(build));
            if let (Some(subdir), Some(channel)) = (places.next(), places.next()) {
                _ = write!(purl, "&channel={}&subdir={}", encode(channel), encode(subdir));
            }
            Some((name, purl))
        }
        OriginKind::Deb => {
            let (name, rest) = file.strip_suffix(".deb")?.split_once('_')?;
            let (version, arch) = rest.split_once('_')?;
            // The file's name lacks the epoch.
            let version = encode(origin.version.as_deref().unwrap_or(version));
            Some((name, format!("pkg:deb/debian/{}@{version}?arch={}", encode(name), encode(arch))))
        }
        _ => None,
    }
}

fn encode(text: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b".-_~:".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}

fn hashes(digest: Digest) -> [Value; 1] {
    [json!({ "alg": "SHA-256", "content": digest })]
}

/// Packages state licences in SPDX's syntax or in words, and CycloneDX has a field for each.
fn licenses(text: &str) -> [Value; 1] {
    let spaced = text.replace(['(', ')'], " ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let fits = |(index, word): (usize, &&str)| match index % 2 {
        0 => word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-+".contains(&byte)),
        _ => matches!(*word, "AND" | "OR" | "WITH"),
    };
    match words.len() % 2 == 1 && words.iter().enumerate().all(fits) {
        true => [json!({ "expression": text })],
        false => [json!({ "license": { "name": text } })],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debian_package_keeps_its_epoch_and_other_origins_have_no_purl() {
        let origin = |kind| Origin {
            kind,
            name: "pool/main/l/llvm-toolchain-15/libllvm15_15.0.6-4+b1_amd64.deb".into(),
            sha256: Digest::of(""),
            commit: None,
            version: Some("1:15.0.6-4+b1".into()),
            license: None,
            depends: Vec::new(),
        };
        let purl = "pkg:deb/debian/libllvm15@1:15.0.6-4%2Bb1?arch=amd64";
        assert_eq!(package(&origin(OriginKind::Deb)), Some(("libllvm15", purl.into())));
        assert_eq!(package(&origin(OriginKind::Archive)), None);
    }
}
