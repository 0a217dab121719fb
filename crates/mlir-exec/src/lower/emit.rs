//! Builds checks, and the index arithmetic that they need.

use mlir_core::{
    Attribute, Context, InsertionPoint, Location, LocationKind, OpId, OpSpec, Type, TypeKind,
    ValueId,
};

use crate::runtime::{Site, names};
use crate::{Error, ErrorKind, Result};

/// The places at which a call of one program can fail.
#[derive(Default)]
pub(crate) struct Sites(Vec<Site>);

impl Sites {
    pub(super) fn next_id(&self) -> i64 {
        self.0.len() as i64
    }

    pub fn into_vec(self) -> Vec<Site> {
        self.0
    }
}

/// A location as a person would write it, unless it is unknown.
pub(super) fn describe_location(ctx: &Context, location: Location) -> Result<Option<String>> {
    let location = crate::optimize::original_location(ctx, location)?;
    let position = location.position(ctx)?.map(|position| position.to_string());
    Ok(match (location.kind(ctx)?, position) {
        (LocationKind::Name { name, .. }, Some(position)) => Some(format!("{name}, {position}")),
        (LocationKind::Name { name, .. }, None) => Some(name.to_owned()),
        (_, position) => position,
    })
}

/// The predicates of `arith.cmpi`.
#[derive(Clone, Copy)]
pub(super) enum Compare {
    Equal = 0,
    NotEqual = 1,
    AtMost = 3,
    /// Unsigned, so a negative number is never below a size.
    Below = 6,
}

/// Adds ops before one op, with its location.
pub(super) struct Emitter<'a> {
    pub ctx: &'a mut Context,
    module: OpId,
    at: InsertionPoint,
    location: Location,
    sites: &'a mut Sites,
}

