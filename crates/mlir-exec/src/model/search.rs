//! Reductions that keep the best iteration, such as an argmax.

use super::{Accumulator, Kind, Nest, NodeId, Opcode};

#[derive(Clone, Debug)]
pub(crate) struct Search {
    /// The accumulator that holds the best key so far.
    pub best: Accumulator,
    pub key: NodeId,
    /// The comparison of the key with the best, which is true when the key takes over.
    pub takes_over: NodeId,
    /// Whether an equal key takes over.
    pub last_wins: bool,
    /// Whether a NaN key, which never takes over, replaces the best all the same.
    pub keeps_nan: bool,
}

/// For a predicate of `arith`: whether it asks for the greater, whether it allows equality, and
/// the operations that give the same value.
fn meaning(opcode: Opcode, predicate: i64) -> Option<(bool, bool, [Opcode; 2])> {
    Some(match (opcode, predicate) {
        (Opcode::CmpF, 2..=5) => (
            predicate < 4,
            predicate % 2 == 1,
            [Opcode::MinimumF, Opcode::MaximumF],
        ),
        (Opcode::CmpI, 2..=5) => (
            predicate > 3,
            predicate % 2 == 1,
            [Opcode::MinSI, Opcode::MaxSI],
        ),
        (Opcode::CmpI, 6..=9) => (
            predicate > 7,
            predicate % 2 == 1,
            [Opcode::MinUI, Opcode::MaxUI],
        ),
        _ => return None,
    })
}

impl Search {
    pub fn recognize(nest: &Nest) -> Option<Self> {
        let graph = &nest.graph;
        let one_loop = nest.loops().filter(|&level| nest.reduces(level)).count() == 1;
        if !(one_loop && nest.is_straight() && nest.accumulators().count() == nest.outputs.len()) {
            return None;
        }
        let takes_over = nest
            .outputs
            .iter()
            .find_map(|output| graph.operands_of(output.value, Opcode::Select))?[0];
        let Kind::Apply(operation, compared) = &graph[takes_over].kind else {
            return None;
        };
        let (first_greater, last_wins, extrema) = meaning(operation.opcode, operation.predicate)?;
        let (leader, best) = nest
            .accumulators()
            .find(|(_, sum)| compared.contains(&sum.current))?;
        let key_first = compared[1] == best.current;
        let key = compared[usize::from(!key_first)];

        let is_fresh = |id| {
            graph
                .needed([id])
                .into_iter()
                .all(|id| graph[id].kind != Kind::Bound)
        };
        let taken = |value, current| match graph.operands_of(value, Opcode::Select)? {
            &[test, new, old] if test == takes_over && old == current && is_fresh(new) => Some(new),
            _ => None,
        };
        let extremum = graph.operands_of(
            leader.value,
            extrema[usize::from(first_greater == key_first)],
        );
        let by_extremum =
            extremum.is_some_and(|pair| pair.contains(&key) && pair.contains(&best.current));
        let mut followers = nest
            .accumulators()
            .filter(|(_, sum)| sum.current != best.current);
        let fits = is_fresh(key)
            && (by_extremum || taken(leader.value, best.current) == Some(key))
            && followers.all(|(output, sum)| taken(output.value, sum.current).is_some());
        let keeps_nan = by_extremum && !graph[key].ty.is_int();
        fits.then_some(Self {
            best,
            key,
            takes_over,
            last_wins,
            keeps_nan,
        })
    }
}
