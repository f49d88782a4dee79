//! Findings for a person.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use foldhash::{HashMap, HashSet};

use super::finding::{Evidence, Finding, Severity, summary};
use super::topic::TopicId;
use crate::format::prose::plural;

/// A brief report shows every finding if there are no more than this.
const FEW: usize = 10;
/// Otherwise each rule gets this many in full, and then this many headlines.
const IN_FULL: usize = 3;
const HEADLINES: usize = 8;
const EVIDENCE_LINES: usize = 6;
/// Evidence longer than this, such as a search path, is shown once in a brief report.
const LONG_LINE: usize = 160;
/// How many characters of a longer line a brief report keeps, from its start and from its end.
const CLIPPED: (usize, usize) = (220, 80);

/// Colour only adds emphasis; the words carry all the meaning.
#[derive(Clone, Copy, Debug)]
pub struct Palette {
    pub colour: bool,
}

impl Palette {
    fn paint(self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.into() }
    }

    pub fn severity(self, severity: Severity, text: &str) -> String {
        let colour = match severity {
            Severity::Error => AnsiColor::Red,
            Severity::Warning => AnsiColor::Yellow,
            Severity::Note => AnsiColor::Cyan,
        };
        self.paint(colour.on_default().bold(), text)
    }

    pub fn bold(self, text: &str) -> String {
        self.paint(Style::new().bold(), text)
    }
}

/// Each finding, then one line: "SUBJECT: 1 error, no warnings".
pub fn text(findings: &[Finding], subject: &str, palette: Palette) -> String {
    Page::new(palette, false).write(findings, subject)
}

/// As [`text`], cut to a length that can be read. It says so if it leaves anything out.
pub fn brief(findings: &[Finding], subject: &str, palette: Palette) -> String {
    Page::new(palette, true).write(findings, subject)
}

struct Page<'a> {
    text: String,
    palette: Palette,
    is_brief: bool,
    has_cuts: bool,
    long_lines: HashSet<&'a Evidence>,
}

impl<'a> Page<'a> {
    fn new(palette: Palette, is_brief: bool) -> Self {
        let (text, long_lines) = Default::default();
        Self { text, palette, is_brief, has_cuts: false, long_lines }
    }

    fn write(mut self, findings: &'a [Finding], subject: &str) -> String {
        let is_long = findings.len() > FEW;
        let mut seen: HashMap<(TopicId, Severity), usize> = HashMap::default();
        let mut hidden = 0;
        // Findings about one file that share a fix are shown together.
        let is_one_cause = |a: &Finding, b: &Finding| {
            (&a.path, &a.help) == (&b.path, &b.help) && a.path.file_name().is_some()
        };
        for group in findings.chunk_by(is_one_cause) {
            let (mut full, mut headlines) = (Vec::new(), Vec::new());
            for finding in group {
                let count = seen.entry((finding.rule, finding.severity)).or_default();
                *count += 1;
                match *count {
                    count if count <= IN_FULL || !(self.is_brief && is_long) => full.push(finding),
                    count if count <= IN_FULL + HEADLINES => headlines.push(finding),
                    _ => hidden += 1,
                }
            }
            self.has_cuts |= full.len() < group.len();
            self.group(&full);
            headlines.iter().for_each(|finding| self.headline(finding));
        }
        self.blank_line();
        if is_long {
            _ = writeln!(self.text, "by rule: {}", by_rule(findings));
        }
        match hidden {
            0 if !self.has_cuts => {}
            0 => self.text += "this report is shortened; -v shows all of it\n",
            _ => _ = writeln!(self.text, "-v shows {}", plural(hidden, "more finding")),
        }
        self.text + &format!("{subject}: {}\n", summary(findings))
    }

    fn blank_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn group(&mut self, group: &[&'a Finding]) {
        let Some(first) = group.first() else { return };
        self.blank_line();
        let mut shown: HashSet<&Evidence> = HashSet::default();
        for finding in group {
            self.headline(finding);
            self.evidence(finding.evidence.iter().filter(|line| !shown.contains(line)).collect());
            shown.extend(&finding.evidence);
        }
        if let Some(owner) = first.component_line() {
            _ = writeln!(self.text, "  {owner}");
        }
        if !first.help.is_empty() {
            _ = writeln!(self.text, "  help: {}", first.help.replace('\n', "\n  "));
        }
        self.text.push('\n');
    }

    fn headline(&mut self, finding: &Finding) {
        let label = format!("{}[{}]", finding.severity.name(), finding.rule);
        let label = self.palette.severity(finding.severity, &label);
        let headline = self.clip(finding.headline());
        _ = writeln!(self.text, "{label}: {}", self.palette.bold(&headline));
    }

    fn evidence(&mut self, mut lines: Vec<&'a Evidence>) {
        let (all, mut gap) = (lines.len(), 0);
        if self.is_brief {
            lines
                .retain(|line| line.to_string().len() <= LONG_LINE || self.long_lines.insert(line));
            // The last line names the other files that are affected.
            if lines.len() > EVIDENCE_LINES + 1 {
                gap = lines.drain(EVIDENCE_LINES - 2..lines.len() - 1).count();
            }
            self.has_cuts |= lines.len() < all;
        }
        for (index, line) in lines.iter().enumerate() {
            if gap > 0 && index + 1 == lines.len() {
                _ = writeln!(self.text, "  ... {}", plural(gap, "more line"));
            }
            let line = self.clip(&line.to_string());
            _ = writeln!(self.text, "  {line}");
        }
    }

    fn clip(&mut self, line: &str) -> String {
        let (start, end) = CLIPPED;
        if !self.is_brief || line.len() <= start + end + 20 {
            return line.into();
        }
        self.has_cuts = true;
        let (start, end) =
            (line.floor_char_boundary(start), line.ceil_char_boundary(line.len() - end));
        format!("{} ... {}", &line[..start], &line[end..])
    }
}

/// "12 unresolved, 1 runpath", in the order of the findings.
fn by_rule(findings: &[Finding]) -> String {
    let mut counts: Vec<(TopicId, usize)> = Vec::new();
    for finding in findings {
        match counts.iter_mut().find(|(rule, _)| *rule == finding.rule) {
            Some((_, count)) => *count += 1,
            None => counts.push((finding.rule, 1)),
        }
    }
    counts.iter().map(|(rule, count)| format!("{count} {rule}")).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Palette = Palette { colour: false };

    #[test]
    fn a_brief_report_has_a_bounded_size_and_the_full_one_has_every_line() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let findings: Vec<Finding> = (0..random.usize(..300))
                .map(|index| {
                    let (rule, path) = (TopicId::Check(["a", "b"][index % 2]), index.to_string());
                    let finding = Finding::new(rule, Severity::Error, &path, format!("<{path}>"));
                    (0..random.usize(..40)).fold(finding, |finding, line| {
                        finding.detail(format!("{line} {}", "é".repeat(random.usize(..400))))
                    })
                })
                .collect();
            let (full, brief) = (text(&findings, "t", PLAIN), brief(&findings, "t", PLAIN));
            let lines = findings.iter().map(|finding| finding.evidence.len() + 2);
            assert_eq!(
                full.lines().count(),
                lines.sum::<usize>() + 1 + usize::from(findings.len() > FEW)
            );
            assert!(brief.lines().count() < 100 && brief.lines().all(|line| line.len() < 330));
            assert_eq!(brief.lines().last(), full.lines().last());
            assert_eq!(brief != full, brief.contains("-v shows"), "seed {seed}");
        }
    }
}
