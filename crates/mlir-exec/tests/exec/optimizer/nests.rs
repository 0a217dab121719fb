//! Random nests of sequential loops, with real dependences and with arrays that may be one another.
//!
//! The interpreter judges small sizes. The stock lowering judges those at which chunks and tiles begin.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use mlir_exec::{Compiler, Kernel};
use mlir_interpreter::{Array, FaultKind, Number, Reductions, Value};
use ndarray::ArrayD;

use super::{VECTOR_BITS, compile, explain, stock};

const GRID: &str = "memref<?x?xi64>";
const LINE: &str = "memref<?xi64>";

/// An element, as a load or a store names it.
type Place = String;

struct Writer {
    rng: Rng,
    text: String,
    count: usize,
    counters: Vec<String>,
}

impl Writer {
    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn rarely(&mut self) -> bool {
        self.rng.u8(..7) == 0
    }

    fn define(&mut self, op: String) -> String {
        self.count += 1;
        writeln!(self.text, "%v{} = {op}", self.count).unwrap();
        format!("%v{}", self.count)
    }

    fn plus(&mut self, index: &str, offset: i64) -> String {
        let offset = self.define(format!("arith.constant {offset} : index"));
        self.define(format!("arith.addi {index}, {offset} : index"))
    }

    fn near(&mut self, index: &str) -> String {
        let offset = self.pick([-2, -1, -1, 0, 0, 0, 1, 1]);
        self.plus(index, offset)
    }

    fn counter(&mut self) -> String {
        let counter = self.pick(self.counters.clone());
        if self.rarely() {
            self.near(&counter)
        } else {
            counter
        }
    }

    /// An element of the array `name`, or now and then of another.
    fn at(&mut self, name: &str, i: &str, j: &str) -> Place {
        let other = self.pick(["a", "b", "c", "either", "flat"]);
        match if self.rng.u8(..12) == 0 { other } else { name } {
            "flat" => {
                let stride = self.pick(["%side", "%side", "%side", "%n"]);
                let row = self.define(format!("arith.muli {i}, {stride} : index"));
                let at = self.define(format!("arith.addi {row}, {j} : index"));
                format!("%flat[{at}] : {LINE}")
            }
            "line" => format!("%line[{j}] : {LINE}"),
            "row" => {
                let row = "memref<?xi64, strided<[1], offset: ?>>";
                let view = format!("memref.subview %c[{i}, 0] [1, %side] [1, 1] : {GRID} to {row}");
                format!("{}[{j}] : {row}", self.define(view))
            }
            name => format!("%{name}[{i}, {j}] : {GRID}"),
        }
    }

    fn anywhere(&mut self) -> Place {
        let (i, j) = (self.counter(), self.counter());
        match self.pick(["a", "b", "c", "flat", "line", "row", "variable"]) {
            "variable" => "%variable[] : memref<i64>".into(),
            name => self.at(name, &i, &j),
        }
    }

    fn load(&mut self, place: &Place) -> String {
        self.define(format!("memref.load {place}"))
    }

    fn read(&mut self, name: &str, i: &str, j: &str) -> String {
        let place = self.at(name, i, j);
        self.load(&place)
    }

    fn apply(&mut self, op: &str, a: &str, b: &str) -> String {
        self.define(format!("arith.{op} {a}, {b} : i64"))
    }

    fn store(&mut self, value: &str, place: &Place) {
        writeln!(self.text, "memref.store {value}, {place}").unwrap();
    }

    fn update(&mut self, op: &str, place: &Place, term: &str) {
        let old = self.load(place);
        let new = self.apply(op, &old, term);
        self.store(&new, place);
    }

