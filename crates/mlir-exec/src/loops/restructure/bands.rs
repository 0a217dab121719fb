//! Tiles repeated sweeps, as of a stencil, so that a band of rows goes through several in cache.
//!
//! A row depends only on rows within a radius. First each band runs its sweeps, on fewer rows each
//! time. Then the growing gaps between the bands catch up. Both phases are parallel.

use mlir_core::OpId;

use super::Rewritten;
use super::edit::{self, Loop, counted, divide_up, may_repeat, work_inside};
use crate::ir::{Emitter, Expr, Module};
use crate::read::{Counted, Dependences, INDEPENDENT, LEFT_PLAIN, Meeting, Side, Touch};
use crate::{Options, Result};

const RADII: [i64; 5] = [0, 1, 2, 3, 4];
/// The rows are cut into at least this many bands, so that the threads end together.
const FEWEST_BANDS: i64 = 8;
/// A band of fewer elements would spend its time in starting loops.
const FEWEST_ELEMENTS: i64 = 1024;

struct Sweeps {
    loops: Vec<Loop>,
    radius: i64,
    /// The most elements in a row of any sweep, and the bytes of one element of each array.
    row: Expr,
    bytes: i64,
}

impl Sweeps {
    fn of(time: Counted<'_>) -> Option<Self> {
        let found = Dependences::of(time).ok()?;
        let sweeps: Vec<_> = time.op.children().filter_map(Counted::of).collect();
        let suits = |sweep: &Counted<'_>| {
            sweep.steps_by_one()
                && sweep.is_fixed_in(time.op)
                && sweep.op.result_count() == 0
                && Dependences::of(*sweep).is_ok_and(|own| own.is_empty())
        };
        let mut others = time.op.children().filter(|&op| Counted::of(op).is_none());
        (time.steps_by_one()
            && time.op.result_count() == 0
            && sweeps.iter().all(suits)
            && others.all(|op| may_repeat(op, &found.touches)))
        .then_some(())?;

        let (mut radius, mut buffers) = (0, Vec::new());
        let sweep_of = |touch: &Touch<'_>| sweeps.iter().find(|sweep| sweep.op.contains(touch.op));
        for first in &found.touches {
            buffers.extend((!buffers.contains(&first.buffer)).then_some(first.buffer));
            for second in found
                .touches
                .iter()
                .filter(|second| first.writes && second.buffer == first.buffer)
            {
                let meeting = Meeting::of(first, second, time.op);
                let distance = meeting.at(sweep_of(first)?.counter, Side::First)
                    - meeting.at(sweep_of(second)?.counter, Side::Second);
                let exceeds = |radius: i64| {
                    [distance.clone(), -distance.clone()]
                        .into_iter()
                        .any(|signed| meeting.may_be([signed - radius - 1]))
                };
                radius = RADII
                    .into_iter()
                    .find(|&wider| wider >= radius && !exceeds(wider))?;
            }
        }
        let rows = sweeps.iter().map(|sweep| work_inside(sweep.op, time));
        Some(Self {
            row: rows.reduce(|a, b| a.max(b))?,
            loops: sweeps.into_iter().map(Loop::of).collect(),
            radius,
            bytes: buffers.into_iter().map(crate::read::element_bytes).sum(),
        })
    }

    /// Moves `time` here, to run the `steps` of one band, or of the gap that follows it.
    fn tile(
        &self,
        emit: &mut Emitter<'_>,
        time: &Loop,
        steps: [Expr; 2],
        band: &Band,
    ) -> Result<()> {
        emit.ctx.move_op(time.id, emit.place())?;
        let done = (Expr::from(time.counter) - &steps[0]) * self.loops.len() as i64;
        time.set_range(emit, steps)?;
        for (sweep, number) in self.loops.iter().zip(0..) {
            let margin = (&done + number) * self.radius;
            let top = band.is_first.select(&band.start, &band.start + &margin);
            let bottom = band.is_last.select(&band.end, &band.end - &margin);
            let range = [
                band.is_gap.select(&bottom, top),
                band.is_gap.select(&band.end + margin, bottom),
            ];
            sweep.restrict(emit, range)?;
        }
        Ok(())
    }
}

struct Band {
    start: Expr,
    end: Expr,
    is_first: Expr,
    is_last: Expr,
    is_gap: Expr,
}

pub(super) fn through_time(
    module: &mut Module<'_>,
    id: OpId,
    options: &Options,
) -> Result<Rewritten> {
    let Some(sweeps) = Sweeps::of(counted(module.ctx, id)?) else {
        return Ok(None);
    };
    let (time, emit) = (Loop::at(module.ctx, id)?, &mut module.before(id)?);
    let first = (sweeps.loops.iter()).fold(Expr::from(i64::MAX), |first, sweep| {
        first.min(sweep.start.lt(&sweep.end).select(&sweep.start, i64::MAX))
    });
    let rows = (sweeps.loops.iter()).fold(Expr::from(0), |rows, sweep| {
        rows.max(sweep.start.lt(&sweep.end).select(&sweep.end - &first, 0))
    });
    let (row, shrinkage) = (
        sweeps.row.max(1),
        2 * sweeps.radius * sweeps.loops.len() as i64,
    );
    let height = Expr::from(options.target.level2_bytes / 2 / sweeps.bytes)
        .div_unsigned(&row)
        .min(divide_up(&rows, &FEWEST_BANDS.into()))
        .max(Expr::from(FEWEST_ELEMENTS).div_unsigned(&row))
        .max(shrinkage.max(1));
    let depth = match shrinkage {
        0 => time.trips().max(1),
        _ => height.div_unsigned(shrinkage),
    };
    let sizes = emit.build_all([
        first,
        divide_up(&rows, &height),
        height,
        depth,
        time.trips(),
    ])?;
    let [first, bands, height, depth, trips] = [0, 1, 2, 3, 4].map(|at| Expr::from(sizes[at]));
    let (phases, mut parallel) = (1 + i64::from(shrinkage > 0), id);
    edit::repeat(
        emit,
        [0.into(), trips.clone(), depth.clone()],
        LEFT_PLAIN,
        &mut |emit, done| {
            let start = &time.start + &done;
            let steps = emit.build_all([start.clone(), start + depth.min(&trips - done)])?;
            edit::repeat(
                emit,
                [0.into(), phases.into(), 1.into()],
                LEFT_PLAIN,
                &mut |emit, phase| {
                    let bounds = [0.into(), &bands - &phase, 1.into()];
                    parallel = edit::repeat(emit, bounds, INDEPENDENT, &mut |emit, number| {
                        let start = Expr::from(emit.build(&first + &height * &number)?);
                        let band = Band {
                            end: &start + &height,
                            start,
                            is_first: number.eq(0),
                            is_last: number.eq(&bands - 1),
                            is_gap: phase.eq(1),
                        };
                        sweeps.tile(emit, &time, [steps[0].into(), steps[1].into()], &band)
                    })?;
                    Ok(())
                },
            )
            .map(drop)
        },
    )?;
    Ok(Some((
        "tiled, so that each band of its inner loops runs several of its iterations",
        vec![parallel],
    )))
}
