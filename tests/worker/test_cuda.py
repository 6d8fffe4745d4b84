"""Users' CUDA C++: the real NVRTC, and the real bindings over a stub of the driver."""

import ctypes
import json
import os
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tilewright as tw
from support import ROOT
from tilewright import cuda
from tilewright_core.errors import CompileError
from tilewright_worker.devices import accelerators
from tilewright_worker.frontends.cuda.binary import CudaBinary
from tilewright_worker.frontends.cuda.signature import LaunchArguments

pytest.importorskip("cuda.bindings")

H100 = tw.Target.parse("cuda:90")
EXAMPLE = f"{ROOT / 'examples/cuda_row_sums.py'}:row_sums"
FILL = "__global__ void fill(float *x) { x[threadIdx.x] = 1; }"
STAGED = """
__global__ void staged(float *x) {
  __shared__ float s[SIZE];
  s[threadIdx.x] = x[0];
  __syncthreads();
  x[threadIdx.x] = s[(int)x[1]];
}"""
HUNGRY = """
__global__ void BOUNDS hungry(volatile float *x) {
  float held[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) held[i] = x[i];
#pragma unroll
  for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
}"""
TYPED = """
struct Pair { int a; float b; };
enum Mode { OFF, ON };
__global__ void typed(const float *__restrict__ x, void *any, int i, size_t z, signed char c,
                      float f, double d, bool b, Mode mode, Pair pair, const unsigned *u) {}"""


def built(source, name, target=H100, **options):
    return CudaBinary.from_bytes(cuda.compile(source, name, target, **{"block": 32} | options))


def tensor(dtype, address=0x1000, index=0):
    device = torch.device("cuda", index)
    return SimpleNamespace(is_cuda=True, device=device, dtype=dtype, data_ptr=lambda: address)


