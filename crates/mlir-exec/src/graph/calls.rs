//! Puts the calls of a run's kernels into the module.

use std::collections::HashMap;

use mlir_core::{Attribute, InsertionPoint, OpId, OpSpec, Type, ValueId};

use super::arena::Arena;
use super::groups::Launch;
use super::program::{Memory, MemoryId, Program, Scalar};
use super::run::Known;
use crate::ir::{Arrangement, Emitter, Expr, FOLD, FOLDED, FreshNames, Module};
use crate::kernels::{Kernels, Member, division_sites};
use crate::model::{BufferId, Kernel, ScalarId, Size, Ty};
use crate::{Options, Result};

/// What the runs of one module share.
pub(super) struct Caller<'a, 'm> {
    pub module: &'a mut Module<'m>,
    pub options: &'a Options,
    kernels: &'a mut Kernels,
    names: FreshNames,
    constants: HashMap<Attribute, Global>,
    /// The end of the function that runs when the program is loaded.
    fold: Option<OpId>,
}

#[derive(Clone)]
struct Global {
    name: String,
    ty: Type,
}

/// The values that are known at one place in the module.
struct Site<'p> {
    program: &'p Program,
    before: OpId,
    /// For each memory, its memref and, if that is an arena, the byte at which it starts there.
    memories: HashMap<MemoryId, (ValueId, Option<ValueId>)>,
    arrays: HashMap<BufferId, ValueId>,
    numbers: HashMap<i64, ValueId>,
    scalars: HashMap<ScalarId, ValueId>,
}

fn element_type(emit: &Emitter<'_>, ty: Ty) -> Result<Type> {
    let text = match ty {
        Ty::Int(bits) => return Ok(Type::integer(emit.ctx, bits.into())?),
        Ty::F16 => "f16",
        Ty::BF16 => "bf16",
        Ty::F32 => return Ok(Type::f32(emit.ctx)),
        Ty::F64 => "f64",
        Ty::C32 => "complex<f32>",
        Ty::C64 => "complex<f64>",
        Ty::Pointer => unreachable!("no array holds pointers"),
    };
    Ok(Type::parse(emit.ctx, text)?)
}

/// The row-major memref for a tensor type.
fn memref_for(emit: &Emitter<'_>, tensor: Type) -> Result<Type> {
    let (shape, element) = (tensor.shape(emit.ctx)?, tensor.element(emit.ctx)?);
    Ok(Type::memref(
        emit.ctx,
        &shape.unwrap_or_default(),
        element.unwrap_or(tensor),
    )?)
}

fn alignment(emit: &Emitter<'_>, bytes: i128) -> Result<(&'static str, Attribute)> {
    Ok((
        "alignment",
        Attribute::integer(emit.ctx, Type::integer(emit.ctx, 64)?, bytes)?,
    ))
}

fn allocate(
    emit: &mut Emitter<'_>,
    ty: Type,
    sizes: impl IntoIterator<Item = Expr>,
) -> Result<ValueId> {
    let sizes = emit.build_all(sizes)?;
    let segments = Attribute::i32_array(emit.ctx, &[sizes.len() as i32, 0]);
    let attributes = [("operandSegmentSizes", segments), alignment(emit, 64)?];
    emit.value(
        OpSpec::new("memref.alloc")
            .operands(&sizes)
            .attributes(&attributes)
            .results(&[ty]),
    )
}

impl Global {
    fn get(&self, emit: &mut Emitter<'_>) -> Result<ValueId> {
        let name = [("name", Attribute::symbol_ref(emit.ctx, &self.name))];
        emit.value(
            OpSpec::new("memref.get_global")
                .attributes(&name)
                .results(&[self.ty]),
        )
    }
}

impl<'a, 'm> Caller<'a, 'm> {
    pub fn new(
        module: &'a mut Module<'m>,
        options: &'a Options,
        kernels: &'a mut Kernels,
    ) -> Result<Self> {
        let names = FreshNames::new(module.root()?, "constant");
        Ok(Self {
            module,
            options,
            kernels,
            names,
            constants: HashMap::new(),
            fold: None,
        })
    }

