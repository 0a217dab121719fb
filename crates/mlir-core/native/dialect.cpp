// Dialects that users define. MLIR's own dynamic ops deny every trait, and its dynamic types hide their
// parameters from walks, so these stand in for them. `src/define/native.rs` declares the entry points.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

#include <atomic>

using namespace mlir;

#include "dialect.inc"
#include "dialect_syntax.inc"
#include "snapshot.inc"
