//! Applies random edits, passes and drops to a context and to a plain model, and compares every handle.
//!
//! `MLIR_MODEL_STEPS` sets the number of steps in each case.

use crate::*;
use mlir_core::{Attribute, BlockId, GreedyOptions, PassManager, Patterns, StaleCause, Type};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::{BTreeMap, BTreeSet};

type Tag = i64;

#[derive(Clone, Copy, Debug)]
enum Action {
    Module,
    Constant,
    Leaf,
    Holder,
    SetOperand,
    Move,
    Detach,
    Clone,
    Erase,
    Pass,
    Rewrite,
    Pin,
    Unpin,
    Check,
}

/// An op's result, or the argument of its block.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Operand {
    of: Tag,
    argument: bool,
}

#[derive(Clone)]
struct Node {
    id: OpId,
    name: &'static str,
    block: Option<BlockId>,
    argument: Option<ValueId>,
    parent: Option<Tag>,
    children: Vec<Tag>,
    operands: Vec<Operand>,
    pins: usize,
}

struct Model {
    ctx: Box<Context>,
    nodes: BTreeMap<Tag, Node>,
    stale: Vec<(Node, StaleCause)>,
    /// Roots that have lost their last pin.
    orphans: BTreeSet<Tag>,
    tags: Tag,
}

impl Model {
    fn pick(&self, choice: usize, wanted: impl Fn(&Node) -> bool) -> Option<Tag> {
        let tags: Vec<_> = self
            .nodes
            .iter()
            .filter(|(_, node)| wanted(node))
            .map(|(&tag, _)| tag)
            .collect();
        tags.get(choice % tags.len().max(1)).copied()
    }

    fn subtree(&self, tag: Tag) -> Vec<Tag> {
        [tag]
            .into_iter()
            .chain(
                self.nodes[&tag]
                    .children
                    .iter()
                    .flat_map(|&child| self.subtree(child)),
            )
            .collect()
    }

    fn root(&self, tag: Tag) -> Tag {
        self.nodes[&tag]
            .parent
            .map_or(tag, |parent| self.root(parent))
    }

    fn uses(&self) -> impl Iterator<Item = (Tag, Tag)> {
        self.nodes
            .iter()
            .flat_map(|(&user, node)| node.operands.iter().map(move |operand| (user, operand.of)))
    }

    fn pinned_roots(&self) -> BTreeSet<Tag> {
        self.nodes
            .iter()
            .filter(|(_, node)| node.pins > 0)
            .map(|(&tag, _)| self.root(tag))
            .collect()
    }

    fn operand(&self, choice: usize) -> Option<Operand> {
        let of = self.pick(choice / 2, |node| node.name != "builtin.module")?;
        Some(Operand {
            of,
            argument: choice % 2 == 1 && self.nodes[&of].argument.is_some(),
        })
    }

    fn value(&self, operand: Operand) -> ValueId {
        let node = &self.nodes[&operand.of];
        node.argument
            .filter(|_| operand.argument)
            .unwrap_or_else(|| self.ctx.result(node.id, 0).unwrap())
    }

    fn place(&self, parent: Option<Tag>) -> InsertionPoint {
        parent.map_or(InsertionPoint::Detached, |parent| {
            InsertionPoint::End(self.nodes[&parent].block.unwrap())
        })
    }

    fn reparent(&mut self, tag: Tag, parent: Option<Tag>) {
        if let Some(old) = std::mem::replace(&mut self.nodes.get_mut(&tag).unwrap().parent, parent)
        {
            self.nodes
                .get_mut(&old)
                .unwrap()
                .children
                .retain(|&child| child != tag);
        }
        parent
            .into_iter()
            .for_each(|parent| self.nodes.get_mut(&parent).unwrap().children.push(tag));
    }

    fn handles(&self, id: OpId) -> (Option<BlockId>, Option<ValueId>) {
        let block = self.ctx.body(id).ok();
        (
            block,
            block.and_then(|block| self.ctx.arguments(block).unwrap().pop()),
        )
    }

