//! The values of the caller's variables that must not get into a bundle.

use std::path::Path;

use memchr::memmem;

use crate::sys::environment::Variables;

/// A shorter value, such as `true`, would be found everywhere.
const SHORTEST: usize = 6;
const IN_NAMES: [&str; 6] = ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
const WORDS_OF_NAMES: [&str; 5] = ["KEY", "PASS", "AUTH", "PAT", "COOKIE"];
const MASK: &[u8] = b"[secret]";

/// The longest first.
pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub fn among(variables: &Variables) -> Self {
        let mut secrets = Self(Vec::new());
        secrets.add(variables);
        secrets
    }

    /// Those whose name says so, and the password of any address.
    pub fn add(&mut self, variables: &Variables) {
        let mut values = Vec::new();
        for (name, value) in variables {
            let (name, value) = (name.to_string_lossy().to_uppercase(), value.to_string_lossy());
            let is_named = IN_NAMES.iter().any(|part| name.replace("TOKENIZ", "").contains(part))
                || name.split('_').any(|word| WORDS_OF_NAMES.contains(&word));
            let is_path = value.starts_with('/') && Path::new(&*value).exists();
            if is_named && !is_path {
                values.extend(value.lines().map(|line| line.trim().to_owned()));
            }
            let address = url::Url::parse(&value).ok();
            values.extend(address.and_then(|address| Some(address.password()?.to_owned())));
        }
        values.retain(|value| value.len() >= SHORTEST);
        self.0.extend(values.into_iter().map(String::into_bytes));
        self.0.sort_by_key(|value| std::cmp::Reverse(value.len()));
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| memmem::find(bytes, secret).is_some())
    }

    pub fn masked(&self, text: &[u8]) -> Vec<u8> {
        self.0.iter().fold(text.to_vec(), |text, secret| {
            let (mut masked, mut done) = (Vec::new(), 0);
            for at in memmem::find_iter(&text, secret) {
                masked.extend_from_slice(&text[done..at]);
                masked.extend_from_slice(MASK);
                done = at + secret.len();
            }
            masked.extend_from_slice(&text[done..]);
            masked
        })
    }
}
