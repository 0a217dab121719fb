//! Random programs that verify, each with arguments. A seed always gives the same one.
//!
//! A program grows by steps, each of which applies some ops to a recent value. The generator
//! knows every size, so programs stay in bounds, except those whose arguments it then spoils.

mod contractions;
mod control;
mod data;
mod indices;
mod linalg;
mod loops;
mod memory;
mod named;
mod operands;
mod scalars;
mod shapes;
mod types;
mod vector_memory;
mod vectors;

use std::cell::{Cell, RefCell};

use itertools::Itertools;

use crate::case::{Case, ENTRY};
use operands::Parameter;
use types::{Element, Kind, Ty, Var, list, typed, types};

/// Adds ops to a program, or gives up if the value that it drew does not suit it.
type Step = fn(&Generator) -> Option<()>;

const FAMILIES: [&[Step]; 8] = [
    scalars::STEPS,
    shapes::STEPS,
    linalg::STEPS,
    contractions::STEPS,
    memory::STEPS,
    vectors::STEPS,
    control::STEPS,
    loops::STEPS,
];
const MOST_ELEMENTS: usize = 1500;
/// For a few programs, enough to be cut into blocks and shared among threads.
const MOST_ELEMENTS_IF_LARGE: usize = 30_000;
const MOST_RESULTS: usize = 6;

/// Its methods take `&self`, so that the text of one op can ask for its operands in place.
struct Generator {
    rng: RefCell<fastrand::Rng>,
    // Each program draws on a few steps and types only, so that they meet often.
    steps: Vec<Step>,
    elements: Vec<Element>,
    array_kinds: &'static [Kind],
    dynamic_share: f64,
    most_elements: usize,
    /// Whether the program is meant to fail.
    is_spoiled: bool,
    /// Globals and other functions.
    symbols: RefCell<Vec<String>>,
    lines: RefCell<Vec<String>>,
    parameters: RefCell<Vec<Parameter>>,
    /// Every value so far, by id.
    vars: RefCell<Vec<Var>>,
    /// The values that later steps may use.
    scope: RefCell<Vec<Var>>,
    depth: Cell<usize>,
}

pub fn case(seed: u64) -> Case {
    let mut rng = fastrand::Rng::with_seed(seed);
    let families = (0..rng.usize(1..=4)).map(|_| FAMILIES[rng.usize(..FAMILIES.len())]);
    let steps = families.collect_vec().concat();
    let elements = (0..rng.usize(1..=3)).map(|_| rng.choice(data::ELEMENTS).unwrap());
    let is_large = seed % 50 == 49;
    let generator = Generator {
        most_elements: if is_large {
            MOST_ELEMENTS_IF_LARGE
        } else {
            MOST_ELEMENTS
        },
        elements: elements.collect(),
        steps: (0..rng.usize(2..12))
            .map(|_| *rng.choice(&steps).unwrap())
            .collect(),
        array_kinds: match rng.u8(..4) {
            0 => &[Kind::MemRef],
            1 => &[Kind::Tensor, Kind::MemRef],
            _ => &[Kind::Tensor],
        },
        dynamic_share: rng.choice([0.0, 0.3, 0.6, 1.0]).unwrap(),
        is_spoiled: rng.f64() < 0.15,
        rng: RefCell::new(rng),
        symbols: RefCell::default(),
        lines: RefCell::default(),
        parameters: RefCell::default(),
        vars: RefCell::default(),
        scope: RefCell::default(),
        depth: Cell::new(0),
    };
    let most_steps = if generator.is_spoiled || is_large {
        3
    } else {
        9
    };
    generator.take_steps(generator.between(1, most_steps));
    generator.finish()
}

/// The ids of the values that a text names, with repeats.
fn mentioned(text: &str) -> impl Iterator<Item = usize> {
    let id = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    text.split("%v").skip(1).filter_map(id)
}

impl Generator {
    fn chance(&self, share: f64) -> bool {
        self.rng.borrow_mut().f64() < share
    }

    /// Both ends are included.
    fn between(&self, least: usize, most: usize) -> usize {
        self.rng.borrow_mut().usize(least..=most)
    }

    fn below(&self, end: usize) -> Option<usize> {
        (end > 0).then(|| self.between(0, end - 1))
    }

    fn one_of<T: Clone>(&self, items: &[T]) -> T {
        items[self.between(0, items.len() - 1)].clone()
    }

