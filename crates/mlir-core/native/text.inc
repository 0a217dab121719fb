// Reading and writing text and bytecode.

namespace {
// The printer writes the hexadecimal of dense data to a string of its own, before any of it is streamed.
struct Scale {
  size_t largest = 0;
  AttrTypeWalker walker;

  Scale(size_t mostElements, size_t mostResourceBytes) {
    walker.addWalk([=](DenseIntOrFPElementsAttr dense) {
      if (size_t(dense.getNumElements()) <= mostElements)
        largest = std::max(largest, dense.getRawData().size());
    });
    walker.addWalk([=](DenseResourceElementsAttr resource) {
      if (AsmResourceBlob *blob = resource.getRawHandle().getBlob(); blob && size_t(resource.size()) <= mostElements)
        largest = std::max(largest, std::min(blob->getData().size(), mostResourceBytes));
    });
  }
};
} // namespace

extern "C" {

size_t mlirCoreLargestDataIn(MlirOperation root, size_t mostElements, size_t mostResourceBytes) {
  Scale scale(mostElements, mostResourceBytes);
  for (MlirOperation at = root; at.ptr; at = mlirCoreNextInPreorder(at, root))
    scale.walker.walk(unwrap(at)->getAttrDictionary());
  return scale.largest;
}

size_t mlirCoreLargestDataOf(MlirAttribute attribute) {
  Scale scale(SIZE_MAX, 0);
  scale.walker.walk(unwrap(attribute));
  return scale.largest;
}

bool mlirCoreParseInto(MlirModule holder, MlirStringRef source, MlirStringRef name) {
  // The lexer reads one byte past the text, and bytecode sections are aligned within the buffer.
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(source.length, unwrap(name), llvm::Align(4096));
  if (!buffer)
    return false;
  std::copy_n(source.data, source.length, buffer->getBufferStart());
  // Resources share the buffer, instead of each taking a copy of its bytes.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(buffer), llvm::SMLoc());
  ParserConfig config(unwrap(holder).getContext(), /*verifyAfterParse=*/false);
  return succeeded(parseSourceFile(sources, unwrap(holder).getBody(), config));
}

void mlirCorePrintBlock(MlirBlock block, MlirAsmState state, MlirStringCallback write, void *data) {
  detail::CallbackOstream stream(write, data);
  unwrap(block)->print(stream, *unwrap(state));
}

MlirBytecodeWriterConfig mlirCoreBytecodeConfig(MlirStringRef producer) {
  return wrap(new BytecodeWriterConfig(unwrap(producer)));
}

void mlirCoreWithShortResources(MlirContext context, size_t length, void (*work)(void *), void *job) {
  std::vector<std::pair<AsmResourceBlob *, AsmResourceBlob>> whole;
  auto &manager = DenseResourceElementsHandle::getManagerInterface(unwrap(context)).getBlobManager();
  manager.getBlobMap([&](const auto &entries) {
    whole.reserve(entries.size());
    for (const auto &entry : entries)
      if (auto *blob = const_cast<AsmResourceBlob *>(entry.second.getBlob()); blob && blob->getData().size() > length) {
        auto start = UnmanagedAsmResourceBlob::allocateWithAlign(blob->getData().take_front(length), 1);
        whole.emplace_back(blob, std::move(*blob));
        *blob = std::move(start);
      }
  });
  work(job);
  for (auto &[blob, saved] : whole)
    *blob = std::move(saved);
}
}
