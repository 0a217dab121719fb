// llvm-sys declares these, but compiles them only if it finds llvm-config by a variable of its own.
// An application's other crates, such as inkwell, call them.

#include "llvm-c/Target.h"

#define ALL(Part) void LLVM_InitializeAll##Part(void) { LLVMInitializeAll##Part(); }
ALL(TargetInfos) ALL(Targets) ALL(TargetMCs) ALL(AsmPrinters) ALL(AsmParsers) ALL(Disassemblers)

#define NATIVE(Part) LLVMBool LLVM_InitializeNative##Part(void) { return LLVMInitializeNative##Part(); }
NATIVE(Target) NATIVE(AsmParser) NATIVE(AsmPrinter) NATIVE(Disassembler)
