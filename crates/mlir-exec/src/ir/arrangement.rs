//! How the elements of a constant are laid out in memory, when that is not the order of the source.

use mlir_core::{Attribute, Context, Op};
use mlir_runtime::strided::Strided;
use serde::{Deserialize, Serialize};

/// Marks a global that is written once, when the program is loaded.
pub(crate) const FOLDED: &str = "exec.folded";
/// The function that writes those.
pub(crate) const FOLD: &str = "mlir_exec.fold";

/// It moves every element once, so it can be undone, and the weights need not be held twice.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrangement {
    pub element_bytes: i64,
    /// How many elements the memory has room for. The spare ones are zero.
    pub elements: i64,
    pub blocks: Vec<MovedBlock>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct MovedBlock {
    pub sizes: Vec<i64>,
    /// The offset and the strides, in elements, in the source's order and in memory.
    pub from: (i64, Vec<i64>),
    pub to: (i64, Vec<i64>),
}

impl Arrangement {
    pub const NAME: &str = "exec.arrangement";

    pub fn to_attribute(&self, ctx: &Context) -> Attribute {
        let bytes = postcard::to_stdvec(self).expect("every list has a known length");
        Attribute::string(ctx, const_hex::encode(bytes))
    }

    pub fn of_global(op: Op<'_>) -> Option<Self> {
        let text = op.attribute(Self::NAME)?.to_str(op.context()).ok()?;
        postcard::from_bytes(&const_hex::decode(text).ok()?).ok()
    }

    pub fn bytes(&self) -> usize {
        (self.elements * self.element_bytes) as usize
    }

    pub fn apply(&self, source: &[u8], memory: &mut [u8]) {
        (self.blocks.iter())
            .for_each(|block| self.copy(&block.sizes, (source, &block.from), (memory, &block.to)));
    }

    pub fn undo(&self, memory: &[u8], source: &mut [u8]) {
        (self.blocks.iter())
            .for_each(|block| self.copy(&block.sizes, (memory, &block.to), (source, &block.from)));
    }

    fn copy(
        &self,
        sizes: &[i64],
        from: (&[u8], &(i64, Vec<i64>)),
        to: (&mut [u8], &(i64, Vec<i64>)),
    ) {
        let (shape, size) = (
            Vec::from_iter(sizes.iter().map(|&size| size as usize)),
            self.element_bytes as usize,
        );
        let strides = [from.1, to.1].map(|(_, all)| {
            Vec::from_iter(all.iter().map(|&stride| stride as isize * size as isize))
        });
        let sides = [
            (from.0.as_ptr().cast_mut(), from.0.len(), from.1.0),
            (to.0.as_mut_ptr(), to.0.len(), to.1.0),
        ];
        let [from, to] = [0, 1].map(|side| {
            let (start, length, offset) = sides[side];
            let first = start.wrapping_add(offset as usize * size);
            let block = Strided {
                first,
                shape: &shape,
                strides: &strides[side],
                size,
            };
            assert!(
                start.addr() <= block.extent().start && block.extent().end <= start.addr() + length
            );
            block
        });
        // SAFETY: each block is inside its slice, and only the mutable one is written.
        unsafe { from.copy_to(&to) };
    }
}
