//! Joins the ends of moves into bundles. Two words may share a register wherever they hold the same value, or only one is live.

use crate::program::{Access, Life, NONE, Node, Part, Program, Segment};
use crate::{Machine, Mask};
use std::cmp::Reverse;
use tinsel_mir::Function;

impl Program<'_> {
    pub fn coalesce(&mut self, function: &mut Function, machine: &mut dyn Machine) {
        // Ties go first, while each result is still alone and its life can be changed.
        for index in std::mem::take(&mut self.ties).into_iter().map(|it| it as usize) {
            if let Access::Tied(distance) = self.mentions[index].access
                && !self.tie(index - usize::from(distance), index)
                && machine.untie(function, self.mentions[index].inst)
            {
                self.mentions[index].access = Access::Read;
                self.start_at(index - usize::from(distance), |_| false);
            }
        }
        let mut order: Vec<usize> = (0..self.moves.len()).collect();
        order.sort_by_key(|&index| Reverse((self.moves[index].in_all_lanes, self.moves[index].depth)));
        for index in order {
            self.join(self.moves[index].to, self.moves[index].from);
        }
        self.roots = vec![Vec::new(); self.registers.files.len()];
        for node in 0..self.nodes.len() as u32 {
            let Node { parent, file, .. } = *self.node(node);
            if parent == node {
                self.roots[usize::from(file)].push(node);
            } else {
                let root = self.in_root(Part { node, offset: 0, width: 1 });
                (self.node_mut(node).parent, self.node_mut(node).offset) = (root.node, root.offset);
            }
        }
        if self.moves.iter().any(|it| it.in_all_lanes && self.in_root(it.to) != self.in_root(it.from)) {
            machine.expect_all_lanes();
        }
    }

    /// Lets each word of a result start at its instruction, or if it `is_early` just before.
    fn start_at(&mut self, result: usize, is_early: impl Fn(usize) -> bool) {
        let mention = self.mentions[result];
        for (offset, word) in self.words_of(mention.part).enumerate() {
            self.words[word].life[0].start = mention.position - u32::from(is_early(offset));
        }
    }

    /// Gives a result the register of its tied input. Where that fails, the result makes room for a move before the instruction.
    fn tie(&mut self, result: usize, input: usize) -> bool {
        let (to, from) = (self.mentions[result], self.mentions[input]);
        let values = |part| self.words[self.words_of(part)].iter().map(|word| word.value);
        let is_read_otherwise = || {
            let others = self.mentions[result..].iter().take_while(|it| it.position == to.position);
            let mut read = others.filter(|it| it.access == Access::Read).flat_map(|it| values(it.part));
            read.any(|value| value != NONE && values(from.part).any(|own| own == value))
        };
        let may_share = to.access != Access::EarlyWrite || !is_read_otherwise();
        let undefined: Mask =
            values(from.part).enumerate().filter(|it| it.1 == NONE).map(|it| it.0).collect();
        self.start_at(result, |word| undefined.contains(word));
        let is_joined = may_share && self.join(to.part, from.part);
        if !is_joined {
            self.start_at(result, |_| true);
        }
        is_joined
    }

    /// Tells whether `a` and `b` are now the same words. One's bundle must fit within the other's.
    fn join(&mut self, a: Part, b: Part) -> bool {
        let (a, b) = (self.in_root(a), self.in_root(b));
        if a.node == b.node {
            return a.offset == b.offset;
        }
        let rank = |part: Part| (self.node(part.node).width, Reverse(part.node));
        let (outer, inner) = if rank(a) > rank(b) { (a, b) } else { (b, a) };
        let (wide, narrow) = (self.node(outer.node), self.node(inner.node));
        let Some(offset) =
            outer.offset.checked_sub(inner.offset).filter(|at| at + narrow.width <= wide.width)
        else {
            return false;
        };
        let (own, before) = (wide.bundle_starts, self.starts(wide.bundle_starts));
        let starts = before & self.starts(narrow.bundle_starts) >> offset.into();
        let pairs = wide.words().skip(offset.into()).zip(narrow.words());
        if wide.file != narrow.file
            || starts == Mask::NONE
            || pairs.clone().any(|(a, b)| collide(&self.words[a].life, &self.words[b].life))
        {
            return false;
        }
        let hint = wide.hint.or(narrow.hint.and_then(|hint| hint.checked_sub(offset)));
        let (is_exclusive, may_spill) =
            (wide.is_exclusive || narrow.is_exclusive, wide.may_spill && narrow.may_spill);
        for (to, from) in pairs {
            let more = std::mem::take(&mut self.words[from].life);
            unite(&mut self.words[to].life, more);
        }
        let starts = if starts == before { own } else { self.keep_starts(starts) };
        let root = self.node_mut(outer.node);
        (root.bundle_starts, root.hint, root.is_exclusive, root.may_spill) =
            (starts, hint, is_exclusive, may_spill);
        let member = self.node_mut(inner.node);
        (member.parent, member.offset) = (outer.node, offset);
        true
    }
}

/// The segments of `life` that overlap `segment`.
fn overlapping(life: &[Segment], segment: &Segment) -> std::ops::Range<usize> {
    let first = life.partition_point(|it| it.end <= segment.start);
    first..first + life[first..].iter().take_while(|it| it.start < segment.end).count()
}

fn collide(a: &Life, b: &Life) -> bool {
    let (long, short) = if a.len() > b.len() { (a, b) } else { (b, a) };
    short
        .iter()
        .any(|segment| long[overlapping(long, segment)].iter().any(|other| other.value != segment.value))
}

fn unite(life: &mut Life, mut more: Life) {
    // Most often one follows the other.
    if let (Some(last), [first]) = (life.last(), &more[..])
        && last.end <= first.start
    {
        return life.push(*first);
    } else if more.len() > life.len() {
        std::mem::swap(life, &mut more);
    }
    for mut segment in more {
        let mut shared = overlapping(life, &segment);
        let touches = |at: usize| {
            life.get(at).is_some_and(|it| {
                it.value == segment.value && (it.end == segment.start || it.start == segment.end)
            })
        };
        // An input of a phi touches its move. Inserting each would be quadratic.
        if shared.is_empty() && touches(shared.end) {
            shared.end += 1;
        } else if shared.is_empty() && touches(shared.start.wrapping_sub(1)) {
            shared.start -= 1;
        }
        if shared.is_empty() {
            life.insert(shared.start, segment);
        } else {
            segment.start = segment.start.min(life[shared.start].start);
            segment.end = segment.end.max(life[shared.end - 1].end);
            life[shared.start] = segment;
            life.drain(shared.start + 1..shared.end);
        }
    }
}
