//! Changing an operation or value in place.

use super::create::check_attribute_name;
use crate::error::in_range;
use crate::ffi::string_ref;
use crate::native::Change;
use crate::{
    Attribute, BlockId, Context, Error, Location, Op, OpId, OpSpec, Result, Type, Use, ValueId, sys,
};

impl Context {
    /// Sets one operand.
    pub fn set_operand(&mut self, op: OpId, index: usize, value: ValueId) -> Result<()> {
        let (view, value) = (self.op(op)?, self.value(value)?.as_raw());
        let (raw, index) = (
            view.as_raw(),
            in_range("operand", index, view.operand_count())?,
        );
        self.check_can_edit(view)?;
        // SAFETY: both are live, and the index is in range.
        unsafe {
            sys::mlirOperationSetOperand(raw, index, value);
            self.record(Change::Modified, raw);
        }
        Ok(())
    }

    /// Sets all operands. Their number may change, except in an op that can have none.
    pub fn set_operands(&mut self, op: OpId, values: &[ValueId]) -> Result<()> {
        let view = self.op(op)?;
        let values = values
            .iter()
            .map(|&value| Ok(self.value(value)?.as_raw()))
            .collect::<Result<Vec<_>>>()?;
        self.check_can_edit(view)?;
        if !values.is_empty()
            && view.operand_count() == 0
            && view.has(crate::native::Property::ZeroOperands)
        {
            return Err(Error::invalid(format!(
                "'{}' takes no operands",
                view.name()
            )));
        }
        let raw = view.as_raw();
        // SAFETY: all are live, and the op has storage for operands.
        unsafe {
            sys::mlirOperationSetOperands(raw, values.len() as isize, values.as_ptr());
            self.record(Change::Modified, raw);
        }
        Ok(())
    }

    /// Sets one of the blocks that an op may branch to.
    pub fn set_successor(&mut self, op: OpId, index: usize, block: BlockId) -> Result<()> {
        let (view, block) = (self.op(op)?, self.block(block)?.as_raw());
        let (raw, index) = (
            view.as_raw(),
            in_range("successor", index, view.successor_count())?,
        );
        self.check_can_edit(view)?;
        if let Some(owner) = view.parent().map(Op::id) {
            self.record_new_flow(owner);
        }
        // SAFETY: both are live, and the index is in range.
        unsafe {
            sys::mlirOperationSetSuccessor(raw, index, block);
            self.record(Change::Modified, raw);
        }
        Ok(())
    }

    /// Sets an op's location.
    pub fn set_op_location(&mut self, op: OpId, location: Location) -> Result<()> {
        let view = self.op(op)?;
        self.check_can_edit_inside(view)?;
        // SAFETY: both are live, and of this context.
        unsafe { sys::mlirOperationSetLocation(view.as_raw(), location.as_raw(self)?) };
        Ok(())
    }

    /// Sets an attribute. An inherent attribute of the wrong kind is refused.
    pub fn set_attribute(&mut self, op: OpId, name: &str, attribute: Attribute) -> Result<()> {
        let (view, new) = (self.op(op)?, attribute.as_raw(self)?);
        check_attribute_name(name)?;
        self.check_can_edit_inside(view)?;
        let (raw, key) = (view.as_raw(), string_ref(name));
        // SAFETY: all are live, and of this context. Only an inherent attribute fails to read back,
        // and one of those may be set to null.
        unsafe {
            let old = sys::mlirOperationGetAttributeByName(raw, key);
            sys::mlirOperationSetAttributeByName(raw, key, new);
            if view.attribute(name) != Some(attribute) {
                sys::mlirOperationSetAttributeByName(raw, key, old);
                return Err(self.wrong_attribute(view.name(), name, attribute));
            }
            self.record(Change::Modified, raw);
        }
        self.note_symbol(op);
        Ok(())
    }

