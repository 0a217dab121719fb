//! What every stage needs in order to look at and edit the module that is being compiled.

mod arrangement;
pub(crate) mod donations;
mod emit;
mod expr;
mod functions;
mod names;
mod passes;
mod retype;
mod sites;

use mlir_core::{Attribute, Context, LocationKind, Op, OpId, TypeKind, Value, ValueId, sys};

pub(crate) use arrangement::{Arrangement, FOLD, FOLDED, MovedBlock};
pub(crate) use emit::Emitter;
pub(crate) use expr::Expr;
pub(crate) use functions::{edit_dictionaries, function_types};
pub(crate) use names::FreshNames;
pub(crate) use passes::{
    SIMPLIFY, hide_exceeded_sizes, run_making_subviews, run_needed, run_passes,
};
pub(crate) use retype::defined_values;
pub(crate) use sites::{
    DIVISION_BY_ZERO, Sites, describe_location, division_overflow, error_at, is_marked, marked,
    source_label, source_name, unmarked,
};

use crate::Result;

/// Marks a function that only the host calls, so that a written argument overlaps no other.
pub(crate) const ENTRY: &str = "exec.entry";

/// Marks a module whose loops may not be trusted to keep their indices from wrapping around.
pub(crate) const SAFE: &str = "exec.safe";

/// The file name in the locations of the code that the compiler writes as text.
pub(crate) const GENERATED: &str = "<generated>";

/// The module that is being compiled, with the places at which its code can fail.
pub(crate) struct Module<'a> {
    pub ctx: &'a mut Context,
    pub id: OpId,
    pub sites: &'a mut Sites,
}

/// What a rewrite knows of its op. Unlike an [`Op`], it can be held across edits.
pub(crate) struct Subject {
    pub id: OpId,
    pub name: String,
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
}

impl Subject {
    pub fn of(op: Op<'_>) -> Self {
        Self {
            id: op.id(),
            name: op.name().to_owned(),
            operands: op.operands().map(Value::id).collect(),
            results: op.results().map(Value::id).collect(),
        }
    }

    pub fn arguments(block: mlir_core::Block<'_>) -> Vec<ValueId> {
        block.arguments().map(Value::id).collect()
    }
}

