"""The tuned `smm` kernels as C and CUDA source."""
