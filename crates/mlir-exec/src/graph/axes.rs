//! Finds the dimensions that must have one size, and splits them until no reshape changes anything.
//!
//! After `512` has become `8 × 64` in every tensor and loop that shares it, reshaping one into the
//! other is only a new name. So no later step has to look through a reshape.

use crate::ir::Expr;

pub(super) type AxisId = usize;

struct Axis {
    /// Itself, or an axis that it was found to equal.
    same_as: AxisId,
    size: Expr,
    /// Its factors, outermost first, once it is split.
    parts: Vec<AxisId>,
    /// Whether something computes with its index, so that it must stay whole.
    is_pinned: bool,
}

#[derive(Default)]
pub(super) struct Axes {
    all: Vec<Axis>,
    /// Whether two sizes that must be equal cannot be. A check then ends every call.
    pub contradict: bool,
}

impl Axes {
    pub fn add(&mut self, size: Expr) -> AxisId {
        let same_as = self.all.len();
        self.all.push(Axis {
            same_as,
            size,
            parts: Vec::new(),
            is_pinned: false,
        });
        same_as
    }

    fn root(&self, mut axis: AxisId) -> AxisId {
        while self.all[axis].same_as != axis {
            axis = self.all[axis].same_as;
        }
        axis
    }

    pub fn size(&self, axis: AxisId) -> &Expr {
        &self.all[self.root(axis)].size
    }

    pub fn pin(&mut self, axis: AxisId) {
        let root = self.root(axis);
        self.all[root].is_pinned = true;
    }

    /// Notes that two axes, neither of them split, have one size.
    pub fn join(&mut self, a: AxisId, b: AxisId) {
        let mut roots = [self.root(a), self.root(b)];
        roots.sort_by_key(|&root| (self.size(root).known().is_none(), root));
        let [kept, other] = roots;
        let sizes = self.size(kept).known().zip(self.size(other).known());
        self.contradict |= sizes.is_some_and(|(a, b)| a != b);
        self.all[kept].is_pinned |= self.all[other].is_pinned;
        self.all[other].same_as = kept;
    }

    /// The axes that `axes` are split into, without those of size one.
    pub fn leaves(&self, axes: &[AxisId]) -> Vec<AxisId> {
        let leaves = |&axis: &AxisId| match (self.root(axis), &self.all[self.root(axis)]) {
            (_, Axis { parts, .. }) if !parts.is_empty() => self.leaves(parts),
            (root, Axis { size, .. }) => Vec::from_iter((size.known() != Some(1)).then_some(root)),
        };
        axes.iter().flat_map(leaves).collect()
    }

    /// Tries to give the same leaves to two lists of axes that have the same number of elements.
    pub fn align(&mut self, from: &[AxisId], to: &[AxisId]) -> bool {
        loop {
            let (a, b) = (self.leaves(from), self.leaves(to));
            if a == b {
                return true;
            }
            let same = |pair: &(&AxisId, &AxisId)| pair.0 == pair.1;
            let head = a.iter().zip(&b).take_while(same).count();
            let tail = a[head..]
                .iter()
                .rev()
                .zip(b[head..].iter().rev())
                .take_while(same)
                .count();
            let rest = [&a[head..a.len() - tail], &b[head..b.len() - tail]];
            // A size that may be zero cannot be cancelled.
            let mut cancelled = a[..head].iter().chain(&a[a.len() - tail..]);
            let are_equal = cancelled.all(|&axis| self.size(axis).known().is_some());
            if rest.iter().any(|side| side.is_empty())
                || !(self.divide(rest.map(|side| side[0]), true)
                    || self.divide(rest.map(|side| side[side.len() - 1]), false)
                    || (are_equal
                        && (self.define(rest[0], rest[1]) || self.define(rest[1], rest[0]))))
            {
                return false;
            }
        }
    }

    /// Makes the smaller of two static leaves equal to the larger, or to its first or last part.
    fn divide(&mut self, mut pair: [AxisId; 2], is_first: bool) -> bool {
        pair.sort_by_key(|&axis| self.size(axis).known());
        let [Some(small), Some(large)] = pair.map(|axis| self.size(axis).known()) else {
            return false;
        };
        if small == large {
            self.join(pair[0], pair[1]);
            return true;
        }
        if large % small != 0 || self.all[pair[1]].is_pinned {
            return false;
        }
        let rest = self.add((large / small).into());
        self.all[pair[1]].parts = if is_first {
            vec![pair[0], rest]
        } else {
            vec![rest, pair[0]]
        };
        true
    }

    /// Makes `whole`, if it is one dynamic leaf, the product of `parts`.
    fn define(&mut self, whole: &[AxisId], parts: &[AxisId]) -> bool {
        match (whole, parts) {
            (&[whole], _) if self.size(whole).known().is_some() || parts.contains(&whole) => {
                return false;
            }
            (&[whole], &[part]) => self.join(whole, part),
            (&[whole], _) if !self.all[whole].is_pinned => self.all[whole].parts = parts.to_vec(),
            _ => return false,
        }
        true
    }
}
