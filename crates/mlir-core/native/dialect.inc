// Ops, types, attributes and dialects whose behaviour is forwarded to Rust.

std::atomic<bool> mlirCoreHasUserRewrites{false};
// How many of MLIR's conversions run on this thread. They leave uses of blocks that are in no op, which a hook could follow.
thread_local unsigned mlirCoreConversions = 0;

extern "C" {
struct MlirCoreFolded {
  MlirValue value;
  MlirAttribute constant;
};

// In `src/define/hooks.rs`. The first argument of each is the definition that was registered.
struct MlirCoreHooks {
  bool (*verify)(const void *, MlirOperation);
  bool (*fold)(const void *, MlirOperation, const MlirAttribute *, MlirCoreFolded *);
  bool (*rewrite)(const void *, MlirOperation, MlirValue *);
  void (*effects)(const void *, MlirOperation, void *list);
  void (*defaults)(const void *, void *list);
  bool (*parse)(const void *, AsmParser *, OperationState *);
  bool (*print)(const void *, AsmPrinter *, MlirOperation);
  const void *(*parseParametric)(const void *, AsmParser *, bool isType);
  void (*printParametric)(const void *, AsmPrinter *, MlirAttribute);
  MlirOperation (*materialize)(const void *, MlirAttribute, MlirType, MlirLocation);
};

struct MlirCoreOpTraits {
  bool terminator, commutative, constant, isolated, symbol, symbolTable, noTerminator, singleBlock, noInline;
  bool pure, recursive, hasEffects, folds, rewrites;
};
}

namespace {
template <typename Base> struct Parameters : Base {
  using KeyTy = std::pair<const void *, ArrayAttr>;
  Parameters(KeyTy key) : definition(key.first), values(key.second) {}
  bool operator==(const KeyTy &key) const { return key == KeyTy(definition, values); }
  template <typename Allocator> static Parameters *construct(Allocator &allocator, const KeyTy &key) {
    return new (allocator.template allocate<Parameters>()) Parameters(key);
  }

  const void *definition;
  ArrayAttr values;
};

struct UserType : Type::TypeBase<UserType, Type, Parameters<TypeStorage>, MemRefElementTypeInterface::Trait> {
  using Base::Base;
  using Base::getImpl;
  using Uniquer = detail::TypeUniquer;
};

struct UserAttr : Attribute::AttrBase<UserAttr, Attribute, Parameters<AttributeStorage>> {
  using Base::Base;
  using Base::getImpl;
  using Uniquer = detail::AttributeUniquer;
};

template <typename User, typename Any> auto *storageOf(Any any) { return User(any.getImpl()).getImpl(); }

template <typename User> User unique(TypeID id, const void *definition, ArrayAttr values) {
  return User::Uniquer::template getWithTypeID<User>(values.getContext(), id, definition, values);
}

template <typename User, typename Any>
void walkParameters(Any whole, function_ref<void(Attribute)> visit, function_ref<void(Type)>) {
  llvm::for_each(storageOf<User>(whole)->values, visit);
}

template <typename User, typename Any> Any replaceParameters(Any whole, ArrayRef<Attribute> values, ArrayRef<Type>) {
  return unique<User>(whole.getTypeID(), storageOf<User>(whole)->definition, ArrayAttr::get(whole.getContext(), values));
}

struct UserDialect : Dialect {
  UserDialect(StringRef name, MLIRContext *context, TypeID id, const MlirCoreHooks *hooks, const void *definition);

  Type parseType(DialectAsmParser &parser) const override {
    return Type::getFromOpaquePointer(hooks.parseParametric(definition, &parser, true));
  }
  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return Attribute::getFromOpaquePointer(hooks.parseParametric(definition, &parser, false));
  }
  void printType(Type type, DialectAsmPrinter &printer) const override { print(storageOf<UserType>(type), printer); }
  void printAttribute(Attribute attribute, DialectAsmPrinter &printer) const override {
    print(storageOf<UserAttr>(attribute), printer);
  }
  template <typename Storage> void print(Storage *storage, AsmPrinter &printer) const {
    hooks.printParametric(storage->definition, &printer, wrap(Attribute(storage->values)));
  }
  Operation *materializeConstant(OpBuilder &builder, Attribute value, Type type, Location location) override {
    Operation *op = unwrap(hooks.materialize(definition, wrap(value), wrap(type), wrap(location)));
    return op ? builder.insert(op) : nullptr;
  }