    /// A loop that carries `first`, if there is one. Its bounds may follow the loop around it.
    fn each(
        &mut self,
        first: Option<&str>,
        may_slant: bool,
        body: &mut dyn FnMut(&mut Self, &str, &str) -> String,
    ) -> String {
        let (mut start, mut end) = ("%c2".to_owned(), self.pick(["%n", "%n", "%m"]).to_owned());
        if let Some(outer) = self.counters.last().cloned().filter(|_| may_slant) {
            let offset = self.rng.i64(0..2);
            match self.rng.u8(..4) {
                0 => start = self.plus(&outer, offset),
                1 => end = self.plus(&outer, offset),
                _ => {}
            }
        }
        let step = if self.rng.u8(..25) == 0 { "%c2" } else { "%c1" };
        let [counter, sum] = ["i", "s"].map(|name| format!("%{name}{}", self.counters.len()));
        let head = format!("scf.for {counter} = {start} to {end} step {step}");
        let result = match first {
            Some(first) => self.define(format!("{head} iter_args({sum} = {first}) -> i64 {{")),
            None => (self.text += &format!("{head} {{\n"), String::new()).1,
        };
        self.counters.push(counter.clone());
        let next = body(self, &counter, &sum);
        self.counters.pop();
        self.text += &first.map_or("}\n".into(), |_| format!("scf.yield {next} : i64 }}\n"));
        result
    }

    fn repeat(&mut self, may_slant: bool, body: &mut dyn FnMut(&mut Self, &str)) {
        self.each(None, may_slant, &mut |this, counter, _| {
            (body(this, counter), String::new()).1
        });
    }

    fn statement(&mut self) {
        let (depth, source, target) = (self.counters.len(), self.anywhere(), self.anywhere());
        match self.rng.u8(..if depth < 3 { 8 } else { 4 }) {
            0 | 1 => {
                let (term, op) = (
                    self.load(&source),
                    self.pick(["addi", "addi", "subi", "maxsi"]),
                );
                self.update(op, &target, &term);
            }
            2 => {
                let value = self.load(&source);
                let value = self.apply("xori", &value, "%seven");
                self.store(&value, &target);
            }
            3 => {
                let value = self.load(&source);
                let test = self.apply("cmpi sgt,", &value, "%seven");
                writeln!(self.text, "scf.if {test} {{").unwrap();
                self.update("addi", &target, &value);
                self.text += "}\n";
            }
            4 => {
                let first = self.load(&source);
                let total = self.each(Some(&first), true, &mut |this, _, sum| {
                    let (place, op) = (this.anywhere(), this.pick(["addi", "addi", "xori"]));
                    let term = this.load(&place);
                    this.apply(op, sum, &term)
                });
                self.store(&total, &target);
            }
            _ => self.anything(),
        }
    }

    fn anything(&mut self) {
        self.repeat(true, &mut |this, _| {
            (0..this.rng.u8(1..3)).for_each(|_| this.statement())
        });
    }

    /// A statement that may spoil the structure around it.
    fn stray(&mut self) {
        if self.rarely() {
            let depth = self.counters.len();
            self.counters.extend_from_within(depth - 1..);
            self.counters
                .resize(3.max(depth + 1), self.counters[0].clone());
            self.statement();
            self.counters.truncate(depth);
        }
    }

