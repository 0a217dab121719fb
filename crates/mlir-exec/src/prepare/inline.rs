//! Inlines calls, so that checks and the optimizer see whole kernels. Nothing is canonicalized.

use std::collections::HashMap;

use mlir_core::{Attribute, Context, Op, OpId};

use crate::Result;
use crate::ir::{callee, find, is_check, is_public_function, is_tensor, run_passes};

/// A heavier function is not duplicated. Without a bound, functions that each call the next twice
/// would grow exponentially.
const HEAVIEST_COPY: usize = 1000;
/// What an op that becomes loops weighs. Any other weighs one.
const LOOP_WEIGHT: usize = 40;
/// The inliner's time is cubic in the depth of calls, for it rebuilds each op's location at each level.
const DEEPEST: usize = 24;

pub(super) fn inline(ctx: &mut Context, module: OpId) -> Result<()> {
    if !ctx
        .op(module)?
        .descendants()
        .any(|op| op.name() == "func.call" && !is_check(op))
    {
        // Any pass first verifies the whole module.
        let keeps_all = ctx.op(module)?.children().all(is_public_function);
        return match keeps_all {
            true => Ok(()),
            false => run_passes(ctx, module, &["symbol-dce"]),
        };
    }
    // Inlined into a loop, a function's stack memory would pile up with each iteration.
    let uses_stack = |op: Op<'_>| {
        op.name() == "func.func" && op.descendants().any(|op| op.name().ends_with(".alloca"))
    };
    for function in [find(ctx, module, uses_stack)?, too_costly(ctx.op(module)?)].concat() {
        ctx.set_attribute(function, "no_inline", Attribute::unit(ctx))?;
    }
    run_passes(ctx, module, &["inline{default-pipeline=}", "symbol-dce"])
}

fn own_weight(op: Op<'_>) -> usize {
    let gives_tensors = op.results().any(is_tensor);
    let loops = op.regions().next().is_some() || gives_tensors;
    if loops { LOOP_WEIGHT } else { 1 }
}

/// The functions that are too deep, or too heavy to duplicate, once their own calls are inlined.
fn too_costly(module: Op<'_>) -> Vec<OpId> {
    let functions = module.children().filter(|op| op.name() == "func.func");
    let functions: Vec<_> = functions.filter(|op| op.body().is_ok()).collect();
    let names = functions.iter().map(|function| function.symbol_name());
    let indices: HashMap<_, usize> = names.zip(0..).collect();
    let (mut weights, mut depths) = (vec![0; functions.len()], vec![0; functions.len()]);
    // For each function, the caller of each call to it, and how many of its own calls are not yet weighed.
    let mut callers = vec![Vec::new(); functions.len()];
    let mut waiting = vec![0; functions.len()];
    for (index, function) in functions.iter().enumerate() {
        for op in function.descendants().filter(|op| op != function) {
            match indices.get(&callee(op)) {
                Some(&called) => {
                    callers[called].push(index);
                    waiting[index] += 1;
                }
                None => weights[index] += own_weight(op),
            }
        }
    }
    let mut ready: Vec<usize> = (0..functions.len())
        .filter(|&index| waiting[index] == 0)
        .collect();
    let mut costly = Vec::new();
    while let Some(index) = ready.pop() {
        let copies = callers[index].len() + usize::from(is_public_function(functions[index]));
        if (copies > 1 && weights[index] > HEAVIEST_COPY) || depths[index] == DEEPEST {
            costly.push(functions[index].id());
            (weights[index], depths[index]) = (1, 0);
        }
        for &caller in &callers[index] {
            weights[caller] += weights[index];
            depths[caller] = depths[caller].max(depths[index] + 1);
            waiting[caller] -= 1;
            if waiting[caller] == 0 {
                ready.push(caller);
            }
        }
    }
    // What still waits leads to recursion, and so has no weight.
    let endless =
        (0..functions.len()).filter(|&index| waiting[index] > 0 && callers[index].len() > 1);
    costly.extend(endless.map(|index| functions[index].id()));
    costly
}
