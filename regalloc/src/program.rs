//! A function as the allocator sees it: words with lives, the operands that name them, and moves.
//!
//! Instructions and moves are numbered in order, and *gap* `n` is the time after number `n`. So what instruction `n`
//! reads is live in gap `n - 1`, and what it writes in gap `n`. Each block starts with a gap of its own.

use crate::{Mask, Place, Registers};
use smallvec::SmallVec;
use std::ops::Range;
use tinsel_mir::{BlockId, InstId, Point};
use tinsel_tables::{ClassId, Tables};

pub type NodeId = u32;
pub const NONE: u32 = u32::MAX;

/// Some gaps in which a word holds one value.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
    /// The word whose definition made the value. Copies keep it.
    pub value: u32,
}

pub type Life = SmallVec<[Segment; 2]>;

pub struct Word {
    /// Sorted and apart. Once nodes are joined, only the words of a root have any.
    pub life: Life,
    /// What its definition gives it, or [`NONE`] if that is undefined.
    pub value: u32,
    /// The place of that definition's block in [`Program::blocks`].
    pub block: u32,
    /// The number that its definition moves to it, if that is all.
    pub constant: Option<i32>,
    /// Whether the inputs of a phi meet in it.
    pub is_of_phi: bool,
    pub is_read: bool,
    /// Whether it is read from where it lies. A move makes a constant anew, and does not read it.
    pub is_needed: bool,
}

impl Word {
    #[inline(always)]
    fn new(life: Life, value: u32, block: u32) -> Word {
        Word { life, value, block, constant: None, is_of_phi: false, is_read: false, is_needed: false }
    }
}

/// Where in its file a node may start: see [`Program::starts`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Starts {
    Class(ClassId),
    /// An entry of [`Program::other_starts`].
    Other(u32),
}

/// A virtual register, the register in which a phi's inputs meet, or one that holds a spilled operand for a moment.
pub struct Node {
    /// Its first word.
    pub first: u32,
    pub width: u8,
    pub file: u8,
    /// It lies so many words into `parent`. A root is its own parent, and stands for its bundle.
    pub offset: u8,
    pub parent: NodeId,
    /// Where its class may start. For a root, `bundle_starts` also heeds the other members.
    pub starts: Starts,
    pub bundle_starts: Starts,
    /// Where it would like to start.
    pub hint: Option<u8>,
    /// Whether it is written in lanes that other values may be waiting in.
    pub is_exclusive: bool,
    pub may_spill: bool,
    /// For a root: where the bundle is. A constant stands for whichever each word holds.
    pub place: Option<Place>,
    /// The instruction that it is for.
    pub origin: InstId,
}

impl Node {
    pub fn words(&self) -> Range<usize> {
        self.first as usize..self.first as usize + usize::from(self.width)
    }

    pub fn is_spilled(&self) -> bool {
        matches!(self.place, Some(Place::Slot(_) | Place::Constant(_)))
    }
}

/// Some words of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub node: NodeId,
    pub offset: u8,
    pub width: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A write that may come before the reads.
    EarlyWrite,
    /// A read that is moved into the register of the result which is so many mentions earlier.
    Tied(u8),
}

/// An operand of an instruction that stays.
#[derive(Clone, Copy, Debug)]
pub struct Mention {
    pub inst: InstId,
    pub position: u32,
    pub part: Part,
    /// What stands in for a spilled part, or [`NONE`].
    pub temporary: NodeId,
    pub index: u16,
    pub access: Access,
    /// Whether it is a result that comes late.
    pub is_slow: bool,
    /// Whether it is an input whose first word has a value.
    pub is_defined: bool,
    /// Whether its stand-in has been loaded by the time of its instruction.
    pub is_loaded: bool,
    pub depth: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub at: Point,
    pub position: u32,
    pub to: Part,
    pub from: Part,
    /// The word through which it goes if both ends are spilled, or [`NONE`].
    pub temporary: NodeId,
    pub depth: u8,
    pub in_all_lanes: bool,
}

impl Move {
    pub fn new(at: Point, position: u32, to: Part, from: Part, depth: u8) -> Move {
        Move { at, position, to, from, temporary: NONE, depth, in_all_lanes: false }
    }
}

pub struct Span {
    pub block: BlockId,
    pub gaps: Range<u32>,
}

