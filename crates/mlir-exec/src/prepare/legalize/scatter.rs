//! `tensor.gather` and `tensor.scatter`, which MLIR cannot bufferize, as accesses of single elements.

use mlir_core::{Type, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject};

/// Many slices, each at a place in a table that the last dimension of `places` spells out.
struct Slices {
    places: ValueId,
    /// The table's dimensions that a place gives the index of.
    chosen: Vec<i64>,
    /// The sizes of the tensor that holds all slices, and for each of the table's other
    /// dimensions, its position among them.
    sizes: Vec<Expr>,
    positions: Vec<Option<usize>>,
    outer: usize,
}

impl Slices {
    fn new(
        emit: &Emitter<'_>,
        chosen: Vec<i64>,
        [table, places, slices]: [ValueId; 3],
    ) -> Result<Self> {
        let (mut sizes, table) = (emit.sizes(places)?, emit.sizes(table)?);
        sizes.pop();
        let outer = sizes.len();
        let keeps_units = emit
            .shape(slices)?
            .is_some_and(|shape| shape.len() == outer + table.len());
        let mut positions = Vec::new();
        for (axis, size) in (0..).zip(table) {
            let is_chosen = chosen.contains(&axis);
            positions.push((!is_chosen).then_some(sizes.len()));
            if keeps_units || !is_chosen {
                sizes.push(if is_chosen { 1.into() } else { size });
            }
        }
        Ok(Self {
            places,
            chosen,
            sizes,
            positions,
            outer,
        })
    }

    /// The table's indices for the element of the slices that is `at` these.
    fn in_table(&self, emit: &mut Emitter<'_>, at: &[ValueId]) -> Result<Vec<ValueId>> {
        let (ty, index) = (emit.element(self.places)?, Type::index(emit.ctx));
        let one = |(axis, position): (i64, &Option<usize>)| {
            let Some(column) = self.chosen.iter().position(|&chosen| chosen == axis) else {
                return Ok(at[position.expect("the axis is not chosen")]);
            };
            let operands = [
                &[self.places],
                &at[..self.outer],
                &[emit.build(column as i64)?],
            ]
            .concat();
            let place = emit.apply("tensor.extract", &operands, ty)?;
            emit.build(Expr::from(place).convert("arith.index_cast", index))
        };
        (0..).zip(&self.positions).map(one).collect()
    }
}

pub(super) fn gather(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (table, result) = (op.operands[0], op.results[0]);
    let slices = Slices::new(
        emit,
        emit.numbers(op, "gather_dims")?,
        [table, op.operands[1], result],
    )?;
    let gathered = emit.generate(emit.ty(result)?, &slices.sizes, |emit, at| {
        let operands = [vec![table], slices.in_table(emit, at)?].concat();
        emit.apply("tensor.extract", &operands, emit.element(table)?)
    })?;
    emit.replace(op, [gathered.into()])
}

pub(super) fn scatter(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    fn put(
        emit: &mut Emitter<'_>,
        slices: &Slices,
        [source, table]: [ValueId; 2],
        at: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        if let Some(size) = slices.sizes.get(at.len()) {
            return emit.repeat(size.clone(), &[table], &mut |emit, index, table| {
                put(emit, slices, [source, table[0]], &[at, &[index]].concat())
            });
        }
        let element = emit.apply(
            "tensor.extract",
            &[&[source], at].concat(),
            emit.element(source)?,
        )?;
        let operands = [vec![element, table], slices.in_table(emit, at)?].concat();
        Ok(vec![emit.apply(
            "tensor.insert",
            &operands,
            emit.ty(table)?,
        )?])
    }
    let [source, table, places] = [0, 1, 2].map(|at| op.operands[at]);
    let slices = Slices::new(
        emit,
        emit.numbers(op, "scatter_dims")?,
        [table, places, source],
    )?;
    let updated = put(emit, &slices, [source, table], &[])?;
    emit.replace(op, [updated[0].into()])
}
