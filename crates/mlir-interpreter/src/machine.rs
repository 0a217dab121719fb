//! Runs blocks, and hands each op to the module for its dialect.

use std::rc::Rc;

use mlir_core::{Attribute, Block, Context, Op, Region, Type};
use rustc_hash::FxHashMap;

use crate::fault::{FaultKind, Result, same_sizes, unsupported};
use crate::numbers::Element;
use crate::ops::{self, affine::Map};
use crate::value::Array;
use crate::{Reductions, Value};

const MOST_STEPS: u64 = 5_000_000;
const DEEPEST_CALL: usize = 32;

/// The sizes in a type, if it has a rank.
type StatedSizes = Option<Rc<[i64]>>;

pub(crate) struct Machine<'c> {
    pub ctx: &'c Context,
    pub reductions: Reductions,
    /// The loop indices of the linalg ops that are running.
    pub linalg_indices: Vec<Vec<i64>>,
    pub globals: FxHashMap<Op<'c>, Array>,
    pub accumulations: FxHashMap<Op<'c>, bool>,
    values: FxHashMap<mlir_core::Value<'c>, Value>,
    types: FxHashMap<Type, (Element, StatedSizes)>,
    maps: FxHashMap<Attribute, Rc<Map>>,
    steps: u64,
    depth: usize,
}

impl<'c> Machine<'c> {
    pub fn new(ctx: &'c Context, reductions: Reductions) -> Self {
        Self {
            ctx,
            reductions,
            linalg_indices: Vec::new(),
            globals: FxHashMap::default(),
            accumulations: FxHashMap::default(),
            values: FxHashMap::default(),
            types: FxHashMap::default(),
            maps: FxHashMap::default(),
            steps: 0,
            depth: 0,
        }
    }

    pub fn call(&mut self, function: Op<'c>, arguments: &[Value]) -> Result<Vec<Value>> {
        if self.depth == DEEPEST_CALL {
            return Err(FaultKind::TooLong.because("the calls are too deep"));
        }
        same_sizes(&[arguments.len()], &[function.body()?.argument_count()])?;
        #[expect(clippy::mutable_key_type, reason = "a view hashes only its address")]
        let callers = std::mem::take(&mut self.values);
        self.depth += 1;
        let results = self.region(function.region(0)?, arguments);
        self.depth -= 1;
        self.values = callers;
        results
    }

    /// Follows a region's branches, and gives the operands of the terminator that leaves it.
    pub fn region(&mut self, region: Region<'c>, arguments: &[Value]) -> Result<Vec<Value>> {
        let Some(mut block) = region.first_block() else {
            return Ok(Vec::new());
        };
        let mut operands = self.block(block, arguments)?;
        while let Some(branch) = block.last_op().filter(|op| op.successor_count() > 0) {
            let (successor, passed) = ops::control::branch(branch, &operands)?;
            block = successor;
            operands = self.block(block, &passed)?;
        }
        Ok(operands)
    }

    /// Runs an op's first region.
    pub fn body(&mut self, op: Op<'c>, arguments: &[Value]) -> Result<Vec<Value>> {
        self.region(op.region(0)?, arguments)
    }

    fn block(&mut self, block: Block<'c>, arguments: &[Value]) -> Result<Vec<Value>> {
        self.bind(block.arguments(), arguments.iter().cloned())?;
        let last = block.last_op();
        for op in block.ops() {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return Err(FaultKind::TooLong.because("it takes too many steps"));
            }
            let operands = self.operands(op);
            if Some(op) == last {
                return Ok(operands);
            }
            let results = self.op(op, &operands);
            let bound = results.and_then(|results| self.bind(op.results(), results));
            bound.map_err(|mut fault| {
                if fault.op.is_none() {
                    fault.op = Some(op.id());
                    fault.message = format!("{}: {}", op.name(), fault.message);
                }
                fault
            })?;
        }
        Ok(Vec::new())
    }

    fn op(&mut self, op: Op<'c>, operands: &[Value]) -> Result<Vec<Value>> {
        let (dialect, name) = op.name().split_once('.').unwrap_or_default();
        match dialect {
            "arith" | "math" | "complex" | "index" | "ub" => {
                ops::elementwise::run(self, op, name, operands)
            }
            "func" | "cf" | "scf" => ops::control::run(self, op, name, operands),
            "affine" => ops::affine::run(self, op, name, operands),
            "tensor" | "memref" | "bufferization" => ops::shaped::run(self, op, name, operands),
            "linalg" => ops::linalg::run(self, op, name, operands),
            "vector" => ops::vector::run(self, op, name, operands),
            _ => unsupported(dialect),
        }
    }

    pub fn operands(&self, op: Op<'c>) -> Vec<Value> {
        op.operands()
            .map(|operand| self.values[&operand].clone())
            .collect()
    }

    /// Gives names their values, which must have the sizes that their types state.
    fn bind(
        &mut self,
        names: impl Iterator<Item = mlir_core::Value<'c>>,
        values: impl IntoIterator<Item = Value>,
    ) -> Result<()> {
        for (name, value) in names.zip(values) {
            if let Value::Array(array) = &value
                && let Some(stated) = self.shape(name)?
            {
                let fits = |(&stated, &size)| stated == Type::DYNAMIC || stated as usize == size;
                if stated.len() != array.shape.len() || !stated.iter().zip(&*array.shape).all(fits)
                {
                    let message = format!(
                        "{:?} is not a {}",
                        array.shape,
                        name.ty().to_text(self.ctx)?
                    );
                    return Err(FaultKind::SizeMismatch.because(message));
                }
            }
            self.values.insert(name, value);
        }
        Ok(())
    }

    fn describe(&mut self, ty: Type) -> Result<(Element, StatedSizes)> {
        if !self.types.contains_key(&ty) {
            let shape = ty.shape(self.ctx)?.map(Rc::from);
            self.types
                .insert(ty, (Element::of_type(self.ctx, ty)?, shape));
        }
        Ok(self.types[&ty].clone())
    }

    pub fn element(&mut self, value: mlir_core::Value) -> Result<Element> {
        Ok(self.describe(value.ty())?.0)
    }

    pub fn shape(&mut self, value: mlir_core::Value) -> Result<StatedSizes> {
        Ok(self.describe(value.ty())?.1)
    }

    pub fn map(&mut self, attribute: Attribute) -> Result<Rc<Map>> {
        if !self.maps.contains_key(&attribute) {
            self.maps
                .insert(attribute, Rc::new(Map::read(self.ctx, attribute)?));
        }
        Ok(self.maps[&attribute].clone())
    }
}
