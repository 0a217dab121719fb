//! Checks a call's arguments, makes the call, and reads its results.

mod argument;
mod buffer;
mod check;
mod entry;
mod foreign;
mod results;
mod scalar;
mod sealed;
mod write_back;

pub use argument::{Argument, Arguments, AsArgument};
pub use buffer::{Buffer, DynBuffer, DynValue};
pub use entry::{Entry, Surroundings};
pub use foreign::{Foreign, ForeignArray};
pub use results::{FromResult, Results, array_fits, memref_in};
pub use scalar::{Number, Scalar};

/// Expands `$each!(A a B b ...)` for every length from 16 down to 0.
#[doc(hidden)]
#[macro_export]
macro_rules! for_all_tuples {
    ($each:ident) => {
        $crate::for_all_tuples!($each: A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p);
    };
    ($each:ident:) => {
        $each!();
    };
    ($each:ident: $item:ident $value:ident $($rest:ident)*) => {
        $each!($item $value $($rest)*);
        $crate::for_all_tuples!($each: $($rest)*);
    };
}