  // The name is not copied, and neither are the two functions.
  void defineType(StringRef name, TypeID id) {
    addType(id, AbstractType::get(*this, UserType::getInterfaceMap(), UserType::getHasTraitFn(),
                                  walkParameters<UserType, Type>, replaceParameters<UserType, Type>, id, name));
    detail::TypeUniquer::registerType<UserType>(getContext(), id);
  }
  void defineAttribute(StringRef name, TypeID id) {
    addAttribute(id, AbstractAttribute::get(*this, UserAttr::getInterfaceMap(), UserAttr::getHasTraitFn(),
                                            walkParameters<UserAttr, Attribute>,
                                            replaceParameters<UserAttr, Attribute>, id, name));
    detail::AttributeUniquer::registerAttribute<UserAttr>(getContext(), id);
  }

  MlirCoreHooks hooks;
  const void *definition;
};

// Rust's views take every block to be in an op. In the middle of a stock pass, one may not be.
bool canBeViewed(Operation *op) {
  auto isHeld = [](Block *block) {
    for (; block; block = block->getParentOp()->getBlock())
      if (!block->getParentOp())
        return false;
    return true;
  };
  auto isWhole = [&](Value value) { return value && (value.getParentBlock() == op->getBlock() || isHeld(value.getParentBlock())); };
  return isHeld(op->getBlock()) && llvm::all_of(op->getOperands(), isWhole);
}

struct UserOp final : OperationName::Impl {
  UserOp(StringRef name, UserDialect *dialect, TypeID id, MlirCoreOpTraits traits, const void *definition)
      : Impl(name, dialect, id, {}), hooks(dialect->hooks), traits(traits), definition(definition) {}

  static UserOp &of(Operation *op) { return *static_cast<UserOp *>(static_cast<Impl *>(op->getName().getAsOpaquePointer())); }

  bool hasTrait(TypeID id) override {
    using namespace OpTrait;
    return (traits.terminator && id == TypeID::get<IsTerminator>()) ||
           (traits.commutative && id == TypeID::get<IsCommutative>()) ||
           (traits.constant && id == TypeID::get<ConstantLike>()) ||
           (traits.isolated && id == TypeID::get<IsIsolatedFromAbove>()) ||
           (traits.symbolTable && id == TypeID::get<OpTrait::SymbolTable>()) ||
           (traits.noTerminator && id == TypeID::get<NoTerminator>()) ||
           (traits.singleBlock && id == TypeID::get<SingleBlock>()) ||
           (traits.recursive && id == TypeID::get<HasRecursiveMemoryEffects>());
  }

  LogicalResult verifyInvariants(Operation *op) override {
    if (!canBeViewed(op) || (traits.terminator && failed(OpTrait::impl::verifyIsTerminator(op))) ||
        (traits.symbol && failed(detail::verifySymbol(op))))
      return failure();
    return success(hooks.verify(definition, wrap(op)));
  }

  LogicalResult verifyRegionInvariants(Operation *op) override {
    if (traits.isolated && failed(OpTrait::impl::verifyIsIsolatedFromAbove(op)))
      return failure();
    return traits.symbolTable ? detail::verifySymbolTable(op) : success();
  }

  LogicalResult foldHook(Operation *op, ArrayRef<Attribute> constants, SmallVectorImpl<OpFoldResult> &results) override {
    if (traits.constant)
      return results.push_back(op->getAttr(named.front())), success();
    if (traits.folds && !mlirCoreConversions && constants.size() == op->getNumOperands() && canBeViewed(op)) {
      auto given = llvm::map_to_vector<4>(constants, [](Attribute constant) { return wrap(constant); });
      SmallVector<MlirCoreFolded, 2> folded(op->getNumResults());
      if (hooks.fold(definition, wrap(op), given.data(), folded.data())) {
        for (MlirCoreFolded one : folded)
          results.push_back(one.value.ptr ? OpFoldResult(unwrap(one.value)) : OpFoldResult(unwrap(one.constant)));
        return success();
      }
    }
    return traits.commutative ? OpTrait::impl::foldCommutative(op, constants, results) : failure();
  }

  struct Canonicalization : RewritePattern {
    Canonicalization(StringRef name, MLIRContext *context) : RewritePattern(name, 1, context) {}

