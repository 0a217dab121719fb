// The two symbols that would tie the extension to the system that built it, and so shut out
// Ubuntu 22.04 and RHEL 9. The linker sends their callers here.

#include <condition_variable>
#include <cstdint>
#include <pthread.h>
#include <random>

// glibc has it since 2.36. LLVM calls it for the names of temporary files.
extern "C" uint32_t __wrap_arc4random() { return std::random_device()(); }

// `std::condition_variable::wait`, which got a new version in GCC 12.
extern "C" void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(std::condition_variable *condition,
                                                                                 std::unique_lock<std::mutex> *lock) {
  pthread_cond_wait(condition->native_handle(), lock->mutex()->native_handle());
}
