//! Answering a registry's `WWW-Authenticate` challenge.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

use serde::Deserialize;

use super::credentials::{self, Credentials};
use crate::sys::{Error, Result, files, http};

const PATIENCE: Duration = Duration::from_secs(30);

/// `Bearer realm="...",service="..."`, taken apart. A quoted value may hold commas.
fn parse_challenge(text: &str) -> (String, BTreeMap<String, &str>) {
    let (scheme, mut rest) = text.trim().split_once(' ').unwrap_or((text, ""));
    let mut parameters = BTreeMap::new();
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
    let fail = |cause: &dyn std::fmt::Display| {
        Error::new(format!("the token server {}: {cause}", http::redact(realm)))
    };
    if !realm.starts_with("https://") && !allows_plain_http {
        return Err(fail(&"it does not use HTTPS"));
    }

    let agent = http::agent(realm, PATIENCE);
    let service = parameters.get("service").map(|service| ("service", *service));
    let sent = if let Some(Credentials::Identity(token)) = credentials {
        let scope = scopes.join(" ");
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", token),
            ("client_id", "stage"),
            ("scope", &scope),
        ];
        agent.post(*realm).send_form(form.into_iter().chain(service))
    } else {
        let scopes = scopes.iter().map(|scope| ("scope", scope.as_str()));
        let request = agent.get(*realm).query_pairs(service.into_iter().chain(scopes));
        basic.iter().fold(request, |request, basic| request.header("authorization", basic)).call()
    };
    let response = sent.map_err(|error| fail(&error))?;
    match response.status().as_u16() {
        200 => {}
        400..=403 => return Ok(None),
        _ => return Err(fail(&response.status())),
    }

    #[derive(Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }
    let body = io::read_to_string(response.into_body().into_reader().take(files::MEGABYTE));
    let grant: Grant = body
        .map_err(Error::from)
        .and_then(|text| credentials::parse(&text))
        .map_err(|error| fail(&error))?;
    let token = [grant.token, grant.access_token].into_iter().flatten().find(|own| !own.is_empty());
    token.map(|token| Some(format!("Bearer {token}"))).ok_or_else(|| fail(&"it sent no token"))
}
