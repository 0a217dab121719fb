//! Adds ops to the module: checks, calls of the runtime, and the control flow that rewrites need.

use mlir_core::{
    Attribute, BlockId, Context, InsertionPoint, Location, Op, OpId, OpSpec, Type, TypeKind, Value,
    ValueId,
};

use super::{Expr, Sites, Subject, describe_location, is_memref, rebuild};
use crate::{ErrorKind, Result};
use mlir_runtime::Site;
use mlir_runtime::abi::names;

type LoopBody<'a> = dyn FnMut(&mut Emitter<'_>, ValueId, &[ValueId]) -> Result<Vec<ValueId>> + 'a;

/// Adds ops at one place, with one location.
pub(crate) struct Emitter<'a> {
    pub ctx: &'a mut Context,
    module: OpId,
    at: InsertionPoint,
    location: Location,
    sites: &'a mut Sites,
}

impl<'a> Emitter<'a> {
    pub(super) fn before(
        ctx: &'a mut Context,
        module: OpId,
        op: OpId,
        sites: &'a mut Sites,
    ) -> Result<Self> {
        let view = ctx.op(op)?;
        // These hold only the ops that they are about.
        let is_closed =
            |parent: &Op<'_>| matches!(parent.name(), "scf.forall.in_parallel" | "vector.mask");
        let at = InsertionPoint::Before(view.parent().filter(is_closed).unwrap_or(view).id());
        Ok(Self {
            location: view.location(),
            ctx,
            module,
            at,
            sites,
        })
    }

