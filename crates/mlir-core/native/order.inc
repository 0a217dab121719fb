// MLIR numbers a block's ops to compare their positions, and numbers them all again as soon as two new
// ones are adjacent. Checking each rewrite would then take quadratic time, so new ops are numbered here.

namespace {
unsigned &orderOf(Operation *op);

// An explicit instantiation may name a private member.
template <unsigned Operation::*member> struct OrderAccess {
  friend unsigned &orderOf(Operation *op) { return op->*member; }
};
template struct OrderAccess<&Operation::orderIndex>;

constexpr unsigned unnumbered = -1;

// Spreads out the numbers of the ops around a new one, over the smallest span that has room to spare.
void number(Operation *op) {
  if (orderOf(op) != unnumbered || !op->getBlock() || !op->getBlock()->isOpOrderValid())
    return;
  Operation *before = op->getPrevNode(), *after = op->getNextNode();
  for (uint64_t count = 1, reach = 0;; reach = count) {
    for (uint64_t i = 0; before && (i < reach || orderOf(before) == unnumbered); ++i, ++count)
      before = before->getPrevNode();
    for (uint64_t i = 0; after && (i < reach || orderOf(after) == unnumbered); ++i, ++count)
      after = after->getNextNode();
    // MLIR numbers an appended op by adding to the last number, so half the range is left for that.
    uint64_t low = before ? orderOf(before) : 0, high = after ? orderOf(after) : unnumbered / 2;
    uint64_t step = high > low ? (high - low) / (count + 1) : 0, level = llvm::Log2_64(count);
    if (step > level * level || (!before && !after)) {
      for (Operation *at = before ? before->getNextNode() : &op->getBlock()->front(); at != after; at = at->getNextNode())
        orderOf(at) = low += step;
      return;
    }
  }
}
} // namespace
