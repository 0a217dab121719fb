//! The memory of a program's globals, and its source, which share their weights.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use mlir_runtime::GlobalMemory;
use serde_bytes::ByteBuf;

use crate::ir::Arrangement;
use crate::lower::{Contents, Encoding, Global};
use crate::source::{Literal, join};
use crate::{Error, Result};

pub(crate) struct Memory {
    /// One whose memory holds all of its contents has given those up.
    globals: Vec<(Global, GlobalMemory)>,
    /// The source without the constants that it spells.
    rest: Vec<u8>,
    /// Where in `rest` each of those belongs, its place in `globals`, and its encoding.
    holes: Vec<(usize, usize, Encoding)>,
    /// The literals, each with its place in the text that has those holes filled.
    literals: Vec<(usize, Kept)>,
    whole: OnceLock<Vec<u8>>,
}

/// What holds the data of a literal.
enum Kept {
    Alone(Arc<Vec<u8>>),
    InGlobal(usize),
}

impl Kept {
    fn data<'a>(&'a self, globals: &'a [(Global, GlobalMemory)]) -> Cow<'a, [u8]> {
        match self {
            Self::Alone(data) => data[..].into(),
            Self::InGlobal(index) => constant(&globals[*index]),
        }
    }
}

/// The bytes of a constant, in the source's order.
fn constant((global, memory): &(Global, GlobalMemory)) -> Cow<'_, [u8]> {
    assert!(global.is_constant);
    // SAFETY: the memory is ours, and a sound program does not write a constant.
    let bytes = unsafe { memory.bytes().as_ref() };
    global
        .arrangement
        .as_ref()
        .map_or(bytes.into(), |arrangement| {
            let mut plain = vec![0; global.size];
            arrangement.undo(bytes, &mut plain);
            plain.into()
        })
}

fn fill(memory: &mut [u8], contents: &Contents, source: &[u8]) {
    match *contents {
        Contents::Repeated(ref pattern) if pattern.iter().all(|&byte| byte == 0) => {}
        Contents::Repeated(ref pattern) => (memory.chunks_mut(pattern.len()))
            .for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()])),
        Contents::Literal(_) => unreachable!("it is in memory already"),
        Contents::InSource(start, Encoding::Bytes) => {
            memory.copy_from_slice(&source[start..start + memory.len()])
        }
        Contents::InSource(start, _) => {
            const_hex::decode_to_slice(&source[start..start + 2 * memory.len()], memory)
                .expect("the compiler found these digits")
        }
    }
}

impl Memory {
    pub fn new(globals: Vec<Global>, source: Vec<u8>, literals: Vec<Literal>) -> Result<Self> {
        let mut literals: Vec<_> = (literals.into_iter())
            .map(|literal| (literal.place, Kept::Alone(literal.data)))
            .collect();
        let (mut placed, mut spelled) = (Vec::new(), Vec::new());
        for mut global in globals {
            let (name, size) = (&global.name, global.size);
            let room = global.arrangement.as_ref().map_or(size, Arrangement::bytes);
            let mut memory = GlobalMemory::zeroed(room, global.alignment).ok_or_else(|| {
                Error::compile(format!(
                    "there is no memory for @{name}, a global of {size} bytes"
                ))
            })?;
            let is_sparse =
                matches!(&global.contents, Contents::Repeated(pattern) if pattern.len() < size);
            if global.is_folded || !is_sparse {
                memory.expect_streaming();
            }
            match (&global.arrangement, &global.contents) {
                (Some(arrangement), &Contents::Literal(number)) => {
                    arrangement.apply(&literals[number].1.data(&placed), memory.bytes_mut())
                }
                (None, &Contents::Literal(number)) => {
                    (memory.bytes_mut()).copy_from_slice(&literals[number].1.data(&placed))
                }
                (Some(arrangement), _) => {
                    let mut plain = vec![0; size];
                    fill(&mut plain, &global.contents, &source);
                    arrangement.apply(&plain, memory.bytes_mut());
                }
                (None, _) => fill(memory.bytes_mut(), &global.contents, &source),
            }
            match &mut global.contents {
                Contents::InSource(start, encoding) if global.is_constant => {
                    spelled.push((*start, placed.len(), *encoding))
                }
                Contents::Literal(number) if global.is_constant => {
                    literals[*number].1 = Kept::InGlobal(placed.len())
                }
                Contents::Repeated(pattern) if pattern.len() == size => *pattern = Vec::new(),
                _ => {}
            }
            placed.push((global, memory));
        }
        spelled.sort_unstable_by_key(|hole| hole.0);
        let (mut rest, mut holes, mut end) = (Vec::new(), Vec::new(), 0);
        for (start, index, encoding) in spelled {
            rest.extend(&source[end..start]);
            holes.push((rest.len(), index, encoding));
            end = start + placed[index].0.size * encoding.width();
        }
        Ok(Self {
            globals: placed,
            rest: if end == 0 {
                source
            } else {
                [&rest, &source[end..]].concat()
            },
            holes,
            literals,
            whole: OnceLock::new(),
        })
    }

