"""The fast executor. Raw addresses and LLVM stay inside this folder."""
