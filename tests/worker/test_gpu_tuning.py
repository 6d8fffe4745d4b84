"""`tune`, through the real discovery, backend and timers, on the GPU's double."""

from support import gpu as double
from support import kernel


def test_the_command_tunes_on_the_gpu(inline, gpu):
    [answer] = inline.json("tune", kernel("on_gpu"), "--shape", "n=4096", "--no-ray")
    assert (answer["device"], answer["timing"]) == (double.NAME, "events-cold-l2")
    assert answer["config"] == {"way": "streamed"}
