//! Moves a slice or a reshape of a temporary to the inputs of the elementwise ops that fill it, so
//! that those can fuse with the ops that read the view.

use std::collections::HashMap;

use mlir_core::{AffineMap, Attribute, InsertionPoint, Op, OpId, Type, TypeKind, Value, ValueId};

use crate::Result;
use crate::ir::{Emitter, Module, Subject, indexing_maps, is_memref, rebuild};
use crate::model::Opcode;
use crate::read::effects::only_reads;
use crate::read::{ignores_memory, linalg_input_count};

/// Elementwise ops over arrays of one shape, whose results are used only through one view.
struct Producers {
    /// In their block's order.
    ops: Vec<OpId>,
    temporaries: Vec<ValueId>,
    inputs: Vec<ValueId>,
}

pub(super) fn move_to_inputs(module: &mut Module<'_>) -> Result<()> {
    let is_movable = |op: Op<'_>| {
        matches!(
            op.name(),
            "memref.collapse_shape" | "memref.expand_shape" | "memref.subview" | "memref.transpose"
        )
    };
    for view in module.find(is_movable)? {
        if let Some(producers) = Producers::of(module.ctx.op(view)?) {
            let view = Subject::of(module.ctx.op(view)?);
            producers.rewrite(&mut module.before(view.id)?, &view)?;
        }
    }
    Ok(())
}

/// The shape of a memref that has the default layout and memory space.
fn dense_shape(value: Value<'_>) -> Option<Vec<i64>> {
    let ctx = value.context();
    let TypeKind::MemRef { shape, element, .. } = value.ty().kind(ctx).ok()? else {
        return None;
    };
    (Type::memref(ctx, &shape, element).ok()? == value.ty()).then_some(shape)
}

/// Whether `op` does the same at each index, and cannot fail.
fn is_elementwise(op: Op<'_>) -> Option<()> {
    let ctx = op.context();
    let maps = indexing_maps(op).filter(|_| op.name() == "linalg.generic")?;
    for (operand, map) in op.operands().zip(maps.to_array(ctx).ok()?) {
        let is_identity = map.to_affine_map(ctx).ok()?.is_identity(ctx).ok()?;
        (is_identity == is_memref(operand)).then_some(())?;
    }
    let is_pure = |inner: Op<'_>| {
        let opcode = Opcode::named(inner.name());
        matches!(inner.name(), "arith.constant" | "linalg.yield")
            || opcode.is_some_and(|opcode| !opcode.may_trap())
    };
    op.descendants().all(is_pure).then_some(())
}

