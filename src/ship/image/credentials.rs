//! The credentials that `docker login` and `podman login` have saved.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::reference::{Reference, canonical_host};
use crate::sys::paths::show;
use crate::sys::process::{Group, Invocation};
use crate::sys::{Error, Result, environment, files};

const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

pub enum Credentials {
    /// `user:password` in base64.
    Password(String),
    /// An OAuth refresh token.
    Identity(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    auths: BTreeMap<String, Login>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

fn password(user: &str, password: &str) -> Credentials {
    Credentials::Password(BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// The first file that knows the registry decides.
fn settings_files() -> impl Iterator<Item = PathBuf> {
    let named = |variable| environment::get(variable).map(PathBuf::from);
    let docker = named("DOCKER_CONFIG").or_else(|| Some(environment::home()?.join(".docker")));
    let podman = [named("XDG_RUNTIME_DIR"), environment::home().map(|home| home.join(".config"))];
    (named("REGISTRY_AUTH_FILE").into_iter())
        .chain(docker.map(|folder| folder.join("config.json")))
        .chain(podman.into_iter().flatten().map(|folder| folder.join("containers/auth.json")))
}

pub fn find(reference: &Reference) -> Result<Option<Credentials>> {
    for path in settings_files() {
        let Some(text) = files::optional(files::read_edited_text(&path, 16 * files::MEGABYTE))?
        else {
            continue;
        };
        let found = parse::<Settings>(&text).and_then(|settings| settings.lookup(reference));
        if let Some(credentials) = found.map_err(files::naming(&path))? {
            return Ok(Some(credentials));
        }
    }
    Ok(None)
}

/// serde's own message would quote the value, which may be a secret.
pub fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
        .map_err(|error| Error::new(format!("unexpected JSON on line {}", error.line())))
}

impl Settings {
    fn lookup(&self, reference: &Reference) -> Result<Option<Credentials>> {
        // Docker's keys are a host or a whole address; podman's may add a part of the repository.
        let name = reference.name();
        let scope = |key: &'_ str| match key.split_once("://") {
            Some((_, rest)) => canonical_host(rest.split('/').next().unwrap_or("")),
            None => canonical_host(key),
        };
        let fits = |scope: String| !scope.is_empty() && Path::new(&name).starts_with(scope);
        let fitting = self.auths.iter().filter(|(key, _)| fits(scope(key)));
        let best = fitting.max_by_key(|(key, _)| scope(key).len());

        let own_helper = self.cred_helpers.iter().find(|(key, _)| scope(key) == reference.host);
        let helper = own_helper.map_or(&self.creds_store, |(_, helper)| helper);
        // A helper knows a registry by the address under which it was saved.
        let address = best.map(|(key, _)| key.as_str()).filter(|key| key.contains("://"));
        if !helper.is_empty()
            && let Some(credentials) =
                ask_helper(helper, address.unwrap_or(reference.login_address()))?
        {
            return Ok(Some(credentials));
        }
        let Some((_, login)) = best else { return Ok(None) };
        Ok(if !login.identitytoken.is_empty() {
            Some(Credentials::Identity(login.identitytoken.clone()))
        } else if !login.auth.is_empty() {
            let pair = BASE64_STANDARD.decode(login.auth.trim());
            let pair = pair.map_err(|_| Error::new("an `auth` is not base64"))?;
            Some(Credentials::Password(BASE64_STANDARD.encode(pair)))
        } else {
            (!login.username.is_empty()).then(|| password(&login.username, &login.password))
        })
    }
}

fn ask_helper(helper: &str, host: &str) -> Result<Option<Credentials>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    // A pipe each way, so that the secret never touches a disk.
    let (answers, its_end) = io::pipe()?;
    let mut question = tempfile::tempfile()?;
    question.write_all(host.as_bytes()).and_then(|()| question.rewind())?;
    let mut command = Invocation::new(&program).arg("get").command();
    command.stdin(question).stdout(its_end).stderr(Stdio::null());
    let child = Group::spawn(command)?;
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(io::read_to_string(answers.take(files::MEGABYTE))));
    let ending = child.wait(HELPER_TIMEOUT)?;
    let text = receiver.recv_timeout(HELPER_TIMEOUT).map_err(Error::of)??;

    if ending.is_success() {
        let Answer { username, secret } = parse(&text).map_err(files::naming(program.as_ref()))?;
        return Ok(match username.as_str() {
            "<token>" => Some(Credentials::Identity(secret)),
            _ => (!secret.is_empty()).then(|| password(&username, &secret)),
        });
    }
    // The helpers' protocol fixes this sentence as the answer for "none saved".
    match text.contains("credentials not found") {
        true => Ok(None),
        false => Err(Error::new(format!("{} {ending}", show(&program)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_to_docker_hub_is_found_under_each_of_its_names() {
        let has_login = |key: &str, image: &str| {
            let text = format!(r#"{{"auths":{{"{key}":{{"auth":"dTpw"}}}}}}"#);
            parse::<Settings>(&text).unwrap().lookup(&image.parse().unwrap()).unwrap().is_some()
        };
        for key in ["https://index.docker.io/v1/", "docker.io", "docker.io/library"] {
            assert!(has_login(key, "debian:12"), "{key}");
            assert!(!has_login(key, "docker.io.example.com/library/debian"), "{key}");
        }
    }
}
