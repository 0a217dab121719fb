// What happens around each pass, however deep in a pipeline it is.

// Set by `dialect.inc`, once any op has a folder or a pattern of the user's.
extern std::atomic<bool> mlirCoreHasUserRewrites;
extern thread_local unsigned mlirCoreConversions;

namespace {
// `sparse-reinterpret-map` forgets the source of an `alloc_tensor copy(...)` whose levels are blocked or
// permuted: it crashes on dynamic sizes, and leaves static ones empty. The sparsifier makes such copies
// itself, in the middle of one pass, so they are mended just before that pass runs.
void copySparseTensorsByLevel(Operation *root) {
  root->walk([](Operation *op) {
    if (op->getName().getStringRef() != "bufferization.alloc_tensor")
      return;
    Value copy = op->getResult(0);
    Type type = copy.getType();
    auto encoding = sparse_tensor::getSparseTensorEncoding(type);
    if (!encoding || encoding.isIdentity() || op->getNumOperands() == 0 || op->getOperand(0).getType() != type)
      return;
    OpBuilder builder(op);
    Value levels =
        sparse_tensor::ReinterpretMapOp::create(builder, op->getLoc(), encoding.withoutDimToLvl(), op->getOperand(0));
    op->setOperand(0, levels);
    copy.setType(levels.getType());
    builder.setInsertionPointAfter(op);
    auto restored = sparse_tensor::ReinterpretMapOp::create(builder, op->getLoc(), type, copy);
    copy.replaceAllUsesExcept(restored, restored);
  });
}

// Whether a file is found in `location` by following callers, and never callees.
bool namesFile(Location location) {
  if (auto name = dyn_cast<NameLoc>(location))
    return namesFile(name.getChildLoc());
  if (auto call = dyn_cast<CallSiteLoc>(location))
    return namesFile(call.getCaller());
  if (auto fused = dyn_cast<FusedLoc>(location))
    return llvm::any_of(fused.getLocations(), namesFile);
  return isa<FileLineColLoc>(location);
}

// `ensure-debug-info-scope-on-llvm-func` takes every call site to be inside a function, and every callee
// to name a file. Inlining makes other call sites, and the pass skips one that is inside a name.
void hideOddCallSites(Operation *root) {
  root->walk([](Operation *op) {
    auto call = dyn_cast<CallSiteLoc>(op->getLoc());
    if (!call)
      return;
    bool isUsual = op->getParentOfType<LLVM::LLVMFuncOp>();
    for (; call && isUsual; call = dyn_cast<CallSiteLoc>(call.getCallee()))
      isUsual = namesFile(call.getCallee());
    if (!isUsual)
      op->setLoc(NameLoc::get(StringAttr::get(op->getContext(), "inlined"), op->getLoc()));
  });
}

void mendBefore(const PassExecutionAction &running) {
  StringRef pass = running.getPass().getArgument();
  if (pass == "sparse-reinterpret-map")
    copySparseTensorsByLevel(running.getOp());
  else if (pass == "ensure-debug-info-scope-on-llvm-func")
    hideOddCallSites(running.getOp());
}

// Of the innermost pipeline on this thread, if it can be halted.
thread_local const bool *halted = nullptr;

// While it lives, passes and patterns go through this file's handler, if they need to.
class Supervision {
  MLIRContext *context;
  bool installs;

public:
  Supervision(MLIRContext *context, bool isAsked)
      : context(context),
        installs(!context->hasActionHandler() &&
                 (isAsked || mlirCoreHasUserRewrites || context->getLoadedDialect("sparse_tensor"))) {
    if (installs)
      context->registerActionHandler([](function_ref<void()> transform, const tracing::Action &action) {
        if (halted && *halted)
          return;
        if (auto *running = dyn_cast<PassExecutionAction>(&action))
          mendBefore(*running);
        bool converts = action.getTag() == "apply-conversion";
        mlirCoreConversions += converts;
        transform();
        mlirCoreConversions -= converts;
      });
  }

  ~Supervision() {
    if (installs)
      context->registerActionHandler(nullptr);
  }
};
} // namespace