def test_a_file_with_includes_macros_and_a_template(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/outer.cuh").write_text('#include "inner.cuh"\n')
    (tmp_path / "parts/inner.cuh").write_text("constexpr int EXTRA = 3;\n")
    (tmp_path / "k.cu").write_text(
        '#include "parts/outer.cuh"\nstatic_assert(FAST == 1 && FROM_FLAG == 2, "");\n'
        "namespace ops { template <class R, int N> __global__ void k(R *x) {\n"
        "  __shared__ R s[N + EXTRA + T]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; } }\n"
    )
    options = {"defines": {"T": 5, "FAST": True}, "flags": ["-DFROM_FLAG=2"], "block": (8, 2)}
    binary = built(tmp_path / "k.cu", "ops::k<double, 8>", **options)
    assert binary.cubin.startswith(b"\x7fELF") and binary.symbol.startswith("_ZN3ops1k")
    assert (binary.static_shared_bytes, binary.block) == (16 * 8, (8, 2, 1))


def test_bytes_differ_only_when_the_code_or_the_launch_does(tmp_path):
    def compiled(folder, block=32, **defines):
        (tmp_path / folder).mkdir(exist_ok=True)
        (path := tmp_path / folder / "k.cu").write_text(STAGED)
        return cuda.compile(path, "staged", H100, block=block, defines={"SIZE": 64} | defines)

    assert compiled("a") == compiled("b", UNUSED=1)
    assert len({compiled("a"), compiled("a", SIZE=65), compiled("a", block=64)}) == 3


@pytest.mark.parametrize(
    ("source", "name", "options", "reason"),
    [
        (FILL, "fill", {"block": (64, 32)}, "2,048 threads"),
        (FILL, "fill", {"block": 0}, "0 threads"),
        (FILL, "fill", {"block": (1, 1, 65)}, "65 threads deep"),
        (FILL, "fill", {"shared_bytes": 232_449}, "232,449 bytes of shared .* has 232,448"),
        (STAGED, "staged", {"defines": {"SIZE": 20_000}}, "80,000 bytes of static .* 49,152"),
        (STAGED, "staged", {"defines": {"SIZE": 1000}, "shared_bytes": 230_000}, "234,000 bytes"),
        (HUNGRY, "hungry", {"defines": {"BOUNDS": ""}, "block": 1024}, r"1\d\d registers.* 64\."),
        (HUNGRY, "hungry", {"defines": {"BOUNDS": "__launch_bounds__(16)"}}, "allow 16"),
    ],
)
def test_what_would_not_launch_is_invalid(source, name, options, reason):
    with pytest.raises(tw.InvalidConfig, match=reason):
        built(source, name, **options)


def test_limits_are_the_targets_and_the_named_kernels():
    assert built(FILL, "fill", shared_bytes=200_000).dynamic_shared_bytes == 200_000
    with pytest.raises(tw.InvalidConfig, match="has 166,912"):
        built(FILL, "fill", tw.Target.parse("cuda:80"), shared_bytes=200_000)
    bounded = {"defines": {"BOUNDS": "__launch_bounds__(1024)"}, "block": 1024}
    assert built(HUNGRY, "hungry", **bounded).spilled_bytes > 0
    for both in (HUNGRY + FILL, FILL + HUNGRY):
        defines = {"BOUNDS": "__launch_bounds__(32)"}
        assert built(both, "fill", defines=defines, block=1024).registers < 32


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("\n__global__ void k() { oops; }", "k", r'^kernel.cu\(2\): error: identifier "oops"'),
        (FILL, "fil", 'fil names no single kernel: identifier "fil" is undefined'),
        ("template <int N> __global__ void k() {}", "k", "k names no single kernel"),
        ('#include "gone.h"\n' + FILL, "fill", "gone.h"),
    ],
)
def test_a_compile_error_says_where(source, name, message):
    with pytest.raises(CompileError, match=message):
        built(source, name, defines={"A": 1, "B": 2})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": Path("gone.cu")}, "gone.cu is not beside"),
        ({"source": "k.cu"}, r"Path\('k.cu'\)"),
        ({"name": ""}, "name of a __global__ function"),
        ({"target": tw.Target("cpu")}, 'device="cuda"'),
        ({"target": tw.Target.parse("cuda:11")}, "cannot compile for cuda:11"),
        ({"block": 32.0}, "block= takes a whole number"),
        ({"block": (1, 1, 1, 1)}, "block= takes a whole number"),
        ({"shared_bytes": -1}, "shared_bytes= takes"),
        ({"defines": {"a b": 1}}, "needs a C name"),
        ({"flags": "-O3"}, "list of strings"),
        ({"flags": ["--no-such"]}, "refused a flag.*no-such"),
        ({"flags": ["-arch=compute_90"]}, "no cubin"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(tw.InputError, match=message):
        built(**{"source": FILL, "name": "fill"} | change)


def test_load_refuses_bad_input(monkeypatch):
    binary = cuda.compile(FILL, "fill", H100, block=32)
    with pytest.raises(tw.InputError, match=r"bytes that cuda\.compile returned"):
        cuda.load(b"\x7fELF", 1)
    with pytest.raises(tw.InputError, match="grid= takes"):
        cuda.load(binary, 100 / 32)
    with pytest.raises(tw.InvalidConfig, match="65536"):
        cuda.load(binary, (1, 65_536))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(tw.InputError, match="needs a GPU"):
        cuda.load(binary, 1)(None)


@pytest.fixture(scope="module")
def typed():
    """The kernel's parameters, and arguments that suit them."""
    pointers, pair = [tensor(torch.float32), tensor(torch.int8, 0x2000)], struct.pack("if", 1, 2)
    values = [*pointers, -7, 2**63, np.int64(-3), 1.5, 2, np.True_, 1, pair, None]
    return built(TYPED, "typed").parameters, values


def test_arguments_take_the_declared_types(typed):
    codes, values = typed
    arguments = LaunchArguments(codes, tuple(values), 0)
    cells = (ctypes.c_void_p * len(values)).from_address(arguments.address)
    formats = ["P", "P", "i", "Q", "b", "f", "d", "?", "i", "if", "P"]
    got = [
        struct.unpack(f, ctypes.string_at(cell, struct.calcsize(f)))
        for f, cell in zip(formats, cells, strict=True)
    ]
    assert sum(got, ()) == (0x1000, 0x2000, -7, 2**63, -3, 1.5, 2.0, True, 1, 1, 2.0, 0)
    with pytest.raises(tw.InputError, match="takes 11 arguments, not 10"):
        LaunchArguments(codes, tuple(values[1:]), 0)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, tensor(torch.float64), "a tensor of float32, not a tensor of float64"),
        (0, tensor(torch.float32, index=1), "on cuda:0, not a tensor of float32 on cuda:1"),
        (0, torch.zeros(1), "on cuda:0, not a tensor of float32 on cpu"),
        (1, np.zeros(1), "on cuda:0, not a NumPy array"),
        (2, 2**31, "fits int32"),
        (2, 1.5, "fits int32"),
        (3, -1, "fits uint64"),
        (5, 1e300, "fits float32"),
        (6, tensor(torch.float64), "fits float64"),
        (7, 2, "fits bool"),
        (9, b"short", "8 bytes"),
        (10, tensor(torch.int64), "a tensor of uint32"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(typed, position, value, message):
    codes, values = typed
    with pytest.raises(tw.InputError, match=f"Argument {position} .*{message}"):
        LaunchArguments(codes, (*values[:position], value, *values[position + 1 :]), 0)


LAUNCHES = """
import ctypes, json, sys
from types import SimpleNamespace as Fake

stub = ctypes.CDLL("libcuda.so.1")
(ctypes.c_int * 3).in_dll(stub, "parameter_bytes")[:] = 8, 4, 4
stream = Fake(cuda_stream=0)
sys.modules["torch"] = Fake(
    cuda=Fake(is_available=lambda: True, current_device=lambda: 1, current_stream=lambda _: stream)
)
from tilewright import cuda

binary = open(sys.argv[1], "rb").read()
x = Fake(is_cuda=True, device=Fake(index=1), dtype="torch.float32", data_ptr=lambda: 2**40)
bound = cuda.load(binary, (5, 6)).bind(x, 7, 0.5)
bound()
stream.cuda_stream = 2**41
bound()
for n in (9, 0):
    cuda.load(binary, lambda x, n, f: n)(x, n, 1)
for status in (701, 700):
    ctypes.c_int.in_dll(stub, "launch_status").value = status
    try:
        bound()
    except Exception as error:
        print(json.dumps([type(error).__name__, str(error)]), flush=True)
"""


def test_what_reaches_the_driver(tmp_path):
    stub = Path(__file__).with_name("cuda_driver_stub.c")
    library = tw.compile_c(stub, flags=["-Wl,-soname,libcuda.so.1"])
    (tmp_path / "libcuda.so.1").write_bytes(library)
    source = 'extern "C" __global__ void k(float *x, int n, float f) {}'
    (tmp_path / "k").write_bytes(cuda.compile(source, "k", H100, block=(8, 4), shared_bytes=60_000))
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHES, tmp_path / "k"],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    def launch(grid, stream, *numbers):
        values = struct.pack("Pif", 2**40, *numbers).hex()
        return ["launch", 0x300, grid, [8, 4, 1], 60_000, stream, 0, values]

    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        ["load", 0x101, "ELF"],
        ["function", 0x200, "k"],
        ["attribute", 0x300, 8, 60_000],
        launch([5, 6, 1], 0, 7, 0.5),
        launch([5, 6, 1], 2**41, 7, 0.5),
        launch([9, 1, 1], 2**41, 9, 1.0),
        ["InvalidConfig", "The driver refused the launch: a block needs too many registers."],
        ["RuntimeError", "cuLaunchKernel failed: CUDA_ERROR_ILLEGAL_ADDRESS"],
    ]


