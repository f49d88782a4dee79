//! Choosing a proxy as curl does: by the address's scheme, which ureq does not look at.

use std::net::IpAddr;

use ureq::Proxy;
use url::Url;

use crate::sys::{Error, Result};

/// `setting` reads an environment variable. A setting that is wrong never means "no proxy".
pub fn choose(url: &Url, setting: &dyn Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let either_case = |name: String| {
        [name.clone(), name.to_uppercase()]
            .into_iter()
            .find_map(|name| Some((setting(&name)?, name)))
    };
    let named = either_case(format!("{}_proxy", url.scheme()));
    let Some((address, variable)) = named.or_else(|| either_case("all_proxy".into())) else {
        return Ok(None);
    };
    let exempt = either_case("no_proxy".into()).map(|(list, _)| list).unwrap_or_default();
    if exempt.split([',', ' ']).any(|entry| exempts(entry, url)) {
        return Ok(None);
    }
    let explain = |error: Error| {
        error
            .context(&variable)
            .help("a proxy is http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT")
    };
    parse(&address).map(Some).map_err(explain)
}

fn parse(address: &str) -> Result<Proxy> {
    let scheme = if address.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{address}")).map_err(Error::of)?;
    match url.scheme() {
        "http" | "https" => Proxy::new(url.as_str()).map_err(Error::of),
        other => Err(Error::new(format!("a {other} proxy is not supported"))),
    }
}

/// An entry of `no_proxy` is `*`, a domain, an address or a network, perhaps with a port.
fn exempts(entry: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']);
    if let Some((network, bits)) = entry.split_once('/') {
        let parsed = (host.parse(), network.parse(), bits.parse());
        return matches!(parsed, (Ok(host), Ok(network), Ok(bits)) if is_in(host, network, bits));
    }
    let port = format!(":{}", url.port_or_known_default().unwrap_or(0));
    let name = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']).to_lowercase();
    let domain = name.trim_start_matches(['*', '.']);
    entry == "*" || (!domain.is_empty() && format!(".{host}").ends_with(&format!(".{domain}")))
}

fn is_in(host: IpAddr, network: IpAddr, bits: u32) -> bool {
    match (host, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, settings: &[(&str, &str)]) -> Result<Option<u16>> {
        let setting = |name: &str| {
            settings.iter().find(|(own, _)| *own == name).map(|(_, to)| to.to_string())
        };
        Ok(choose(&url.parse().unwrap(), &setting)?.map(|proxy| proxy.port()))
    }

    #[test]
    fn the_scheme_picks_the_variable() {
        let settings = [("HTTPS_PROXY", "proxy:1"), ("all_proxy", "http://u:p@proxy:2/")];
        assert_eq!(chosen("https://example.com", &settings).unwrap(), Some(1));
        assert_eq!(chosen("http://example.com", &settings).unwrap(), Some(2));
        assert_eq!(chosen("http://example.com", &settings[..1]).unwrap(), None);
    }

    #[test]
    fn no_proxy_takes_domains_ports_and_networks() {
        for (entry, url, is_exempt) in [
            ("*", "http://a.example.com", true),
            ("x, .Example.com", "http://a.example.com", true),
            ("ample.com,,", "http://example.com", false),
            ("example.com:81", "http://example.com:81", true),
            ("example.com:81", "http://example.com", false),
            ("192.0.2.0/25", "http://192.0.2.127", true),
            ("192.0.2.0/25", "http://192.0.2.128", false),
            ("::1", "http://[::1]:5000", true),
        ] {
            let proxy = chosen(url, &[("http_proxy", "proxy:1"), ("no_proxy", entry)]).unwrap();
            assert_eq!(proxy.is_none(), is_exempt, "{entry} {url}");
        }
    }

    #[test]
    fn a_malformed_proxy_is_an_error_that_holds_no_password() {
        for bad in ["http://u:hunter2@proxy:port", "socks5://u:hunter2@proxy", "http://", "a b:1"] {
            let text =
                chosen("http://example.com", &[("http_proxy", bad)]).unwrap_err().to_string();
            assert!(text.starts_with("http_proxy: ") && !text.contains("hunter2"), "{text}");
        }
    }
}
