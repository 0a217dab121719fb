// Checks that MLIR's verifier needs made before it runs, or does not make op by op.

namespace {
using Inspector = bool (*)(MlirOperation, void *);

bool declaresEffects(Operation *op) {
  return op->getName().hasInterface<MemoryEffectOpInterface>() || op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
}

// Verifiers and folders follow operands through ops whose effects they know, and trust that to end.
class CycleFinder {
  llvm::DenseMap<Operation *, bool> finished;

public:
  bool findsNoneFrom(Operation *start) {
    SmallVector<std::pair<Operation *, unsigned>> path;
    auto enter = [&](Operation *op) {
      if (!op || !declaresEffects(op))
        return true;
      auto [entry, isNew] = finished.try_emplace(op, false);
      if (isNew)
        path.push_back({op, 0});
      else if (!entry->second)
        return op->emitOpError("depends on its own result, which does not dominate this use"), false;
      return true;
    };
    if (!enter(start))
      return false;
    while (!path.empty()) {
      auto [op, index] = path.back();
      ++path.back().second;
      if (index == op->getNumOperands())
        finished[op] = true, path.pop_back();
      else if (!enter(op->getOperand(index).getDefiningOp()))
        return false;
    }
    return true;
  }
};

bool screenDefinition(Operation *definition, Operation *user, Operation *top, CycleFinder &cycles) {
  Block *home = definition->getBlock();
  Operation *at = user;
  while (at != top && at->getBlock() != home)
    at = at->getParentOp();
  bool beside = home && at->getBlock() == home;
  number(definition), number(at);
  bool earlier = beside && definition != at && definition->isBeforeInBlock(at);
  // The verifier meets such a definition before its user, and every cycle has a step of another kind.
  if (earlier && at != top)
    return true;
  if (definition->hasTrait<OpTrait::ConstantLike>() && failed(definition->getName().verifyInvariants(definition)))
    return false;
  bool followed = (beside && !earlier) || top->isAncestor(definition) || user->getName().getDialectNamespace() == "affine";
  return !followed || cycles.findsNoneFrom(definition);
}

bool mayBreakARule(Operation *op) {
  if (op->getName().getDialectNamespace() != "arith")
    return op->isRegistered();
  auto unranked = [](Type type) { return isa<UnrankedTensorType>(type); };
  return op->getNumOperands() == 3 || llvm::any_of(op->getResultTypes(), unranked) ||
         llvm::any_of(op->getOperandTypes(), unranked);
}

// The verifier of `SameOperandsAndResultType` reads an encoding from every type, if the first result has one.
bool screenEncodings(Operation *op) {
  auto first = op->getNumResults() ? dyn_cast<RankedTensorType>(op->getResult(0).getType()) : nullptr;
  if (!first || !first.getEncoding() || !op->hasTrait<OpTrait::SameOperandsAndResultType>())
    return true;
  auto ranked = [](Type type) { return isa<RankedTensorType>(type); };
  return (llvm::all_of(op->getOperandTypes(), ranked) && llvm::all_of(op->getResultTypes(), ranked)) ||
         (op->emitOpError("requires the same encoding for all operands and results"), false);
}

void loadDialectsOfAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getRawDictionaryAttrs())
    if (auto [prefix, rest] = attribute.getName().strref().split('.'); !rest.empty() && !attribute.getNameDialect())
      op->getContext()->getOrLoadDialect(prefix);
}
} // namespace

