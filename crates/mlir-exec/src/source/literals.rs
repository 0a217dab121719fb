//! Takes large `dense<"0x…">` literals out of text as it is read.
//!
//! A model is nearly all such digits. MLIR would copy them twice and decode them twice, so it only
//! gets the rest, and is lent the decoded weights as resources.

use std::io::{BufRead, Read};
use std::sync::Arc;

use mlir_core::{Attribute, AttributeKind, Context, OpId, TypeKind};

use crate::ir::find;
use crate::{Error, Result};

const OPENING: &[u8] = b"dense<\"";
/// The digits are decoded this many at a time. A literal with fewer stays in the text.
const CHUNK: u64 = 32 << 10;
const RESOURCE: &str = "mlir_exec_literal";

#[derive(Clone)]
pub(crate) struct Literal {
    /// Where its digits belong in the text.
    pub place: usize,
    pub data: Arc<Vec<u8>>,
}

/// Makes room for `more`, or says that there is none.
fn reserve(bytes: &mut Vec<u8>, more: usize) -> Result<()> {
    if bytes.try_reserve(more).is_err() {
        mlir_core::check_memory(2 * bytes.len() + more)?;
        bytes.reserve_exact(more);
    }
    Ok(())
}

/// Appends the bytes that `digits` spell, unless they would not be spelled that way again.
fn decode(digits: &[u8], data: &mut Vec<u8>) -> Result<bool> {
    let start = data.len();
    reserve(data, digits.len() / 2)?;
    data.resize(start + digits.len() / 2, 0);
    let is_upper = digits.iter().fold(0, |most, &digit| digit.max(most)) <= b'F';
    let is_decoded = is_upper && const_hex::decode_to_slice(digits, &mut data[start..]).is_ok();
    data.truncate(if is_decoded { data.len() } else { start });
    Ok(is_decoded)
}

/// The text without the digits of its large literals, and those.
pub(super) fn split(mut source: impl BufRead, name: &str) -> Result<(Vec<u8>, Vec<Literal>)> {
    let unreadable = |cause| Error::io("read", name.as_ref(), cause);
    let (mut text, mut literals, mut digits) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        reserve(&mut text, CHUNK as usize)?;
        if source
            .by_ref()
            .take(CHUNK)
            .read_until(b'"', &mut text)
            .map_err(unreadable)?
            == 0
        {
            text.shrink_to_fit();
            return Ok((text, literals));
        }
        if !text.ends_with(OPENING)
            || source
                .by_ref()
                .take(2)
                .read_to_end(&mut text)
                .map_err(unreadable)?
                < 2
            || !text.ends_with(b"0x")
        {
            continue;
        }
        let mut data = Vec::new();
        let is_literal = loop {
            digits.clear();
            source
                .by_ref()
                .take(CHUNK)
                .read_until(b'"', &mut digits)
                .map_err(unreadable)?;
            match digits.split_last() {
                Some((b'"', last)) => break !data.is_empty() && decode(last, &mut data)?,
                Some(_) if decode(&digits, &mut data)? => {}
                _ => break false,
            }
        };
        if is_literal {
            literals.push(Literal {
                place: text.len(),
                data: data.into(),
            });
            text.push(b'"');
        } else {
            text.extend(
                const_hex::encode_upper(data)
                    .into_bytes()
                    .iter()
                    .chain(&digits),
            );
        }
    }
}

/// The reverse of [`split`]. Each literal is given by its place and its data.
pub(crate) fn join(
    text: &[u8],
    literals: impl Iterator<Item = (usize, impl AsRef<[u8]>)>,
) -> Vec<u8> {
    let (mut whole, mut end) = (Vec::new(), 0);
    for (place, data) in literals {
        whole.extend(&text[end..place]);
        whole.extend(const_hex::encode_upper(data).into_bytes());
        end = place;
    }
    whole.extend(&text[end..]);
    whole
}

struct Lent(Arc<Vec<u8>>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Parses `text` with each literal as a resource. It is `None` unless each is a well-formed constant
/// of ordinary numbers, and then only the whole source can tell what they are.
pub(super) fn parse(
    ctx: &mut Context,
    text: &[u8],
    name: &str,
    literals: &[Literal],
) -> Option<OpId> {
    const NUMBERS: [&str; 10] = [
        "f16", "bf16", "f32", "f64", "i8", "si8", "ui8", "i16", "i32", "i64",
    ];
    let (mut short, mut end) = (Vec::new(), 0);
    for (number, literal) in literals.iter().enumerate() {
        short.extend(&text[end..literal.place - OPENING.len() - 2]);
        short.extend(format!("dense_resource<{RESOURCE}{number}").into_bytes());
        end = literal.place + 1;
    }
    short.extend(&text[end..]);
    let (module, mut lent) = (ctx.parse_module_named(short, name).ok()?, Vec::new());
    for id in find(ctx, module, |op| {
        matches!(op.name(), "arith.constant" | "memref.global")
    })
    .ok()?
    {
        for key in ["value", "initial_value"] {
            let Some(value) = ctx.op(id).ok()?.attribute(key) else {
                continue;
            };
            let AttributeKind::DenseResource {
                name, bytes: None, ..
            } = value.kind(ctx).ok()?
            else {
                continue;
            };
            let (number, ty) = (
                name.strip_prefix(RESOURCE)?.parse::<usize>().ok()?,
                value.ty(ctx).ok()??,
            );
            let (data, TypeKind::Tensor { element, .. }) =
                (&literals.get(number)?.data, ty.kind(ctx).ok()?)
            else {
                return None;
            };
            let value =
                Attribute::dense_resource_from_bytes(ctx, ty, "weights", Lent(data.clone()), None)
                    .ok()?;
            let is_whole = matches!(value.kind(ctx).ok()?, AttributeKind::DenseResource { bytes: Some(bytes), .. } if bytes.len() == data.len());
            (is_whole && NUMBERS.contains(&&*element.to_text(ctx).ok()?)).then_some(())?;
            ctx.set_attribute(id, key, value).ok()?;
            lent.push(number);
        }
    }
    lent.into_iter().eq(0..literals.len()).then_some(module)
}
