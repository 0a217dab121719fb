// LLVM's option parser and IR verifier complain only to `llvm::errs()`, which cannot be redirected.
// So that stream is replaced, in place, by one that a thread can divert.

namespace {
thread_local detail::CallbackOstream *diversion = nullptr;

struct DivertibleErrors final : llvm::raw_fd_ostream {
  static constexpr int descriptor = 2;

  DivertibleErrors() : raw_fd_ostream(descriptor, /*shouldClose=*/false, /*unbuffered=*/true) {}

  void write_impl(const char *data, size_t size) override {
    if (diversion) {
      diversion->write(data, size);
      return;
    }
    llvm::raw_fd_ostream real(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
    real.write(data, size);
    real.clear_error();
  }
};

static_assert(sizeof(DivertibleErrors) == sizeof(llvm::raw_fd_ostream));
} // namespace

extern "C" void mlirCoreDivertErrors(void (*work)(void *), void *job, MlirStringCallback write, void *data) {
  [[maybe_unused]] static auto *installed = new (&llvm::errs()) DivertibleErrors;
  detail::CallbackOstream stream(write, data);
  auto *outer = std::exchange(diversion, &stream);
  work(job);
  diversion = outer;
}
