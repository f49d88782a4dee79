//! The commands of a CMake file.

pub struct Command<'a> {
    /// In lower case.
    pub name: String,
    /// Without their quotes. Each inner bracket is one.
    pub arguments: Vec<&'a str>,
    pub line: usize,
}

/// `text` has its comments blanked out.
pub fn commands(text: &str) -> Vec<Command<'_>> {
    let (mut commands, mut rest, mut line) = (Vec::new(), text, 1);
    let lines_in = |part: &str| memchr::memchr_iter(b'\n', part.as_bytes()).count();
    while let Some((before, inside)) = rest.split_once('(') {
        line += lines_in(before);
        let name = before.split_whitespace().next_back().unwrap_or("").to_ascii_lowercase();
        let (arguments, after) = arguments(inside);
        commands.push(Command { name, arguments, line });
        line += lines_in(&inside[..inside.len() - after.len()]);
        rest = after;
    }
    commands
}

/// Those up to the bracket that ends the command, and the text after it.
fn arguments(mut rest: &str) -> (Vec<&str>, &str) {
    let (mut arguments, mut depth) = (Vec::new(), 0);
    loop {
        rest = rest.trim_ascii_start();
        let (argument, after) = match rest.as_bytes().first() {
            None => return (arguments, rest),
            Some(b')') if depth == 0 => return (arguments, &rest[1..]),
            Some(bracket @ (b'(' | b')')) => {
                depth += if *bracket == b'(' { 1 } else { -1 };
                rest.split_at(1)
            }
            Some(b'"') => {
                let (quoted, after) = until(&rest[1..], |byte| byte == b'"');
                (quoted, after.get(1..).unwrap_or(""))
            }
            Some(_) => in_long_brackets(rest).unwrap_or_else(|| {
                until(rest, |byte| byte.is_ascii_whitespace() || b"()\"".contains(&byte))
            }),
        };
        arguments.push(argument);
        rest = after;
    }
}

/// Splits before the first byte that `ends` it and is not escaped.
fn until(text: &str, ends: impl Fn(u8) -> bool) -> (&str, &str) {
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let is_end = !is_escaped && ends(byte);
        is_escaped = !is_escaped && byte == b'\\';
        is_end
    });
    text.split_at(end.unwrap_or(text.len()))
}

/// `[==[ ... ]==]`.
fn in_long_brackets(text: &str) -> Option<(&str, &str)> {
    let after = text.strip_prefix('[')?;
    let inside = after.trim_start_matches('=');
    let close = format!("]{}]", &after[..after.len() - inside.len()]);
    let inside = inside.strip_prefix('[')?;
    Some(inside.split_once(&close).unwrap_or((inside, "")))
}