    /// An emitter with the same location, at another place.
    pub fn at(&mut self, at: InsertionPoint) -> Emitter<'_> {
        Emitter {
            ctx: self.ctx,
            module: self.module,
            at,
            location: self.location,
            sites: self.sites,
        }
    }

    /// An emitter with the same location, whose ops follow `op` in the order of their making.
    pub fn after(&mut self, op: OpId) -> Result<Emitter<'_>> {
        let next = self.ctx.op(op)?.next();
        let next = next.expect("a block ends with a terminator").id();
        Ok(self.at(InsertionPoint::Before(next)))
    }

    pub fn place(&self) -> InsertionPoint {
        self.at
    }

    pub fn create(&mut self, spec: OpSpec<'_>) -> Result<OpId> {
        let mut builder = mlir_core::Builder::new(self.ctx, self.at);
        builder.set_location(self.location);
        Ok(builder.create(spec)?)
    }

    pub fn values(&mut self, spec: OpSpec<'_>) -> Result<Vec<ValueId>> {
        let op = self.create(spec)?;
        Ok(self.ctx.op(op)?.results().map(Value::id).collect())
    }

    pub fn value(&mut self, spec: OpSpec<'_>) -> Result<ValueId> {
        Ok(self.values(spec)?[0])
    }

    /// An op with one result and no attributes.
    pub fn apply(&mut self, name: &str, operands: &[ValueId], ty: Type) -> Result<ValueId> {
        self.value(OpSpec::new(name).operands(operands).results(&[ty]))
    }

    pub fn convert(&mut self, name: &str, value: ValueId, ty: Type) -> Result<ValueId> {
        self.apply(name, &[value], ty)
    }

    /// An op with neither results nor attributes.
    pub fn perform(&mut self, name: &str, operands: &[ValueId]) -> Result<()> {
        self.create(OpSpec::new(name).operands(operands).results(&[]))
            .map(drop)
    }

    /// Replaces `op` by the values of `results`.
    pub fn replace(&mut self, op: &Subject, results: impl IntoIterator<Item = Expr>) -> Result<()> {
        let values = self.build_all(results)?;
        Ok(self.ctx.replace_op(op.id, &values)?)
    }

    /// Replaces `op` by one of another name and these operands, with its attributes and regions.
    pub fn rename(&mut self, op: &Subject, name: &str, operands: &[ValueId]) -> Result<()> {
        let results = self.types(&op.results)?;
        let new = rebuild(self.ctx, op.id, (name, operands, &results), self.at)?;
        Ok(self
            .ctx
            .replace_op(op.id, &Subject::of(self.ctx.op(new)?).results)?)
    }

    /// Gives the present users of `value` what `make` builds from it.
    pub fn interpose(
        &mut self,
        value: ValueId,
        make: impl FnOnce(&mut Self) -> Result<ValueId>,
    ) -> Result<()> {
        let uses = self.ctx.value(value)?.uses();
        let uses: Vec<_> = uses
            .map(|usage| (usage.user.id(), usage.operand_index))
            .collect();
        let new = make(self)?;
        uses.into_iter()
            .try_for_each(|(user, position)| Ok(self.ctx.set_operand(user, position, new)?))
    }

    pub fn ty(&self, value: ValueId) -> Result<Type> {
        Ok(self.ctx.value(value)?.ty())
    }

    pub fn attribute(&self, text: &str) -> Result<Attribute> {
        Ok(Attribute::parse(self.ctx, text)?)
    }

    /// The numbers in the attribute `name` of `op`. There are none if it is missing.
    pub fn numbers(&self, op: &Subject, name: &str) -> Result<Vec<i64>> {
        let list = self.ctx.op(op.id)?.attribute(name);
        Ok(list.map_or(Ok(Vec::new()), |list| list.to_i64s(self.ctx))?)
    }

    /// The groups of dimensions that a `collapse_shape` joins, or that an `expand_shape` makes.
    pub fn groups(&self, op: &Subject) -> Result<Vec<Vec<usize>>> {
        let groups = self.ctx.op(op.id)?.attribute("reassociation");
        let groups = groups.map_or(Ok(Vec::new()), |groups| groups.to_array(self.ctx))?;
        let axes = |group: Attribute| {
            Ok(group
                .to_i64s(self.ctx)?
                .iter()
                .map(|&axis| axis as usize)
                .collect())
        };
        groups.into_iter().map(axes).collect()
    }

    /// Lists such as the offsets, sizes and strides of a slice. Each is the attribute of that name,
    /// with its dynamic entries taken from the operands from `first` on.
    pub fn mixed_lists<const N: usize>(
        &self,
        op: &Subject,
        names: [&str; N],
        first: usize,
    ) -> Result<[Vec<Expr>; N]> {
        let (mut lists, mut dynamic) = (names.map(|_| Vec::new()), op.operands.iter().skip(first));
        for (list, name) in lists.iter_mut().zip(names) {
            for number in self.numbers(op, name)? {
                let operand = (number == Type::DYNAMIC).then(|| dynamic.next()).flatten();
                list.push(operand.map_or(Ok(number.into()), |&operand| self.expr(operand))?);
            }
        }
        Ok(lists)
    }

    /// The offsets, sizes and strides of a slice, whose dynamic parts are the operands from `first` on.
    pub fn slice_parts(&self, op: &Subject, first: usize) -> Result<[Vec<Expr>; 3]> {
        self.mixed_lists(
            op,
            ["static_offsets", "static_sizes", "static_strides"],
            first,
        )
    }

    /// The starts, ends and steps of an `scf.for`, `scf.parallel` or `scf.forall`.
    pub fn loop_bounds(&self, op: &Subject) -> Result<[Vec<Expr>; 3]> {
        let rank = match op.name.as_str() {
            "scf.forall" => {
                return self.mixed_lists(
                    op,
                    ["staticLowerBound", "staticUpperBound", "staticStep"],
                    0,
                );
            }
            "scf.for" => 1,
            _ => self.ctx.op(op.id)?.body()?.argument_count(),
        };
        let part = |at: usize| {
            op.operands[at * rank..][..rank]
                .iter()
                .map(|&bound| self.expr(bound))
                .collect::<Result<_>>()
        };
        Ok([part(0)?, part(1)?, part(2)?])
    }

    /// Creates a slice or a `memref.reinterpret_cast` of `arrays`, with static parts where they are known.
    pub fn slice(
        &mut self,
        name: &str,
        arrays: &[ValueId],
        parts: [Vec<Expr>; 3],
        results: &[Type],
    ) -> Result<Vec<ValueId>> {
        let (mut operands, mut segments) = (arrays.to_vec(), vec![1; arrays.len()]);
        let mut attributes = Vec::new();
        for (name, part) in ["static_offsets", "static_sizes", "static_strides"]
            .into_iter()
            .zip(parts)
        {
            attributes.push((
                name,
                Attribute::i64_array(self.ctx, &Self::static_parts(&part)),
            ));
            let dynamic = self.dynamic_parts(&part)?;
            segments.push(dynamic.len() as i32);
            operands.extend(dynamic);
        }
        attributes.push((
            "operandSegmentSizes",
            Attribute::i32_array(self.ctx, &segments),
        ));
        self.values(
            OpSpec::new(name)
                .operands(&operands)
                .attributes(&attributes)
                .results(results),
        )
    }

    /// Each of `parts` that is known, and [`Type::DYNAMIC`] for the others.
    pub fn static_parts(parts: &[Expr]) -> Vec<i64> {
        let number = |part: &Expr| part.known().unwrap_or(Type::DYNAMIC);
        parts.iter().map(number).collect()
    }

    /// The values of those of `parts` that are not known.
    pub fn dynamic_parts(&mut self, parts: &[Expr]) -> Result<Vec<ValueId>> {
        self.build_all(parts.iter().filter(|part| part.known().is_none()).cloned())
    }

    /// The sizes in the type of a vector, or of a ranked tensor or memref.
    pub fn shape(&self, value: ValueId) -> Result<Option<Vec<i64>>> {
        Ok(match self.ty(value)?.kind(self.ctx)? {
            TypeKind::Tensor { shape, .. }
            | TypeKind::MemRef { shape, .. }
            | TypeKind::Vector { shape, .. } => Some(shape),
            _ => None,
        })
    }

    /// The type of the elements of `value`, or its own if it has none.
    pub fn element(&self, value: ValueId) -> Result<Type> {
        let ty = self.ty(value)?;
        Ok(ty.element(self.ctx)?.unwrap_or(ty))
    }

    /// The op of `array`'s own dialect that has this name, such as `dim`.
    pub fn op_for(&self, array: ValueId, name: &str) -> Result<String> {
        let dialect = if is_memref(self.ctx.value(array)?) {
            "memref"
        } else {
            "tensor"
        };
        Ok(format!("{dialect}.{name}"))
    }

    pub fn rank(&mut self, array: ValueId) -> Result<Expr> {
        Ok(match self.shape(array)? {
            Some(shape) => (shape.len() as i64).into(),
            None => {
                (self.convert(&self.op_for(array, "rank")?, array, Type::index(self.ctx))?).into()
            }
        })
    }

    pub fn size(&self, array: ValueId, axis: usize) -> Result<Expr> {
        Ok(Expr::size(self.ctx.value(array)?, axis))
    }

    /// The sizes of a ranked array.
    pub fn sizes(&self, array: ValueId) -> Result<Vec<Expr>> {
        let rank = self.shape(array)?.map_or(0, |shape| shape.len());
        (0..rank).map(|axis| self.size(array, axis)).collect()
    }

    /// The base buffer, offset and strides of a ranked memref.
    pub fn layout(&mut self, memref: ValueId) -> Result<(ValueId, Expr, Vec<Expr>)> {
        let (strides, offset) = self.ty(memref)?.strides_and_offset(self.ctx)?;
        let fields =
            self.values(OpSpec::new("memref.extract_strided_metadata").operands(&[memref]))?;
        let field = |(known, &value): (i64, &ValueId)| match known {
            Type::DYNAMIC => Expr::from(value),
            known => known.into(),
        };
        let dynamic = &fields[2 + strides.len()..];
        let strides = strides.into_iter().zip(dynamic).map(field).collect();
        Ok((fields[0], field((offset, &fields[1])), strides))
    }

    /// Gives a region of `op` its one block, whose ops `body` adds. It returns what the block yields.
    pub fn fill_region(
        &mut self,
        (op, region): (OpId, usize),
        arguments: &[Type],
        terminator: &str,
        body: impl FnOnce(&mut Emitter<'_>, &[ValueId]) -> Result<Vec<ValueId>>,
    ) -> Result<()> {
        let block: BlockId = self
            .ctx
            .append_block(self.ctx.op(op)?.region(region)?.id(), arguments)?;
        let arguments: Vec<_> = self.ctx.block(block)?.arguments().map(Value::id).collect();
        let mut inside = self.at(InsertionPoint::End(block));
        let yielded = body(&mut inside, &arguments)?;
        inside.perform(terminator, &yielded)
    }

    /// Moves here the one block of a region of `op`, and gives what that yields.
    pub fn inline_region(&mut self, (op, region): (OpId, usize)) -> Result<Vec<ValueId>> {
        let blocks = self.ctx.op(op)?.region(region)?.blocks();
        let mut ops: Vec<_> = blocks.flat_map(|block| block.ops()).map(Op::id).collect();
        let end = ops.pop().expect("a block ends with a terminator");
        for inner in ops {
            self.ctx.move_op(inner, self.at)?;
        }
        Ok(Subject::of(self.ctx.op(end)?).operands)
    }

    pub fn types(&self, values: &[ValueId]) -> Result<Vec<Type>> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    /// An `scf.for` from zero to `count`, whose `body` gets the counter and the carried values.
    pub fn repeat(
        &mut self,
        count: Expr,
        initial: &[ValueId],
        body: &mut LoopBody<'_>,
    ) -> Result<Vec<ValueId>> {
        self.count([0.into(), count, 1.into()], initial, body)
    }

    /// As [`repeat`](Self::repeat), with a start, an end and a step.
    pub fn count(
        &mut self,
        bounds: [Expr; 3],
        initial: &[ValueId],
        body: &mut LoopBody<'_>,
    ) -> Result<Vec<ValueId>> {
        let operands = [&self.build_all(bounds)?, initial].concat();
        let types = self.types(&operands[2..])?;
        let op = self.create(
            OpSpec::new("scf.for")
                .operands(&operands)
                .results(&types[1..])
                .regions(1),
        )?;
        self.fill_region((op, 0), &types, "scf.yield", |emit, arguments| {
            body(emit, arguments[0], &arguments[1..])
        })?;
        Ok(Subject::of(self.ctx.op(op)?).results)
    }

    /// An `scf.if` that gives what `then` does, or else `otherwise`.
    pub fn when(
        &mut self,
        condition: Expr,
        otherwise: &[ValueId],
        then: impl FnOnce(&mut Emitter<'_>) -> Result<Vec<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let (condition, types) = ([self.build(condition)?], self.types(otherwise)?);
        let op = self.create(
            OpSpec::new("scf.if")
                .operands(&condition)
                .results(&types)
                .regions(2),
        )?;
        self.fill_region((op, 0), &[], "scf.yield", |emit, _| then(emit))?;
        self.fill_region((op, 1), &[], "scf.yield", |_, _| Ok(otherwise.to_vec()))?;
        Ok(Subject::of(self.ctx.op(op)?).results)
    }

    /// A `memref.alloc`. Those of `sizes` that are not known are the dynamic ones of `ty`.
    pub fn allocate(&mut self, ty: Type, sizes: &[Expr]) -> Result<ValueId> {
        let sizes = self.dynamic_parts(sizes)?;
        let segments = Attribute::i32_array(self.ctx, &[sizes.len() as i32, 0]);
        self.value(
            OpSpec::new("memref.alloc")
                .operands(&sizes)
                .attributes(&[("operandSegmentSizes", segments)])
                .results(&[ty]),
        )
    }

    /// A `linalg.fill`. It gives the new tensor, or the memref itself.
    pub fn fill(&mut self, scalar: ValueId, array: ValueId) -> Result<ValueId> {
        let (operands, types) = ([scalar, array], [self.ty(array)?]);
        let results = &types[usize::from(is_memref(self.ctx.value(array)?))..];
        let segments = Attribute::i32_array(self.ctx, &[1, 1]);
        let segments = [("operandSegmentSizes", segments)];
        let fill = OpSpec::new("linalg.fill").operands(&operands);
        let fill = self.create(fill.attributes(&segments).results(results).regions(1))?;
        let arguments = [self.ty(scalar)?; 2];
        self.fill_region((fill, 0), &arguments, "linalg.yield", |_, arguments| {
            Ok(vec![arguments[0]])
        })?;
        Ok(self.ctx.results(fill)?.pop().unwrap_or(array))
    }

    /// A `tensor.generate` of this type and these sizes, whose `element` gets the indices.
    pub fn generate(
        &mut self,
        ty: Type,
        sizes: &[Expr],
        element: impl FnOnce(&mut Emitter<'_>, &[ValueId]) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let shape = ty.shape(self.ctx)?.unwrap_or_default();
        let open = sizes
            .iter()
            .zip(shape)
            .filter(|&(_, size)| size == Type::DYNAMIC);
        let open = self.build_all(open.map(|(size, _)| size.clone()))?;
        let op = self.create(
            OpSpec::new("tensor.generate")
                .operands(&open)
                .results(&[ty])
                .regions(1),
        )?;
        let indices = vec![Type::index(self.ctx); sizes.len()];
        self.fill_region((op, 0), &indices, "tensor.yield", |emit, at| {
            Ok(vec![element(emit, at)?])
        })?;
        Ok(self.ctx.op(op)?.result(0)?.id())
    }

    fn add_site(&mut self, kind: ErrorKind, parts: &[&str]) -> Result<i64> {
        Ok(self.sites.add(Site {
            kind,
            parts: parts.iter().map(|&part| part.to_owned()).collect(),
            location: describe_location(self.ctx, self.location)?,
        }))
    }

    pub fn module_body(&self) -> Result<mlir_core::BlockId> {
        Ok(self.ctx.op(self.module)?.body()?.id())
    }

    /// Declares a function with `text`, unless it is declared. Gives the declaring op's name.
    pub fn declare(&mut self, name: &str, text: &str) -> Result<String> {
        if let Some(declaration) = self.ctx.op(self.module)?.lookup_symbol(name) {
            return Ok(declaration.name().to_owned());
        }
        let declaration = self.ctx.parse_op_named(text, "runtime")?;
        let start = InsertionPoint::Start(self.module_body()?);
        self.ctx.move_op(declaration, start)?;
        Ok(self.ctx.op(declaration)?.name().to_owned())
    }

    /// A constant of the LLVM dialect, with this integer type or vector of integers.
    pub fn llvm_integer(
        &mut self,
        ty: Type,
        value: impl Into<mlir_core::BigInt>,
    ) -> Result<ValueId> {
        let lane = self.lane_type(ty)?;
        let mut value = Attribute::big_integer(self.ctx, lane, &value.into())?;
        if lane != ty {
            value = Attribute::dense_from_attributes(self.ctx, ty, &[value])?;
        }
        self.value(
            OpSpec::new("llvm.mlir.constant")
                .attributes(&[("value", value)])
                .results(&[ty]),
        )
    }

    pub fn call(
        &mut self,
        name: &str,
        operands: &[ValueId],
        results: &[Type],
    ) -> Result<Vec<ValueId>> {
        let callee = [("callee", Attribute::symbol_ref(self.ctx, name))];
        self.values(
            OpSpec::new("func.call")
                .operands(operands)
                .attributes(&callee)
                .results(results),
        )
    }

    /// Calls a function of the runtime, with values of the LLVM dialect's types and at most one result.
    pub fn call_runtime(
        &mut self,
        name: &str,
        operands: &[ValueId],
        results: &[Type],
    ) -> Result<Vec<ValueId>> {
        let text = |ty: &Type| Ok(ty.to_text(self.ctx)?);
        let parameters = self
            .types(operands)?
            .iter()
            .map(text)
            .collect::<Result<Vec<_>>>()?;
        let mut declaration = format!("llvm.func @{name}({})", parameters.join(", "));
        if let Some(result) = results.first() {
            declaration += &format!(" -> {}", text(result)?);
        }
        self.declare(name, &declaration)?;
        let segments = Attribute::i32_array(self.ctx, &[operands.len() as i32, 0]);
        let attributes = [
            ("callee", Attribute::symbol_ref(self.ctx, name)),
            ("operandSegmentSizes", segments),
            ("op_bundle_sizes", Attribute::i32_array(self.ctx, &[])),
        ];
        self.values(
            OpSpec::new("llvm.call")
                .operands(operands)
                .attributes(&attributes)
                .results(results),
        )
    }

    /// Ends the call unless `ok`. The message is `parts` with the indices `values` between them.
    pub fn require(
        &mut self,
        ok: Expr,
        kind: ErrorKind,
        parts: &[&str],
        values: [&Expr; 2],
    ) -> Result<()> {
        let (site, i64) = (self.add_site(kind, parts)?, Type::integer(self.ctx, 64)?);
        let site = [("value", Attribute::integer(self.ctx, i64, site.into())?)];
        let site = self.value(
            OpSpec::new("arith.constant")
                .attributes(&site)
                .results(&[i64]),
        )?;
        let [first, second] = values.map(|value| value.convert("arith.index_cast", i64));
        let operands = self.build_all([ok, site.into(), first, second])?;
        let declaration = format!("func.func private @{}(i1, i64, i64, i64)", names::REQUIRE);
        // A user's pipeline may have lowered the declaration already.
        match self.declare(names::REQUIRE, &declaration)?.as_str() {
            "llvm.func" => self.call_runtime(names::REQUIRE, &operands, &[]),
            _ => self.call(names::REQUIRE, &operands, &[]),
        }
        .map(drop)
    }

    /// As [`require`](Self::require), in a module that is all in the LLVM dialect. The message may
    /// show one `i64`.
    pub fn require_in_llvm(
        &mut self,
        ok: ValueId,
        parts: &[&str],
        value: Option<ValueId>,
    ) -> Result<()> {
        let site = self.add_site(ErrorKind::Kernel, parts)?;
        let site = self.llvm_integer(Type::integer(self.ctx, 64)?, site)?;
        let operands = [ok, site, value.unwrap_or(site), site];
        self.call_runtime(names::REQUIRE, &operands, &[]).map(drop)
    }

    /// Tells the runtime where the allocation or callback that follows stands in the source.
    pub fn announce_location(&mut self) -> Result<()> {
        let site = self.add_site(ErrorKind::Kernel, &[])?;
        let site = self.llvm_integer(Type::integer(self.ctx, 64)?, site)?;
        self.call_runtime(names::AT, &[site], &[]).map(drop)
    }
}
