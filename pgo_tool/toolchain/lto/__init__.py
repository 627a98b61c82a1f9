"""Link-time optimisation compiles the whole program in each link. A layout takes several links,
so the objects of the first are kept for the others."""

GCC_MARK, LLVM_MAGIC = b".gnu.lto_", b"BC\xc0\xde"
LLVM_MEMBER_MARK = b"`\n" + LLVM_MAGIC  # It follows the header of an archive's member.
KEPT_SUFFIX = ".lto.kept.o"
"""Ends the name of an object that we keep in place of a temporary one."""
GCC_PARTITION = r"ltrans\d+\.ltrans\.o$"
"""Matches the end of the name of an object that GCC makes, which is the same in every link."""
LLD_OBJECT, LLD_EXTRACTED = "object", "extracted.txt"
