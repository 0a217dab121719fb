//! The bodies of linalg's named ops.
//!
//! The C API's builder ends the process on operand types that it cannot handle, where the parser
//! reports an error. So the op is written as text, parsed, and its body is taken.

use crate::{Attribute, Context, Error, Op, OpId, Result, TypeKind};

/// The attributes that a named op's body depends on.
const BODY_ATTRIBUTES: [&str; 2] = ["cast", "fun"];

/// Refuses the types that no body can be built for.
fn check_operand_types(op: Op<'_>, inputs: usize) -> Result<()> {
    let (ctx, name, mut complex_input) = (op.context(), op.name(), false);
    for (index, ty) in op.operands().map(|operand| operand.ty()).enumerate() {
        let element = ty.element(ctx)?.unwrap_or(ty);
        let (computable, complex) = match element.kind(ctx)? {
            TypeKind::Complex(part) => (matches!(part.kind(ctx)?, TypeKind::Float(_)), true),
            TypeKind::Integer { .. } | TypeKind::Float(_) | TypeKind::Index => (true, false),
            _ => (false, false),
        };
        let unranked = element != ty && ty.shape(ctx)?.is_none();
        let problem = if !computable || unranked {
            "compute on"
        } else if index >= inputs && complex_input && !complex {
            "write a complex input to"
        } else {
            complex_input |= complex && index < inputs;
            continue;
        };
        return Err(Error::invalid(format!(
            "'{name}' cannot {problem} {}",
            ty.to_text(ctx)?
        )));
    }
    Ok(())
}

impl Context {
    /// Gives a named linalg op, such as `linalg.matmul`, the body that its operand types imply.
    ///
    /// The op needs one empty region and its `operandSegmentSizes`. If it has no indexing maps, it
    /// gets the default ones.
    pub fn fill_linalg_region(&mut self, op: OpId) -> Result<()> {
        let (region, view) = (self.region_of(op, 0)?, self.op(op)?);
        let (name, location) = (view.name().to_owned(), view.location());
        let text = self.linalg_text(view)?;
        let model = self.parse_unverified(text.as_bytes(), &name)?;
        let filled = (|| {
            let named = self
                .op(model)?
                .body()?
                .first_op()
                .and_then(|function| function.body().ok()?.first_op());
            let named = named.ok_or_else(|| Error::invalid("the op has no body to build"))?;
            let (body, arguments) = (named.region(0)?.id(), self.arguments(named.body()?.id())?);
            let default_maps = named.attribute("indexing_maps");
            let ops: Vec<_> = named.descendants().map(|inner| inner.id()).collect();
            ops.into_iter()
                .try_for_each(|inner| self.set_op_location(inner, location))?;
            arguments
                .into_iter()
                .try_for_each(|argument| self.set_argument_location(argument, location))?;
            self.move_blocks(body, region)?;
            let own_maps = self.op(op)?.attribute("indexing_maps");
            let lacks_maps = own_maps.is_none() || own_maps == Some(Attribute::array(self, &[])?);
            match default_maps.filter(|_| lacks_maps) {
                Some(maps) => self.set_attribute(op, "indexing_maps", maps),
                None => Ok(()),
            }
        })();
        self.erase(model)?;
        filled
    }

    /// A function that holds an op like this one, with its operand types and settings.
    fn linalg_text(&self, op: Op<'_>) -> Result<String> {
        let name = op.name();
        if !name.starts_with("linalg.")
            || !op.is_registered()
            || op.region(0)?.first_block().is_some()
        {
            return Err(Error::invalid(format!(
                "'{name}' is not a named linalg op with an empty region"
            )));
        }
        let segments = op
            .attribute("operandSegmentSizes")
            .map(|sizes| sizes.to_i64s(self))
            .transpose()?;
        let inputs = match segments.as_deref() {
            Some(&[inputs, outputs])
                if inputs >= 0 && outputs > 0 && inputs + outputs == op.operand_count() as i64 =>
            {
                inputs as usize
            }
            _ => {
                return Err(Error::invalid(format!(
                    "the operandSegmentSizes of '{name}' do not match its operands"
                )));
            }
        };
        let types = op
            .operands()
            .map(|operand| operand.ty().to_text(self))
            .collect::<Result<Vec<_>>>()?;
        check_operand_types(op, inputs)?;
        let names: Vec<_> = (0..types.len()).map(|index| format!("%v{index}")).collect();
        let list = |keyword, names: &[String], types: &[String]| match names {
            [] => String::new(),
            _ => format!("{keyword}({} : {})", names.join(", "), types.join(", ")),
        };
        let setting = |key: &str| {
            op.attribute(key)
                .map(|value| Ok(format!("{key} = {}", value.to_text(self)?)))
        };
        let leading = match name {
            "linalg.elementwise" => setting("kind").transpose()?,
            "linalg.contract" => setting("indexing_maps").transpose()?,
            _ => None,
        };
        let attributes = BODY_ATTRIBUTES
            .into_iter()
            .filter_map(setting)
            .collect::<Result<Vec<_>>>()?;
        let parameters: Vec<_> = names
            .iter()
            .zip(&types)
            .map(|(name, ty)| format!("{name}: {ty}"))
            .collect();
        Ok(format!(
            "func.func @f({}) {{\n{name} {} {{{}}} {} {}\nreturn }}",
            parameters.join(", "),
            leading.unwrap_or_default(),
            attributes.join(", "),
            list("ins", &names[..inputs], &types[..inputs]),
            list("outs", &names[inputs..], &types[inputs..]),
        ))
    }
}
