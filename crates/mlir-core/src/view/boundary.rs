//! Uses that cross the boundary of an op or block.

use crate::{Block, Context, Error, ErrorKind, Op, Result, ffi, native, stack, sys};
use std::ffi::c_void;

type UserVisitor<'a, 'c> = (&'c Context, &'a mut dyn FnMut(Op<'c>, Op<'c>) -> bool);
type DefinitionVisitor<'a, 'c> = (
    &'c Context,
    &'a mut dyn FnMut(Op<'c>, Op<'c>, Option<Block<'c>>) -> bool,
);

unsafe extern "C" fn visit_user(
    owner: sys::MlirOperation,
    user: sys::MlirOperation,
    data: *mut c_void,
) -> bool {
    // SAFETY: `data` is the visitor passed with this callback, and both ops are live.
    unsafe {
        let (ctx, visit) = &mut *data.cast::<UserVisitor<'_, '_>>();
        visit(Op::new(ctx, owner), Op::new(ctx, user))
    }
}

unsafe extern "C" fn visit_definition(
    user: sys::MlirOperation,
    owner: sys::MlirOperation,
    home: sys::MlirBlock,
    data: *mut c_void,
) -> bool {
    // SAFETY: `data` is the visitor passed with this callback, and the handles are live or null.
    unsafe {
        let (ctx, visit) = &mut *data.cast::<DefinitionVisitor<'_, '_>>();
        visit(
            Op::new(ctx, user),
            Op::new(ctx, owner),
            Block::nullable(ctx, home),
        )
    }
}

fn still_used(action: &str, (owner, user): (Op<'_>, Op<'_>)) -> Error {
    let message = format!(
        "cannot {action}: a value or block of {} is still used by {}",
        owner.describe(),
        user.describe()
    );
    Error::new(ErrorKind::InUse, message)
}

impl<'c> Op<'c> {
    /// Visits (owner inside, user outside) until `visit` returns false, and says whether it never did.
    pub(crate) fn visit_outside_users(self, mut visit: impl FnMut(Self, Self) -> bool) -> bool {
        if self.block().is_none() && self.context().table.borrow().root_count() == 1 {
            return true;
        }
        let mut visitor: UserVisitor<'_, 'c> = (self.context(), &mut visit);
        // SAFETY: the op is live, and the callback gets the visitor that it expects.
        stack::for_data(|| unsafe {
            native::mlirCoreVisitOutsideUsers(self.as_raw(), visit_user, ffi::data(&mut visitor))
        })
    }

    /// The first (owner inside, user outside) that `matters`.
    fn find_outside_user(
        self,
        mut matters: impl FnMut(Self, Self) -> bool,
    ) -> Option<(Self, Self)> {
        let mut found = None;
        self.visit_outside_users(|owner, user| {
            found = matters(owner, user).then_some((owner, user));
            found.is_none()
        });
        found
    }

    /// The first (owner outside, user inside) that `matters`, which also gets the definition's block.
    pub(crate) fn find_outside_definition(
        self,
        matters: impl Fn(Self, Self, Option<Block<'c>>) -> bool,
    ) -> Option<(Self, Self)> {
        let mut found = None;
        let mut visit = |user, owner, home| {
            found = matters(owner, user, home).then_some((owner, user));
            found.is_none()
        };
        let mut visitor: DefinitionVisitor<'_, 'c> = (self.context(), &mut visit);
        // SAFETY: the op is live, and the callback gets the visitor that it expects.
        unsafe {
            native::mlirCoreVisitOutsideDefinitions(
                self.as_raw(),
                visit_definition,
                ffi::data(&mut visitor),
            )
        };
        found
    }

    /// Refuses if anything inside is used from outside, other than this op's results where `results_may_be_used`.
    pub(crate) fn check_unused(self, action: &str, results_may_be_used: bool) -> Result<()> {
        let uses_only_results = |user: Self| {
            let of_own_block = |block: Block<'_>| block.owner() == self;
            !user.successors().any(of_own_block)
                && !user
                    .operands()
                    .any(|value| value.defining_op().is_none() && value.holder() == self)
        };
        // A user is looked at once, however many operands it has.
        let mut seen = hashbrown::HashSet::new();
        let mut is_harmless =
            |user| self.region_count() == 0 || !seen.insert(user) || uses_only_results(user);
        let found = self.find_outside_user(|owner, user| {
            !(results_may_be_used && owner == self && is_harmless(user))
        });
        found.map_or(Ok(()), |pair| Err(still_used(action, pair)))
    }

    /// Refuses if a use joins this op to a tree other than `root`, or if what is inside is used from outside.
    pub(crate) fn check_unshared(self, root: Self) -> Result<()> {
        let action = "transform or export the IR";
        self.check_unused(action, self != root)?;
        if self.context().table.borrow().root_count() == 1 {
            return Ok(());
        }
        let found = self.find_outside_definition(|owner, _, _| owner.root() != root);
        found.map_or(Ok(()), |(owner, user)| Err(uses_another_tree(owner, user)))
    }

    /// Refuses if anything in this op uses a value or block of the tree that a pass is running in.
    pub(crate) fn check_uses_nothing_of(self, root: Self) -> Result<()> {
        let found = self.find_outside_definition(|owner, _, _| owner.root() == root);
        found.map_or(Ok(()), |pair| {
            Err(still_used("go on transforming the IR", pair))
        })
    }

    /// Refuses if this op is inside `fence` and shares a use with what is outside, or the other way round.
    pub(crate) fn check_stays_on_its_side_of(self, fence: Self) -> Result<()> {
        let inside = fence.contains(self);
        let crossing = self
            .find_outside_user(|_, user| fence.contains(user) != inside)
            .or_else(|| {
                self.find_outside_definition(|_, _, home| {
                    home.is_some_and(|home| fence.contains(home.owner())) != inside
                })
            });
        crossing.map_or(Ok(()), |pair| {
            Err(still_used(
                "leave a use that crosses the op being rewritten",
                pair,
            ))
        })
    }
}

pub(crate) fn uses_another_tree(owner: Op<'_>, user: Op<'_>) -> Error {
    let message = format!(
        "'{}' uses a value or block of {}, which is in another tree",
        user.name(),
        owner.describe()
    );
    user.context().error_at(
        ErrorKind::Verification,
        "verification failed",
        user.location(),
        &message,
    )
}

impl<'c> Block<'c> {
    /// Refuses if the block, or anything inside it, is used from outside.
    pub(crate) fn check_unused(self, action: &str) -> Result<()> {
        let mut found = None;
        let mut visit = |owner, user| {
            found = Some((owner, user));
            false
        };
        let mut visitor: UserVisitor<'_, 'c> = (self.context(), &mut visit);
        // SAFETY: the block is live, and the callback gets the visitor that it expects.
        stack::for_data(|| unsafe {
            native::mlirCoreVisitBlockOutsideUsers(
                self.as_raw(),
                visit_user,
                ffi::data(&mut visitor),
            )
        });
        found.map_or(Ok(()), |pair| Err(still_used(action, pair)))
    }
}
