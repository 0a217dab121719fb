//! Reads signatures from IR.

use mlir_core::{AttributeKind, Context, FloatKind, Op, Signedness, Type, TypeKind, Value};

use super::writes::{ExternalAccess, Writes};
use super::{Access, Container, ElementType, Layout, Parameter, Signature, Signatures, ValueType};
use crate::{Error, ErrorKind, Result};

/// The integer type that stores a quantized type.
pub(crate) fn storage_type(ctx: &Context, ty: Type) -> Option<Type> {
    let is_other = matches!(ty.kind(ctx), Ok(TypeKind::Other));
    let parts = is_other.then(|| ty.quantized_parts(ctx).ok())??;
    match parts.storage?.kind(ctx).ok()? {
        TypeKind::Integer { width, .. } if !parts.signed => {
            Type::integer_with(ctx, width, Signedness::Unsigned).ok()
        }
        _ => parts.storage,
    }
}

/// The element type, and the set of those that may stand for it.
pub(crate) fn element_type(ctx: &Context, ty: Type) -> Option<(ElementType, u32)> {
    use ElementType as E;
    let element = match ty.kind(ctx).ok()? {
        TypeKind::Integer {
            width, signedness, ..
        } => {
            let (signed, unsigned) = match width {
                1 => (E::Bool, E::Bool),
                8 => (E::I8, E::U8),
                16 => (E::I16, E::U16),
                32 => (E::I32, E::U32),
                64 => (E::I64, E::U64),
                _ => return None,
            };
            return Some(match signedness {
                Signedness::Signless => (signed, signed.signless_set()),
                Signedness::Signed => (signed, signed.bit()),
                Signedness::Unsigned if width == 64 => (unsigned, unsigned.bit() | E::Index.bit()),
                Signedness::Unsigned => (unsigned, unsigned.bit()),
            });
        }
        TypeKind::Index => E::Index,
        TypeKind::Float(FloatKind::F16) => E::F16,
        TypeKind::Float(FloatKind::BF16) => E::BF16,
        TypeKind::Float(FloatKind::F32) => E::F32,
        TypeKind::Float(FloatKind::F64) => E::F64,
        TypeKind::Float(kind) => E::FLOAT8
            .into_iter()
            .find(|element| element.to_string() == kind.name())?,
        // A quantized value is passed as the integer that stores it.
        TypeKind::Other => element_type(ctx, storage_type(ctx, ty)?)?.0,
        TypeKind::Complex(part) => match element_type(ctx, part)?.0 {
            E::F32 => E::Complex32,
            E::F64 => E::Complex64,
            _ => return None,
        },
        _ => return None,
    };
    Some((element, element.signless_set()))
}

pub(crate) fn is_contiguous(ctx: &Context, memref: Type) -> bool {
    memref
        .layout_map(ctx)
        .and_then(|map| map.is_identity(ctx))
        .unwrap_or(false)
        && !matches!(memref.kind(ctx), Ok(TypeKind::MemRef { layout, .. }) if matches!(layout.kind(ctx), Ok(AttributeKind::StridedLayout { .. })))
}

fn value_type(ctx: &Context, ty: Type) -> Option<ValueType> {
    let known = |value: i64| (value != Type::DYNAMIC).then_some(value as isize);
    let (container, element, shape, layout) = match ty.kind(ctx).ok()? {
        TypeKind::Tensor {
            shape,
            element,
            encoding: None,
            ..
        } => (Container::Tensor, element, Some(shape), Layout::Contiguous),
        TypeKind::UnrankedTensor(element) => (Container::Tensor, element, None, Layout::Contiguous),
        TypeKind::MemRef { shape, element, .. } if is_contiguous(ctx, ty) => {
            (Container::MemRef, element, Some(shape), Layout::Contiguous)
        }
        TypeKind::MemRef { shape, element, .. } => {
            let (strides, offset) = ty.strides_and_offset(ctx).ok()?;
            let layout = Layout::strided(strides.into_iter().map(known).collect(), known(offset));
            (Container::MemRef, element, Some(shape), layout)
        }
        TypeKind::UnrankedMemRef { element, .. } => (Container::MemRef, element, None, Layout::Any),
        _ => (Container::Scalar, ty, Some(Vec::new()), Layout::Contiguous),
    };
    let (element, accepted) = element_type(ctx, element)?;
    let shape = shape.map(|shape| {
        shape
            .into_iter()
            .map(|size| known(size).map(isize::cast_unsigned))
            .collect()
    });
    Some(ValueType {
        container,
        element,
        accepted,
        shape,
        layout,
        text: ty.to_text(ctx).ok()?,
    })
}

