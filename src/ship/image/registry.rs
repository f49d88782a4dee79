//! Pulling from and pushing to one repository, by the OCI distribution protocol.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use ureq::http::{Method, Request, Response};
use ureq::{Body, SendBody};

use super::oci::{self, Blob, Descriptor, Image};
use super::{Reference, authorize, credentials};
use crate::format::digest::Hashing;
use crate::sys::http::{self, Transient};
use crate::sys::paths::show;
use crate::sys::{Error, Result, files, process};

/// A registry is silent while it hashes a large upload.
const PATIENCE: Duration = Duration::from_secs(300);
const GREETING_PATIENCE: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 3;

pub struct Registry {
    reference: Reference,
    /// Scheme and host.
    origin: String,
    agent: ureq::Agent,
    scopes: Vec<String>,
    authorization: RefCell<Option<String>>,
}

/// What became of one blob.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Uploaded,
    AlreadyThere,
}

impl Registry {
    /// Finds out how the registry is spoken to. As in Docker, one on loopback may lack TLS.
    pub fn connect(reference: &Reference, plain_http: bool) -> Result<Self> {
        let allows_plain = plain_http || reference.is_loopback();
        let origin = attempt(|| match greet("https", &reference.host) {
            // A server with TLS answers plain HTTP too, with an error: the first cause is the one.
            Err(secure) if allows_plain && !secure.to_string().contains("certificate") => {
                greet("http", &reference.host)
            }
            result => result,
        })?;
        Ok(Self {
            agent: http::agent(&origin, PATIENCE),
            origin,
            scopes: vec![format!("repository:{}:pull", reference.repository)],
            reference: reference.clone(),
            authorization: RefCell::default(),
        })
    }

    fn url(&self, rest: &str) -> String {
        format!("{}/v2/{}/{rest}", self.origin, self.reference.repository)
    }

    /// Sends one request, and logs in if the registry asks for it.
    fn send(&self, method: Method, url: &str, body: Option<&Blob>) -> Result<Response<Body>> {
        // An upload may be directed to a storage service, which must not see our credentials.
        let is_own = url.strip_prefix(&self.origin).is_some_and(|rest| rest.starts_with('/'));
        let once = || {
            let accepted =
                [oci::MANIFEST, oci::INDEX, oci::DOCKER_MANIFEST, oci::DOCKER_INDEX, "*/*"];
            let mut request =
                Request::builder().method(&method).uri(url).header("accept", accepted.join(", "));
            if let Some(authorization) = self.authorization.borrow().as_ref().filter(|_| is_own) {
                request = request.header("authorization", authorization);
            }
            let sent = match body {
                Some(Blob { descriptor, file }) => {
                    let is_manifest = descriptor.media_type == oci::MANIFEST;
                    let kind = if is_manifest { oci::MANIFEST } else { "application/octet-stream" };
                    let body = SendBody::from_owned_reader(Interruptible(files::open(file)?.0));
                    let request = request
                        .header("content-type", kind)
                        .header("content-length", descriptor.size);
                    self.agent.run(request.body(body).map_err(Error::new)?)
                }
                None if method == Method::POST => {
                    self.agent.run(request.body("").map_err(Error::new)?)
                }
                None => self.agent.run(request.body(()).map_err(Error::new)?),
            };
            sent.map_err(|error| Error::of(Transient(format!("{}: {error}", http::redact(url)))))
        };
        let response = once()?;
        let challenge =
            header(&response, "www-authenticate").filter(|_| is_own && response.status() == 401);
        let Some(challenge) = challenge else { return Ok(response) };

        let (credentials, host) = (credentials::find(&self.reference)?, &self.reference.host);
        let is_plain = self.origin.starts_with("http:");
        if let Some(answer) =
            authorize::answer(challenge, &self.scopes, credentials.as_ref(), is_plain)?
        {
            self.authorization.replace(Some(answer));
            let response = once()?;
            if response.status() != 401 {
                return Ok(response);
            }
        }
        Err(Error::new(match credentials {
            Some(_) => format!("{host} does not accept the saved credentials for this repository"),
            None => {
                format!("{host} wants credentials and none are saved; run `docker login {host}`")
            }
        }))
    }

    /// A manifest or an index, by tag or digest.
    pub fn manifest(&self, version: &str) -> Result<Vec<u8>> {
        attempt(|| {
            let response =
                self.send(Method::GET, &self.url(&format!("manifests/{version}")), None)?;
            let mut bytes = Vec::new();
            let mut body = succeeded(response)?.into_body().into_reader().take(oci::DOCUMENT_LIMIT);
            body.read_to_end(&mut bytes)
                .map_err(|error| Error::of(Transient(error.to_string())))?;
            if body.limit() == 0 {
                return Err(Error::new("its manifest exceeds the limit of 16 MiB"));
            }
            Ok(bytes)
        })
    }