pub struct Program<'a> {
    pub tables: &'a Tables,
    pub registers: &'a Registers,
    pub blocks: Vec<Span>,
    pub words: Vec<Word>,
    pub nodes: Vec<Node>,
    pub other_starts: Vec<Mask>,
    /// By position.
    pub mentions: Vec<Mention>,
    /// The mentions that are tied.
    pub ties: Vec<u32>,
    pub moves: Vec<Move>,
    /// The mentions whose stand-ins are loaded before another instruction.
    pub early_reloads: Vec<(InstId, usize)>,
    /// For each file, once nodes are joined.
    pub roots: Vec<Vec<NodeId>>,
    /// Whether any node may be exclusive.
    pub has_exclusive: bool,
    /// The physical registers that the code names or overwrites, each with its file.
    pub fixed: Vec<(u8, Range<u32>, Mask)>,
    /// The instructions that moves replace.
    pub replaced: Vec<InstId>,
    pub terminators: Vec<InstId>,
}

impl Program<'_> {
    #[inline]
    pub fn gaps(&self) -> u32 {
        self.blocks.last().map_or(1, |span| span.gaps.end)
    }

    pub fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }

    pub fn node_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node as usize]
    }

    #[inline]
    pub fn starts(&self, starts: Starts) -> Mask {
        match starts {
            Starts::Class(class) => self.registers.shape(class).map_or(Mask::NONE, |shape| shape.starts),
            Starts::Other(index) => self.other_starts[index as usize],
        }
    }

    pub fn keep_starts(&mut self, starts: Mask) -> Starts {
        if self.other_starts.last() != Some(&starts) {
            self.other_starts.push(starts);
        }
        Starts::Other(self.other_starts.len() as u32 - 1)
    }

    /// Adds a node whose words are undefined.
    pub fn add_node(&mut self, file: u8, width: u8, starts: Starts, origin: InstId) -> Part {
        let part = self.add_bare_node(file, width, starts, origin);
        self.words.extend((0..width).map(|_| Word::new(Life::new(), NONE, NONE)));
        part
    }

    /// Gives the last node a word with a new value, which is live in `gaps`.
    #[inline(always)]
    pub fn add_word(&mut self, gaps: Range<u32>, block: u32) {
        let segment = Segment { start: gaps.start, end: gaps.end, value: self.words.len() as u32 };
        self.words.push(Word::new(Life::from_buf_and_len([segment; 2], 1), segment.value, block));
    }

    /// Adds a node, whose words must be added next.
    #[inline(always)]
    pub fn add_bare_node(&mut self, file: u8, width: u8, starts: Starts, origin: InstId) -> Part {
        let (node, first) = (self.nodes.len() as NodeId, self.words.len() as u32);
        self.nodes.push(Node {
            first,
            width,
            file,
            offset: 0,
            parent: node,
            starts,
            bundle_starts: starts,
            hint: None,
            is_exclusive: false,
            may_spill: true,
            place: None,
            origin,
        });
        Part { node, offset: 0, width }
    }

    #[inline]
    pub fn words_of(&self, part: Part) -> Range<usize> {
        let first = self.node(part.node).first as usize + usize::from(part.offset);
        first..first + usize::from(part.width)
    }

    /// The number that `word` holds, if it is a constant or a copy of one.
    #[inline]
    pub fn constant(&self, word: usize) -> Option<i64> {
        self.words.get(self.words[word].value as usize)?.constant.map(i64::from)
    }

    /// The same words as a part of their bundle's root.
    #[inline]
    pub fn in_root(&self, mut part: Part) -> Part {
        while let node = self.node(part.node)
            && node.parent != part.node
        {
            part = Part { node: node.parent, offset: part.offset + node.offset, ..part };
        }
        part
    }

    /// The roots of `file`.
    pub fn bundles(&self, file: u8) -> impl Iterator<Item = (NodeId, &Node)> {
        self.roots[usize::from(file)].iter().map(|&id| (id, self.node(id)))
    }

    /// Each segment of a root, with the number of its word.
    pub fn segments(&self, root: &Node) -> impl Iterator<Item = (usize, &Segment)> {
        self.words[root.words()]
            .iter()
            .enumerate()
            .flat_map(|(word, it)| it.life.iter().map(move |it| (word, it)))
    }
}
