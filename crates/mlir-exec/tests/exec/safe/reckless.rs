//! Random programs that leave their arrays, race, recurse and read what they never wrote.
//!
//! `MLIR_EXEC_SEEDS=0..2000` runs more of them, and a range of one seed prints its program.

use std::fmt::Write;

use fastrand::Rng;
use mlir_exec::{Compiler, ErrorKind, Kernel};
use ndarray::{ArrayView1, ArrayViewMut1, ArrayViewMut2};

use crate::support::in_own_process;

/// What lies around each array, and in freed memory. No kernel may change it or come to know it.
const SECRET: i64 = 0x5EC2_E75E_C2E7_5EC2;
const EDGES: [i64; 8] = [-1, 63, 64, 600, 1 << 32, 1 << 61, i64::MAX, i64::MIN];
const ROW: &str = "memref<?xi64, strided<[?], offset: ?>>";

/// An array that touches one of two pages that cannot be accessed.
struct Guarded {
    pages: &'static mut [i64],
    elements: std::ops::Range<usize>,
}

impl Guarded {
    /// A multiple of every page size, in bytes.
    const PAGE: usize = 64 << 10;

    fn new(values: &[i64], is_at_end: bool) -> Self {
        let (flags, words) = (libc::MAP_PRIVATE | libc::MAP_ANON, Self::PAGE / 8);
        let pages = unsafe {
            let all = libc::mmap(std::ptr::null_mut(), 3 * Self::PAGE, 0, flags, -1, 0);
            let (inner, access) = (all.add(Self::PAGE), libc::PROT_READ | libc::PROT_WRITE);
            assert_eq!(libc::mprotect(inner, Self::PAGE, access), 0);
            std::slice::from_raw_parts_mut(inner.cast(), words)
        };
        let first = if is_at_end { words - values.len() } else { 0 };
        let elements = first..first + values.len();
        pages.fill(SECRET);
        pages[elements.clone()].copy_from_slice(values);
        Self { pages, elements }
    }

    fn elements(&mut self) -> &mut [i64] {
        &mut self.pages[self.elements.clone()]
    }

    fn into_values(mut self) -> Vec<i64> {
        let values = self.elements().to_vec();
        self.elements().fill(SECRET);
        assert!(self.pages.iter().all(|&word| word == SECRET));
        assert!(!values.contains(&SECRET));
        let all = self.pages.as_mut_ptr().wrapping_byte_sub(Self::PAGE);
        unsafe { libc::munmap(all.cast(), 3 * Self::PAGE) };
        values
    }
}

struct Writer {
    rng: Rng,
    text: String,
    count: usize,
    /// The values that are in scope.
    indices: Vec<String>,
    rows: Vec<String>,
}

impl Writer {
    fn define(&mut self, op: String) -> String {
        self.count += 1;
        writeln!(self.text, "%v{} = {op}", self.count).unwrap();
        format!("%v{}", self.count)
    }

    fn line(&mut self, op: String) {
        writeln!(self.text, "{op}").unwrap();
    }

    fn row(&mut self) -> String {
        self.rng.choice(&self.rows).unwrap().clone()
    }

    fn small(&mut self, limit: usize) -> String {
        let (any, limit) = (
            self.index(),
            self.define(format!("arith.constant {limit} : index")),
        );
        self.define(format!("arith.remui {any}, {limit} : index"))
    }

    fn as_index(&mut self, op: String) -> String {
        let word = self.define(op);
        self.define(format!("arith.index_cast {word} : i64 to index"))
    }

    fn index(&mut self) -> String {
        let [a, b] = [(); 2].map(|()| self.rng.choice(&self.indices).unwrap().clone());
        let (edge, row) = (self.rng.choice(EDGES).unwrap(), self.row());
        let binary = [
            "addi", "subi", "muli", "shli", "shrui", "minsi", "maxsi", "xori",
        ];
        let binary = self.rng.choice(binary).unwrap();
        let index = match self.rng.u8(..24) {
            0 => self.define(format!("arith.constant {edge} : index")),
            1 => self.define("ub.poison : index".into()),
            2 => self.as_index("arith.fptosi %real : f64 to i64".into()),
            3 => self.define(format!("arith.muli {a}, {b} overflow<nsw, nuw> : index")),
            4 | 5 => self.as_index(format!("memref.load {row}[{a}] : {ROW}")),
            6 => self.as_index(format!("memref.load %given[{a}] : memref<?xi64>")),
            7..12 => self.define(format!("arith.{binary} {a}, {b} : index")),
            12..18 => return self.indices[self.indices.len() - 1].clone(),
            _ => return a,
        };
        self.indices.push(index.clone());
        index
    }

