//! The S3 requests that the remote cache makes.
//!
//! Credentials come from the environment alone: no instance metadata service is ever asked.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use rusty_s3::{Bucket, Credentials, UrlStyle};

use crate::sys::environment::setting;
use crate::sys::files::{self, MEGABYTE};
use crate::sys::http::{
    self, Explanation, Failure, Method, Payload, Reply, Request, address, retry,
};
use crate::sys::{Error, Result};

const SIGNATURE_SECONDS: u64 = 3600;
/// One PUT holds at most 5 GB, and a smaller part is cheaper to send again.
const PART_SIZE: u64 = 64 * MEGABYTE;

pub struct Client {
    bucket: Bucket,
    folder: String,
    credentials: Option<Credentials>,
    http: http::Client,
}

impl Client {
    /// `address` is `BUCKET/PATH`.
    pub fn new(address: &str) -> Result<Self> {
        let (name, folder) = address.split_once('/').unwrap_or((address, ""));
        let region = setting("AWS_REGION").or_else(|| setting("AWS_DEFAULT_REGION"));
        let endpoint = setting("AWS_ENDPOINT_URL_S3").or_else(|| setting("AWS_ENDPOINT_URL"));
        let bucket = bucket(name, region.as_deref().unwrap_or("us-east-1"), endpoint)
            .map_err(|error| error.context(format!("s3://{address}")))?;
        let keys = setting("AWS_ACCESS_KEY_ID").zip(setting("AWS_SECRET_ACCESS_KEY"));
        let credentials = keys.map(|(key, secret)| match setting("AWS_SESSION_TOKEN") {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        });
        let seconds = setting("STAGE_REMOTE_TIMEOUT").map_or(Ok(20), |text| text.parse::<u16>());
        let seconds =
            seconds.map_err(|_| Error::new("STAGE_REMOTE_TIMEOUT is a whole number of seconds"))?;
        let http = http::Client::paced(Duration::from_secs(seconds.max(1).into()));
        Ok(Self { bucket, folder: folder.trim_matches('/').into(), credentials, http })
    }

    /// Sends one signed request. `query` is in name order.
    fn send(
        &self,
        method: Method,
        object: &str,
        query: &[(&str, &str)],
        payload: Payload<'_>,
    ) -> Result<Reply> {
        let key = format!("{}/{object}", self.folder);
        let mut url = self.bucket.object_url(key.trim_start_matches('/'));
        // A bucket with Object Lock refuses an upload without it.
        let checksum = checksum(&payload)?;
        let headers: Vec<_> = checksum.iter().map(|sum| ("content-md5", sum.as_str())).collect();
        match &self.credentials {
            Some(own) => {
                url = rusty_s3::signing::sign(
                    &SystemTime::now().try_into().map_err(Error::of)?,
                    signed_method(&method),
                    url,
                    own.key(),
                    own.secret(),
                    own.token(),
                    self.bucket.region(),
                    SIGNATURE_SECONDS,
                    query.iter().copied(),
                    headers.iter().copied(),
                )
            }
            None if query.is_empty() => {}
            None => _ = url.query_pairs_mut().extend_pairs(query),
        }
        self.judge(self.http.send(&Request { headers, payload, ..Request::new(method, url) })?)
    }

