//! What transform ops assume of their numbers and their payload, checked just before each is applied.

use crate::ffi::{self, string_ref};
use crate::{Type, native, sys};
use std::slice;

/// An attribute that holds only integers, or is a flag. The values of a parameter have no name.
#[repr(C)]
pub(crate) struct RawNumbers {
    name: sys::MlirStringRef,
    values: *const i64,
    count: usize,
}

/// An op of the payload that the transform's first operand stands for.
#[repr(C)]
pub(crate) struct Target {
    name: sys::MlirStringRef,
    /// Negative if it cannot be tiled.
    loops: isize,
    /// Of the loop that the transform's `dimension` names. Negative if it is not known.
    dimension_size: i64,
    /// The number of loops, if none is a reduction.
    first_reduction: usize,
    operands: usize,
    /// The highest among its operands.
    rank: usize,
    is_root: bool,
    has_regions: bool,
    /// Whether it is in a function, and is no terminator.
    is_inside_code: bool,
    has_memrefs: bool,
    has_empty_loop: bool,
}

struct Transform<'a> {
    /// Without the dialect's.
    name: &'a str,
    operand_count: usize,
    numbers: Vec<(&'a str, &'a [i64])>,
}

/// Stands for the parameters among the names of attributes.
const PARAMETERS: &str = "";

/// The transforms whose numbers are sizes or positions, and the least that each may be.
const LEAST: &[(&str, &[&str], i64)] = &[
    ("get_consumers_of_result", &["result_number"], 0),
    ("get_producer_of_operand", &["operand_number"], 0),
    ("structured.continuous_tile_sizes", &["target_size"], 1),
    ("structured.fuse", &["static_tile_sizes", PARAMETERS], 0),
    ("structured.multitile_sizes", &["target_size", "divisor"], 1),
    ("structured.pack", &["static_packed_sizes", PARAMETERS], 0),
    (
        "structured.pad",
        &["static_pad_to_multiple_of", PARAMETERS],
        1,
    ),
    (
        "structured.pad_tiling_interface",
        &["static_padding_sizes"],
        0,
    ),
    ("structured.split", &["static_chunk_sizes", PARAMETERS], 1),
    ("structured.tile_reduction_using_for", &["tile_sizes"], 0),
    (
        "structured.tile_reduction_using_forall",
        &["tile_sizes", "num_threads"],
        0,
    ),
    (
        "structured.tile_using_for",
        &["static_sizes", PARAMETERS],
        0,
    ),
    (
        "structured.tile_using_forall",
        &["static_tile_sizes", "static_num_threads", PARAMETERS],
        0,
    ),
    (
        "structured.vectorize",
        &["static_vector_sizes", PARAMETERS],
        1,
    ),
];

