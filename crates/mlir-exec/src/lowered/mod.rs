//! The engine for IR that its user has lowered.

mod escapes;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mlir_core::Op;

use crate::artifact::write_whole;
use crate::call::{Code, Libraries};
use crate::engine::{ALLOCATORS, Effort, LoweredType, Machine, Unit, implements, packed_name};
use crate::lower::{keep_lines, pin_masked_loads, prepare_for_translation};
use crate::prepare::{adopt_machine, spell_out_small_resources};
use crate::source::Source;
use crate::target::Watchers;
use crate::{Error, ErrorKind, Result, Signature, Signatures, Target};
use mlir_runtime::CallState;

const C_INTERFACE: &str = "_mlir_ciface_";

/// The options of an [`Engine`].
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineBuilder {
    opt_level: u32,
    libraries: Vec<PathBuf>,
    pic: bool,
    signatures: Signatures,
}

impl Default for EngineBuilder {
    fn default() -> Self {
        Self {
            opt_level: 2,
            libraries: Vec::new(),
            pic: true,
            signatures: Signatures::default(),
        }
    }
}

impl EngineBuilder {
    /// LLVM's optimization level, from 0 to 3. The default is 2.
    pub fn opt_level(self, opt_level: u32) -> Self {
        Self { opt_level, ..self }
    }

    /// Adds a library in which external symbols are looked up. It stays loaded.
    pub fn shared_lib(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Whether object files are position-independent, as they are by default. Code in memory always is.
    pub fn pic(self, pic: bool) -> Self {
        Self { pic, ..self }
    }

    /// The signatures that the functions had before lowering, for [`Function::signature`].
    pub fn signatures(self, signatures: Signatures) -> Self {
        Self { signatures, ..self }
    }

    /// Compiles a module in the LLVM dialect, or one function of it with what that refers to.
    ///
    /// `op` is not changed, and the engine needs neither it nor its context afterwards.
    ///
    /// # Errors
    /// If `op` does not verify or holds an operation that was not lowered, a library does not load, or
    /// the optimization level is out of range.
    ///
    /// # Safety
    /// The libraries' initializers and the module's global constructors and destructors will run.
    pub unsafe fn build(&self, op: Op<'_>) -> Result<Engine> {
        let level = u8::try_from(self.opt_level)
            .ok()
            .filter(|&level| level <= 3)
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidOption,
                    format!(
                        "the optimization level must be from 0 to 3, not {}",
                        self.opt_level
                    ),
                )
            })?;
        let (mut loaded, target) = (Source::from(op).read()?.load()?, Target::host());
        let module = &mut loaded.module();
        adopt_machine(module, &target)?;
        spell_out_small_resources(module)?;
        pin_masked_loads(module)?;
        prepare_for_translation(module)?;
        let can_fail = !module.sites.as_slice().is_empty();
        let keeps_to_itself = can_fail && !escapes::may_hand_out_memory(module.root()?);
        let keeps_lines = Watchers::current().any();
        if keeps_lines {
            keep_lines(module)?;
        }
        let mut unit = Unit::translate(module.root()?, &target, Effort::Level(level))?;
        let bitcode = unit.module.to_bitcode();
        let declared = unit.module.functions().into_iter();
        let externals = declared
            .filter(|function| function.is_declaration())
            .filter_map(|function| Some((function.name(), function.lowered_type()?)))
            .collect();
        let functions = self.add_packed_functions(&mut unit);
        // SAFETY: the caller vouches for the libraries.
        let libraries = unsafe { Libraries::open(&self.libraries) }?;
        unit.forget_builtins(|name| libraries.own(name).is_some());
        let is_replaced = |(name, _): &(&str, _)| libraries.own(name).is_some();
        let is_tracked = keeps_to_itself && !ALLOCATORS.iter().any(is_replaced);
        if is_tracked {
            unit.track_allocations();
        }
        unit.finish(false, keeps_lines)?;
        let code = Code::new(unit.into_object()?, loaded.sites.into_vec(), libraries);
        Ok(Engine(Arc::new(EngineParts {
            code,
            functions,
            externals,
            bitcode,
            target,
            level,
            pic: self.pic,
            frees_after_failure: is_tracked.into(),
        })))
    }

    fn add_packed_functions(&self, unit: &mut Unit) -> BTreeMap<String, Arc<FunctionType>> {
        let mut functions = BTreeMap::new();
        for function in unit
            .module
            .functions()
            .into_iter()
            .filter(|function| !function.is_declaration() && !function.is_local())
        {
            let (name, Some((parameters, result))) = (function.name(), function.lowered_type())
            else {
                continue;
            };
            if unit.module.function(&packed_name(&name)).is_some()
                || parameters.iter().any(|ty| ty.size() == 0)
            {
                continue;
            }
            let source_name = name.strip_prefix(C_INTERFACE).unwrap_or(&name);
            let still_holds = |signature: &&Signature| {
                unit.module
                    .function(source_name)
                    .is_some_and(|lowered| implements(lowered, signature))
            };
            let signature = self
                .signatures
                .get(source_name)
                .filter(still_holds)
                .cloned();
            unit.glue.add_packed(function, &parameters, result.as_ref());
            functions.insert(
                name.clone(),
                Arc::new(FunctionType {
                    name,
                    parameters,
                    result,
                    signature,
                }),
            );
        }
        functions
    }
}

