//! Rewrites the linalg ops that no pass lowers.

use mlir_core::{Attribute, Builder, Context, InsertionPoint, OpId, OpSpec, Type, TypeKind};

use super::steps::{HOLDS_SEQUENCES, MAIN, Step};
use crate::Result;
use crate::ir::find;

/// Makes a `linalg.softmax` on memrefs work on tensors, the only form that MLIR can decompose.
fn move_to_tensors(ctx: &mut Context, softmax: OpId) -> Result<()> {
    let op = ctx.op(softmax)?;
    let (input, output, location) = (op.operand(0)?, op.operand(1)?.id(), op.location());
    let (TypeKind::MemRef { shape, element, .. }, Some(dimension)) =
        (input.ty().kind(ctx)?, op.attribute("dimension"))
    else {
        return Ok(());
    };
    let (input, ty, unit) = (
        input.id(),
        [Type::tensor(ctx, &shape, element)?],
        Attribute::unit(ctx),
    );
    let mut builder = Builder::new(ctx, InsertionPoint::Before(softmax));
    builder.set_location(location);
    let input = builder.create_value(
        OpSpec::new("bufferization.to_tensor")
            .operands(&[input])
            .attributes(&[("restrict", unit)])
            .results(&ty),
    )?;
    let result = builder.create_value(
        OpSpec::new("linalg.softmax")
            .operands(&[input, input])
            .attributes(&[("dimension", dimension)])
            .results(&ty),
    )?;
    builder.create(
        OpSpec::new("bufferization.materialize_in_destination")
            .operands(&[result, output])
            .attributes(&[("writable", unit)])
            .results(&[]),
    )?;
    Ok(ctx.erase(softmax)?)
}

/// Rewrites the linalg ops that no pass lowers into ones that do.
pub(super) fn decompose(ctx: &mut Context, module: OpId) -> Result<()> {
    const ANY: &str = "!transform.any_op";
    const WINOGRAD: &str =
        "%new = transform.structured.decompose_winograd_op %ops : (!op) -> !transform.any_op";
    const REWRITES: [(&str, &str); 6] = [
        ("linalg.winograd_filter_transform", WINOGRAD),
        ("linalg.winograd_input_transform", WINOGRAD),
        ("linalg.winograd_output_transform", WINOGRAD),
        (
            "linalg.softmax",
            "%new = transform.structured.decompose_interface %ops : (!op) -> !transform.any_op",
        ),
        (
            "linalg.pack",
            r#"%new:3 = transform.structured.lower_pack %ops : (!op) -> (!transform.op<"tensor.pad">,
                !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)"#,
        ),
        (
            "linalg.unpack",
            r#"%new:4 = transform.structured.lower_unpack %ops : (!op) -> (!transform.op<"tensor.empty">,
                !transform.op<"linalg.transpose">, !transform.op<"tensor.collapse_shape">,
                !transform.op<"tensor.extract_slice">)"#,
        ),
    ];
    for softmax in find(ctx, module, |op| {
        op.name() == "linalg.softmax" && op.result_count() == 0
    })? {
        move_to_tensors(ctx, softmax)?;
    }
    for (name, rewrite) in REWRITES {
        if find(ctx, module, |op| op.name() == name)?.is_empty() {
            continue;
        }
        let schedule = format!(
            "!op = !transform.op<\"{name}\">
            module attributes {{{HOLDS_SEQUENCES}}} {{
              transform.named_sequence @{MAIN}(%root: {ANY} {{transform.readonly}}) {{
                %ops = transform.structured.match ops{{[\"{name}\"]}} in %root : ({ANY}) -> !op
                {rewrite}
                transform.yield
              }}
            }}"
        );
        Step::Schedule(schedule).run(ctx, module)?;
    }
    Ok(())
}
