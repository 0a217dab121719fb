//! Keeps globals out of LLVM: large ones, which it would copy several times and cannot reach past
//! 2 GiB, and variables, whose values a saved program holds.

use std::borrow::Cow;
use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use mlir_core::{AttributeKind, Op, Type};

use crate::ir::{Arrangement, FOLDED, Module};
use crate::signatures::element_type;
use crate::source::Bytes;
use crate::{Error, Result};

/// LLVM may fold the elements of a smaller constant into the code.
const LARGE_BYTES: usize = 16 << 10;
/// A constant is looked for in the source by this many of its bytes.
const SAMPLE_BYTES: usize = 24;
/// A multiple of the size of every element.
const PERIOD: usize = 16;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Global {
    pub name: String,
    pub size: usize,
    pub alignment: usize,
    pub is_constant: bool,
    /// Whether the program writes it when it is loaded, and never again.
    pub is_folded: bool,
    pub contents: Contents,
    /// Present if memory holds the contents in another order.
    pub arrangement: Option<Arrangement>,
}

impl Global {
    /// Whether a kernel may change it.
    pub fn is_variable(&self) -> bool {
        !self.is_constant && !self.is_folded
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) enum Contents {
    /// These bytes again and again, or zeros if there are none.
    Repeated(#[serde(with = "serde_bytes")] Vec<u8>),
    /// One of the source's literals.
    Literal(usize),
    /// The source spells it from this byte on, so it need not be copied until it is linked.
    InSource(usize, Encoding),
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) enum Encoding {
    Bytes,
    UpperHex,
    LowerHex,
}

impl Encoding {
    /// The bytes of the source for each byte of data.
    pub fn width(self) -> usize {
        1 + usize::from(!matches!(self, Self::Bytes))
    }

    pub fn encode(self, data: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Bytes => data.into(),
            Self::UpperHex => const_hex::encode_upper(data).into_bytes().into(),
            Self::LowerHex => const_hex::encode(data).into_bytes().into(),
        }
    }

    /// Roughly how far `text` agrees with `data`, unless it spells all of it.
    fn first_difference(self, data: &[u8], text: &[u8]) -> Option<usize> {
        const STEP: usize = 1 << 10;
        let mut pairs = data.chunks(STEP).zip(text.chunks(STEP * self.width()));
        Some((pairs.position(|(data, text)| *self.encode(data) != *text)? + 1) * STEP)
    }
}

/// Leaves only a declaration of each such `memref.global`.
pub(crate) fn take_globals(module: &mut Module<'_>, source: &Bytes) -> Result<Vec<Global>> {
    let (mut ids, mut globals, mut patterns) = (Vec::new(), Vec::new(), Vec::new());
    for op in module
        .root()?
        .children()
        .filter(|op| op.name() == "memref.global")
    {
        if let Some((global, pattern)) = describe(op)? {
            ids.push(op.id());
            globals.push(global);
            patterns.push(pattern);
        }
    }
    let literals = source.literals.iter().enumerate();
    let literals: HashMap<_, _> =
        (literals.map(|(number, literal)| (literal.data.as_ptr(), number))).collect();
    let literal = |(index, pattern): (usize, &Cow<'_, [u8]>)| {
        Some((index, Contents::Literal(*literals.get(&pattern.as_ptr())?)))
    };
    let mut found: HashMap<_, _> = patterns.iter().enumerate().filter_map(literal).collect();
    let whole = (globals.iter().zip(&patterns).enumerate())
        .filter(|(index, _)| !found.contains_key(index))
        .filter(|(_, (global, pattern))| global.size == pattern.len() && global.size >= LARGE_BYTES)
        .map(|(index, (_, pattern))| (index, &**pattern));
    found.extend(find_in(&source.bytes, &whole.collect::<Vec<_>>())?);
    for (index, (global, pattern)) in globals.iter_mut().zip(patterns).enumerate() {
        global.contents =
            (found.remove(&index)).unwrap_or_else(|| Contents::Repeated(pattern.into_owned()));
    }
    for id in ids {
        module.ctx.remove_attribute(id, "initial_value")?;
        module.ctx.remove_attribute(id, "sym_visibility")?;
    }
    Ok(globals)
}

/// A global that is to be taken, and the bytes that it repeats.
fn describe(op: Op<'_>) -> Result<Option<(Global, Cow<'_, [u8]>)>> {
    let ctx = op.context();
    let (Some(ty), Some(value)) = (op.attribute("type"), op.attribute("initial_value")) else {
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
    let is_constant = op.attribute("constant").is_some();
    let arrangement = Arrangement::of_global(op);
    let pattern = match value.kind(ctx)? {
        _ if size < LARGE_BYTES && is_constant && arrangement.is_none() => return Ok(None),
        AttributeKind::Unit => Cow::default(),
        AttributeKind::DenseElements(elements) => elements.bytes()?,
        AttributeKind::DenseResource {
            bytes: Some(bytes), ..
        } if bytes.len() >= size => bytes[..size].into(),
        _ => return Ok(None),
    };
    let alignment = op
        .attribute("alignment")
        .map_or(Ok(1), |bytes| bytes.to_i64(ctx))?;
    let global = Global {
        name: op.symbol_name().unwrap_or_default().to_owned(),
        size,
        alignment: alignment as usize,
        is_constant,
        is_folded: op.attribute(FOLDED).is_some(),
        arrangement,
        contents: Contents::Repeated(Vec::new()),
    };
    Ok(Some((global, pattern)))
}

/// Where `source` spells each of the numbered `arrays`, if it does. No two places overlap.
fn find_in(source: &[u8], arrays: &[(usize, &[u8])]) -> Result<HashMap<usize, Contents>> {
    let mut found = HashMap::new();
    if arrays.is_empty() {
        return Ok(found);
    }
    let mut samples = HashMap::<Vec<u8>, Vec<_>>::new();
    for &(index, data) in arrays {
        // A sample from a run of equal elements would match all along that run.
        let Some(change) = data.iter().zip(&data[PERIOD..]).position(|(a, b)| a != b) else {
            found.insert(index, Contents::Repeated(data[..PERIOD].to_vec()));
            continue;
        };
        let offset = change.min(data.len() - SAMPLE_BYTES);
        for encoding in [Encoding::Bytes, Encoding::UpperHex, Encoding::LowerHex] {
            let sample = encoding
                .encode(&data[offset..offset + SAMPLE_BYTES])
                .into_owned();
            samples
                .entry(sample)
                .or_default()
                .push((index, data, offset, encoding));
        }
    }
    let search =
        AhoCorasick::new(samples.keys()).map_err(|error| Error::compile(error.to_string()))?;
    // Arrays that resemble each other could make the search quadratic. Giving up only costs a copy.
    let (mut next, mut taken, mut budget) = (0, 0, 4 * source.len());
    while found.len() < arrays.len()
        && budget > 0
        && let Some(hit) = search.find(&source[next..])
    {
        let place = next + hit.start();
        let candidates = &samples[&source[place..next + hit.end()]];
        next = place + 1;
        for &(index, data, offset, encoding) in candidates {
            budget = budget.saturating_sub(SAMPLE_BYTES);
            let start = (place.checked_sub(offset * encoding.width()))
                .filter(|&start| start >= taken && budget > 0);
            let text =
                start.and_then(|start| source.get(start..start + data.len() * encoding.width()));
            let Some((start, text)) = start.zip(text).filter(|_| !found.contains_key(&index))
            else {
                continue;
            };
            match encoding.first_difference(data, text) {
                Some(compared) => budget = budget.saturating_sub(compared),
                None => {
                    found.insert(index, Contents::InSource(start, encoding));
                    (next, taken) = (start + text.len(), start + text.len());
                }
            }
        }
    }
    Ok(found)
}