impl Module<'_> {
    pub fn root(&self) -> Result<Op<'_>> {
        Ok(self.ctx.op(self.id)?)
    }

    /// The ops that `chosen` picks, each before its contents.
    pub fn find(&self, chosen: impl Fn(Op<'_>) -> bool) -> Result<Vec<OpId>> {
        find(self.ctx, self.id, chosen)
    }

    pub fn run(&mut self, passes: &[&str]) -> Result<()> {
        run_passes(self.ctx, self.id, passes)
    }

    /// An emitter that adds ops before `op`, with its location.
    pub fn before(&mut self, op: OpId) -> Result<Emitter<'_>> {
        Emitter::before(self.ctx, self.id, op, self.sites)
    }

    /// Calls `rewrite` for each op that `chosen` picks, with an emitter before that op.
    pub fn rewrite(
        &mut self,
        chosen: impl Fn(Op<'_>) -> bool,
        mut rewrite: impl FnMut(&mut Emitter<'_>, &Subject) -> Result<()>,
    ) -> Result<()> {
        for id in self.find(chosen)? {
            let subject = Subject::of(self.ctx.op(id)?);
            rewrite(&mut self.before(id)?, &subject)?;
        }
        Ok(())
    }
}

/// The ops inside `root` that `chosen` picks, each before its contents.
pub(crate) fn find(
    ctx: &Context,
    root: OpId,
    chosen: impl Fn(Op<'_>) -> bool,
) -> Result<Vec<OpId>> {
    let ops = ctx.op(root)?.descendants();
    Ok(ops.filter(|&op| chosen(op)).map(Op::id).collect())
}

/// The part of an op's name before the first dot.
pub(crate) fn dialect(op: Op<'_>) -> &str {
    op.name().split('.').next().unwrap_or_default()
}

/// `op`, and then all the ops inside it.
pub(crate) fn with_contents(op: Op<'_>) -> impl Iterator<Item = Op<'_>> {
    [op].into_iter().chain(op.descendants())
}

/// The name of the function that a `func.call` or a direct `llvm.call` calls.
pub(crate) fn callee(op: Op<'_>) -> Option<&str> {
    matches!(op.name(), "func.call" | "llvm.call")
        .then(|| op.attribute("callee")?.to_str(op.context()).ok())?
}

/// Whether `op` is one of the compiler's checks, which touch no memory.
pub(crate) fn is_check(op: Op<'_>) -> bool {
    callee(op) == Some(mlir_runtime::abi::names::REQUIRE)
}

/// Whether `op` is in a function that the compiler has added.
pub(crate) fn is_generated(op: Op<'_>) -> bool {
    let place = op.location().kind(op.context());
    matches!(place, Ok(LocationKind::File { name, .. }) if name == GENERATED)
}

/// The number that `value` is, if it is a scalar integer constant.
pub(crate) fn constant(value: Value<'_>) -> Option<i64> {
    let is_constant = |op: &Op<'_>| op.name().ends_with(".constant");
    let number = value
        .defining_op()
        .filter(is_constant)?
        .attribute("value")?;
    number.to_i64(value.context()).ok()
}

pub(crate) fn is_tensor(value: Value<'_>) -> bool {
    matches!(
        value.ty().kind(value.context()),
        Ok(TypeKind::Tensor { .. } | TypeKind::UnrankedTensor(_))
    )
}

pub(crate) fn is_memref(value: Value<'_>) -> bool {
    matches!(
        value.ty().kind(value.context()),
        Ok(TypeKind::MemRef { .. } | TypeKind::UnrankedMemRef { .. })
    )
}

/// As [`Op::linalg_indexing_maps`], without the time that it takes to verify the op again.
pub(crate) fn indexing_maps(op: Op<'_>) -> Option<Attribute> {
    op.name().starts_with("linalg.").then_some(())?;
    // SAFETY: the source was verified, and every rewrite keeps the ranks and attributes that the
    // maps come from in agreement. The result is null, or an attribute of the op's context.
    unsafe {
        let maps = sys::mlirLinalgGetIndexingMapsAttribute(op.as_raw());
        Attribute::from_raw(op.context(), maps).ok()
    }
}

pub(crate) fn is_loop(op: Op<'_>) -> bool {
    matches!(
        op.name(),
        "scf.for" | "scf.while" | "scf.forall" | "scf.parallel" | "affine.for" | "affine.parallel"
    )
}

pub(crate) fn is_public_function(op: Op<'_>) -> bool {
    let ctx = op.context();
    let says = |name, hidden: &[&str]| {
        op.attribute(name)
            .and_then(|value| value.to_text(ctx).ok())
            .is_some_and(|text| hidden.iter().any(|word| text.contains(word)))
    };
    matches!(op.name(), "func.func" | "llvm.func")
        && op.body().is_ok()
        && !says("sym_visibility", &["private", "nested"])
        && !says("linkage", &["private", "internal"])
}

/// An op with this name, these operands and these results, which takes over the attributes and blocks of `id`.
pub(crate) fn rebuild(
    ctx: &mut Context,
    id: OpId,
    (name, operands, results): (&str, &[ValueId], &[mlir_core::Type]),
    at: mlir_core::InsertionPoint,
) -> Result<OpId> {
    let op = ctx.op(id)?;
    let (location, regions) = (op.location(), op.region_count());
    let owned =
        Vec::from_iter((op.attributes().into_iter()).map(|(name, value)| (name.to_owned(), value)));
    let attributes = Vec::from_iter(owned.iter().map(|(name, value)| (name.as_str(), *value)));
    let spec = mlir_core::OpSpec::new(name)
        .operands(operands)
        .attributes(&attributes);
    let new = ctx.create_op(spec.results(results).regions(regions), location, at)?;
    for region in 0..regions {
        ctx.move_blocks(ctx.region_of(id, region)?, ctx.region_of(new, region)?)?;
    }
    Ok(new)
}
