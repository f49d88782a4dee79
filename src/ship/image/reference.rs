//! The names of images: `registry.example.com/team/rocm:1`, or with `@sha256:...`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::oci::OciDigest;
use crate::sys::paths::show;

pub const DEFAULT_TAG: &str = "latest";
/// Docker Hub has one name in references, one for its API, and one in saved logins.
const HUB: &str = "docker.io";
const HUB_API: &str = "registry-1.docker.io";
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// A host as references spell it.
pub fn canonical_host(host: &str) -> String {
    match host.to_lowercase().as_str() {
        "index.docker.io" | HUB_API => HUB.into(),
        other => other.into(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// With its port, if it has one.
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<OciDigest>,
}

impl Reference {
    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.repository)
    }

    /// What to ask a registry for.
    pub fn version(&self) -> String {
        let tag = || self.tag.as_deref().unwrap_or(DEFAULT_TAG).to_owned();
        self.digest.map_or_else(tag, |digest| digest.to_string())
    }

    pub fn is_on_docker_hub(&self) -> bool {
        self.host == HUB
    }

    pub fn api_host(&self) -> &str {
        if self.is_on_docker_hub() { HUB_API } else { &self.host }
    }

    /// The name under which `docker login` saves the credentials.
    pub fn login_address(&self) -> &str {
        if self.is_on_docker_hub() { HUB_LOGIN } else { &self.host }
    }

    pub fn is_loopback(&self) -> bool {
        let name = split_port(&self.host).0.trim_matches(['[', ']']);
        name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

fn split_port(host: &str) -> (&str, Option<&str>) {
    match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        Some((name, port)) => (name, Some(port)),
        None => (host, None),
    }
}

pub fn parse_tag(text: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if (1..=128).contains(&text.len())
        && text.bytes().all(is_allowed)
        && !text.starts_with(['.', '-'])
    {
        return Ok(text.into());
    }
    Err(format!(
        "`{}` is not a tag, which has up to 128 letters, digits, `_`, `.` and `-`",
        show(text)
    ))
}

pub fn is_host(text: &str) -> bool {
    let (name, port) = split_port(text);
    let is_name = match name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => name.split('.').all(|label| {
            !label.is_empty() && label.bytes().all(|own| own.is_ascii_alphanumeric() || own == b'-')
        }),
    };
    let is_qualified = text.contains(['.', ':']) || text == "localhost";
    is_name && is_qualified && port.is_none_or(|port| port.parse::<u16>().is_ok())
}

fn is_repository(text: &str) -> bool {
    let is_plain = |own: char| own.is_ascii_lowercase() || own.is_ascii_digit();
    text.split('/').all(|part| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|own| is_plain(own) || "._-".contains(own))
    })
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let text = written.trim().trim_start_matches("docker://");
        // A short name needs a tag or a digest. Without one it is more likely a mistyped path.
        let is_short = |first: &str| written.contains(':') && !first.contains(['.', ':', '@']);
        let (host, rest) = match text.split_once('/') {
            Some((host, rest)) if is_host(host) => (canonical_host(host), rest),
            Some((first, _)) if is_short(first) && !first.is_empty() => (HUB.into(), text),
            None if is_short("") => (HUB.into(), text),
            _ => {
                return Err(
                    "a reference starts with its registry, as in registry.example.com/team/rocm:1"
                        .into(),
                );
            }
        };
        let (rest, digest) = match rest.split_once('@') {
            Some((rest, digest)) => (rest, Some(OciDigest(digest.parse()?))),
            None => (rest, None),
        };
        let (repository, tag) = match rest.split_once(':') {
            Some((repository, tag)) => (repository, Some(parse_tag(tag)?)),
            None => (rest, None),
        };
        if !is_repository(repository) {
            return Err(format!(
                "`{}` is not a repository, which has small letters and digits, joined by `/`, `.`, `_` or `-`",
                show(repository)
            ));
        }
        let official = if host == HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self { repository: format!("{official}{repository}"), host, tag, digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.digest.is_some() { '@' } else { ':' };
        write!(f, "{}{separator}{}", self.name(), self.version())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_taken_for_a_tag() {
        for (written, whole, is_loopback) in [
            ("localhost:5000/a/b", "localhost:5000/a/b:latest", true),
            ("docker://[::1]:5000/a:v1.2", "[::1]:5000/a:v1.2", true),
            ("Registry.Example.com/a_b:V", "registry.example.com/a_b:V", false),
            ("localhost.example.com/a", "localhost.example.com/a:latest", false),
        ] {
            let reference: Reference = written.parse().unwrap();
            assert_eq!(
                (reference.to_string().as_str(), reference.is_loopback()),
                (whole, is_loopback)
            );
        }
    }

    #[test]
    fn docker_hubs_short_names_are_spelled_out() {
        for (written, whole) in [
            ("debian:12", "docker.io/library/debian:12"),
            ("docker://debian", "docker.io/library/debian:latest"),
            ("rocm/dev-ubuntu-24.04:6.4", "docker.io/rocm/dev-ubuntu-24.04:6.4"),
            ("docker.io/debian", "docker.io/library/debian:latest"),
            ("index.docker.io/rocm/a:1", "docker.io/rocm/a:1"),
        ] {
            let reference: Reference = written.parse().unwrap();
            assert_eq!((reference.to_string().as_str(), reference.api_host()), (whole, HUB_API));
        }
    }

    #[test]
    fn what_would_change_the_address_of_a_request_is_refused() {
        for written in [
            "debian", "./base:1", "/base:1", "team/a", "../a", "a.b/../c", "a.b/c?d", "u@a.b/c",
            "a.b/c:", "a.b/c@1", "a.b:x/c",
        ] {
            assert!(written.parse::<Reference>().is_err(), "{written}");
        }
    }
}