    /// Turns a refusal into an error with S3's own words, and what to do about it.
    fn judge(&self, reply: Reply) -> Result<Reply> {
        let region = reply.header("x-amz-bucket-region").map(str::to_owned);
        let is_unsigned = self.credentials.is_none() && reply.status() == 403;
        reply.succeeded(explanation).map_err(|error| {
            match region.filter(|region| region != self.bucket.region()) {
                Some(region) => error.help(format!("the bucket is in {region}: set AWS_REGION")),
                None if is_unsigned => error.help(
                    "the request was not signed: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                ),
                None => error,
            }
        })
    }

    /// False for an object that is not there.
    fn found(&self, result: Result<()>) -> Result<bool> {
        let Err(error) = result else { return Ok(true) };
        let Some(Failure::Status { status, explanation, .. }) = error.find() else {
            return Err(error);
        };
        let code = explanation.as_ref().and_then(|explanation| explanation.code.as_deref());
        match (status.as_u16(), code) {
            (404, code) if code != Some("NoSuchBucket") => Ok(false),
            // Without s3:ListBucket, S3 denies access to an object that does not exist.
            (403, None | Some("AccessDenied")) => {
                tracing::debug!("taking this for a miss: {}", error.message());
                Ok(false)
            }
            _ => Err(error),
        }
    }

    pub fn has(&self, object: &str) -> Result<bool> {
        self.found(retry(|| self.send(Method::HEAD, object, &[], Payload::None).map(drop)))
    }

    pub fn get(&self, object: &str, to: &Path) -> Result<bool> {
        self.found(retry(|| {
            let mut body = self.send(Method::GET, object, &[], Payload::None)?.into_body();
            let mut output = io::BufWriter::with_capacity(1 << 18, fs_err::File::create(to)?);
            io::copy(&mut body, &mut output)?;
            Ok(output.flush()?)
        }))
    }

    pub fn put(&self, object: &str, from: &Path) -> Result<()> {
        match files::open(from)?.1.len() {
            size if size > PART_SIZE => self.put_in_parts(object, from, size),
            size => retry(|| self.send(Method::PUT, object, &[], Payload::File(from, 0..size)))
                .map(drop),
        }
    }

    fn put_in_parts(&self, object: &str, from: &Path, size: u64) -> Result<()> {
        let started = self.post(object, ("uploads", ""), "")?;
        let id = element(&started, "UploadId").ok_or_else(|| Error::new("it sent no UploadId"))?;
        let upload = ("uploadId", id.as_str());
        let send_parts = || {
            let mut parts = String::new();
            for (number, start) in (1_u32..).zip((0..size).step_by(PART_SIZE as usize)) {
                let number = number.to_string();
                let query = [("partNumber", number.as_str()), upload];
                let part = Payload::File(from, start..size.min(start + PART_SIZE));
                let reply = retry(|| self.send(Method::PUT, object, &query, part.clone()))?;
                let tag = reply.header("etag").ok_or_else(|| Error::new("it sent no ETag"))?;
                parts +=
                    &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
            }
            let list = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
            // This request can fail after its status, 200, has been sent.
            let ended = self.post(object, upload, &list)?;
            explanation(&ended).map_or(Ok(()), |words| Err(Error::new(words)))
        };
        // Parts that are left behind are billed.
        send_parts()
            .inspect_err(|_| _ = self.send(Method::DELETE, object, &[upload], Payload::None))
    }

    fn post(&self, object: &str, query: (&str, &str), body: &str) -> Result<String> {
        let payload = Payload::Bytes(body.as_bytes());
        let answer = retry(|| {
            self.send(Method::POST, object, &[query], payload.clone())?.into_bytes(MEGABYTE)
        })?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }
}

fn checksum(payload: &Payload<'_>) -> Result<Option<String>> {
    let Payload::File(path, range) = payload else { return Ok(None) };
    let mut part = vec![0; (range.end - range.start) as usize];
    files::open(path)?.0.read_exact_at(&mut part, range.start).map_err(files::naming(path))?;
    Ok(Some(BASE64_STANDARD.encode(Md5::digest(part))))
}

fn bucket(name: &str, region: &str, endpoint: Option<String>) -> Result<Bucket> {
    if name.is_empty() {
        return Err(Error::new("it names no bucket"));
    }
    // Amazon's certificate covers one more label, so a name with dots goes in the path.
    let is_label = endpoint.is_none() && !name.contains('.');
    let style = if is_label { UrlStyle::VirtualHost } else { UrlStyle::Path };
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    let endpoint =
        endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com{country}"));
    let url = address::parse(&format!("{}/", endpoint.trim_end_matches('/')))?;
    Bucket::new(url, style, name.to_owned(), region.to_owned())
        .map_err(|error| Error::of(error).context(http::redact(&endpoint)))
}

fn signed_method(method: &Method) -> rusty_s3::Method {
    match *method {
        Method::HEAD => rusty_s3::Method::Head,
        Method::PUT => rusty_s3::Method::Put,
        Method::POST => rusty_s3::Method::Post,
        Method::DELETE => rusty_s3::Method::Delete,
        _ => rusty_s3::Method::Get,
    }
}

fn element(xml: &str, name: &str) -> Option<String> {
    let document = roxmltree::Document::parse(xml.trim_start()).ok()?;
    let found = document.descendants().find(|node| node.tag_name().name() == name)?;
    found.text().map(Into::into)
}

/// Other elements of an error repeat the request, with its token, so they are never shown.
fn explanation(xml: &str) -> Option<Explanation> {
    let code = element(xml, "Code")?;
    Some(Explanation { message: element(xml, "Message").unwrap_or_default(), code: Some(code) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_with_dots_or_on_another_server_goes_in_the_path() {
        let address = |name, endpoint: Option<&str>| {
            bucket(name, "eu-west-1", endpoint.map(Into::into)).unwrap().object_url("a").to_string()
        };
        assert_eq!(address("ci", None), "https://ci.s3.eu-west-1.amazonaws.com/a");
        assert_eq!(address("ci.cache", None), "https://s3.eu-west-1.amazonaws.com/ci.cache/a");
        assert_eq!(address("ci", Some("http://[::1]:9/s3/")), "http://[::1]:9/s3/ci/a");
        let in_china = bucket("ci", "cn-north-1", None).unwrap().object_url("a");
        assert_eq!(in_china.as_str(), "https://ci.s3.cn-north-1.amazonaws.com.cn/a");
    }

    #[test]
    fn an_error_gives_its_code_and_message_and_not_the_token() {
        let xml = "<?xml version='1.0'?><Error><Code>ExpiredToken</Code>\
                   <Message>It has expired.</Message><Token-0>hunter2</Token-0></Error>";
        assert_eq!(explanation(xml).unwrap().to_string(), "ExpiredToken: It has expired.");
        assert!(explanation("<html>busy").is_none());
    }
}
