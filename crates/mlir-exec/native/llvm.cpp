// What LLVM's C API lacks. `src/engine/llvm/native.rs` declares and documents these.

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <utility>

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/ErrorHandling.h"

using namespace llvm;

namespace {
struct Recovery {
  std::jmp_buf place;
  char *reason;
  size_t room;
};
thread_local Recovery *recovery = nullptr;

// Outside `mlirExecRecover` this returns, and LLVM ends the process as it would have.
void recover(void *, const char *reason, bool) {
  if (!recovery) {
    std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
    return;
  }
  std::strncpy(recovery->reason, reason, recovery->room - 1);
  std::longjmp(recovery->place, 1);
}

[[noreturn]] void recoverMemory(void *, const char *, bool) {
  recover(nullptr, "out of memory", false);
  std::abort();
}
} // namespace

extern "C" {

bool mlirExecRecover(void (*work)(void *), void *job, char *reason, size_t room) {
  [[maybe_unused]] static bool installed =
      (install_fatal_error_handler(recover), install_bad_alloc_error_handler(recoverMemory), true);
  Recovery here{{}, reason, room};
  Recovery *outer = std::exchange(recovery, &here);
  if (setjmp(here.place)) {
    recovery = outer;
    return false;
  }
  work(job);
  recovery = outer;
  return true;
}

LLVMErrorRef mlirExecVerifyInlineAsm(LLVMValueRef value) {
  auto *code = unwrap<InlineAsm>(value);
  return wrap(InlineAsm::verify(code->getFunctionType(), code->getConstraintString()));
}

void mlirExecRunLoadHook(void (*hook)(StringMap<void *> &), void (*define)(void *, const char *, size_t, void *),
                         void *table) {
  StringMap<void *> exports;
  hook(exports);
  for (auto &entry : exports)
    define(table, entry.getKeyData(), entry.getKeyLength(), entry.getValue());
}
}
