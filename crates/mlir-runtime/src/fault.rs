//! What went wrong, in the compiler or in a call.

/// What a host callback fails with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The class of an [`Error`](crate::Error).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The source does not parse or verify, or could not be turned into machine code.
    Compile,
    /// An option has a value outside its range.
    InvalidOption,
    /// A symbol is missing or defined twice, or a library would not load.
    Link,
    /// A file could not be read or written.
    Io,
    /// There is no function of that name.
    NotFound,
    /// A function takes or returns a type that cannot be passed to or from the host.
    Unsupported,
    /// The number of arguments or results is wrong, or the element type of one.
    Type,
    /// An array has the wrong rank or size, or sizes that must agree do not.
    Shape,
    /// The kernel cannot take an array's strides, alignment or byte order.
    Layout,
    /// The kernel may write an array that was passed read-only.
    ReadOnly,
    /// A number does not fit its parameter's type.
    Range,
    /// An assertion, a `checked` operation or an allocation failed in a running kernel.
    Kernel,
    /// A host callback returned an error or panicked.
    Callback,
}

/// The contents of an error.
#[derive(Debug)]
pub struct Fault {
    pub kind: ErrorKind,
    pub message: String,
    /// Where the op that failed stands in the source.
    pub location: Option<String>,
    pub cause: Option<BoxError>,
}

impl Fault {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            location: None,
            cause: None,
        }
    }
}
