// Creating and inspecting operations.

namespace {
using Visitor = bool (*)(MlirOperation inside, MlirOperation outside, void *);

Operation *ownerOf(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

template <typename Contains, typename Uses>
bool visitUsers(Operation *owner, Block *home, Uses uses, Contains contains, Visitor visit, void *data) {
  for (auto &use : uses) {
    Operation *user = use.getOwner();
    bool beside = home && user->getBlock() == home;
    if (!beside && !contains(user) && !visit(wrap(owner), wrap(user), data))
      return false;
  }
  return true;
}

template <typename Contains>
bool visitBlockUsers(Block &block, Contains contains, Visitor visit, void *data) {
  Operation *parent = block.getParentOp();
  if (!visitUsers(parent, &block, block.getUses(), contains, visit, data))
    return false;
  for (Value argument : block.getArguments())
    if (!visitUsers(parent, &block, argument.getUses(), contains, visit, data))
      return false;
  for (Operation &op : block) {
    for (Value result : op.getResults())
      if (!visitUsers(&op, &block, result.getUses(), contains, visit, data))
        return false;
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        if (!visitBlockUsers(nested, contains, visit, data))
          return false;
  }
  return true;
}

Operation *firstOpFrom(Block *block) {
  for (; block; block = block->getNextNode())
    if (!block->empty())
      return &block->front();
  return nullptr;
}

Operation *firstOpFromRegion(Operation *op, unsigned first) {
  for (Region &region : op->getRegions().drop_front(first))
    if (Operation *found = region.empty() ? nullptr : firstOpFrom(&region.front()))
      return found;
  return nullptr;
}

OperationName nameOf(const void *name) { return OperationName::getFromOpaquePointer(name); }
} // namespace

extern "C" {

const void *mlirCoreRegisteredName(MlirContext context, MlirStringRef name) {
  auto found = RegisteredOperationName::lookup(unwrap(name), unwrap(context));
  return found ? found->getAsOpaquePointer() : nullptr;
}

MlirStringRef mlirCoreRegisteredNameAt(MlirContext context, size_t index) {
  auto all = unwrap(context)->getRegisteredOperations();
  return wrap(index < all.size() ? all[index].getStringRef() : StringRef(""));
}

const void *mlirCoreUnregisteredName(MlirContext context, MlirStringRef name) {
  Dialect *dialect = unwrap(context)->getLoadedDialect(unwrap(name).split('.').first);
  bool allowed = dialect ? dialect->allowsUnknownOperations() : unwrap(context)->allowsUnregisteredDialects();
  return allowed ? OperationName(unwrap(name), unwrap(context)).getAsOpaquePointer() : nullptr;
}

const void *mlirCoreNameOf(MlirOperation op) { return unwrap(op)->getName().getAsOpaquePointer(); }

MlirStringRef mlirCoreNameText(MlirOperation op) { return wrap(unwrap(op)->getName().getStringRef()); }

bool mlirCoreHasProperty(const void *opaque, int property) {
  OperationName name = nameOf(opaque);
  switch (property) {
  case 0: return name.isRegistered();
  case 1: return name.hasTrait<OpTrait::IsIsolatedFromAbove>();
  case 2: return name.hasTrait<OpTrait::IsTerminator>();
  case 3: return name.hasTrait<OpTrait::SymbolTable>();
  case 4: return name.hasTrait<OpTrait::SameOperandsAndResultType>();
  case 5: return name.hasInterface<InferTypeOpInterface>();
  case 6: return name.hasInterface<InferShapedTypeOpInterface>();
  case 7: return name.hasTrait<OpTrait::ZeroOperands>();
  default: return name.hasTrait<OpTrait::OneResult>();
  }
}

MlirOperation mlirCoreCreate(const void *name, const MlirOperationState *state) {
  SmallVector<Type, 4> results;
  SmallVector<Value, 8> operands;
  SmallVector<Block *, 2> successors;
  NamedAttrList attributes;
  for (intptr_t i = 0; i < state->nAttributes; ++i)
    attributes.append(unwrap(state->attributes[i].name), unwrap(state->attributes[i].attribute));
  return wrap(Operation::create(unwrap(state->location), nameOf(name),
                                unwrapList(state->nResults, state->results, results),
                                unwrapList(state->nOperands, state->operands, operands), std::move(attributes),
                                nullptr, unwrapList(state->nSuccessors, state->successors, successors),
                                state->nRegions));
}

MlirOperation mlirCoreClone(MlirOperation op) {
  IRMapping mapping;
  Operation *copy = unwrap(op)->clone(mapping);
  copy->walk([&](Operation *user) {
    for (OpOperand &use : user->getOpOperands())
      if (Value own = mapping.lookupOrNull(use.get()))
        use.set(own);
    for (BlockOperand &use : user->getBlockOperands())
      if (Block *own = mapping.lookupOrNull(use.get()))
        use.set(own);
  });
  return wrap(copy);
}

bool mlirCoreInferTypes(MlirOperation probe, void (*found)(MlirType, void *), void *data) {
  Operation *op = unwrap(probe);
  SmallVector<Type> types;
  if (failed(cast<InferTypeOpInterface>(op).inferReturnTypes(op->getContext(), op->getLoc(), op->getOperands(),
                                                             op->getRawDictionaryAttrs(),
                                                             op->getPropertiesStorage(), op->getRegions(), types)))
    return false;
  for (Type type : types)
    found(wrap(type), data);
  return true;
}

bool mlirCoreInferShapes(MlirOperation probe,
                         void (*found)(bool, intptr_t, const int64_t *, MlirType, MlirAttribute, void *), void *data) {
  Operation *op = unwrap(probe);
  SmallVector<ShapedTypeComponents> shapes;
  if (failed(cast<InferShapedTypeOpInterface>(op).inferReturnTypeComponents(
          op->getContext(), op->getLoc(), op->getOperands(), op->getRawDictionaryAttrs(),
          op->getPropertiesStorage(), op->getRegions(), shapes)))
    return false;
  for (ShapedTypeComponents &shape : shapes) {
    ArrayRef<int64_t> dims = shape.hasRank() ? shape.getDims() : ArrayRef<int64_t>();
    found(shape.hasRank(), dims.size(), dims.data(), wrap(shape.getElementType()), wrap(shape.getAttribute()), data);
  }
  return true;
}

MlirAttribute mlirCoreAttributes(MlirOperation op) { return wrap(Attribute(unwrap(op)->getAttrDictionary())); }

MlirOperation mlirCoreNextInPreorder(MlirOperation current, MlirOperation root) {
  Operation *op = unwrap(current);
  if (Operation *child = firstOpFromRegion(op, 0))
    return wrap(child);
  for (; op != unwrap(root); op = op->getParentOp()) {
    if (Operation *next = op->getNextNode())
      return wrap(next);
    if (Operation *next = firstOpFrom(op->getBlock()->getNextNode()))
      return wrap(next);
    if (Operation *next = firstOpFromRegion(op->getParentOp(), op->getParentRegion()->getRegionNumber() + 1))
      return wrap(next);
  }
  return {nullptr};
}

MlirOperation mlirCorePreviousInBlock(MlirOperation op) {
  return wrap(unwrap(op)->getBlock() ? unwrap(op)->getPrevNode() : nullptr);
}

MlirOperation mlirCoreDefiningOp(MlirValue value) { return wrap(unwrap(value).getDefiningOp()); }

MlirOperation mlirCoreRegionOwner(MlirRegion region) { return wrap(unwrap(region)->getParentOp()); }

MlirOperation mlirCoreLastInBlock(MlirBlock block) {
  return wrap(unwrap(block)->empty() ? nullptr : &unwrap(block)->back());
}

bool mlirCoreDestroyIfUnusedLeaf(MlirOperation wrapped) {
  Operation *op = unwrap(wrapped);
  unsigned results = op->getNumResults();
  if (op->getNumRegions() != 0 || results > 1 || (results == 1 && !op->getResult(0).use_empty()))
    return false;
  op->erase();
  return true;
}

bool mlirCoreVisitOutsideUsers(MlirOperation wrapped, Visitor visit, void *data) {
  Operation *root = unwrap(wrapped);
  auto contains = [&](Operation *user) { return root->isAncestor(user); };
  for (Value result : root->getResults())
    if (!visitUsers(root, nullptr, result.getUses(), contains, visit, data))
      return false;
  for (Region &region : root->getRegions())
    for (Block &block : region)
      if (!visitBlockUsers(block, contains, visit, data))
        return false;
  return true;
}

bool mlirCoreVisitBlockOutsideUsers(MlirBlock wrapped, Visitor visit, void *data) {
  Block *block = unwrap(wrapped);
  auto contains = [&](Operation *user) { return block->findAncestorOpInBlock(*user) != nullptr; };
  return visitBlockUsers(*block, contains, visit, data);
}

bool mlirCoreVisitOutsideDefinitions(MlirOperation wrapped, bool (*visit)(MlirOperation, MlirOperation, MlirBlock, void *),
                                     void *data) {
  Operation *root = unwrap(wrapped);
  for (MlirOperation at = wrapped; at.ptr; at = mlirCoreNextInPreorder(at, wrapped)) {
    Operation *user = unwrap(at);
    auto check = [&](Operation *owner, Block *home) {
      bool beside = user != root && home == user->getBlock();
      return beside || root->isAncestor(owner) || visit(at, wrap(owner), wrap(home), data);
    };
    for (Value operand : user->getOperands())
      if (!check(ownerOf(operand), operand.getParentBlock()))
        return false;
    for (Block *successor : user->getSuccessors())
      if (!check(successor->getParentOp(), successor))
        return false;
  }
  return true;
}

void mlirCoreDropReferences(MlirOperation op) { unwrap(op)->dropAllReferences(); }

void mlirCoreEraseFromLeaves(MlirOperation op) {
  Operation *root = unwrap(op);
  root->dropAllReferences();
  root->walk([&](Operation *inner) {
    if (inner != root)
      inner->erase();
  });
}

void mlirCoreDropBlockReferences(MlirBlock block) { unwrap(block)->dropAllReferences(); }

void mlirCoreVisitPredecessors(MlirBlock block, void (*visit)(MlirBlock, void *), void *data) {
  for (Block *predecessor : unwrap(block)->getPredecessors())
    visit(wrap(predecessor), data);
}
}
