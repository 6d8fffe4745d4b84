"""Ray is not started only for a worker to say what the host lacks."""

import pytest

import tilewright as tw
from tilewright._workflows import tune
from tilewright_worker import extras
from tilewright_worker.devices import accelerators


class Started(Exception):
    pass


@pytest.fixture
def starts_ray(monkeypatch, tmp_path):
    """On a host with no accelerator and no JAX."""

    def session(db, server, fleet):
        raise Started(fleet.ray)

    def starts_ray(kernel):
        with pytest.raises(Started) as started:
            tw.tune(kernel, {"n": 1}, db=tmp_path / "store.db")
        return started.value.args[0]

    monkeypatch.setattr(tune, "Session", session)
    monkeypatch.setattr(accelerators, "slots", list)
    monkeypatch.setattr(extras, "is_installed", lambda name: name != "jax")
    return starts_ray


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import tilewright as tw\nk = tw.kernel(device='cpu')", True),
        ("import triton\nk = triton.cdiv", True),
        ("import tilewright as tw\nk = tw.kernel(device='cuda')", False),
        ("import tilewright.triton as twt\nk = twt.kernel()", False),
        ("from tilewright import cuda\nk = cuda.kernel()", False),
        ("import jax.numpy as jnp\nk = jnp.dot", False),
        ("k = 1\nif __name__ == '__main__':\n    import jax", True),
    ],
)
def test_a_files_kernel(starts_ray, tmp_path, text, expected):
    (tmp_path / "k.py").write_text(text)
    assert starts_ray(f"{tmp_path}/k.py:k") is expected


def test_built_in_kernels_and_hlo(starts_ray, tmp_path):
    (hlo := tmp_path / "step.hlo").write_text("HloModule m")
    assert starts_ray("smm")
    assert not any(map(starts_ray, ["triton-matmul", "pallas-matmul", str(hlo)]))