    fn add(
        &mut self,
        id: OpId,
        name: &'static str,
        parent: Option<Tag>,
        operands: Vec<Operand>,
    ) -> Tag {
        self.tags += 1;
        let tag = Attribute::integer(&self.ctx, Type::i64(&self.ctx), self.tags.into()).unwrap();
        self.ctx.set_attribute(id, "t.tag", tag).unwrap();
        let (block, argument) = self.handles(id);
        self.nodes.insert(
            self.tags,
            Node {
                id,
                name,
                block,
                argument,
                parent: None,
                children: Vec::new(),
                operands,
                pins: 0,
            },
        );
        self.reparent(self.tags, parent);
        self.tags
    }

    fn create(&mut self, name: &'static str, parent: Option<Tag>, operands: Vec<Operand>) {
        let (values, at): (Vec<_>, _) = (
            operands
                .iter()
                .map(|&operand| self.value(operand))
                .collect(),
            self.place(parent),
        );
        let (types, module) = ([Type::i64(&self.ctx)], name == "builtin.module");
        let (types, value) = (
            &types[..usize::from(!module)],
            [(
                "value",
                Attribute::integer(&self.ctx, types[0], self.tags.into()).unwrap(),
            )],
        );
        let regions = usize::from(module || name == "t.holder");
        let spec = OpSpec::new(name)
            .operands(&values)
            .results(types)
            .regions(regions)
            .attributes(&value[..types.len()]);
        let id = create(&mut self.ctx, spec, at).unwrap();
        if regions > 0 {
            self.ctx
                .append_block(self.ctx.region_of(id, 0).unwrap(), types)
                .unwrap();
        }
        self.add(id, name, parent, operands);
    }

    fn remove(&mut self, tag: Tag) {
        self.reparent(tag, None);
        for inner in self.subtree(tag) {
            self.stale.push((
                self.nodes.remove(&inner).unwrap(),
                if inner == tag {
                    StaleCause::Erased
                } else {
                    StaleCause::ParentErased
                },
            ));
        }
    }

    fn erase(&mut self, tag: Tag) {
        let doomed = self.subtree(tag);
        let used = self
            .uses()
            .any(|(user, of)| doomed.contains(&of) && !doomed.contains(&user));
        match self.ctx.erase(self.nodes[&tag].id) {
            Ok(()) => self.remove(tag),
            refusal => assert_refused(refusal, ErrorKind::InUse, "still used"),
        }
        assert_eq!(used, self.nodes.contains_key(&tag));
    }

    fn clone_tree(&mut self, tag: Tag) {
        let (originals, copy) = (
            self.subtree(tag),
            self.ctx
                .clone_op(self.nodes[&tag].id, InsertionPoint::Detached)
                .unwrap(),
        );
        let ids: Vec<_> = [copy]
            .into_iter()
            .chain(self.ctx.op(copy).unwrap().descendants().map(|op| op.id()))
            .collect();
        let renamed: BTreeMap<_, _> = originals.iter().copied().zip(self.tags + 1..).collect();
        for (original, id) in originals.into_iter().zip(ids) {
            let node = self.nodes[&original].clone();
            let operands = node.operands.iter().map(|&operand| Operand {
                of: *renamed.get(&operand.of).unwrap_or(&operand.of),
                ..operand
            });
            self.add(
                id,
                node.name,
                node.parent.and_then(|parent| renamed.get(&parent).copied()),
                operands.collect(),
            );
        }
    }

