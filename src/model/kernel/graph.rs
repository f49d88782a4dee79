//! A kernel with all that it can reach, in a form that does not depend on addresses.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};

use super::image::Image;
use super::name::stable;
use super::object::Object;
use super::pieces::{Doubt, Piece, Pieces};
use super::spans::spans;
use super::{isa, text};
use crate::format::digest::Digest;
use crate::model::gpu_code::{Result, corrupt};

/// Symbols may overlap, but must not make us hash an object many times over.
const MOST_OVERLAP: u64 = 16;

#[derive(Debug)]
struct Node {
    contents: Digest,
    size: u64,
    start: u64,
    end: u64,
    /// Only of variables.
    name: Option<String>,
    /// Functions and constants count by their contents alone.
    is_shared: bool,
    is_text: bool,
    has_path: bool,
    meant_with: Option<Doubt>,
    /// In order.
    addresses: Vec<Address>,
}

#[derive(Debug)]
struct Address {
    value: u64,
    /// The nodes that it is in, or at the end of.
    touched: Vec<usize>,
    doubt: Option<Doubt>,
}

impl Node {
    fn outline(&self) -> impl Eq {
        (self.contents, self.size, self.addresses.len())
    }

    fn shared_name(&self) -> Option<&String> {
        self.name.as_ref().filter(|_| self.is_shared)
    }
}

/// Where a kernel starts.
#[derive(Clone, Debug)]
struct Root {
    nodes: Arc<[Node]>,
    /// `None` if it has nothing but padding.
    index: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Body {
    descriptor: Digest,
    /// With every symbol. `None` if the object is stripped.
    full: Option<Root>,
    /// With the exported symbols only, for a comparison with an object that is stripped.
    stripped: Option<Root>,
}

impl Body {
    pub fn is_same(&self, other: &Self) -> bool {
        let roots = (self.full.as_ref().zip(other.full.as_ref()))
            .or(self.stripped.as_ref().zip(other.stripped.as_ref()));
        self.descriptor == other.descriptor && roots.is_some_and(|(own, other)| own.is_same(other))
    }
}

impl Root {
    /// An address may mean each piece that it is as far from in both objects. All must be the same.
    fn is_same(&self, other: &Self) -> bool {
        let Some(first) = self.index.zip(other.index) else { return self.index == other.index };
        let (mut seen, mut waiting) = (HashSet::from_iter([first]), vec![first]);
        let mut doubted = HashMap::default();
        while let Some((left, right)) = waiting.pop() {
            let (left, right) = (&self.nodes[left], &other.nodes[right]);
            if left.outline() != right.outline() {
                return false;
            }
            for (left, right) in left.addresses.iter().zip(&right.addresses) {
                let shift = right.value.wrapping_sub(left.value);
                let fits = |(left, right): &(usize, usize)| {
                    let (left, right) = (&self.nodes[*left], &other.nodes[*right]);
                    let is_one_path = left.has_path && left.outline() == right.outline();
                    let fits_end = is_one_path && right.end.wrapping_sub(left.end) == shift;
                    (right.start.wrapping_sub(left.start) == shift || fits_end)
                        && left.shared_name() == right.shared_name()
                };
                let pairs =
                    left.touched.iter().flat_map(|a| right.touched.iter().map(|b| (*a, *b)));
                let mut meant = Vec::from_iter(pairs.filter(fits));
                // Where two strings meet, it is the linker's choice which is next to the one that is meant.
                let nodes =
                    |(left, right): &(usize, usize)| (&self.nodes[*left], &other.nodes[*right]);
                if meant.iter().map(nodes).any(|(a, b)| a.is_text && a.outline() == b.outline()) {
                    meant.retain(|pair| {
                        let (a, b) = nodes(pair);
                        a.outline() == b.outline() || !(other.has_text(a) && self.has_text(b))
                    });
                }
                let mut is_explained = !meant.is_empty();
                if let Some(doubt) = left.doubt.max(right.doubt) {
                    let any_fits = match doubted.entry((doubt, shift)) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(new) => {
                            let Some(mut pairs) = self.variables(other, doubt) else {
                                return false;
                            };
                            let is_empty = pairs.is_empty();
                            pairs.retain(fits);
                            meant.extend(&pairs);
                            *new.insert(is_empty || !pairs.is_empty())
                        }
                    };
                    is_explained |= any_fits && left.touched.is_empty() && right.touched.is_empty();
                }
                if !is_explained {
                    return false;
                }
                waiting.extend(meant.into_iter().filter(|pair| seen.insert(*pair)));
            }
        }
        true
    }

    fn has_text(&self, text: &Node) -> bool {
        text.is_text && self.nodes.iter().any(|own| own.outline() == text.outline())
    }

