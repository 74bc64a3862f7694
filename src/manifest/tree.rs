//! A YAML document as a flat array of nodes that point into the text. Aliases are never expanded.

use std::{borrow::Cow, fmt};

use foldhash::HashMap;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};
use smallvec::SmallVec;

use super::{Span, scalar::Scalar};

const MOST_ALIASED_NODES: u64 = 1_000_000;
const DEEPEST: u32 = 200;

#[derive(Debug, Default, thiserror::Error)]
#[error("{message}")]
pub struct Flaw {
    pub message: String,
    pub span: Option<Span>,
    pub is_template: bool,
}

impl Flaw {
    pub fn at(span: Span, message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), span: Some(span), is_template: false }
    }

    fn too_deep(span: Span) -> Self {
        Self::at(span, format!("this is nested past the limit of {DEEPEST} levels"))
    }

    pub fn template(span: Span) -> Self {
        Self { is_template: true, ..Self::at(span, "this is a template") }
    }
}

#[derive(Clone, Copy)]
enum Shape {
    /// A range of the source or, where unescaping or folding changed it, of `Tree::rewritten`.
    Scalar {
        start: u32,
        end: u32,
        rewritten: bool,
        plain: bool,
    },
    /// With the index that follows its last descendant.
    Map(u32),
    List(u32),
    Alias(u32),
}

struct Node {
    shape: Shape,
    span: Span,
}

/// The size and depth that a node would have with its aliases expanded.
#[derive(Clone, Copy)]
struct Extent {
    nodes: u64,
    depth: u32,
}

#[derive(Clone, Copy)]
struct Measured {
    index: usize,
    /// 0 where it has none.
    anchor: usize,
    extent: Extent,
}

/// A scalar as it is written.
#[derive(Clone, Copy)]
struct Written<'t> {
    text: &'t str,
    /// Without quotes, so that YAML may read it as something other than a string.
    is_plain: bool,
}

#[derive(Default)]
struct Tree<'s> {
    source: &'s str,
    rewritten: String,
    nodes: Vec<Node>,
    /// The containers that have begun.
    open: Vec<Measured>,
    anchors: HashMap<usize, Measured>,
    /// What aliases may still add. It grows with the file, so only a bomb runs out.
    allowance: u64,
}

/// Hands over each document in turn, and stops at the first flaw.
pub fn parse(source: &str, mut each: impl FnMut(Value) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let mut tree = Tree { source, allowance: MOST_ALIASED_NODES, ..Tree::default() };
    for piece in pieces(source) {
        let mut reached = piece.start;
        for event in Parser::new_from_str(&source[piece.clone()]) {
            let offset = |marker: granit_parser::Marker| (piece.start + marker.byte_offset().unwrap_or(0)) as u32;
            let (event, span) = event.map_err(|error| syntax_flaw(source, reached, offset(*error.marker()), &error))?;
            reached = offset(span.start) as usize;
            if !matches!(event, Event::DocumentEnd { .. }) {
                tree.push(event, offset(span.start)..offset(span.end))?;
            } else if !tree.nodes.is_empty() {
                each(Value { tree: &tree, index: 0 })?;
                tree.nodes.clear();
                tree.rewritten.clear();
                tree.anchors.clear();
            }
        }
    }
    Ok(())
}

/// kubectl also takes JSON objects one after another, as `jq` prints them, which is not YAML.
fn pieces(source: &str) -> Vec<std::ops::Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    let mut values = serde_json::Deserializer::from_str(source).into_iter::<serde::de::IgnoredAny>();
    while source[start..].trim_start().starts_with('{') && values.next().is_some_and(|value| value.is_ok()) {
        pieces.push(std::mem::replace(&mut start, values.byte_offset())..start);
    }
    let last = pieces.pop().map_or(0, |last| last.start);
    pieces.push(last..source.len());
    pieces
}

