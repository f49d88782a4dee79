//! One request, with its redirects.

use std::io::{Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{Method, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, SendBody};
use url::{Origin, Url};

use super::address;
use super::failure::{Explanation, Failure};
use super::proxy;
use super::retry::parse_retry_after;
use super::transfer::Transfer;
use crate::sys::{Error, Result, environment, files};

const REDIRECT_LIMIT: usize = 10;
const EXPLANATION_LIMIT: u64 = 64 << 10;

/// `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's store.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, and builds with only a C compiler"
)]
static TLS: LazyLock<TlsConfig> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    // One file that cannot be read leaves the others in use.
    found.errors.iter().for_each(|error| tracing::debug!("certificates: {error}"));
    let roots: Vec<_> =
        found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
});

pub struct Client {
    /// How long a peer may be silent.
    timeout: Duration,
    keeps_pace: bool,
    /// The first origin asked keeps its connections.
    pooled: OnceLock<(Origin, Agent)>,
}

#[derive(Clone)]
pub enum Payload<'a> {
    None,
    /// It may hold a secret, so no redirect takes it to another origin.
    Bytes(&'a [u8]),
    File(&'a Path, Range<u64>),
}

#[derive(Clone)]
pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(&'static str, &'a str)>,
    /// The `Authorization` header, and the one origin that is sent it.
    pub authorization: Option<(Origin, String)>,
    pub payload: Payload<'a>,
}

impl Request<'_> {
    /// A user and password in `url` become its authorization.
    pub fn new(method: Method, mut url: Url) -> Self {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or(""));
        let authorization = (pair != ":").then(|| {
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            (url.origin(), format!("Basic {}", BASE64_STANDARD.encode(pair)))
        });
        _ = (url.set_username(""), url.set_password(None));
        Self { method, url, headers: Vec::new(), authorization, payload: Payload::None }
    }
}

pub struct Reply {
    /// Where the redirects ended.
    pub url: Url,
    response: Response<Body>,
    head_start: Option<Duration>,
}

impl Client {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, keeps_pace: false, pooled: OnceLock::new() }
    }

    /// Also gives up a transfer that crawls.
    pub fn paced(timeout: Duration) -> Self {
        Self { keeps_pace: true, ..Self::new(timeout) }
    }

    /// Sends a request once. No status is an error.
    pub fn send(&self, request: &Request<'_>) -> Result<Reply> {
        let mut url = request.url.clone();
        for _ in 0..=REDIRECT_LIMIT {
            let response = self.exchange(request, &url)?;
            let reply = Reply { url, response, head_start: self.head_start() };
            let (method, status) = (&request.method, reply.status());
            tracing::debug!("{method} {}: {status}", address::redact(reply.url.as_str()));
            let only_reads = [Method::GET, Method::HEAD].contains(method);
            let is_redirect = matches!((status, only_reads), (301..=303, true) | (307 | 308, _));
            let may_go = |next: &Url| {
                !matches!(request.payload, Payload::Bytes([_, ..]))
                    || next.origin() == request.url.origin()
            };
            match reply.location().filter(|next| is_redirect && may_go(next)) {
                Some(next) => url = next,
                None => return Ok(reply),
            }
        }
        Err(Failure::classify(ureq::Error::TooManyRedirects))
    }

    fn head_start(&self) -> Option<Duration> {
        self.keeps_pace.then_some(self.timeout)
    }

    fn exchange(&self, request: &Request<'_>, url: &Url) -> Result<Response<Body>> {
        let mut head = ureq::http::Request::builder().method(&request.method).uri(url.as_str());
        for (name, value) in &request.headers {
            head = head.header(*name, *value);
        }
        if let Some((_, value)) = request.authorization.iter().find(|(to, _)| *to == url.origin()) {
            head = head.header("authorization", value);
        }
        let body = match &request.payload {
            Payload::None => SendBody::none(),
            Payload::Bytes(all) => {
                head = head.header("content-length", all.len());
                SendBody::from_owned_reader(Cursor::new(all.to_vec()))
            }
            Payload::File(path, range) => {
                let ((mut file, _), size) = (files::open(path)?, range.end - range.start);
                file.seek(SeekFrom::Start(range.start))?;
                head = head.header("content-length", size);
                SendBody::from_owned_reader(Transfer::upload(file.take(size), self.head_start()))
            }
        };
        let whole = head.body(body).map_err(|error| Failure::classify(error.into()))?;
        self.agent(url)?.run(whole).map_err(Failure::classify)
    }

    fn agent(&self, url: &Url) -> Result<Agent> {
        if let Some((_, agent)) = self.pooled.get().filter(|(origin, _)| *origin == url.origin()) {
            return Ok(agent.clone());
        }
        let timeout = Some(self.timeout);
        let agent = Agent::config_builder()
            .user_agent(concat!("stage/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy::choose(url, &environment::setting)?)
            .tls_config(TLS.clone())
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout)
            .build()
            .new_agent();
        _ = self.pooled.set((url.origin(), agent.clone()));
        Ok(agent)
    }
}

impl Reply {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    pub fn location(&self) -> Option<Url> {
        self.url.join(self.header("location")?).ok()
    }

    pub fn length(&self) -> Option<u64> {
        self.response.body().content_length()
    }

    /// Any status but 2xx is an error. `explain` finds the server's own words in the body.
    pub fn succeeded(self, explain: impl Fn(&str) -> Option<Explanation>) -> Result<Self> {
        let status = self.response.status();
        if status.is_success() {
            return Ok(self);
        }
        let retry_after = (self.header("retry-after"))
            .and_then(|value| parse_retry_after(value, jiff::Timestamp::now()));
        let mut body = Vec::new();
        // The status is the error, whether or not its explanation arrives.
        _ = self.into_body().take(EXPLANATION_LIMIT).read_to_end(&mut body);
        let explanation = explain(&String::from_utf8_lossy(&body));
        Err(Error::of(Failure::Status { status, explanation, retry_after }))
    }

    /// A read that fails gives a [`Failure`], so that the request is tried again.
    pub fn into_body(self) -> impl Read {
        Transfer::download(self.response.into_body().into_reader(), self.head_start)
    }

    /// A body of at most `limit` bytes.
    pub fn into_bytes(self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.into_body().take(limit + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            let limit = limit / files::MEGABYTE;
            return Err(Error::new(format!("the answer exceeds the limit of {limit} MiB")));
        }
        Ok(bytes)
    }
}
