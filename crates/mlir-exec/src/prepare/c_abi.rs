//! Makes calls to and from C follow its conventions, where MLIR's lowering of a type differs.

use std::collections::HashSet;

use mlir_core::{
    Attribute, Context, InsertionPoint, Op, OpId, OpSpec, Signedness, Type, TypeKind, ValueId,
};

use crate::ir::{Emitter, Module, edit_dictionaries, error_at, function_types, is_public_function};
use crate::source::symbols_used_by;
use crate::{Result, Target};

/// How many floating-point arguments x86-64 passes in registers.
const FLOAT_REGISTERS: usize = 8;

/// Adapts the functions that the module only declares, apart from `callbacks`.
pub(super) fn adapt_imports(
    module: &mut Module<'_>,
    target: &Target,
    callbacks: &[String],
) -> Result<()> {
    let is_import = |op: Op<'_>| {
        op.name() == "func.func"
            && op.body().is_err()
            && !callbacks.iter().any(|name| op.symbol_name() == Some(name))
    };
    (module.find(is_import)?.into_iter())
        .try_for_each(|function| adapt(module, target, function, false))
}

/// Adapts the public functions, for a module that becomes an object file.
///
/// The module's own calls go to a private copy, which no other library can stand in for.
pub(super) fn adapt_exports(module: &mut Module<'_>, target: &Target) -> Result<()> {
    let used: HashSet<_> = symbols_used_by(module.root()?)?
        .into_iter()
        .map(str::to_owned)
        .collect();
    for function in module.find(|op| op.name() == "func.func" && is_public_function(op))? {
        let is_called = module
            .ctx
            .op(function)?
            .symbol_name()
            .is_some_and(|name| used.contains(name));
        adapt(module, target, function, is_called)?;
    }
    Ok(())
}

fn adapt(
    module: &mut Module<'_>,
    target: &Target,
    function: OpId,
    must_bridge: bool,
) -> Result<()> {
    let (op, ctx) = (module.ctx.op(function)?, &*module.ctx);
    let Some((inputs, results)) = function_types(op) else {
        return Ok(());
    };
    let is_x86 = target.is_x86();
    let (single, double) = (
        Type::complex(ctx, Type::f32(ctx))?,
        Type::complex(ctx, Type::f64(ctx))?,
    );
    let mut registers = 0;
    for &input in inputs.iter().filter(|_| is_x86) {
        if input == double && registers == FLOAT_REGISTERS - 1 {
            let message = "a complex<f64> cannot follow seven floating-point arguments in a call to or from C; pass it earlier";
            return Err(error_at(op, message));
        }
        let is_float = matches!(input.kind(ctx)?, TypeKind::Float(_) | TypeKind::Complex(_));
        registers += usize::from(is_float) + usize::from(input == double);
    }
    // C puts both parts of a `float _Complex` in one register. A C interface returns it in memory.
    let returns_in_register = results.len() == 1 && op.attribute("llvm.emit_c_interface").is_none();
    let packed = Type::vector(ctx, &[2], Type::f32(ctx))?;
    let pack = |types: &[Type], applies: bool| -> Vec<_> {
        (types
            .iter()
            .map(|&ty| if applies && ty == single { packed } else { ty }))
        .collect()
    };
    let in_c = (
        pack(&inputs, is_x86),
        pack(&results, is_x86 && returns_in_register),
    );
    let is_import = op.body().is_err();
    let mut outer = function;
    if must_bridge || in_c != (inputs.clone(), results.clone()) {
        outer = bridge(module, function, (inputs, results), in_c.clone())?;
    }
    // Only C's callers widen what they pass, and only its callees may rely on that.
    let list = match is_import {
        true => ("arg_attrs", &*in_c.0),
        false if in_c.1.len() == 1 => ("res_attrs", &*in_c.1),
        false => return Ok(()),
    };
    edit_dictionaries(module.ctx, outer, list, widen_narrow_integer)
}

fn widen_narrow_integer(
    ctx: &Context,
    (_, ty): (usize, Type),
    entries: &mut Vec<(&str, Attribute)>,
) {
    if let Ok(TypeKind::Integer {
        width: width @ ..32,
        signedness,
        ..
    }) = ty.kind(ctx)
        && !entries.iter().any(|(name, _)| name.ends_with("ext"))
    {
        let is_unsigned = width == 1 || signedness == Signedness::Unsigned;
        let name = if is_unsigned {
            "llvm.zeroext"
        } else {
            "llvm.signext"
        };
        entries.push((name, Attribute::unit(ctx)));
    }
}

type Types = (Vec<Type>, Vec<Type>);

/// Gives the symbol of `function` to one with the types that C has, and returns it. The module's
/// own calls go to a private function with the old types. One of the two calls the other.
fn bridge(module: &mut Module<'_>, function: OpId, own: Types, in_c: Types) -> Result<OpId> {
    let op = module.ctx.op(function)?;
    let (name, is_import) = (
        op.symbol_name().unwrap_or_default().to_owned(),
        op.body().is_err(),
    );
    let (private, interface) = (
        format!("mlir_exec.private.{name}"),
        op.attribute("llvm.emit_c_interface"),
    );
    module.ctx.replace_symbol_uses(module.id, &name, &private)?;
    module
        .ctx
        .remove_attribute(function, "llvm.emit_c_interface")?;
    let mut emit = module.before(function)?;
    let [hidden, renamed] = ["private", &private].map(|text| Attribute::string(emit.ctx, text));
    emit.ctx.set_attribute(function, "sym_name", renamed)?;
    emit.ctx.set_attribute(function, "sym_visibility", hidden)?;
    let ty = Attribute::of_type(emit.ctx, Type::function(emit.ctx, &in_c.0, &in_c.1)?)?;
    let mut attributes = vec![
        ("sym_name", Attribute::string(emit.ctx, &name)),
        ("function_type", ty),
    ];
    attributes.extend(is_import.then_some(("sym_visibility", hidden)));
    attributes.extend(interface.map(|unit| ("llvm.emit_c_interface", unit)));
    let outer = emit.create(
        OpSpec::new("func.func")
            .attributes(&attributes)
            .results(&[])
            .regions(1),
    )?;
    let ((caller, from), (callee, to)) = match is_import {
        true => ((function, own), (name, in_c)),
        false => ((outer, in_c), (private, own)),
    };
    let mut emit = emit.at(InsertionPoint::Before(function));
    emit.fill_region((caller, 0), &from.0, "func.return", |emit, arguments| {
        let arguments = repack(emit, arguments, &to.0)?;
        let results = emit.call(&callee, &arguments, &to.1)?;
        repack(emit, &results, &from.1)
    })?;
    Ok(outer)
}

/// Converts between complex numbers and vectors of their two parts.
fn repack(emit: &mut Emitter<'_>, values: &[ValueId], types: &[Type]) -> Result<Vec<ValueId>> {
    let f32 = Type::f32(emit.ctx);
    let one = |(&value, &ty): (&ValueId, &Type)| match ty.kind(emit.ctx)? {
        _ if emit.ty(value)? == ty => Ok(value),
        TypeKind::Complex(_) => {
            let parts = emit.values(
                OpSpec::new("vector.to_elements")
                    .operands(&[value])
                    .results(&[f32; 2]),
            )?;
            emit.apply("complex.create", &parts, ty)
        }
        _ => {
            let parts = [
                emit.convert("complex.re", value, f32)?,
                emit.convert("complex.im", value, f32)?,
            ];
            emit.apply("vector.from_elements", &parts, ty)
        }
    };
    values.iter().zip(types).map(one).collect()
}
