//! Conditions of which only a part is known.

/// Longer expressions are left open, which bounds the recursion.
const TOKEN_LIMIT: usize = 256;

/// In this order, "and" is the minimum and "or" the maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Open,
    Yes,
}

impl From<bool> for Truth {
    fn from(value: bool) -> Self {
        if value { Self::Yes } else { Self::No }
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Open => Self::Open,
            Self::Yes => Self::No,
        }
    }
}

/// How a language spells its logic.
pub struct Operators {
    pub not: &'static str,
    pub and: &'static str,
    pub or: &'static str,
}

impl Operators {
    /// `test` judges each run of tokens that has no logic in it.
    pub fn evaluate(&self, tokens: &[&str], test: &impl Fn(&[&str]) -> Truth) -> Truth {
        if tokens.len() > TOKEN_LIMIT {
            return Truth::Open;
        }
        let sides = |at: usize| [&tokens[..at], &tokens[at + 1..]].map(|s| self.evaluate(s, test));
        if let Some([left, right]) = outside_brackets(tokens, self.or).map(sides) {
            return left.max(right);
        }
        if let Some([left, right]) = outside_brackets(tokens, self.and).map(sides) {
            return left.min(right);
        }
        match tokens {
            [first, rest @ ..] if *first == self.not => !self.evaluate(rest, test),
            ["(", inner @ .., ")"] => self.evaluate(inner, test),
            _ => test(tokens),
        }
    }
}

fn outside_brackets(tokens: &[&str], wanted: &str) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth == 0 && *token == wanted
    })
}

/// The `if` blocks around a line, the innermost last.
#[derive(Default)]
pub struct Branches(Vec<Branch>);

struct Branch {
    is_reached: Truth,
    /// Whether a later branch of the same block still has its turn.
    is_next_tried: Truth,
}

impl Branches {
    pub fn is_reached(&self) -> Truth {
        self.0.last().map_or(Truth::Yes, |branch| branch.is_reached)
    }

    pub fn begin(&mut self, condition: Truth) {
        self.enter(self.is_reached(), condition);
    }

    pub fn otherwise(&mut self, condition: Truth) {
        if let Some(last) = self.0.pop() {
            self.enter(last.is_next_tried, condition);
        }
    }

    pub fn end(&mut self) {
        self.0.pop();
    }

    fn enter(&mut self, is_tried: Truth, condition: Truth) {
        let (is_reached, is_next_tried) = (is_tried.min(condition), is_tried.min(!condition));
        self.0.push(Branch { is_reached, is_next_tried });
    }
}