    /// Runs `program` just before the op `before`. Gives each result's value and its new tensor.
    pub fn call(
        &mut self,
        program: &Program,
        launches: Vec<Launch>,
        known: &HashMap<ValueId, Known>,
        before: OpId,
    ) -> Result<Vec<(ValueId, ValueId)>> {
        let [folded, temporary] = [Memory::Folded, Memory::Temporary]
            .map(|kind| program.arena(&launches, &kind, self.module.ctx));
        let mut sites = vec![Site::new(program, before)];
        let bytes =
            |size| Type::memref(self.module.ctx, &[size], Type::integer(self.module.ctx, 8)?);
        let types = [
            bytes(folded.edges[folded.edges.len() - 1].known().unwrap_or(0))?,
            bytes(Type::DYNAMIC)?,
        ];
        if !folded.slots.is_empty() {
            let unit = Attribute::unit(self.module.ctx);
            let global = self.add_global(
                before,
                types[0],
                64,
                &[("initial_value", unit), (FOLDED, unit)],
            )?;
            sites.push(Site::new(program, self.end_of_fold(before)?));
            for site in &mut sites {
                let emit = &mut self.module.before(site.before)?;
                site.add_arena(
                    global.get(emit)?,
                    &folded,
                    &emit.build_all(folded.edges.clone())?,
                );
            }
        }
        let emit = &mut self.module.before(before)?;
        let mut results = Vec::new();
        for (id, (memory, _)) in program.memories.iter().enumerate() {
            if let Memory::Result(value) = *memory {
                let (ty, shape) = (
                    memref_for(emit, emit.ty(value)?)?,
                    emit.shape(value)?.unwrap_or_default(),
                );
                let open = known[&value]
                    .sizes
                    .iter()
                    .zip(shape)
                    .filter(|size| size.1 == Type::DYNAMIC);
                results.push((value, allocate(emit, ty, open.map(|size| size.0.clone()))?));
                sites[0]
                    .memories
                    .insert(id, (results[results.len() - 1].1, None));
            }
        }
        if !temporary.slots.is_empty() {
            let edges = emit.build_all(temporary.edges.clone())?;
            let block = allocate(emit, types[1], [edges[edges.len() - 1].into()])?;
            sites[0].add_arena(block, &temporary, &edges);
        }
        for launch in launches {
            let site = &mut sites[usize::from(launch.is_folded)];
            self.launch(site, launch)?;
        }
        let emit = &mut self.module.before(before)?;
        let marks = ["restrict", "writable"].map(|name| (name, Attribute::unit(emit.ctx)));
        for (value, result) in &mut results {
            let spec = OpSpec::new("bufferization.to_tensor").attributes(&marks);
            *result = emit.value(spec.operands(&[*result]).results(&[emit.ty(*value)?]))?;
        }
        Ok(results)
    }

    fn end_of_fold(&mut self, any: OpId) -> Result<OpId> {
        if let Some(end) = self.fold {
            return Ok(end);
        }
        self.module
            .before(any)?
            .declare(FOLD, &format!("func.func @{FOLD}() {{ return }}"))?;
        let function = self
            .module
            .root()?
            .lookup_symbol(FOLD)
            .expect("it was just added");
        Ok(*self
            .fold
            .insert(function.body()?.last_op().expect("it returns").id()))
    }

    fn add_global(
        &mut self,
        any: OpId,
        ty: Type,
        bytes: i128,
        more: &[(&str, Attribute)],
    ) -> Result<Global> {
        let (name, emit) = (self.names.take(), &mut self.module.before(any)?);
        let own = [
            ("sym_name", Attribute::string(emit.ctx, &name)),
            ("sym_visibility", Attribute::string(emit.ctx, "private")),
            ("type", Attribute::of_type(emit.ctx, ty)?),
            alignment(emit, bytes)?,
        ];
        let (attributes, end) = (
            [&own, more].concat(),
            InsertionPoint::End(emit.module_body()?),
        );
        emit.at(end).create(
            OpSpec::new("memref.global")
                .attributes(&attributes)
                .results(&[]),
        )?;
        Ok(Global { name, ty })
    }

    fn constant(
        &mut self,
        any: OpId,
        elements: Attribute,
        arrangement: Option<&Arrangement>,
    ) -> Result<Global> {
        if let (Some(global), None) = (self.constants.get(&elements), arrangement) {
            return Ok(global.clone());
        }
        let emit = self.module.before(any)?;
        let ty = memref_for(&emit, elements.ty(emit.ctx)?.expect("elements have a type"))?;
        let mut more = vec![
            ("initial_value", elements),
            ("constant", Attribute::unit(emit.ctx)),
        ];
        more.extend(arrangement.map(|order| (Arrangement::NAME, order.to_attribute(emit.ctx))));
        // Bufferization would share a global that has these elements and its own alignment, 64.
        let global =
            self.add_global(any, ty, if arrangement.is_some() { 128 } else { 64 }, &more)?;
        self.constants
            .extend(arrangement.is_none().then(|| (elements, global.clone())));
        Ok(global)
    }

