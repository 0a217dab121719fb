//! Chooses how each kernel runs. A schedule is data: nothing here writes code.

mod bands;
mod chain;
mod cost;
mod describe;
mod formula;
mod overlap;
mod product;
mod short_rows;
mod streams;
mod tasks;
mod tiled;
mod variants;
mod vectors;
mod width;
mod windows;
mod work;

pub(crate) use bands::{Bands, Stage};
pub(crate) use chain::{Chain, Link};
pub(crate) use formula::{Formula, Operator, Term};
pub(crate) use product::{Blocked, Factor, Panels};
pub(crate) use short_rows::{MOST_COLUMNS, MOST_VECTORS, ShortRows};
pub(crate) use streams::Prefetch;
pub(crate) use tasks::{Pass, SEARCH_PARTS, Split, Tasks};
pub(crate) use tiled::Tiled;
pub(crate) use variants::ROWS_ABREAST;
pub(crate) use vectors::{STAGED_COLUMNS, STAGED_ROWS, Vectors, slides};
pub(crate) use width::Width;
pub(crate) use windows::{Windows, window_access};

use crate::Target;
use crate::model::{Access, BufferId, Contraction, Kernel, Nest, Size};

/// A kernel with at most this many iterations is part of its caller.
const TINY_ITERATIONS: i64 = 256;
const LONG_ITERATIONS: i64 = 1 << 16;

/// The ways to run one kernel. The first whose guard holds is taken, and the last has none.
pub(crate) struct Plan {
    pub choices: Vec<Choice>,
    /// Whether the code belongs in the caller's object, and not in objects of its own.
    pub is_inlined: bool,
    /// Whether its caller is known to take thousands of cycles, so that a few more do not matter.
    pub is_long: bool,
}

#[derive(Clone)]
pub(crate) struct Choice {
    pub guard: Formula,
    /// What the guard tests, in words.
    pub condition: &'static str,
    /// The planned kernel, in the form that the guard allows. It has the same operands.
    pub kernel: Kernel,
    pub schedule: Schedule,
}

#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    Nothing,
    /// Scalar loops in the source's order, through memory.
    InOrder,
    /// One pass for each nest, one after another.
    Passes(Vec<Pass>),
    Chain(Chain),
    Bands(Bands),
    Panels(Panels),
    Blocked(Blocked),
    Tiled(Tiled),
}

/// In a program of many kernels, some of them large, inlining the others would only slow compiling down.
pub(crate) fn keep_apart(plans: &mut [Plan]) {
    const MANY: usize = 8;
    let is_long = |nest: &Nest| {
        nest.extents
            .iter()
            .filter_map(Size::known)
            .fold(1, i64::saturating_mul)
            > LONG_ITERATIONS
    };
    let is_large = |plan: &Plan| {
        let kernel = &plan.choices[0].kernel;
        !kernel.standalone && kernel.nests.iter().any(is_long)
    };
    if plans.len() > MANY && plans.iter().any(is_large) {
        for plan in plans {
            (plan.is_inlined, plan.is_long) = (false, true);
        }
    }
}

pub(crate) fn plan(kernel: &Kernel, target: &Target) -> Plan {
    let mut choices = candidates(kernel, target);
    if let Some(condition) = kernel.condition {
        let holds = !Formula::from(Term::Scalar(condition)).equals(0);
        (choices.iter_mut()).for_each(|choice| choice.guard = &choice.guard & &holds);
        choices.push(Planner { kernel, target }.choice(true.into(), "", Schedule::Nothing));
    }
    choices.retain(|choice| !choice.guard.is(false));
    let last = choices.iter().position(|choice| choice.guard.is(true));
    choices.truncate(last.expect("one schedule has no guard") + 1);

    let is_tiny = (!kernel.iterations().gt(TINY_ITERATIONS)).is(true)
        && kernel.nests.iter().all(Nest::is_bounded);
    let is_inlined = is_tiny || kernel.standalone;
    Plan {
        choices,
        is_inlined,
        is_long: !is_inlined && kernel.iterations().gt(LONG_ITERATIONS).is(true),
    }
}

