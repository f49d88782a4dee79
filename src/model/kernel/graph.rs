//! A kernel with all that it can reach, in a form that does not depend on addresses.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use goblin::elf::section_header::{SHT_DYNSYM, SHT_SYMTAB};

use super::image::Image;
use super::isa;
use super::name::stable;
use super::object::Object;
use super::pieces::{Piece, Pieces};
use super::spans::spans;
use crate::format::digest::Digest;
use crate::model::gpu_code::{Result, corrupt};

/// Symbols may overlap, but must not make us hash an object many times over.
const MOST_OVERLAP: u64 = 16;

#[derive(Debug)]
struct Node {
    contents: Digest,
    size: u64,
    /// Only of data that is shared. Functions and constants count by their contents alone.
    name: Option<String>,
    /// For each address in it, in order, what that may mean.
    references: Vec<Vec<Meaning>>,
}

#[derive(Debug)]
struct Meaning {
    node: usize,
    offset: i64,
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
    /// Of an address's meanings, those count that fit both objects. Each of them must be the same.
    fn is_same(&self, other: &Self) -> bool {
        let Some(first) = self.index.zip(other.index) else { return self.index == other.index };
        let (mut seen, mut waiting) = (HashSet::from_iter([first]), vec![first]);
        while let Some((left, right)) = waiting.pop() {
            let (left, right) = (&self.nodes[left], &other.nodes[right]);
            let outline = |node: &Node| (node.contents, node.size, node.references.len());
            if outline(left) != outline(right) {
                return false;
            }
            for (lefts, rights) in left.references.iter().zip(&right.references) {
                let pairs =
                    lefts.iter().flat_map(|left| rights.iter().map(move |right| (left, right)));
                let fitting = Vec::from_iter(pairs.filter(|(left, right)| {
                    left.offset == right.offset
                        && self.nodes[left.node].name == other.nodes[right.node].name
                }));
                if fitting.is_empty() && lefts.len() + rights.len() > 0 {
                    return false;
                }
                let nodes = fitting.iter().map(|(left, right)| (left.node, right.node));
                waiting.extend(nodes.filter(|pair| seen.insert(*pair)));
            }
        }
        true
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
        let pieces = Pieces::divide(&image, &spans(object, &symbols, &entries));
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
        let node = |(index, piece): (usize, &Piece<'_>)| {
            let targets = || image.references_from(&piece.addresses).iter().map(|own| own.to);
            let mut used = Vec::from_iter(targets());
            used.sort_unstable();
            let meanings = |address: u64| {
                let offset = |node: usize| address.wrapping_sub(pieces.all[node].addresses.start);
                let meant = pieces.meant(address, index, &used).into_iter();
                meant.map(|node| Meaning { node, offset: offset(node) as i64 }).collect()
            };
            Node {
                contents: self.contents(piece),
                size: if piece.is_code { 0 } else { piece.addresses.end - piece.addresses.start },
                name: piece.name.filter(|_| piece.is_shared).map(variable_name),
                references: targets().map(meanings).collect(),
            }
        };
        Ok(pieces.all.iter().enumerate().map(node).collect())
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