    /// Gives the variables the values that [`variables`](Self::variables) gave.
    pub fn restore(&mut self, values: &[(String, ByteBuf)]) {
        for (global, memory) in self
            .globals
            .iter_mut()
            .filter(|(global, _)| global.is_variable())
        {
            let bytes = memory.bytes_mut();
            match values.iter().find(|saved| saved.0 == global.name) {
                Some((_, value)) if value.len() == bytes.len() => bytes.copy_from_slice(value),
                // Writing zeros over zeros would make the system give the pages memory.
                Some(_) if bytes.iter().any(|&byte| byte != 0) => bytes.fill(0),
                _ => {}
            }
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = (String, usize)> {
        (self.globals.iter()).map(|(global, memory)| {
            (
                global.name.clone(),
                memory.bytes().expose_provenance().get(),
            )
        })
    }

    pub fn contents(&mut self) -> impl Iterator<Item = (&Global, &[u8])> {
        (self.globals.iter_mut()).map(|(global, memory)| (&*global, &*memory.bytes_mut()))
    }

    pub fn has_variables(&self) -> bool {
        self.globals.iter().any(|(global, _)| global.is_variable())
    }

    pub fn spell_source(&self) -> Cow<'_, [u8]> {
        if self.holes.is_empty() && self.literals.is_empty() {
            return self.rest.as_slice().into();
        }
        let (mut source, mut end) = (Vec::new(), 0);
        for &(place, index, encoding) in &self.holes {
            source.extend(&self.rest[end..place]);
            source.extend(&*encoding.encode(&constant(&self.globals[index])));
            end = place;
        }
        source.extend(&self.rest[end..]);
        let literals =
            (self.literals.iter()).map(|(place, kept)| (*place, kept.data(&self.globals)));
        if literals.len() == 0 {
            source
        } else {
            join(&source, literals)
        }
        .into()
    }

    pub fn source(&self) -> &[u8] {
        match self.holes.is_empty() && self.literals.is_empty() {
            true => &self.rest,
            false => self.whole.get_or_init(|| self.spell_source().into_owned()),
        }
    }

    /// The globals as the compiler gave them, but for the first values of the variables.
    pub fn globals(&self) -> Vec<Global> {
        let restore = |(index, (global, _)): (usize, &(Global, _))| match &global.contents {
            Contents::Repeated(pattern) if pattern.is_empty() && global.is_constant => Global {
                contents: Contents::Repeated(constant(&self.globals[index]).into_owned()),
                ..global.clone()
            },
            _ => global.clone(),
        };
        self.globals.iter().enumerate().map(restore).collect()
    }

    /// The value of each variable. One that is all zeros has no bytes.
    ///
    /// # Safety
    /// No running kernel writes one.
    pub unsafe fn variables(&self) -> Vec<(String, ByteBuf)> {
        let value = |(global, memory): &(Global, GlobalMemory)| {
            // SAFETY: the memory is ours, and the caller rules out writes.
            let bytes = unsafe { memory.bytes().as_ref() };
            let is_set = bytes.iter().any(|&byte| byte != 0);
            (
                global.name.clone(),
                ByteBuf::from(if is_set { bytes } else { &[] }),
            )
        };
        self.globals
            .iter()
            .filter(|(global, _)| global.is_variable())
            .map(value)
            .collect()
    }
}
