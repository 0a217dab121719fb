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
        let (mut longest_row, mut cycles, mut links) =
            (Formula::from(1), Formula::from(0), Vec::new());
        for nest in &self.kernel.nests {
            let (plan, row) = (
                self.vectors(nest, shared),
                self.total(nest, nest.loops().skip(shared)),
            );
            longest_row = longest_row.max(&row);
            cycles =
                cycles + row * self.cycles_per_vector(nest, &plan) / i64::from(plan.width.tail) + 8;
            links.push(self.links(nest, plan));
        }
        let special = links.iter().flat_map(|ways| &ways[..ways.len() - 1]);
        let is_special = special.fold(Formula::from(false), |any, way| any | &way.0);
        let chain = |links| {
            Schedule::Chain(Chain {
                block_rows: (Formula::from(BLOCK_ELEMENTS) / &longest_row).max(1),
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
