//! The C header of a library.

use mlir_runtime::library::DataType;

use super::Name;
use crate::signatures::comma_separated;
use crate::{Signature, ValueType};

/// The C type of a number, or of each part of a complex one. A narrow float is passed as its bits.
fn number(ty: &ValueType) -> String {
    let DataType { code, bits, .. } = DataType::of(ty.element());
    match (code, bits) {
        (DataType::BOOL, _) => "bool".into(),
        (DataType::INT, _) => format!("int{bits}_t"),
        (DataType::FLOAT, 32) | (DataType::COMPLEX, 64) => "float".into(),
        (DataType::FLOAT, 64) | (DataType::COMPLEX, 128) => "double".into(),
        _ => format!("uint{bits}_t"),
    }
}

fn is_complex(ty: &ValueType) -> bool {
    DataType::of(ty.element()).code == DataType::COMPLEX
}

fn declaration(name: &Name, function: &Signature) -> String {
    let (mut parameters, mut written) = (Vec::new(), String::new());
    for (index, parameter) in function.parameters().iter().enumerate() {
        let (ty, number) = (parameter.ty(), number(parameter.ty()));
        parameters.push(match () {
            () if ty.is_array() => format!("const DLTensor *arg{index}"),
            () if is_complex(ty) => format!("{number} arg{index}_real, {number} arg{index}_imag"),
            () => format!("{number} arg{index}"),
        });
        if parameter.is_written() {
            written += &format!("\n   It writes the elements of arg{index}.");
        }
    }
    for (index, ty) in function.results().iter().enumerate() {
        parameters.push(match () {
            () if ty.is_array() => format!("DLManagedTensorVersioned **result{index}"),
            () if is_complex(ty) => format!("{} result{index}[2]", number(ty)),
            () => format!("{} *result{index}", number(ty)),
        });
    }
    if parameters.is_empty() {
        parameters.push("void".into());
    }
    // A name or a type may hold text that would end the comment, join lines or be a trigraph.
    let comment = function
        .to_string()
        .replace(|c: char| c == '/' || c.is_control(), "_")
        .replace("??", "? ?");
    let symbol = name.exported(function.name());
    format!(
        "/* {comment}{written} */\nint {symbol}({});\n\n",
        comma_separated(parameters)
    )
}

pub(super) fn text(name: &Name, functions: &[Signature]) -> String {
    let declarations: String = functions
        .iter()
        .map(|function| declaration(name, function))
        .collect();
    let (guard, last_error) = (name.exported("MLIR_H_INCLUDED"), name.last_error());
    format!(
        r#"/* Generated from MLIR. Link with -l{name}, and a static library also with -pthread -lm -ldl.

   Each function returns 0 if it succeeded. A returned array belongs to you: free it with
   result->deleter(result). Any number of threads may call at once. */

#ifndef {guard}
#define {guard}

{}
#ifdef __cplusplus
extern "C" {{
#endif

{declarations}/* Why this thread's last failed call failed. The text lasts until its next one fails. */
const char *{last_error}(void);

#ifdef __cplusplus
}}
#endif

#endif
"#,
        include_str!("prelude.h")
    )
}
