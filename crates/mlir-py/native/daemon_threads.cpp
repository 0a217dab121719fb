// Before Python 3.14, a daemon thread that wants the GIL while the interpreter exits ends in `pthread_exit`.
// That would unwind our frames without the GIL. The linker sends the unwinder here before it touches any
// of them, and the thread stops for good, as it does in 3.14.

#include <cstdint>
#include <unistd.h>
#include <unwind.h>

extern "C" {
int Py_IsInitialized();
_Unwind_Reason_Code __real_rust_eh_personality(int, _Unwind_Action, uint64_t, _Unwind_Exception *, _Unwind_Context *);

_Unwind_Reason_Code __wrap_rust_eh_personality(int version, _Unwind_Action actions, uint64_t kind,
                                               _Unwind_Exception *exception, _Unwind_Context *context) {
  if ((actions & _UA_FORCE_UNWIND) && !Py_IsInitialized())
    for (;;)
      pause();
  return __real_rust_eh_personality(version, actions, kind, exception, context);
}
}
