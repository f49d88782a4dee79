//! Strings without the folders of their paths. Those say where the code was compiled, which
//! `__FILE__` and the names of lambdas bring into it. hiprtc takes a new folder each time.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

/// What is before an absolute path, and then its folders. A space ends it unless the words around it
/// could be a folder's name.
static FOLDERS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?:^|[\x00\t\n "'`(\[<=:,])(/[A-Za-z_.](?:[^\x00\t\n /]*/|[^\x00\t\n/%:,=]*[^\x00\t\n /]/)+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// `data` without the zeros at its end, if it is all text.
pub fn of(data: &[u8]) -> Option<&str> {
    let is_text = |own: char| !own.is_control() || "\0\t\n\r\x1b".contains(own);
    let text = str::from_utf8(data).ok()?.trim_end_matches('\0');
    (!text.is_empty() && text.chars().all(is_text)).then_some(text)
}

/// `None` unless `data` is all text, and has an absolute path.
pub fn without_folders(data: &[u8]) -> Option<String> {
    let text = of(data).filter(|text| text.contains('/'))?;
    let (mut kept, mut copied) = (String::new(), 0);
    for folders in FOLDERS.captures_iter(text).filter_map(|found| found.get_group(1)) {
        kept += &text[copied..=folders.start];
        copied = folders.end;
    }
    (copied > 0).then(|| kept + &text[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folders_of_absolute_paths_are_left_out() {
        for (text, kept) in [
            ("/tmp/comgr-1a2b3c/input/CompileSource\0", "/CompileSource"),
            ("/home/é/my runs (2)/a%2Fb/06:14/k.hip", "/k.hip"),
            (
                "f() [F = (lambda at /a/b.hip:3:4), G = /c/d.h]",
                "f() [F = (lambda at /b.hip:3:4), G = /d.h]",
            ),
            ("/a/b.h included from /c/d.h", "/b.h included from /d.h"),
            ("/a/b.hip: %d/%d of x/y\0/c/d", "/b.hip: %d/%d of x/y\0/d"),
        ] {
            assert_eq!(without_folders(text.as_bytes()).as_deref(), Some(kept));
        }
        for text in ["a / b / c", "(a)/b/c", "in/out/k.hip", "/01/2", "/k.hip", "/a/b\x01"] {
            assert_eq!(without_folders(text.as_bytes()), None, "{text}");
        }
    }
}
