//! Calls a case through a C library for AArch64, under an emulator.

use std::fmt::Write;
use std::process::Command;

use itertools::Itertools;
use mlir_core::Op;
use mlir_exec::{Compiler, ElementType, Signature, Signatures, ValueType};
use mlir_interpreter::{Array, Value};

use super::host::{Memory, Outputs, decode, lay_out};
use crate::case::{Case, ENTRY};

/// The status with which the C program says that the call failed.
const REFUSED: i32 = 3;

/// DLPack's code for an element, and the C type of each of its parts.
fn in_c(element: ElementType) -> (&'static str, String) {
    let (name, bits) = (element.to_string(), 8 * element.size());
    match element {
        ElementType::Bool => ("kDLBool", "bool".into()),
        ElementType::F32 => ("kDLFloat", "float".into()),
        ElementType::F64 => ("kDLFloat", "double".into()),
        ElementType::Complex32 => ("kDLComplex", "float".into()),
        ElementType::Complex64 => ("kDLComplex", "double".into()),
        ElementType::F16 => ("kDLFloat", "uint16_t".into()),
        ElementType::BF16 => ("kDLBfloat", "uint16_t".into()),
        _ if name.starts_with('u') => ("kDLUInt", format!("uint{bits}_t")),
        _ => ("kDLInt", format!("int{bits}_t")),
    }
}

/// The C expression of an argument whose memory is the array `name`.
fn argument(name: &str, ty: &ValueType, memory: &Memory) -> String {
    let ((code, part), size) = (in_c(memory.element), memory.element.size());
    let first = format!("(({part} *)({name} + {}))", memory.first);
    if !ty.is_array() {
        let parts = 0..size / memory.element.alignment();
        return parts.map(|part| format!("{first}[{part}]")).join(", ");
    }
    let (rank, shape) = (
        memory.shape.len(),
        memory.shape.iter().chain(&[0]).join(", "),
    );
    let strides = (memory.byte_strides.iter().chain(&[0]))
        .map(|bytes| bytes / size as isize)
        .join(", ");
    format!(
        "&(DLTensor){{{first}, {{kDLCPU, 0}}, {rank}, {{{code}, {size} * 8, 1}}, (int64_t[]){{{shape}}}, (int64_t[]){{{strides}}}, 0}}"
    )
}

/// A C program that makes the call, and prints the results and then the memory of each argument.
fn host_program(signature: &Signature, memories: &[Memory]) -> String {
    let (mut data, mut arguments) = (String::new(), Vec::new());
    let (mut put_results, mut put_memories) = (String::new(), String::new());
    for (index, (parameter, memory)) in signature.parameters().iter().zip(memories).enumerate() {
        let (name, bytes) = (format!("memory{index}"), memory.bytes.iter().join(","));
        _ = writeln!(data, "_Alignas(16) unsigned char {name}[] = {{{bytes}}};");
        _ = writeln!(put_memories, "fwrite({name}, sizeof {name}, 1, stdout);");
        arguments.push(argument(&name, parameter.ty(), memory));
    }
    for (index, ty) in signature.results().iter().enumerate() {
        let (name, size) = (format!("result{index}"), ty.element().size());
        let (item, put) = match ty.is_array() {
            true => (
                "DLManagedTensorVersioned *".into(),
                format!("put_array(*{name});"),
            ),
            false => (
                in_c(ty.element()).1,
                format!("putchar(0), fwrite({name}, {size}, 1, stdout);"),
            ),
        };
        _ = writeln!(data, "{item} {name}[2];");
        put_results += &put;
        arguments.push(name);
    }
    format!(
        "{}{data}int main(void) {{
           if (case_{ENTRY}({})) return fputs(case_last_error(), stderr), {REFUSED};
           {put_results}{put_memories}
         }}",
        include_str!("arm.h"),
        arguments.join(", ")
    )
}

fn read_result(printed: &mut &[u8], ty: &ValueType) -> Value {
    let mut take = |count: usize| printed.split_off(..count).unwrap();
    let rank = take(1)[0];
    let shape = (0..rank)
        .map(|_| usize::from_le_bytes(take(8).try_into().unwrap()))
        .collect_vec();
    let mut numbers =
        (0..shape.iter().product()).map(|_: usize| decode(ty.element(), take(ty.element().size())));
    match ty.is_array() {
        true => Array::new(&shape, numbers).into(),
        false => Value::Scalar(numbers.next().unwrap()),
    }
}

/// A crash of the program is a panic, and so a crash of the worker.
pub fn call(compiler: &Compiler, function: Op<'_>, case: &Case) -> Result<Outputs, String> {
    let folder = tempfile::tempdir().unwrap();
    (compiler.write_library(case.source.as_str(), folder.path().join("libcase.a")))
        .map_err(|error| format!("error from the compiler: {error}"))?;
    let signatures = Signatures::record(function);
    let signature = signatures.get(ENTRY).unwrap();
    let mut memories = lay_out(signature, function.context(), &case.arguments);
    std::fs::write(
        folder.path().join("host.c"),
        host_program(signature, &memories),
    )
    .unwrap();
    let run = |command: &[&str]| {
        let outcome = Command::new(command[0])
            .args(&command[1..])
            .current_dir(&folder)
            .output();
        let outcome = outcome.unwrap_or_else(|cause| panic!("{}: {cause}", command[0]));
        let complaint = String::from_utf8_lossy(&outcome.stderr);
        match outcome.status.code() {
            Some(0) => Ok(outcome.stdout),
            Some(REFUSED) => Err(format!("error from the call: {complaint}")),
            _ => panic!("{}: {complaint}", outcome.status),
        }
    };
    run(&[
        "aarch64-linux-gnu-gcc",
        "-static",
        "host.c",
        "libcase.a",
        "-pthread",
        "-lm",
    ])?;
    let printed = run(&["qemu-aarch64-static", "./a.out"])?;
    let mut rest = printed.as_slice();
    let results = (signature.results().iter())
        .map(|ty| read_result(&mut rest, ty))
        .collect();
    for memory in &mut memories {
        memory.bytes = rest.split_off(..memory.bytes.len()).unwrap().to_vec();
    }
    Ok(Outputs::new(results, memories))
}
