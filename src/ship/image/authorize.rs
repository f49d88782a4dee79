//! Answering a registry's `WWW-Authenticate` challenge.

use std::time::Duration;

use http_auth::ChallengeRef;

use super::credentials::{self, Credentials};
use crate::sys::http::{self, Client, Method, Payload, Request, address};
use crate::sys::{Error, Result, files};

const TIMEOUT: Duration = Duration::from_secs(30);

fn parameter(challenge: &ChallengeRef<'_>, name: &str) -> Option<String> {
    let (_, value) = challenge.params.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
    Some(value.to_unescaped())
}

/// The `Authorization` header to try next, or `None` if there is nothing to offer.
pub fn answer(
    header: &str,
    scopes: &[String],
    credentials: Option<&Credentials>,
    allows_plain_http: bool,
) -> Result<Option<String>> {
    let challenges = http_auth::parse_challenges(header)
        .map_err(|error| Error::new(error).context("the registry's WWW-Authenticate header"))?;
    let offered = |scheme| challenges.iter().find(|one| one.scheme.eq_ignore_ascii_case(scheme));
    let basic = match credentials {
        Some(Credentials::Password(pair)) => Some(format!("Basic {pair}")),
        _ => None,
    };
    let of_bearer = |name| parameter(offered("bearer")?, name);
    let Some(realm) = &of_bearer("realm") else { return Ok(offered("basic").and(basic)) };
    let service = of_bearer("service");
    let service = service.as_deref().map(|service| ("service", service));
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
    let body = reply.succeeded(|_| None)?.into_bytes(files::MEGABYTE)?;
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
            let challenges = http_auth::parse_challenges(&text).unwrap();
            let found = ["realm", "service", "scope"].map(|name| parameter(&challenges[0], name));
            assert_eq!(found, [realm, "plain".into(), scope].map(Some));
        }
    }
}
