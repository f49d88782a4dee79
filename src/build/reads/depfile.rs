//! The dependency file that a compiler writes with `-MD`.

use std::path::PathBuf;

use crate::sys::paths;

/// The files that its rules depend on.
pub fn inputs(text: &[u8]) -> Vec<PathBuf> {
    let (mut all, mut word, mut rest) = (Vec::new(), Vec::new(), text);
    loop {
        let length = match rest {
            [b'\\', byte @ (b' ' | b'#'), ..] | [b'$', byte @ b'$', ..] => {
                word.push(*byte);
                2
            }
            [b'\\', b'\n', ..] | [b' ' | b'\t' | b'\n', ..] | [] => {
                if word.last().is_some_and(|last| *last != b':') {
                    all.push(paths::from_bytes(&word).into());
                }
                word.clear();
                1
            }
            [byte, ..] => {
                word.push(*byte);
                1
            }
        };
        match rest.get(length..) {
            Some(after) => rest = after,
            None => return all,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_names_survive_the_compilers_escapes() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut name = || -> String {
                let length = random.usize(1..9);
                (0..length)
                    .map(|_| random.choice("ab /.$#é".chars().collect::<Vec<_>>()).unwrap())
                    .collect()
            };
            let names = [name(), name(), name()];
            let [a, b, c] = names
                .each_ref()
                .map(|name| name.replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#"));
            let text = format!("x.o: {a} {b} \\\n {c}\n\n{c}:");
            assert_eq!(inputs(text.as_bytes()), names.map(PathBuf::from), "{text}");
        }
    }
}
