//! Pass pipelines and transform-dialect schedules.

use mlir_core::{
    Attribute, Builder, Context, InsertionPoint, Op, OpId, OpSpec, PassManager, TransformOptions,
    Type, TypeKind,
};

use super::find;
use crate::{Error, Result};

const MAIN: &str = "__transform_main";
const HOLDS_SEQUENCES: &str = "transform.with_named_sequence";

/// Something that the user asked to run before the default pipeline.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Pipeline(String),
    Schedule(String),
}

impl Step {
    pub(super) fn run(&self, ctx: &mut Context, module: OpId) -> Result<()> {
        match self {
            Self::Pipeline(text) if text.trim_start().starts_with("builtin.module(") => {
                Ok(PassManager::parse(text.trim())?.run(ctx, module)?)
            }
            Self::Pipeline(text) => Ok(PassManager::new("builtin.module")
                .add_pipeline(text.trim())?
                .run(ctx, module)?),
            Self::Schedule(text) => {
                let library = ctx.parse_module_named(text, "schedule")?;
                apply_library(ctx, module, library)
            }
        }
    }
}

/// Runs the main sequence of `library` on `module`, and erases `library`.
pub(super) fn apply_library(ctx: &mut Context, module: OpId, library: OpId) -> Result<()> {
    let main = ctx
        .op(library)?
        .descendants()
        .find(|op| op.symbol_name() == Some(MAIN));
    let (main, holder) = main
        .and_then(|main| Some((main.id(), main.parent()?.id())))
        .ok_or_else(|| {
            Error::compile(format!(
                "the schedule has no `transform.named_sequence @{MAIN}`"
            ))
        })?;
    ctx.apply_transform(module, main, holder, &TransformOptions::default())?;
    ctx.erase(library)?;
    Ok(ctx.op(module)?.verify()?)
}

/// Moves a schedule that the source holds beside its functions into a module of its own.
pub(super) fn take_embedded(ctx: &mut Context, module: OpId) -> Result<Option<OpId>> {
    let root = ctx.op(module)?;
    let is_schedule = |op: &Op<'_>| {
        op.name().starts_with("transform.")
            || (op.is_module() && op.attribute(HOLDS_SEQUENCES).is_some())
    };
    let parts: Vec<_> = root.children().filter(is_schedule).map(Op::id).collect();
    if parts.is_empty() {
        return Ok(None);
    }
    let library = ctx.parse_module(format!("module attributes {{{HOLDS_SEQUENCES}}} {{}}"))?;
    let end = InsertionPoint::End(ctx.op(library)?.body()?.id());
    parts
        .into_iter()
        .try_for_each(|part| ctx.move_op(part, end))?;
    Ok(Some(library))
}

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
    const REWRITES: [(&str, &str); 3] = [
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
