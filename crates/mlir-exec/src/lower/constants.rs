//! Keeps large globals out of LLVM, which would copy them several times and cannot reach past 2 GiB.

use mlir_core::{AttributeKind, Op, Type};

use crate::Result;
use crate::ir::{Module, error_at};
use crate::runtime::GlobalMemory;
use crate::signatures::element_type;

/// LLVM may fold the elements of a smaller global into the code.
const LARGE_BYTES: usize = 16 << 10;

/// Leaves a declaration of each large `memref.global`, and gives its name and its memory.
pub(crate) fn take_large_globals(module: &mut Module<'_>) -> Result<Vec<(String, GlobalMemory)>> {
    let mut taken = Vec::new();
    for id in module.find(|op| op.name() == "memref.global")? {
        let global = module.ctx.op(id)?;
        let Some(memory) = contents(global)? else {
            continue;
        };
        taken.push((global.symbol_name().unwrap_or_default().to_owned(), memory));
        module.ctx.remove_attribute(id, "initial_value")?;
        module.ctx.remove_attribute(id, "sym_visibility")?;
    }
    Ok(taken)
}

fn contents(global: Op<'_>) -> Result<Option<GlobalMemory>> {
    let ctx = global.context();
    let (Some(ty), Some(value)) = (global.attribute("type"), global.attribute("initial_value"))
    else {
        return Ok(None);
    };
    let ty: Type = ty.to_type(ctx)?;
    let Some((element, _)) = ty
        .element(ctx)?
        .and_then(|element| element_type(ctx, element))
    else {
        return Ok(None);
    };
    let shape = ty.shape(ctx)?.unwrap_or_default();
    let size = (shape.iter()).fold(element.size(), |size, &count| {
        size.saturating_mul(count as usize)
    });
    let pattern = match value.kind(ctx)? {
        _ if size < LARGE_BYTES => return Ok(None),
        AttributeKind::Unit => [0].as_slice().into(),
        AttributeKind::DenseElements(elements) => elements.bytes()?,
        AttributeKind::DenseResource {
            bytes: Some(bytes), ..
        } if bytes.len() >= size => bytes.into(),
        _ => return Ok(None),
    };
    let alignment = global
        .attribute("alignment")
        .map_or(Ok(1), |bytes| bytes.to_i64(ctx))?;
    match GlobalMemory::repeating(&pattern, size, alignment as usize) {
        Some(memory) => Ok(Some(memory)),
        None => Err(error_at(
            global,
            format!("there is no memory for a global of {size} bytes"),
        )),
    }
}
