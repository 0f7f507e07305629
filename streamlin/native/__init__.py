"""How kernels compile, and the helpers that they share: vectors, text and Arrow buffers."""
