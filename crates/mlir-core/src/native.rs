//! Declarations of the primitives in `native/`. As in the C API, every handle passed to one must be
//! live, and of the kind that its name says.

use crate::screen::transform::{RawNumbers, Target};
use crate::sys::*;
use std::ffi::{c_int, c_uint, c_void};

/// An `mlir::OperationName`.
pub(crate) type Name = *const c_void;

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) enum Property {
    Registered,
    IsolatedFromAbove,
    Terminator,
    SymbolTable,
    SameOperandsAndResultType,
    InfersTypes,
    InfersShapes,
    ZeroOperands,
    OneResult,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Inserted,
    Modified,
    Removed,
}

#[repr(C)]
pub(crate) struct GreedyOptions {
    pub max_iterations: i64,
    pub max_rewrites: i64,
    pub strictness: c_int,
    pub region_simplification: c_int,
    pub top_down: bool,
    pub fold: bool,
    pub cse_constants: bool,
}

#[repr(C)]
pub(crate) struct RunOptions {
    pub write: MlirStringCallback,
    pub dumps: *mut c_void,
    /// Null turns timing off.
    pub timing: *mut c_void,
    pub flags: MlirOpPrintingFlags,
    /// Once this reads true, no further pass runs. Null unless the run stays on the calling thread.
    pub halted: *const bool,
    /// Whether the pipeline has the pass that needs its call sites mended first.
    pub adds_debug_scopes: bool,
    pub verify: bool,
    pub print_before: bool,
    pub print_after: bool,
    pub print_whole_tree: bool,
    pub only_on_change: bool,
    pub only_on_failure: bool,
}

type Data = *mut c_void;
type UserVisitor = unsafe extern "C" fn(MlirOperation, MlirOperation, Data) -> bool;

