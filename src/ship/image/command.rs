//! `--entrypoint` and `--cmd`, which are written as in a Containerfile.

use std::str::FromStr;

pub const SHELL: &str = "/bin/sh";

/// The words that a container's runtime executes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command(pub Vec<String>);

impl FromStr for Command {
    type Err = String;

    /// A JSON list of words, or else a line for the shell. Nothing at all is the empty list.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // `[ -e x ]` is a shell command. Anything else that starts so was meant as a list.
        let is_list = text.strip_prefix('[').is_some_and(|rest| {
            !rest.starts_with(' ') || rest.trim_start().starts_with(['"', '\'', ']'])
        });
        match serde_json::from_str(text) {
            Ok(words) => Ok(Self(words)),
            Err(_) if text.is_empty() => Ok(Self(Vec::new())),
            Err(error) if is_list => {
                Err(format!("a list must be JSON, such as '[\"app\", \"-v\"]': {error}"))
            }
            Err(_) => Ok(Self([SHELL, "-c", text].map(String::from).to_vec())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_executed_and_other_text_goes_to_the_shell() {
        let words = |text: &str| text.parse::<Command>().map(|command| command.0.join("|"));
        assert_eq!(words(r#" [ "app", "a b" ] "#).unwrap(), "app|a b");
        assert_eq!(words("app $HOME").unwrap(), "/bin/sh|-c|app $HOME");
        assert_eq!(words("[ -e x ] && app").unwrap(), "/bin/sh|-c|[ -e x ] && app");
        assert_eq!((words("[]").unwrap(), words("").unwrap()), (String::new(), String::new()));
        for mistake in ["['app']", "[app]", r#"["app",]"#, "[1]"] {
            assert!(words(mistake).is_err(), "{mistake}");
        }
    }
}
