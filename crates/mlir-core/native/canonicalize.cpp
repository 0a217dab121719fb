// The pass `canonicalize-chosen`, which folds and applies only the patterns that it is given.
// MLIR's `canonicalize` chooses by full C++ names, which depend on the compiler that built it, and
// many patterns have none. Here a choice is an op or dialect, alone or with `/` and part of a name.

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace {
struct CanonicalizeChosen : PassWrapper<CanonicalizeChosen, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CanonicalizeChosen)

  CanonicalizeChosen() = default;
  CanonicalizeChosen(const CanonicalizeChosen &other) : PassWrapper(other), patterns(other.patterns) {}

  StringRef getArgument() const override { return "canonicalize-chosen"; }

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet chosen(context);
    for (StringRef choice : choices) {
      auto [owner, name] = choice.split('/');
      RewritePatternSet all(context);
      if (auto op = RegisteredOperationName::lookup(owner, context))
        op->getCanonicalizationPatterns(all, context);
      else if (Dialect *dialect = context->getLoadedDialect(owner))
        dialect->getCanonicalizationPatterns(all);
      for (auto &pattern : all.getNativePatterns())
        if (pattern->getDebugName().contains(name))
          chosen.add(std::move(pattern));
    }
    patterns = std::move(chosen);
    return success();
  }

  void runOnOperation() override {
    GreedyRewriteConfig config;
    config.setUseTopDownTraversal(true).setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal);
    (void)applyPatternsGreedily(getOperation(), patterns, config);
  }

  ListOption<std::string> choices{*this, "patterns"};
  FrozenRewritePatternSet patterns;
};
} // namespace

extern "C" void mlirCoreRegisterCanonicalizeChosen() { PassRegistration<CanonicalizeChosen>(); }
