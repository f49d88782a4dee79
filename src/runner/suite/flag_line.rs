//! Flags as the value of `CMAKE_CXX_FLAGS`. CMake pastes that into its own code, then into Ninja's
//! and a shell's, and no quoting survives all three; so odd flags go into a response file.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::sys::process::Invocation;
use crate::sys::{Result, paths};

pub struct FlagLines {
    folder: PathBuf,
    files: Vec<(PathBuf, OsString)>,
}

impl FlagLines {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, files: Vec::new() }
    }

    pub fn line(&mut self, flags: Vec<OsString>) -> OsString {
        self.between("\"", flags)
    }

    /// For a variable, whose quotes a shell would keep. The folder's name must be plain.
    pub fn bare_line(&mut self, flags: Vec<OsString>) -> OsString {
        self.between("", flags)
    }

    fn between(&mut self, quote: &str, flags: Vec<OsString>) -> OsString {
        if flags.iter().all(|flag| *flag == *paths::quote(flag)) {
            return flags.join(" ".as_ref());
        }
        let file = self.folder.join(format!("flags-{}.rsp", self.files.len()));
        let line =
            [quote.as_ref(), "@".as_ref(), file.as_os_str(), quote.as_ref()].into_iter().collect();
        self.files.push((file, OsString::from_vec(flags.iter().flat_map(for_clang).collect())));
        line
    }

    /// Writes the response files, and returns commands that write them again, in `folder`.
    pub fn write(self, folder: &Path) -> Result<Vec<Invocation>> {
        let write = |(file, text): (PathBuf, OsString)| {
            fs_err::write(&file, text.as_bytes())?;
            let shell = Invocation::new("sh").args(["-c", r#"printf %s "$1" > "$0""#]);
            Ok(shell.arg(file).arg(text).folder(folder))
        };
        self.files.into_iter().map(write).collect()
    }
}

fn for_clang(flag: &OsString) -> Vec<u8> {
    let mut word = vec![b'"'];
    for byte in flag.as_bytes() {
        word.extend(b"\"\\".contains(byte).then_some(b'\\'));
        word.push(*byte);
    }
    word.extend(b"\"\n");
    word
}