    /// Removes an attribute, and gives what it was. One that has a default goes back to it.
    pub fn remove_attribute(&mut self, op: OpId, name: &str) -> Result<Option<Attribute>> {
        let view = self.op(op)?;
        let Some(old) = view.attribute(name) else {
            return Ok(None);
        };
        // Accessors assume that an attribute with a default is always there.
        if let Some(default) = self.default_attribute(view, name)? {
            return self.set_attribute(op, name, default).map(|()| Some(old));
        }
        self.check_can_edit_inside(view)?;
        let raw = view.as_raw();
        // SAFETY: the op is live.
        unsafe {
            sys::mlirOperationRemoveAttributeByName(raw, string_ref(name));
            self.record(Change::Modified, raw);
        }
        Ok(Some(old))
    }

    fn default_attribute(&self, op: Op<'_>, name: &str) -> Result<Option<Attribute>> {
        if !op.is_registered() {
            return Ok(None);
        }
        let parts = self.parts(&OpSpec::new(op.name()), op.location())?;
        // SAFETY: the parts are good, and nothing uses the blank op. Attributes outlive it.
        unsafe {
            let blank = parts.create(&[]);
            let default = sys::mlirOperationGetAttributeByName(blank, string_ref(name));
            sys::mlirOperationDestroy(blank);
            Ok(Attribute::nullable(self.id, default))
        }
    }

    /// Changes a value's type.
    pub fn set_type(&mut self, value: ValueId, ty: Type) -> Result<()> {
        let (view, ty) = (self.value(value)?, ty.as_raw(self)?);
        match view.defining_op() {
            Some(op) => self.check_can_edit(op)?,
            None => self.check_can_edit_inside(view.holder())?,
        }
        view.uses()
            .try_for_each(|used| self.check_can_edit(used.user))?;
        let affected: Vec<_> = view
            .uses()
            .map(|used| used.user)
            .chain([view.holder()])
            .map(Op::as_raw)
            .collect();
        // SAFETY: all are live, and of this context.
        unsafe {
            sys::mlirValueSetType(view.as_raw(), ty);
            affected
                .into_iter()
                .for_each(|op| self.record(Change::Modified, op));
        }
        Ok(())
    }

    /// Makes every user of `from` use `to`.
    pub fn replace_all_uses(&mut self, from: ValueId, to: ValueId) -> Result<()> {
        self.replace_uses(&[(from, to)], |_| true)
    }

    /// Makes the uses of `from` that `chosen` picks use `to`.
    pub fn replace_uses_if(
        &mut self,
        from: ValueId,
        to: ValueId,
        chosen: impl FnMut(Use<'_>) -> bool,
    ) -> Result<()> {
        self.replace_uses(&[(from, to)], chosen)
    }

    pub(super) fn replace_uses(
        &mut self,
        pairs: &[(ValueId, ValueId)],
        mut chosen: impl FnMut(Use<'_>) -> bool,
    ) -> Result<()> {
        let mut edits = Vec::new();
        crate::error::guard(|| {
            for &(from, to) in pairs {
                let to = self.value(to)?.as_raw();
                for used in self.value(from)?.uses().filter(|&used| chosen(used)) {
                    self.check_can_edit(used.user)?;
                    edits.push((used.user.as_raw(), used.operand_index as isize, to));
                }
            }
            Ok(())
        })?;
        for (user, index, to) in edits {
            // SAFETY: nothing was erased since the use was seen.
            unsafe {
                sys::mlirOperationSetOperand(user, index, to);
                self.record(Change::Modified, user);
            }
        }
        Ok(())
    }

    /// Makes the users of an op's results use `values` instead, and erases the op.
    pub fn replace_op(&mut self, op: OpId, values: &[ValueId]) -> Result<()> {
        let view = self.op(op)?;
        if values.len() != view.result_count() {
            let (name, count) = (view.name(), view.result_count());
            return Err(Error::invalid(format!(
                "'{name}' has {count} results, but {} replacements were given",
                values.len()
            )));
        }
        for &value in values {
            if view.contains(self.value(value)?.holder()) {
                return Err(Error::invalid(format!(
                    "'{}' cannot be replaced by a value that it defines",
                    view.name()
                )));
            }
        }
        self.check_can_edit(view)?;
        view.check_unused("replace the operation", true)?;
        let pairs: Vec<_> = values
            .iter()
            .enumerate()
            .map(|(index, &to)| (ValueId::result(op, index), to))
            .collect();
        self.replace_uses(&pairs, |_| true)?;
        self.erase(op)
    }
}
