//! The secrets that a text gives away: `API_KEY=value`, `--token value` and `scheme://user:password@`.

use crate::sys::script::is_variable_name;

/// A shorter value, such as `true`, would be found everywhere.
pub const SHORTEST: usize = 6;
const IN_NAMES: [&str; 6] = ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
/// Code and options have these for other things too.
const WORDS_OF_NAMES: [&str; 5] = ["KEY", "PASS", "AUTH", "PAT", "COOKIE"];
/// Only the end of its name tells `--token` from `--token-file` and `--max-tokens`.
const ENDS_OF_OPTIONS: [&str; 9] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "apikey",
    "accesskey",
    "secretkey",
];
const QUOTES: [char; 2] = ['"', '\''];

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    is_surely_secret(&name) || name.split(['_', ':']).any(|word| WORDS_OF_NAMES.contains(&word))
}

fn is_surely_secret(name: &str) -> bool {
    let name = name.to_uppercase().replace("TOKENIZ", "");
    let name = name.replace("API_KEY", "APIKEY").replace("API-KEY", "APIKEY");
    IN_NAMES.iter().any(|part| name.contains(part))
}

/// Whether the word after this one is a secret.
pub fn is_secret_option(word: &str) -> bool {
    let is_of_name = |letter: char| letter.is_ascii_lowercase() || "-_0123456789".contains(letter);
    word.starts_with('-')
        && !word.starts_with("--no-")
        && word.chars().all(is_of_name)
        && ENDS_OF_OPTIONS.iter().any(|end| word.replace(['-', '_'], "").ends_with(end))
}

/// The values in `--token value`, and in a list such as `'--token', 'value'`.
pub fn after_options(text: &str) -> Vec<&str> {
    let mut values = Vec::new();
    for at in memchr::memchr_iter(b'-', text.as_bytes()) {
        if text[..at].ends_with(is_of_option) {
            continue;
        }
        let after = text[at..].trim_start_matches(is_of_option);
        let rest = after.trim_start_matches(QUOTES).trim_start_matches(',');
        if rest.starts_with(' ') && is_secret_option(&text[at..text.len() - after.len()]) {
            values.extend(values_starting(rest.trim_start_matches(' ')));
        }
    }
    values.retain(|value| !value.starts_with(['-', '<', '[']) && !is_reference(value));
    values
}

fn is_of_option(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_".contains(letter)
}

/// Such as follows the name of an option in a sentence or in a program's help.
fn is_plain_word(value: &str) -> bool {
    let word = value.trim_end_matches(['.', ':']);
    word.bytes().all(|byte| byte.is_ascii_lowercase())
        || word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

pub fn find(text: &str) -> Vec<&str> {
    let assigned = text.match_indices('=').flat_map(|(at, _)| {
        let name = secret_name_ending(&text[..at]);
        name.into_iter().flat_map(move |name| {
            let values = values_starting(&text[at + 1..]).into_iter();
            values.filter(move |value| is_surely_secret(name) || !is_number(value))
        })
    });
    let passwords = text.match_indices("://").filter_map(|(at, _)| password(&text[at + 3..]));
    let is_value = |value: &&str| !is_reference(value) && !value.contains("[secret");
    let given = after_options(text).into_iter().filter(|value| !is_plain_word(value));
    assigned.chain(passwords).chain(given).filter(is_value).collect()
}

/// Code assigns to `token` and `key`, so a name in small letters counts only in an option or a query.
fn secret_name_ending(text: &str) -> Option<&str> {
    let is_of_name = |letter: char| letter.is_ascii_alphanumeric() || "_-:".contains(letter);
    let (before, name) = text.split_at(text.trim_end_matches(is_of_name).len());
    let is_secret = match name.strip_prefix("-D") {
        Some(define) => is_secret_name(define),
        None if name.starts_with('-') || before.ends_with(['?', '&']) => is_surely_secret(name),
        None => {
            let mut parts = name.split([':', '-']);
            parts.any(|part| !part.contains(char::is_lowercase) && is_secret_name(part))
        }
    };
    is_secret.then_some(name)
}

/// Without quotes, nothing tells whether a sign such as `;` ends the value. So it is read both ways.
fn values_starting(text: &str) -> Vec<&str> {
    let is_quoting = |letter: char| letter == '\\' || QUOTES.contains(&letter);
    let rest = text.trim_start_matches(is_quoting);
    let up_to = |is_end: &dyn Fn(char) -> bool| {
        rest.split(is_end).next().unwrap_or_default().trim_end_matches(is_quoting)
    };
    let ends_word = |letter: char| letter.is_whitespace() || QUOTES.contains(&letter);
    match text[..text.len() - rest.len()].chars().rfind(|letter| QUOTES.contains(letter)) {
        _ if rest.starts_with(|letter: char| letter.is_whitespace() || letter == '=') => Vec::new(),
        Some(quote) => vec![up_to(&|letter| letter == quote || letter == '\n')],
        None => vec![
            up_to(&ends_word).trim_end_matches([';', ',', ')']),
            up_to(&|letter| ends_word(letter) || ";,&|<>()`\\".contains(letter)),
        ],
    }
}

fn password(text: &str) -> Option<&str> {
    let authority = text.split(|own: char| own.is_whitespace() || "/\"".contains(own)).next()?;
    let (login, _) = authority.rsplit_once('@')?;
    let (_, password) = login.split_once(':')?;
    Some(if password.len() < SHORTEST && !is_reference(password) { login } else { password })
}

fn is_number(value: &str) -> bool {
    let hexadecimal = value.strip_prefix("0x").map(|digits| u32::from_str_radix(digits, 16));
    value.parse::<u32>().is_ok() || hexadecimal.is_some_and(|number| number.is_ok())
}

/// Such as `$TOKEN`, which a shell has yet to fill in.
fn is_reference(value: &str) -> bool {
    let refers = |rest: &str| rest.starts_with(['{', '(']) || is_variable_name(rest);
    value.strip_prefix('$').is_some_and(refers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_any_quoting() {
        for text in [
            "sh -c 'export HF_TOKEN=hidden1; false'",
            "A_KEY=hidden1;false",
            "OPTIONS=-DAPI_KEY=hidden1 -O3",
            r#""-Dapi_key=\"hidden1\"""#,
            r"'A_KEY='\''hidden1'\'' x'",
            "A_TOKEN:STRING=hidden1\n",
            "--api-key=hidden1",
            "https://host/?access_token=hidden1&a=b",
            r#"-DURL="https://bob:hidden1@host/x""#,
        ] {
            assert!(find(text).contains(&"hidden1"), "{text}");
        }
    }

    #[test]
    fn code_and_references_are_no_secrets() {
        let text = r#"token=next_token(); KEY_MASK=0xff00ff; A_KEY==OTHER_ONE -Rpass=inline
            A_TOKEN="${A_TOKEN:?}" "-DA_KEY=" "-DOTHER" https://a:$PASSWORD@host https://host:8080/a@b"#;
        assert_eq!(find(text), [""; 0]);
    }
}
