//! `ml_program`'s functions as those of `func`, and its globals as `memref.global`s, since MLIR's
//! bufferization drops their stores. Ops run in order, so a token is an `index` that nothing reads.

use mlir_core::{Attribute, AttributeKind, OpSpec, Type, TypeKind, ValueId};

use crate::Result;
use crate::ir::{Emitter, Expr, Module, Subject, dialect, error_at};

/// This comes before the signatures are recorded, so that the host can call these functions too.
pub(crate) fn adopt_functions(module: &mut Module<'_>) -> Result<()> {
    let names = || {
        module
            .ctx
            .op(module.id)
            .into_iter()
            .flat_map(|root| root.children())
            .map(|op| op.name())
    };
    if names().any(|name| name == "ml_program.subgraph") {
        module.run(&["topological-sort"])?;
    } else if names().all(|name| name != "ml_program.func") {
        return Ok(());
    }
    module.rewrite(
        |op| dialect(op) == "ml_program",
        |emit, op| match op.name.trim_start_matches("ml_program.") {
            "func" | "subgraph" => emit.rename(op, "func.func", &[]),
            "return" | "output" => emit.rename(op, "func.return", &op.operands),
            _ => Ok(()),
        },
    )
}

pub(super) fn lower(module: &mut Module<'_>) -> Result<()> {
    let token = Type::parse(module.ctx, "!ml_program.token")?;
    module.retype(|ctx, ty| (ty == token).then(|| Type::index(ctx)))?;
    module.rewrite(
        |op| dialect(op) == "ml_program",
        |emit, op| match op.name.trim_start_matches("ml_program.") {
            "global" => global(emit, op),
            "global_load" | "global_load_const" | "global_load_graph" => load(emit, op),
            "global_store" | "global_store_graph" => store(emit, op),
            "token" => finish(emit, op, None),
            _ => Ok(()),
        },
    )
}

/// Replaces `op` by `value`, and by the token that it may give.
fn finish(emit: &mut Emitter<'_>, op: &Subject, value: Option<ValueId>) -> Result<()> {
    let results = value.map(Expr::from).into_iter().chain([0.into()]);
    emit.replace(op, results.take(op.results.len()))
}

/// The memref that holds a value of type `ty`, and whether that is a tensor.
fn storage(emit: &Emitter<'_>, op: &Subject, ty: Type) -> Result<(Type, bool)> {
    Ok(match ty.kind(emit.ctx)? {
        TypeKind::Tensor { shape, .. } if shape.contains(&Type::DYNAMIC) => {
            return Err(error_at(
                emit.ctx.op(op.id)?,
                format!("'{}' needs a static shape", op.name),
            ));
        }
        TypeKind::Tensor { shape, element, .. } => (Type::memref(emit.ctx, &shape, element)?, true),
        _ => (Type::memref(emit.ctx, &[], ty)?, false),
    })
}

fn global(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (view, ctx) = (emit.ctx.op(op.id)?, &*emit.ctx);
    let ty = view
        .attribute("type")
        .expect("a global has a type")
        .to_type(ctx)?;
    let (memref, is_tensor) = storage(emit, op, ty)?;
    let initial = match view.attribute("value") {
        Some(value)
            if value.ty(ctx)? != Some(ty) || matches!(value.kind(ctx)?, AttributeKind::Other) =>
        {
            return Err(error_at(
                view,
                "the value of an 'ml_program.global' must be a constant of its type",
            ));
        }
        Some(value) if is_tensor => value,
        Some(value) => {
            Attribute::dense_from_attributes(ctx, Type::tensor(ctx, &[], ty)?, &[value])?
        }
        None => Attribute::unit(ctx),
    };
    let mut attributes = vec![
        ("type", Attribute::of_type(ctx, memref)?),
        ("initial_value", initial),
    ];
    attributes.extend(view.attribute("sym_name").map(|name| ("sym_name", name)));
    attributes.push(("sym_visibility", Attribute::string(ctx, "private")));
    emit.create(
        OpSpec::new("memref.global")
            .attributes(&attributes)
            .results(&[]),
    )?;
    Ok(emit.ctx.erase(op.id)?)
}

fn address(emit: &mut Emitter<'_>, op: &Subject, value: ValueId) -> Result<(ValueId, bool)> {
    let (memref, is_tensor) = storage(emit, op, emit.ty(value)?)?;
    let name = [(
        "name",
        emit.ctx
            .op(op.id)?
            .attribute("global")
            .expect("it names a global"),
    )];
    Ok((
        emit.value(
            OpSpec::new("memref.get_global")
                .attributes(&name)
                .results(&[memref]),
        )?,
        is_tensor,
    ))
}

fn load(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let ((global, is_tensor), ty) = (address(emit, op, op.results[0])?, emit.ty(op.results[0])?);
    let loaded = if is_tensor {
        // A later store must not change a tensor that was loaded.
        let mut buffer = [global];
        if op.name != "ml_program.global_load_const" {
            buffer = [emit.allocate(emit.ty(global)?, &[])?];
            emit.perform("memref.copy", &[global, buffer[0]])?;
        }
        let restrict = [("restrict", Attribute::unit(emit.ctx))];
        emit.value(
            OpSpec::new("bufferization.to_tensor")
                .operands(&buffer)
                .attributes(&restrict)
                .results(&[ty]),
        )?
    } else {
        emit.convert("memref.load", global, ty)?
    };
    finish(emit, op, Some(loaded))
}

fn store(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (global, is_tensor) = address(emit, op, op.operands[0])?;
    let (operands, writable) = (
        [op.operands[0], global],
        [("writable", Attribute::unit(emit.ctx))],
    );
    if is_tensor {
        let store = OpSpec::new("bufferization.materialize_in_destination").operands(&operands);
        emit.create(store.attributes(&writable).results(&[]))?;
    } else {
        emit.perform("memref.store", &operands)?;
    }
    finish(emit, op, None)
}
