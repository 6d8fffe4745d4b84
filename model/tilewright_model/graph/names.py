"""TpuGraphs' opcodes and features by name, each at its number or column."""

# A trained model depends on these numbers: never reorder them.
_OPCODES = """
    unknown abs add add-dependency after-all all-reduce all-to-all atan2 batch-norm-grad
    batch-norm-inference batch-norm-training bitcast bitcast-convert broadcast call ceil cholesky
    clamp collective-permute count-leading-zeros compare complex concatenate conditional constant
    convert convolution copy copy-done copy-start cosine custom-call divide domain dot
    dynamic-slice dynamic-update-slice exponential exponential-minus-one fft floor fusion gather
    get-dimension-size set-dimension-size get-tuple-element imag infeed iota is-finite log
    log-plus-one and not or xor map maximum minimum multiply negate outfeed pad parameter
    partition-id popcnt power real recv recv-done reduce reduce-precision reduce-window remainder
    replica-id reshape reverse rng rng-get-and-update-state rng-bit-generator round-nearest-afz
    rsqrt scatter select select-and-scatter send send-done shift-left shift-right-arithmetic
    shift-right-logical sign sine slice sort sqrt subtract tanh trace transpose triangular-solve
    tuple tuple-select while cbrt all-gather collective-permute-start collective-permute-done
    logistic dynamic-reshape all-reduce-start all-reduce-done reduce-scatter all-gather-start
    all-gather-done opt-barrier async-start async-update async-done round-nearest-even
    stochastic-convert tan
"""
OPCODES = tuple(_OPCODES.split())
OPCODE_NUMBERS = {name: number for number, name in enumerate(OPCODES)}

_ELEMENTS = (
    "invalid_type pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 bf16 c64 c128 tuple opaque_type "
    "token"
)
ELEMENTS = tuple(_ELEMENTS.split())
"""The element types that have a column. Any other, such as an 8-bit float, sets none."""

BOUNDS = ("kernel_bounds", "output_bounds", "input_bounds")
TENSORS = ("output_layout", "input_layout", "kernel_layout")
RANK = 6
"""How many dimensions of a shape, window, tile or layout have a column of their own."""


def _each(prefix: str, count: int = RANK) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _summed(*prefixes: str, count: int = RANK) -> list[str]:
    return [
        name
        for prefix in prefixes
        for name in (*_each(prefix, count), f"{prefix}_sum", f"{prefix}_product")
    ]


NODE_FEATURE_NAMES = (
    "is_root",
    "element_size_in_bits",
    *(f"shape_element_type_is_{element}" for element in ELEMENTS),
    *_summed("shape_dimensions"),
    "shape_tuple_shapes_size",
    "parameter_number",
    *_each("dimensions"),
    *_summed("window_size", "window_stride", "window_padding_low", "window_padding_high"),
    *_summed("window_window_dilation", "window_base_dilation"),
    *_each("window_window_reversal"),
    "window_window_reversal_true_count",
    "window_window_reversal_false_count",
    "convolution_dim_numbers_input_batch_dim",
    "convolution_dim_numbers_input_feature_dim",
    *_each("convolution_dim_numbers_input_spatial_dims", 4),
    "convolution_dim_numbers_kernel_input_feature_dim",
    "convolution_dim_numbers_kernel_output_feature_dim",
    *_each("convolution_dim_numbers_kernel_spatial_dims", 4),
    "convolution_dim_numbers_output_batch_dim",
    "convolution_dim_numbers_output_feature_dim",
    "feature_group_count",
    "batch_group_count",
    *_summed("slice_dims_start", "slice_dims_stride", "slice_dims_limit", count=2),
    *_summed("dynamic_slice_sizes", count=2),
    *_summed("padding_config_edge_padding_low", "padding_config_edge_padding_high", count=2),
    "is_stable",
    *_each("layout_minor_to_major"),
)
TILE_FEATURE_NAMES = tuple(_summed(*BOUNDS))

NODE_COLUMNS = {name: column for column, name in enumerate(NODE_FEATURE_NAMES)}