    fn product(&mut self) {
        let (output, is_transposed) = (
            self.pick(["c", "c", "flat", "row", "line"]),
            self.rng.bool(),
        );
        let (is_double, right) = (self.rng.u8(..4) == 0, self.pick(["a", "b", "b"]));
        let term = |this: &mut Self, i: &str, j: &str, k: &str| {
            let (row, column) = if is_transposed { (j, k) } else { (k, j) };
            let (x, y) = (this.read("a", i, k), this.read(right, row, column));
            let product = this.apply("muli", &x, &y);
            if !is_double {
                return product;
            }
            let (x, y) = (this.read("b", i, k), this.read("a", j, k));
            let second = this.apply("muli", &x, &y);
            this.apply("addi", &product, &second)
        };
        self.repeat(false, &mut |this, i| {
            if this.rng.u8(..3) == 0 {
                this.repeat(false, &mut |this, j| {
                    let place = this.at(output, i, j);
                    this.update("muli", &place, "%seven");
                });
                return this.repeat(false, &mut |this, k| {
                    let inner = this.counters.pop().unwrap();
                    this.counters.extend([inner, i.into()]);
                    this.repeat(true, &mut |this, j| {
                        let (term, place) = (term(this, i, j, k), this.at(output, i, j));
                        this.update("addi", &place, &term);
                    });
                    this.counters.pop();
                });
            }
            if this.rng.u8(..5) == 0 {
                let least = this.each(Some("%seven"), true, &mut |this, j, least| {
                    let total = this.each(Some("%seven"), false, &mut |this, k, sum| {
                        let term = term(this, i, j, k);
                        this.apply("addi", sum, &term)
                    });
                    this.apply("minsi", least, &total)
                });
                let place = this.at(output, i, i);
                return this.store(&least, &place);
            }
            this.repeat(true, &mut |this, j| {
                let (place, slants) = (this.at(output, i, j), this.rng.u8(..3) == 0);
                this.stray();
                // A slanted sum follows the last counter.
                this.counters.reverse();
                if this.rng.bool() {
                    if this.rng.bool() {
                        this.store("%seven", &place);
                    }
                    this.repeat(slants, &mut |this, k| {
                        let term = term(this, i, j, k);
                        this.update("subi", &place, &term);
                    });
                    return this.counters.reverse();
                }
                let first = if this.rarely() {
                    this.load(&place)
                } else {
                    "%seven".into()
                };
                let total = this.each(Some(&first), slants, &mut |this, k, sum| {
                    let term = term(this, i, j, k);
                    this.apply("addi", sum, &term)
                });
                this.counters.reverse();
                this.store(&total, &place);
                if this.rng.bool() {
                    let mirror = this.at(output, j, i);
                    this.update("addi", &mirror, &total);
                }
            });
            this.stray();
        });
    }

    /// Sets an element of `to` from its neighbours in `from`.
    fn neighbours(&mut self, [from, to]: [&str; 2], i: &str, j: &str) {
        let mut sum = "%seven".to_owned();
        for _ in 0..self.rng.u8(1..5) {
            let (row, column) = (self.near(i), self.near(j));
            let (value, twice) = (
                self.read(from, &row, &column),
                self.apply("addi", &sum, &sum),
            );
            sum = self.apply("xori", &twice, &value);
        }
        let place = self.at(to, i, j);
        self.store(&sum, &place);
    }

    fn sweeps(&mut self) {
        let names = self.pick([["a", "b", "c"], ["a", "flat", "row"]]);
        let count = self.rng.usize(2..4);
        self.text += "scf.for %time = %c0 to %rounds step %c1 {\n";
        for sweep in 0..count {
            let arrays = [names[sweep], names[(sweep + 1) % count]];
            self.repeat(false, &mut |this, i| {
                this.repeat(false, &mut |this, j| this.neighbours(arrays, i, j))
            });
        }
        self.text += "}\n";
    }

    fn in_place(&mut self) {
        let name = self.pick(["a", "a", "flat"]);
        self.repeat(false, &mut |this, i| {
            this.stray();
            this.repeat(false, &mut |this, j| this.neighbours([name; 2], i, j))
        });
    }

    fn shortest_paths(&mut self) {
        let (name, is_outside) = (self.pick(["a", "a", "flat"]), self.rng.bool());
        let (slants, op) = (self.rng.bool(), self.pick(["minsi", "subi"]));
        self.repeat(false, &mut |this, k| {
            let corner = this.read(name, k, k);
            this.repeat(slants, &mut |this, i| {
                let early = is_outside.then(|| this.read(name, i, k));
                let place = this.at("line", k, i);
                this.update("addi", &place, &corner);
                this.stray();
                this.repeat(slants, &mut |this, j| {
                    let there = early.clone().unwrap_or_else(|| this.read(name, i, k));
                    let (onward, place) = (this.read(name, k, j), this.at(name, i, j));
                    let detour = this.apply("addi", &there, &onward);
                    this.update(op, &place, &detour);
                });
            });
        });
    }

