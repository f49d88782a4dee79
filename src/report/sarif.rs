//! SARIF 2.1.0, for code scanning.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::finding::Finding;
use super::topic::Topic;
use crate::sys::paths;

/// `base` leads from the working folder to the prefix.
pub fn sarif(findings: &[Finding], topics: &[Topic], base: &Path) -> String {
    let rule = |topic: &Topic| {
        json!({
            "id": topic.id,
            "shortDescription": { "text": topic.finds },
            "fullDescription": { "text": topic.why },
            "help": { "text": topic.fix },
        })
    };
    let result = |finding: &Finding| {
        // Code scanning refuses a result with no region, so a whole file is its first line.
        let place = json!({
            "artifactLocation": { "uri": uri(&base.join(&finding.path)) },
            "region": { "startLine": finding.line.unwrap_or(1) },
        });
        json!({
            "ruleId": finding.rule,
            "level": finding.severity.name(),
            "message": { "text": finding.full_text() },
            "locations": [{ "physicalLocation": place }],
        })
    };
    let rules: Vec<Value> = topics.iter().map(rule).collect();
    let driver = json!({ "name": "stage", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    let results: Vec<Value> = findings.iter().map(result).collect();
    crate::format::json::pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "results": results }],
    }))
}

fn uri(path: &Path) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(paths::bytes(path), RESERVED))
}