    /// Pairs the variables that `doubt` extends to. `None` unless some were only added, or only removed.
    fn variables(&self, other: &Self, doubt: Doubt) -> Option<Vec<(usize, usize)>> {
        let is_meant = |node: &Node| node.meant_with.is_some_and(|own| own <= doubt);
        let both = self.nodes.iter().chain(other.nodes.iter());
        let names = HashSet::from_iter(both.filter(|own| is_meant(own)).flat_map(|own| &own.name));
        let [left, right] = [self, other].map(|root| {
            let mut all = Vec::from_iter(root.nodes.iter().enumerate().filter(|(_, own)| {
                is_meant(own) || own.name.as_ref().is_some_and(|name| names.contains(name))
            }));
            // The linker orders strings by a hash, which covers their folders.
            all.sort_by_key(|(_, own)| own.has_path.then_some(own.contents));
            // With any more doubt, the order of the rest counts: an address between them may now
            // mean another.
            if doubt == Doubt::Unaddressed {
                all.sort_by_key(|(_, own)| &own.name);
            }
            all
        });
        let is_growing = left.len() <= right.len();
        let (fewer, more) = if is_growing { (left, right) } else { (right, left) };
        let mut more = more.into_iter();
        let pair = |(index, own): (usize, &Node)| {
            let (partner, _) =
                more.find(|(_, other)| own.outline() == other.outline() && own.name == other.name)?;
            Some(if is_growing { (index, partner) } else { (partner, index) })
        };
        fewer.into_iter().map(pair).collect()
    }
}

/// The body of each kernel, from where its code starts and the hash of its descriptor.
pub fn bodies(object: &Object<'_>, target: &str, kernels: &[(u64, Digest)]) -> Result<Vec<Body>> {
    let image = Image::load(object)?;
    let mut entries = Vec::from_iter(kernels.iter().map(|(entry, _)| *entry));
    entries.sort_unstable();
    let mut hasher = Hasher { image: &image, target, entries: &entries, known: HashMap::default() };
    let mut roots = |table: u32| -> Result<Vec<Option<Root>>> {
        let Some(symbols) = object.symbols(table)? else { return Ok(vec![None; kernels.len()]) };
        let pieces =
            Pieces::divide(&image, &spans(object, &symbols, &entries), table == SHT_DYNSYM);
        let nodes = hasher.nodes(&pieces)?;
        let root = |entry| Some(Root { nodes: nodes.clone(), index: pieces.at(entry) });
        Ok(kernels.iter().map(|(entry, _)| root(*entry)).collect())
    };
    let both = roots(SHT_SYMTAB)?.into_iter().zip(roots(SHT_DYNSYM)?);
    let body = |((full, stripped), (_, descriptor)): (_, &(u64, Digest))| Body {
        descriptor: *descriptor,
        full,
        stripped,
    };
    Ok(both.zip(kernels).map(body).collect())
}

struct Hasher<'a> {
    image: &'a Image<'a>,
    target: &'a str,
    /// In order.
    entries: &'a [u64],
    /// Most pieces are the same with either table of symbols.
    known: HashMap<Range<u64>, Digest>,
}

impl Hasher<'_> {
    fn nodes(&mut self, pieces: &Pieces<'_>) -> Result<Arc<[Node]>> {
        let image = self.image;
        let stored = |section, addresses| image.bytes(section, addresses).len() as u64;
        let sections = image.object.sections.iter().enumerate();
        let whole: u64 = sections.map(|(index, own)| stored(index, &own.addresses)).sum();
        let parts: u64 = pieces.all.iter().map(|own| stored(own.section, &own.addresses)).sum();
        if parts > whole * MOST_OVERLAP {
            return corrupt("its symbols overlap");
        }
        let node = |piece: &Piece<'_>| {
            let targets = || image.references_from(&piece.addresses).iter().map(|own| own.to);
            let mut used = Vec::from_iter(targets());
            used.sort_unstable();
            let address = |value| Address {
                value,
                touched: pieces.touched(value, &used),
                doubt: pieces.doubt(value),
            };
            let data = (!piece.is_code).then(|| image.bytes(piece.section, &piece.addresses));
            let text = data.and_then(text::without_folders);
            let is_sized = !piece.is_code && text.is_none();
            Node {
                has_path: text.is_some(),
                contents: text.map_or_else(|| self.contents(piece), Digest::of),
                size: if is_sized { piece.addresses.end - piece.addresses.start } else { 0 },
                start: piece.addresses.start,
                end: piece.addresses.end,
                is_text: piece.is_text,
                name: piece.name.filter(|_| !piece.is_code).map(variable_name),
                is_shared: piece.is_shared,
                meant_with: pieces.meant_with(piece),
                addresses: targets().map(address).collect(),
            }
        };
        Ok(pieces.all.iter().map(node).collect())
    }

    fn contents(&mut self, piece: &Piece<'_>) -> Digest {
        let (bytes, start) =
            (self.image.bytes(piece.section, &piece.addresses), piece.addresses.start);
        *self.known.entry(piece.addresses.clone()).or_insert_with(|| {
            match piece.is_code && self.entries.binary_search(&start).is_err() {
                true => Digest::of(isa::without_loop_padding(bytes, start, self.target)),
                false => Digest::of(bytes),
            }
        })
    }
}

/// LLVM numbers the private variables that have one name: `count.1`.
fn variable_name(symbol: &[u8]) -> String {
    let name = String::from_utf8_lossy(symbol);
    let name = stable(&name);
    name.trim_end_matches(|digit: char| digit.is_ascii_digit())
        .strip_suffix('.')
        .unwrap_or(&name)
        .into()
}
