// What LLVM's C API lacks. The Rust code that declares each function documents it.

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <utility>

#include "llvm-c/Core.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/ExecutionEngine/JITEventListener.h"
#include "llvm/ExecutionEngine/JITLink/EHFrameSupport.h"
#include "llvm/ExecutionEngine/JITLink/JITLink.h"
#include "llvm/ExecutionEngine/Orc/TargetProcess/RegisterEHFrames.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Process.h"
#include "llvm/Target/TargetMachine.h"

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

struct LinkHooks {
  void *host;
  bool (*resolve)(void *, const char *, size_t, bool, uint64_t *);
  void (*define)(void *, const char *, size_t, uint64_t);
  void (*writable)(void *, uint64_t, size_t);
  void (*function)(void *, const char *, size_t, uint64_t, size_t);
  bool tellsDebugger, tellsPerf;
};

struct Linked {
  jitlink::InProcessMemoryManager memory{sys::Process::getPageSizeEstimate()};
  jitlink::JITLinkMemoryManager::FinalizedAlloc allocation;
  orc::ExecutorAddrRange frames;
  StringMap<uint64_t> sections;
};

// An object file whose sections have the addresses that they were loaded at, as LLVM's listeners want it.
struct Placed : RuntimeDyld::LoadedObjectInfo {
  const Linked &linked;

  // Only functions that no listener calls would use the loader.
  Placed(Linked &linked) : LoadedObjectInfo(reinterpret_cast<RuntimeDyldImpl &>(linked), {}), linked(linked) {}

  std::unique_ptr<llvm::LoadedObjectInfo> clone() const override { return std::make_unique<Placed>(*this); }

  object::OwningBinary<object::ObjectFile> getObjectForDebug(const object::ObjectFile &file) const override {
    auto copy = WritableMemoryBuffer::getNewUninitMemBuffer(file.getData().size());
    char *bytes = static_cast<char *>(std::memcpy(copy->getBufferStart(), file.getData().data(), copy->getBufferSize()));
    auto *headers = reinterpret_cast<ELF::Elf64_Shdr *>(bytes + reinterpret_cast<ELF::Elf64_Ehdr *>(bytes)->e_shoff);
    for (object::SectionRef section : file.sections())
      if (headers[section.getIndex()].sh_flags & ELF::SHF_ALLOC)
        headers[section.getIndex()].sh_addr = linked.sections.lookup(cantFail(section.getName()));
    auto placed = cantFail(object::ObjectFile::createObjectFile(*copy));
    return {std::move(placed), std::move(copy)};
  }
};

void announce(MemoryBufferRef object, Linked &linked, const LinkHooks &hooks) {
  auto file = cantFail(object::ObjectFile::createObjectFile(object));
  for (JITEventListener *listener : {hooks.tellsDebugger ? JITEventListener::createGDBRegistrationListener() : nullptr,
                                     hooks.tellsPerf ? JITEventListener::createPerfJITEventListener() : nullptr})
    if (listener && file->isELF())
      listener->notifyObjectLoaded(reinterpret_cast<uintptr_t>(&linked), *file, Placed(linked));
}

// Every step answers at once, so a link is over when `jitlink::link` returns.
struct Linker : jitlink::JITLinkContext {
  const LinkHooks &hooks;
  Linked &linked;
  LLVMErrorRef &error;

  Linker(const LinkHooks &hooks, Linked &linked, LLVMErrorRef &error)
      : JITLinkContext(nullptr), hooks(hooks), linked(linked), error(error) {}

  jitlink::JITLinkMemoryManager &getMemoryManager() override { return linked.memory; }

  // Constants share their pages with the code, which halves the mappings and the faults of a small object.
  Error modifyPassConfig(jitlink::LinkGraph &, jitlink::PassConfiguration &passes) override {
    passes.PostPrunePasses.push_back([](jitlink::LinkGraph &graph) {
      for (jitlink::Section &section : graph.sections())
        if (section.getMemProt() == orc::MemProt::Read)
          section.setMemProt(orc::MemProt::Read | orc::MemProt::Exec);
      return Error::success();
    });
    return Error::success();
  }

  void notifyFailed(Error cause) override { error = wrap(std::move(cause)); }

  void lookup(const LookupMap &symbols, std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult found;
    bool complete = true;
    for (auto &[name, flags] : symbols) {
      uint64_t address = 0;
      bool optional = flags == jitlink::SymbolLookupFlags::WeaklyReferencedSymbol;
      complete &= hooks.resolve(hooks.host, (*name).data(), (*name).size(), optional, &address);
      found[name] = {orc::ExecutorAddr(address), JITSymbolFlags::Exported};
    }
    if (complete)
      next->run(std::move(found));
    else
      next->run(createStringError("a symbol is missing"));
  }

