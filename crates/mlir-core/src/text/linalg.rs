//! Named linalg ops with operands that they cannot compute on. MLIR's parser builds their bodies, and
//! for some it crashes where it should report that.

use super::cursor::{Cursor, is_word_byte};
use hashbrown::HashMap;

/// The text of each alias's value, by its name and sigil.
pub(super) type Aliases<'t> = HashMap<&'t [u8], Cursor<'t>>;

/// What a body gets for an operand.
#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Bool,
    Integer,
    Index,
    Float,
    ComplexFloat,
    ComplexInteger,
    Unranked,
    Other,
}

use Scalar::*;

/// The ops that cast their inputs to their output's type have one of these in their name.
const CASTING: [&str; 10] = [
    "contract", "conv", "copy", "dot", "fill", "matmul", "matvec", "mmt4d", "pooling", "vecmat",
];

/// What is wrong with `linalg.{name}`, given the text after its name and that from its `ins` or `outs` on.
pub(super) fn flaw(
    name: &str,
    head: Cursor<'_>,
    operands: Cursor<'_>,
    aliases: &Aliases<'_>,
) -> Option<String> {
    if name != "elementwise" && !CASTING.iter().any(|part| name.contains(part)) {
        return None;
    }
    let scalars = scalars(operands, aliases)?;
    let (&output, inputs) = scalars.split_last()?;
    let mut what = format!("'linalg.{name}'");
    let computable = match name {
        "elementwise" => {
            let kind = elementwise_kind(head, aliases)?;
            what += &format!(" of kind '{kind}'");
            output != Unranked && applies(kind, inputs)
        }
        "batch_matmul" | "batch_reduce_matmul" => inputs.iter().all(|&input| casts(input, output)),
        _ => {
            output != ComplexInteger
                || !inputs
                    .iter()
                    .any(|input| matches!(input, Bool | Integer | Float))
        }
    };
    (!computable).then(|| format!("{what} has operands of unsupported types"))
}

fn casts(from: Scalar, to: Scalar) -> bool {
    matches!(
        (from, to),
        (
            Bool | Integer | Float,
            Bool | Integer | Float | ComplexFloat
        ) | (Index, Bool | Integer)
            | (ComplexFloat, ComplexFloat)
    )
}

fn applies(kind: &str, inputs: &[Scalar]) -> bool {
    match *inputs {
        [only] => only == Float,
        [Bool, Bool] if matches!(kind, "sub" | "div") || kind.ends_with("unsigned") => false,
        [Bool | Integer, Bool | Integer] => true,
        [Float, Float] | [ComplexFloat | ComplexInteger, ComplexFloat | ComplexInteger] => {
            !kind.ends_with("unsigned")
        }
        [_, _] => false,
        [condition, _, _] => condition == Bool,
        _ => true,
    }
}

/// The text that an alias stands for, or the same text if it does not start with one.
fn resolve<'t>(mut text: Cursor<'t>, aliases: &Aliases<'t>) -> Cursor<'t> {
    // MLIR refuses an alias that leads back to itself, but only after this has run.
    for _ in 0..aliases.len() {
        let (name, _) = text.run(|byte| is_word_byte(byte) || b"!#-".contains(&byte));
        let Some(&value) = aliases.get(name) else {
            break;
        };
        text = value;
    }
    text
}

/// The case in `kind = #linalg.elementwise_kind<exp>`, however that is spelled.
fn elementwise_kind<'t>(head: Cursor<'t>, aliases: &Aliases<'t>) -> Option<&'t str> {
    let attribute = resolve(head.after("kind")?.after("=")?, aliases).after("#linalg")?;
    let inside = attribute.after(".").or(attribute.after("<"))?;
    let (case, _) = inside
        .after("elementwise_kind")?
        .after("<")?
        .run(|byte| is_word_byte(byte) || byte == b'"');
    Some(str::from_utf8(case).ok()?.trim_matches('"'))
}

fn scalars<'t>(mut text: Cursor<'t>, aliases: &Aliases<'t>) -> Option<Vec<Scalar>> {
    let mut scalars = Vec::new();
    for keyword in ["ins", "outs"] {
        let Some(list) = text.after(keyword) else {
            continue;
        };
        let mut end;
        (end, text) = list.after("(")?.skip_to(b":)")?;
        while end != b')' {
            scalars.push(scalar_of_operand(text, aliases)?);
            (end, text) = text.skip_to(b",)")?;
        }
    }
    Some(scalars)
}

fn scalar_of_operand<'t>(ty: Cursor<'t>, aliases: &Aliases<'t>) -> Option<Scalar> {
    let (word, rest) = resolve(ty, aliases).run(is_word_byte);
    if !matches!(word, b"memref" | b"tensor") {
        return Some(scalar(ty, aliases));
    }
    let mut rest = rest.after("<")?;
    if rest.after("*").is_some() {
        return Some(Unranked);
    }
    while let ([_, ..], more) = rest.run(|byte| matches!(byte, b'0'..=b'9' | b'?' | b'x')) {
        rest = more;
    }
    Some(scalar(rest, aliases))
}

fn scalar<'t>(ty: Cursor<'t>, aliases: &Aliases<'t>) -> Scalar {
    let real = |word: &[u8]| match word {
        b"index" => Index,
        b"i1" | b"si1" | b"ui1" => Bool,
        [b'i', b'0'..=b'9', ..] | [b's' | b'u', b'i', b'0'..=b'9', ..] => Integer,
        b"bf16" | b"tf32" | [b'f', b'0'..=b'9', ..] => Float,
        _ => Other,
    };
    let first_word = |text| resolve(text, aliases).run(is_word_byte);
    match first_word(ty) {
        (b"complex", rest) => match rest.after("<").map(|part| real(first_word(part).0)) {
            Some(Float) => ComplexFloat,
            _ => ComplexInteger,
        },
        (word, _) => real(word),
    }
}
