//! How an input is judged: by which profile, and with which host.

use std::path::{Path, PathBuf};

use super::manylinux::Manylinux;
use super::options::{Options, Profile};
use super::verdict::verify;
use crate::format::wheel;
use crate::model::host::Host;
use crate::model::input::{Form, Input};
use crate::report::{Finding, RuleId, Severity};
use crate::sys::paths::show;
use crate::sys::{Error, Result, files};

/// `options` for the profile that was asked for, or else for the one that fits.
pub fn options(input: &Input, options: Options, profile: Option<Profile>) -> Result<Options> {
    let profile = profile.unwrap_or(match input.form {
        Form::Wheel => Profile::Wheel,
        _ if input.system.is_some() => Profile::System,
        _ => Profile::Movable,
    });
    let tag = match profile {
        Profile::Wheel => tag(&input.given, &input.root)?,
        _ => None,
    };
    Ok(Options { profile, tag, ..options })
}

/// An image is its own host. So is any other whole system, unless another is named.
pub fn judge(input: &Input, host: &Host, options: &Options) -> Result<Vec<Finding>> {
    let own = match &input.system {
        Some(system) => Some(system.host()?),
        None if options.profile == Profile::System && host.is_live() => {
            Some(Host::container(&input.root)?).filter(|own| own.glibc.version.is_some())
        }
        None => None,
    };
    tracing::debug!("profile {:?}; the tree is its own host: {}", options.profile, own.is_some());
    let mut findings = verify(&input.root, own.as_ref().unwrap_or(host), options)?;
    add_unread(input, options, &mut findings);
    Ok(findings)
}

/// Adds the parts of the input that its tree does not show.
pub(super) fn add_unread(input: &Input, options: &Options, findings: &mut Vec<Finding>) {
    if options.runs(RuleId::NothingChecked) {
        let finding = |severity, text| Finding::new(RuleId::NothingChecked, severity, "", text);
        findings.extend(input.require_tree().err().map(|error| {
            finding(Severity::Error, error.message()).help(error.advice().unwrap_or_default())
        }));
        let unread = input.unread.iter();
        findings
            .extend(unread.map(|what| finding(Severity::Warning, format!("not checked: {what}"))));
        findings.sort_by_key(|finding| finding.severity);
    }
}

/// The oldest manylinux tag that the wheel's file name or its `WHEEL` file claims.
fn tag(given: &Path, root: &Path) -> Result<Option<Manylinux>> {
    let mut tags: Vec<String> = Vec::new();
    if wheel::is_named_like_one(given) {
        tags.push(show(given.file_stem().unwrap_or_default()));
    }
    let is_metadata = |path: &PathBuf| path.extension().is_some_and(|end| end == "dist-info");
    for folder in files::list(root)?.into_iter().filter(is_metadata) {
        let text = files::optional(files::read_text(&folder.join("WHEEL"), files::MEGABYTE))?;
        let lines = text.iter().flat_map(|text| text.lines());
        tags.extend(lines.filter_map(|line| Some(line.strip_prefix("Tag:")?.trim().into())));
    }
    let platforms = || tags.iter().flat_map(|tag| tag.rsplit('-').next().unwrap_or("").split('.'));
    let oldest = platforms().filter_map(Manylinux::parse).min();
    if oldest.is_none() && platforms().any(|platform| platform.starts_with("musllinux")) {
        return Err(Error::new("it is a wheel for musl, and stage knows only glibc's loader")
            .context(show(given)));
    }
    tracing::debug!("the wheel's tags are {tags:?}");
    Ok(oldest)
}
