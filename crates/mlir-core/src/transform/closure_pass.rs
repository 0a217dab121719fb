//! Closures as passes.

use crate::ffi::string_ref;
use crate::{Context, Error, OpId, Result, sys};
use std::cell::{Cell, RefCell};
use std::{ffi::c_void, ptr};

pub(super) type PassFn<'a> = dyn FnMut(&mut Context, OpId) -> Result<()> + 'a;

/// What the closures of one run share.
pub(super) struct Run {
    pub ctx: *mut Context,
    pub subject: OpId,
    pub error: Cell<Option<Error>>,
    /// A manager goes on to an op's siblings after a failure, but the IR may now be unfit to touch.
    pub halted: Cell<bool>,
}

/// The user data of a closure's native pass. `run` is `None` in a pipeline that is only printed.
pub(super) struct Call<'r, 'a> {
    pub run: Option<&'r Run>,
    pub pass: &'r RefCell<Box<PassFn<'a>>>,
}

unsafe extern "C" fn run_closure(
    op: sys::MlirOperation,
    pass: sys::MlirExternalPass,
    data: *mut c_void,
) {
    // SAFETY: `data` is a call that outlives the run.
    let call = unsafe { &*data.cast::<Call<'_, '_>>() };
    let Some(run) = call.run else { return };
    // SAFETY: threading is off, so this is the thread that lent the context for the run. The op is
    // the subject or inside it, where every id is stale.
    let outcome = unsafe {
        (*run.ctx).in_scope(run.subject, op, ptr::null_mut(), |ctx| {
            ctx.take_hook_failure()?;
            let anchor = ctx.op_from_raw(op)?;
            (call.pass.borrow_mut())(ctx, anchor)
        })
    };
    if let Err(error) = outcome.result {
        run.error.set(Some(error));
        run.halted.set(true);
        // SAFETY: the pass is running.
        unsafe { sys::mlirExternalPassSignalFailure(pass) };
    }
}

pub(super) fn closure_pass(name: &str, call: &Call<'_, '_>) -> sys::MlirPass {
    extern "C" fn nothing(_: *mut c_void) {}
    extern "C" fn share(data: *mut c_void) -> *mut c_void {
        data
    }
    #[repr(align(8))]
    struct Identity(#[expect(dead_code, reason = "it gives the static an address of its own")] u8);
    static IDENTITY: Identity = Identity(0);
    let callbacks = sys::MlirExternalPassCallbacks {
        construct: Some(nothing),
        destruct: Some(nothing),
        initialize: None,
        clone: Some(share),
        run: Some(run_closure),
    };
    let (name, none, data) = (
        string_ref(name),
        string_ref(""),
        ptr::from_ref(call).cast_mut().cast(),
    );
    // SAFETY: the identity is aligned as a type id must be. The pass is for any op, so it fits at any depth.
    unsafe {
        let id = sys::mlirTypeIDCreate(ptr::from_ref(&IDENTITY).cast());
        sys::mlirCreateExternalPass(
            id,
            name,
            name,
            none,
            none,
            0,
            ptr::null_mut(),
            callbacks,
            data,
        )
    }
}