struct FunctionType {
    name: String,
    parameters: Vec<LoweredType>,
    result: Option<LoweredType>,
    signature: Option<Signature>,
}

struct EngineParts {
    code: Code,
    functions: BTreeMap<String, Arc<FunctionType>>,
    /// The parameters and result of each function that the module only declares.
    externals: BTreeMap<String, (Vec<LoweredType>, Option<LoweredType>)>,
    /// The module before it was tied to this process, for object files.
    bitcode: Vec<u8>,
    target: Target,
    level: u8,
    pic: bool,
    /// Whether nothing can still refer to the memory that a failed call allocated.
    frees_after_failure: AtomicBool,
}

/// Machine code for IR that you lowered to the LLVM dialect yourself. It is cheap to clone.
///
/// This is the low level: arguments are raw pointers, and returned buffers are yours to `free`. A
/// failed `cf.assert` is still an error, and MLIR's runner utilities are built in. For checked calls
/// with ndarray, use [`Compiler`](crate::Compiler), which also takes a pipeline of yours.
#[derive(Clone)]
pub struct Engine(Arc<EngineParts>);

impl Engine {
    /// Starts from the default options.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Defines an external symbol. It takes precedence over libraries, the runtime and the process.
    ///
    /// # Errors
    /// If the name is already registered, or the code is already linked to another definition of it.
    /// The first successful lookup links the code.
    ///
    /// # Safety
    /// `address` has the type that the IR declares, and stays valid for as long as the engine.
    pub unsafe fn register_symbol(&self, name: &str, address: *const c_void) -> Result<()> {
        let address = address.expose_provenance();
        self.0.code.register(name, address)?;
        if let Some((_, tracked)) = ALLOCATORS.iter().find(|allocator| allocator.0 == name) {
            self.0.frees_after_failure.store(false, Relaxed);
            self.0.code.register(tracked, address)?;
        }
        Ok(())
    }

    /// The parameters and result of a function that the module declares but does not define.
    pub fn external_type(&self, name: &str) -> Option<(&[LoweredType], Option<&LoweredType>)> {
        let (parameters, result) = self.0.externals.get(name)?;
        Some((parameters, result.as_ref()))
    }

    /// Links the code and runs its global constructors, unless that has been done. Lookups do it too.
    /// Destructors run when the last clone of the engine, and the last [`Function`], is dropped.
    ///
    /// # Errors
    /// Names the symbols that nothing defines, after which they can still be registered.
    pub fn initialize(&self) -> Result<()> {
        self.0.code.initialize().map(drop)
    }

