//! The rounding direction and the treatment of subnormal numbers, which each thread sets for itself.

use std::arch::asm;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FloatMode(u64);

impl FloatMode {
    #[cfg(target_arch = "x86_64")]
    pub fn current() -> Self {
        const STATUS_FLAGS: u32 = 0x3F;
        let mut register = 0_u32;
        // SAFETY: it stores four bytes, to a place of ours.
        unsafe {
            asm!("stmxcsr [{}]", in(reg) &raw mut register, options(nostack, preserves_flags))
        };
        Self((register & !STATUS_FLAGS).into())
    }

    #[cfg(target_arch = "aarch64")]
    pub fn current() -> Self {
        let register;
        // SAFETY: it only reads a register.
        unsafe {
            asm!("mrs {}, fpcr", out(reg) register, options(nomem, nostack, preserves_flags))
        };
        Self(register)
    }

    /// # Safety
    /// As for [`Self::during`].
    unsafe fn set(self) {
        // SAFETY: the value came from this register.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack, readonly))
        };
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            asm!("msr fpcr, {}", in(reg) self.0, options(nostack))
        };
    }

    /// Runs `code` in this mode, so that an element does not depend on the thread that computes it.
    ///
    /// # Safety
    /// `code` must be fit to run in this mode, as it is if the thread that had the mode could run it.
    pub unsafe fn during(self, code: impl FnOnce()) {
        let own = Self::current();
        if own == self {
            return code();
        }
        // SAFETY: the caller vouches for `code`, and the thread gets its own mode back.
        unsafe {
            self.set();
            code();
            own.set();
        }
    }
}
