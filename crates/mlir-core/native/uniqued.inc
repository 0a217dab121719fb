// Types, attributes and locations.

extern "C" {

void mlirCoreVisitParts(const void *opaque, bool isType, void (*visit)(const void *, bool, void *), void *data) {
  auto attribute = [&](Attribute part) { visit(part.getAsOpaquePointer(), false, data); };
  auto type = [&](Type part) { visit(part.getAsOpaquePointer(), true, data); };
  if (isType)
    Type::getFromOpaquePointer(opaque).walkImmediateSubElements(attribute, type);
  else
    Attribute::getFromOpaquePointer(opaque).walkImmediateSubElements(attribute, type);
}

bool mlirCoreIsDefined(MlirContext context, MlirStringRef name, bool isType) {
  return isType ? AbstractType::lookup(unwrap(name), unwrap(context)).has_value()
                : AbstractAttribute::lookup(unwrap(name), unwrap(context)).has_value();
}

bool mlirCoreIsLayout(MlirAttribute attribute) { return isa<MemRefLayoutAttrInterface>(unwrap(attribute)); }

MlirAttribute mlirCoreIntegerAttr(MlirType type, unsigned width, const uint64_t *words, size_t count) {
  APInt value = width ? APInt(width, ArrayRef(words, count)) : APInt::getZeroWidth();
  return wrap(Attribute(IntegerAttr::get(unwrap(type), value)));
}

void mlirCoreIntegerWords(MlirAttribute attribute, uint64_t *words, size_t count) {
  APInt value = cast<IntegerAttr>(unwrap(attribute)).getValue();
  std::copy_n(value.getRawData(), std::min<size_t>(count, value.getNumWords()), words);
}

MlirAttribute mlirCoreDenseElement(MlirAttribute attribute, intptr_t index) {
  return wrap(*(cast<DenseElementsAttr>(unwrap(attribute)).value_begin<Attribute>() + index));
}

MlirStringRef mlirCoreDenseBytes(MlirAttribute attribute) {
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(unwrap(attribute));
  return dense ? MlirStringRef{dense.getRawData().data(), dense.getRawData().size()} : MlirStringRef{nullptr, 0};
}

bool mlirCoreResource(MlirAttribute attribute, MlirStringRef *name, MlirStringRef *bytes) {
  auto handle = cast<DenseResourceElementsAttr>(unwrap(attribute)).getRawHandle();
  *name = wrap(handle.getKey());
  AsmResourceBlob *blob = handle.getBlob();
  if (blob)
    *bytes = {blob->getData().data(), blob->getData().size()};
  return blob;
}

MlirAttribute mlirCoreSparseElements(MlirLocation location, MlirType type, MlirAttribute indices,
                                     MlirAttribute values) {
  return wrap(Attribute(SparseElementsAttr::getChecked(
      [&] { return emitError(unwrap(location)); }, cast<ShapedType>(unwrap(type)),
      cast<DenseIntElementsAttr>(unwrap(indices)), cast<DenseElementsAttr>(unwrap(values)))));
}

MlirAttribute mlirCoreDistinctReferent(MlirAttribute attribute) {
  auto distinct = dyn_cast<DistinctAttr>(unwrap(attribute));
  return wrap(distinct ? distinct.getReferencedAttr() : Attribute());
}

MlirLocation mlirCoreFirstFileLocation(MlirLocation location) {
  auto found = unwrap(location)->findInstanceOf<FileLineColRange>();
  return found ? wrap(Location(found)) : MlirLocation{nullptr};
}
}