/// Every schedule that suits the kernel's structure, the most particular first.
pub(crate) fn candidates(kernel: &Kernel, target: &Target) -> Vec<Choice> {
    let planner = Planner { kernel, target };
    let [nest] = &kernel.nests[..] else {
        return (planner.bands()).map_or_else(|| planner.chains(), |bands| vec![bands]);
    };
    if !nest.doubts.is_empty() {
        let (mut apart, overlaps) = (nest.clone(), !planner.is_apart(nest));
        apart.doubts.clear();
        apart.collapse(0, &kernel.operands);
        let mut in_order = planner.choice(overlaps, "its operands overlap", Schedule::InOrder);
        if let Some(source) = apart.in_order.take() {
            in_order.kernel = kernel.with_nests(vec![*source]);
        }
        return [
            vec![in_order],
            candidates(&kernel.with_nests(vec![apart]), target),
        ]
        .concat();
    }
    if let Some(tiled) = planner.with_panels(nest) {
        return vec![planner.choice(true.into(), "", Schedule::Tiled(tiled))];
    }
    match Contraction::recognize(nest, &kernel.operands).filter(|_| !kernel.strict) {
        Some(shape) => planner.products(nest, &shape),
        None => planner.passes(nest),
    }
}

#[derive(Clone, Copy)]
struct Planner<'k> {
    kernel: &'k Kernel,
    target: &'k Target,
}

impl Kernel {
    pub fn size(&self, size: &Size) -> Formula {
        match size {
            Size::Known(size) => (*size).into(),
            Size::Scalar(id) => Term::Scalar(*id).into(),
            Size::Dim(buffer, dim) => match self.operands.buffers[*buffer].shape[*dim].known() {
                Some(size) => size.into(),
                None => Term::Size(*buffer, *dim).into(),
            },
            Size::Product(factors) => Formula::product(factors.iter().map(|size| self.size(size))),
            Size::Trips(bounds) => {
                let [start, end, step] = bounds.each_ref().map(|bound| self.size(bound));
                Formula::trips(&start, &end, &step.max(1))
            }
        }
    }

    /// The sizes and the strides of a buffer.
    fn dimensions(&self, buffer: BufferId) -> Vec<(Formula, Formula)> {
        let strides = self.operands.buffers[buffer].strides.iter().enumerate();
        let dimension = |(dim, stride): (usize, &Option<i64>)| {
            let stride = stride.map_or_else(|| Term::Stride(buffer, dim), Term::Int);
            (self.size(&Size::Dim(buffer, dim)), stride.into())
        };
        strides.map(dimension).collect()
    }

    /// The distance in elements between the iterations of a loop.
    fn stride(&self, access: &Access, level: usize) -> Formula {
        let dimensions = access.indices.iter().zip(self.dimensions(access.buffer));
        Formula::sum(dimensions.flat_map(|(index, (_, stride))| {
            let terms = index.terms.iter().filter(move |term| term.0 == level);
            terms.map(move |term| &stride * term.1)
        }))
    }

    fn iterations(&self) -> Formula {
        let count = |nest: &Nest| Formula::product(nest.extents.iter().map(|size| self.size(size)));
        Formula::sum(self.nests.iter().map(count))
    }

    fn elements(&self, buffer: BufferId) -> Formula {
        Formula::product(self.dimensions(buffer).into_iter().map(|(size, _)| size))
    }

    fn element_bytes(&self, buffer: BufferId) -> i64 {
        self.operands.buffers[buffer].element.bytes()
    }
}

impl Planner<'_> {
    fn extent(&self, nest: &Nest, level: usize) -> Formula {
        self.kernel.size(&nest.extents[level])
    }

    /// The iterations of `loops` together.
    fn total(&self, nest: &Nest, loops: impl IntoIterator<Item = usize>) -> Formula {
        Formula::product(loops.into_iter().map(|level| self.extent(nest, level)))
    }

    fn choice(&self, guard: Formula, condition: &'static str, schedule: Schedule) -> Choice {
        Choice {
            guard,
            condition,
            kernel: self.kernel.clone(),
            schedule,
        }
    }
}
