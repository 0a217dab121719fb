//! Loads and stores through pointers.

use mlir_runtime::abi::STACK_SCRATCH;

use super::{Emitter, Operand, Value, type_text, typed};
use crate::model::Ty;

impl<'e> Value<'e> {
    /// This pointer moved by `count` elements. A vector of counts gives a vector of pointers.
    pub fn offset(self, element: Ty, count: impl Operand<'e>) -> Self {
        let count = count.like(self.emitter, Ty::I64);
        if count.known() == Some(0) && count.is_scalar() {
            return self;
        }
        let (bytes, operands) = (element.bytes(), typed([self, count]));
        let text = format_args!("getelementptr [{bytes} x i8], {operands}");
        self.emitter.define(Ty::Pointer, count.lanes, text)
    }

    /// Loads consecutive elements, or one through each of a vector of pointers.
    ///
    /// Lanes outside `mask` touch no memory and are zero.
    pub fn load(self, ty: Ty, lanes: u32, mask: Option<Self>) -> Self {
        let (result, alignment, emitter) = (type_text(ty, lanes), ty.bytes(), self.emitter);
        let Some(mask) = self.needed_mask(mask) else {
            return emitter.define(
                ty,
                lanes,
                format_args!("load {result}, ptr {self}, align {alignment}"),
            );
        };
        if !self.is_scalar() && mask.known().is_none() && !emitter.has_masks {
            // LLVM would branch for each lane.
            let zero = emitter.record(&[emitter.int(0)]);
            return mask.select(self, zero).load(ty, lanes, None);
        }
        let kind = if self.is_scalar() { "load" } else { "gather" };
        let (pointer, rest) = (
            self.type_text(),
            typed([mask, emitter.zero(ty).splat(lanes)]),
        );
        let text = format_args!(
            "call {result} @llvm.masked.{kind}({pointer} align {alignment} {self}, {rest})"
        );
        // Or LLVM 22 would move the load to a `select` with the same mask, past any store between.
        emitter.define(ty, lanes, text).frozen()
    }

    /// The reverse of [`Self::load`].
    pub fn store(self, value: Self, mask: Option<Self>) {
        let (stored, alignment, emitter) = (value.typed(), value.ty.bytes(), self.emitter);
        let Some(mask) = self.needed_mask(mask) else {
            return emitter.line(format_args!(
                "store {stored}, ptr {self}, align {alignment}"
            ));
        };
        let kind = if self.is_scalar() { "store" } else { "scatter" };
        let (pointer, mask) = (self.type_text(), mask.typed());
        emitter.line(format_args!(
            "call void @llvm.masked.{kind}({stored}, {pointer} align {alignment} {self}, {mask})"
        ));
    }

    /// Stores whole cache lines without reading them or keeping them. See [`Emitter::end_streams`].
    pub fn stream(self, value: Self) {
        let stored = value.typed();
        (self.emitter).line(format_args!(
            "store {stored}, ptr {self}, align 64, !nontemporal !{{i32 1}}"
        ));
    }

    pub fn as_integer(self) -> Self {
        self.convert("ptrtoint", Ty::I64, 1)
    }

    pub fn as_pointer(self) -> Self {
        self.convert("inttoptr", Ty::Pointer, 1)
    }

    /// Asks for the cache line at this address, which need not be valid.
    pub fn prefetch(self) {
        self.prefetch_to(3);
    }

    /// The same for the second-level cache, if the line is not needed soon.
    pub fn prefetch_far(self) {
        self.prefetch_to(2);
    }

    fn prefetch_to(self, locality: i64) {
        let [read, keep, data] = [0, locality, 1].map(|flag| self.emitter.int_of(Ty::I32, flag));
        self.emitter
            .perform("llvm.prefetch", &[self, read, keep, data]);
    }

    fn needed_mask(self, mask: Option<Self>) -> Option<Self> {
        mask.or_else(|| (!self.is_scalar()).then(|| self.emitter.flag(true).splat(self.lanes)))
    }
}

impl Emitter {
    /// Orders this thread's streamed stores before its later ones, which x86 otherwise does not.
    pub fn end_streams(&self) {
        self.perform("llvm.x86.sse.sfence", &[]);
    }

    /// Gives `body` working memory, aligned to a cache line: on the stack if little is needed.
    pub fn with_scratch<'e>(&'e self, bytes: Value<'e>, body: impl FnOnce(Value<'e>)) {
        const ON_STACK: i64 = STACK_SCRATCH as i64;
        if let Some(bytes @ ..=ON_STACK) = bytes.known() {
            return body(self.stack(bytes.max(1)));
        }
        self.can_fail.set(true);
        let large = bytes.gt(ON_STACK);
        let allocate = || vec![self.call("malloc", &[bytes + 64], Ty::Pointer, 1)];
        let block = self.choose(large, allocate, || vec![self.stack(ON_STACK)])[0];
        body(block.offset(Ty::BYTE, -block.as_integer() & 63));
        self.when(large, || self.perform("free", &[block]));
    }
}