    // The hook leaves its new ops, which it has verified, just before the old one.
    LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
      if (mlirCoreConversions || !op->getBlock() || !canBeViewed(op))
        return failure();
      Operation *before = op->getPrevNode();
      SmallVector<MlirValue, 2> values(op->getNumResults());
      if (!of(op).hooks.rewrite(of(op).definition, wrap(op), values.data()))
        return failure();
      if (auto *listener = rewriter.getListener())
        for (Operation *added = op->getPrevNode(); added != before; added = added->getPrevNode())
          added->walk([&](Operation *inner) { listener->notifyOperationInserted(inner, {}); });
      rewriter.replaceOp(op, llvm::map_to_vector<2>(values, [](MlirValue value) { return unwrap(value); }));
      return success();
    }
  };

  void getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *context) override {
    if (traits.rewrites)
      patterns.add(std::make_unique<Canonicalization>(getName().getValue(), context));
  }

  OperationName::ParseAssemblyFn getParseAssemblyFn() override {
    return [this](OpAsmParser &parser, OperationState &state) { return failure(!hooks.parse(definition, &parser, &state)); };
  }

  void printAssembly(Operation *op, OpAsmPrinter &printer, StringRef) override {
    if (!canBeViewed(op) || !hooks.print(definition, &printer, wrap(op)))
      printer.printGenericOp(op);
  }

  void populateDefaultAttrs(const OperationName &, NamedAttrList &attributes) override {
    hooks.defaults(definition, &attributes);
  }

  // There are no properties: every attribute is in the op's dictionary.
  std::optional<Attribute> getInherentAttr(Operation *op, StringRef name) override { return op->getDiscardableAttr(name); }
  void setInherentAttr(Operation *op, StringAttr name, Attribute value) override { op->setDiscardableAttr(name, value); }
  void populateInherentAttrs(Operation *, NamedAttrList &) override {}
  LogicalResult verifyInherentAttrs(OperationName, NamedAttrList &, function_ref<InFlightDiagnostic()>) override {
    return success();
  }
  int getOpPropertyByteSize() override { return 0; }
  void initProperties(OperationName, OpaqueProperties, OpaqueProperties) override {}
  void deleteProperties(OpaqueProperties) override {}
  void populateDefaultProperties(OperationName, OpaqueProperties) override {}
  LogicalResult setPropertiesFromAttr(OperationName, OpaqueProperties, Attribute,
                                      function_ref<InFlightDiagnostic()> complain) override {
    return complain() << "its attributes go in {...}, not in <{...}>";
  }
  Attribute getPropertiesAsAttr(Operation *) override { return {}; }
  void copyProperties(OpaqueProperties, OpaqueProperties) override {}
  bool compareProperties(OpaqueProperties, OpaqueProperties) override { return true; }
  llvm::hash_code hashProperties(OpaqueProperties) override { return llvm::hash_code(0); }

  const MlirCoreHooks &hooks;
  MlirCoreOpTraits traits;
  const void *definition;
  // A constant's value, or else the attributes that refer to symbols.
  SmallVector<StringAttr, 1> named;
};

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

// What the interfaces' models call. Each op gets only the models that its traits ask for.
struct Interfaces : Op<Interfaces, MemoryEffectOpInterface::Trait, ConditionallySpeculatable::Trait,
                       SymbolOpInterface::Trait, SymbolUserOpInterface::Trait> {
  using Op::Op;
  static StringRef getOperationName() { return ""; }

  void getEffects(Effects &effects) {
    if (UserOp &user = UserOp::of(*this); user.traits.hasEffects)
      user.hooks.effects(user.definition, wrap(getOperation()), &effects);
  }
  Speculation::Speculatability getSpeculatability() {
    return UserOp::of(*this).traits.recursive ? Speculation::RecursivelySpeculatable : Speculation::Speculatable;
  }
  LogicalResult verifySymbolUses(SymbolTableCollection &tables) {
    for (StringAttr name : UserOp::of(*this).named)
      if (auto symbol = (*this)->getAttrOfType<SymbolRefAttr>(name); symbol && !tables.lookupNearestSymbolFrom(*this, symbol))
        return emitOpError("refers to ") << symbol << ", which is not defined";
    return success();
  }
};

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Region *into, Region *from, bool, IRMapping &) const override {
    return from->hasOneBlock() || !UserOp::of(into->getParentOp()).traits.singleBlock;
  }
  // MLIR would take a terminator that ends a function for a return, whatever it means.
  bool isLegalToInline(Operation *op, Region *, bool, IRMapping &) const override {
    MlirCoreOpTraits &traits = UserOp::of(op).traits;
    return !traits.noInline &&
           !(traits.terminator && !op->getNumSuccessors() && isa_and_nonnull<CallableOpInterface>(op->getParentOp()));
  }
  void handleTerminator(Operation *, Block *) const override {}
};

