//! The three S3 requests that the remote cache makes.
//!
//! Credentials come from the environment alone: no instance metadata service is ever asked.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::Response;
use ureq::{Agent, Body, SendBody};

use super::remote::Paced;
use crate::sys::environment::setting;
use crate::sys::{Error, Result, files, http};

const SIGNATURE_LIFE: Duration = Duration::from_secs(3600);

pub struct Client {
    bucket: Bucket,
    folder: String,
    credentials: Option<Credentials>,
    agent: Agent,
    patience: Duration,
}

impl Client {
    /// `address` is `BUCKET/PATH`.
    pub fn new(address: &str) -> Result<Self> {
        let (name, folder) = address.split_once('/').unwrap_or((address, ""));
        let region = setting("AWS_REGION").or_else(|| setting("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        let (endpoint, style) =
            match setting("AWS_ENDPOINT_URL_S3").or_else(|| setting("AWS_ENDPOINT_URL")) {
                Some(own) => (format!("{}/", own.trim_end_matches('/')), UrlStyle::Path),
                None => (format!("https://s3.{region}.amazonaws.com"), UrlStyle::VirtualHost),
            };
        let refuse = |cause: String| {
            Error::new(format!("s3://{address} at {}: {cause}", http::redact(&endpoint)))
        };
        if name.is_empty() {
            return Err(refuse("it names no bucket".into()));
        }
        let url = endpoint.parse().map_err(|error| refuse(format!("{error}")))?;
        let bucket = Bucket::new(url, style, name.to_owned(), region)
            .map_err(|error| refuse(error.to_string()))?;
        let keys = setting("AWS_ACCESS_KEY_ID").zip(setting("AWS_SECRET_ACCESS_KEY"));
        let credentials = keys.map(|(key, secret)| match setting("AWS_SESSION_TOKEN") {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        });
        let seconds = setting("STAGE_REMOTE_TIMEOUT").map_or(Ok(20), |text| text.parse::<u16>());
        let seconds =
            seconds.map_err(|_| Error::new("STAGE_REMOTE_TIMEOUT is a whole number of seconds"))?;
        let patience = Duration::from_secs(seconds.max(1).into());
        let agent = http::agent(&endpoint, patience);
        Ok(Self { bucket, folder: folder.trim_matches('/').into(), credentials, agent, patience })
    }

    fn key(&self, object: &str) -> String {
        format!("{}/{object}", self.folder).trim_start_matches('/').into()
    }

    /// `None` for an object that is not there.
    fn judge(result: Result<Response<Body>, ureq::Error>) -> Result<Option<Response<Body>>> {
        let response = result.map_err(ureq::Error::into_io)?;
        match response.status() {
            status if status.is_success() => Ok(Some(response)),
            status if status == 404 => Ok(None),
            status => Err(Error::new(format!("the server answered {status}"))),
        }
    }

    pub fn has(&self, object: &str) -> Result<bool> {
        let url = self
            .bucket
            .head_object(self.credentials.as_ref(), &self.key(object))
            .sign(SIGNATURE_LIFE);
        Ok(Self::judge(self.agent.head(url.as_str()).call())?.is_some())
    }

    pub fn get(&self, object: &str, to: &Path) -> Result<bool> {
        let url = self
            .bucket
            .get_object(self.credentials.as_ref(), &self.key(object))
            .sign(SIGNATURE_LIFE);
        let Some(response) = Self::judge(self.agent.get(url.as_str()).call())? else {
            return Ok(false);
        };
        let mut body = Paced::new(response.into_body().into_reader(), self.patience);
        io::copy(&mut body, &mut io::BufWriter::with_capacity(1 << 18, File::create(to)?))?;
        Ok(true)
    }

    pub fn put(&self, object: &str, from: &Path) -> Result<()> {
        let url = self
            .bucket
            .put_object(self.credentials.as_ref(), &self.key(object))
            .sign(SIGNATURE_LIFE);
        let (file, metadata) = files::open(from)?;
        let request = self.agent.put(url.as_str()).header("content-length", metadata.len());
        let sent = request.send(SendBody::from_owned_reader(Paced::new(file, self.patience)));
        Self::judge(sent)?.map(drop).ok_or_else(|| Error::new("the bucket does not exist"))
    }
}