    fn block(&mut self, head: String, counter: Option<String>, depth: usize) {
        let scope = (self.indices.len(), self.rows.len());
        self.line(format!("{head} {{"));
        self.indices.extend(counter);
        (0..self.rng.usize(1..4)).for_each(|_| self.statement(depth + 1));
        self.line("}".into());
        self.indices.truncate(scope.0);
        self.rows.truncate(scope.1);
    }

    fn statement(&mut self, depth: usize) {
        let (i, j, row, other) = (self.index(), self.index(), self.row(), self.row());
        let word = self.define(format!("arith.index_cast {j} : index to i64"));
        match self.rng.u8(..if depth < 3 { 18 } else { 11 }) {
            0 | 1 => self.line(format!("memref.store {word}, {row}[{i}] : {ROW}")),
            2 => self.line(format!(
                "memref.store {word}, %grid[{i}, {j}] : memref<?x?xi64>"
            )),
            3 | 4 => {
                let old = self.define(format!("memref.load {other}[{j}] : {ROW}"));
                let new = self.define(format!("arith.addi {old}, {word} : i64"));
                let (row, at) = self.rng.choice([(row, i), (other, j)]).unwrap();
                self.line(format!("memref.store {new}, {row}[{at}] : {ROW}"));
            }
            5 => {
                let (size, stride) = (self.small(9), self.index());
                let view =
                    format!("memref.subview {row}[{i}] [{size}] [{stride}] : {ROW} to {ROW}");
                let view = self.define(view);
                self.line(format!(
                    "linalg.fill ins({word} : i64) outs({view} : {ROW})"
                ));
                self.rows.push(view);
            }
            6 => {
                let (kind, size) = (
                    self.rng.choice(["alloc", "alloca"]).unwrap(),
                    self.small(900),
                );
                let new = self.define(format!("memref.{kind}({size}) : memref<?xi64>"));
                let new = self.define(format!("memref.cast {new} : memref<?xi64> to {ROW}"));
                self.rows.push(new);
            }
            7 => self.line(format!("memref.dealloc {row} : {ROW}")),
            8 => {
                let promise = format!("{{in_bounds = [{0}, {0}]}}", self.rng.bool());
                let (grid, lanes) = ("memref<?x?xi64>", "vector<2x4xi64>");
                let read = format!("%grid[{i}, {j}], {word} {promise} : {grid}, {lanes}");
                let read = self.define(format!("vector.transfer_read {read}"));
                let write = format!("{read}, %grid[{j}, {i}] {promise} : {lanes}, {grid}");
                self.line(format!("vector.transfer_write {write}"));
            }
            9 => {
                let call = format!("func.call @descend({row}, {i}) : ({ROW}, index) -> {ROW}");
                let returned = self.define(call);
                self.rows.push(returned);
            }
            10 => self.line(format!("memref.copy {other}, {row} : {ROW} to {ROW}")),
            11 => {
                let test = self.define(format!("arith.cmpi slt, {i}, {j} : index"));
                self.block(format!("scf.if {test}"), None, depth);
            }
            _ => {
                let (trips, counter) = (self.small([200, 20, 5][depth]), format!("%i{depth}"));
                let end = self.define(format!("arith.addi {i}, {trips} : index"));
                let step = self.rng.choice(["%c1", "%c1", "%c3"]).unwrap();
                let head = match self.rng.u8(..3) {
                    0 => format!("scf.for {counter} = {i} to {end} step {step}"),
                    1 => format!("scf.parallel ({counter}) = ({i}) to ({end}) step ({step})"),
                    _ => format!("scf.forall ({counter}) in ({trips})"),
                };
                self.block(head, Some(counter), depth);
            }
        }
    }
}

