//! Counts and lists in a sentence.

pub fn plural(count: usize, noun: &str) -> String {
    match count {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

/// "a, b, c and 4 more".
pub fn some_of(items: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let (mut named, mut rest) = (Vec::new(), 0);
    for item in items {
        if named.len() < most { named.push(item.to_string()) } else { rest += 1 }
    }

    match rest {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}
