"""CUDA C++ through NVRTC and the driver API. NVIDIA's bindings load only when they are used."""
