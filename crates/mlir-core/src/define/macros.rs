//! The `dialect!` macro.

/// Declares a dialect: a function `dialect()` that gives its [`Dialect`](crate::define::Dialect), a struct
/// for each type and attribute, and a builder and a view for each op. Put it in a module of its own.
///
/// `docs/dialects.md` has a tutorial and the reference. Each setting after `with` calls the method of that
/// name on the [`OpDefinition`](crate::define::OpDefinition) or
/// [`ParametricDefinition`](crate::define::ParametricDefinition), with typed views for the hooks.
///
/// ```
/// mod money {
///     mlir_core::dialect! {
///         name = "money";
///
///         enum Currency { Euro = "eur", Dollar = "usd" };
///
///         type Amount = "amount" { currency: Currency };
///
///         op add(AddOp) {
///             operands(lhs: Amount::constraint().bind("T"), rhs: same("T"))
///             infers(sum: same("T"))
///         } with {
///             traits: [Pure, Commutative],
///             syntax: "$lhs `,` $rhs `:` type($sum)",
///         };
///     }
/// }
///
/// let mut ctx = mlir_core::Context::new();
/// ctx.define_dialect(&money::dialect())?;
/// ctx.parse_module("func.func @f(%a: !money.amount<eur>) {
///   %0 = money.add %a, %a : !money.amount<eur>
///   return
/// }")?;
/// # Ok::<(), mlir_core::Error>(())
/// ```
#[macro_export]
macro_rules! dialect {
    (
        name = $dialect:literal;
        $($(#[$meta:meta])* $kind:ident $item:ident $(($view:ident))? $(= $name:literal)?
            { $($parts:tt)* } $(with { $($key:ident: $value:expr),* $(,)? })?;)*
    ) => {
        #[doc = concat!("The definition of the `", $dialect, "` dialect, for `Context::define_dialect`.")]
        pub fn dialect() -> $crate::define::Dialect {
            static DIALECT: ::std::sync::LazyLock<$crate::define::Dialect> = ::std::sync::LazyLock::new(|| {
                let dialect = $crate::define::Dialect::new($dialect);
                $(let dialect = $crate::__dialect!(@add dialect, $kind $item $($view)? { $($($key: $value,)*)? });)*
                dialect
            });
            DIALECT.clone()
        }

        $($crate::__dialect! {
            @$kind [$(#[$meta])*] $item $($view)? ($dialect, $crate::__dialect!(@name $item $($name)?)) { $($parts)* }
        })*
    };
}

/// The steps of [`dialect!`].
#[doc(hidden)]
#[macro_export]
macro_rules! __dialect {
    (@name $item:ident) => { stringify!($item) };
    (@name $item:ident $name:literal) => { $name };

    // Adding an item, with its settings, to the dialect.
    (@add $dialect:ident, enum $item:ident {}) => { $dialect };
    (@add $dialect:ident, op $item:ident $view:ident { $($key:ident: $value:expr,)* }) => {{
        let op = $view::__definition();
        $(let op = $crate::__dialect!(@set op, $view, $key, $value);)*
        $dialect.with_op(op)
    }};
    (@add $dialect:ident, $kind:ident $item:ident { $($key:ident: $value:expr,)* }) => {{
        let definition = $item::__definition();
        $(let definition = $crate::__dialect!(@set_parametric definition, $item, $key, $value);)*
        $crate::__dialect!(@with $kind)($dialect, definition)
    }};
    (@with type) => { $crate::define::Dialect::with_type };
    (@with attribute) => { $crate::define::Dialect::with_attribute };

    (@set_parametric $it:ident, $item:ident, verify, $value:expr) => {{
        let hook: fn(&$crate::Context, $item) -> $crate::Result<()> = $value;
        $it.verify(move |ctx, parameters| hook(ctx, $item::from_parameters(ctx, parameters)?))
    }};
    (@set_parametric $it:ident, $item:ident, $key:ident, $value:expr) => { $it.$key($value) };

    (@set $it:ident, $view:ident, verify, $value:expr) => {{
        let hook: fn($view<'_>) -> $crate::Result<()> = $value;
        $it.verify(move |op| hook($view(op)))
    }};
    (@set $it:ident, $view:ident, infer, $value:expr) => {{
        let hook: fn($view<'_>) -> $crate::Result<Vec<$crate::Type>> = $value;
        $it.infer(move |op| hook($view(op)))
    }};
    (@set $it:ident, $view:ident, fold, $value:expr) => {{
        let hook: fn($view<'_>, &[Option<$crate::Attribute>]) -> $crate::Result<Option<Vec<$crate::define::Folded>>> = $value;
        $it.fold(move |op, constants| hook($view(op), constants))
    }};
    (@set $it:ident, $view:ident, traits, $value:expr) => {{
        #[allow(unused_imports)]
        use $crate::define::Trait::*;
        $it.traits($value)
    }};
    (@set $it:ident, $view:ident, $key:ident, $value:expr) => { $it.$key($value) };

    (@enum [$($meta:tt)*] $item:ident ($dialect:literal, $name:expr) {
        $($(#[$case_meta:meta])* $case:ident = $text:literal),+ $(,)?
    }) => {
        $($meta)*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum $item { $($(#[$case_meta])* $case),+ }

        impl $crate::define::Parameter for $item {
            fn form() -> $crate::define::AttributeForm {
                $crate::define::AttributeForm::Keyword(vec![$($text.to_owned()),+])
            }

            fn to_attribute(&self, ctx: &$crate::Context) -> $crate::Result<$crate::Attribute> {
                Ok($crate::Attribute::string(ctx, match self { $(Self::$case => $text),+ }))
            }

            fn from_attribute(ctx: &$crate::Context, attribute: $crate::Attribute) -> $crate::Result<Self> {
                match attribute.to_str(ctx)? {
                    $($text => Ok(Self::$case),)+
                    other => Err($crate::define::support::mismatch(&Self::form().to_string(), other)),
                }
            }
        }
    };

    (@type $meta:tt $item:ident ($dialect:literal, $name:expr) $parts:tt) => {
        $crate::__dialect! { @parametric Type $meta $item ($dialect, $name) $parts }

        #[allow(dead_code)]
        impl $item {
            /// The constraint that allows this type, whatever its parameters.
            pub fn constraint() -> $crate::define::TypeConstraint {
                $crate::define::constraint::named(Self::NAME)
            }
        }

        impl $crate::define::Parameter for $item {
            fn form() -> $crate::define::AttributeForm {
                $crate::define::AttributeForm::Type(Self::constraint())
            }

            fn to_attribute(&self, ctx: &$crate::Context) -> $crate::Result<$crate::Attribute> {
                $crate::Attribute::of_type(ctx, self.build(ctx)?)
            }

            fn from_attribute(ctx: &$crate::Context, attribute: $crate::Attribute) -> $crate::Result<Self> {
                Self::of(ctx, attribute.to_type(ctx)?)
            }
        }
    };

    (@attribute $meta:tt $item:ident ($dialect:literal, $name:expr) $parts:tt) => {
        $crate::__dialect! { @parametric Attribute $meta $item ($dialect, $name) $parts }

        impl $crate::define::Parameter for $item {
            fn form() -> $crate::define::AttributeForm {
                $crate::define::AttributeForm::Defined(Self::NAME.to_owned())
            }

            fn to_attribute(&self, ctx: &$crate::Context) -> $crate::Result<$crate::Attribute> {
                self.build(ctx)
            }

            fn from_attribute(ctx: &$crate::Context, attribute: $crate::Attribute) -> $crate::Result<Self> {
                Self::of(ctx, attribute)
            }
        }
    };

    (@parametric $class:ident [$($meta:tt)*] $item:ident ($dialect:literal, $name:expr) {
        $($(#[$field_meta:meta])* $field:ident: $ty:ty),* $(,)?
    }) => {
        $($meta)*
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub struct $item { $($(#[$field_meta])* pub $field: $ty),* }

        #[allow(dead_code, unused_variables, unused_mut)]
        impl $item {
            /// The full name.
            pub const NAME: &'static str = concat!($dialect, ".", $name);

            /// The one that has these parameters, if they verify.
            pub fn get(ctx: &$crate::Context, $($field: impl Into<$ty>),*) -> $crate::Result<$crate::$class> {
                Self { $($field: $field.into()),* }.build(ctx)
            }

            /// Reads the parameters. Anything of another name is an error.
            pub fn of(ctx: &$crate::Context, whole: $crate::$class) -> $crate::Result<Self> {
                let parts = whole.defined_parts(ctx)?;
                Self::from_parameters(ctx, &$crate::define::support::parameters_of(Self::NAME, parts, || whole.to_text(ctx))?)
            }

            fn build(&self, ctx: &$crate::Context) -> $crate::Result<$crate::$class> {
                $crate::$class::defined(ctx, Self::NAME, &[$($crate::define::Parameter::to_attribute(&self.$field, ctx)?),*])
            }

            fn from_parameters(ctx: &$crate::Context, parameters: &[$crate::Attribute]) -> $crate::Result<Self> {
                let mut parameters = parameters.iter();
                Ok(Self { $($field: $crate::define::support::next_parameter(ctx, &mut parameters)?),* })
            }

            fn __definition() -> $crate::define::ParametricDefinition {
                $crate::define::ParametricDefinition::new($name)
                    $(.parameter(stringify!($field), <$ty as $crate::define::Parameter>::form()))*
            }
        }
    };

    (@op [$($meta:tt)*] $builder:ident $view:ident ($dialect:literal, $name:expr) {
        $(operands($($operand:ident $([$operand_arity:tt])?: $operand_type:expr),* $(,)?))?
        $(attributes($($field:ident $([$optional:tt])?: $field_type:ty $(= $default:expr)?),* $(,)?))?
        $(results($($result:ident $([$result_arity:tt])?: $result_type:expr),* $(,)?))?
        $(infers($($inferred:ident $([$inferred_arity:tt])?: $inferred_type:expr),* $(,)?))?
        $(regions($($region:ident),* $(,)?))?
        $(successors($($successor:ident $(($passed:ident))?),* $(,)?))?
    }) => {
        #[doc = concat!("Builds `", $dialect, ".", $name, "`.\n")]
        $($meta)*
        #[allow(dead_code, unused_variables, clippy::too_many_arguments)]
        pub fn $builder(
            b: &mut $crate::Builder<'_>,
            $($($result: $crate::__dialect!(@given $crate::Type, $($result_arity)?),)*)?
            $($($operand: $crate::__dialect!(@given $crate::ValueId, $($operand_arity)?),)*)?
            $($($field: $crate::__dialect!(@given_attribute $field_type, $($optional)? $($default)?),)*)?
            $($($successor: $crate::BlockId,)*)?
        ) -> $crate::Result<$crate::__dialect!(@built [$($($result $($result_arity)?)*)? $($($inferred $($inferred_arity)?)*)?] [$($($region)*)?])> {
            let results: Option<&[&[$crate::Type]]> = None;
            $(
                let groups = [$($crate::__dialect!(@slice $result $($result_arity)?)),*];
                let results = Some(&groups[..]);
            )?
            let parts = $crate::define::support::Parts {
                name: $view::NAME,
                operands: &[$($($crate::__dialect!(@slice $operand $($operand_arity)?)),*)?],
                results,
                attributes: &[$($((stringify!($field), $crate::__dialect!(@attribute_of b, $field, $field_type, $($optional)? $($default)?))),*)?],
                successors: &[$($($successor),*)?],
            };
            let op = $crate::define::support::build(b, &parts)?;
            $crate::__dialect!(@finish b, op, [$($($result $($result_arity)?)*)? $($($inferred $($inferred_arity)?)*)?] [$($($region)*)?])
        }

        #[doc = concat!("A typed view of `", $dialect, ".", $name, "`. On an op that does not verify, its methods may give errors.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $view<'c>($crate::Op<'c>);

        #[allow(dead_code, missing_docs, clippy::wrong_self_convention)]
        impl<'c> $view<'c> {
            /// The op's full name.
            pub const NAME: &'static str = concat!($dialect, ".", $name);
            const REGIONS: &'static [&'static str] = &[$($(stringify!($region)),*)?];
            const SUCCESSORS: &'static [&'static str] = &[$($(stringify!($successor)),*)?];

            /// The typed view, if the op has this name.
            pub fn new(op: $crate::Op<'c>) -> Option<Self> {
                (op.name() == Self::NAME).then_some(Self(op))
            }

            /// The typed view of the op that has an id, which must have this name.
            pub fn of(ctx: &'c $crate::Context, op: $crate::OpId) -> $crate::Result<Self> {
                let op = ctx.op(op)?;
                Self::new(op).ok_or_else(|| $crate::define::support::mismatch(Self::NAME, op.name()))
            }

            /// The untyped view.
            pub fn op(self) -> $crate::Op<'c> {
                self.0
            }

            $($($crate::__dialect! { @values 'c operands $operand $($operand_arity)? })*)?
            $($($crate::__dialect! { @values 'c results $result $($result_arity)? })*)?
            $($($crate::__dialect! { @values 'c results $inferred $($inferred_arity)? })*)?
            $($($crate::__dialect! { @read $field, $field_type, $($optional)? })*)?
            $($(pub fn $region(self) -> $crate::Result<$crate::Region<'c>> {
                self.0.region($crate::define::support::position(Self::REGIONS, stringify!($region)))
            })*)?
            $($(pub fn $successor(self) -> $crate::Result<$crate::Block<'c>> {
                self.0.successor($crate::define::support::position(Self::SUCCESSORS, stringify!($successor)))
            })*)?

            fn __definition() -> $crate::define::OpDefinition {
                #[allow(unused_imports)]
                use $crate::define::constraint::{any, any_of, exactly, float, integer, named, same, satisfying};
                let op = $crate::define::OpDefinition::new($name)
                    $($(.operand(stringify!($operand), $crate::__dialect!(@arity $($operand_arity)?), $operand_type))*)?
                    $($(.result(stringify!($result), $crate::__dialect!(@arity $($result_arity)?), $result_type))*)?
                    $($(.result(stringify!($inferred), $crate::__dialect!(@arity $($inferred_arity)?), $inferred_type))*)?
                    $($(.region(stringify!($region)))*)?
                    $($(.successor(stringify!($successor), None$(.or(Some(stringify!($passed))))?))*)?;
                $($(let op = $crate::__dialect!(@declare op, $field, $field_type, $($optional)? $($default)?);)*)?
                op
            }
        }
    };

    // What differs between a single, an optional (`?`) and a variadic (`*`) operand or result.
    (@arity) => { $crate::define::Arity::One };
    (@arity ?) => { $crate::define::Arity::Optional };
    (@arity *) => { $crate::define::Arity::Variadic };
    (@given $ty:ty,) => { $ty };
    (@given $ty:ty, ?) => { Option<$ty> };
    (@given $ty:ty, *) => { &[$ty] };
    (@slice $given:ident) => { ::std::slice::from_ref(&$given) };
    (@slice $given:ident ?) => { $given.as_slice() };
    (@slice $given:ident *) => { $given };
    (@values $c:lifetime $side:ident $name:ident) => {
        pub fn $name(self) -> $crate::Result<$crate::Value<$c>> {
            $crate::define::support::only($crate::define::support::$side(self.0, stringify!($name))?)
        }
    };
    (@values $c:lifetime $side:ident $name:ident ?) => {
        pub fn $name(self) -> $crate::Result<Option<$crate::Value<$c>>> {
            Ok($crate::define::support::$side(self.0, stringify!($name))?.pop())
        }
    };
    (@values $c:lifetime $side:ident $name:ident *) => {
        pub fn $name(self) -> $crate::Result<Vec<$crate::Value<$c>>> {
            $crate::define::support::$side(self.0, stringify!($name))
        }
    };

    // A builder gives the value if the op has one result and no region, and otherwise the op.
    (@built [$result:ident] []) => { $crate::ValueId };
    (@built $results:tt $regions:tt) => { $crate::OpId };
    (@finish $b:ident, $op:ident, [$result:ident] []) => { $b.result($op, 0) };
    (@finish $b:ident, $op:ident, $results:tt $regions:tt) => { Ok($op) };

    // What differs between a required attribute, an optional one (`?`) and one with a default.
    (@given_attribute $ty:ty,) => { impl Into<$ty> };
    (@given_attribute $ty:ty, $other:tt) => { Option<$ty> };
    (@attribute_of $b:ident, $given:ident, $ty:ty,) => {
        Some(<$ty as $crate::define::Parameter>::to_attribute(&$given.into(), $b)?)
    };
    (@attribute_of $b:ident, $given:ident, $ty:ty, $other:tt) => {
        $given.map(|given| $crate::define::Parameter::to_attribute(&given, $b)).transpose()?
    };
    (@read $name:ident, $ty:ty,) => {
        pub fn $name(self) -> $crate::Result<$ty> {
            $crate::define::support::attribute(self.0, stringify!($name))
        }
    };
    (@read $name:ident, $ty:ty, ?) => {
        pub fn $name(self) -> $crate::Result<Option<$ty>> {
            $crate::define::support::optional_attribute(self.0, stringify!($name))
        }
    };
    (@declare $op:ident, $name:ident, $ty:ty,) => {
        $op.attribute(stringify!($name), <$ty as $crate::define::Parameter>::form())
    };
    (@declare $op:ident, $name:ident, $ty:ty, ?) => {
        $op.optional_attribute(stringify!($name), <$ty as $crate::define::Parameter>::form())
    };
    (@declare $op:ident, $name:ident, $ty:ty, $default:expr) => {
        $op.attribute_with_default(stringify!($name), <$ty as $crate::define::Parameter>::form(), |ctx| {
            <$ty as $crate::define::Parameter>::to_attribute(&Into::<$ty>::into($default), ctx)
        })
    };
}
