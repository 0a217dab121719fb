//! Reads the operations inside a nest into its graph.

use std::collections::HashMap;

use mlir_core::{AttributeKind, Context, Op, Value, ValueId};

use super::{
    Counted, Dependences, Read, Reader, Refusal, Source, attribute, constant_integer, element_type,
    integer, operand, refuse,
};
use crate::ir::is_check;
use crate::model::{Access, Block, BufferId, Graph, Kind, NodeId, Opcode, Operation, Ty};

/// Limits that keep compile time and recursion small.
const MOST_OPERATIONS: usize = 1500;
const MOST_DEPTH: usize = 6;

pub(super) struct Body<'r> {
    pub reader: &'r mut Reader,
    pub ctx: &'r Context,
    pub graph: Graph,
    /// Whether the nest runs in order if any of its buffers overlap.
    pub is_guarded: bool,
    root: Op<'r>,
    nodes: HashMap<ValueId, NodeId>,
    depth: usize,
}

pub(super) fn first_block(op: Op<'_>, region: usize) -> Read<mlir_core::Block<'_>> {
    let block = op
        .regions()
        .nth(region)
        .and_then(|region| region.first_block());
    block.ok_or_else(|| Refusal::Other(format!("`{}` lacks a body", op.name())))
}

impl<'r> Body<'r> {
    pub fn new(reader: &'r mut Reader, ctx: &'r Context, root: Op<'r>) -> Read<Self> {
        if root.descendants().nth(MOST_OPERATIONS).is_some() {
            return refuse(format!(
                "its body has more than {MOST_OPERATIONS} operations"
            ));
        }
        Ok(Self {
            reader,
            ctx,
            graph: Graph::default(),
            is_guarded: false,
            root,
            nodes: HashMap::new(),
            depth: 0,
        })
    }

    pub fn define(&mut self, value: Value<'_>, kind: Kind) -> Read<NodeId> {
        let id = self.graph.push(element_type(self.ctx, value.ty())?, kind);
        self.alias(value, id);
        Ok(id)
    }

    pub fn alias(&mut self, value: Value<'_>, id: NodeId) {
        self.nodes.insert(value.id(), id);
    }

    pub fn apply(&mut self, opcode: Opcode, operands: Vec<NodeId>) -> NodeId {
        self.graph.push(
            self.graph[operands[0]].ty,
            Kind::Apply(opcode.into(), operands),
        )
    }

    /// The node for a value. One that was not read yet comes from outside.
    pub fn node(&mut self, value: Value<'_>) -> Read<NodeId> {
        if let Some(&id) = self.nodes.get(&value.id()) {
            return Ok(id);
        }
        let kind = match value.defining_op() {
            Some(op) if matches!(op.name(), "arith.constant" | "complex.constant") => {
                self.constant(op)?
            }
            Some(op) if self.reader.inlines(value) => return self.operation(op),
            _ => Kind::Scalar(self.reader.scalar(self.ctx, value)?),
        };
        self.define(value, kind)
    }

    pub fn nodes<'v>(&mut self, values: impl Iterator<Item = Value<'v>>) -> Read<Vec<NodeId>> {
        values.map(|value| self.node(value)).collect()
    }

    fn constant(&mut self, op: Op<'_>) -> Read<Kind> {
        match attribute(self.ctx, op, "value")? {
            AttributeKind::Float(value) => Ok(Kind::float(value)),
            AttributeKind::Array(parts) if op.name() == "complex.constant" => {
                let part =
                    |part: mlir_core::Attribute| match (part.kind(self.ctx)?, part.ty(self.ctx)?) {
                        (AttributeKind::Float(value), Some(ty)) => Ok(self
                            .graph
                            .push(element_type(self.ctx, ty)?, Kind::float(value))),
                        _ => refuse("it uses a complex constant that is not a float"),
                    };
                Ok(Kind::Apply(
                    Operation::from(Opcode::ComplexCreate),
                    parts.into_iter().map(part).collect::<Read<_>>()?,
                ))
            }
            other => integer(&other).map_or_else(
                || refuse("it uses a constant that is not a number"),
                |value| Ok(Kind::Int(value)),
            ),
        }
    }

    /// Reads a block whose arguments have their nodes. What it yields is its terminator's operands.
    pub fn operations(&mut self, block: mlir_core::Block<'_>) -> Read<Block> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return refuse(format!("its body nests more than {MOST_DEPTH} deep"));
        }
        let mut read = Block::default();
        for op in block.ops() {
            if op.is_terminator() {
                read.yields = self.nodes(op.operands())?;
            } else {
                read.nodes.push(self.operation(op)?);
            }
        }
        self.depth -= 1;
        Ok(read)
    }

    pub fn bound<'v>(&mut self, values: impl Iterator<Item = Value<'v>>) -> Read<Vec<NodeId>> {
        values
            .map(|value| self.define(value, Kind::Bound))
            .collect()
    }

    pub fn block(&mut self, op: Op<'_>, region: usize) -> Read<Block> {
        let block = first_block(op, region)?;
        let parameters = self.bound(block.arguments())?;
        Ok(Block {
            parameters,
            ..self.operations(block)?
        })
    }

    fn outside_buffer(&mut self, value: Value<'_>) -> Read<BufferId> {
        if self.nodes.contains_key(&value.id())
            || value.defining_op().is_some_and(|op| self.root.contains(op))
        {
            return refuse("its body makes its own buffers");
        }
        self.reader.buffer(self.ctx, value)
    }

    pub fn operation(&mut self, op: Op<'_>) -> Read<NodeId> {
        let kind = match op.name() {
            "arith.constant" | "complex.constant" => self.constant(op)?,
            "linalg.index" => {
                Kind::Position(integer(&attribute(self.ctx, op, "dim")?).unwrap_or(0) as usize)
            }
            "tensor.extract" if op.operand_count() == 1 => Kind::Read(Access {
                buffer: self.outside_buffer(operand(op, 0)?)?,
                indices: Vec::new(),
            }),
            "memref.load" | "tensor.extract" => Kind::Load(
                self.outside_buffer(operand(op, 0)?)?,
                self.nodes(op.operands().skip(1))?,
            ),
            "memref.store" => {
                let buffer = self.outside_buffer(operand(op, 1)?)?;
                let operands = self.nodes(op.operands().take(1).chain(op.operands().skip(2)))?;
                return Ok(self
                    .graph
                    .push(self.graph[operands[0]].ty, Kind::Store(buffer, operands)));
            }
            "memref.dim" | "tensor.dim" => {
                let buffer = self.outside_buffer(operand(op, 0)?)?;
                let shape = &self.reader.operands.buffers[buffer].shape;
                let size = constant_integer(self.ctx, operand(op, 1)?)
                    .and_then(|dim| shape.get(dim as usize));
                Kind::Size(size.cloned().ok_or_else(|| {
                    Refusal::Other("it computes which dimension to measure".into())
                })?)
            }
            "scf.for" | "scf.while" | "scf.if" | "scf.parallel" => {
                let kind = self.control(op)?;
                return Ok(self.graph.push(Ty::BOOL, kind));
            }
            _ if is_check(op) => {
                let mut operands = self.nodes(op.operands())?;
                // As an argument, the site does not keep equal kernels from sharing their code.
                if let Some(site) = constant_integer(self.ctx, operand(op, 1)?) {
                    let site = self.reader.add_scalar(Ty::I64, Source::Site(site));
                    operands[1] = self.graph.push(Ty::I64, Kind::Scalar(site));
                }
                return Ok(self.graph.push(Ty::BOOL, Kind::Check(operands)));
            }
            _ => self.pure_operation(op)?,
        };
        let result = op
            .results()
            .next()
            .ok_or_else(|| Refusal::Other(format!("`{}` lacks a result", op.name())))?;
        self.define(result, kind)
    }

    fn pure_operation(&mut self, op: Op<'_>) -> Read<Kind> {
        let name = op.name();
        let opcode = Opcode::named(name).ok_or_else(|| Refusal::Holds(name.to_owned()))?;
        let mut operation = Operation::from(opcode);
        let mut operands = self.nodes(op.operands())?;
        if let Ok(predicate) = attribute(self.ctx, op, "predicate") {
            operation.predicate = integer(&predicate).unwrap_or(0);
        }
        if let Some(flags) = op.attribute("fastmath") {
            let flags = flags.to_text(self.ctx)?;
            operation.contracts = flags.contains("contract") || flags.contains("<fast>");
        }
        if opcode.may_trap()
            && self.reader.checks_divisions
            && !matches!(self.graph[operands[1]].kind, Kind::Int(1..))
            && let Ty::Int(bits) = self.graph[operands[0]].ty
        {
            let site = Source::Division(op.location(), bits);
            operation.site = Some(self.reader.add_scalar(Ty::I64, site));
        }
        // A complex difference arrives as the sum with a negation.
        if opcode == Opcode::ComplexAdd
            && let Some(&[negated]) = self.graph.operands_of(operands[1], Opcode::ComplexNeg)
        {
            (operation.opcode, operands[1]) = (Opcode::ComplexSub, negated);
        }
        Ok(Kind::Apply(operation, operands))
    }

    /// Whether the iterations of an inner loop may run together.
    pub fn is_independent(&self, op: Op<'_>) -> bool {
        let found = Counted::of(op).and_then(|inner| Dependences::of(inner).ok());
        found.is_some_and(|found| found.is_empty() || self.is_guarded && found.carried.is_empty())
    }

    fn control(&mut self, op: Op<'_>) -> Read<Kind> {
        if op.attribute("unsignedCmp").is_some() {
            return refuse("its body holds a loop with unsigned bounds");
        }
        if op.attribute(super::LEFT_PLAIN).is_some() {
            return refuse("its inner loops are left to LLVM");
        }
        let operands = self.nodes(op.operands())?;
        Ok(match op.name() {
            "scf.for" => Kind::For {
                operands,
                body: self.block(op, 0)?,
                results: self.bound(op.results())?,
                parallel: self.is_independent(op),
            },
            "scf.while" => Kind::While {
                operands,
                before: self.block(op, 0)?,
                after: self.block(op, 1)?,
                results: self.bound(op.results())?,
            },
            "scf.if" => {
                let then = self.block(op, 0)?;
                let otherwise = if first_block(op, 1).is_ok() {
                    self.block(op, 1)?
                } else {
                    Block::default()
                };
                Kind::If {
                    operands,
                    then,
                    otherwise,
                    results: self.bound(op.results())?,
                }
            }
            _ => self.inner_parallel(op, &operands)?,
        })
    }

    /// An `scf.parallel` inside a body, as one loop for each of its dimensions.
    fn inner_parallel(&mut self, op: Op<'_>, operands: &[NodeId]) -> Read<Kind> {
        let rank = first_block(op, 0)?.arguments().count();
        let (bounds, initial) = operands.split_at(3 * rank);
        let fresh = |graph: &mut Graph| -> Vec<_> {
            initial
                .iter()
                .map(|&id| graph.push(graph[id].ty, Kind::Bound))
                .collect()
        };
        let carried: Vec<_> = (0..rank).map(|_| fresh(&mut self.graph)).collect();
        self.depth += rank - 1;
        let mut body = self.block(op, 0)?;
        self.depth -= rank - 1;
        let counters = std::mem::take(&mut body.parameters);
        self.reduce(op, &mut body, &carried[rank - 1])?;
        for dim in (0..rank).rev() {
            body.parameters = [&[counters[dim]], &carried[dim][..]].concat();
            let first = if dim == 0 { initial } else { &carried[dim - 1] };
            let operands = [
                &[bounds[dim], bounds[rank + dim], bounds[2 * rank + dim]],
                first,
            ]
            .concat();
            if dim == 0 {
                return Ok(Kind::For {
                    operands,
                    body,
                    results: self.bound(op.results())?,
                    parallel: true,
                });
            }
            let results = fresh(&mut self.graph);
            let inner = self.graph.push(
                Ty::BOOL,
                Kind::For {
                    operands,
                    body,
                    results: results.clone(),
                    parallel: true,
                },
            );
            body = Block {
                parameters: Vec::new(),
                nodes: vec![inner],
                yields: results,
            };
        }
        refuse("its body holds a loop without dimensions")
    }

    /// Makes the body of an `scf.parallel` yield its terms combined with `current`.
    pub fn reduce(&mut self, op: Op<'_>, body: &mut Block, current: &[NodeId]) -> Read<()> {
        let Some(reduce) = first_block(op, 0)?.terminator() else {
            return refuse("it lacks a terminator");
        };
        for (index, &current) in current.iter().enumerate() {
            let block = first_block(reduce, index)?;
            block
                .arguments()
                .zip([current, body.yields[index]])
                .for_each(|(argument, id)| self.alias(argument, id));
            let combined = self.operations(block)?;
            body.nodes.extend(combined.nodes);
            body.yields[index] = combined.yields[0];
        }
        Ok(())
    }
}
