//! What the ops of OpenACC and OpenMP assume. Their clauses are lists that are read side by side.

use super::operands::{group, integers};
use crate::{AttributeKind, DenseArray, Op, Region};

/// The length of a list, if the op has it.
fn length(op: Op<'_>, attribute: &str) -> Option<usize> {
    match op.attribute(attribute)?.kind(op.context()).ok()? {
        AttributeKind::Array(items) => Some(items.len()),
        AttributeKind::DenseArray(DenseArray::Bool(items)) => Some(items.len()),
        _ => integers(op, attribute).map(|items| items.len()),
    }
}

fn too_short(op: Op<'_>, attribute: &str, needed: usize) -> Option<String> {
    let given = length(op, attribute).unwrap_or(0);
    (given < needed).then(|| format!("needs {needed} entries in '{attribute}', but has {given}"))
}

/// Each group of operands that goes by device type, the start of its attributes' names, and whether
/// a device type has a run of them.
const BY_DEVICE_TYPE: [(&str, &str, bool); 9] = [
    ("async_operands", "asyncOperands", false),
    ("gang_operands", "gangOperands", true),
    ("num_gangs", "numGangs", true),
    ("num_workers", "numWorkers", false),
    ("tile_operands", "tileOperands", true),
    ("vector_length", "vectorLength", false),
    ("vector_operands", "vectorOperands", false),
    ("wait_operands", "waitOperands", true),
    ("worker_num_operands", "workerNumOperands", false),
];

fn by_device_type(op: Op<'_>) -> Option<String> {
    let flaw = BY_DEVICE_TYPE
        .iter()
        .find_map(|&(operands, stem, has_runs)| {
            let (count, types) = (group(op, operands).len(), format!("{stem}DeviceType"));
            if !has_runs {
                return too_short(op, &types, count);
            }
            let runs = integers(op, &format!("{stem}Segments")).unwrap_or_default();
            let fits = runs.len() == length(op, &types).unwrap_or(0)
                && runs.iter().all(|&run| run >= 0)
                && runs.iter().sum::<i64>() == count as i64;
            (!fits).then(|| {
                format!("needs '{stem}Segments' that share out its operands among '{types}'")
            })
        });
    flaw.or_else(|| too_short(op, "hasWaitDevnum", length(op, "waitOperandsDeviceType")?))
        .or_else(|| too_short(op, "gangOperandsArgType", group(op, "gang_operands").len()))
}

pub(super) fn acc(op: Op<'_>, name: &str) -> Option<String> {
    let from_ops: &[&str] = match name {
        "parallel" | "serial" | "loop" => &[
            "private_operands",
            "firstprivate_operands",
            "reduction_operands",
            "data_clause_operands",
        ],
        "kernels" | "enter_data" | "host_data" | "update" => &["data_clause_operands"],
        _ => &[],
    };
    let has_argument = |name: &&&str| {
        group(op, name)
            .iter()
            .any(|value| value.defining_op().is_none())
    };
    if let Some(clause) = from_ops.iter().find(has_argument) {
        return Some(format!(
            "needs the results of data ops as its {clause}, not a block's argument"
        ));
    }
    match name {
        "routine" => ["bindIdName", "bindStrName", "gangDim"]
            .iter()
            .find_map(|list| too_short(op, list, length(op, &format!("{list}DeviceType"))?)),
        "enter_data" | "exit_data" | "wait" => None,
        _ => by_device_type(op),
    }
}

/// Each group of operands, a list with an entry for each, and whether the list may be left out.
const BESIDE_OPERANDS: [(&str, &str, bool); 10] = [
    ("depend_vars", "depend_kinds", false),
    ("in_reduction_vars", "in_reduction_byref", true),
    ("in_reduction_vars", "in_reduction_syms", true),
    ("linear_vars", "linear_var_types", false),
    ("private_vars", "private_maps", true),
    ("private_vars", "private_syms", true),
    ("reduction_vars", "reduction_byref", true),
    ("reduction_vars", "reduction_syms", true),
    ("task_reduction_vars", "task_reduction_byref", true),
    ("task_reduction_vars", "task_reduction_syms", true),
];

pub(super) fn omp(op: Op<'_>, name: &str) -> Option<String> {
    let mut blocks = op.regions().flat_map(Region::blocks);
    let flaw = match name {
        _ if group(op, "allocate_vars").len() != group(op, "allocator_vars").len() => {
            Some("needs an allocator for each variable that it allocates")
        }
        "wsloop"
            if !group(op, "schedule_chunk").is_empty()
                && op.attribute("schedule_kind").is_none() =>
        {
            Some("needs a 'schedule_kind' for its chunk size")
        }
        "canonical_loop" if !op.body().is_ok_and(|body| body.argument_count() > 0) => {
            Some("needs an argument in its body, for the induction variable")
        }
        "declare_mapper" | "workdistribute"
            if op.body().is_err() || blocks.any(|block| block.first_op().is_none()) =>
        {
            Some("needs a body whose blocks have terminators")
        }
        _ => None,
    };
    flaw.map(str::to_owned).or_else(|| {
        let mut lists = BESIDE_OPERANDS.iter();
        lists.find_map(|&(operands, list, optional)| {
            (!optional || op.attribute(list).is_some())
                .then(|| too_short(op, list, group(op, operands).len()))?
        })
    })
}