    /// A histogram or a running sum, over all of the flat array.
    fn long_loop(&mut self) {
        let head = "scf.for %at = %c0 to %all step %c1 iter_args(%sum = %seven) -> i64 {";
        let drops_sum = self.rng.bool();
        let (total, place) = (self.define(head.into()), format!("%flat[%at] : {LINE}"));
        let (value, op) = (
            self.load(&place),
            self.pick(["addi", "maxsi", "xori", "subi"]),
        );
        let next = self.apply(op, "%sum", &value);
        let index = self.define(format!("arith.index_cast {value} : i64 to index"));
        let index = self.define(format!("arith.muli {index}, %c2 : index"));
        let index = self.define(format!("arith.maxsi {index}, %c0 : index"));
        let last = self.plus("%bins", -1);
        let bin = self.define(format!("arith.minsi {index}, {last} : index"));
        match self.rng.u8(..5) {
            0 => self.store(&next, &place),
            1 | 2 => self.store(&next, &format!("%long[%at] : {LINE}")),
            _ => self.update(op, &format!("%line[{bin}] : {LINE}"), &value),
        }
        writeln!(self.text, "scf.yield {next} : i64 }}").unwrap();
        if !drops_sum {
            self.store(&total, &"%variable[] : memref<i64>".into());
        }
    }
}

/// The source, and a size at which it runs for long enough.
fn program(seed: u64) -> (String, usize) {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        text: String::new(),
        count: 0,
        counters: Vec::new(),
    };
    type Kind = fn(&mut Writer);
    let kinds: [(Kind, usize); 9] = [
        (Writer::anything, 70),
        (Writer::anything, 70),
        (Writer::product, 110),
        (Writer::product, 110),
        (Writer::product, 110),
        (Writer::sweeps, 190),
        (Writer::in_place, 530),
        (Writer::shortest_paths, 90),
        (Writer::long_loop, 270),
    ];
    let (write, size) = kinds[seed as usize % kinds.len()];
    write(&mut writer);
    let source = format!(
        "func.func @kernel(%a: {GRID}, %b: {GRID}, %c: {GRID}, %flat: {LINE}, %long: {LINE}, %line: {LINE}, %sizes: {LINE}) {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %c2 = arith.constant 2 : index
           %seven = arith.constant 7 : i64
           %words:3 = func.call @sizes(%sizes) : ({LINE}) -> (index, index, index)
           %n = arith.maxsi %words#0, %c0 : index
           %m = arith.maxsi %words#1, %c0 : index
           %rounds = arith.maxsi %words#2, %c0 : index
           %side = memref.dim %a, %c0 : {GRID}
           %all = memref.dim %flat, %c0 : {LINE}
           %bins = memref.dim %line, %c0 : {LINE}
           %odd = arith.index_cast %rounds : index to i1
           %either = arith.select %odd, %a, %c : {GRID}
           %variable = memref.alloca() : memref<i64>
           memref.store %seven, %variable[] : memref<i64>
           {}
           %left = memref.load %variable[] : memref<i64>
           memref.store %left, %sizes[%c0] : {LINE}
           return
         }}
         func.func private @sizes(%sizes: {LINE}) -> (index, index, index) {{
           %x = affine.load %sizes[0] : {LINE}
           %y = affine.load %sizes[1] : {LINE}
           %z = affine.load %sizes[2] : {LINE}
           %n = arith.index_cast %x : i64 to index
           %m = arith.index_cast %y : i64 to index
           %rounds = arith.index_cast %z : i64 to index
           return %n, %m, %rounds : index, index, index
         }}",
        writer.text
    );
    (source, size)
}

