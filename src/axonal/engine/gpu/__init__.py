"""The executor for CUDA GPUs: a Triton kernel for each fused op, replayed as a CUDA graph."""