extern "C" {

bool mlirCoreScreen(MlirOperation wrapped, bool deep, Inspector inspect, void *data, TransformJudge judge) {
  CycleFinder cycles;
  number(unwrap(wrapped));
  for (MlirOperation at = wrapped; at.ptr; at = deep ? mlirCoreNextInPreorder(at, wrapped) : MlirOperation{nullptr}) {
    Operation *op = unwrap(at);
    loadDialectsOfAttributes(op);
    if (op->getName().getDialectNamespace() == "transform")
      guardIfTransform(op, judge);
    if (!screenEncodings(op) || (mayBreakARule(op) && !inspect(at, data)))
      return false;
    for (OpOperand &use : op->getOpOperands())
      if (Operation *definition = use.get().getDefiningOp())
        if (!screenDefinition(definition, op, unwrap(wrapped), cycles))
          return false;
  }
  return true;
}

bool mlirCoreScreenLlvmTypes(MlirOperation root) {
  Type foreign;
  auto check = [&](Type type) {
    return LLVM::isCompatibleType(type) ? WalkResult::skip() : (foreign = type, WalkResult::interrupt());
  };
  AttrTypeWalker aggregates;
  aggregates.addWalk([&](Type type) {
    return type.getDialect().getNamespace() == "llvm" ? check(type) : WalkResult::advance();
  });
  // Such as `llvm.byval`, among the attributes of an argument.
  aggregates.addWalk([&](DictionaryAttr attributes) {
    for (NamedAttribute named : attributes)
      if (auto type = dyn_cast<TypeAttr>(named.getValue()); type && named.getName().strref().starts_with("llvm."))
        check(type.getValue());
  });
  auto search = [&](auto part) { aggregates.walk<WalkOrder::PreOrder>(part); };
  for (MlirOperation at = root; at.ptr; at = mlirCoreNextInPreorder(at, root)) {
    Operation *op = unwrap(at);
    DictionaryAttr attributes = op->getAttrDictionary();
    search(attributes);
    llvm::for_each(op->getResultTypes(), search);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        llvm::for_each(block.getArgumentTypes(), search);
    if (op->getName().getDialectNamespace() == "llvm")
      for (NamedAttribute named : attributes)
        if (auto type = dyn_cast<TypeAttr>(named.getValue()); type && !op->getDiscardableAttr(named.getName()))
          check(type.getValue());
    if (foreign)
      return op->emitOpError("uses ") << foreign << ", which is or holds a type that LLVM lacks", false;
  }
  return true;
}

void mlirCoreComplain(MlirOperation op, MlirStringRef message) { unwrap(op)->emitOpError(unwrap(message).str()); }

void mlirCoreFillDroppedUses(MlirOperation root) {
  MLIRContext *context = unwrap(root)->getContext();
  for (MlirOperation at = root; (at = mlirCoreNextInPreorder(at, root)).ptr;) {
    Operation *op = unwrap(at);
    for (OpOperand &use : op->getOpOperands())
      if (!use.get()) {
        OpBuilder builder(op);
        Type none = NoneType::get(context);
        use.set(UnrealizedConversionCastOp::create(builder, op->getLoc(), none, ValueRange()).getResult(0));
      }
    for (BlockOperand &use : op->getBlockOperands())
      if (!use.get())
        use.set(op->getBlock());
  }
}

bool mlirCoreVerifyOwnInvariants(MlirOperation wrapped) {
  auto name = unwrap(wrapped)->getRegisteredInfo();
  return !name || succeeded(name->verifyInvariants(unwrap(wrapped)));
}

// A generated verifier checks operands before results. Its complaint carries the value's position and ends with its type.
bool mlirCoreVerifyInputTypes(MlirOperation wrapped) {
  Operation *op = unwrap(wrapped);
  bool blamesOperand = false;
  ScopedDiagnosticHandler watch(op->getContext(), [&](Diagnostic &complaint) {
    using Kind = DiagnosticArgument::DiagnosticArgumentKind;
    ArrayRef<DiagnosticArgument> parts = complaint.getArguments();
    for (const DiagnosticArgument &part : parts)
      blamesOperand |= parts.back().getKind() == Kind::Type && part.getKind() == Kind::Unsigned &&
                       part.getAsUnsigned() < op->getNumOperands() &&
                       op->getOperand(part.getAsUnsigned()).getType() == parts.back().getAsType();
    return failure();
  });
  NamedAttrList attributes(op->getAttrDictionary());
  return succeeded(op->getName().verifyInherentAttrs(attributes, [&] { return op->emitOpError(); })) &&
         (mlirCoreVerifyOwnInvariants(wrapped) || !blamesOperand);
}

bool mlirCoreVerifyBlockEnds(MlirOperation wrapped) {
  Operation *op = unwrap(wrapped);
  if (op->getBlock())
    for (Operation *end : {op->getPrevNode(), op})
      if (end && end->getNextNode() && (end->getNumSuccessors() || end->hasTrait<OpTrait::IsTerminator>()))
        return end->emitOpError("must be the last operation in the parent block"), false;
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      bool optional = region.hasOneBlock() && op->mightHaveTrait<OpTrait::NoTerminator>();
      if (!optional && !block.mightHaveTerminator())
        return op->emitOpError("has a block with no terminator"), false;
    }
  // An isolated op's region verifier reads its whole body, which would make rewriting quadratic.
  auto name = op->getRegisteredInfo();
  return !name || op->hasTrait<OpTrait::IsIsolatedFromAbove>() || succeeded(name->verifyRegionInvariants(op));
}

bool mlirCoreVerifyDominance(MlirOperation wrapped) {
  Operation *op = unwrap(wrapped);
  DominanceInfo dominance;
  auto holds = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (!dominance.isReachableFromEntry(user->getBlock()) || dominance.properlyDominates(use.get(), user))
      return true;
    return user->emitError("operand #") << use.getOperandNumber() << " does not dominate this use", false;
  };
  return llvm::all_of(op->getOpOperands(), holds) && llvm::all_of(op->getUses(), holds);
}
}