unsafe extern "C" {
    /// Adds the pass `canonicalize-chosen` to the global registry, which nothing may be reading.
    pub fn mlirCoreRegisterCanonicalizeChosen();
    /// Null unless a loaded dialect defines the op.
    pub fn mlirCoreRegisteredName(context: MlirContext, name: MlirStringRef) -> Name;
    /// It is empty past the last one.
    pub fn mlirCoreRegisteredNameAt(context: MlirContext, index: usize) -> MlirStringRef;
    /// Null unless the context or the dialect allows unknown ops.
    pub fn mlirCoreUnregisteredName(context: MlirContext, name: MlirStringRef) -> Name;
    pub fn mlirCoreNameOf(op: MlirOperation) -> Name;
    pub fn mlirCoreNameText(op: MlirOperation) -> MlirStringRef;
    pub fn mlirCoreHasProperty(name: Name, property: Property) -> bool;
    /// Only reads the state. Makes `nRegions` empty regions, and never infers or fails.
    pub fn mlirCoreCreate(name: Name, state: *const MlirOperationState) -> MlirOperation;
    /// Unlike the C API's, the copy never uses the original, even where an op uses what it defines.
    pub fn mlirCoreClone(op: MlirOperation) -> MlirOperation;
    /// A copy of an isolated op, without the op's own operands and successors.
    pub fn mlirCoreSnapshot(op: MlirOperation) -> MlirOperation;
    /// Gives an op the attributes and location of its snapshot, and exchanges the blocks of the two.
    pub fn mlirCoreRestore(op: MlirOperation, snapshot: MlirOperation);
    pub fn mlirCoreInferTypes(
        probe: MlirOperation,
        found: unsafe extern "C" fn(MlirType, Data),
        data: Data,
    ) -> bool;
    pub fn mlirCoreInferShapes(
        probe: MlirOperation,
        found: unsafe extern "C" fn(bool, isize, *const i64, MlirType, MlirAttribute, Data),
        data: Data,
    ) -> bool;
    /// A dictionary of the inherent and the discardable attributes.
    pub fn mlirCoreAttributes(op: MlirOperation) -> MlirAttribute;
    pub fn mlirCoreNextInPreorder(op: MlirOperation, root: MlirOperation) -> MlirOperation;
    pub fn mlirCorePreviousInBlock(op: MlirOperation) -> MlirOperation;
    /// Null for a block's argument.
    pub fn mlirCoreDefiningOp(value: MlirValue) -> MlirOperation;
    pub fn mlirCoreRegionOwner(region: MlirRegion) -> MlirOperation;
    pub fn mlirCoreLastInBlock(block: MlirBlock) -> MlirOperation;
    /// A branch that is in no block gives null.
    pub fn mlirCoreVisitPredecessors(
        block: MlirBlock,
        visit: unsafe extern "C" fn(MlirBlock, Data),
        data: Data,
    );
    /// Erases an op that has no regions, at most one result and no uses, and says whether it did.
    pub fn mlirCoreDestroyIfUnusedLeaf(op: MlirOperation) -> bool;
    /// Visits (owner inside, user outside) for values and blocks, until `visit` returns false.
    pub fn mlirCoreVisitOutsideUsers(op: MlirOperation, visit: UserVisitor, data: Data) -> bool;
    pub fn mlirCoreVisitBlockOutsideUsers(block: MlirBlock, visit: UserVisitor, data: Data)
    -> bool;
    /// Visits (user inside, owner outside, the definition's block or null), until `visit` returns false.
    pub fn mlirCoreVisitOutsideDefinitions(
        op: MlirOperation,
        visit: unsafe extern "C" fn(MlirOperation, MlirOperation, MlirBlock, Data) -> bool,
        data: Data,
    ) -> bool;
    /// Nulls every operand and successor inside, so the op is fit only to be destroyed.
    pub fn mlirCoreDropReferences(op: MlirOperation);
    pub fn mlirCoreDropBlockReferences(block: MlirBlock);
    /// Loads the dialects that attribute names refer to, and reports what would crash a verifier:
    /// cycles of uses, unchecked constants, and whatever `inspect` finds. It is spared
    /// unregistered ops, and the `arith` ops that have no rule. Transform ops of the kinds that it meets
    /// are from then on shown to `judge` before they are applied.
    pub fn mlirCoreScreen(
        op: MlirOperation,
        deep: bool,
        inspect: unsafe extern "C" fn(MlirOperation, Data) -> bool,
        data: Data,
        judge: unsafe extern "C" fn(
            MlirOperation,
            *const RawNumbers,
            usize,
            *const Target,
            usize,
        ) -> bool,
    ) -> bool;
    /// Reports the first type that the translation to LLVM IR would crash on.
    pub fn mlirCoreScreenLlvmTypes(root: MlirOperation) -> bool;
    pub fn mlirCoreComplain(op: MlirOperation, message: MlirStringRef);
    /// Gives each null operand inside a placeholder, and points each null successor at its own block.
    pub fn mlirCoreFillDroppedUses(op: MlirOperation);
    /// The op's own verifier, without its regions'. It may read the op's parent.
    pub fn mlirCoreVerifyOwnInvariants(op: MlirOperation) -> bool;
    /// Runs the op's own verifier, but fails only for an operand's type or an attribute's value.
    pub fn mlirCoreVerifyInputTypes(op: MlirOperation) -> bool;
    /// Checks the terminators in and beside an op whose own invariants and whose children's hold.
    pub fn mlirCoreVerifyBlockEnds(op: MlirOperation) -> bool;
    /// Checks the op's operands and uses, which must all lie in its own tree.
    pub fn mlirCoreVerifyDominance(op: MlirOperation) -> bool;
    /// Erases all that is inside the op, in linear time. Destroying it walks each level's whole tree again.
    pub fn mlirCoreEraseFromLeaves(op: MlirOperation);
    /// Appends the top-level ops of text or bytecode to the holder, unverified.
    pub fn mlirCoreParseInto(
        holder: MlirModule,
        source: MlirStringRef,
        name: MlirStringRef,
    ) -> bool;
    pub fn mlirCorePrintBlock(
        block: MlirBlock,
        state: MlirAsmState,
        write: MlirStringCallback,
        data: Data,
    );

    /// The bytes of the largest dense elements or resource in an op, within what a printer shows.
    pub fn mlirCoreLargestDataIn(
        op: MlirOperation,
        most_elements: usize,
        most_resource_bytes: usize,
    ) -> usize;
    pub fn mlirCoreLargestDataOf(attribute: MlirAttribute) -> usize;

    /// How many cores the calling thread may run on.
    pub safe fn mlirCoreUsableCores() -> c_uint;
    /// The pool starts threads as it needs them and can, and must never be destroyed.
    pub safe fn mlirCoreThreadPoolCreate(
        concurrency: c_uint,
        stack_size: usize,
    ) -> MlirLlvmThreadPool;

    /// The producer's name is not copied.
    pub fn mlirCoreBytecodeConfig(producer: MlirStringRef) -> MlirBytecodeWriterConfig;
    /// Calls `work` while every dense resource seems to end after `length` bytes. No bytes move.
    pub fn mlirCoreWithShortResources(
        context: MlirContext,
        length: usize,
        work: unsafe extern "C" fn(Data),
        job: Data,
    );

    /// Visits the types and attributes that are directly inside a type or attribute.
    pub fn mlirCoreVisitParts(
        whole: *const c_void,
        is_type: bool,
        visit: unsafe extern "C" fn(*const c_void, bool, Data),
        data: Data,
    );
    /// Whether a loaded dialect defines the type or attribute, such as `llvm.ptr`.
    pub fn mlirCoreIsDefined(context: MlirContext, name: MlirStringRef, is_type: bool) -> bool;
    pub fn mlirCoreIsLayout(attribute: MlirAttribute) -> bool;
    /// `words` is little-endian two's complement, cut to `width`, which must be the type's.
    pub fn mlirCoreIntegerAttr(
        ty: MlirType,
        width: c_uint,
        words: *const u64,
        count: usize,
    ) -> MlirAttribute;
    pub fn mlirCoreIntegerWords(attribute: MlirAttribute, words: *mut u64, count: usize);
    pub fn mlirCoreDenseElement(attribute: MlirAttribute, index: isize) -> MlirAttribute;
    pub fn mlirCoreDenseBytes(attribute: MlirAttribute) -> MlirStringRef;
    /// False, with `bytes` untouched, when the resource has no data.
    pub fn mlirCoreResource(
        attribute: MlirAttribute,
        name: *mut MlirStringRef,
        bytes: *mut MlirStringRef,
    ) -> bool;
    pub fn mlirCoreSparseElements(
        location: MlirLocation,
        ty: MlirType,
        indices: MlirAttribute,
        values: MlirAttribute,
    ) -> MlirAttribute;
    /// Null for any attribute but a distinct one.
    pub fn mlirCoreDistinctReferent(attribute: MlirAttribute) -> MlirAttribute;
    pub fn mlirCoreFirstFileLocation(location: MlirLocation) -> MlirLocation;

    /// Calls `rewrite` with each op and the driver's listener. Returns whether the IR converged.
    pub fn mlirCoreRewriteGreedily(
        op: MlirOperation,
        options: *const GreedyOptions,
        rewrite: unsafe extern "C" fn(MlirOperation, Data, Data) -> bool,
        data: Data,
    ) -> bool;
    /// A removed op must already be out of the driver's region, or its parts rejoin the worklist.
    pub fn mlirCoreNotify(listener: Data, change: Change, op: MlirOperation);
    pub fn mlirCorePipelineCreate(anchor: MlirStringRef) -> MlirOpPassManager;
    pub fn mlirCorePipelineDestroy(pipeline: MlirOpPassManager);
    /// Writes the op that a pass of a named pipeline is restricted to, if that is not `anchor`.
    pub fn mlirCoreOtherAnchorOf(
        name: MlirStringRef,
        options: MlirStringRef,
        anchor: MlirStringRef,
        write: MlirStringCallback,
        data: Data,
    );
    /// Calls `work`, and sends what LLVM writes to standard error on this thread meanwhile to `write`.
    pub fn mlirCoreDivertErrors(
        work: unsafe extern "C" fn(Data),
        job: Data,
        write: MlirStringCallback,
        data: Data,
    );
    /// Takes the passes out of the pipeline, which is then fit only to be destroyed.
    pub fn mlirCorePipelineRun(
        pipeline: MlirOpPassManager,
        op: MlirOperation,
        options: *const RunOptions,
    ) -> bool;
}
