//! Links compiled code, and makes the calls between it and the host.

mod argument;
mod buffer;
mod callback;
mod check;
mod closure;
mod code;
mod descriptor;
mod foreign;
mod globals;
mod kernel;
mod library;
mod pieces;
mod program;
mod results;
mod scalar;
mod sealed;
mod write_back;

pub use argument::{Argument, Arguments, AsArgument};
pub use buffer::{Buffer, DynBuffer, DynValue};
pub(crate) use callback::Callback;
pub use closure::{CallbackParameter, CallbackResult, CallbackResults, IntoCallback};
pub(crate) use code::Code;
pub use descriptor::{Descriptor, UnrankedDescriptor};
pub use foreign::{Foreign, ForeignArray};
pub use kernel::Kernel;
pub(crate) use library::Libraries;
pub(crate) use pieces::{Part, compile_beside};
pub use program::Program;
pub(crate) use program::{Compiled, Host};
pub use results::{FromResult, Results};
pub use scalar::{Number, Scalar};

/// Expands `$each!(A a B b ...)` for every length from 16 down to 0.
macro_rules! for_all_tuples {
    ($each:ident) => {
        $crate::call::for_all_tuples!($each: A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p);
    };
    ($each:ident:) => {
        $each!();
    };
    ($each:ident: $item:ident $value:ident $($rest:ident)*) => {
        $each!($item $value $($rest)*);
        $crate::call::for_all_tuples!($each: $($rest)*);
    };
}
use for_all_tuples;