    /// Native code erases the unused constants. A pattern erases the unused leaves too, and so on in turn.
    fn transform(&mut self, tag: Tag, rewrite: bool) {
        let (id, root) = (self.nodes[&tag].id, self.root(tag));
        let shared = self
            .uses()
            .any(|(user, of)| (self.root(user) == root) != (self.root(of) == root));
        let sound = !shared && self.ctx.op(self.nodes[&root].id).unwrap().verify().is_ok();
        let mut options = GreedyOptions::default();
        (options.cse_constants, options.fold, options.max_iterations) = (false, false, None);
        options.region_simplification = mlir_core::RegionSimplification::Disabled;
        let result = match rewrite {
            true => Patterns::new()
                .add("t.leaf", |ctx, op| Ok(ctx.erase(op).is_ok()))
                .apply_greedily(&mut self.ctx, id, &options)
                .map(drop),
            false => PassManager::parse("builtin.module(cse)")
                .unwrap()
                .run(&mut self.ctx, id),
        };
        assert_eq!(result.is_ok(), sound, "{result:?}");
        if !sound {
            return;
        }
        let inside = self.subtree(tag).split_off(1);
        self.stale.extend(
            inside
                .iter()
                .map(|inner| (self.nodes[inner].clone(), StaleCause::Pass)),
        );
        let ids: BTreeMap<_, _> = self
            .ctx
            .op(id)
            .unwrap()
            .descendants()
            .map(|op| (tag_of(op), op.id()))
            .collect();
        for &gone in inside.iter().filter(|inner| !ids.contains_key(inner)).rev() {
            assert!(self.nodes[&gone].name != "t.holder");
            self.reparent(gone, None);
            self.nodes.remove(&gone);
        }
        assert!(!self.ctx.is_valid(self.nodes[&tag].block.unwrap()));
        for (inner, id) in ids.into_iter().chain([(tag, id)]) {
            let ((block, argument), node) = (self.handles(id), self.nodes.get_mut(&inner).unwrap());
            (node.id, node.block, node.argument, node.pins) = (
                id,
                block,
                argument,
                if inner == tag { node.pins } else { 0 },
            );
        }
    }

    fn collect(&mut self) {
        self.ctx.collect_all();
        let pinned = self.pinned_roots();
        self.orphans.retain(|tag| {
            self.nodes
                .get(tag)
                .is_some_and(|node| node.parent.is_none())
                && !pinned.contains(tag)
        });
        let mut doomed = self.orphans.clone();
        while let Some((_, of)) = {
            self.uses().find(|&(user, of)| {
                doomed.contains(&self.root(of)) && !doomed.contains(&self.root(user))
            })
        } {
            doomed.remove(&self.root(of));
        }
        doomed.into_iter().for_each(|root| self.remove(root));
    }

    fn check(&self, tag: Tag) {
        let (node, ctx) = (&self.nodes[&tag], &self.ctx);
        let op = ctx.op(node.id).unwrap();
        assert_eq!((tag_of(op), op.name(), op.id()), (tag, node.name, node.id));
        assert_eq!(
            op.parent().map(|parent| parent.id()),
            node.parent.map(|parent| self.nodes[&parent].id)
        );
        assert_eq!(op.children().map(tag_of).collect::<Vec<_>>(), node.children);
        assert!(
            op.operands()
                .map(|operand| operand.id())
                .eq(node.operands.iter().map(|&operand| self.value(operand)))
        );
        assert_eq!(self.handles(node.id), (node.block, node.argument));
    }

    fn check_stale(&self, (node, cause): &(Node, StaleCause)) {
        let ErrorKind::Stale(given) = self.ctx.op(node.id).unwrap_err().kind() else {
            panic!()
        };
        // What was already stale inside an op may be blamed on whatever happened to that op later.
        assert!(
            given == *cause
                || given == StaleCause::Forgotten
                || (given != StaleCause::Erased && *cause != StaleCause::Erased)
        );
        assert!(
            !node.block.is_some_and(|block| self.ctx.is_valid(block))
                && !node.argument.is_some_and(|value| self.ctx.is_valid(value))
        );
    }