impl Producers {
    fn of(view: Op<'_>) -> Option<Self> {
        let is_temporary = |value: Value<'_>| {
            (value.defining_op())
                .is_some_and(|op| op.name() == "memref.alloc" && op.block() == view.block())
        };
        let source = view
            .operand(0)
            .ok()
            .filter(|&source| is_temporary(source))?;
        // Those take any layout.
        let reads = |user: Op<'_>, index| {
            matches!(user.name(), "linalg.generic" | "memref.dim") && only_reads(user, index)
        };
        let mut uses = view.result(0).ok()?.uses();
        uses.all(|usage| reads(usage.user, usage.operand_index))
            .then_some(())?;

        let (shape, mut ops) = (dense_shape(source)?, Vec::new());
        let (mut temporaries, mut inputs, mut pending) =
            (vec![source.id()], Vec::new(), vec![source]);
        while let Some(temporary) = pending.pop() {
            for user in temporary.uses().map(|usage| usage.user) {
                let is_known = user.id() == view.id() || ops.contains(&user.id());
                if is_known || matches!(user.name(), "memref.dim" | "memref.dealloc") {
                    continue;
                }
                is_elementwise(user)?;
                ops.push(user.id());
                for (index, array) in user
                    .operands()
                    .enumerate()
                    .filter(|array| is_memref(array.1))
                {
                    (dense_shape(array)? == shape).then_some(())?;
                    if !is_temporary(array) {
                        (index < linalg_input_count(user)).then_some(())?;
                        inputs.extend(Some(array.id()).filter(|id| !inputs.contains(id)));
                    } else if !temporaries.contains(&array.id()) {
                        temporaries.push(array.id());
                        pending.push(array);
                    }
                }
            }
        }

        // The ops move to the view, so nothing on the way may touch their arrays.
        let block = view.block()?.ops().take_while(|op| op.id() != view.id());
        let (ours, others): (Vec<_>, Vec<_>) =
            (block.skip_while(|op| !ops.contains(&op.id()))).partition(|op| ops.contains(&op.id()));
        let is_harmless = |op: Op<'_>| {
            ignores_memory(op)
                || op.name() == "memref.dealloc"
                    && op.operands().all(|freed| temporaries.contains(&freed.id()))
        };
        let may_move = ours.len() == ops.len() && others.into_iter().all(is_harmless);
        (may_move && !inputs.is_empty()).then(|| Self {
            ops: ours.into_iter().map(Op::id).collect(),
            temporaries,
            inputs,
        })
    }

    fn rewrite(&self, emit: &mut Emitter<'_>, view: &Subject) -> Result<()> {
        let mut arrays = HashMap::new();
        for &input in &self.inputs {
            arrays.insert(input, same_view(emit, view, input)?);
        }
        let sizes = emit.sizes(arrays[&self.inputs[0]])?;
        for &temporary in &self.temporaries {
            let shape = Emitter::static_parts(&sizes);
            let ty = Type::memref(emit.ctx, &shape, emit.element(temporary)?)?;
            arrays.insert(temporary, emit.allocate(ty, &sizes)?);
        }
        for &op in &self.ops {
            let (old, rank) = (Subject::of(emit.ctx.op(op)?).operands, sizes.len());
            let map = |operand| match arrays.contains_key(operand) {
                true => AffineMap::identity(emit.ctx, rank),
                false => AffineMap::new(emit.ctx, rank, 0, &[]),
            };
            let maps = old
                .iter()
                .map(|operand| Attribute::affine_map(emit.ctx, map(operand)?));
            let maps = Attribute::array(emit.ctx, &maps.collect::<Result<Vec<_>, _>>()?)?;
            let parallel = emit.attribute("#linalg.iterator_type<parallel>")?;
            let kinds = Attribute::array(emit.ctx, &vec![parallel; rank])?;
            let operands = old.iter().map(|old| *arrays.get(old).unwrap_or(old));
            emit.ctx.set_operands(op, &Vec::from_iter(operands))?;
            emit.ctx.set_attribute(op, "indexing_maps", maps)?;
            emit.ctx.set_attribute(op, "iterator_types", kinds)?;
            emit.ctx.move_op(op, InsertionPoint::Before(view.id))?;
        }
        // A temporary that is asked for its size would outlast fusion.
        let users = emit
            .ctx
            .value(view.results[0])?
            .uses()
            .map(|usage| usage.user);
        for dim in Vec::from_iter(users.filter(|user| user.name() == "memref.dim").map(Op::id)) {
            emit.ctx.set_operand(dim, 0, arrays[&self.inputs[0]])?;
        }
        emit.ctx
            .replace_all_uses(view.results[0], arrays[&view.operands[0]])?;
        emit.ctx.erase(view.id)?;
        self.temporaries
            .iter()
            .try_for_each(|&old| erase_if_only_freed(emit, old))
    }
}

/// What `view` makes of `array`, which differs from its source only in the type of its elements.
fn same_view(emit: &mut Emitter<'_>, view: &Subject, array: ValueId) -> Result<ValueId> {
    let TypeKind::MemRef { shape, layout, .. } = emit.ty(view.results[0])?.kind(emit.ctx)? else {
        unreachable!("these views are ranked")
    };
    let ty = Type::memref_with(emit.ctx, &shape, emit.element(array)?, Some(layout), None)?;
    let operands = [&[array], &view.operands[1..]].concat();
    let place = emit.place();
    let new = rebuild(emit.ctx, view.id, (&view.name, &operands, &[ty]), place)?;
    Ok(emit.ctx.results(new)?[0])
}

fn erase_if_only_freed(emit: &mut Emitter<'_>, temporary: ValueId) -> Result<()> {
    let temporary = emit.ctx.value(temporary)?;
    let users: Vec<_> = temporary.uses().map(|usage| usage.user).collect();
    if users.iter().any(|user| user.name() != "memref.dealloc") {
        return Ok(());
    }
    let ops = Vec::from_iter(users.into_iter().chain(temporary.defining_op()).map(Op::id));
    Ok(ops.into_iter().try_for_each(|op| emit.ctx.erase(op))?)
}
