//! The text of the functions that run an outlined loop.

use std::fmt::Write;

use mlir_runtime::abi::names::PARALLEL;

use super::Loop;

/// A reduction is cut into at most this many parts, whatever the number of threads.
const PARTS: usize = 64;
const CONSTANTS: &str = "%zero = arith.constant 0 : index\n%one = arith.constant 1 : index\n";

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// `%{prefix}0: type` and so on.
fn parameters(prefix: &str, types: &[String]) -> Vec<String> {
    types
        .iter()
        .enumerate()
        .map(|(index, ty)| format!("%{prefix}{index}: {ty}"))
        .collect()
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|index| format!("%{prefix}{index}"))
        .collect()
}

impl Loop {
    fn body_type(&self) -> String {
        let inputs = vec!["index".to_owned(); self.rank]
            .into_iter()
            .chain(self.captured_types.clone());
        format!(
            "({}) -> ({})",
            list(inputs),
            list(self.result_types.clone())
        )
    }

    fn combiner_type(&self, index: usize) -> String {
        let ty = &self.result_types[index];
        format!(
            "({}) -> ({ty})",
            list(
                [ty.clone(), ty.clone()]
                    .into_iter()
                    .chain(self.captured_types.clone())
            )
        )
    }

    fn combine(&self, index: usize, left: String, right: String) -> String {
        let arguments = list(
            [left, right]
                .into_iter()
                .chain(names("captured", self.captured.len())),
        );
        format!(
            "func.call @{}.combine{index}({arguments}) : {}",
            self.name,
            self.combiner_type(index)
        )
    }

    pub(super) fn declarations(&self) -> String {
        let mut text = format!(
            "func.func private @{}.body{}\n",
            self.name,
            self.body_type()
        );
        for index in 0..self.result_types.len() {
            _ = writeln!(
                text,
                "func.func private @{}.combine{index}{}",
                self.name,
                self.combiner_type(index)
            );
        }
        text
    }

    /// The name and type of each value that the launcher passes to the task.
    fn shared(&self) -> Vec<(String, String)> {
        let bounds = ["start", "step", "trips"]
            .into_iter()
            .flat_map(|kind| names(kind, self.rank));
        let indices = bounds
            .chain(["%total".to_owned(), "%length".to_owned()])
            .map(|name| (name, "index".to_owned()));
        let partials = self
            .result_types
            .iter()
            .map(|ty| format!("memref<{PARTS}x{ty}>"));
        indices
            .chain(
                names("captured", self.captured.len())
                    .into_iter()
                    .zip(self.captured_types.clone()),
            )
            .chain(
                names("partials", self.result_types.len())
                    .into_iter()
                    .zip(partials),
            )
            .collect()
    }

    /// Calls the body at the position `%column` of the last loop, in the flattened row `%row`.
    fn call_body(&self) -> String {
        let last = self.rank - 1;
        let mut text = format!(
            "%rest{last} = arith.addi %row, %zero : index\n%at{last} = arith.addi %column, %zero : index\n"
        );
        for dim in (0..last).rev() {
            let above = dim + 1;
            _ = writeln!(
                text,
                "%at{dim} = arith.remui %rest{above}, %trips{dim} : index"
            );
            _ = writeln!(
                text,
                "%rest{dim} = arith.divui %rest{above}, %trips{dim} : index"
            );
        }
        for dim in 0..self.rank {
            _ = writeln!(
                text,
                "%scaled{dim} = arith.muli %at{dim}, %step{dim} : index"
            );
            _ = writeln!(
                text,
                "%counter{dim} = arith.addi %scaled{dim}, %start{dim} : index"
            );
        }
        let arguments = list(
            [
                names("counter", self.rank),
                names("captured", self.captured.len()),
            ]
            .concat(),
        );
        let terms = list(names("term", self.result_types.len()));
        let equals = if terms.is_empty() { "" } else { "=" };
        text + &format!(
            "{terms} {equals} func.call @{}.body({arguments}) : {}\n",
            self.name,
            self.body_type()
        )
    }

