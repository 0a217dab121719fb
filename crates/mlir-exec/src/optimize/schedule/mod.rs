//! Writes the function that runs a group of nests.

mod chain;
mod contraction;
mod guard;
mod plan;
mod search;
mod short;
mod single;
mod stage;
mod stream;
mod sweep;
mod walk;

pub(super) use contraction::Contraction;

use super::emit::{Emitter, Value};
use super::fuse::Group;
use super::model::{Buffer, Inputs, Nest, Operands, Scalar, Ty};
use super::target::Target;
use super::vectorize::{Codegen, Datum, View};

/// A generated function, which takes the buffers of `inputs` and then its scalars.
pub(super) struct Function {
    pub text: String,
    pub inputs: Inputs,
    /// What was done to each nest.
    pub summaries: Vec<String>,
}

pub(super) fn generate(
    name: &str,
    group: &Group,
    operands: &Operands,
    target: Target,
    strict: bool,
) -> Function {
    let emitter = Emitter::new(name, group.nests.iter().all(Nest::is_bounded));
    let inputs = Inputs::of(&group.nests);
    let mut parameters = Vec::new();
    let mut views = vec![None; operands.buffers.len()];
    for &id in &inputs.buffers {
        let name = format!("%buffer{id}");
        parameters.push(format!("{name}: {}", operands.buffers[id].type_text));
        views[id] = Some(bind_buffer(&emitter, &name, &operands.buffers[id]));
    }
    let mut scalars = vec![None; operands.scalars.len()];
    for &id in &inputs.scalars {
        let (name, scalar) = (format!("%scalar{id}"), operands.scalars[id]);
        parameters.push(if scalar.is_index {
            format!("{name}: index")
        } else {
            format!("{name}: {}", scalar.ty)
        });
        scalars[id] = Some(bind_scalar(&emitter, &name, scalar));
    }

    let codegen = Codegen {
        emitter: &emitter,
        target,
        strict,
        operands,
        views,
        scalars,
        cost: 0.0.into(),
    };
    let summaries = match &group.nests[..] {
        [nest] if nest.doubts.is_empty() => vec![generate_nest(&codegen, nest)],
        [nest] => {
            let (mut reordered, mut summary) = (nest.clone(), String::new());
            reordered.collapse(0, operands);
            let fast = || summary = generate_nest(&codegen, &reordered);
            emitter.branch(guard::is_apart(&codegen, nest), fast, || {
                guard::run_in_order(&codegen, nest)
            });
            vec![format!(
                "plain loops if its operands turn out to overlap, or else {summary}"
            )]
        }
        _ => chain::generate(&codegen, group),
    };
    Function {
        text: emitter.finish(&parameters),
        inputs,
        summaries,
    }
}

fn generate_nest<'e>(codegen: &'e Codegen<'e>, nest: &'e Nest) -> String {
    match Contraction::recognize(nest, codegen.operands).filter(|_| !codegen.strict) {
        Some(shape) => contraction::generate(codegen, nest, &shape),
        None => single::generate(codegen, nest),
    }
}

fn bind_buffer<'e>(emitter: &'e Emitter, name: &str, buffer: &Buffer) -> View<'e> {
    let rank = buffer.shape.len();
    let (results, indices) = (2 + 2 * rank, ", index".repeat(1 + 2 * rank));
    let (ty, element) = (&buffer.type_text, &buffer.element_text);
    emitter.line(&format!("{name}.layout:{results} = memref.extract_strided_metadata {name} : {ty} -> memref<{element}>{indices}"));
    let field = |known: Option<i64>, number: usize| -> Value<'e> {
        known.map_or_else(
            || emitter.index_named(&format!("{name}.layout#{number}")),
            |known| emitter.int(known),
        )
    };
    View {
        base: emitter
            .address_of(name, ty)
            .offset(buffer.element, field(None, 1)),
        sizes: (0..rank)
            .map(|dim| field(buffer.shape[dim].known(), 2 + dim))
            .collect(),
        strides: (0..rank)
            .map(|dim| field(buffer.strides[dim], 2 + rank + dim))
            .collect(),
        streamed: None,
    }
}

fn bind_scalar<'e>(emitter: &'e Emitter, name: &str, Scalar { ty, is_index }: Scalar) -> Datum<'e> {
    let define = |text: String| emitter.define(ty.computed_as(), 1, &text);
    match ty {
        _ if is_index => Datum::Real(emitter.index_named(name)),
        Ty::C32 | Ty::C64 => Datum::Complex(
            define(format!("complex.re {name} : {ty}")),
            define(format!("complex.im {name} : {ty}")),
        ),
        Ty::F16 | Ty::BF16 => Datum::Real(define(format!("arith.extf {name} : {ty} to f32"))),
        _ => Datum::Real(define(format!("arith.bitcast {name} : {ty} to {ty}"))),
    }
}
