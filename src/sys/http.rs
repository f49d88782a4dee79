//! The one HTTP client: the system's certificates, the usual proxy variables, and no endless wait.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::environment;

/// `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's store.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, and builds with only a C compiler"
)]
static TLS: LazyLock<TlsConfig> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = found.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
});

/// A failure that another attempt may get past.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(pub String);

/// A client for `url` that gives up on a peer that is silent for `patience`. No status is an error.
pub fn agent(url: &str, patience: Duration) -> Agent {
    Agent::config_builder()
        .user_agent(concat!("stage/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .proxy(proxy_for(url))
        .tls_config(TLS.clone())
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience))
        .timeout_per_write(Some(patience))
        .build()
        .new_agent()
}

/// As curl chooses it: by the address's scheme, which ureq does not look at.
fn proxy_for(url: &str) -> Option<Proxy> {
    let own = if url.starts_with("https:") { "https_proxy" } else { "http_proxy" };
    let either_case = |name: &str| {
        environment::setting(name).or_else(|| environment::setting(&name.to_uppercase()))
    };
    let address = either_case(own).or_else(|| either_case("all_proxy"))?;
    let uri: ureq::http::Uri = url.parse().ok()?;
    let host = uri.host()?;
    let is_exempt = |entry: &str| {
        let domain = entry.trim().trim_start_matches('*').trim_start_matches('.');
        entry.trim() == "*" || host == domain || host.ends_with(&format!(".{domain}"))
    };
    let exempt = either_case("no_proxy").is_some_and(|list| list.split(',').any(is_exempt));
    Proxy::new(&address).ok().filter(|_| !exempt)
}

/// An address fit for a log or a manifest: no user, password or query.
pub fn redact(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let rest = rest.split(['?', '#']).next().unwrap_or("");
    let authority = rest.split('/').next().unwrap_or("");
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}