    fn step(&mut self, action: Action, [first, second, third]: [usize; 3]) -> Option<()> {
        let parent = self
            .pick(second, |node| node.block.is_some())
            .filter(|_| second % 16 != 0);
        let any = self.pick(first, |_| true);
        match action {
            _ if self.nodes.len() > 60 => self.make_room(first),
            Action::Module => self.create(
                "builtin.module",
                parent.filter(|_| third % 4 == 0),
                Vec::new(),
            ),
            Action::Constant => self.create("arith.constant", parent, Vec::new()),
            Action::Leaf => self.create(
                "t.leaf",
                parent,
                self.operand(first)
                    .filter(|_| third % 2 == 0)
                    .into_iter()
                    .collect(),
            ),
            Action::Holder => self.create("t.holder", parent, Vec::new()),
            Action::SetOperand => {
                let (user, operand) = (
                    self.pick(first, |node| node.name.starts_with("t."))?,
                    self.operand(third)?,
                );
                self.ctx
                    .set_operands(self.nodes[&user].id, &[self.value(operand)])
                    .unwrap();
                self.nodes.get_mut(&user)?.operands = vec![operand];
            }
            Action::Move | Action::Detach => {
                let (tag, parent) = (any?, parent.filter(|_| matches!(action, Action::Move)));
                let result = self.ctx.move_op(self.nodes[&tag].id, self.place(parent));
                assert_eq!(
                    result.is_err(),
                    parent.is_some_and(|parent| self.subtree(tag).contains(&parent))
                );
                result.into_iter().for_each(|()| self.reparent(tag, parent));
            }
            Action::Clone => self.clone_tree(any?),
            Action::Erase => self.erase(any?),
            Action::Pass | Action::Rewrite => self.transform(
                self.pick(first, |node| node.name == "builtin.module")?,
                matches!(action, Action::Rewrite),
            ),
            Action::Pin => {
                self.ctx.pin(self.nodes[&any?].id).unwrap();
                self.nodes.get_mut(&any?)?.pins += 1;
            }
            Action::Unpin => {
                let tag = self.pick(first, |node| node.pins > 0)?;
                self.ctx.unpin(self.nodes[&tag].id);
                self.nodes.get_mut(&tag)?.pins -= 1;
            }
            Action::Check => {
                self.check(any?);
                self.check_stale(self.stale.get(third % self.stale.len().max(1))?);
            }
        }
        Some(())
    }

    /// Keeps long cases from growing: cuts every use of one tree, and erases it.
    fn make_room(&mut self, choice: usize) {
        let root = self.pick(choice, |node| node.parent.is_none()).unwrap();
        let users: Vec<_> = self
            .uses()
            .filter(|&(_, of)| self.root(of) == root)
            .map(|(user, _)| user)
            .collect();
        for user in users {
            self.ctx.set_operands(self.nodes[&user].id, &[]).unwrap();
            self.nodes.get_mut(&user).unwrap().operands.clear();
        }
        self.erase(root);
    }
}

fn tag_of(op: mlir_core::Op<'_>) -> Tag {
    op.attribute("t.tag").unwrap().to_i64(op.context()).unwrap()
}

fn steps() -> impl Strategy<Value = Vec<(Action, [usize; 3])>> {
    use Action::*;
    let actions = [
        Module, Constant, Constant, Leaf, Leaf, Holder, SetOperand, Move, Move, Detach, Clone,
        Erase, Erase, Pass, Rewrite, Pin, Unpin, Check,
    ];
    let length = std::env::var("MLIR_MODEL_STEPS").map_or(200, |steps| steps.parse().unwrap());
    prop::collection::vec(
        (
            prop::sample::select(actions.to_vec()),
            [0..1000_usize, 0..1000, 0..1000],
        ),
        length / 2..=length,
    )
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_handle_agrees_with_the_model(steps in steps()) {
        let mut model = Model { ctx: context(), nodes: BTreeMap::new(), stale: Vec::new(), orphans: BTreeSet::new(), tags: 0 };
        for (action, choices) in steps {
            let pinned = model.pinned_roots();
            model.step(action, choices);
            let still_pinned = model.pinned_roots();
            model.orphans.extend(pinned.difference(&still_pinned));
            model.collect();
        }
        model.nodes.keys().for_each(|&tag| model.check(tag));
        model.stale.iter().for_each(|stale| model.check_stale(stale));
        prop_assert_eq!(model.ctx.live_op_count(), model.nodes.len());
    }
}