UserDialect::UserDialect(StringRef name, MLIRContext *context, TypeID id, const MlirCoreHooks *hooks, const void *definition)
    : Dialect(name, context, id), hooks(*hooks), definition(definition) {
  addInterfaces<Inliner>();
}
} // namespace

extern "C" {

void *mlirCoreDefineDialect(MlirContext context, MlirStringRef name, MlirTypeID id, const MlirCoreHooks *hooks,
                            const void *definition) {
  return unwrap(context)->getOrLoadDialect(unwrap(name), unwrap(id), [&] {
    return std::make_unique<UserDialect>(unwrap(name), unwrap(context), unwrap(id), hooks, definition);
  });
}

void mlirCoreDefineParametric(UserDialect *dialect, MlirStringRef name, MlirTypeID id, bool isType) {
  isType ? dialect->defineType(unwrap(name), unwrap(id)) : dialect->defineAttribute(unwrap(name), unwrap(id));
}

void mlirCoreDefineOp(UserDialect *dialect, MlirStringRef name, MlirTypeID id, const MlirCoreOpTraits *traits,
                      const MlirStringRef *named, size_t count, const void *definition) {
  auto op = std::make_unique<UserOp>(unwrap(name), dialect, unwrap(id), *traits, definition);
  for (MlirStringRef attribute : ArrayRef(named, count))
    op->named.push_back(StringAttr::get(dialect->getContext(), unwrap(attribute)));
  if (traits->folds || traits->rewrites)
    mlirCoreHasUserRewrites = true;
  detail::InterfaceMap &interfaces = op->getInterfaceMap();
  if (traits->pure || traits->hasEffects)
    interfaces.insertModels<MemoryEffectOpInterface::Model<Interfaces>>();
  if ((traits->pure || traits->recursive) && !traits->hasEffects)
    interfaces.insertModels<ConditionallySpeculatable::Model<Interfaces>>();
  if (traits->symbol)
    interfaces.insertModels<SymbolOpInterface::Model<Interfaces>>();
  if (count)
    interfaces.insertModels<SymbolUserOpInterface::Model<Interfaces>>();
  RegisteredOperationName::insert(std::move(op), {});
}

const void *mlirCoreParametric(MlirTypeID id, const void *definition, MlirAttribute values, bool isType) {
  auto array = cast<ArrayAttr>(unwrap(values));
  return isType ? unique<UserType>(unwrap(id), definition, array).getAsOpaquePointer()
                : unique<UserAttr>(unwrap(id), definition, array).getAsOpaquePointer();
}

MlirAttribute mlirCoreParameters(const void *whole, bool isType) {
  return wrap(Attribute(isType ? storageOf<UserType>(Type::getFromOpaquePointer(whole))->values
                               : storageOf<UserAttr>(Attribute::getFromOpaquePointer(whole))->values));
}

MlirStringRef mlirCoreClassName(const void *whole, bool isType) {
  return wrap(isType ? Type::getFromOpaquePointer(whole).getAbstractType().getName()
                     : Attribute::getFromOpaquePointer(whole).getAbstractAttribute().getName());
}

void mlirCoreAddDefault(NamedAttrList *list, MlirStringRef name, MlirAttribute value) {
  if (!list->get(unwrap(name)))
    list->append(unwrap(name), unwrap(value));
}

void mlirCoreAddEffect(Effects *list, int kind, MlirOperation op, intptr_t operand, intptr_t result) {
  using namespace MemoryEffects;
  Effect *effect = std::array<Effect *, 4>{Read::get(), Write::get(), Allocate::get(), Free::get()}[kind];
  if (operand >= 0)
    list->emplace_back(effect, &unwrap(op)->getOpOperand(operand));
  else if (result >= 0)
    list->emplace_back(effect, unwrap(op)->getOpResult(result));
  else
    list->emplace_back(effect);
}

bool mlirCoreDominates(MlirValue value, MlirOperation op) {
  return DominanceInfo().properlyDominates(unwrap(value), unwrap(op));
}
}