    /// The address of a function or a global, valid for as long as the engine.
    ///
    /// # Errors
    /// If there is no such symbol, or as for [`initialize`](Self::initialize).
    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        self.0.code.lookup(name)
    }

    /// The function whose symbol is `name`. The wrapper that `llvm.emit_c_interface` makes for `@f` is
    /// `_mlir_ciface_f`.
    ///
    /// # Errors
    /// If there is no such function, or as for [`initialize`](Self::initialize).
    pub fn function(&self, name: &str) -> Result<Function> {
        let Some(ty) = self.0.functions.get(name) else {
            let message = match name.strip_prefix(C_INTERFACE) {
                Some(plain) if self.0.functions.contains_key(plain) => {
                    format!("@{plain} was lowered without the attribute `llvm.emit_c_interface`")
                }
                plain => format!("there is no function @{}", plain.unwrap_or(name)),
            };
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        // SAFETY: the engine generated this function with the type of `Packed`.
        let packed = unsafe {
            std::mem::transmute::<NonNull<c_void>, Packed>(self.lookup(&packed_name(name))?)
        };
        Ok(Function {
            packed,
            ty: ty.clone(),
            engine: self.clone(),
        })
    }

    /// The symbols of the functions that can be called, in order.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.0.functions.keys().map(String::as_str)
    }

    /// Runs `calls`, which calls this engine's code through bare addresses, and reports the first
    /// assertion that failed in it. Outside of this, or on a thread that the code starts, a failed
    /// assertion has nowhere to go, and aborts the process.
    ///
    /// # Errors
    /// With the assertion's message and location. What the failed function returned is meaningless.
    pub fn catch_failures<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        self.run(CallState::owning_nothing(), calls)
    }

    fn run<T>(&self, call: CallState, code: impl FnOnce() -> T) -> Result<T> {
        let value = call.run(code);
        if call.failed() {
            Err(call.take_fault(self.0.code.sites()).into())
        } else {
            call.release_blocks();
            Ok(value)
        }
    }

    /// An object file for this processor, to be linked into any program. A failed assertion in it
    /// prints its message and aborts.
    ///
    /// # Errors
    /// If LLVM cannot generate it.
    pub fn to_object(&self) -> Result<Vec<u8>> {
        let machine = Machine::new(&self.0.target, Effort::Level(self.0.level), self.0.pic)?;
        Unit::read(&self.0.bitcode, machine)?.into_standalone_object(self.0.code.sites())
    }

    /// Writes [`to_object`](Self::to_object) to a file, which appears whole or not at all.
    ///
    /// # Errors
    /// Names the path if it cannot be written.
    pub fn write_object(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path.as_ref(), &self.to_object()?)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine")
            .field(&self.0.functions.keys())
            .finish()
    }
}

type Packed = unsafe extern "C" fn(*const *mut c_void);

/// One function of an [`Engine`]. It keeps the engine's code alive.
#[derive(Clone)]
pub struct Function {
    packed: Packed,
    ty: Arc<FunctionType>,
    engine: Engine,
}

impl Function {
    /// The function's symbol.
    pub fn name(&self) -> &str {
        &self.ty.name
    }

    /// The parameters after lowering. A C interface takes each memref as a pointer to its descriptor,
    /// and first of all a pointer to the result, where that is a struct.
    pub fn parameters(&self) -> &[LoweredType] {
        &self.ty.parameters
    }

    /// The result after lowering, if there is one.
    pub fn result(&self) -> Option<&LoweredType> {
        self.ty.result.as_ref()
    }

    /// The signature before lowering, if the builder was [given](EngineBuilder::signatures) one that
    /// agrees with the lowered function. A C interface has that of the function it wraps.
    pub fn signature(&self) -> Option<&Signature> {
        self.ty.signature.as_ref()
    }

    /// The address of the packed form, a `void (void **)`. Call it inside [`Engine::catch_failures`].
    pub fn packed_address(&self) -> *const c_void {
        self.packed as *const c_void
    }

    /// Calls the function with a pointer to each argument, and then one to where the result goes.
    ///
    /// # Errors
    /// If the number of pointers is wrong or one is null, or if an assertion fails. What the call
    /// had allocated is then freed, unless the module can store addresses or pass them to native code.
    ///
    /// # Safety
    /// Each pointer is to a value of its [lowered type](Self::parameters), and the function is sound
    /// on those values.
    pub unsafe fn invoke_packed(&self, slots: &[*mut c_void]) -> Result<()> {
        let (name, count) = (
            self.name(),
            self.parameters().len() + usize::from(self.result().is_some()),
        );
        if slots.len() != count {
            let last = if self.result().is_some() {
                ", the last for its result"
            } else {
                ""
            };
            return Err(Error::new(
                ErrorKind::Type,
                format!(
                    "@{name} takes {count} pointers{last}, but was given {}",
                    slots.len()
                ),
            ));
        }
        if let Some(index) = slots.iter().position(|slot| slot.is_null()) {
            return Err(Error::new(
                ErrorKind::Type,
                format!("pointer {index} for @{name} is null"),
            ));
        }
        let call = match self.engine.0.frees_after_failure.load(Relaxed) {
            true => CallState::default(),
            false => CallState::owning_nothing(),
        };
        // SAFETY: the count is right, and the caller vouches for the values.
        (self.engine).run(call, || unsafe { (self.packed)(slots.as_ptr()) })
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