  Error notifyResolved(jitlink::LinkGraph &graph) override {
    for (jitlink::Symbol *symbol : graph.defined_symbols())
      if (symbol->hasName() && symbol->getScope() != jitlink::Scope::Local)
        hooks.define(hooks.host, (*symbol->getName()).data(), (*symbol->getName()).size(),
                     symbol->getAddress().getValue());
    for (jitlink::Section &section : graph.sections())
      if ((section.getMemProt() & orc::MemProt::Write) != orc::MemProt::None)
        for (jitlink::Block *block : section.blocks())
          hooks.writable(hooks.host, block->getAddress().getValue(), block->getSize());
    if (hooks.tellsDebugger || hooks.tellsPerf)
      for (jitlink::Section &section : graph.sections())
        linked.sections[section.getName()] = jitlink::SectionRange(section).getStart().getValue();
    if (hooks.tellsPerf)
      for (jitlink::Symbol *symbol : graph.defined_symbols())
        if (symbol->hasName() && symbol->isCallable())
          hooks.function(hooks.host, (*symbol->getName()).data(), (*symbol->getName()).size(),
                         symbol->getAddress().getValue(), symbol->getSize());
    if (jitlink::Section *frames = jitlink::getEHFrameSection(graph))
      linked.frames = jitlink::SectionRange(*frames).getRange();
    return Error::success();
  }

  void notifyFinalized(jitlink::JITLinkMemoryManager::FinalizedAlloc allocation) override {
    linked.allocation = std::move(allocation);
    if (!linked.frames.empty())
      consumeError(orc::registerEHFrameSection(linked.frames.Start.toPtr<void *>(), linked.frames.size()));
  }
};

// A pass that is never added does not bring in the analyses that it needs, either.
struct Sieve : legacy::PassManager {
  SmallVector<StringRef, 64> unwanted;

  void add(Pass *pass) override {
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    if (info && is_contained(unwanted, info->getPassArgument()))
      delete pass;
    else
      legacy::PassManager::add(pass);
  }
};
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

LLVMErrorRef mlirExecLink(const char *bytes, size_t length, const LinkHooks *hooks, Linked **result) {
  MemoryBufferRef object(StringRef(bytes, length), "kernel");
  // The link still holds names after it has destroyed the graph.
  auto names = std::make_shared<orc::SymbolStringPool>();
  auto graph = jitlink::createLinkGraphFromObject(object, names);
  if (!graph)
    return wrap(graph.takeError());
  auto linked = std::make_unique<Linked>();
  LLVMErrorRef error = nullptr;
  jitlink::link(std::move(*graph), std::make_unique<Linker>(*hooks, *linked, error));
  if (!error && !linked->sections.empty())
    announce(object, *linked, *hooks);
  *result = error ? nullptr : linked.release();
  return error;
}

void mlirExecUnlink(Linked *linked) {
  if (!linked->sections.empty())
    JITEventListener::createGDBRegistrationListener()->notifyFreeingObject(reinterpret_cast<uintptr_t>(linked));
  if (!linked->frames.empty())
    consumeError(orc::deregisterEHFrameSection(linked->frames.Start.toPtr<void *>(), linked->frames.size()));
  consumeError(linked->memory.deallocate(std::move(linked->allocation)));
  delete linked;
}

LLVMMemoryBufferRef mlirExecEmit(TargetMachine *machine, LLVMModuleRef module, bool asText, const char *unwanted) {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  Sieve passes;
  StringRef(unwanted).split(passes.unwanted, ' ', -1, false);
  unwrap(module)->setDataLayout(machine->createDataLayout());
  auto format = asText ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, format))
    return nullptr;
  passes.run(*unwrap(module));
  return LLVMCreateMemoryBufferWithMemoryRangeCopy(code.data(), code.size(), "");
}

LLVMErrorRef mlirExecVerifyInlineAsm(LLVMValueRef value) {
  auto *code = unwrap<InlineAsm>(value);
  return wrap(InlineAsm::verify(code->getFunctionType(), code->getConstraintString()));
}

char *mlirExecProcessorFeatures(const char *name, const char *cpu) {
  Triple triple(name);
  std::string text;
  const Target *target = TargetRegistry::lookupTarget(triple, text);
  auto describe = [&](StringRef cpu) {
    return std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple, cpu, ""));
  };
  // Describing an unknown processor would print a warning.
  if (!target || !describe("")->isCPUStringValid(cpu))
    return nullptr;
  for (const SubtargetFeatureKV &feature : describe(cpu)->getEnabledProcessorFeatures())
    text.append(text.empty() ? "+" : ",+").append(feature.Key);
  return strdup(text.c_str());
}

void mlirExecRunLoadHook(void (*hook)(StringMap<void *> &), void (*define)(void *, const char *, size_t, void *),
                         void *table) {
  StringMap<void *> exports;
  hook(exports);
  for (auto &entry : exports)
    define(table, entry.getKeyData(), entry.getKeyLength(), entry.getValue());
}
}
