//! Loads and stores through pointers.

use super::{Emitter, Operand, Value, type_text};
use crate::optimize::model::Ty;

impl<'e> Value<'e> {
    /// This pointer moved by `count` elements. A vector of counts gives a vector of pointers.
    pub fn offset(self, element: Ty, count: impl Operand<'e>) -> Self {
        let count = count.like(self.emitter, Ty::I64);
        if count.known() == Some(0) && count.is_scalar() {
            return self;
        }
        let (index, result) = (count.type_text(), type_text(Ty::Pointer, count.lanes));
        let element = format!("!llvm.array<{} x i8>", element.bytes());
        let text = format!(
            "llvm.getelementptr {self}[{count}] : (!llvm.ptr, {index}) -> {result}, {element}"
        );
        self.emitter.define(Ty::Pointer, count.lanes, &text)
    }

    /// Loads consecutive elements, or one through each of a vector of pointers.
    ///
    /// Lanes outside `mask` touch no memory and are zero.
    pub fn load(self, ty: Ty, lanes: u32, mask: Option<Self>) -> Self {
        let (result, alignment) = (type_text(ty, lanes), ty.bytes());
        let Some(mask) = self.needed_mask(mask) else {
            let text = format!(
                "llvm.load {self} {{alignment = {alignment} : i64}} : !llvm.ptr -> {result}"
            );
            return self.emitter.define(ty, lanes, &text);
        };
        let kind = if self.is_scalar() { "load" } else { "gather" };
        let zero = self.emitter.zero(ty).splat(lanes);
        let types = format!(
            "({}, {}, {result}) -> {result}",
            self.type_text(),
            mask.type_text()
        );
        let text = format!(
            "llvm.intr.masked.{kind} {self}, {mask}, {zero} {{alignment = {alignment} : i32}} : {types}"
        );
        self.emitter.define(ty, lanes, &text)
    }

    /// The reverse of [`Self::load`].
    pub fn store(self, value: Self, mask: Option<Self>) {
        let (stored, alignment) = (value.type_text(), value.ty.bytes());
        self.emitter.line(&match self.needed_mask(mask) {
            None => format!("llvm.store {value}, {self} {{alignment = {alignment} : i64}} : {stored}, !llvm.ptr"),
            Some(mask) => format!(
                "llvm.intr.masked.{} {value}, {self}, {mask} {{alignment = {alignment} : i32}} : {stored}, {} into {}",
                if self.is_scalar() { "store" } else { "scatter" },
                mask.type_text(),
                self.type_text(),
            ),
        });
    }

    /// Stores whole cache lines without reading them or keeping them. See [`Emitter::end_streams`].
    pub fn stream(self, value: Self) {
        let stored = value.type_text();
        self.emitter.line(&format!(
            "llvm.store {value}, {self} {{alignment = 64 : i64, nontemporal}} : {stored}, !llvm.ptr"
        ));
    }

    pub fn as_integer(self) -> Self {
        self.emitter.define(
            Ty::I64,
            1,
            &format!("llvm.ptrtoint {self} : !llvm.ptr to i64"),
        )
    }

    /// Asks for the cache line at this address, which need not be valid.
    pub fn prefetch(self) {
        let properties = "rw = 0 : i32, hint = 3 : i32, cache = 1 : i32";
        self.emitter.line(&format!(
            "\"llvm.intr.prefetch\"({self}) <{{{properties}}}> : (!llvm.ptr) -> ()"
        ));
    }

    fn needed_mask(self, mask: Option<Self>) -> Option<Self> {
        mask.or_else(|| {
            (!self.is_scalar()).then(|| self.emitter.int_of(Ty::BOOL, 1).splat(self.lanes))
        })
    }
}

impl Emitter {
    /// Orders this thread's streamed stores before its later ones, which x86 otherwise does not.
    pub fn end_streams(&self) {
        self.line("llvm.call_intrinsic \"llvm.x86.sse.sfence\"() : () -> ()");
    }

    /// Gives `body` working memory, aligned to a cache line: on the stack if little is needed.
    pub fn with_scratch<'e>(&'e self, bytes: Value<'e>, body: impl FnOnce(Value<'e>)) {
        const ON_STACK: i64 = 32 << 10;
        if let Some(bytes @ ..=ON_STACK) = bytes.known() {
            return body(self.stack(bytes.max(1)));
        }
        let (large, heap) = (bytes.gt(ON_STACK), format!("%heap{}", self.number()));
        self.line(&format!(
            "{heap} = scf.if {large} -> memref<?xi8> {{
               {heap}.size = arith.index_cast {bytes} : i64 to index
               {heap}.block = memref.alloc({heap}.size) {{alignment = 64 : i64}} : memref<?xi8>
               scf.yield {heap}.block : memref<?xi8>
             }} else {{
               {heap}.none = ub.poison : memref<?xi8>
               scf.yield {heap}.none : memref<?xi8>
             }}"
        ));
        body(large.select(self.address_of(&heap, "memref<?xi8>"), self.stack(ON_STACK)));
        self.when(large, || {
            self.line(&format!("memref.dealloc {heap} : memref<?xi8>"))
        });
    }

    /// The aligned pointer of the memref `name`, before its offset.
    pub fn address_of(&self, name: &str, type_text: &str) -> Value<'_> {
        self.line(&format!(
            "{name}.address = memref.extract_aligned_pointer_as_index {name} : {type_text} -> index"
        ));
        let address = self.index_named(&format!("{name}.address"));
        self.define(
            Ty::Pointer,
            1,
            &format!("llvm.inttoptr {address} : i64 to !llvm.ptr"),
        )
    }

    /// The `index` value `name`, as an integer.
    pub fn index_named(&self, name: &str) -> Value<'_> {
        self.define(
            Ty::I64,
            1,
            &format!("arith.index_cast {name} : index to i64"),
        )
    }
}
