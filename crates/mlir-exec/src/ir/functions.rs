//! A function's type, and the attributes of its arguments and results.

use mlir_core::{Attribute, AttributeKind, Context, Op, OpId, Type, TypeKind};

use crate::Result;

/// The types of the arguments and of the results, if `function` has a builtin function type.
pub(crate) fn function_types(function: Op<'_>) -> Option<(Vec<Type>, Vec<Type>)> {
    let ctx = function.context();
    match function
        .attribute("function_type")?
        .to_type(ctx)
        .ok()?
        .kind(ctx)
        .ok()?
    {
        TypeKind::Function {
            inputs, results, ..
        } => Some((inputs, results)),
        _ => None,
    }
}

/// Lets `edit` change the dictionary that `list`, such as `arg_attrs`, has for each of `types`.
pub(crate) fn edit_dictionaries(
    ctx: &mut Context,
    function: OpId,
    (list, types): (&str, &[Type]),
    edit: impl Fn(&Context, (usize, Type), &mut Vec<(&str, Attribute)>),
) -> Result<()> {
    let old = ctx.op(function)?.attribute(list);
    let old = old.map_or(Ok(Vec::new()), |old| old.to_array(ctx))?;
    let (mut new, empty) = (Vec::new(), Attribute::dictionary(ctx, &[])?);
    for (index, &ty) in types.iter().enumerate() {
        let mut entries = match old.get(index).unwrap_or(&empty).kind(ctx)? {
            AttributeKind::Dictionary(entries) => entries,
            _ => Vec::new(),
        };
        edit(ctx, (index, ty), &mut entries);
        new.push(Attribute::dictionary(ctx, &entries)?);
    }
    if new.iter().any(|&entries| entries != empty) {
        ctx.set_attribute(function, list, Attribute::array(ctx, &new)?)?;
    }
    Ok(())
}
