//! A verified `pdl.pattern`, read into plain data.

use super::{PdlFunctions, PdlValue, missing};
use crate::{Attribute, Error, Op, Result, Type, Value};
use std::collections::HashMap;

/// The position of one of a pattern's SSA values among its nodes.
pub(super) type Slot = usize;

pub(super) enum Node {
    Type(Option<PdlValue>),
    Attribute {
        ty: Option<Slot>,
        value: Option<Attribute>,
    },
    /// One operand, or a range of them.
    Operand {
        ty: Option<Slot>,
    },
    Op(OpNode),
    Result {
        op: Slot,
        index: usize,
    },
    Results {
        op: Slot,
        group: Option<usize>,
    },
    Range(Vec<Slot>),
    /// A native function's result.
    Native,
}

pub(super) struct OpNode {
    pub name: Option<String>,
    pub operands: Vec<Slot>,
    pub attributes: Vec<(String, Slot)>,
    pub types: Vec<Slot>,
}

pub(super) struct Call {
    pub name: String,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
    pub negated: bool,
}

pub(super) enum Action {
    Create(Slot),
    Call(Call),
    Erase(Slot),
    /// Replaces an op by another's results, or by values.
    Replace(Slot, Vec<Slot>),
}

#[derive(Default)]
pub(super) struct Pattern {
    pub benefit: u32,
    pub nodes: Vec<Node>,
    /// The text of each node's PDL type.
    pub types: Vec<String>,
    pub root: Slot,
    /// The ops to match.
    pub ops: Vec<Slot>,
    pub constraints: Vec<Call>,
    pub actions: Vec<Action>,
}

struct Reader<'c> {
    pattern: Pattern,
    slots: HashMap<Value<'c>, Slot>,
}

impl Pattern {
    pub fn read(definition: Op<'_>, functions: &PdlFunctions<'_>) -> Result<Self> {
        let mut reader = Reader {
            pattern: Self::default(),
            slots: HashMap::new(),
        };
        for op in definition.descendants() {
            reader.read(op, op.parent() != Some(definition))?;
        }
        let mut pattern = reader.pattern;
        pattern.benefit = integer(definition, "benefit")?.unwrap_or(0) as u32;
        let unknown_constraint = pattern
            .constraints
            .iter()
            .find(|call| !functions.constraints.contains_key(&call.name));
        let unknown_rewrite = pattern.actions.iter().find_map(|action| match action {
            Action::Call(call) if !functions.rewrites.contains_key(&call.name) => Some(call),
            _ => None,
        });
        match unknown_constraint.or(unknown_rewrite) {
            Some(call) => Err(missing(&call.name)),
            None => Ok(pattern),
        }
    }

    pub fn root_name(&self) -> Option<&str> {
        self.op(self.root).ok()?.name.as_deref()
    }

    pub fn op(&self, slot: Slot) -> Result<&OpNode> {
        match self.nodes.get(slot) {
            Some(Node::Op(op)) => Ok(op),
            _ => Err(Error::invalid(
                "the root of a PDL pattern must be a pdl.operation",
            )),
        }
    }

    pub fn is_range(&self, slot: Slot) -> bool {
        self.types[slot].starts_with("!pdl.range")
    }
}

fn integer(op: Op<'_>, name: &str) -> Result<Option<usize>> {
    op.attribute(name)
        .map(|value| Ok(value.to_i64(op.context())? as usize))
        .transpose()
}

fn text(op: Op<'_>, name: &str) -> Result<Option<String>> {
    op.attribute(name)
        .map(|value| Ok(value.to_str(op.context())?.to_owned()))
        .transpose()
}

