//! Declarations of the primitives in `native/dialect.inc` and `native/dialect_syntax.inc`.
//! Every handle passed to one must be live.

use crate::sys::*;
use std::ffi::{c_char, c_int, c_uint, c_void};

/// The address of a loaded dialect, op, type or attribute, which must outlive the MLIR context.
pub(super) type Definition = *const c_void;
/// A C++ list, which only its own `mlirCoreAdd` function can use.
pub(super) type List = *mut c_void;
pub(super) type RawParser = *mut c_void;
pub(super) type RawPrinter = *mut c_void;
/// The op that is being parsed.
pub(super) type State = *mut c_void;
/// A place in the text that is being parsed.
pub(super) type Position = *const c_char;

/// One of the two is null.
#[repr(C)]
pub(super) struct Folded {
    pub value: MlirValue,
    pub constant: MlirAttribute,
}

#[repr(C)]
pub(super) struct Hooks {
    pub verify: unsafe extern "C" fn(Definition, MlirOperation) -> bool,
    pub fold:
        unsafe extern "C" fn(Definition, MlirOperation, *const MlirAttribute, *mut Folded) -> bool,
    pub rewrite: unsafe extern "C" fn(Definition, MlirOperation, *mut MlirValue) -> bool,
    pub effects: unsafe extern "C" fn(Definition, MlirOperation, List),
    pub defaults: unsafe extern "C" fn(Definition, List),
    pub parse: unsafe extern "C" fn(Definition, RawParser, State) -> bool,
    pub print: unsafe extern "C" fn(Definition, RawPrinter, MlirOperation) -> bool,
    pub parse_parametric: unsafe extern "C" fn(Definition, RawParser, bool) -> *const c_void,
    pub print_parametric: unsafe extern "C" fn(Definition, RawPrinter, MlirAttribute),
    pub materialize:
        unsafe extern "C" fn(Definition, MlirAttribute, MlirType, MlirLocation) -> MlirOperation,
}

#[repr(C)]
pub(super) struct OpTraits {
    pub terminator: bool,
    pub commutative: bool,
    pub constant: bool,
    pub isolated: bool,
    pub symbol: bool,
    pub symbol_table: bool,
    pub no_terminator: bool,
    pub single_block: bool,
    pub no_inline: bool,
    pub pure: bool,
    pub recursive: bool,
    pub has_effects: bool,
    pub folds: bool,
    pub rewrites: bool,
}

/// The outcome of parsing something that may be absent.
#[repr(C)]
#[expect(dead_code, reason = "only C++ makes these")]
pub(super) enum Found {
    Nothing,
    One,
    Mistake,
}

/// The name of a value, which has not been looked up.
#[repr(C)]
pub(super) struct Operand {
    pub position: Position,
    pub name: MlirStringRef,
    pub number: c_uint,
}

unsafe extern "C" {
    /// The name must be new to the context, and is not copied. Gives the dialect.
    pub fn mlirCoreDefineDialect(
        context: MlirContext,
        name: MlirStringRef,
        id: MlirTypeID,
        hooks: *const Hooks,
        definition: Definition,
    ) -> *mut c_void;
    /// The full name must be new to the context, and is not copied.
    pub fn mlirCoreDefineParametric(
        dialect: *mut c_void,
        name: MlirStringRef,
        id: MlirTypeID,
        is_type: bool,
    );
    /// No op of that name may exist. `named` is a constant's attribute, or else those that refer to symbols.
    pub fn mlirCoreDefineOp(
        dialect: *mut c_void,
        name: MlirStringRef,
        id: MlirTypeID,
        traits: *const OpTraits,
        named: *const MlirStringRef,
        count: usize,
        definition: Definition,
    );
    /// The type or attribute that has an array's items as its parameters. It is not verified.
    pub fn mlirCoreParametric(
        id: MlirTypeID,
        definition: Definition,
        values: MlirAttribute,
        is_type: bool,
    ) -> *const c_void;
    /// The array of parameters of a type or attribute that a user defined.
    pub fn mlirCoreParameters(whole: *const c_void, is_type: bool) -> MlirAttribute;
    /// Such as `builtin.tensor`, of any type or attribute.
    pub fn mlirCoreClassName(whole: *const c_void, is_type: bool) -> MlirStringRef;
    pub fn mlirCoreAddDefault(list: List, name: MlirStringRef, value: MlirAttribute);
    /// Each index is in range, or negative for none.
    pub fn mlirCoreAddEffect(
        list: List,
        kind: c_int,
        op: MlirOperation,
        operand: isize,
        result: isize,
    );
    /// The two must be in one tree.
    pub fn mlirCoreDominates(value: MlirValue, op: MlirOperation) -> bool;

    pub fn mlirCoreParserPosition(parser: RawParser) -> Position;
    /// A null position is that of the name of what is being parsed.
    pub fn mlirCoreParserComplain(parser: RawParser, position: Position, message: MlirStringRef);
    /// Takes the punctuation or keyword if it is next, and says whether it was.
    pub fn mlirCoreParseToken(parser: RawParser, text: MlirStringRef) -> bool;
    pub fn mlirCoreParseKeyword(parser: RawParser, keyword: *mut MlirStringRef) -> bool;
    pub fn mlirCoreParseType(parser: RawParser, optional: bool, ty: *mut MlirType) -> Found;
    /// This and the next three give null once they have reported a mistake. The type may be null.
    pub fn mlirCoreParseAttribute(parser: RawParser, ty: MlirType) -> MlirAttribute;
    pub fn mlirCoreParseSymbolName(parser: RawParser) -> MlirAttribute;
    pub fn mlirCoreParseIntegers(parser: RawParser, shape: bool, ends_in_x: bool) -> MlirAttribute;
    pub fn mlirCoreParseDictionary(parser: RawParser, keyword: bool) -> MlirAttribute;
    pub fn mlirCoreParseOperand(parser: RawParser, operand: *mut Operand) -> Found;
    pub fn mlirCoreResolveOperand(
        parser: RawParser,
        state: State,
        operand: *const Operand,
        ty: MlirType,
    ) -> bool;
    /// The index of a region or a successor must be below the number reserved.
    pub fn mlirCoreParseRegion(
        parser: RawParser,
        state: State,
        index: usize,
        isolated: bool,
        needs_block: bool,
    ) -> bool;
    pub fn mlirCoreParseSuccessor(parser: RawParser, state: State, index: usize) -> bool;
    /// Every successor must then be parsed, unless the parse fails.
    pub fn mlirCoreStateReserve(state: State, regions: usize, successors: usize);
    pub fn mlirCoreStateFinish(
        state: State,
        dictionary: MlirAttribute,
        results: *const MlirType,
        count: usize,
    );

    pub fn mlirCorePrintText(printer: RawPrinter, text: MlirStringRef);
    pub fn mlirCorePrintType(printer: RawPrinter, ty: MlirType);
    pub fn mlirCorePrintAttribute(printer: RawPrinter, attribute: MlirAttribute, with_type: bool);
    pub fn mlirCorePrintSymbolName(printer: RawPrinter, name: MlirStringRef);
    pub fn mlirCorePrintOperand(printer: RawPrinter, value: MlirValue);
    pub fn mlirCorePrintSuccessor(printer: RawPrinter, block: MlirBlock);
    pub fn mlirCorePrintRegion(printer: RawPrinter, region: MlirRegion);
    pub fn mlirCorePrintDictionary(
        printer: RawPrinter,
        op: MlirOperation,
        hidden: *const MlirStringRef,
        count: usize,
        keyword: bool,
    );
}