    /// A function over a range of iterations, or of parts if the loop reduces.
    pub(super) fn task(&self) -> String {
        const DESCRIPTOR: &str = "!llvm.struct<(ptr, ptr, i64)>";
        let mut text = format!(
            "func.func private @{}.task(%slots: !llvm.ptr, %first64: i64, %end64: i64) {{\n{CONSTANTS}",
            self.name
        );
        for (slot, (name, ty)) in self.shared().into_iter().enumerate() {
            _ = writeln!(
                text,
                "{name}.slot = llvm.getelementptr %slots[{slot}] : (!llvm.ptr) -> !llvm.ptr, i64
                 {name}.address = llvm.load {name}.slot : !llvm.ptr -> !llvm.ptr
                 {name}.empty = llvm.mlir.zero : {DESCRIPTOR}
                 {name}.descriptor = llvm.insertvalue {name}.address, {name}.empty[1] : {DESCRIPTOR}
                 {name}.cell = builtin.unrealized_conversion_cast {name}.descriptor : {DESCRIPTOR} to memref<{ty}>
                 {name} = memref.load {name}.cell[] : memref<{ty}>"
            );
        }
        let mut iteration = self.call_body();
        for (index, ty) in self.result_types.iter().enumerate() {
            // A part starts from its first term, as the reduction need not have an identity.
            let (cell, combine) = (
                format!("%partials{index}[%part] : memref<{PARTS}x{ty}>"),
                self.combine(index, "%old".into(), format!("%term{index}")),
            );
            _ = writeln!(
                iteration,
                "scf.if %is_first {{ memref.store %term{index}, {cell} }} else {{
                   %old = memref.load {cell}
                   %new = {combine}
                   memref.store %new, {cell}
                 }}"
            );
        }
        let (width, stride) = (
            format!("%trips{}", self.rank - 1),
            if self.result_types.is_empty() {
                "%count"
            } else {
                "%one"
            },
        );
        text + &format!(
            "%first = arith.index_cast %first64 : i64 to index
             %end = arith.index_cast %end64 : i64 to index
             %count = arith.subi %end, %first : index
             scf.for %part = %first to %end step {stride} {{
               %next = arith.addi %part, {stride} : index
               %from = arith.muli %part, %length : index
               %unclamped = arith.muli %next, %length : index
               %to = arith.minui %unclamped, %total : index
               %first_row = arith.divui %from, {width} : index
               %end_row = arith.ceildivui %to, {width} : index
               scf.for %row = %first_row to %end_row step %one {{
                 %row_start = arith.muli %row, {width} : index
                 %left = arith.subi %from, %row_start : index
                 %right = arith.subi %to, %row_start : index
                 %first_column = arith.maxsi %left, %zero : index
                 %end_column = arith.minsi %right, {width} : index
                 scf.for %column = %first_column to %end_column step %one {{
                   %is_first = arith.cmpi eq, %column, %left : index
                   {iteration}
                 }}
               }}
             }}
             return
             }}\n"
        )
    }

    /// A function with the loop's operands and results, and the captured values after them.
    pub(super) fn launcher(&self) -> String {
        let (name, results) = (&self.name, list(self.result_types.clone()));
        let indices = vec!["index".to_owned(); self.rank];
        let bounds = ["start", "end", "step"]
            .map(|kind| parameters(kind, &indices))
            .concat();
        let inputs = list(
            [
                bounds,
                parameters("initial", &self.result_types),
                parameters("captured", &self.captured_types),
            ]
            .concat(),
        );
        let mut text =
            format!("func.func private @{name}({inputs}) -> ({results}) {{\n{CONSTANTS}");
        let mut total = "%one".to_owned();
        for dim in 0..self.rank {
            _ = writeln!(
                text,
                "%signed{dim} = arith.subi %end{dim}, %start{dim} : index
                 %span{dim} = arith.maxsi %signed{dim}, %zero : index
                 %trips{dim} = arith.ceildivui %span{dim}, %step{dim} : index
                 %total{dim} = arith.muli {total}, %trips{dim} : index"
            );
            total = format!("%total{dim}");
        }
        let most_parts = if results.is_empty() {
            i64::MAX
        } else {
            PARTS as i64
        };
        let shared = self.shared();
        _ = writeln!(
            text,
            "%total = arith.addi {total}, %zero : index
             %most_parts = arith.constant {most_parts} : index
             %even = arith.ceildivui %total, %most_parts : index
             %length = arith.maxui %even, %one : index
             %parts = arith.ceildivui %total, %length : index
             %slot_count = arith.constant {} : i64
             %slots = llvm.alloca %slot_count x i64 : (i64) -> !llvm.ptr",
            shared.len()
        );
        for (index, ty) in self.result_types.iter().enumerate() {
            _ = writeln!(
                text,
                "%partials{index} = memref.alloca() : memref<{PARTS}x{ty}>"
            );
        }
        for (slot, (name, ty)) in shared.into_iter().enumerate() {
            _ = writeln!(
                text,
                "{name}.cell = memref.alloca() : memref<{ty}>
                 memref.store {name}, {name}.cell[] : memref<{ty}>
                 {name}.index = memref.extract_aligned_pointer_as_index {name}.cell : memref<{ty}> -> index
                 {name}.address = arith.index_cast {name}.index : index to i64
                 {name}.slot = llvm.getelementptr %slots[{slot}] : (!llvm.ptr) -> !llvm.ptr, i64
                 llvm.store {name}.address, {name}.slot : i64, !llvm.ptr"
            );
        }
        _ = writeln!(
            text,
            "%task = func.constant @{name}.task : (!llvm.ptr, i64, i64) -> ()
             %pointer = builtin.unrealized_conversion_cast %task : (!llvm.ptr, i64, i64) -> () to !llvm.ptr
             %each = arith.constant {} : index
             %cycles = arith.muli %each, %length : index
             %cycles64 = arith.index_cast %cycles : index to i64
             %parts64 = arith.index_cast %parts : index to i64
             llvm.call @{}(%pointer, %slots, %parts64, %cycles64) : (!llvm.ptr, !llvm.ptr, i64, i64) -> ()",
            self.cycles,
            PARALLEL,
        );
        for (index, ty) in self.result_types.iter().enumerate() {
            _ = writeln!(
                text,
                "%result{index} = scf.for %part = %zero to %parts step %one iter_args(%old = %initial{index}) -> ({ty}) {{
                   %partial = memref.load %partials{index}[%part] : memref<{PARTS}x{ty}>
                   %new = {}
                   scf.yield %new : {ty}
                 }}",
                self.combine(index, "%old".into(), "%partial".into())
            );
        }
        let colon = if results.is_empty() { "" } else { ":" };
        text + &format!(
            "return {} {colon} {results}\n}}\n",
            list(names("result", self.result_types.len()))
        )
    }
}