fn syntax_flaw(source: &str, reached: usize, at: u32, error: &ScanError) -> Flaw {
    let at = source.floor_char_boundary(at as usize);
    let span = at as u32..source.ceil_char_boundary(at + 1) as u32;
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return Flaw::too_deep(span);
    }
    let from = source[..source.floor_char_boundary(reached.min(at))].rfind('\n').map_or(0, |found| found + 1);
    let to = source[at..].find('\n').map_or(source.len(), |found| at + found);
    let is_action = |line: &str| {
        line.trim_start().starts_with("{{") || line.trim_start().starts_with("{%") || line.contains(": {{")
    };
    if source[from..to].lines().any(is_action) {
        return Flaw::template(span);
    }
    Flaw::at(span, format!("this is not valid YAML: {}", error.info()))
}

impl Tree<'_> {
    fn push(&mut self, event: Event, span: Span) -> Result<(), Flaw> {
        let index = self.nodes.len();
        let (shape, anchor, extent) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = tag.map_or(matches!(style, ScalarStyle::Plain { .. }), |tag| {
                    matches!(tag.suffix(), "int" | "float" | "bool" | "null")
                });
                (self.store(Written { text: &value, is_plain: plain }), anchor_id, Extent { nodes: 1, depth: 1 })
            }
            Event::MappingStart { anchor_id, .. } | Event::SequenceStart { anchor_id, .. } => {
                if self.source.as_bytes()[span.start as usize..].starts_with(b"{{") {
                    return Err(Flaw::template(span));
                }
                self.check_depth(1, &span)?;
                self.open.push(Measured { index, anchor: anchor_id, extent: Extent { nodes: 1, depth: 1 } });
                let shape = if matches!(event, Event::MappingStart { .. }) { Shape::Map(0) } else { Shape::List(0) };
                self.nodes.push(Node { shape, span });
                return Ok(());
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let Some(container) = self.open.pop() else { return Ok(()) };
                if let Shape::Map(next) | Shape::List(next) = &mut self.nodes[container.index].shape {
                    *next = index as u32;
                }
                self.complete(container);
                return Ok(());
            }
            Event::Alias { anchor_id, .. } => {
                let &Measured { index: target, extent, .. } = self
                    .anchors
                    .get(&anchor_id)
                    .ok_or_else(|| Flaw::at(span.clone(), "this alias refers to a node that contains it"))?;
                self.check_depth(extent.depth, &span)?;
                let exceeded = || {
                    Flaw::at(
                        span.clone(),
                        "aliases expand this file past the limit of a million nodes plus ten times its own",
                    )
                };
                self.allowance = self.allowance.checked_sub(extent.nodes).ok_or_else(exceeded)?;
                (Shape::Alias(target as u32), 0, extent)
            }
            _ => return Ok(()),
        };
        self.nodes.push(Node { shape, span });
        self.complete(Measured { index, anchor, extent });
        Ok(())
    }

    fn check_depth(&self, more: u32, span: &Span) -> Result<(), Flaw> {
        match self.open.len() as u32 + more {
            ..=DEEPEST => Ok(()),
            _ => Err(Flaw::too_deep(span.clone())),
        }
    }

    fn store(&mut self, Written { text, is_plain: plain }: Written) -> Shape {
        let in_source = (text.as_ptr() as usize)
            .checked_sub(self.source.as_ptr() as usize)
            .filter(|&start| start + text.len() <= self.source.len());
        let start = in_source.filter(|_| !text.is_empty()).unwrap_or(self.rewritten.len());
        let rewritten = in_source.is_none() || text.is_empty();
        if rewritten {
            self.rewritten.push_str(text);
        }
        Shape::Scalar { start: start as u32, end: (start + text.len()) as u32, rewritten, plain }
    }

    fn complete(&mut self, node: Measured) {
        self.allowance += 10;
        if node.anchor != 0 {
            self.anchors.insert(node.anchor, node);
        }
        if let Some(Measured { extent: parent, .. }) = self.open.last_mut() {
            parent.nodes += node.extent.nodes;
            parent.depth = parent.depth.max(node.extent.depth + 1);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Value<'t> {
    tree: &'t Tree<'t>,
    index: u32,
}

#[derive(Clone)]
pub struct Entry<'t> {
    pub name: Cow<'t, str>,
    pub key: Value<'t>,
    pub value: Value<'t>,
}

