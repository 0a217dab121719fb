// The steps of MLIR's parser and printer, from which Rust makes a user's syntax.
// Those about operands, regions and successors need the parser or printer of an op.

namespace {
OpAsmParser &ofOp(AsmParser *parser) { return *static_cast<OpAsmParser *>(parser); }
OpAsmPrinter &ofOp(AsmPrinter *printer) { return *static_cast<OpAsmPrinter *>(printer); }

// The values of Rust's `Found`.
int found(OptionalParseResult result) { return !result.has_value() ? 0 : succeeded(*result) ? 1 : 2; }
} // namespace

extern "C" {

struct MlirCoreOperand {
  const char *position;
  MlirStringRef name;
  unsigned number;
};

const char *mlirCoreParserPosition(AsmParser *parser) { return parser->getCurrentLocation().getPointer(); }

void mlirCoreParserComplain(AsmParser *parser, const char *position, MlirStringRef message) {
  parser->emitError(position ? SMLoc::getFromPointer(position) : parser->getNameLoc(), unwrap(message));
}

bool mlirCoreParseToken(AsmParser *parser, MlirStringRef text) {
  using P = AsmParser;
  auto step = llvm::StringSwitch<ParseResult (P::*)()>(unwrap(text))
                  .Case("->", &P::parseOptionalArrow).Case(":", &P::parseOptionalColon)
                  .Case(",", &P::parseOptionalComma).Case("=", &P::parseOptionalEqual)
                  .Case("<", &P::parseOptionalLess).Case(">", &P::parseOptionalGreater)
                  .Case("(", &P::parseOptionalLParen).Case(")", &P::parseOptionalRParen)
                  .Case("[", &P::parseOptionalLSquare).Case("]", &P::parseOptionalRSquare)
                  .Case("{", &P::parseOptionalLBrace).Case("}", &P::parseOptionalRBrace)
                  .Case("?", &P::parseOptionalQuestion).Case("+", &P::parseOptionalPlus)
                  .Case("*", &P::parseOptionalStar).Case("|", &P::parseOptionalVerticalBar)
                  .Default(nullptr);
  return succeeded(step ? (parser->*step)() : parser->parseOptionalKeyword(unwrap(text)));
}

bool mlirCoreParseKeyword(AsmParser *parser, MlirStringRef *keyword) {
  StringRef text;
  bool present = succeeded(parser->parseOptionalKeyword(&text));
  return *keyword = wrap(text), present;
}

int mlirCoreParseType(AsmParser *parser, bool optional, MlirType *result) {
  Type type;
  int outcome = found(optional ? parser->parseOptionalType(type) : OptionalParseResult(parser->parseType(type)));
  return *result = wrap(type), outcome;
}

MlirAttribute mlirCoreParseAttribute(AsmParser *parser, MlirType type) {
  Attribute attribute;
  return wrap(succeeded(parser->parseAttribute(attribute, unwrap(type))) ? attribute : Attribute());
}

MlirAttribute mlirCoreParseSymbolName(AsmParser *parser) {
  StringAttr name;
  return wrap(succeeded(parser->parseSymbolName(name)) ? name : Attribute());
}

MlirAttribute mlirCoreParseIntegers(AsmParser *parser, bool isShape, bool endsInX) {
  SmallVector<int64_t> values;
  auto one = [&] { return parser->parseInteger(values.emplace_back()); };
  if (isShape ? parser->parseDimensionList(values, true, endsInX)
              : parser->parseCommaSeparatedList(AsmParser::Delimiter::Square, one))
    return {nullptr};
  return wrap(Attribute(DenseI64ArrayAttr::get(parser->getContext(), values)));
}

MlirAttribute mlirCoreParseDictionary(AsmParser *parser, bool keyword) {
  NamedAttrList list;
  if (keyword ? parser->parseOptionalAttrDictWithKeyword(list) : parser->parseOptionalAttrDict(list))
    return {nullptr};
  return wrap(Attribute(list.getDictionary(parser->getContext())));
}

int mlirCoreParseOperand(AsmParser *parser, MlirCoreOperand *result) {
  OpAsmParser::UnresolvedOperand operand{};
  int outcome = found(ofOp(parser).parseOptionalOperand(operand));
  return *result = {operand.location.getPointer(), wrap(operand.name), operand.number}, outcome;
}

bool mlirCoreResolveOperand(AsmParser *parser, OperationState *state, const MlirCoreOperand *operand, MlirType type) {
  OpAsmParser::UnresolvedOperand named{SMLoc::getFromPointer(operand->position), unwrap(operand->name), operand->number};
  return succeeded(ofOp(parser).resolveOperand(named, unwrap(type), state->operands));
}

bool mlirCoreParseRegion(AsmParser *parser, OperationState *state, size_t index, bool isolated, bool needsBlock) {
  Region &region = *state->regions[index];
  if (ofOp(parser).parseRegion(region, {}, isolated))
    return false;
  if (needsBlock && region.empty())
    region.emplaceBlock();
  return true;
}

bool mlirCoreParseSuccessor(AsmParser *parser, OperationState *state, size_t index) {
  return succeeded(ofOp(parser).parseSuccessor(state->successors[index]));
}

void mlirCoreStateReserve(OperationState *state, size_t regions, size_t successors) {
  state->successors.resize(successors);
  while (regions--)
    state->addRegion();
}

void mlirCoreStateFinish(OperationState *state, MlirAttribute attributes, const MlirType *results, size_t count) {
  state->addAttributes(cast<DictionaryAttr>(unwrap(attributes)).getValue());
  for (MlirType type : ArrayRef(results, count))
    state->addTypes(unwrap(type));
}

void mlirCorePrintText(AsmPrinter *printer, MlirStringRef text) { printer->getStream() << unwrap(text); }

void mlirCorePrintType(AsmPrinter *printer, MlirType type) { printer->printType(unwrap(type)); }

void mlirCorePrintAttribute(AsmPrinter *printer, MlirAttribute attribute, bool withType) {
  withType ? printer->printAttribute(unwrap(attribute)) : printer->printAttributeWithoutType(unwrap(attribute));
}

void mlirCorePrintSymbolName(AsmPrinter *printer, MlirStringRef name) { printer->printSymbolName(unwrap(name)); }

void mlirCorePrintOperand(AsmPrinter *printer, MlirValue value) { ofOp(printer).printOperand(unwrap(value)); }

void mlirCorePrintSuccessor(AsmPrinter *printer, MlirBlock block) { ofOp(printer).printSuccessor(unwrap(block)); }

void mlirCorePrintRegion(AsmPrinter *printer, MlirRegion region) {
  ofOp(printer).printRegion(*unwrap(region), true, true, true);
}

void mlirCorePrintDictionary(AsmPrinter *printer, MlirOperation op, const MlirStringRef *hidden, size_t count, bool keyword) {
  auto names = llvm::map_to_vector<8>(ArrayRef(hidden, count), [](MlirStringRef name) { return unwrap(name); });
  keyword ? ofOp(printer).printOptionalAttrDictWithKeyword(unwrap(op)->getAttrs(), names)
          : ofOp(printer).printOptionalAttrDict(unwrap(op)->getAttrs(), names);
}
}