/// The types of the parameters and results of a `func.func`, or of an `llvm.func` with a body.
fn function_type(function: Op<'_>) -> Result<(Vec<Type>, Vec<Type>)> {
    let ctx = function.context();
    if let Some(ty) = function.attribute("function_type")
        && let TypeKind::Function {
            inputs, results, ..
        } = ty.to_type(ctx)?.kind(ctx)?
    {
        return Ok((inputs, results));
    }
    let returned = function
        .children()
        .filter(|op| op.name() == "llvm.return")
        .take(1)
        .flat_map(Op::operands);
    Ok((
        function.body()?.arguments().map(Value::ty).collect(),
        returned.map(Value::ty).collect(),
    ))
}

/// The memref that a tensor parameter becomes, where the source chooses its layout.
fn chosen_buffer_type(function: Op<'_>, index: usize, ty: Type) -> Option<Type> {
    let ctx = function.context();
    let attributes = *function
        .attribute("arg_attrs")?
        .to_array(ctx)
        .ok()?
        .get(index)?;
    let (AttributeKind::Dictionary(entries), TypeKind::Tensor { shape, element, .. }) =
        (attributes.kind(ctx).ok()?, ty.kind(ctx).ok()?)
    else {
        return None;
    };
    let (_, layout) = entries
        .into_iter()
        .find(|&(name, _)| name == "bufferization.buffer_layout")?;
    Type::memref_with(ctx, &shape, element, Some(layout), None).ok()
}

/// Gives `parameter` what the function's own code assumes about `argument`.
fn refine(parameter: &mut Parameter, argument: Value<'_>) {
    let ctx = argument.context();
    for user in argument.uses().map(|usage| usage.user) {
        match user.name() {
            "memref.assume_alignment" => {
                let assumed = user
                    .attribute("alignment")
                    .and_then(|alignment| usize::try_from(alignment.to_i64(ctx).ok()?).ok());
                parameter.alignment = parameter.alignment.max(
                    assumed
                        .filter(|assumed| assumed.is_power_of_two())
                        .unwrap_or(1),
                );
            }
            "memref.cast"
                if parameter.ty.layout == Layout::Any
                    && user.results().any(|cast| is_contiguous(ctx, cast.ty())) =>
            {
                parameter.ty.layout = Layout::Contiguous;
            }
            _ => {}
        }
    }
}

/// Reads the signatures of one module's functions.
pub(crate) struct Recorder<'c, 'a>(Writes<'c, 'a>);

impl<'c, 'a> Recorder<'c, 'a> {
    pub fn new(module: Op<'c>, external: ExternalAccess<'a>) -> Self {
        Self(Writes::new(module, external))
    }

    /// What the module may do to the elements of `array`.
    pub fn access(&self, array: Value<'c>) -> Access {
        self.0.access(array)
    }

    /// Fails if `function` takes or returns something that the host cannot pass.
    pub fn signature(&self, function: Op<'c>) -> Result<Signature> {
        let (ctx, name) = (
            function.context(),
            function.symbol_name().unwrap_or_default(),
        );
        let describe = |ty: Type| {
            value_type(ctx, ty).ok_or_else(|| {
                let ty = ty.to_text(ctx).unwrap_or_default();
                Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "@{name} takes or returns {ty}, which cannot be passed to or from the host"
                    ),
                )
            })
        };
        let (inputs, results) = function_type(function)?;
        let mut parameters = inputs
            .into_iter()
            .enumerate()
            .map(|(index, ty)| {
                let mut described = describe(ty)?;
                if let Some(buffer) = chosen_buffer_type(function, index, ty) {
                    described.layout = describe(buffer)?.layout;
                }
                Ok(Parameter::reading(described))
            })
            .collect::<Result<Vec<_>>>()?;
        for (parameter, argument) in parameters.iter_mut().zip(
            function
                .body()
                .into_iter()
                .flat_map(|body| body.arguments()),
        ) {
            if parameter.ty.container == Container::MemRef {
                parameter.access = self.0.access(argument);
                refine(parameter, argument);
            }
        }
        Ok(Signature {
            name: name.to_owned(),
            parameters,
            results: results.into_iter().map(describe).collect::<Result<_>>()?,
        })
    }
}

impl Signatures {
    /// The signatures of the `func.func` ops directly inside `op`, or of `op` if it is one.
    ///
    /// A function is left out if it has a type that the host cannot pass.
    pub fn record(op: Op<'_>) -> Self {
        let is_function = |op: &Op<'_>| op.name() == "func.func";
        let functions: Vec<_> = if is_function(&op) {
            vec![op]
        } else {
            op.children().filter(is_function).collect()
        };
        if functions.is_empty() {
            return Self::default();
        }
        let module = if is_function(&op) {
            op.parent().unwrap_or(op)
        } else {
            op
        };
        // Nothing is known of an external function, so a read-only array is not refused for its sake.
        let recorder = Recorder::new(module, &|_, _| Access::Lend);
        let signatures = functions
            .into_iter()
            .filter_map(|function| recorder.signature(function).ok());
        Self(
            signatures
                .map(|signature| (signature.name.clone(), signature))
                .collect(),
        )
    }
}
