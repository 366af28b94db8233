"""What PLY, VTK and MetaImage call their types of number."""

# The codes that NumPy and struct share. Legacy VTK writes its ids as 32 bits.
TYPES = {
    name: code
    for code, names in {
        "b": "char int8 signed_char vtktypeint8",
        "B": "uchar uint8 unsigned_char vtktypeuint8",
        "h": "short int16 vtktypeint16",
        "H": "ushort uint16 unsigned_short vtktypeuint16",
        "i": "int int32 vtkidtype vtktypeint32",
        "I": "uint uint32 unsigned_int vtktypeuint32",
        "q": "int64 long_long vtktypeint64",
        "Q": "uint64 ulong_long vtktypeuint64",
        "e": "float16",
        "f": "float float32 vtktypefloat32",
        "d": "double float64 vtktypefloat64",
    }.items()
    for name in names.split()
}
