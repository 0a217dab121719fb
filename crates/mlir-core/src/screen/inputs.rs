//! What an op's inference takes for granted: that its inputs are as TableGen declares them.

use std::ops::RangeInclusive;

use super::operands::{SIZES, integers};
use super::{Extent, ops};
use crate::ffi::string_ref;
use crate::{Op, native};

pub(crate) struct Inputs {
    op: &'static str,
    operands: RangeInclusive<u32>,
    /// The length of each group of operands, if `operandSegmentSizes` holds those.
    sized_groups: &'static [RangeInclusive<u32>],
    regions: RangeInclusive<u32>,
    successors: RangeInclusive<u32>,
    /// Those that are required.
    attributes: &'static [&'static str],
    pub result_groups: usize,
}

/// Of the ops with inference, sorted by name.
static INPUTS: &[Inputs] = include!(concat!(env!("OUT_DIR"), "/inputs.rs"));

fn allows(range: &RangeInclusive<u32>, count: impl TryInto<u32>) -> bool {
    count.try_into().is_ok_and(|count| range.contains(&count))
}

impl Inputs {
    pub fn of(name: &str) -> Option<&'static Self> {
        let index = INPUTS.binary_search_by_key(&name, |entry| entry.op);
        INPUTS.get(index.ok()?)
    }

    /// Whether inference can be run on the inputs of `probe`, whose results are stand-ins. If not,
    /// a diagnostic says why. There may be one about the stand-ins in any case.
    pub fn admit(&self, probe: Op<'_>) -> bool {
        if !probe.screen(Extent::Own) {
            return false;
        }
        if let Some(flaw) = ops::inference_flaw_of(probe) {
            // SAFETY: the op is live.
            unsafe { native::mlirCoreComplain(probe.as_raw(), string_ref(flaw)) };
            return false;
        }
        // SAFETY: the op is live and screened.
        let are_typed = unsafe { native::mlirCoreVerifyInputTypes(probe.as_raw()) };
        are_typed && self.are_present(probe)
    }

    fn are_present(&self, probe: Op<'_>) -> bool {
        let fills_groups = |sizes: Vec<i64>| {
            let mut groups = self.sized_groups.iter().zip(&sizes);
            groups.all(|(range, &size)| allows(range, size))
                && sizes.iter().sum::<i64>() == probe.operand_count() as i64
        };
        allows(&self.operands, probe.operand_count())
            && allows(&self.regions, probe.region_count())
            && allows(&self.successors, probe.successors().count())
            && (self.attributes.iter()).all(|&name| probe.attribute(name).is_some())
            && (self.sized_groups.is_empty() || integers(probe, SIZES).is_some_and(fills_groups))
    }
}

#[cfg(test)]
mod tests {
    use super::{Inputs, SIZES};
    use crate::{Attribute, Context, Location, OpSpec};

    const VALUES: &str = r#""t.values"() : () -> (i1, i32, index, f32, none, complex<f32>, vector<4xf32>, vector<4xi1>,
        vector<2x2xi32>, tensor<f32>, tensor<4xi32>, tensor<2x?xf32>, tensor<1x4x4x2xf32>, tensor<*xf32>,
        tensor<?xindex>, memref<?x4xf32>, memref<*xf32>, !llvm.ptr, !shape.shape, !tosa.shape<2>)"#;
    const ATTRIBUTES: [&str; 9] = [
        "0 : i32",
        "7 : i32",
        "1 : i64",
        "array<i64: 1, 1>",
        "array<i32: 1, 0>",
        "[0]",
        "f32",
        "dense<1> : tensor<2xindex>",
        "affine_map<(d0) -> (d0)>",
    ];

    #[test]
    fn every_inference_has_declared_inputs_and_survives_random_ones() {
        let mut ctx = Context::new();
        ctx.load_all_dialects();
        ctx.set_allow_unregistered_dialects(true);
        let module = ctx.parse_module(VALUES).unwrap();
        let holder = ctx
            .block(ctx.body(module).unwrap())
            .unwrap()
            .first_op()
            .unwrap()
            .id();
        let values = ctx.results(holder).unwrap();
        let pool = ATTRIBUTES.map(|text| Attribute::parse(&ctx, text).unwrap());
        let (mut random, location) = (fastrand::Rng::with_seed(1), Location::unknown(&ctx));
        let mut names = ctx.registered_ops();
        names.retain(|name| ctx.infers_result_types(name) || ctx.infers_result_shapes(name));
        let undeclared: Vec<_> = (names.iter().filter(|name| Inputs::of(name).is_none())).collect();
        assert!(undeclared.is_empty(), "{undeclared:?}");
        let mut inferred = 0;
        for name in names.iter().flat_map(|name| [*name; 50]) {
            let inputs = Inputs::of(name).unwrap();
            let mut near = |least: &u32| (least + random.u32(0..8) / 3).saturating_sub(1);
            let sizes: Vec<_> =
                (inputs.sized_groups.iter().map(|group| near(group.start()))).collect();
            let count = match sizes.is_empty() {
                true => near(inputs.operands.start()),
                false => sizes.iter().sum(),
            };
            let few = [0, 1].map(|_| random.choice(&values).unwrap());
            let operands: Vec<_> = (0..count).map(|_| *random.choice(few).unwrap()).collect();
            let mut attributes: Vec<_> = (inputs.attributes.iter())
                .map(|&name| (name, random.choice(pool).unwrap()))
                .collect();
            if !sizes.is_empty() {
                let text = format!(
                    "array<i32: {}>",
                    format!("{sizes:?}").trim_matches(['[', ']'])
                );
                attributes.push((SIZES, Attribute::parse(&ctx, &text).unwrap()));
            }
            let regions = *inputs.regions.start() as usize;
            let spec = OpSpec::new(name)
                .operands(&operands)
                .attributes(&attributes)
                .regions(regions);
            inferred += usize::from(ctx.infer_result_types(spec, location).is_ok());
            inferred += usize::from(ctx.infer_result_shapes(spec, location).is_ok());
        }
        assert!(inferred > 500, "only {inferred} were inferred");
    }
}
