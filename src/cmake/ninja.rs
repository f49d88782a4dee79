//! Ninja's status lines.

/// The two numbers of a line that starts with `[done/total]`.
pub fn count(line: &str) -> Option<(u64, u64)> {
    let (done, total) = line.strip_prefix('[')?.split_once(']')?.0.split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_count_at_the_start_of_a_line_is_one() {
        assert_eq!(count("[12/340] Building CXX object a/b.o"), Some((12, 340)));
        for other in ["[1/2", " [1/2] x", "[ 50%] a/b", "[a/b] x", "[1/2/3]", "[2026/01 x]", ""] {
            assert_eq!(count(other), None, "{other}");
        }
    }
}
