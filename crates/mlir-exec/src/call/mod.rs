//! Calls between the host and compiled code.

mod argument;
mod buffer;
mod callback;
mod check;
mod closure;
mod descriptor;
mod foreign;
mod kernel;
mod results;
mod scalar;
mod sealed;
mod strided;
mod write_back;

pub use argument::{Argument, Arguments, AsArgument};
pub use buffer::{Buffer, DynBuffer, DynValue};
pub(crate) use callback::{BoundCallback, Callback, dispatch_callback};
pub use closure::{CallbackParameter, CallbackResult, CallbackResults, IntoCallback};
pub(crate) use descriptor::RawMemRef;
pub use descriptor::{Descriptor, UnrankedDescriptor};
pub use foreign::{Foreign, ForeignArray};
pub(crate) use kernel::ProgramParts;
pub use kernel::{Kernel, Program};
pub use results::{FromResult, Results};
pub use scalar::{Number, Scalar};
pub(crate) use strided::Strided;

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
