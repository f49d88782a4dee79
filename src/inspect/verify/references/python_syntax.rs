//! Python's text as statements: enough to tell code from strings and comments.

#[derive(Default)]
pub struct Statement<'a> {
    pub line: usize,
    /// 0 outside every block.
    pub indent: usize,
    /// On one line, with `""` for each string.
    pub code: String,
    /// As they are written, without their quotes.
    pub strings: Vec<&'a str>,
}

pub struct Import<'a> {
    /// With its leading dots.
    pub module: &'a str,
    /// What `from` takes of it: modules or variables.
    pub members: Vec<&'a str>,
}

pub fn statements(text: &str) -> Vec<Statement<'_>> {
    let mut all = Vec::new();
    let (mut current, mut depth, mut line) = (Statement::default(), 0_usize, 1);
    let mut rest = text.trim_start_matches('\u{feff}');
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if current.code.is_empty() {
            current.line = line;
        }
        match first {
            '#' => length = rest.find('\n').unwrap_or(rest.len()),
            '\\' => length = rest.find('\n').map_or(rest.len(), |end| end + 1),
            '"' | '\'' => {
                let string;
                (string, length) = string_at(rest);
                current.strings.push(string);
                current.code += "\"\"";
            }
            '\n' if depth == 0 => all.push(std::mem::take(&mut current)),
            ' ' | '\t' | '\r' if current.code.is_empty() => current.indent += 1,
            _ => {
                depth += usize::from("([{".contains(first));
                depth = depth.saturating_sub(usize::from(")]}".contains(first)));
                current.code.push(if first.is_whitespace() { ' ' } else { first });
            }
        }
        line += rest[..length].matches('\n').count();
        rest = &rest[length..];
    }
    all.push(current);
    all.retain(|statement| !statement.code.is_empty());
    all
}

/// The string that `text` starts with, and its length with the quotes.
fn string_at(text: &str) -> (&str, usize) {
    let is_long = text.starts_with("\"\"\"") || text.starts_with("'''");
    let (quote, body) = text.split_at(if is_long { 3 } else { 1 });
    let mut characters = body.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => _ = characters.find(|(_, escaped)| *escaped != '\r'),
            '\n' if !is_long => return (&body[..at], at + 1),
            _ if body[at..].starts_with(quote) => return (&body[..at], at + 2 * quote.len()),
            _ => {}
        }
    }
    (body, text.len())
}

impl Statement<'_> {
    pub fn imports(&self) -> Vec<Import<'_>> {
        fn names(list: &str) -> impl Iterator<Item = &str> {
            list.split(',').filter_map(|item| item.split([' ', '(', ')']).find(|w| !w.is_empty()))
        }
        let mut imports = Vec::new();
        // After a colon, the rest of the line is a block.
        for code in self.code.split(';').take_while(|code| !code.contains(':')).map(str::trim) {
            if let Some(list) = code.strip_prefix("import ") {
                imports.extend(names(list).map(|module| Import { module, members: Vec::new() }));
            } else if let Some((module, list)) =
                code.strip_prefix("from ").and_then(|rest| rest.split_once(" import"))
            {
                imports.push(Import { module: module.trim(), members: names(list).collect() });
            }
        }
        imports
    }
}

/// The statements of a function that lie in no further block of it.
pub fn body<'a, 'b>(all: &'a [Statement<'b>], function: &str) -> Vec<&'a Statement<'b>> {
    let head = format!("def {function}(");
    let start = all.iter().rposition(|own| own.indent == 0 && own.code.starts_with(&head));
    let rest = start.map_or(&[][..], |start| &all[start + 1..]);
    let inside = rest.iter().take_while(|own| own.indent > 0);
    inside.filter(|own| own.indent == rest[0].indent).collect()
}
