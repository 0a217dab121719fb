// llvm-sys compiles these only if it can run llvm-config, so this crate turns them off. Cargo then
// turns them off for the whole application, whose other crates, such as inkwell, still call them.

#include "llvm-c/Target.h"

#define ALL(Part) void LLVM_InitializeAll##Part(void) { LLVMInitializeAll##Part(); }
ALL(TargetInfos) ALL(Targets) ALL(TargetMCs) ALL(AsmPrinters) ALL(AsmParsers) ALL(Disassemblers)

#define NATIVE(Part) LLVMBool LLVM_InitializeNative##Part(void) { return LLVMInitializeNative##Part(); }
NATIVE(Target) NATIVE(AsmParser) NATIVE(AsmPrinter) NATIVE(Disassembler)