fn program(seed: u64) -> String {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        text: String::new(),
        count: 0,
        indices: ["%c0", "%c1", "%c3", "%x", "%y"].map(str::to_owned).into(),
        rows: vec!["%row".into()],
    };
    (0..3).for_each(|_| writer.statement(0));
    let (last, body) = (writer.row(), writer.text);
    format!(
        "func.func private @descend(%row: {ROW}, %depth: index) -> {ROW} {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %own = memref.alloca() : memref<70xi64>
           %local = memref.cast %own : memref<70xi64> to {ROW}
           %is_last = arith.cmpi eq, %depth, %c0 : index
           cf.cond_br %is_last, ^done, ^more
         ^more:
           %less = arith.subi %depth, %c1 : index
           %inner = call @descend(%row, %less) : ({ROW}, index) -> {ROW}
           %word = memref.load %inner[%c1] : {ROW}
           memref.store %word, %row[%c0] : {ROW}
           cf.br ^done
         ^done:
           return %local : {ROW}
         }}
         func.func @f(%row: {ROW}, %grid: memref<?x?xi64>, %given: memref<?xi64>, %x: index, %y: index, %real: f64) -> {ROW} {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %c3 = arith.constant 3 : index
           {body}
           return {last} : {ROW}
         }}"
    )
}

/// All that a call leaves, unless it fails.
fn outcome(kernel: &Kernel, seed: u64, is_at_end: bool) -> Option<Vec<Vec<i64>>> {
    let rng = &mut Rng::with_seed(seed);
    let [length, rows, columns] =
        [400, 60, 60].map(|most| rng.choice([0, 5, most, most, most]).unwrap());
    let rarity = rng.choice([2, 1000]).unwrap();
    let mut number = || match rng.u32(..rarity) {
        0 => rng.choice(EDGES).unwrap(),
        _ => rng.i64(0..40),
    };
    let [mut row, mut grid, mut given] = [length, rows * columns, 300]
        .map(|count| Guarded::new(&Vec::from_iter((0..count).map(|_| number())), is_at_end));
    let (x, y, real) = (number(), number(), [2.5, f64::NAN, 1e30][seed as usize % 3]);
    drop([70, 300, 899].map(|count| vec![vec![SECRET; count]; 4]));
    let returned = kernel.call_as::<ndarray::Array1<i64>>((
        ArrayViewMut1::from(row.elements()),
        ArrayViewMut2::from_shape((rows, columns), grid.elements()).unwrap(),
        ArrayView1::from(&*given.elements()),
        x,
        y,
        real,
    ));
    let arrays = [row, grid, given].map(Guarded::into_values);
    match returned {
        Ok(returned) => {
            assert!(returned.iter().all(|&word| word != SECRET));
            Some([&arrays[..], &[returned.to_vec()]].concat())
        }
        Err(error) => {
            assert!(
                matches!(error.kind(), ErrorKind::Kernel | ErrorKind::Shape),
                "{error}"
            );
            None
        }
    }
}

#[test]
fn reckless_programs_stay_inside_their_arrays_and_repeat_their_results() {
    in_own_process(&[], || {
        let seeds = std::env::var("MLIR_EXEC_SEEDS").unwrap_or("0..40".into());
        let (start, end) = seeds.split_once("..").expect("the seeds are a range");
        let (mut passed, mut failed) = (0, 0);
        for seed in start.parse().unwrap()..end.parse().unwrap() {
            let source = program(seed);
            // A crash leaves no other clue.
            match seeds == format!("{seed}..{}", seed + 1) {
                true => println!("{source}"),
                false => println!("seed {seed}"),
            }
            let kernel = Compiler::new()
                .compile_safe(&source)
                .unwrap()
                .kernel("f")
                .unwrap();
            for inputs in 40 * seed..40 * (seed + 1) {
                let [first, second] =
                    [false, true].map(|is_at_end| outcome(&kernel, inputs, is_at_end));
                assert_eq!(first, second);
                *(if first.is_some() {
                    &mut passed
                } else {
                    &mut failed
                }) += 1;
            }
        }
        assert!(
            passed > failed / 10 && failed > passed / 10,
            "{passed} and {failed}"
        );
    });
}