    pub fn download(&self, descriptor: &Descriptor, to: &Path) -> Result<()> {
        attempt(|| {
            let url = self.url(&format!("blobs/{}", descriptor.digest));
            let body = succeeded(self.send(Method::GET, &url, None)?)?.into_body().into_reader();
            let mut output =
                Hashing::new(BufWriter::with_capacity(256 << 10, fs_err::File::create(to)?));
            let copied = io::copy(&mut Interruptible(body.take(descriptor.size)), &mut output);
            copied
                .and_then(|_| output.flush())
                .map_err(|error| Error::of(Transient(error.to_string())))?;
            let (_, digest, size) = output.finish();
            descriptor.check(digest, size)
        })
    }

    /// Pushes the blobs that the registry lacks, then the manifest. Those of `base` are mounted.
    pub fn push(
        mut self,
        image: &Image,
        base: Option<&Reference>,
        mut on_blob: impl FnMut(&Descriptor, Transfer),
    ) -> Result<()> {
        self.scopes[0] += ",push";
        let neighbour =
            base.filter(|base| base.host == self.reference.host).map(|base| &base.repository);
        self.scopes.extend(neighbour.map(|repository| format!("repository:{repository}:pull")));
        for blob in image.blobs().filter(|blob| blob.descriptor.media_type != oci::MANIFEST) {
            on_blob(&blob.descriptor, attempt(|| self.upload(blob, neighbour))?);
        }
        let url = self.url(&format!("manifests/{}", self.reference.version()));
        attempt(|| succeeded(self.send(Method::PUT, &url, Some(&image.manifest))?).map(drop))
    }

    fn upload(&self, blob: &Blob, neighbour: Option<&String>) -> Result<Transfer> {
        let digest = blob.descriptor.digest;
        if self.send(Method::HEAD, &self.url(&format!("blobs/{digest}")), None)?.status() == 200 {
            return Ok(Transfer::AlreadyThere);
        }
        // A registry that cannot mount the blob starts an ordinary upload instead.
        let mount =
            neighbour.map(|from| format!("?mount={digest}&from={from}")).unwrap_or_default();
        let started = succeeded(self.send(
            Method::POST,
            &self.url(&format!("blobs/uploads/{mount}")),
            None,
        )?)?;
        if started.status() == 201 {
            return Ok(Transfer::AlreadyThere);
        }
        let place = match header(&started, "location") {
            Some(path) if path.starts_with('/') => format!("{}{path}", self.origin),
            Some(url) if url.contains("://") => url.into(),
            Some(name) => self.url(&format!("blobs/uploads/{name}")),
            None => return Err(Error::new("the registry did not say where to upload to")),
        };
        let separator = if place.contains('?') { '&' } else { '?' };
        let sent =
            self.send(Method::PUT, &format!("{place}{separator}digest={digest}"), Some(blob));
        succeeded(sent?).map(|_| Transfer::Uploaded)
    }
}

/// Returns the scheme and host, if a registry answers there.
fn greet(scheme: &str, host: &str) -> Result<String> {
    let origin = format!("{scheme}://{host}");
    let greeting = http::agent(&origin, GREETING_PATIENCE).get(format!("{origin}/v2/")).call();
    let response = greeting.map_err(|error| match format!("cannot reach {host}: {error}") {
        cause if cause.contains("certificate") => {
            Error::new(format!("{cause}; SSL_CERT_FILE names the certificates to trust"))
        }
        cause => Error::of(Transient(cause)),
    })?;
    let is_page = header(&response, "content-type").is_some_and(|kind| kind.contains("html"));
    match response.status().as_u16() {
        404 => {}
        200 if is_page => {}
        _ => return Ok(origin),
    }
    Err(Error::new(format!("{host} is not a registry; name the host that serves its API")))
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Turns any other status into an error, with the registry's own words.
fn succeeded(response: Response<Body>) -> Result<Response<Body>> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body: Value = serde_json::from_reader(response.into_body().into_reader().take(64 << 10))
        .unwrap_or_default();
    let words = body["errors"][0]["message"].as_str().map(|words| format!(" ({})", show(words)));
    let cause = format!("the registry answers {status}{}", words.unwrap_or_default());
    let is_transient = status.is_server_error() || status == 429;
    Err(if is_transient { Error::of(Transient(cause)) } else { Error::new(cause) })
}

fn attempt<T>(mut job: impl FnMut() -> Result<T>) -> Result<T> {
    for failures in 1..ATTEMPTS {
        match job() {
            Err(error) if error.find::<Transient>().is_some() => process::check_interrupt()?,
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(400) * failures * failures);
    }
    job()
}

struct Interruptible<R = File>(R);

impl<R: Read> Read for Interruptible<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        process::check_interrupt()?;
        self.0.read(buffer)
    }
}