    fn launch(&mut self, site: &mut Site<'_>, launch: Launch) -> Result<()> {
        let program = site.program;
        let (mut kernel, inputs) = Kernel::new(&launch.group, &program.operands, self.options);
        let mut arguments = Vec::new();
        // A launcher takes the words of a descriptor: those of a memref of rank 0, the sizes, the strides.
        for &array in &inputs.buffers {
            arguments.push(self.first_element(site, array)?);
            for size in &program.buffer(array).shape {
                arguments.push(match size {
                    Size::Scalar(id) => self.scalar(site, *id)?,
                    size => self.number(site, &program.expr(size))?,
                });
            }
            for stride in &program.places[array].strides {
                arguments.push(self.number(site, stride)?);
            }
        }
        if let Some(condition) = launch.condition {
            kernel.condition = Some(kernel.operands.scalars.len());
            kernel
                .operands
                .scalars
                .push(program.operands.scalars[condition]);
        }
        for id in inputs.scalars.into_iter().chain(launch.condition) {
            arguments.push(self.scalar(site, id)?);
        }
        let kernel =
            self.kernels
                .call(&mut self.module.before(site.before)?, kernel, &arguments)?;
        for (nest, origins) in launch.origins.into_iter().enumerate() {
            let fused = origins.len();
            (self.kernels.members).extend(origins.into_iter().map(|origin| Member {
                origin,
                kernel,
                nest,
                fused,
            }));
        }
        Ok(())
    }

    fn number(&mut self, site: &mut Site<'_>, number: &Expr) -> Result<ValueId> {
        if let Some(&value) = number.known().and_then(|known| site.numbers.get(&known)) {
            return Ok(value);
        }
        let value = self.module.before(site.before)?.build(number)?;
        site.numbers
            .extend(number.known().map(|known| (known, value)));
        Ok(value)
    }

    fn scalar(&mut self, site: &mut Site<'_>, id: ScalarId) -> Result<ValueId> {
        if let Some(&value) = site.scalars.get(&id) {
            return Ok(value);
        }
        let value = match &site.program.scalars[id] {
            Scalar::Value(value) => self.number(site, value)?,
            Scalar::Division(location, bits) => {
                let first = division_sites(self.module, *location, *bits)?;
                self.number(site, &first.into())?
            }
            Scalar::Element(array) => {
                let element = self.first_element(site, *array)?;
                let emit = &mut self.module.before(site.before)?;
                emit.convert("memref.load", element, emit.element(element)?)?
            }
        };
        site.scalars.insert(id, value);
        Ok(value)
    }

    /// A memref of rank 0, with one type for each type of element so that equal kernels are shared.
    fn first_element(&mut self, site: &mut Site<'_>, array: BufferId) -> Result<ValueId> {
        if let Some(&value) = site.arrays.get(&array) {
            return Ok(value);
        }
        let (buffer, offset) = (
            site.program.buffer(array),
            &site.program.places[array].offset,
        );
        let (mut memory, start) = match site.memories.get(&buffer.origin) {
            Some(&known) => known,
            None => (self.memory(site.before, site.program.memory(array))?, None),
        };
        let offset = self.number(site, offset)?;
        let emit = &mut self.module.before(site.before)?;
        if let Some(start) = start {
            let ty = Type::memref(emit.ctx, &[], element_type(emit, buffer.element)?)?;
            memory = emit.apply("memref.view", &[memory, start], ty)?;
        }
        let layout = Some(Attribute::strided_layout(emit.ctx, Type::DYNAMIC, &[]));
        let ty = Type::memref_with(emit.ctx, &[], emit.element(memory)?, layout, None)?;
        let first = emit.slice(
            "memref.reinterpret_cast",
            &[memory],
            [vec![offset.into()], vec![], vec![]],
            &[ty],
        )?[0];
        site.arrays.insert(array, first);
        Ok(first)
    }

    fn memory(&mut self, before: OpId, memory: &Memory) -> Result<ValueId> {
        let global = match memory {
            Memory::Constant(elements) => self.constant(before, *elements, None)?,
            Memory::Arranged(elements, order) => self.constant(before, *elements, Some(order))?,
            Memory::Outside(tensor) => {
                let emit = &mut self.module.before(before)?;
                let (ty, mark) = (
                    memref_for(emit, emit.ty(*tensor)?)?,
                    [("read_only", Attribute::unit(emit.ctx))],
                );
                let spec = OpSpec::new("bufferization.to_buffer").attributes(&mark);
                return emit.value(spec.operands(&[*tensor]).results(&[ty]));
            }
            _ => unreachable!("the others are allocated first"),
        };
        global.get(&mut self.module.before(before)?)
    }
}

impl<'p> Site<'p> {
    fn new(program: &'p Program, before: OpId) -> Self {
        Self {
            program,
            before,
            memories: HashMap::new(),
            arrays: HashMap::new(),
            numbers: HashMap::new(),
            scalars: HashMap::new(),
        }
    }

    fn add_arena(&mut self, block: ValueId, arena: &Arena, edges: &[ValueId]) {
        let places =
            (arena.slots.iter()).map(|(&memory, &slot)| (memory, (block, Some(edges[slot]))));
        self.memories.extend(places);
    }
}
