//! Runs several nests on one block of rows after another, so that the block stays in cache.

use super::{Choice, Formula, Planner, Schedule, ShortRows, Vectors};
use crate::model::Nest;

/// The elements in a block of rows, unless one row is longer.
const BLOCK_ELEMENTS: i64 = 2048;

#[derive(Clone, Debug)]
pub(crate) struct Chain {
    pub block_rows: Formula,
    /// Roughly the cycles of one row of all the nests.
    pub cycles: Formula,
    /// For each nest, its ways to run. The first whose test holds is taken.
    pub links: Vec<Vec<(Formula, Link)>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Link {
    Vectors(Box<Vectors>),
    ShortRows(ShortRows),
}

impl Planner<'_> {
    pub(super) fn chains(&self) -> Vec<Choice> {
        let shared = self.kernel.shared_loops;
        let row = |nest: &Nest| self.total(nest, nest.loops().skip(shared));
        let nests = &self.kernel.nests;
        let longest_row = (nests.iter()).fold(Formula::from(1), |most, nest| most.max(row(nest)));
        let block_rows = (Formula::from(BLOCK_ELEMENTS) / &longest_row).max(1);
        // The next block must fit the cache beside this one, and small arrays are there already.
        let [most_in_row, most_cached] = [32, 8].map(|share| self.target.level2_bytes / share);
        let looks_ahead =
            !longest_row.gt(most_in_row) & self.total(&nests[0], nests[0].loops()).gt(most_cached);
        let (mut cycles, mut links) = (Formula::from(0), Vec::new());
        for (index, nest) in nests.iter().enumerate() {
            let mut plan = self.vectors(nest, shared);
            for own in &mut plan.prefetches {
                own.pays = &own.pays & longest_row.gt(most_in_row);
            }
            if index == 1 {
                (plan.prefetches).extend(self.chain_prefetches(&block_rows, &looks_ahead));
            }
            plan.aligned_read = None;
            let vectors = row(nest) * self.cycles_per_vector(nest, &plan);
            cycles = cycles + vectors / i64::from(plan.width.tail) + 8;
            links.push(self.links(nest, plan));
        }
        let special = links.iter().flat_map(|ways| &ways[..ways.len() - 1]);
        let is_special = special.fold(Formula::from(false), |any, way| any | &way.0);
        let chain = |links| {
            Schedule::Chain(Chain {
                block_rows: block_rows.clone(),
                cycles: cycles.clone(),
                links,
            })
        };
        let general = links.iter().map(|ways| ways[ways.len() - 1..].to_vec());
        let general = self.choice(true.into(), "", chain(general.collect()));
        vec![
            self.choice(is_special, "its rows are short", chain(links)),
            general,
        ]
    }

    fn links(&self, nest: &Nest, plan: Vectors) -> Vec<(Formula, Link)> {
        let shared = self.kernel.shared_loops;
        let is_innermost = |(_, short): &(_, ShortRows)| {
            [short.rows, short.columns] == [shared - 1, shared] && nest.extents.len() == shared + 1
        };
        let short = self.short_rows(nest, &plan).into_iter().find(is_innermost);
        let one_vector = (self.one_vector(nest, &plan)).filter(|_| nest.extents.len() > shared);
        let mut ways: Vec<_> = (short.into_iter())
            .map(|(guard, short)| (guard, Link::ShortRows(short)))
            .chain(one_vector.map(|(guard, short)| (guard, Link::Vectors(short.into()))))
            .filter(|way| !way.0.is(false))
            .collect();
        ways.push((true.into(), Link::Vectors(plan.into())));
        ways
    }
}
