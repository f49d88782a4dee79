//! What a bisection comes to, as data.

use serde::Serialize;

use crate::sys::Error;

#[derive(Serialize)]
pub struct Bisected {
    /// The last tree that passes and the first that fails, as the user named them.
    pub good: String,
    pub bad: String,
    /// Each of these makes the command fail with no other.
    pub causes: Vec<Cause>,
    /// Units that were in no mix that could be judged without a guilty one.
    pub unchecked: Vec<String>,
}

#[derive(Serialize)]
pub struct Cause {
    /// It takes all of these to make the command fail.
    pub components: Vec<String>,
    /// Those of `components` that could not be tried apart.
    pub inseparable: Vec<String>,
    /// The guilty ones cannot be tried without these.
    pub needs: Vec<String>,
    /// The files of `components` that differ.
    pub files: Vec<String>,
    #[serde(flatten)]
    pub commits: Option<Commits>,
    /// Why no commit is named, though a stack was given.
    #[serde(serialize_with = "as_text", skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Serialize)]
pub struct Commits {
    pub source: String,
    /// One of these is the first bad commit. There are several only if some had to be skipped.
    pub suspects: Vec<Suspect>,
}

#[derive(Serialize)]
pub struct Suspect {
    pub commit: String,
    pub subject: String,
}

fn as_text<S: serde::Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::message).serialize(to)
}

impl Cause {
    /// The first bad commit, if it is known.
    pub fn commit(&self) -> Option<&Suspect> {
        match &self.commits.as_ref()?.suspects[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}