type Arrays = Vec<ArrayD<i64>>;

fn arguments(rng: &mut Rng, n: usize, spare: usize) -> Arrays {
    let side = n + spare;
    let shapes = [
        &[side; 2][..],
        &[side; 2],
        &[side; 2],
        &[side * side],
        &[side * side],
        &[side],
    ];
    let mut arrays =
        Vec::from(shapes.map(|shape| ArrayD::from_shape_simple_fn(shape, || rng.i64(-9..20))));
    let sizes = [n, n.saturating_sub(rng.usize(0..9)), rng.usize(0..12)];
    arrays.push(ndarray::arr1(&sizes.map(|size| size as i64)).into_dyn());
    arrays
}

/// The arrays after the call, unless it leaves their bounds.
fn call(kernel: &Kernel, mut arrays: Arrays) -> Option<Arrays> {
    let outcome = kernel.call(Vec::from_iter(
        arrays.iter_mut().map(mlir_exec::Argument::from),
    ));
    let is_outside = |error: &mlir_exec::Error| error.message().contains("out of bounds");
    (!outcome.as_ref().is_err_and(is_outside)).then(|| (outcome.unwrap(), arrays).1)
}

fn interpret(source: &str, mut arrays: Arrays) -> Option<Arrays> {
    let mut ctx = mlir_core::Context::new();
    let module = ctx.parse_module(source).unwrap();
    let function = ctx.op(module).unwrap().lookup_symbol("kernel").unwrap();
    let value = |array: &ArrayD<i64>| {
        Array::new(array.shape(), array.iter().map(|&x| Number::Integer(x))).into()
    };
    let values: Vec<Value> = arrays.iter().map(value).collect();
    if let Err(fault) = mlir_interpreter::run(function, &values, Reductions::InOrder) {
        assert_eq!(fault.kind, FaultKind::OutOfBounds, "{fault}");
        return None;
    }
    for (array, value) in arrays.iter_mut().zip(values) {
        for (element, number) in array.iter_mut().zip(value.numbers()) {
            let Number::Integer(number) = number else {
                panic!("{number} is not defined")
            };
            *element = number;
        }
    }
    Some(arrays)
}

#[test]
fn random_nests_keep_their_dependences() {
    const REWRITES: [&str; 11] = [
        "distributed",
        "product is computed first",
        "contraction",
        "copy of their own",
        "split around",
        "saved pivot rows",
        "its triangle is rectangles",
        "each band",
        "each diagonal",
        "two parallel passes",
        "if its operands overlap",
    ];
    let seeds = std::env::var("MLIR_EXEC_SEEDS").unwrap_or("0..72".into());
    let (start, end) = seeds.split_once("..").expect("the seeds are a range");
    let (seeds, mut seen) = (
        start.parse::<u64>().unwrap()..end.parse().unwrap(),
        BTreeSet::new(),
    );
    for seed in seeds.clone() {
        let ((source, size), rng) = (program(seed), &mut Rng::with_seed(seed));
        let compiler = Compiler::new().max_vector_bits(rng.choice(VECTOR_BITS).unwrap());
        let (optimized, plain) = (compile(compiler, &source), stock(&source));
        let report = explain(&optimized);
        seen.extend(REWRITES.into_iter().filter(|words| report.contains(words)));
        // With no rows to spare, some accesses are out of bounds.
        for (n, spare) in [(0, 0), (3, 3), (12, 3), (7, 0), (size / 2, 3), (size, 3)] {
            let arrays = arguments(rng, n, spare);
            let expected = match n < 20 {
                true => interpret(&source, arrays.clone()),
                false => call(&plain, arrays.clone()),
            };
            let is_same = call(&optimized, arrays) == expected;
            assert!(is_same, "seed {seed}, size {n}:\n{report}{source}");
        }
    }
    assert!(
        seeds.count() < 72 || seen.len() == REWRITES.len(),
        "only {seen:?}"
    );
}
