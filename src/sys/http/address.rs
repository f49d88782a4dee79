//! Addresses without their secrets, and local files as addresses.

use std::path::PathBuf;

use url::Url;

use crate::sys::{Error, Result, paths};

/// Parses an address. The error does not hold its secrets.
pub fn parse(address: &str) -> Result<Url> {
    Url::parse(address)
        .map_err(|cause| Error::of(cause).context(format!("{} is no address", redact(address))))
}

/// `text` is an address, or ends in one. This drops its user, password and query.
pub fn without_credentials(text: &str) -> String {
    let Some((before, rest)) = text.split_once("://") else { return text.into() };
    // An address with nothing to hide keeps its spelling, which lock files are keyed by.
    if !rest.contains(['@', '?', '#']) {
        return text.into();
    }
    let lead = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '+');
    let Ok(mut url) = Url::parse(&text[lead.len()..]) else {
        return format!("{before}://(malformed)");
    };
    _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    format!("{lead}{url}")
}

/// An address fit for a log or a manifest: no user, password, query or conda token.
pub fn redact(text: &str) -> String {
    let public = without_credentials(text);
    match public.split_once("://") {
        Some((scheme, rest)) if !scheme.ends_with("file") => {
            format!("{scheme}://{}", without_conda_token(rest))
        }
        _ => public,
    }
}

/// A private conda channel is `t/TOKEN/CHANNEL`.
pub fn without_conda_token(path: &str) -> String {
    let mut parts: Vec<&str> = path.split('/').collect();
    if let Some(at) = parts.windows(3).position(|three| three[0] == "t") {
        parts.drain(at..at + 2);
    }
    parts.join("/")
}

/// The file of a `file://` address. People write such paths both encoded and as they are.
pub fn local_path(address: &str) -> Option<PathBuf> {
    let written = address.strip_prefix("file://")?;
    let written = written.strip_prefix("localhost").unwrap_or(written);
    let decoded: Vec<u8> = percent_encoding::percent_decode_str(written).collect();
    let decoded = paths::from_bytes(&decoded);
    Some(if std::fs::exists(written).unwrap_or(false) { written.into() } else { decoded.into() })
}

/// The address of `name` at a mirror, which is an address or a folder.
pub fn below(mirror: &str, name: &str) -> String {
    let scheme = if mirror.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}/{name}", mirror.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays_as_written() {
        for (written, shown) in [
            ("https://u:p%40ss@example.com/a.tar?sig=1#x", "https://example.com/a.tar"),
            ("https://u:p@ss@example.com:8443/a", "https://example.com:8443/a"),
            ("ssh://git@example.com/~me/a.git", "ssh://example.com/~me/a.git"),
            ("-DURL=https://u:p@example.com/a", "-DURL=https://example.com/a"),
            ("https://example.com/t/tk-1/own/noarch", "https://example.com/own/noarch"),
            ("https://u:pass/word@example.com/a", "https://(malformed)"),
            ("https://Example.com:443", "https://Example.com:443"),
            ("file:///t/my folder/a", "file:///t/my folder/a"),
            ("git@example.com:a/b", "git@example.com:a/b"),
        ] {
            assert_eq!(redact(written), shown);
        }
    }

    #[test]
    fn no_password_survives_whatever_it_holds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            // An `@` in a password ends it, unless no `/`, `?` or `#` follows.
            let alphabet = ["@:%[] éa", ":%[] é/?#a"][random.usize(..2)];
            let mut noise = || -> String {
                let letters: Vec<char> = alphabet.chars().collect();
                (0..random.usize(..4)).map(|_| letters[random.usize(..letters.len())]).collect()
            };
            let written = format!("https://u:p{}SECRET{}@example.com/a", noise(), noise());
            let shown = redact(&written);
            assert!(!shown.to_uppercase().contains("SECRET"), "{written}");
            assert_eq!(redact(&shown), shown, "{written}");
        }
    }
}
