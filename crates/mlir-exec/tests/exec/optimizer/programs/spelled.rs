//! Spells an operation out as explicit loops.

use std::fmt::Write;

use fastrand::Rng;

use super::{Axis, Program, list, name};

/// What a `linalg.generic` would be made of.
pub(super) struct Operation<'a> {
    pub inputs: &'a [usize],
    pub output: usize,
    pub loops: &'a [usize],
    pub kept: &'a [usize],
    pub body: &'a str,
}

impl Program {
    /// A buffer's element at the loops' counters, after the text that computes its indices.
    fn element(&self, number: usize, text: &mut String) -> String {
        let buffer = &self.buffers[number];
        let mut indices = Vec::new();
        for axis in &buffer.axes {
            indices.push(match *axis {
                Axis::Plain(dim) => format!("%d{dim}"),
                Axis::Window {
                    first,
                    stride,
                    second,
                    ..
                } => {
                    let index = format!("%w{}", text.len());
                    let map = format!("affine_map<(a, b) -> (a * {stride} + b)>");
                    _ = writeln!(
                        text,
                        "    {index} = affine.apply {map}(%d{first}, %d{second})"
                    );
                    index
                }
            });
        }
        format!(
            "%b{number}[{}] : {}",
            indices.join(", "),
            self.type_of(buffer)
        )
    }

    pub(super) fn spelled_out(&self, rng: &mut Rng, operation: &Operation<'_>) -> String {
        let Operation {
            inputs,
            output,
            loops,
            kept,
            body,
        } = *operation;
        let ty = name(self.buffers[output].element);
        let range = |dim: usize| format!("%d{dim} = %c0 to %n{dim} step %c1");
        let mut inner = String::new();
        for (at, &input) in inputs.iter().enumerate() {
            let element = self.element(input, &mut inner);
            _ = writeln!(inner, "    %in{at} = memref.load {element}");
        }
        let (body, yielded) = body.split_once("    linalg.yield ").unwrap();
        inner += body;
        for (at, dim) in loops.iter().enumerate() {
            inner = inner.replace(
                &format!("linalg.index {at}"),
                &format!("arith.addi %d{dim}, %c0"),
            );
        }
        let mut value = yielded.split_once(' ').unwrap().0.to_owned();

        // Either the reduction's loops carry its value, or each iteration updates memory.
        let (mut outer, mut current) = (loops.to_vec(), "%old".to_owned());
        let carries = rng.bool();
        if carries {
            outer.retain(|dim| kept.contains(dim));
            for &dim in loops.iter().rev().filter(|dim| !kept.contains(dim)) {
                inner = format!(
                    "  %last{dim} = scf.for {} iter_args({current} = %first{dim}) -> {ty} {{\n\
                     {inner}    scf.yield {value} : {ty}\n  }}\n",
                    range(dim)
                );
                (current, value) = (format!("%first{dim}"), format!("%last{dim}"));
            }
        }
        let element = self.element(output, &mut inner);
        let text = format!(
            "    {current} = memref.load {element}\n{inner}    memref.store {value}, {element}\n"
        );
        if carries && !outer.is_empty() && rng.bool() {
            let (counters, ends) = (
                list(&outer, |dim| format!("%d{dim}")),
                list(&outer, |dim| format!("%n{dim}")),
            );
            return format!("  scf.forall ({counters}) in ({ends}) {{\n{text}  }}\n");
        }
        // The region keeps the names apart, even where there is no loop.
        let nest = |text, &dim| format!("  scf.for {} {{\n{text}  }}\n", range(dim));
        let text = outer.iter().rev().fold(text, nest);
        format!("  scf.execute_region {{\n{text}  scf.yield\n  }}\n")
    }
}
