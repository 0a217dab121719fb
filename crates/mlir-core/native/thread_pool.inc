// A pool for MLIR. LLVM's own gives its threads whatever stack the system does, and ends the process
// if one cannot start. Here a thread that waits for tasks runs them too, so no worker is needed.

namespace {
class Pool final : public llvm::ThreadPoolInterface {
  using Group = llvm::ThreadPoolTaskGroup *;
  using Lock = std::unique_lock<std::mutex>;

  const unsigned concurrency;
  const size_t stackSize;
  std::mutex mutex;
  std::condition_variable queued, finished;
  std::deque<std::pair<llvm::unique_function<void()>, Group>> tasks;
  llvm::DenseMap<Group, unsigned> unfinished;
  unsigned workers = 0;

  // Runs the first task of `wanted`, or of any group if that is null.
  bool runOne(Lock &lock, Group wanted) {
    auto found = llvm::find_if(tasks, [&](auto &task) { return !wanted || task.second == wanted; });
    if (found == tasks.end())
      return false;
    auto [task, group] = std::move(*found);
    tasks.erase(found);
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
    if (--unfinished[group] == 0) {
      unfinished.erase(group);
      finished.notify_all();
    }
    return true;
  }

  static void *work(void *opaque) {
    auto *pool = static_cast<Pool *>(opaque);
    for (Lock lock(pool->mutex);;)
      if (!pool->runOne(lock, nullptr))
        pool->queued.wait(lock);
  }

  bool startWorker() {
    pthread_attr_t options;
    pthread_t thread;
    pthread_attr_init(&options);
    bool started = !pthread_attr_setstacksize(&options, stackSize) && !pthread_create(&thread, &options, work, this);
    pthread_attr_destroy(&options);
    return started;
  }

  void asyncEnqueue(llvm::unique_function<void()> task, Group group) override {
    Lock lock(mutex);
    tasks.emplace_back(std::move(task), group);
    if (++unfinished[group] > 1 && workers + 1 < concurrency)
      workers += startWorker();
    queued.notify_one();
  }

  void waitFor(Group group) {
    for (Lock lock(mutex); group ? unfinished.contains(group) : !unfinished.empty();)
      if (!runOne(lock, group))
        finished.wait(lock);
  }

public:
  Pool(unsigned concurrency, size_t stackSize) : concurrency(concurrency), stackSize(stackSize) {}

  void wait() override { waitFor(nullptr); }
  void wait(llvm::ThreadPoolTaskGroup &group) override { waitFor(&group); }
  unsigned getMaxConcurrency() const override { return concurrency; }
};
} // namespace

extern "C" {

unsigned mlirCoreUsableCores() { return llvm::hardware_concurrency().compute_thread_count(); }

MlirLlvmThreadPool mlirCoreThreadPoolCreate(unsigned concurrency, size_t stackSize) {
  return wrap(static_cast<llvm::ThreadPoolInterface *>(new Pool(concurrency, stackSize)));
}
}