impl<'a> Emitter<'a> {
    pub fn before(
        ctx: &'a mut Context,
        module: OpId,
        op: OpId,
        sites: &'a mut Sites,
    ) -> Result<Self> {
        let view = ctx.op(op)?;
        // These hold only the ops that they are about.
        let is_closed = |parent: &mlir_core::Op<'_>| {
            matches!(parent.name(), "scf.forall.in_parallel" | "vector.mask")
        };
        let at = InsertionPoint::Before(view.parent().filter(is_closed).unwrap_or(view).id());
        Ok(Self {
            location: view.location(),
            ctx,
            module,
            at,
            sites,
        })
    }

    pub fn create(&mut self, spec: OpSpec<'_>) -> Result<OpId> {
        let mut builder = mlir_core::Builder::new(self.ctx, self.at);
        builder.set_location(self.location);
        Ok(builder.create(spec)?)
    }

    pub fn value(&mut self, spec: OpSpec<'_>) -> Result<ValueId> {
        let op = self.create(spec)?;
        Ok(self.ctx.op(op)?.result(0)?.id())
    }

    /// An op whose result type follows from its operands.
    pub fn apply(&mut self, name: &str, operands: &[ValueId]) -> Result<ValueId> {
        self.value(OpSpec::new(name).operands(operands))
    }

    pub fn convert(&mut self, name: &str, value: ValueId, ty: Type) -> Result<ValueId> {
        self.value(OpSpec::new(name).operands(&[value]).results(&[ty]))
    }

    pub fn ty(&self, value: ValueId) -> Result<Type> {
        Ok(self.ctx.value(value)?.ty())
    }

    pub fn attribute(&self, text: &str) -> Result<Attribute> {
        Ok(Attribute::parse(self.ctx, text)?)
    }

    /// The constant that MLIR writes as `text`.
    pub fn constant(&mut self, text: &str) -> Result<ValueId> {
        let value = self.attribute(text)?;
        self.value(OpSpec::new("arith.constant").attributes(&[("value", value)]))
    }

    pub fn index(&mut self, value: i64) -> Result<ValueId> {
        self.constant(&format!("{value} : index"))
    }

    pub fn compare(
        &mut self,
        left: ValueId,
        predicate: Compare,
        right: ValueId,
    ) -> Result<ValueId> {
        let predicate = self.attribute(&format!("{} : i64", predicate as u8))?;
        self.value(
            OpSpec::new("arith.cmpi")
                .operands(&[left, right])
                .attributes(&[("predicate", predicate)]),
        )
    }

    pub fn or(&mut self, left: ValueId, right: ValueId) -> Result<ValueId> {
        self.apply("arith.ori", &[left, right])
    }

    /// Whether any of `sizes` is zero.
    pub fn any_zero(&mut self, sizes: &[ValueId]) -> Result<ValueId> {
        let (zero, mut any) = (self.index(0)?, self.constant("false")?);
        for &size in sizes {
            let is_zero = self.compare(size, Compare::Equal, zero)?;
            any = self.or(any, is_zero)?;
        }
        Ok(any)
    }

    /// The sizes in the type of a ranked tensor or memref. It is `None` for anything else.
    pub fn shape(&self, array: ValueId) -> Result<Option<Vec<i64>>> {
        Ok(match self.ty(array)?.kind(self.ctx)? {
            TypeKind::Tensor { shape, .. } | TypeKind::MemRef { shape, .. } => Some(shape),
            _ => None,
        })
    }

    /// The dialect whose `dim` and `rank` apply to `array`.
    pub fn dialect_of(&self, array: ValueId) -> Result<&'static str> {
        Ok(if crate::signatures::is_memref(self.ctx.value(array)?) {
            "memref"
        } else {
            "tensor"
        })
    }

    pub fn size(&mut self, array: ValueId, axis: usize) -> Result<ValueId> {
        match self
            .shape(array)?
            .and_then(|shape| shape.get(axis).copied())
        {
            Some(size) if size != Type::DYNAMIC => self.index(size),
            _ => {
                let (name, axis) = (
                    format!("{}.dim", self.dialect_of(array)?),
                    self.index(axis as i64)?,
                );
                self.value(
                    OpSpec::new(&name)
                        .operands(&[array, axis])
                        .results(&[Type::index(self.ctx)]),
                )
            }
        }
    }

    fn add_site(&mut self, kind: ErrorKind, parts: &[&str]) -> Result<i64> {
        let location = describe_location(self.ctx, self.location)?;
        self.sites.0.push(Site {
            kind,
            parts: parts.iter().map(|&part| part.to_owned()).collect(),
            location,
        });
        Ok(self.sites.next_id() - 1)
    }

    /// Declares a function of the runtime with `text`, unless it is declared. Gives the declaring op's name.
    fn declare(&mut self, name: &str, text: &str) -> Result<String> {
        if let Some(declaration) = self.ctx.op(self.module)?.lookup_symbol(name) {
            return Ok(declaration.name().to_owned());
        }
        let declaration = self.ctx.parse_op_named(text, "runtime")?;
        let start = InsertionPoint::Start(self.ctx.op(self.module)?.body()?.id());
        self.ctx.move_op(declaration, start)?;
        Ok(self.ctx.op(declaration)?.name().to_owned())
    }

    pub fn llvm_constant(&mut self, text: &str) -> Result<ValueId> {
        let value = self.attribute(text)?;
        let ty = value
            .ty(self.ctx)?
            .ok_or_else(|| Error::compile(format!("{text} has no type")))?;
        self.value(
            OpSpec::new("llvm.mlir.constant")
                .attributes(&[("value", value)])
                .results(&[ty]),
        )
    }

    fn llvm_call(&mut self, name: &str, operands: &[ValueId], results: &[Type]) -> Result<OpId> {
        let attributes = [
            ("callee", Attribute::symbol_ref(self.ctx, name)),
            (
                "operandSegmentSizes",
                Attribute::i32_array(self.ctx, &[operands.len() as i32, 0]),
            ),
            ("op_bundle_sizes", Attribute::i32_array(self.ctx, &[])),
        ];
        self.create(
            OpSpec::new("llvm.call")
                .operands(operands)
                .attributes(&attributes)
                .results(results),
        )
    }

    /// Calls a function of the runtime, with values of the LLVM dialect's types and at most one result.
    pub fn call_runtime(
        &mut self,
        name: &str,
        operands: &[ValueId],
        results: &[Type],
    ) -> Result<OpId> {
        let text = |&operand: &ValueId| Ok(self.ty(operand)?.to_text(self.ctx)?);
        let parameters = operands.iter().map(text).collect::<Result<Vec<_>>>()?;
        let mut declaration = format!("llvm.func @{name}({})", parameters.join(", "));
        if let Some(result) = results.first() {
            declaration += &format!(" -> {}", result.to_text(self.ctx)?);
        }
        self.declare(name, &declaration)?;
        self.llvm_call(name, operands, results)
    }

    /// Ends the call unless `ok`. The message is `parts` with `values` between them.
    pub fn require(
        &mut self,
        ok: ValueId,
        kind: ErrorKind,
        parts: &[&str],
        values: [ValueId; 2],
    ) -> Result<()> {
        let site = self.add_site(kind, parts)?;
        let site = self.constant(&format!("{site} : i64"))?;
        let declaration = format!(
            "func.func private @{}(i1, i64, index, index)",
            names::REQUIRE
        );
        // A user's pipeline may have lowered the declaration already.
        if self.declare(names::REQUIRE, &declaration)? == "llvm.func" {
            let i64 = self.ty(site)?;
            let (first, second) = (
                self.convert("arith.index_cast", values[0], i64)?,
                self.convert("arith.index_cast", values[1], i64)?,
            );
            return self
                .llvm_call(names::REQUIRE, &[ok, site, first, second], &[])
                .map(drop);
        }
        let attributes = [("callee", Attribute::symbol_ref(self.ctx, names::REQUIRE))];
        self.create(
            OpSpec::new("func.call")
                .operands(&[ok, site, values[0], values[1]])
                .attributes(&attributes)
                .results(&[]),
        )
        .map(drop)
    }

    /// As [`require`](Self::require), with a message that shows no values.
    pub fn require_that(&mut self, ok: ValueId, message: &str) -> Result<()> {
        let zero = self.index(0)?;
        self.require(ok, ErrorKind::Kernel, &[message], [zero, zero])
    }

    /// Ends the call, in a module that is all in the LLVM dialect.
    pub fn fail_in_llvm(&mut self, message: &str) -> Result<()> {
        let site = self.add_site(ErrorKind::Kernel, &[message])?;
        let (no, site) = (
            self.llvm_constant("false")?,
            self.llvm_constant(&format!("{site} : i64"))?,
        );
        self.call_runtime(names::REQUIRE, &[no, site, site, site], &[])
            .map(drop)
    }

    /// Tells the runtime where the allocation or callback that follows stands in the source.
    pub fn announce_location(&mut self) -> Result<()> {
        let site = self.add_site(ErrorKind::Kernel, &[])?;
        let site = self.llvm_constant(&format!("{site} : i64"))?;
        self.call_runtime(names::AT, &[site], &[]).map(drop)
    }
}
