//! Answering a registry's `WWW-Authenticate` challenge.

use std::time::Duration;

use foldhash::HashMap;

use super::credentials::{self, Credentials};
use crate::sys::http::{self, Client, Method, Payload, Request, address};
use crate::sys::{Error, Result, files};

const TIMEOUT: Duration = Duration::from_secs(30);

/// `Bearer realm="...",service="..."`, taken apart. A quoted value may hold commas.
fn parse_challenge(text: &str) -> (String, HashMap<String, &str>) {
    let (scheme, mut rest) = text.trim().split_once(' ').unwrap_or((text, ""));
    let mut parameters = HashMap::default();
    while let Some((name, after)) = rest.split_once('=') {
        let value;
        (value, rest) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => after.split_once(',').unwrap_or((after, "")),
        };
        parameters.insert(name.trim_matches([',', ' ']).to_lowercase(), value);
    }
    (scheme.to_lowercase(), parameters)
}

/// The `Authorization` header to try next, or `None` if there is nothing to offer.
pub fn answer(
    challenge: &str,
    scopes: &[String],
    credentials: Option<&Credentials>,
    allows_plain_http: bool,
) -> Result<Option<String>> {
    let (scheme, parameters) = parse_challenge(challenge);
    let basic = match credentials {
        Some(Credentials::Password(pair)) => Some(format!("Basic {pair}")),
        _ => None,
    };
    let Some(realm) = parameters.get("realm").filter(|_| scheme == "bearer") else {
        return Ok(basic.filter(|_| scheme == "basic"));
    };
    let service = parameters.get("service").map(|service| ("service", *service));
    let ask = || {
        let mut request = Request::new(Method::GET, address::parse(realm)?);
        if request.url.scheme() != "https" && !allows_plain_http {
            return Err(Error::new("it does not use HTTPS"));
        }
        let form;
        if let Some(Credentials::Identity(token)) = credentials {
            let scope = scopes.join(" ");
            let fields = [
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "stage"),
                ("scope", &scope),
            ];
            let mut encoder = url::form_urlencoded::Serializer::new(String::new());
            form = encoder.extend_pairs(fields.into_iter().chain(service)).finish();
            (request.method, request.payload) = (Method::POST, Payload::Bytes(form.as_bytes()));
            request.headers.push(("content-type", "application/x-www-form-urlencoded"));
        } else {
            let scopes = scopes.iter().map(|scope| ("scope", scope.as_str()));
            request.url.query_pairs_mut().extend_pairs(service.into_iter().chain(scopes));
            request.authorization = basic.map(|basic| (request.url.origin(), basic));
        }
        token(&request)
    };
    ask().map_err(|error| error.context(format!("the token server {}", http::redact(realm))))
}

/// `None` if the server refuses the credentials. The caller's retries cover this request too.
fn token(request: &Request<'_>) -> Result<Option<String>> {
    let reply = Client::new(TIMEOUT).send(request)?;
    if (400..=403).contains(&reply.status()) {
        return Ok(None);
    }
    let body = reply.succeeded(&|_| None)?.into_bytes(files::MEGABYTE)?;
    let grant: serde_json::Value = credentials::parse(&String::from_utf8_lossy(&body))?;
    let mut tokens = ["token", "access_token"].into_iter().filter_map(|key| grant[key].as_str());
    match tokens.find(|token| !token.is_empty()) {
        Some(token) => Ok(Some(format!("Bearer {token}"))),
        None => Err(Error::new("it sent no token")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_gives_back_the_values_that_it_was_made_of() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut value = || -> String {
                (0..random.usize(..8)).map(|_| char::from(b"a,= :/"[random.usize(..6)])).collect()
            };
            let (realm, scope) = (value(), value());
            let text = format!("BEARER Realm=\"{realm}\", service=plain,scope=\"{scope}\"");
            let (scheme, found) = parse_challenge(&text);
            assert_eq!(
                [&scheme, found["realm"], found["service"], found["scope"]],
                ["bearer", &realm, "plain", &scope]
            );
        }
    }
}
