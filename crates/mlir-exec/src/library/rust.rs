//! The Rust functions of a library, typed by its signatures.

use super::Name;
use super::name::identifier;
use crate::signatures::comma_separated;
use crate::{ElementType, Error, ErrorKind, Result, Signature, ValueType};

/// The longest tuple that a call can return.
const MOST_RESULTS: usize = 16;

fn element(ty: &ValueType) -> String {
    macro_rules! names {
        ($($rust:ty => $variant:ident),*) => {
            const NAMES: &[(ElementType, &str)] = &[$((ElementType::$variant, stringify!($rust))),*];
        };
    }
    mlir_runtime::for_all_elements!(names);
    let found = NAMES.iter().find(|name| name.0 == ty.element());
    match found.expect("every element has a Rust type").1 {
        path if path.contains("::") => format!("::mlir_runtime::{path}"),
        primitive => primitive.into(),
    }
}

/// The type of a scalar, or else of an array of this `kind`.
fn rust_type(ty: &ValueType, kind: &str) -> String {
    let rank = ty.shape().map(<[_]>::len).filter(|&rank| rank <= 6);
    let rank = rank.map_or("Dyn".into(), |rank| rank.to_string());
    match ty.is_array() {
        true => format!("{kind}<{}, ::mlir_runtime::ndarray::Ix{rank}>", element(ty)),
        false => element(ty),
    }
}

fn function(name: &Name, index: usize, signature: &Signature) -> Result<String> {
    let parameters = signature
        .parameters()
        .iter()
        .enumerate()
        .map(|(index, parameter)| {
            let borrow = if parameter.is_written() { "&mut " } else { "&" };
            let kind = format!("{borrow}::mlir_runtime::ndarray::ArrayRef");
            format!("arg{index}: {}", rust_type(parameter.ty(), &kind))
        });
    let count = parameters.len();
    let arguments = comma_separated((0..count).map(|index| format!("arg{index}.into()")));
    let results = signature
        .results()
        .iter()
        .map(|ty| rust_type(ty, "::mlir_runtime::Buffer"));
    let results = match results.len() {
        1 => comma_separated(results),
        ..=MOST_RESULTS => format!("({})", comma_separated(results)),
        _ => "::std::vec::Vec<::mlir_runtime::DynValue>".into(),
    };
    let function = identifier(signature.name());
    if ["_", "self", "Self", "super", "crate"].contains(&&*function)
        || !function.starts_with(|c: char| !c.is_ascii_digit())
    {
        let message = format!(
            "@{} cannot be the name of a Rust function",
            signature.name()
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(format!(
        r#"
#[doc = {:?}]
#[allow(dead_code, non_snake_case, clippy::too_many_arguments, clippy::type_complexity)]
pub fn r#{function}({}) -> ::mlir_runtime::Result<{results}> {{
    unsafe extern "C" {{
        #[allow(improper_ctypes)]
        #[link_name = {:?}]
        safe static LIBRARY: ::mlir_runtime::library::Library;
    }}
    let arguments: [::mlir_runtime::Argument<'_>; {count}] = [{arguments}];
    LIBRARY.function({index})?.call_as(arguments)
}}
"#,
        format!("`{signature}`").replace(char::is_control, " "),
        comma_separated(parameters),
        name.record(),
    ))
}

pub(super) fn text(name: &Name, functions: &[Signature]) -> Result<String> {
    (functions.iter().enumerate())
        .map(|(index, signature)| function(name, index, signature))
        .collect()
}