    fn word(&self, words: &'static str) -> &'static str {
        self.one_of(&words.split_whitespace().collect_vec())
    }

    fn maybe(&self, share: f64, text: &str) -> String {
        if self.chance(share) {
            text.into()
        } else {
            String::new()
        }
    }

    fn permutation(&self, count: usize) -> Vec<usize> {
        let mut order = (0..count).collect_vec();
        self.rng.borrow_mut().shuffle(&mut order);
        order
    }

    /// Some of the numbers below `count`, in order.
    fn subset(&self, count: usize, share: f64) -> Vec<usize> {
        (0..count).filter(|_| self.chance(share)).collect()
    }

    fn take_steps(&self, count: usize) {
        let attempts = (0..8 * count).filter_map(|_| self.one_of(&self.steps)(self));
        attempts.take(count).for_each(drop);
    }

    fn line(&self, text: impl AsRef<str>) {
        let indent = "  ".repeat(self.depth.get() + 1);
        self.lines.borrow_mut().push(indent + text.as_ref());
    }

    /// A new name, which is not yet in scope.
    fn fresh(&self, ty: &Ty) -> Var {
        let id = self.vars.borrow().len();
        let var = Var {
            id,
            ty: ty.clone(),
            buffer: id,
        };
        self.vars.borrow_mut().push(var.clone());
        var
    }

    fn offer(&self, var: Var) -> Var {
        self.scope.borrow_mut().push(var.clone());
        var
    }

    /// Writes an op whose result only the caller uses.
    fn temporary(&self, ty: &Ty, text: String) -> Var {
        let var = self.fresh(ty);
        self.line(format!("{var} = {text}"));
        var
    }

    /// Writes an op whose result later steps may use.
    fn define(&self, ty: &Ty, text: String) -> Var {
        self.offer(self.temporary(ty, text))
    }

    fn define_all(&self, types: &[Ty], text: String) -> Vec<Var> {
        let vars = types
            .iter()
            .map(|ty| self.offer(self.fresh(ty)))
            .collect_vec();
        self.line(if vars.is_empty() {
            text
        } else {
            format!("{} = {text}", list(&vars))
        });
        vars
    }

    /// The text, in braces, of what `body` writes with `arguments` in scope.
    fn region(&self, arguments: &[Var], body: impl FnOnce()) -> String {
        let (outer_lines, outer_scope) = (self.lines.take(), self.scope.borrow().len());
        self.scope.borrow_mut().extend_from_slice(arguments);
        self.depth.update(|depth| depth + 1);
        body();
        self.depth.update(|depth| depth - 1);
        self.scope.borrow_mut().truncate(outer_scope);
        let indent = "  ".repeat(self.depth.get() + 1);
        format!(
            "{{\n{}\n{indent}}}",
            self.lines.replace(outer_lines).join("\n")
        )
    }

    /// As `region`, with a label that declares the arguments.
    fn block(&self, arguments: &[Var], body: impl FnOnce()) -> String {
        self.region(arguments, || {
            self.line(format!(
                "^entry({}):",
                list(arguments.iter().map(Var::typed))
            ));
            body();
        })
    }

    /// The values in scope from position `start` on that nothing uses, and the buffers, latest first.
    fn loose_ends(&self, start: usize) -> Vec<Var> {
        let uses = mentioned(&self.lines.borrow().join("\n")).counts();
        let is_loose = |var: &&Var| match uses.get(&var.id) {
            _ if self.parameters.borrow().iter().any(|p| p.var.id == var.id) => false,
            Some(2..) => (var.ty.kind == Kind::MemRef && var.buffer == var.id) || self.chance(0.05),
            _ => true,
        };
        self.scope.borrow()[start..]
            .iter()
            .rev()
            .filter(is_loose)
            .cloned()
            .collect()
    }

    fn finish(self) -> Case {
        let results = self.loose_ends(0).into_iter().take(MOST_RESULTS);
        let results = results.map(|var| self.returnable(var)).collect_vec();
        self.line(format!("return {}", typed(&results)));
        if self.is_spoiled {
            self.spoil_parameter();
        }
        let parameters = self.parameters.take();
        let source = format!(
            "{}func.func @{ENTRY}({}) -> ({}) {{\n{}\n}}",
            self.symbols.take().concat(),
            list(parameters.iter().map(Parameter::declaration)),
            types(&results),
            self.lines.take().join("\n"),
        );
        let arguments = parameters
            .iter()
            .map(|parameter| self.argument_for(parameter));
        Case {
            source,
            arguments: arguments.collect(),
        }
    }

    /// The same numbers, in a type that the host can take.
    fn returnable(&self, var: Var) -> Var {
        match var.ty.kind {
            Kind::Vector => self.vector_to_tensor(var),
            // It may be on the stack.
            Kind::MemRef => self.copy_on_heap(&var),
            _ => var,
        }
    }
}

#[test]
fn programs_verify_and_depend_only_on_their_seed() {
    let mut ctx = mlir_core::Context::new();
    let mut invalid = Vec::new();
    for seed in 0..1000 {
        let case = case(seed);
        assert_eq!(case, self::case(seed));
        assert_eq!(case, Case::parse(&case.to_string()));
        match ctx.parse_module(&case.source) {
            Ok(module) => ctx.erase(module).unwrap(),
            Err(error) => invalid.push(format!("seed {seed}: {error}")),
        }
    }
    assert!(invalid.is_empty(), "{}", invalid.join("\n"));
}