impl Transform<'_> {
    fn values(&self, key: &str) -> impl Iterator<Item = i64> {
        let lists = self.numbers.iter().filter(move |(name, _)| *name == key);
        lists.flat_map(|(_, values)| values.iter().copied())
    }

    fn flaw(&self) -> Option<String> {
        if let Some(&(_, keys, least)) = LEAST.iter().find(|(name, ..)| *name == self.name) {
            for &key in keys {
                if let Some(value) = self
                    .values(key)
                    .find(|&value| value < least && value != Type::DYNAMIC)
                {
                    let key = if key == PARAMETERS {
                        "a parameter"
                    } else {
                        key
                    };
                    return Some(format!("needs {key} of at least {least}, not {value}"));
                }
            }
        }
        let flaw = match self.name {
            "structured.pad_tiling_interface" if self.operand_count > 1 => {
                "needs sizes that are constants"
            }
            "structured.promote" if self.numbers.contains(&("mapping", &[])) => {
                "cannot have an empty 'mapping'"
            }
            _ => return None,
        };
        Some(flaw.to_owned())
    }

    fn flaw_for_loops(&self, loops: usize) -> Option<String> {
        // An interchange is cut to the number of loops.
        let named = (self
            .values("dimension")
            .chain(self.values("reduction_dims")))
        .chain(self.values("interchange").take(loops))
        .chain(self.values("static_tile_interchange").take(loops));
        if let Some(dimension) = named
            .into_iter()
            .find(|dimension| !(0..loops as i64).contains(dimension))
        {
            return Some(format!(
                "names dimension {dimension}, but its target has {loops}"
            ));
        }
        (self.name == "structured.tile_using_forall" && self.tiles_no_loop(loops))
            .then(|| "needs a size other than 0 for some dimension of its target".to_owned())
    }

    fn tiles_no_loop(&self, loops: usize) -> bool {
        let mut parameters = self.values(PARAMETERS);
        let listed = self
            .values("static_tile_sizes")
            .chain(self.values("static_num_threads"));
        let mut sizes: Vec<_> = listed
            .map(|size| {
                if size == Type::DYNAMIC {
                    parameters.next().unwrap_or(size)
                } else {
                    size
                }
            })
            .collect();
        // One operand may hold all the sizes, which are unknown here unless it is a parameter.
        sizes.extend(parameters);
        (self.operand_count == 1 || !sizes.is_empty())
            && sizes.iter().take(loops).all(|&size| size == 0)
    }

    fn flaw_for(&self, target: &Target, target_name: &str) -> Option<String> {
        let divides = ["tile", "split", "fuse"]
            .iter()
            .any(|part| self.name.contains(part));
        let divides = divides && self.name.starts_with("structured.");
        let flaw = match self.name {
            "alternatives" | "loop.outline" | "structured.replace" if target.is_root => {
                "would replace the root of the payload"
            }
            "loop.outline" if !target.is_inside_code => "needs a target inside a function",
            "structured.multitile_sizes"
                if self
                    .values("divisor")
                    .any(|divisor| (1..divisor).contains(&target.dimension_size)) =>
            {
                "needs a dimension that is at least as long as its divisor"
            }
            "loop.unroll_and_jam" if target.has_empty_loop => {
                "needs a loop that runs at least once"
            }
            // It inserts an argument of the body at the reduction's position among the loops.
            "structured.split_reduction"
                if self.numbers.contains(&("use_scaling_algorithm", &[]))
                    && target.first_reduction > target.operands =>
            {
                "cannot use the scaling algorithm with so many parallel loops"
            }
            "bufferization.buffer_loop_hoisting" if !target.has_regions => {
                "needs a target that has regions"
            }
            "structured.pad_tiling_interface" if target.has_memrefs => "needs a target on tensors",
            "structured.rewrite_in_destination_passing_style"
                if !matches!(
                    target_name,
                    "tensor.from_elements" | "tensor.generate" | "tensor.pad"
                ) =>
            {
                "needs a tensor.from_elements, tensor.generate or tensor.pad"
            }
            "structured.vectorize"
                if target_name.ends_with("pack")
                    && self.values("static_vector_sizes").count() > target.rank =>
            {
                "has more vector sizes than its target has dimensions"
            }
            _ if divides && target.has_empty_loop => {
                "cannot divide a target that has a dimension of size 0"
            }
            _ if divides => return self.flaw_for_loops(target.loops.try_into().ok()?),
            _ => return None,
        };
        Some(format!("{flaw}, and was given '{target_name}'"))
    }
}

/// Called by `native/transform_guard.inc`, on any thread. If the answer is no, a diagnostic says why.
///
/// # Safety
/// The op is live, and each list has the length given.
pub(super) unsafe extern "C" fn admits(
    op: sys::MlirOperation,
    numbers: *const RawNumbers,
    number_count: usize,
    targets: *const Target,
    target_count: usize,
) -> bool {
    // SAFETY: it is given only names that the context keeps.
    let text = |name| str::from_utf8(unsafe { ffi::bytes(name) }).unwrap_or_default();
    // SAFETY: the caller's promise. A `SmallVector`'s data is never null.
    let (transform, targets) = unsafe {
        let numbers = slice::from_raw_parts(numbers, number_count).iter();
        let transform = Transform {
            name: text(native::mlirCoreNameText(op)).trim_start_matches("transform."),
            operand_count: sys::mlirOperationGetNumOperands(op) as usize,
            numbers: numbers
                .map(|list| {
                    (
                        text(list.name),
                        slice::from_raw_parts(list.values, list.count),
                    )
                })
                .collect(),
        };
        (transform, slice::from_raw_parts(targets, target_count))
    };
    let for_targets = || {
        targets
            .iter()
            .find_map(|target| transform.flaw_for(target, text(target.name)))
    };
    let Some(flaw) = transform.flaw().or_else(for_targets) else {
        return true;
    };
    // SAFETY: the op is live.
    unsafe { native::mlirCoreComplain(op, string_ref(&flaw)) };
    false
}
