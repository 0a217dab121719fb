// Pass managers and the greedy rewrite driver.

namespace {
using Rewrite = bool (*)(MlirOperation, void *listener, void *data);

struct Dispatch : RewritePattern {
  Dispatch(MLIRContext *context, Rewrite rewrite, void *data)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), rewrite(rewrite), data(data) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    return success(rewrite(wrap(op), cast<RewriterBase::Listener>(rewriter.getListener()), data));
  }

  Rewrite rewrite;
  void *data;
};
} // namespace

extern "C" {

struct MlirCoreGreedyOptions {
  int64_t maxIterations, maxRewrites;
  int strictness, regionSimplification;
  bool topDown, fold, cseConstants;
};

bool mlirCoreRewriteGreedily(MlirOperation op, const MlirCoreGreedyOptions *options, Rewrite rewrite, void *data) {
  RewritePatternSet patterns(unwrap(op)->getContext());
  patterns.add(std::make_unique<Dispatch>(unwrap(op)->getContext(), rewrite, data));
  GreedyRewriteConfig config;
  config.setMaxIterations(options->maxIterations)
      .setMaxNumRewrites(options->maxRewrites)
      .setStrictness(static_cast<GreedyRewriteStrictness>(options->strictness))
      .setRegionSimplificationLevel(static_cast<GreedySimplifyRegionLevel>(options->regionSimplification))
      .setUseTopDownTraversal(options->topDown)
      .enableFolding(options->fold)
      .enableConstantCSE(options->cseConstants);
  return succeeded(applyPatternsGreedily(unwrap(op), std::move(patterns), config));
}

void mlirCoreNotify(void *opaque, int change, MlirOperation wrapped) {
  auto *listener = static_cast<RewriterBase::Listener *>(opaque);
  if (change == 0)
    unwrap(wrapped)->walk([&](Operation *op) { listener->notifyOperationInserted(op, {}); });
  else if (change == 1)
    listener->notifyOperationModified(unwrap(wrapped));
  else
    unwrap(wrapped)->walk([&](Operation *op) { listener->notifyOperationErased(op); });
}

MlirOpPassManager mlirCorePipelineCreate(MlirStringRef anchor) { return wrap(new OpPassManager(unwrap(anchor))); }

void mlirCorePipelineDestroy(MlirOpPassManager pipeline) { delete unwrap(pipeline); }

void mlirCoreOtherAnchorOf(MlirStringRef name, MlirStringRef options, MlirStringRef anchor,
                           MlirStringCallback write, void *data) {
  const PassPipelineInfo *info = PassPipelineInfo::lookup(unwrap(name));
  OpPassManager anywhere;
  if (info && succeeded(info->addToPipeline(anywhere, unwrap(options), [](const Twine &) { return failure(); })))
    for (Pass &pass : anywhere.getPasses())
      if (auto needed = pass.getOpName(); needed && *needed != unwrap(anchor))
        return write(wrap(*needed), data);
}

struct MlirCoreRunOptions {
  MlirStringCallback write;
  void *dumps, *timing;
  MlirOpPrintingFlags flags;
  const bool *halted;
  bool addsDebugScopes, verify, printBefore, printAfter, printWholeTree, onlyOnChange, onlyOnFailure;
};

bool mlirCorePipelineRun(MlirOpPassManager pipeline, MlirOperation op, const MlirCoreRunOptions *options) {
  detail::CallbackOstream dumps(options->write, options->dumps), timing(options->write, options->timing);
  PassManager manager(unwrap(op)->getContext());
  static_cast<OpPassManager &>(manager) = std::move(*unwrap(pipeline));
  manager.enableVerifier(options->verify);
  // A closure that failed may have left IR that only the generic printer can read, so it is printed here, once.
  bool shown = false;
  auto isHalted = [=] { return options->halted && *options->halted; };
  auto printsAfter = [&](Pass *pass, Operation *anchor) {
    if (options->printAfter && isHalted() && !std::exchange(shown, true)) {
      dumps << "// -----// IR Dump After " << pass->getName() << " Failed //----- //\n";
      anchor->print(dumps, OpPrintingFlags(*unwrap(options->flags)).printGenericOpForm().useLocalScope());
      dumps << "\n\n";
    }
    return options->printAfter && !isHalted();
  };
  if (options->printBefore || options->printAfter)
    manager.enableIRPrinting([=](Pass *, Operation *) { return options->printBefore && !isHalted(); }, printsAfter,
                             options->printWholeTree, options->onlyOnChange, options->onlyOnFailure, dumps,
                             *unwrap(options->flags));
  if (options->timing) {
    auto timer = std::make_unique<DefaultTimingManager>();
    timer->setEnabled(true);
    timer->setOutput(createOutputStrategy(DefaultTimingManager::OutputFormat::Text, timing));
    manager.enableTiming(std::move(timer));
  }
  Supervision supervision(manager.getContext(), options->halted || options->addsDebugScopes);
  const bool *outer = std::exchange(halted, options->halted);
  bool passed = succeeded(manager.run(unwrap(op)));
  halted = outer;
  return passed;
}
}