@pytest.mark.system
def test_the_example_compiles(inline):
    options = ["--shape", "rows=64,columns=99", "--trials", 3, "--builders", 1]
    outcomes = inline.json("compile", EXAMPLE, "--target", "cuda:80", *options)
    assert [outcome["status"] for outcome in outcomes] == ["ok"] * 3


def gpu():
    found = [slot.target for slot in accelerators.slots() if slot.target.kind == "cuda"]
    return found[0] if found else pytest.skip("needs an NVIDIA GPU")


@pytest.mark.device
def test_a_launch_on_a_side_stream_with_much_shared_memory():
    source = """
    __global__ void reverse(float *x, int n, double add) {
      extern __shared__ float s[];
      for (int i = threadIdx.x; i < n; i += blockDim.x) s[i] = x[i];
      __syncthreads();
      for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = s[n - 1 - i] + add;
    }"""
    n = 15_000
    reverse = cuda.load(cuda.compile(source, "reverse", gpu(), block=256, shared_bytes=4 * n), 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.arange(n, dtype=torch.float32, device="cuda")
        reverse(x, n, 1)
        assert x.tolist() == list(range(n, 0, -1))


@pytest.mark.device
def test_the_example_is_tuned(cli):
    gpu()
    shape = "rows=1001,columns=999"
    [answer] = cli.json("tune", EXAMPLE, "--shape", shape, "--trials", 6, "--no-ray")
    assert answer["config"] and {row["status"] for row in cli.results()} == {"ok"}
