// The copy from which a failed conversion is undone.

extern "C" {

MlirOperation mlirCoreClone(MlirOperation op);

// Copies a module function by function where it can. One map of every value would not fit the cache.
MlirOperation mlirCoreSnapshot(MlirOperation wrapped) {
  Operation *op = unwrap(wrapped);
  auto standsAlone = [](Operation &child) {
    return child.hasTrait<OpTrait::IsIsolatedFromAbove>() && !child.getNumOperands() && !child.getNumResults() &&
           !child.getNumSuccessors();
  };
  Block *body = op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock() ? &op->getRegion(0).front() : nullptr;
  Operation *copy;
  if (body && !body->getNumArguments() && llvm::all_of(*body, standsAlone)) {
    copy = op->cloneWithoutRegions();
    Block &block = copy->getRegion(0).emplaceBlock();
    for (Operation &child : *body)
      block.push_back(unwrap(mlirCoreClone(wrap(&child))));
  } else {
    copy = unwrap(mlirCoreClone(wrapped));
  }
  // The copy must not count as a user of anything outside.
  if (copy->getNumOperands())
    copy->setOperands({});
  for (BlockOperand &use : copy->getBlockOperands())
    use.drop();
  return wrap(copy);
}

void mlirCoreRestore(MlirOperation wrapped, MlirOperation snapshot) {
  Operation *op = unwrap(wrapped), *copy = unwrap(snapshot);
  for (auto [region, saved] : llvm::zip(op->getRegions(), copy->getRegions())) {
    Region spare;
    spare.takeBody(region), region.takeBody(saved), saved.takeBody(spare);
  }
  op->setLoc(copy->getLoc());
  op->setDiscardableAttrs(copy->getRawDictionaryAttrs());
  if (op->getPropertiesStorageSize())
    op->copyProperties(copy->getPropertiesStorage());
}
}
