//! Pulling from and pushing to one repository, by the OCI distribution protocol.

use std::cell::RefCell;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use url::Url;

use super::authorize;
use super::credentials;
use super::oci::{self, Blob, Descriptor, Image};
use super::reference::Reference;
use crate::format::digest::{Hashed, Hashing};
use crate::sys::http::{
    self, Client, Explanation, Failure, Method, Payload, Reply, Request, address, retry,
};
use crate::sys::progress::{Event, Progress};
use crate::sys::{Error, Result};

/// A registry is silent while it hashes a large upload.
const TIMEOUT: Duration = Duration::from_secs(300);
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Registry {
    reference: Reference,
    /// Its `/v2/`.
    api: Url,
    client: Client,
    scopes: Vec<String>,
    authorization: RefCell<Option<String>>,
}

/// What became of one blob.
enum PushedBlob {
    Uploaded,
    AlreadyThere,
}

impl Registry {
    /// Finds out how the registry is spoken to. As in Docker, one on loopback may lack TLS.
    pub fn connect(reference: &Reference, plain_http: bool) -> Result<Self> {
        let allows_plain = plain_http || reference.is_loopback();
        let host = reference.api_host();
        let greeted = retry(|| match greet("https", host) {
            // A server with TLS answers plain HTTP too, but only with an error.
            Err(error) if allows_plain && !matches!(error.find(), Some(Failure::Untrusted(_))) => {
                greet("http", host)
            }
            result => result,
        });
        Ok(Self {
            api: greeted.map_err(|error| with_hub_hint(error, reference))?,
            client: Client::new(TIMEOUT),
            scopes: vec![format!("repository:{}:pull", reference.repository)],
            reference: reference.clone(),
            authorization: RefCell::default(),
        })
    }

    fn url(&self, rest: &str) -> Result<Url> {
        address::parse(&format!("{}{}/{rest}", self.api, self.reference.repository))
    }

    /// Sends one request. Only the registry's own origin is sent its token: a redirect or an
    /// upload may lead to a storage service.
    fn send_once(&self, method: &Method, url: &Url, blob: Option<&Blob>) -> Result<Reply> {
        let accepted =
            [oci::MANIFEST, oci::INDEX, oci::DOCKER_MANIFEST, oci::DOCKER_INDEX, "*/*"].join(", ");
        let mut request = Request::new(method.clone(), url.clone());
        request.headers.push(("accept", &accepted));
        request.authorization =
            self.authorization.borrow().clone().map(|value| (self.api.origin(), value));
        if let Some(Blob { descriptor, file }) = blob {
            let is_manifest = descriptor.media_type == oci::MANIFEST;
            let kind = if is_manifest { oci::MANIFEST } else { "application/octet-stream" };
            request.headers.push(("content-type", kind));
            request.payload = Payload::File(file, 0..descriptor.size);
        } else if method == Method::POST {
            request.payload = Payload::Bytes(b"");
        }
        self.client.send(&request).map_err(|error| error.context(http::redact(url.as_str())))
    }

    /// Sends a request, and logs in if the registry itself asks for it.
    fn send(&self, method: Method, url: &Url, blob: Option<&Blob>) -> Result<Reply> {
        let is_challenge =
            |reply: &Reply| reply.status() == 401 && reply.url.origin() == self.api.origin();
        let reply = self.send_once(&method, url, blob)?;
        let Some(challenge) = reply.header("www-authenticate").filter(|_| is_challenge(&reply))
        else {
            return Ok(reply);
        };
        let (credentials, host) = (credentials::find(&self.reference)?, &self.reference.host);
        let is_plain = self.api.scheme() == "http";
        if let Some(answer) =
            authorize::answer(challenge, &self.scopes, credentials.as_ref(), is_plain)?
        {
            self.authorization.replace(Some(answer));
            let reply = self.send_once(&method, url, blob)?;
            if !is_challenge(&reply) {
                return Ok(reply);
            }
        }
        let refusal = Error::new(match credentials {
            Some(_) => format!("{host} does not accept the saved credentials for this repository"),
            None => format!("{host} wants credentials and none are saved"),
        });
        Err(with_hub_hint(refusal.help(format!("run `docker login {host}`")), &self.reference))
    }

    /// As [`Self::send`]. Any status but 2xx is an error, with the registry's own words.
    fn send_or_fail(&self, method: Method, url: &Url, blob: Option<&Blob>) -> Result<Reply> {
        self.send(method, url, blob)?.succeeded(|body| {
            let body: Value = serde_json::from_str(body).ok()?;
            Some(Explanation { code: None, message: body["errors"][0]["message"].as_str()?.into() })
        })
    }

