// Shows each transform op to `src/screen/transform.rs` just before it is applied, when its payload is
// known. MLIR has no hook there, so `apply` is replaced in the context's own table of the interface.

extern "C" {
struct MlirCoreNumbers {
  MlirStringRef name;
  const int64_t *values;
  size_t count;
};

struct MlirCoreTarget {
  MlirStringRef name;
  intptr_t loops;
  int64_t dimensionSize;
  size_t firstReduction, operands, rank;
  bool isRoot, hasRegions, isInsideCode, hasMemRefs, hasEmptyLoop;
};

using TransformJudge = bool (*)(MlirOperation, const MlirCoreNumbers *, size_t, const MlirCoreTarget *, size_t);
}

namespace {
using TransformTable = transform::TransformOpInterface::Concept;

std::atomic<TransformJudge> transformJudge;
std::mutex realAppliesMutex;
// Never destroyed: another thread may be in a transform while the process exits.
auto &realApplies = *new llvm::DenseMap<TypeID, decltype(TransformTable::apply)>;

MlirCoreTarget describeTarget(Operation *op, IntegerAttr dimension) {
  MlirCoreTarget target{wrap(op->getName().getStringRef()), -1, -1};
  target.isRoot = !op->getParentOp();
  target.hasRegions = op->getNumRegions();
  target.isInsideCode = op->getParentOfType<FunctionOpInterface>() && !op->hasTrait<OpTrait::IsTerminator>();
  target.operands = op->getNumOperands();
  if (auto tileable = dyn_cast<TilingInterface>(op)) {
    auto loops = tileable.getLoopIteratorTypes();
    target.loops = loops.size();
    target.firstReduction = llvm::find(loops, utils::IteratorType::reduction) - loops.begin();
  }
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) {
    auto lower = loop.getSingleLowerBound(), upper = loop.getSingleUpperBound();
    auto from = lower ? getConstantIntValue(*lower) : std::nullopt;
    auto to = upper ? getConstantIntValue(*upper) : std::nullopt;
    target.hasEmptyLoop = from && to ? *from >= *to : lower && lower == upper;
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    auto sizes = structured.getStaticLoopRanges();
    target.hasEmptyLoop = llvm::is_contained(sizes, 0);
    if (dimension && dimension.getValue().ult(sizes.size()))
      target.dimensionSize = sizes[dimension.getValue().getZExtValue()];
  }
  for (Type type : op->getOperandTypes()) {
    target.hasMemRefs |= isa<BaseMemRefType>(type);
    if (auto shaped = dyn_cast<ShapedType>(type); shaped && shaped.hasRank())
      target.rank = std::max<size_t>(target.rank, shaped.getRank());
  }
  return target;
}

bool admitsTransform(Operation *op, transform::TransformState &state) {
  std::deque<SmallVector<int64_t>> storage;
  SmallVector<MlirCoreNumbers> numbers;
  auto addList = [&](StringRef name, ArrayRef<int64_t> values) {
    numbers.push_back({wrap(name), storage.emplace_back(values).data(), values.size()});
  };
  auto addAttributes = [&](StringRef name, ArrayRef<Attribute> items) {
    SmallVector<int64_t> values;
    for (Attribute item : items) {
      auto integer = dyn_cast<IntegerAttr>(item);
      if (!integer)
        return;
      values.push_back(integer.getValue().trySExtValue().value_or(INT64_MAX));
    }
    addList(name, values);
  };
  for (NamedAttribute named : op->getAttrDictionary())
    if (auto list = dyn_cast<DenseI64ArrayAttr>(named.getValue()))
      addList(named.getName(), list);
    else if (auto items = dyn_cast<ArrayAttr>(named.getValue()))
      addAttributes(named.getName(), items.getValue());
    else if (isa<UnitAttr>(named.getValue()))
      addList(named.getName(), {});
    else
      addAttributes(named.getName(), named.getValue());
  for (Value operand : op->getOperands())
    if (isa<transform::TransformParamTypeInterface>(operand.getType()))
      addAttributes("", state.getParams(operand));
  SmallVector<MlirCoreTarget> targets;
  auto dimension = op->getAttrOfType<IntegerAttr>("dimension");
  if (op->getNumOperands() == 0)
    targets.push_back(describeTarget(state.getTopLevel(), dimension));
  else if (isa<transform::TransformHandleTypeInterface>(op->getOperand(0).getType()))
    for (Operation *target : state.getPayloadOps(op->getOperand(0)))
      targets.push_back(describeTarget(target, dimension));
  return transformJudge.load()(wrap(op), numbers.data(), numbers.size(), targets.data(), targets.size());
}

DiagnosedSilenceableFailure guardedApply(const TransformTable *table, Operation *op,
                                         transform::TransformRewriter &rewriter,
                                         transform::TransformResults &results, transform::TransformState &state) {
  if (!admitsTransform(op, state))
    return DiagnosedSilenceableFailure::definiteFailure();
  auto apply = (std::lock_guard(realAppliesMutex), realApplies.lookup(op->getName().getTypeID()));
  // With threads on, the pipeline around this op has seen to it.
  std::optional<Supervision> supervision;
  if (!op->getContext()->isMultithreadingEnabled())
    supervision.emplace(op->getContext(), false);
  return apply(table, op, rewriter, results, state);
}

void guardIfTransform(Operation *op, TransformJudge judge) {
  auto *table = op->getName().getInterface<transform::TransformOpInterface>();
  if (!table || table->apply == guardedApply)
    return;
  transformJudge = judge;
  std::lock_guard lock(realAppliesMutex);
  realApplies[op->getName().getTypeID()] = std::exchange(table->apply, guardedApply);
}
} // namespace
