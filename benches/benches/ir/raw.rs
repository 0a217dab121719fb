//! The workloads through the C API, with nothing checked and nothing inferred.

use crate::{Binding, OPS_PER_FUNCTION, PIPELINE, Step, body};
use mlir_core::sys::*;
use std::ptr::null_mut;

pub struct Raw {
    context: MlirContext,
    module: MlirModule,
    held: Vec<MlirOperation>,
    /// It lends the C API its registry and registered passes.
    _owner: Box<mlir_core::Context>,
}

fn text(text: &str) -> MlirStringRef {
    MlirStringRef {
        data: text.as_ptr().cast(),
        length: text.len(),
    }
}

/// # Safety
/// The block must be live, and the state fit to create an op from.
unsafe fn append(block: MlirBlock, mut state: MlirOperationState) -> MlirOperation {
    // SAFETY: the caller's promise.
    unsafe {
        let op = mlirOperationCreate(&mut state);
        mlirBlockAppendOwnedOperation(block, op);
        op
    }
}

impl Raw {
    /// # Safety
    /// The type must be of this context.
    unsafe fn add_function(&self, name: &str, ty: MlirType) -> MlirBlock {
        // SAFETY: all handles are of the live context, and the op takes the region.
        unsafe {
            let location = mlirLocationUnknownGet(self.context);
            let named = |name, attribute| {
                mlirNamedAttributeGet(mlirIdentifierGet(self.context, text(name)), attribute)
            };
            let signature = mlirTypeAttrGet(mlirFunctionTypeGet(self.context, 1, &ty, 1, &ty));
            let attributes = [
                named("sym_name", mlirStringAttrGet(self.context, text(name))),
                named("function_type", signature),
            ];
            let (region, block) = (mlirRegionCreate(), mlirBlockCreate(1, &ty, &location));
            mlirRegionAppendOwnedBlock(region, block);
            let mut state = mlirOperationStateGet(text("func.func"), location);
            mlirOperationStateAddAttributes(&mut state, 2, attributes.as_ptr());
            mlirOperationStateAddOwnedRegions(&mut state, 1, &region);
            append(mlirModuleGetBody(self.module), state);
            block
        }
    }
}

impl Binding for Raw {
    fn new() -> Self {
        let owner = mlir_core::Context::new();
        // Parsing a pipeline registers the passes.
        drop(mlir_core::PassManager::parse(PIPELINE).unwrap());
        ["func", "arith"]
            .into_iter()
            .for_each(|dialect| owner.load_dialect(dialect).unwrap());
        let context = owner.as_raw();
        // SAFETY: the context is live, and has threading off.
        let module = unsafe { mlirModuleCreateEmpty(mlirLocationUnknownGet(context)) };
        Self {
            context,
            module,
            held: Vec::new(),
            _owner: owner,
        }
    }

    fn build(&mut self, functions: usize) {
        self.held.reserve_exact(functions * OPS_PER_FUNCTION);
        // SAFETY: all handles are of the live context, and each op is well formed.
        unsafe {
            let (i64, location) = (
                mlirIntegerTypeGet(self.context, 64),
                mlirLocationUnknownGet(self.context),
            );
            let key = mlirIdentifierGet(self.context, text("value"));
            for number in 0..functions {
                let block = self.add_function(&format!("f{number}"), i64);
                let mut last = [mlirBlockGetArgument(block, 0); 2];
                for step in body() {
                    let name = match step {
                        Step::Constant(_) => "arith.constant",
                        Step::Add => "arith.addi",
                        Step::Multiply => "arith.muli",
                    };
                    let mut state = mlirOperationStateGet(text(name), location);
                    mlirOperationStateAddResults(&mut state, 1, &i64);
                    match step {
                        Step::Constant(value) => mlirOperationStateAddAttributes(
                            &mut state,
                            1,
                            &mlirNamedAttributeGet(key, mlirIntegerAttrGet(i64, value)),
                        ),
                        _ => mlirOperationStateAddOperands(&mut state, 2, last.as_ptr()),
                    }
                    let op = append(block, state);
                    last = [last[1], mlirOperationGetResult(op, 0)];
                    self.held.push(op);
                }
                let mut state = mlirOperationStateGet(text("func.return"), location);
                mlirOperationStateAddOperands(&mut state, 1, &last[1]);
                self.held.push(append(block, state));
            }
        }
    }

    fn traverse(&self) -> usize {
        // SAFETY: the module is live, and each index is in range.
        unsafe {
            let (i64, mut sum) = (mlirIntegerTypeGet(self.context, 64), 0);
            let mut function = mlirBlockGetFirstOperation(mlirModuleGetBody(self.module));
            while !function.ptr.is_null() {
                let mut op = mlirBlockGetFirstOperation(mlirRegionGetFirstBlock(
                    mlirOperationGetRegion(function, 0),
                ));
                while !op.ptr.is_null() {
                    sum += mlirIdentifierStr(mlirOperationGetName(op)).length;
                    for index in 0..mlirOperationGetNumOperands(op) {
                        let operand = mlirOperationGetOperand(op, index);
                        if mlirValueIsAOpResult(operand) {
                            sum +=
                                mlirOperationGetNumOperands(mlirOpResultGetOwner(operand)) as usize;
                        }
                    }
                    for index in 0..mlirOperationGetNumResults(op) {
                        sum += usize::from(
                            mlirValueGetType(mlirOperationGetResult(op, index)).ptr == i64.ptr,
                        );
                    }
                    op = mlirOperationGetNextInBlock(op);
                }
                function = mlirOperationGetNextInBlock(function);
            }
            sum
        }
    }

    fn erase(&mut self) {
        // SAFETY: each op's users come after it, so they are gone.
        self.held
            .drain(..)
            .rev()
            .for_each(|op| unsafe { mlirOperationDestroy(op) });
    }

    fn run_pipeline(&mut self) {
        extern "C" fn ignore(_: MlirStringRef, _: *mut std::ffi::c_void) {}
        // SAFETY: the module is live and valid.
        unsafe {
            let manager = mlirPassManagerCreate(self.context);
            assert_ne!(
                mlirParsePassPipeline(
                    mlirPassManagerGetAsOpPassManager(manager),
                    text(PIPELINE),
                    Some(ignore),
                    null_mut()
                )
                .value,
                0
            );
            assert_ne!(
                mlirPassManagerRunOnOp(manager, mlirModuleGetOperation(self.module)).value,
                0
            );
            mlirPassManagerDestroy(manager);
        }
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // SAFETY: the module is this value's, and its context is dropped after it.
        unsafe { mlirModuleDestroy(self.module) }
    }
}