impl<'c> Reader<'c> {
    fn read(&mut self, op: Op<'c>, rewriting: bool) -> Result<()> {
        let (ctx, next) = (op.context(), self.pattern.nodes.len());
        let slot = |value| {
            self.slots
                .get(&value)
                .copied()
                .ok_or_else(|| Error::invalid("a PDL value is used before it is defined"))
        };
        let operands = op.operands().map(slot).collect::<Result<Vec<_>>>()?;
        let (first, results) = (
            operands.first().copied(),
            (next..next + op.result_count()).collect(),
        );
        let call = |name: String| Call {
            name,
            arguments: operands.clone(),
            results,
            negated: op.attribute("isNegated") == Some(Attribute::bool(ctx, true)),
        };
        let node = match (op.name(), first) {
            ("pdl.type", _) => Some(Node::Type(
                op.attribute("constantType")
                    .map(|ty| ty.to_type(ctx).map(PdlValue::Type))
                    .transpose()?,
            )),
            ("pdl.types", _) => {
                let types = |list: Attribute| {
                    list.to_array(ctx)?
                        .into_iter()
                        .map(|ty| ty.to_type(ctx))
                        .collect::<Result<Vec<Type>>>()
                };
                Some(Node::Type(
                    op.attribute("constantTypes")
                        .map(types)
                        .transpose()?
                        .map(PdlValue::Types),
                ))
            }
            ("pdl.attribute", ty) => Some(Node::Attribute {
                ty,
                value: op.attribute("value"),
            }),
            ("pdl.operand" | "pdl.operands", ty) => Some(Node::Operand { ty }),
            ("pdl.result", Some(parent)) => Some(Node::Result {
                op: parent,
                index: integer(op, "index")?.unwrap_or(0),
            }),
            ("pdl.results", Some(parent)) => Some(Node::Results {
                op: parent,
                group: integer(op, "index")?,
            }),
            ("pdl.range", _) => Some(Node::Range(operands.clone())),
            ("pdl.operation", _) => {
                if rewriting {
                    self.pattern.actions.push(Action::Create(next));
                } else {
                    self.pattern.ops.push(next);
                }
                Some(Node::Op(read_op(op, &operands)?))
            }
            (name, _) => {
                match (name, first, text(op, "name")?) {
                    ("pdl.apply_native_constraint", _, Some(name)) => {
                        self.pattern.constraints.push(call(name))
                    }
                    ("pdl.apply_native_rewrite", _, Some(name)) => {
                        self.pattern.actions.push(Action::Call(call(name)))
                    }
                    ("pdl.erase", Some(erased), _) => {
                        self.pattern.actions.push(Action::Erase(erased))
                    }
                    ("pdl.replace", Some(replaced), _) => self
                        .pattern
                        .actions
                        .push(Action::Replace(replaced, operands[1..].to_vec())),
                    ("pdl.rewrite", _, name) => {
                        let root = first.filter(|_| segments(op).is_ok_and(|sizes| sizes[0] == 1));
                        // With no root named, the last op to match is one whose results no other uses.
                        self.pattern.root = root
                            .or(self.pattern.ops.last().copied())
                            .unwrap_or(usize::MAX);
                        self.pattern.op(self.pattern.root)?;
                        self.pattern
                            .actions
                            .extend(name.map(call).map(Action::Call));
                    }
                    _ => {
                        return Err(Error::invalid(format!(
                            "'{}' cannot be in a PDL pattern",
                            op.name()
                        )));
                    }
                }
                None
            }
        };
        let nodes = node
            .into_iter()
            .chain(std::iter::repeat_with(|| Node::Native));
        for (result, node) in op.results().zip(nodes) {
            self.slots.insert(result, self.pattern.nodes.len());
            self.pattern.nodes.push(node);
            self.pattern.types.push(result.ty().to_text(ctx)?);
        }
        Ok(())
    }
}

fn segments(op: Op<'_>) -> Result<Vec<i64>> {
    op.attribute("operandSegmentSizes")
        .map_or(Ok(vec![0; 3]), |sizes| sizes.to_i64s(op.context()))
}

fn read_op(op: Op<'_>, operands: &[Slot]) -> Result<OpNode> {
    let (ctx, sizes) = (op.context(), segments(op)?);
    let (values, rest) = operands.split_at(sizes[0] as usize);
    let (attributes, types) = rest.split_at(sizes[1] as usize);
    let names = op
        .attribute("attributeValueNames")
        .map_or(Ok(Vec::new()), |names| names.to_array(ctx))?;
    let attributes = names
        .into_iter()
        .zip(attributes)
        .map(|(name, &slot)| Ok((name.to_str(ctx)?.to_owned(), slot)));
    Ok(OpNode {
        name: text(op, "opName")?,
        operands: values.to_vec(),
        attributes: attributes.collect::<Result<_>>()?,
        types: types.to_vec(),
    })
}
