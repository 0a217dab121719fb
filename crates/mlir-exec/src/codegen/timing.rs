//! Times a launcher, for a profile.

use mlir_runtime::abi::names;

use super::arguments::Codegen;
use crate::Options;
use crate::model::Ty;

/// Writes `launch`, between two readings of the clock if the options ask for that.
pub(super) fn timed(launcher: &Codegen<'_>, options: &Options, launch: impl FnOnce()) {
    if !options.profile || options.standalone {
        return launch();
    }
    let (emitter, kernel) = (launcher.emitter, launcher.kernel);
    let start = emitter.call(names::CLOCK, &[], Ty::I64, 1);
    launch();
    let [operations, bytes] =
        [kernel.operations(), kernel.traffic()].map(|count| launcher.evaluate(&count));
    let id = emitter.int(kernel.fingerprint().cast_signed());
    emitter.perform(names::TALLY, &[id, start, operations, bytes]);
}
