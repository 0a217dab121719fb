//! NumPy's names for element types.

use mlir_exec::ElementType;

/// The code that NumPy writes, then the other spellings that it reads on 64-bit Linux.
/// It has no code for bf16, which `ml_dtypes` saves as two opaque bytes.
const SPELLINGS: [(ElementType, &str); 16] = [
    (ElementType::Bool, "b1 ? bool bool_"),
    (ElementType::I8, "i1 b int8 byte"),
    (ElementType::I16, "i2 h int16 short"),
    (ElementType::I32, "i4 i int32 intc"),
    (
        ElementType::I64,
        "i8 l q n p int64 int int_ intp long longlong",
    ),
    (ElementType::Index, "i8"),
    (ElementType::U8, "u1 B uint8 ubyte"),
    (ElementType::U16, "u2 H uint16 ushort"),
    (ElementType::U32, "u4 I uint32 uintc"),
    (
        ElementType::U64,
        "u8 L Q N P uint64 uint uintp ulong ulonglong",
    ),
    (ElementType::F16, "f2 e float16 half"),
    (ElementType::BF16, "V2 bfloat16"),
    (ElementType::F32, "f4 f float32 single"),
    (ElementType::F64, "f8 d float64 float double"),
    (ElementType::Complex32, "c8 F complex64 csingle"),
    (ElementType::Complex64, "c16 D complex128 complex cdouble"),
];

/// Whether `dtype` is how `ml_dtypes` saves an 8-bit float, which does not say of what format.
pub fn is_float8(dtype: &str) -> bool {
    matches!(dtype.trim_start_matches(['<', '>', '=', '|']), "V1" | "f1")
}

/// The element type of a dtype, with or without its byte order.
pub fn element(dtype: &str) -> Option<ElementType> {
    let name = dtype.strip_prefix(['<', '>', '=', '|']).unwrap_or(dtype);
    let (element, _) = SPELLINGS
        .iter()
        .find(|(_, all)| all.split(' ').any(|one| one == name))?;
    Some(*element)
}

/// The dtype as NumPy writes it.
pub fn name(element: ElementType) -> Option<String> {
    if ElementType::FLOAT8.contains(&element) {
        return Some("|V1".to_owned());
    }
    let (_, all) = SPELLINGS.iter().find(|(known, _)| *known == element)?;
    let order = if element.size() == 1 { '|' } else { '<' };
    Some(format!("{order}{}", all.split(' ').next()?))
}