pub type Entries<'t> = SmallVec<[Entry<'t>; 8]>;

impl Entry<'_> {
    /// The key, with its value where that is one word next to it.
    pub fn span(&self) -> Span {
        let (key, value) = (self.key.span(), self.value.span());
        let is_near = self.value.scalar().is_some() && (key.end..key.end + 100).contains(&value.end);
        key.start..if is_near { value.end } else { key.end }
    }
}

impl<'t> Value<'t> {
    fn node(self) -> &'t Node {
        &self.tree.nodes[self.index as usize]
    }

    fn resolved(self) -> Self {
        if let Shape::Alias(index) = self.node().shape { Self { index, ..self } } else { self }
    }

    pub fn span(self) -> Span {
        self.node().span.clone()
    }

    fn written(self) -> Option<Written<'t>> {
        let Shape::Scalar { start, end, rewritten, plain } = self.resolved().node().shape else { return None };
        let source = if rewritten { &self.tree.rewritten } else { self.tree.source };
        Some(Written { text: &source[start as usize..end as usize], is_plain: plain })
    }

    /// A scalar as it is written, whatever its type.
    pub fn text(self) -> Option<&'t str> {
        self.written().map(|written| written.text)
    }

    pub fn scalar(self) -> Option<Scalar<'t>> {
        self.written()
            .map(|Written { text, is_plain }| if is_plain { Scalar::resolve(text) } else { Scalar::Text(text) })
    }

    pub fn is_null(self) -> bool {
        self.scalar() == Some(Scalar::Null)
    }

    pub fn is_map(self) -> bool {
        matches!(self.resolved().node().shape, Shape::Map(_))
    }

    pub fn is_list(self) -> bool {
        matches!(self.resolved().node().shape, Shape::List(_))
    }

    fn after(self) -> u32 {
        if let Shape::Map(next) | Shape::List(next) = self.node().shape { next } else { self.index + 1 }
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let parent = self.resolved();
        let child = move |index| (index < parent.after()).then_some(Self { index, ..parent });
        std::iter::successors(child(parent.index + 1), move |previous| child(previous.after()))
    }

    /// Nothing, unless it is a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children().take_while(move |_| self.is_list())
    }

    /// In kubectl's order of precedence, lowest first: a merge overrides the keys above it.
    fn visit(self, each: &mut impl FnMut(Self, Self)) {
        let mut children = self.children().take_while(|_| self.is_map());
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            if !key.written().is_some_and(|key| key.is_plain && key.text == "<<") {
                each(key, value);
            } else if value.is_map() {
                value.visit(each);
            } else {
                value.items().collect::<Vec<_>>().into_iter().rev().for_each(|merged| merged.visit(each));
            }
        }
    }

    /// Of duplicate keys, the last.
    pub fn entries(self) -> Entries<'t> {
        let mut entries = Entries::new();
        self.visit(&mut |key, value| {
            entries.push(Entry { name: key.scalar().map(Scalar::into_key).unwrap_or_default(), key, value })
        });
        entries.reverse();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|a, b| a.name == b.name);
        entries
    }

    pub fn entry(self, name: &'static str) -> Option<Entry<'t>> {
        let mut found = None;
        self.visit(&mut |key, value| {
            if key.text() == Some(name) {
                found = Some(Entry { name: name.into(), key, value });
            }
        });
        found
    }

    pub fn get(self, name: &'static str) -> Option<Self> {
        self.entry(name).map(|entry| entry.value)
    }
}
