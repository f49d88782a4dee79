//! A CycloneDX bill of materials, made from a manifest. It has no serial number and no time.

use std::fmt::{Display, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};
use spdx::{Expression, ParseMode};

use crate::format::digest::Digest;
use crate::format::json;
pub use crate::format::listing::SBOM as PATH;
use crate::format::listing::{Content, Origin, OriginKind};
use crate::model::manifest::{Component, Manifest};
use crate::sys::{http, paths};

/// What a package URL must encode.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct BomComponent {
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
    components: Vec<BomComponent>,
}

pub fn text(manifest: &Manifest) -> String {
    let parts: Vec<BomComponent> =
        manifest.components.iter().map(|own| component(own, manifest)).collect();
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

fn component(component: &Component, manifest: &Manifest) -> BomComponent {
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
    let patches =
        component.patches.iter().map(|one| ("patch", format!("{}  {}", one.sha256, one.name)));
    let defines = component
        .defines
        .iter()
        .flatten()
        .map(|(name, value)| ("define", format!("{name}={value}")));
    let incremental = component.incremental.then(|| ("incremental", "true".into()));
    let stated = patches.chain(defines).chain(incremental);
    BomComponent {
        properties: stated.map(|(name, value)| property(name, &value)).collect(),
        kind: "library",
        name: component.name.clone(),
        version: component.version.clone(),
        hashes: hashes(Digest::of(listing)),
        licenses: component.license.as_deref().map(licenses),
        components: origins
            .map(|(index, own)| origin(own, format!("{reference}/{index}")))
            .collect(),
        reference,
        ..BomComponent::default()
    }
}

fn property(name: &str, value: &str) -> Value {
    json!({ "name": format!("stage:{name}"), "value": value })
}

fn origin(origin: &Origin, reference: String) -> BomComponent {
    let package = package(origin);
    // A manifest of an earlier release may have a conda token in it.
    let name = http::redact(&origin.name);
    let commit = origin.commit.iter().map(|commit| property("commit", commit));
    let dirty = origin.dirty.then(|| property("dirty", "true"));
    BomComponent {
        kind: "library",
        reference,
        name: package.as_ref().map_or(name.as_str(), |(name, _)| name).into(),
        version: origin.version.clone().or_else(|| origin.commit.clone()),
        hashes: hashes(origin.sha256),
        licenses: origin.license.as_deref().map(licenses),
        purl: package.map(|(_, purl)| purl),
        properties: [property("origin", &name)].into_iter().chain(commit).chain(dirty).collect(),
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
            let (from, arch) = (encode(origin.distribution.as_deref()?), encode(arch));
            Some((name, format!("pkg:deb/{from}/{}@{version}?arch={arch}", encode(name))))
        }
        OriginKind::Archive => {
            let (name, _) = file.strip_suffix(".whl")?.split_once('-')?;
            let normal = name.to_ascii_lowercase().replace('_', "-");
            Some((
                name,
                format!("pkg:pypi/{}@{}", encode(&normal), encode(origin.version.as_ref()?)),
            ))
        }
        _ => None,
    }
}

fn encode(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

fn hashes(digest: Digest) -> [Value; 1] {
    [json!({ "alg": "SHA-256", "content": digest })]
}

/// Packages state licences in SPDX's syntax or in words, and CycloneDX has a field for each.
fn licenses(text: &str) -> [Value; 1] {
    match is_spdx_expression(text) {
        true => [json!({ "expression": text })],
        false => [json!({ "license": { "name": text } })],
    }
}

fn is_spdx_expression(text: &str) -> bool {
    // Packages still write `GPL-2.0+`.
    let mode =
        ParseMode { allow_deprecated: true, allow_postfix_plus_on_gpl: true, ..ParseMode::STRICT };
    // CycloneDX 1.5 follows SPDX 2, whose operators are in capitals, and has no word for "unknown".
    let mut words = text.split(|c: char| c.is_whitespace() || "()".contains(c));
    Expression::parse_mode(text, mode).is_ok()
        && !words.any(|word| matches!(word, "and" | "or" | "with" | "NOASSERTION"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deb_has_a_purl_with_its_epoch_if_its_distribution_is_known() {
        let file = "pool/main/l/llvm-toolchain-15/libllvm15_15.0.6-4+b1_amd64.deb";
        let origin = |distribution: Option<&str>| Origin {
            version: Some("1:15.0.6-4+b1".into()),
            distribution: distribution.map(Into::into),
            ..Origin::new(OriginKind::Deb, file.into(), Digest::of(""))
        };
        let purl = "pkg:deb/ubuntu/libllvm15@1:15.0.6-4%2Bb1?arch=amd64";
        assert_eq!(package(&origin(Some("ubuntu"))), Some(("libllvm15", purl.into())));
        assert_eq!(package(&origin(None)), None);
    }

    #[test]
    fn only_real_identifiers_make_an_expression() {
        for text in ["MIT", "(NCSA OR GPL-2.0+) AND Apache-2.0 WITH LLVM-exception"] {
            assert!(is_spdx_expression(text), "{text}");
        }
        for text in [
            "BSD",
            "",
            "MIT AND",
            "(MIT",
            "MIT)",
            "MIT WITH Zlib",
            "MIT-only",
            "MIT or ISC",
            "NOASSERTION",
        ] {
            assert!(!is_spdx_expression(text), "{text}");
        }
    }
}