    /// A manifest or an index, by tag or digest.
    pub fn manifest(&self, version: &str) -> Result<Vec<u8>> {
        let url = self.url(&format!("manifests/{version}"))?;
        retry(|| self.send_or_fail(Method::GET, &url, None)?.into_bytes(oci::DOCUMENT_LIMIT))
    }

    pub fn download(&self, descriptor: &Descriptor, to: &Path) -> Result<()> {
        let url = self.url(&format!("blobs/{}", descriptor.digest))?;
        retry(|| {
            let body = self.send_or_fail(Method::GET, &url, None)?.into_body();
            let mut output =
                Hashing::new(BufWriter::with_capacity(256 << 10, fs_err::File::create(to)?));
            io::copy(&mut body.take(descriptor.size), &mut output)?;
            output.flush()?;
            let Hashed { digest, size } = output.finish();
            descriptor.check(digest, size)
        })
    }

    /// Pushes the blobs that the registry lacks, then the manifest. Those of `base` are mounted.
    pub fn push(
        mut self,
        image: &Image,
        base: Option<&Reference>,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.scopes[0] += ",push";
        let neighbour =
            base.filter(|base| base.host == self.reference.host).map(|base| &base.repository);
        self.scopes.extend(neighbour.map(|repository| format!("repository:{repository}:pull")));
        for blob in image.blobs().filter(|blob| blob.descriptor.media_type != oci::MANIFEST) {
            let Descriptor { digest, size, .. } = blob.descriptor;
            let (digest, size) = (digest.0.short(), indicatif::HumanBytes(size));
            progress(Event::Note(&match retry(|| self.upload(blob, neighbour))? {
                PushedBlob::Uploaded => format!("pushed {digest} ({size})"),
                PushedBlob::AlreadyThere => format!("the registry has {digest} ({size})"),
            }));
        }
        let url = self.url(&format!("manifests/{}", self.reference.version()))?;
        retry(|| self.send_or_fail(Method::PUT, &url, Some(&image.manifest)).map(drop))
    }

    fn upload(&self, blob: &Blob, neighbour: Option<&String>) -> Result<PushedBlob> {
        let digest = blob.descriptor.digest;
        match self.send_or_fail(Method::HEAD, &self.url(&format!("blobs/{digest}"))?, None) {
            Ok(_) => return Ok(PushedBlob::AlreadyThere),
            // Registries answer in many ways for a blob or a repository that they lack.
            Err(error) if matches!(error.find().and_then(Failure::status), Some(..429)) => {}
            Err(error) => return Err(error),
        }
        // A registry that cannot mount the blob starts an ordinary upload instead.
        let mount =
            neighbour.map(|from| format!("?mount={digest}&from={from}")).unwrap_or_default();
        let started =
            self.send_or_fail(Method::POST, &self.url(&format!("blobs/uploads/{mount}"))?, None)?;
        if started.status() == 201 {
            return Ok(PushedBlob::AlreadyThere);
        }
        let no_place = || Error::new("the registry did not say where to upload to");
        let mut place = started.location().ok_or_else(no_place)?;
        place.query_pairs_mut().append_pair("digest", &digest.to_string());
        self.send_or_fail(Method::PUT, &place, Some(blob)).map(|_| PushedBlob::Uploaded)
    }
}

/// Returns the address of its API, if a registry answers there.
fn greet(scheme: &str, host: &str) -> Result<Url> {
    let api = address::parse(&format!("{scheme}://{host}/v2/"))?;
    let reply = Client::new(GREETING_TIMEOUT)
        .send(&Request::new(Method::GET, api.clone()))
        .map_err(|error| error.context(format!("cannot reach {host}")))?;
    let is_page = reply.header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
    if reply.status() == 404 || (reply.status() == 200 && is_page) {
        return Err(Error::new(format!("{host} is not a registry"))
            .help("name the host that serves its API"));
    }
    Ok(api)
}

/// A mistyped folder with a tag is taken for a short name, and fails in these same ways.
fn with_hub_hint(error: Error, reference: &Reference) -> Error {
    if !reference.is_on_docker_hub() {
        return error;
    }
    let first = error.advice().map(|advice| format!("{advice}; ")).unwrap_or_default();
    error.help(format!(
        "{first}a short name means Docker Hub, and any other reference starts with its registry"
    ))
}
