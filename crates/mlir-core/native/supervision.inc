// What happens around each pass, however deep in a pipeline it is.

// Set by `dialect.inc`, once any op has a folder or a pattern of the user's.
extern std::atomic<bool> mlirCoreHasUserRewrites;
extern thread_local unsigned mlirCoreConversions;

namespace {
// `sparse-reinterpret-map` forgets the source of an `alloc_tensor copy(...)` whose levels are blocked or
// permuted: it crashes on dynamic sizes, and leaves static ones empty. The sparsifier makes such copies
// itself, in the middle of one pass, so they are mended just before that pass runs.
void copySparseTensorsByLevel(const tracing::Action &action) {
  auto *running = dyn_cast<PassExecutionAction>(&action);
  if (!running || running->getPass().getArgument() != "sparse-reinterpret-map")
    return;
  running->getOp()->walk([](Operation *op) {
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

// Of the innermost pipeline on this thread, if it can be halted.
thread_local const bool *halted = nullptr;

// While it lives, passes and patterns go through this file's handler, if they need to.
class Supervision {
  MLIRContext *context;
  bool installs;

public:
  Supervision(MLIRContext *context, bool canHalt)
      : context(context),
        installs(!context->hasActionHandler() &&
                 (canHalt || mlirCoreHasUserRewrites || context->getLoadedDialect("sparse_tensor"))) {
    if (installs)
      context->registerActionHandler([](function_ref<void()> transform, const tracing::Action &action) {
        if (halted && *halted)
          return;
        copySparseTensorsByLevel(action);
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
